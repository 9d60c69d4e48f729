"""Detects a column of lists or objects, and fits its expansion into parts."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from autoimb.diagnostics import Parameter
from autoimb.errors import InputError
from autoimb.inference.columns import item_names, separators, types
from autoimb.inference.entities import id_formats
from autoimb.limits import MAX_CODE_VALUES
from autoimb.runtime.parsing import cells
from autoimb.runtime.parsing.containers import (
    CONTAINER_TYPES,
    Container,
    convert_number,
    is_missing,
    parse_container,
)
from autoimb.runtime.parsing.expansion import (
    STATISTICS,
    Expansion,
    ListExpansion,
    ObjectExpansion,
    VectorExpansion,
    flatten_items,
    make_code,
)

_DETECTION_ROWS = 1000  # Caps the cells from which a column is found to need no expansion.
_MAX_SAMPLE_ROWS, _MAX_SAMPLE_ITEMS = 20_000, 300_000  # Cap the cells that the parts are chosen on.
_MIN_CONTAINER_SHARE = 0.8  # Of the non-missing cells. The others are reported as malformed.
_MIN_REGULAR_SHARE = 0.95  # The share of the lists of one length, or of the items of one type.
# Lists are sets of codes if chance would repeat an item within a list this often, and the observed
# repeats are under this fraction of that.
_MIN_EXPECTED_REPEATS, _MAX_REPEAT_RATIO = 8, 0.2


def fit_expansion(values: pd.Series, decimal: str, declared: str | None) -> Expansion | None:
    """None if the cells are scalars. `declared` is one of `EXPANDED_TYPES`, or None to infer it."""
    if not declared and (values.dtype.kind != "O" or types.is_categorical(values)):
        return None
    name, present = str(values.name), values.dropna()
    rows = np.random.default_rng(0).choice(len(present), min(len(present), _MAX_SAMPLE_ROWS), False)
    sample = [cell for cell in present.iloc[rows[:_DETECTION_ROWS]] if not is_missing(cell)]
    separator = _detect_format(sample, name, decimal, declared) if sample else None
    containers = [] if separator is None else _parse_sample(present.iloc[rows], separator)
    objects = [container for container in containers if isinstance(container, dict)]
    lists = [container for container in containers if isinstance(container, list)]
    if objects and declared in (None, "object") and (declared or len(objects) > len(lists)):
        return _fit_object(name, objects)
    if lists and declared != "object":
        expansion = _fit_list(name, lists, declared)
        # New cells may be joined by any separator that no item contains.
        text = "".join(item for items in lists for item in items if isinstance(item, str))
        unused = [mark for mark in separators.SEPARATORS if mark not in text]
        expansion.separators = "".join(dict.fromkeys([*(separator or ""), *unused])) or "\n"
        return expansion
    if declared and sample:
        message = t"{Parameter('types', {name: declared})} does not fit the cells of {name!r}."
        raise InputError("unparsed_column", message, column=name)
    return None


def _detect_format(sample: list[Any], name: str, decimal: str, declared: str | None) -> str | None:
    """The separator of delimited cells, '' for containers, or None for scalars."""
    parsed = [(cell, _try_parse(cell, "")) for cell in sample if not isinstance(cell, int | float)]
    containers = [(cell, container) for cell, container in parsed if container is not None]
    if containers and len(containers) >= _MIN_CONTAINER_SHARE * len(sample):
        share = np.mean([_is_explicit(cell, items, decimal) for cell, items in containers])
        return "" if declared or share > 1 - _MIN_REGULAR_SHARE else None
    if any(isinstance(cell, CONTAINER_TYPES) for cell in sample):
        return separators.SEPARATORS  # Some rows have a list, and others a single item.
    texts = list(map(cells.make_raw_key, sample))
    separator = separators.find_separator(texts)
    if declared or not separator:
        return separator or (" " if declared else None)
    lists = [[item.strip() for item in text.split(separator) if item.strip()] for text in texts]
    is_list = separators.is_delimited_list(pd.Series(texts, name=name), lists, decimal)
    return separator if is_list else None


def _is_explicit(cell: Any, items: Container, decimal: str) -> bool:
    """False if the brackets may be punctuation, as in [deleted], a {GUID} or (1,200)."""
    if not isinstance(cell, str):
        return True
    if cell[0] == "(":
        return len(items) > 1 and cells.parse_number(cell, decimal) is None
    if isinstance(items, dict) or len(items) != 1:
        return True
    return not isinstance(items[0], str) or cell[1] in "\"'"


def _try_parse(cell: Any, separator: str) -> Container | None:
    try:
        is_supported = separator or isinstance(cell, (str, *CONTAINER_TYPES))
        return parse_container(cell, separator) if is_supported else None
    except ValueError:
        return None


def _parse_sample(values: pd.Series, separator: str) -> list[Container]:
    """The leading non-empty containers, up to `_MAX_SAMPLE_ITEMS` items."""
    containers, item_count = [], 0
    for cell in values:
        if container := _try_parse(cell, separator):
            containers.append(container)
            if (item_count := item_count + len(container)) > _MAX_SAMPLE_ITEMS:
                break
    return containers


def _fit_object(name: str, objects: Sequence[dict[str, Any]]) -> ObjectExpansion:
    counts = Counter(chain(*objects))
    keys = item_names.select_named_items(name, counts, len(objects), are_keys=True)
    names = [f"{name}.{key}" for key in keys]
    other_count = counts.total() - sum(counts[key] for key in keys)
    if other_count > (1 - _MIN_REGULAR_SHARE) * len(objects):
        names += [f"{name}: other keys", f"{name}: other values"]
    return ObjectExpansion(name, names, keys=keys)


def _fit_list(name: str, lists: list[list[Any]], declared: str | None) -> Expansion:
    count_name, items = f"{name}: item count", list(chain(*lists))
    objects = [_try_parse(item, "") or {} for item in items if isinstance(item, dict)]
    if 2 * len(objects) > len(items):
        keys = item_names.select_named_items(name, Counter(chain(*objects)), len(objects), True)
        return ListExpansion(name, [count_name, *(f"{name}[].{key}" for key in keys)], keys=keys)
    length, row_count = Counter(map(len, lists)).most_common(1)[0]
    is_fixed = row_count >= _MIN_REGULAR_SHARE * len(lists) and length <= item_names.MAX_PARTS
    scalar_lists = [flatten_items(items) for items in lists]
    numbers = [convert_number(item) for item in chain(*scalar_lists)]
    is_number = [isinstance(number, int | float | np.number) for number in numbers]
    is_numeric = sum(is_number) >= _MIN_REGULAR_SHARE * len(numbers)
    are_integers = is_numeric and all(n % 1 == 0 for n in numbers if isinstance(n, float))
    is_fixed &= length > 1 or (is_numeric and not are_integers)
    are_ids = (are_integers or not is_numeric) and item_names.has_identifier_name(name)
    if are_integers and not is_fixed:  # The minimum of a list of account numbers is one of them.
        are_ids = are_ids or id_formats.is_personal_data(name, list(dict.fromkeys(numbers)))
    if declared:
        are_codes = declared == "codes" or not (is_numeric or is_fixed)
    elif is_numeric:
        are_codes = are_ids or (not is_fixed and _has_distinct_items(scalar_lists))
    else:
        are_codes = are_ids or not is_fixed or separators.has_shared_vocabulary(scalar_lists)
    if is_fixed and not are_codes:
        is_flat = not any(isinstance(item, CONTAINER_TYPES) for item in items)
        # Integers may be ids, which a float would round.
        is_float = is_flat and all(is_number) and not (are_integers and max(numbers) > 2**53)
        return VectorExpansion(name, [f"{name}[{i}]" for i in range(length)], is_numeric=is_float)
    codes, has_other_codes = dict[str, str](), False
    # Integers that repeat within a list may be counts, or the codes of successive events.
    if are_codes or (are_integers and not declared and len(set(numbers)) <= MAX_CODE_VALUES):
        codes, has_other_codes = _select_codes(name, scalar_lists, are_ids)
    suffixes = [*codes.values(), *(() if are_codes else STATISTICS)]
    suffixes += ["other codes" if codes else "codes"] * has_other_codes
    names = [count_name, *(f"{name}: {suffix}" for suffix in suffixes)]
    return ListExpansion(name, names, "", list(codes), not are_codes, has_other_codes)


def _has_distinct_items(lists: list[list[Any]]) -> bool:
    """Whether an item is repeated within a list far less often than by chance, as codes are."""
    keyed = [list(map(cells.make_raw_key, items)) for items in lists]
    counts = np.array(list(Counter(chain(*keyed)).values()), float)
    match_probability = counts @ (counts - 1) / max(counts.sum() ** 2, 1)
    expected = match_probability * sum(len(items) * (len(items) - 1) / 2 for items in keyed)
    observed = sum(len(items) - len(set(items)) for items in keyed)
    return bool(expected >= _MIN_EXPECTED_REPEATS and observed < _MAX_REPEAT_RATIO * expected)


def _select_codes(name: str, lists: list[list[Any]], are_ids: bool) -> tuple[dict[str, str], bool]:
    """The spelling of each code that gets an indicator, and whether other codes recur."""
    raw_by_code: dict[str, str] = {}
    keys = {}
    for item, _ in Counter(map(cells.make_raw_key, chain(*lists))).most_common():
        keys[item] = raw_by_code.setdefault(make_code(item), item.strip())
    counts = Counter(chain(*({keys[cells.make_raw_key(i)] for i in items} for items in lists)))
    named = [] if are_ids else item_names.select_named_items(name, counts, len(lists), False)
    others = [count for item, count in counts.items() if item not in named]
    return {make_code(item): item for item in named}, max(others, default=0) > 1
