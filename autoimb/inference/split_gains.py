"""Ranks columns by a small booster."""

import numpy as np
import xgboost

from autoimb.runtime.arrays import Array

_BOOSTING_ROUNDS = 20  # Few, since the booster only ranks columns.


def compute_split_gains(
    columns: Array, targets: Array, depth: int = 3, rounds: int = _BOOSTING_ROUNDS
) -> Array:
    """Each column's total gain in a small boosted model."""
    settings = {"max_depth": depth, "eta": 0.3, "max_bin": 48, "min_child_weight": 8, "nthread": 1}
    settings |= {"colsample_bytree": 0.5}
    booster = xgboost.train(settings, xgboost.DMatrix(columns, targets, nthread=1), rounds)
    importances = booster.get_score(importance_type="total_gain")
    return np.array([importances.get(f"f{index}", 0.0) for index in range(columns.shape[1])])
