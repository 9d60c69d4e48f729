"""imbalanced-learn's samplers for any number of classes, tiny classes and large tables.

`ratio` is the target size of each smaller class relative to the largest. imbalanced-learn is
imported on first use, since most short searches never resample.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autoimb.hyperparameters import Params
from autoimb.inference.target.parsing import Target
from autoimb.runtime.arrays import Array
from autoimb.samplers.adapter import encode_points, find_nearest_rows, replace_numeric_values
from autoimb.samplers.base import MixedTypeSampler, ResampleResult
from autoimb.utils.sampling import undersample_majority_strata

MAX_NEIGHBOR_ROWS = 8000  # The sample size for neighbor search, which keeps the time linear.
MAX_PARTITIONS = 10  # The maximum number of estimators in an undersampling ensemble.
_SMALL_CLASS_QUANTILE = 0.3  # The reference class size; the minimum could leave too few rows.
_BORDERLINE_NEIGHBORS = 10  # imbalanced-learn's default.


def _compute_oversampled_sizes(y: Array, ratio: float) -> dict[int, int]:
    """The new size of each class that is smaller than `ratio` times the largest."""
    counts = np.bincount(y)
    size = round(ratio * counts.max())
    return {k: size for k, count in enumerate(counts.tolist()) if 0 < count < size}


def _compute_undersampled_size(y: Array, ratio: float) -> int:
    counts = np.bincount(y)
    minority_size = np.quantile(counts[counts > 0], _SMALL_CLASS_QUANTILE, method="lower")
    return max(1, round(minority_size / ratio))


def build_undersampler(params: Params, target: Target, seed: int) -> list[Any]:
    from imblearn.under_sampling import RandomUnderSampler

    max_size = _compute_undersampled_size(target.y, params["ratio"])
    sizes = {k: min(count, max_size) for k, count in enumerate(np.bincount(target.y)) if count}
    return [RandomUnderSampler(sampling_strategy=sizes, random_state=seed)]


def build_oversampler(params: Params, target: Target, seed: int) -> list[Any]:
    from imblearn.over_sampling import RandomOverSampler

    sizes = _compute_oversampled_sizes(target.y, params["ratio"])
    return [RandomOverSampler(sampling_strategy=sizes, random_state=seed)]


def build_undersampling_ensemble(params: Params, target: Target, seed: int) -> list[Any]:
    counts, max_size = np.bincount(target.y), _compute_undersampled_size(target.y, params["ratio"])
    n_estimators = int(np.clip(round(counts.max() / max_size), 2, MAX_PARTITIONS))
    part_counts = np.round(counts / max_size).astype(int).clip(1, n_estimators)
    part_counts[counts.argmax()] = n_estimators
    return [PartitionSampler(part_counts, index, seed) for index in range(n_estimators)]


@dataclass(eq=False, repr=False)
class PartitionSampler(MixedTypeSampler):
    """Splits class k into `partition_counts[k]` disjoint parts, and keeps the one at `index`."""

    partition_counts: Array
    index: int
    random_state: int
    categorical: Sequence[int] = ()

    def _resample_rows(self, numbers: Array, codes: Array, y: Array) -> ResampleResult:
        order = np.random.default_rng(self.random_state).permutation(len(y))
        order = order[np.argsort(y[order], kind="stable")]
        part_counts = self.partition_counts[y[order]]
        kept = order[np.arange(len(order)) % part_counts == self.index % part_counts]
        return ResampleResult.from_indices(numbers, codes, y, np.sort(kept))


@dataclass(eq=False, repr=False)
class SyntheticOverSampler(MixedTypeSampler):
    """A SMOTE variant and an optional cleaning undersampler, by their imbalanced-learn names."""

    method: str = "SMOTE"
    cleaner: str | None = None
    ratio: float = 1.0
    k_neighbors: int = 5
    random_state: int | None = None
    categorical: Sequence[int] = ()

    def _resample_rows(self, numbers: Array, codes: Array, y: Array) -> ResampleResult:
        rng = np.random.default_rng(self.random_state)
        subset = undersample_majority_strata(y, MAX_NEIGHBOR_ROWS, rng)[0]
        points = encode_points(numbers[subset], codes[subset], codes)
        parts = [ResampleResult.from_indices(numbers, codes, y, np.arange(len(y)))]
        for label, size in _compute_oversampled_sizes(y, self.ratio).items():
            in_class = y[subset] == label
            n_new = size - int(np.sum(y == label))
            synthetic = self._generate_samples(self.method, points, in_class, n_new)
            sources = subset[in_class][find_nearest_rows(synthetic, points[in_class])]
            source_rows = ResampleResult.from_indices(numbers, codes, y, sources)
            parts.append(replace_numeric_values(source_rows, synthetic))
        result = ResampleResult.concatenate_parts(parts)
        return _apply_cleaner(self.cleaner, result, codes, rng) if self.cleaner else result

    def _generate_samples(self, method: str, points: Array, in_class: Array, count: int) -> Array:
        from imblearn import over_sampling

        size = int(in_class.sum())
        if size == 1:
            return np.repeat(points[in_class], count, axis=0)
        parameter = "n_neighbors" if method == "ADASYN" else "k_neighbors"
        params = {parameter: min(self.k_neighbors, size - 1), "random_state": self.random_state}
        if method == "BorderlineSMOTE":
            params["m_neighbors"] = min(_BORDERLINE_NEIGHBORS, len(points) - 1)
        sampler = getattr(over_sampling, method)(sampling_strategy={1: size + count}, **params)
        try:
            synthetic = sampler.fit_resample(points, in_class.astype(int))[0][len(points) :]
        except RuntimeError, ValueError:
            if method == "SMOTE":
                raise
            synthetic = points[:0]
        if len(synthetic):
            return synthetic
        # ADASYN and Borderline-SMOTE generate no rows if the classes are well separated.
        return self._generate_samples("SMOTE", points, in_class, count)


def _apply_cleaner(
    name: str, rows: ResampleResult, codes: Array, rng: np.random.Generator
) -> ResampleResult:
    from imblearn import under_sampling

    subset = np.sort(rng.permutation(len(rows.y))[:MAX_NEIGHBOR_ROWS])
    points = encode_points(rows.numbers[subset], codes[rows.sample_indices[subset]], codes)
    cleaner = getattr(under_sampling, name)(sampling_strategy="all")
    cleaner.fit_resample(points, rows.y[subset])
    kept = np.ones(len(rows.y), bool)
    kept[np.delete(subset, cleaner.sample_indices_)] = False
    kept |= (np.bincount(rows.y, kept) < 2)[rows.y]  # Restores a class left with under 2 rows.
    return ResampleResult(*(values[kept] for values in rows))
