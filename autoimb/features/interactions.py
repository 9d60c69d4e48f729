"""Selects the products, ratios and differences of two columns that improve on either column.

A tree needs many splits to approximate a loan-to-value ratio or torque times speed, and a linear
model cannot represent either.
"""

from itertools import combinations

import numpy as np

from autoimb.inference.split_gains import compute_split_gains
from autoimb.runtime.arrays import Array
from autoimb.runtime.features.numeric import PAIR_OPERATIONS, append_pair_features
from autoimb.utils.sampling import undersample_majority_strata

_MAX_PAIRS = 10
_MAX_PAIRED_COLUMNS = 10  # Only the top columns by gain are paired, as pairs grow quadratically.
_SAMPLE_SIZE = 2000  # The sample on which candidates are ranked, which bounds the time.
_MAX_DISCRETE_VALUES = 10  # A column with no more distinct values is not paired.


def select_numeric_pairs(numbers: Array, y: Array, n_classes: int) -> Array:
    """Rows of (operation, first column, second column): those with the highest split gain."""
    rng = np.random.default_rng(0)
    if n_classes:
        rows = undersample_majority_strata(y, _SAMPLE_SIZE, rng)[0]
    else:
        rows = rng.permutation(len(y))[:_SAMPLE_SIZE]
    numbers, y = numbers[rows], y[rows]
    # Classes are binarized as the majority class against the rest.
    target = y != np.bincount(y).argmax() if n_classes else (y - y.mean()) / (y.std() or 1)
    continuous = np.flatnonzero([len(np.unique(x)) > _MAX_DISCRETE_VALUES for x in numbers.T])
    if len(continuous) < 2:
        return np.empty((0, 3), int)
    if len(continuous) > _MAX_PAIRED_COLUMNS:
        gains = compute_split_gains(numbers, target)[continuous]
        continuous = np.sort(continuous[np.argsort(-gains, kind="stable")[:_MAX_PAIRED_COLUMNS]])
    operations = range(len(PAIR_OPERATIONS))
    candidates = np.array([(k, *pair) for pair in combinations(continuous, 2) for k in operations])
    gains = compute_split_gains(append_pair_features(numbers, candidates), target)
    gains = gains[-len(candidates) :]
    best = np.argsort(-gains, kind="stable")[: min(_MAX_PAIRS, len(continuous))]
    return candidates[best[gains[best] > 0]]
