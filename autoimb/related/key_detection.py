"""Finds the columns by which a table can be joined to another."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

from autoimb.diagnostics import Parameter
from autoimb.inference import name_hints
from autoimb.inference.columns.types import infer_type
from autoimb.inference.entities.grouping import MIN_ENTITIES
from autoimb.io.table import resolve_column
from autoimb.related.sources import UNUSED, Source
from autoimb.runtime.arrays import Array
from autoimb.runtime.parsing.names import find_columns
from autoimb.runtime.related.keys import KeyIndex

# With this many rows for each key, repeated rows are events and not copies in a lookup.
_MAX_LOOKUP_ROWS_PER_KEY = 2
_MAX_VALUE_MATCHED_COLUMNS = 6  # Of each table; every pair of them is compared.


@dataclass(frozen=True)
class KeyMatch:
    source: Source
    keys: tuple[str, ...]
    parent: Source
    parent_keys: tuple[str, ...]

    @cached_property
    def matching(self) -> str:
        matchings = [*map(self.source.get_matching, self.keys)]
        matchings += map(self.parent.get_matching, self.parent_keys)
        return "exact" if "exact" in matchings else "folded"

    @property
    def index(self) -> KeyIndex:
        return self.source.get_index(self.keys, self.matching)

    @property
    def parent_index(self) -> KeyIndex:
        return self.parent.get_index(self.parent_keys, self.matching)

    @cached_property
    def parent_codes(self) -> Array:
        """For each row of the parent, the index of its key among those of `source`, or -1."""
        return self.index.find_codes(self.parent_index)

    @property
    def match_share(self) -> float:
        return float(np.mean(self.parent_codes >= 0))

    @cached_property
    def shared_key_count(self) -> int:
        return int(self.index.keys.isin(self.parent_index.keys).sum())

    @property
    def overlap(self) -> float:
        """The Jaccard similarity of the two sets of keys."""
        total = len(self.index.keys) + len(self.parent_index.keys)
        return self.shared_key_count / max(1, total - self.shared_key_count)

    @cached_property
    def is_unique(self) -> bool:
        return _has_one_row_per_key(self.source, self.index)

    @cached_property
    def is_parent_unique(self) -> bool:
        return _has_one_row_per_key(self.parent, self.parent_index)


def _has_one_row_per_key(source: Source, index: KeyIndex) -> bool:
    if len(index.codes) > _MAX_LOOKUP_ROWS_PER_KEY * len(index.keys):
        return index.is_unique
    return index.find_conflicting_row([cells for _, cells in source.frame.items()]) is None


def iter_named_matches(source: Source, parent: Source) -> Iterator[KeyMatch]:
    """The declared key, or else the ids that both tables name alike, or after each other."""
    if source.declared_key:
        keys, parent_names = parse_declared_key(source)
        indices = find_columns(parent_names, parent.frame.columns)
        if len(indices) == len(keys):
            parent_keys = tuple(parent.frame.columns[indices[name]] for name in parent_names)
            yield KeyMatch(source, keys, parent, parent_keys)
        return
    for key, parent_key in product(_list_id_columns(source), _list_id_columns(parent)):
        names = _expand_name(key, source), _expand_name(parent_key, parent)
        if names[0] == names[1]:
            yield KeyMatch(source, (key,), parent, (parent_key,))


def iter_value_matches(source: Source, parent: Source) -> Iterator[KeyMatch]:
    """Candidates that only their values can confirm: any shared column, and any two ids."""
    keys, parent_keys = _list_id_columns(source), _list_id_columns(parent)
    if source.declared_key:
        declared, parent_names = parse_declared_key(source)
        keys = list(declared) if len(declared) == 1 and declared == parent_names else []
    else:
        for key, parent_key in list_shared_columns(source, parent):
            match = KeyMatch(source, (key,), parent, (parent_key,))
            is_code = source.frame[key].dtype.kind == "O" and match.shared_key_count >= MIN_ENTITIES
            if is_code or match.is_unique:
                yield match
        keys += [name for name in _list_coded_columns(source) if name not in keys]
    parent_keys += [name for name in _list_coded_columns(parent) if name not in parent_keys]
    limit = _MAX_VALUE_MATCHED_COLUMNS
    for key, parent_key in product(keys[:limit], parent_keys[:limit]):
        # Unrelated serial numbers overlap, so one of two numeric columns must be a bare `id`.
        is_bare = ["id"] in map(name_hints.tokenize_name, (key, parent_key))
        if is_bare or source.declared_key or _contains_letters(source.sample[key]):
            yield KeyMatch(source, (key,), parent, (parent_key,))


def parse_declared_key(source: Source) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The table's columns in `COL`, `COL,COL` or `COL=PARENT_COL`, and the parent's names."""
    text, columns = source.declared_key or "", source.frame.columns
    parts = [(text, "", "")] if text in columns else [p.partition("=") for p in text.split(",")]
    option = t"For {source.title}, {Parameter('related_key')}"
    keys = tuple(resolve_column(name.strip(), columns, option) for name, _, _ in parts)
    return keys, tuple(part[2].strip() or key for part, key in zip(parts, keys, strict=True))


def list_shared_columns(source: Source, parent: Source) -> list[tuple[str, str]]:
    """The pairs of columns that have one name, and hold labels or integers."""
    indices = find_columns(source.frame.columns, parent.frame.columns)
    pairs = [(name, parent.frame.columns[index]) for name, index in indices.items()]
    return [pair for pair in pairs if _can_be_key(source.sample[pair[0]], source.table.decimal)]


def _can_be_key(values: pd.Series, decimal: str) -> bool:
    if values.dtype.kind in "fiu":
        return not (values.dropna() % 1).any()
    return values.dtype.kind == "O" and infer_type(values, decimal)[0] in ("category", "number")


def _list_id_columns(source: Source) -> list[str]:
    tests = name_hints.is_id_name, name_hints.is_entity_name, name_hints.is_code_name
    names = [name for name in source.frame if any(test(name) for test in tests)]
    return [
        name
        for name in names
        if not name.startswith("Unnamed") and source.types.get(name) != UNUSED
    ]


def _list_coded_columns(source: Source) -> list[str]:
    sample, decimal = source.sample, source.table.decimal
    names = [name for name in sample if sample[name].dtype.kind == "O"]
    return [
        n for n in names if sample[n].nunique() >= MIN_ENTITIES and _can_be_key(sample[n], decimal)
    ]


def _contains_letters(values: pd.Series) -> bool:
    return values.dtype.kind == "O" and bool(values.astype(str).str.contains("[A-Za-z]").any())


def _expand_name(column: str, source: Source) -> str:
    """`customerid` for `Customer ID`, and also for `id` in the table `customers`."""
    name = "".join(filter(str.isalnum, column.casefold()))
    if name != "id":
        return name
    table = "".join(filter(str.isalnum, (source.name or "").casefold()))
    return (f"{table[:-3]}y" if table.endswith("ies") else table.removesuffix("s")) + name
