"""How much correlation between rows inflates the variance of their mean."""

import numpy as np

from autoimb.runtime.arrays import Array


def compute_design_effect(values: Array, weights: Array, clusters: Array) -> float:
    """The ratio of the weighted mean's cluster-robust variance to its i.i.d. one; at least 1."""
    if not weights.any():
        return 1.0
    residuals = weights * (values - np.average(values, weights=weights))
    cluster_count = np.count_nonzero(np.bincount(clusters, weights))
    if cluster_count < 2 or not residuals.any():
        return 1.0
    sums = np.bincount(clusters, residuals)
    correction = (1 - 1 / np.count_nonzero(weights)) / (1 - 1 / cluster_count)
    return max(1.0, float(sums @ sums / (residuals @ residuals) * correction))
