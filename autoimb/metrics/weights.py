"""Emulates row weights for estimators and scorers that have no `sample_weight`."""

import numpy as np

from autoimb.runtime.arrays import Array


def sample_by_weight(weights: Array) -> Array:
    """Systematic sampling: `len(weights)` row indices, repeated in proportion to weight."""
    cumsum = np.cumsum(weights) * len(weights) / weights.sum()
    return np.searchsorted(cumsum, np.arange(len(weights)) + 0.5).clip(max=len(weights) - 1)
