"""The keys by which cells are matched to known ids or levels."""

import re
from collections.abc import Callable

import numpy as np

from ..arrays import Array
from . import cells, ngrams
from .cells import Cells

_INTEGER_FLOAT = re.compile(r"(\d+)\.0")  # How pandas writes an integer in a column with nulls.
_MAX_EXACT_INTEGER = 2**53  # A float64 represents every integer up to this.


def make_exact_key(value: object) -> str:
    """The raw id without padding; '' if it is missing."""
    key = cells.make_raw_key(value).strip()
    if key.casefold() in cells.MISSING_TOKENS:
        return ""
    return match[1] if (match := _INTEGER_FLOAT.fullmatch(key)) else key


def make_folded_key(value: object) -> str:
    """`make_exact_key`, without case or leading zeros. It never parses the id as a number."""
    key = cells.normalize_text(make_exact_key(value))
    return key.lstrip("0") or "0" if key.isascii() and key.isdigit() else key


# By the value of a column's `matching`.
KEY_FUNCTIONS: dict[str, Callable[[object], str]] = {
    "exact": make_exact_key,
    "folded": make_folded_key,
    "level": cells.make_level_key,
}


def hash_ids(column: Cells, matching: str) -> Array:
    """A 48-bit hash of each cell's key, or NaN where the id is missing."""
    indices, values = cells.deduplicate_cells(column)
    keys = map(KEY_FUNCTIONS[matching], values)
    return np.array([ngrams.hash_text(key) if key else np.nan for key in keys])[indices]


def has_rounded_ids(column: Cells) -> bool:
    """Whether the ids arrived as floats that are too large to hold every digit."""
    if isinstance(column, list):
        return any(isinstance(cell, float) and abs(cell) > _MAX_EXACT_INTEGER for cell in column)
    return column.dtype.kind == "f" and bool((column.abs() > _MAX_EXACT_INTEGER).any())
