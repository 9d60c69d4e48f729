"""Encoding a target column as class indices or numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..arrays import Array
from . import cells

# In a target these tokens can be real labels: no complication, a negative test.
_MISSING_LABEL_TOKENS = cells.MISSING_TOKENS - {"none", "-", "--"}


@dataclass
class ClassLabels:
    values: Array  # The sorted labels that `predict` returns.
    names: list[str]  # Their raw text in the training data.
    trained_indices: Array  # The index in `values` of each class that the model was trained on.

    @property
    def trained_names(self) -> list[str]:
        return [self.names[index] for index in self.trained_indices]

    def encode_column(self, column: pd.Series) -> tuple[Array, Array]:
        return encode_target(column, self.trained_names)


def encode_target(
    column: pd.Series,
    class_names: Sequence[str] = (),
    sentinels: Sequence[float] | None = None,
    decimal: str = ".",
    unit: str = "",
) -> tuple[Array, Array]:
    """Each cell's index in `class_names` or, without any, its number; and a mask of invalid cells.

    The value is NaN for a cell that is invalid, missing, infinite or one of the `sentinels`.
    """
    if not class_names:
        y, is_invalid = cells.parse_numbers(column, decimal, unit)
        is_usable = (np.abs(y) < cells.MAX_MAGNITUDE) & ~np.isin(y, sentinels or [])
        return np.where(is_usable, y, np.nan), is_invalid
    indices, values = cells.deduplicate_cells(column)
    y = np.array([find_label(value, class_names) for value in values], float)
    is_invalid = np.isnan(y) & ~np.array(list(map(is_missing_label, values)))
    return y[indices], is_invalid[indices]


def is_missing_label(cell: object) -> bool:
    return cells.make_canonical_key(cell) in _MISSING_LABEL_TOKENS


def find_label(label: object, names: Sequence[str]) -> int | None:
    """The index of the exact match, or else of the only match after normalization."""
    if str(label) in names:
        return names.index(str(label))
    key = cells.make_canonical_key(label)
    matches = [index for index, name in enumerate(names) if cells.make_canonical_key(name) == key]
    return matches[0] if len(matches) == 1 else None
