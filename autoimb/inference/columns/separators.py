"""Distinguishes delimited lists from numbers, names, addresses and prose, which have commas too."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from autoimb.inference import name_hints
from autoimb.inference.columns import types, vocabulary
from autoimb.runtime.parsing import cells

SEPARATORS = "|;,"  # An item may contain a later one, as in `Smith, J|Doe, A`.
_MIN_DELIMITED_SHARE = 0.02  # In fewer cells, a separator is a typo.
_MAX_LABEL_COUNT = 15  # This few distinct cells are a category's levels.
_MIN_REGULAR_SHARE = 0.95  # The share of the cells or items that must have the expected form.
_MAX_TESTED_ITEMS = 5000  # Bounds the time on an embedding.
_MAX_ITEM_WORDS = 4  # Items with more words on average are clauses.
_MIN_RECURRING_SHARE = 0.5  # Of the items, if they are words.
_MIN_SHARED_SHARE = 0.5  # Of the distinct recurring first items, those that also occur later.
_SPACED_DECIMALS = re.compile(r"-?\d+\.\d+(?:e[-+]?\d+)?(?: +-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)+")
_CODE = re.compile(r"(?=\D*\d)\S+|\S+@\S+")


def find_separator(texts: Sequence[str]) -> str | None:
    """The separator that enough of `texts` contain, if there is one."""
    counts = {mark: sum(mark in text for text in texts) for mark in SEPARATORS}
    minimum = max(1, _MIN_DELIMITED_SHARE * len(texts), max(counts.values()) / 2)
    if mark := next((mark for mark in SEPARATORS if counts[mark] >= minimum), None):
        return mark
    is_spaced = [bool(_SPACED_DECIMALS.fullmatch(text)) for text in texts]
    return " " if np.mean(is_spaced) >= _MIN_REGULAR_SHARE else None


def is_delimited_list(texts: pd.Series, lists: Sequence[list[Any]], decimal: str) -> bool:
    """Whether `lists`, which are `texts` split at a separator, are what the cells mean."""
    if texts.nunique() <= _MAX_LABEL_COUNT:
        return False
    items, lengths = [str(item) for item in chain(*lists)], np.array(list(map(len, lists)))
    has_one_length = np.bincount(lengths).max() >= _MIN_REGULAR_SHARE * len(lengths)
    type_ = types.infer_type(texts, decimal)[0]
    if type_ == "date" or (type_ == "number" and not _has_numeric_codes(texts, lists, decimal)):
        return False
    if has_one_length and name_hints.is_id_name(str(texts.name)):
        return False  # A composite key.
    is_number = [
        cells.parse_number(item, decimal) is not None for item in items[:_MAX_TESTED_ITEMS]
    ]
    if np.mean(is_number) >= _MIN_REGULAR_SHARE:
        return True
    if np.mean(list(map(vocabulary.count_words, items))) > _MAX_ITEM_WORDS:
        return False
    # Thousands of codes may seldom recur in the sample, but they have one form.
    is_code = [bool(_CODE.fullmatch(item)) for item in items]
    if not has_one_length and np.mean(is_code) >= _MIN_REGULAR_SHARE:
        return bool(lengths.max() > 2) or has_shared_vocabulary(lists)
    if has_one_length and np.median(lengths) == 2 and not any(is_code):
        return False  # A surname may be a first name too.
    return _compute_recurring_share(items) >= _MIN_RECURRING_SHARE and has_shared_vocabulary(lists)


def _compute_recurring_share(items: Sequence[str]) -> float:
    return sum(count for count in Counter(items).values() if count > 1) / max(len(items), 1)


def has_shared_vocabulary(lists: Sequence[list[Any]]) -> bool:
    """Whether the first items also occur at later indices, which an address's fields do not."""
    first = Counter(str(items[0]) for items in lists if len(items) > 1)
    later = {str(item) for items in lists for item in items[1:]}
    is_shared = [item in later for item, count in first.items() if count > 1]
    return bool(is_shared) and bool(np.mean(is_shared) >= _MIN_SHARED_SHARE)


def _has_numeric_codes(texts: pd.Series, lists: Sequence[list[Any]], decimal: str) -> bool:
    """Whether cells that mostly parse as numbers, such as 1,3 or 107,250, are lists instead."""
    is_long = np.array([len(items) > 2 and "".join(items).isdigit() for items in lists])
    if np.mean(is_long & cells.parse_numbers(texts, decimal)[1]) >= _MIN_DELIMITED_SHARE:
        return True
    # A number's first group is often short, and a tenth of its later groups start with 0.
    is_regular = all(re.fullmatch(r"[1-9]\d\d", item) for item in chain(*lists))
    return is_regular and has_shared_vocabulary(lists)
