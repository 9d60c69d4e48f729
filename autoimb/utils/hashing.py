"""Row hashes, and detection of training rows in new data. Models store these hashes."""

import numpy as np
import pandas as pd

from autoimb.runtime.arrays import Array, find_indices
from autoimb.runtime.parsing.cells import MAX_MAGNITUDE

_MAX_MEMORIZED_COUNT = 5  # A model can memorize the target of a row with this few occurrences.
_MIN_Z = 4  # Standard deviations by which matches with training rows must exceed chance.


def hash_rows(matrix: Array, initial: Array | None = None) -> Array:
    """A 64-bit hash per row. `initial` is the hash of preceding columns, to be extended."""
    hashes = np.zeros(len(matrix), np.uint64) if initial is None else initial
    for column in matrix.T:
        values = np.nan_to_num(column.astype(float), nan=-MAX_MAGNITUDE) + 0  # -0.0 becomes 0.0.
        bits = values.view(np.uint64)
        # Round off 10 mantissa bits, since parsers disagree on the last digits of a fraction.
        bits = np.where(values % 1 == 0, bits, (bits + np.uint64(1 << 9)) >> np.uint64(10))
        hashes = (hashes ^ bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes


def hash_rows_uint32(matrix: Array) -> Array:
    """A 32-bit hash of each row's float32 values: enough to match a row, but not to recover it.

    `matrix` must exclude the target, or chance matches would fall mostly on the majority class.
    """
    hashes = np.zeros(len(matrix), np.uint64)
    for column in matrix.T:
        hashes = hash_rows(column.astype(np.float32)[:, None], hashes)
    return (hashes >> np.uint64(32)).astype(np.uint32)


def detect_training_rows(training: Array, hashes: Array) -> Array:
    """A mask of the `hashes` that are in `training`; all False if chance explains the matches.

    `training` has one hash per natural occurrence of a row, and none for its exact copies.
    """
    known, counts = np.unique(training, return_counts=True)
    indices = find_indices(known, hashes)
    train_counts = np.where(indices < 0, 0, counts[indices])
    is_singleton = train_counts == 1
    # Good-Turing estimate that a new row equals a training singleton, plus hash collisions.
    match_rate = (2 * np.count_nonzero(counts == 2) + 1) / len(training) + len(training) / 2**32
    expected = match_rate * len(hashes)
    std = np.sqrt(expected * (1 + 2 * len(hashes) / len(training)))
    if is_singleton.sum() <= expected + _MIN_Z * std:
        return np.zeros(len(hashes), bool)
    # Frequent rows also recur in new data, so mark only the share that came from training.
    share = len(np.unique(hashes[is_singleton])) / np.count_nonzero(counts == 1)
    occurrence = pd.Series(hashes).groupby(hashes).cumcount().to_numpy()
    quota = share * train_counts + hashes / 2**32  # Stochastic rounding, seeded by the hash.
    return (train_counts > 0) & ((train_counts <= _MAX_MEMORIZED_COUNT) | (occurrence + 1 <= quota))
