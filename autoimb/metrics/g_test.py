"""The G-test (likelihood-ratio test) of homogeneity."""

import numpy as np
from scipy.special import chdtrc, xlogy

from autoimb.runtime.arrays import Array


def compute_g_test_p_values(first: Array, second: Array) -> Array:
    """Tests whether two histograms of shape (..., bins) come from one distribution.

    Counts may be fractional. A bin that is empty in both adds no degree of freedom.
    """
    observed = np.stack([first, second], axis=-2)
    bin_totals = observed.sum(axis=-2, keepdims=True)
    total = observed.sum(axis=(-2, -1), keepdims=True)
    expected = observed.sum(axis=-1, keepdims=True) * bin_totals / total
    ratios = np.divide(observed, expected, out=np.ones(observed.shape), where=observed > 0)
    statistic = 2 * xlogy(observed, ratios).sum(axis=(-2, -1))
    degrees_of_freedom = np.count_nonzero(bin_totals, axis=(-2, -1)) - 1
    return chdtrc(np.maximum(degrees_of_freedom, 1), np.fmax(statistic, 0))
