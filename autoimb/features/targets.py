"""The encoded target that supervised feature transformers are fitted to."""

import numpy as np
from scipy.stats import rankdata

from autoimb.runtime.arrays import Array

_MAX_CLASSES = 20  # The most frequent classes. Further ones add time and little signal.


def encode_targets(y: Array, n_classes: int) -> Array:
    """The standardized rank of a numeric target, or a standardized indicator for each class."""
    if n_classes > 2:
        columns = (y[:, None] == np.argsort(-np.bincount(y))[:_MAX_CLASSES]).astype(np.float32)
    else:
        columns = (y if n_classes else rankdata(y))[:, None].astype(float)
    return (columns - columns.mean(axis=0)) / np.maximum(columns.std(axis=0), 1e-9)
