"""The array type, and operations on arrays of indices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def find_indices(sorted_array: Array, values: Array) -> Array:
    """Each value's index in `sorted_array`, or -1."""
    if not len(sorted_array):
        return np.full(values.shape, -1)
    indices = np.searchsorted(sorted_array, values).clip(max=len(sorted_array) - 1)
    return np.where(sorted_array[indices] == values, indices, -1)


def concatenate_ranges(starts: Array, lengths: Array) -> Array:
    """The indices of each range [start, start + length), in order."""
    return np.arange(lengths.sum()) + np.repeat(starts + lengths - np.cumsum(lengths), lengths)
