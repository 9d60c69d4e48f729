"""Reads only those rows of a related table that other rows are joined to."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from autoimb.diagnostics import Text
from autoimb.io.table import Table, TableReader
from autoimb.runtime.arrays import Array
from autoimb.runtime.parsing.names import find_columns
from autoimb.runtime.related.joins import Join
from autoimb.runtime.related.keys import KeyIndex

_MATCHING = "level"  # The loosest, so that the join's own matching loses no row.


class KeyFilter:
    """May pass more rows than a join needs, since it compares one key column, and loosely."""

    def __init__(self, columns: Iterable[pd.Series]) -> None:
        keys = [KeyIndex([column], _MATCHING).keys for column in columns]
        self.keys = keys[0].append(keys[1:]).unique()
        self.numbers = pd.to_numeric(self.keys, errors="coerce").astype(float).dropna().unique()

    def compute_mask(self, column: pd.Series) -> Array:
        if column.dtype.kind in "fiu":  # Far faster than making a key of each value.
            return self.numbers.get_indexer(column.to_numpy(float, na_value=np.nan)) >= 0
        index = KeyIndex([column], _MATCHING)
        return np.append(self.keys.get_indexer(index.keys) >= 0, False)[index.codes]


def get_key_column(frame: pd.DataFrame, name: str) -> pd.Series:
    """Empty if `frame` lacks it, for which the join raises the error."""
    indices = find_columns([name], frame.columns)
    return frame.iloc[:, indices[name]] if indices else pd.Series(dtype=float)


def read_matching_rows(reader: TableReader, join: Join, key_filter: KeyFilter, hint: Text) -> Table:
    indices = list(find_columns(join.keys[:1], reader.names).values())

    def select_rows(batch: pa.Table) -> pa.Table:
        if not indices:
            return batch[:0]
        column = reader.convert_column(batch, reader.names[indices[0]])
        return batch.filter(key_filter.compute_mask(column))

    return reader.read_table(hint, select_rows)
