"""The rows that a sampler or an estimator is fitted on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from autoimb.runtime.arrays import Array
from autoimb.runtime.features.encoder import FeatureEncoder
from autoimb.utils.sampling import undersample_majority_strata


@dataclass(frozen=True)
class TrainingData:
    X: Any  # `EncodedFeatures` until resampling, and then the model input.
    y: Array  # Classes are numbered from 0.
    sample_weight: Array
    strata: Array  # The class, or whether a numeric target is rare.
    n_classes: int  # 0 for regression.
    encoder: FeatureEncoder | None = None  # It has built the model input.

    @property
    def is_weighted(self) -> bool:
        return bool(np.ptp(self.sample_weight) > 0)

    def draw_subsample(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """At most `size` row indices, rare strata first, with inverse-probability weights."""
        rows, sampling_weights = undersample_majority_strata(self.strata, size, rng)
        return rows, self.sample_weight[rows] * sampling_weights
