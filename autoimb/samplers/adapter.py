"""Adapts any imbalanced-learn sampler to missing values and categorical columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from autoimb.runtime.arrays import Array
from autoimb.runtime.features.categorical import encode_one_hot
from autoimb.samplers.base import MixedTypeSampler, ResampleResult
from autoimb.utils.hashing import hash_rows

_BLOCK_ROWS = 128  # Small enough for a block's distance matrix to fit in the CPU cache.


@dataclass(eq=False, repr=False)
class SamplerAdapter(MixedTypeSampler):
    """Passes imputed numbers and one-hot columns to `sampler`.

    Each synthetic row copies its levels and missing values from the nearest real row of its class.
    """

    sampler: Any
    categorical: Sequence[int] = ()

    def _resample_rows(self, numbers: Array, codes: Array, y: Array) -> ResampleResult:
        if isinstance(self.sampler, BaseEstimator) and get_tags(self.sampler).input_tags.allow_nan:
            X = np.c_[numbers, codes.astype(numbers.dtype)]
        else:
            X = encode_points(numbers, codes, codes)
        X_new, y_new = map(np.asarray, self.sampler.fit_resample(X, y))
        sources = getattr(self.sampler, "sample_indices_", ())
        if len(sources) != len(y_new):
            sources = _find_source_rows(np.nan_to_num(X), y, np.nan_to_num(X_new), y_new)
        real = ResampleResult.from_indices(numbers, codes, y, np.asarray(sources))
        return replace_numeric_values(real, X_new)._replace(y=y_new.astype(y.dtype))


def encode_points(numbers: Array, codes: Array, all_codes: Array) -> Array:
    """Coordinates for neighbor search, in which distinct levels are at distance 1."""
    sizes = all_codes.max(axis=0, initial=-1) + 1
    indices = np.where(codes < 0, -1, codes + np.cumsum(sizes) - sizes)
    one_hot = encode_one_hot(indices, sizes.sum())
    return np.c_[np.nan_to_num(numbers), one_hot * np.float32(0.5**0.5)]


def replace_numeric_values(real: ResampleResult, points: Array) -> ResampleResult:
    """Replaces the numbers of `real` with those of `points`, except where they are missing."""
    numbers = np.where(np.isnan(real.numbers), np.nan, points[:, : real.numbers.shape[1]])
    return real._replace(numbers=numbers.astype(real.numbers.dtype))


def find_nearest_rows(points: Array, candidates: Array) -> Array:
    """For each row of `points`, the index of the nearest row of `candidates`."""
    # Stays in float32; scikit-learn's neighbor search upcasts, at nearly twice the cost.
    queries = np.c_[points, np.ones(len(points))].astype(np.float32)
    index = np.vstack([candidates.T, -0.5 * np.square(candidates).sum(axis=1)]).astype(np.float32)
    blocks = np.array_split(queries, len(queries) // _BLOCK_ROWS + 1)
    return np.concatenate([(block @ index).argmax(axis=1) for block in blocks])


def _find_source_rows(X: Array, y: Array, X_new: Array, y_new: Array) -> Array:
    """For each row of `X_new`, the index of the equal or else the nearest row of `X`."""
    if len(X_new) >= len(X) and np.array_equal(X_new[: len(X)], X):  # Oversamplers append rows.
        sources = np.r_[np.arange(len(X)), np.full(len(X_new) - len(X), -1)]
    else:
        new_hashes = hash_rows(np.c_[X_new.astype(X.dtype), y_new])
        distinct, first = np.unique(hash_rows(np.c_[X, y]), return_index=True)
        sources = np.append(first, -1)[pd.Index(distinct).get_indexer(new_hashes)]
    is_regression = y.dtype.kind == "f"
    classes, new_classes = (np.zeros_like(y), np.zeros_like(y_new)) if is_regression else (y, y_new)
    for label in np.unique(new_classes[sources < 0]):
        synthetic, real = (sources < 0) & (new_classes == label), np.flatnonzero(classes == label)
        sources[synthetic] = real[find_nearest_rows(X_new[synthetic], X[real])]
    return sources
