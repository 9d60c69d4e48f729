"""Converting any supported table to a pandas DataFrame."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from .keys import has_rounded_ids


def is_record(
    table: Any, list_columns: Collection[str] = (), scalar_columns: Collection[str] = ()
) -> bool:
    """Whether `table` is a dict of one row's cells, rather than of columns.

    A model has lists in the cells of `list_columns`, and none in those of `scalar_columns`.
    """
    if not isinstance(table, dict):
        return False
    lists = {k: v for k, v in table.items() if is_list_like(v, False) and not isinstance(v, dict)}
    if len(lists) < len(table):
        # Beside a list of several rows' values, pandas broadcasts the scalars.
        return not lists or (bool(scalar_columns) and lists.keys().isdisjoint(scalar_columns))
    return all(k in list_columns and not any(map(_has_items, v)) for k, v in lists.items())


def _has_items(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(re.search(r"^[\[{(]|[,;|]", cell))
    return is_list_like(cell) and not isinstance(cell, dict)


def to_frame(table: Any) -> pd.DataFrame:
    """Accepts pandas, Polars, Arrow, an array, records, or one row as a dict."""
    if isinstance(table, pd.DataFrame):
        return table
    if is_record(table):
        table = [table]
    is_columnar = hasattr(table, "to_pandas")
    frame = table.to_pandas() if is_columnar else pd.DataFrame(table)
    if isinstance(table, np.ndarray):
        return frame
    # One null makes pandas store a column of integers as floats, which rounds long ids.
    rounded = [index for index, (_, column) in enumerate(frame.items()) if has_rounded_ids(column)]
    if rounded:
        if is_columnar:
            exact = table.to_pandas(integer_object_nulls=True)
        else:
            exact = pd.DataFrame(table, dtype=object)
        for index in rounded:
            frame.isetitem(index, exact.iloc[:, index])
    return frame
