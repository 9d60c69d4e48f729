"""A scorecard's bins: fine ones with round edges to fit on, and the coarse ones that it keeps."""

import numpy as np

from autoimb.runtime.arrays import Array

_ROUNDING_TOLERANCE = 1e-3  # In steps. It absorbs the error of a standardized float32.


def find_edges(sorted_values: Array, levels: Array) -> Array:
    """The round number just above the quantile at each of `levels`, so a point mass gets a bin."""
    if not len(values := sorted_values[~np.isnan(sorted_values)]):
        return np.empty(0)
    ranks = np.searchsorted(values, values[(levels * len(values)).astype(int)], "right")
    edges = np.unique(values[ranks[ranks < len(values)]])
    gaps = np.diff(edges, prepend=values[0])
    spacing = np.minimum(gaps, np.append(gaps[1:], np.inf))
    exponents = np.floor(np.log10(spacing / 2))
    multiples = np.ceil(edges / 10**exponents - _ROUNDING_TOLERANCE)
    # Dividing by a power of ten gives the float that the decimal number is parsed as.
    return np.unique(multiples * 10 ** exponents.clip(0) / 10 ** (-exponents).clip(0)) + 0.0


def merge_bins(log_odds: Array, max_count: int, min_step: float) -> Array:
    """Each fine bin's coarse one. These span equal shares of the total variation of `log_odds`."""
    variation = np.append(0, np.cumsum(np.abs(np.diff(log_odds))))
    count = int(np.clip(variation[-1] / min_step, 1, max_count))
    groups = (count * variation / (variation[-1] or 1)).astype(int).clip(max=count - 1)
    return np.unique(groups, return_inverse=True)[1]
