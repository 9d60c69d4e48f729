"""The cross-validation splits of a user-supplied splitter."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from autoimb.diagnostics import Parameter
from autoimb.errors import InputError
from autoimb.options import MAX_FOLDS
from autoimb.runtime.arrays import Array


def make_user_splits(
    splitter: Any, frame: pd.DataFrame, rows: Array, y: Array, groups: Array | None
) -> list[tuple[Array, Array]]:
    """For each split, the training and validation masks over `rows`, the rows in use.

    The splitter receives every row of `frame`, so that its indices are those of the user's table.
    """

    def expand_to_frame(values: Array) -> Array:
        return pd.Series(values, rows).reindex(range(len(frame)), method="nearest").to_numpy()

    splits = []
    try:
        with warnings.catch_warnings(action="ignore"):  # Many warn that they ignore `groups`.
            if hasattr(splitter, "split"):
                groups = None if groups is None else expand_to_frame(groups)
                splitter = splitter.split(frame.reset_index(drop=True), expand_to_frame(y), groups)
            for train, valid in splitter:
                masks = np.zeros((2, len(frame)), bool)
                masks[0, train] = masks[1, valid] = True
                splits.append((masks[0, rows], masks[1, rows]))
                if len(splits) > MAX_FOLDS:
                    raise ValueError(f"it makes over {MAX_FOLDS} splits")
    except (ValueError, IndexError, TypeError) as error:
        message = t"The splitter cannot split this table: {str(error)}"
        hint = t"Name the groups with {Parameter('group')}." if "groups" in str(error) else ""
        raise InputError("splitter_failed", message, hint) from error
    if any((train & valid).any() for train, valid in splits):
        message = t"The splitter validates on rows that it also trains on."
        raise InputError("overlapping_splits", message)
    return splits
