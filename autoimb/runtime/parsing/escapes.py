"""Removing the escapes that keep a spreadsheet from converting a cell, as in ="007" and '007."""

import re
from typing import Any

import numpy as np
import pandas as pd

from .cells import Cells

_PREFIXES = "=", "'"
_MIN_VECTORIZED_ROWS = 1000  # In a shorter column, a loop is faster than a call of pandas.
# An apostrophe counts only before a digit, since it may also open a quotation.
_ESCAPED = re.compile(r"""=(?:"((?:[^"]|"")*)"|T\("([^"]*)"\)|(-?[\d.]+))|'([-+]?\.?\d[^']*)""")


def unescape_columns(columns: list[Cells]) -> list[Cells]:
    if columns and isinstance(columns[0], list):  # A single row, for which calls are too slow.
        return [
            [_unescape_cell(c[0])] if isinstance(c[0], str) and c[0][:1] in _PREFIXES else c
            for c in columns
        ]
    return [_unescape_series(column) for column in columns if isinstance(column, pd.Series)]


def _unescape_series(cells: pd.Series) -> pd.Series:
    """Returns `cells` itself if none is escaped."""
    if cells.dtype.kind not in "OU":
        return cells
    if isinstance(cells.dtype, pd.StringDtype) and len(cells) > _MIN_VECTORIZED_ROWS:
        may_be_escaped = cells.str.startswith(_PREFIXES, na=False).any()
    else:
        values = cells.cat.categories if isinstance(cells.dtype, pd.CategoricalDtype) else cells
        may_be_escaped = any(isinstance(c, str) and c[:1] in _PREFIXES for c in values.tolist())
    if not may_be_escaped:
        return cells
    unescaped = np.fromiter(map(_unescape_cell, cells.tolist()), object)
    dtype = "category" if isinstance(cells.dtype, pd.CategoricalDtype) else cells.dtype
    return pd.Series(unescaped, cells.index, object, cells.name).astype(dtype)


def unescape_frame(frame: pd.DataFrame) -> pd.DataFrame:
    result = frame
    for index in np.flatnonzero([dtype.kind in "OU" for dtype in frame.dtypes]).tolist():
        if (unescaped := _unescape_series(column := frame.iloc[:, index])) is not column:
            result = frame.copy(deep=False) if result is frame else result
            result.isetitem(index, unescaped)
    return result


def _unescape_cell(cell: Any) -> Any:
    if isinstance(cell, str) and cell[:1] in _PREFIXES and (match := _ESCAPED.fullmatch(cell)):
        return match[match.lastindex or 0].replace('""', '"')
    return cell
