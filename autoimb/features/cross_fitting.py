"""The inner folds that keep a training row's own target out of its features."""

import numpy as np

from autoimb.runtime.arrays import Array

N_INNER_FOLDS = 5  # As in scikit-learn's TargetEncoder.
_SEED = 0x5EED  # Not 0: in a table generated with seed 0, each level would fall into one fold.


def assign_inner_folds(groups: Array, count: int = N_INNER_FOLDS) -> Array:
    """Rows of one group share a fold, as they do in validation."""
    return np.random.default_rng(_SEED).integers(count, size=groups.max() + 1)[groups]


def compute_oof_sums(levels: Array, values: Array | None, folds: Array) -> Array:
    """For each cell of `levels`, the sum of `values` over its level's rows in other folds."""
    cells = levels * N_INNER_FOLDS + folds[:, None]
    weights = None if values is None else values.repeat(levels.shape[1])
    sums = np.bincount(cells.ravel(), weights, (levels.max(initial=0) + 1) * N_INNER_FOLDS)
    by_level = sums.reshape(-1, N_INNER_FOLDS)
    return (by_level.sum(axis=1, keepdims=True) - by_level).ravel()[cells]
