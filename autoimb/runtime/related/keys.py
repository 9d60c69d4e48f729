"""Matching the rows of two tables by one or more key columns."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..arrays import Array
from ..parsing.cells import deduplicate_cells
from ..parsing.keys import KEY_FUNCTIONS

_SEPARATOR = "\x1f"  # ASCII's unit separator, between the parts of a composite key.
# The apostrophe that escapes a formula in a CSV file, and the time of a date in a typed column.
_IGNORED_AFFIXES = re.compile(r"^'(?=[=+@-])| 00:00:00$")


def take_or_fill(values: Array, indices: Array, fill_value: float) -> Array:
    """`values[indices]`, with `fill_value` where the index is -1."""
    return np.append(values, values.dtype.type(fill_value))[indices]


class KeyIndex:
    """The distinct `keys` of a table, and each row's index among them, or -1 if it has none."""

    def __init__(self, columns: Sequence[pd.Series], matching: str) -> None:
        self.matching = matching
        codes, keys = self._encode_column(columns[0])
        for indices, parts in map(self._encode_column, columns[1:]):
            codes, pairs = pd.factorize(codes * len(parts) + indices)
            first, second = keys[pairs // len(parts)], parts[pairs % len(parts)]
            keys = np.where((first == "") | (second == ""), "", first + _SEPARATOR + second)
        merged_codes, distinct = pd.factorize(np.where(keys == "", np.nan, keys))
        self.codes: Array = merged_codes.astype(np.int32)[codes]
        self.keys = pd.Index(distinct, dtype=object)

    def _encode_column(self, column: pd.Series) -> tuple[Array, Array]:
        indices, values = deduplicate_cells(column)
        make_key = str if column.dtype.kind in "iu" else KEY_FUNCTIONS[self.matching]
        return indices, np.array([_IGNORED_AFFIXES.sub("", make_key(v)) for v in values], object)

    @property
    def is_unique(self) -> bool:
        return len(self.keys) == np.count_nonzero(self.codes >= 0)

    @property
    def last_rows(self) -> Array:
        """For each key, the last row that has it."""
        rows = np.empty(len(self.keys) + 1, int)
        rows[self.codes] = np.arange(len(self.codes))
        return rows[:-1]

    def find_codes(self, other: "KeyIndex") -> Array:
        """For each row of `other`, the index of its key in `self.keys`, or -1."""
        return take_or_fill(self.keys.get_indexer(other.keys), other.codes, -1)

    def find_conflicting_row(self, columns: Sequence[pd.Series]) -> int | None:
        """A row whose key recurs with other values in `columns`."""
        if self.is_unique:
            return None
        last_rows = take_or_fill(self.last_rows, self.codes, -1)
        for column in columns:
            values = deduplicate_cells(column)[0]
            if len(rows := np.flatnonzero((values != values[last_rows]) & (last_rows >= 0))):
                return int(rows[0])
        return None
