"""Fold models, their aggregation per trial, and the weighted ensemble of trials."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..decision.rules import Calibration
from ..features.encoder import FeatureEncoder
from ..features.matrix import FeatureMatrix
from ..threads import choose_thread_count
from .estimators import Predictor

_MAX_THREADS = 8  # Each holds a block's model inputs in memory.
# Bounds on a block of rows, so that it fits in the CPU cache.
_BLOCK_CELLS, _MIN_BLOCK_ROWS, _MAX_BLOCK_ROWS = 400_000, 256, 4096


def _aggregate_outputs(outputs: list[Array], average: Callable[..., Array]) -> Array:
    return outputs[0].astype(float) if len(outputs) == 1 else average(np.array(outputs, float), 0)


def expand_probabilities(scores: Array, classes: Array, class_count: int) -> Array:
    """One column for each of `class_count` classes, which is 0 unless it is in `classes`."""
    proba = np.zeros((len(scores), class_count))
    proba[:, classes] = scores if scores.shape[1] > 1 else np.c_[1 - scores, scores]
    return proba


@dataclass
class TargetTransformer:
    """Inverts the transform of a numeric target: an optional power, then standardization."""

    power: float  # 0 for the logarithm.
    origin: float  # Subtracted from the target before the power transform.
    center: float
    scale: float
    bounds: tuple[float, float]

    def inverse_transform(self, outputs: Array) -> Array:
        values = outputs.astype(float).clip(*self.bounds) * self.scale + self.center
        if self.power == 1:
            return values
        shifted_target = np.exp(values) if self.power == 0 else values.clip(0) ** (1 / self.power)
        return shifted_target + self.origin


@dataclass
class FittedEstimator:
    predictor: Predictor
    classes: Array | None  # The classes present in its training rows, out of `n_classes`.
    n_classes: int
    target_transformer: TargetTransformer | None

    def __call__(self, X: Any) -> Array:
        outputs = self.predictor(X)
        if self.target_transformer:
            return self.target_transformer.inverse_transform(outputs)
        if self.classes is None or len(self.classes) == self.n_classes:
            return outputs
        return expand_probabilities(outputs, self.classes, self.n_classes)


@dataclass
class FoldModel:
    encoder: FeatureEncoder
    input_kind: str
    estimators: list[FittedEstimator]  # Several for an under-sampling ensemble.

    def __call__(self, X: Any) -> Array:
        return _aggregate_outputs([estimator(X) for estimator in self.estimators], np.mean)


@dataclass
class Member:
    """One trial's refitted model or fold models, whose aggregated output is calibrated."""

    folds: list[FoldModel]
    calibration: Calibration
    aggregate: str  # "mean" or "median"


@dataclass
class NewEntityCalibration:
    """A separate calibration for rows whose entity id was not seen in training."""

    feature: int  # The matrix column of the id's level codes.
    code: int  # The level code of an unknown id.
    calibration: Calibration

    def compute_mask(self, rows: FeatureMatrix) -> Array:
        return rows.matrix[:, self.feature] == self.code


@dataclass
class EntityErrorScale:
    """A factor on a regression's error scale for each id, from its training row count."""

    feature: int
    factors: Array  # By the id's code.

    def __call__(self, rows: FeatureMatrix) -> Array:
        return self.factors[rows.matrix[:, self.feature].astype(int)]


@dataclass
class Ensemble:
    members: list[Member]
    weights: list[float]
    calibration: Calibration
    error_scale: "Ensemble | None" = None  # Regression: adds a factor on the error scale.
    new_entities: NewEntityCalibration | None = None
    entity_error_scale: EntityErrorScale | None = None  # Each factor is an output column.

    def __post_init__(self) -> None:
        parts: dict[str, Any] = {}
        for fold in self.folds:
            fold.encoder = fold.encoder.deduplicate_components(parts)

    @property
    def folds(self) -> list[FoldModel]:
        return [fold for member in self.members for fold in member.folds]

    @property
    def packages(self) -> set[str]:
        """The packages that prediction imports, besides NumPy and pandas."""
        predictors = [fitted.predictor for fold in self.folds for fitted in fold.estimators]
        predictors += [score.model for fold in self.folds for score in fold.encoder.scores]
        packages = {name for predictor in predictors for name in predictor.packages}
        return packages | (self.error_scale.packages if self.error_scale else set())

    def select_fold(self, index: int) -> "Ensemble":
        members = [replace(m, folds=[m.folds[index % len(m.folds)]]) for m in self.members]
        return replace(self, members=members, error_scale=None, entity_error_scale=None)

    def shift_log_odds(self, shift: Array | float) -> "Ensemble":
        """A copy with `shift` added to its log-odds."""
        if new := self.new_entities:
            new = replace(new, calibration=new.calibration.add_offset(shift))
        return replace(self, calibration=self.calibration.add_offset(shift), new_entities=new)

    def __call__(self, rows: FeatureMatrix) -> Array:
        block_rows = max(_BLOCK_CELLS // rows.matrix.shape[1], _MIN_BLOCK_ROWS)
        block_rows = min(block_rows, _MAX_BLOCK_ROWS)
        if not len(rows):
            return np.empty((0, len(self.calibration.offsets)))
        if len(rows) <= block_rows:
            return self._predict_block(rows)
        matrices = np.array_split(rows.matrix, math.ceil(len(rows) / block_rows))
        # No thread outlives the call, so the process stays safe to fork.
        with ThreadPoolExecutor(choose_thread_count(_MAX_THREADS)) as pool:
            blocks = pool.map(self._predict_block, map(rows.replace_matrix, matrices))
            return np.concatenate(list(blocks))

    def _predict_block(self, rows: FeatureMatrix) -> Array:
        encoded: dict[str, Any] = {}
        inputs: dict[tuple[str, str], Any] = {}

        def predict_fold(fold: FoldModel) -> Array:
            encoder, kind = fold.encoder, fold.input_kind
            if (key := (encoder.key, kind)) not in inputs:
                inputs[key] = encoder.build_model_input(kind, encoder.transform(rows, encoded))
            return fold(inputs[key])

        total: Any = 0.0
        for member, weight in zip(self.members, self.weights, strict=True):
            average: Any = np.median if member.aggregate == "median" else np.mean
            outputs = _aggregate_outputs(list(map(predict_fold, member.folds)), average)
            total += weight * member.calibration(outputs)
        combined = self.calibration(total)
        if new := self.new_entities:
            combined = np.where(new.compute_mask(rows)[:, None], new.calibration(total), combined)
        if self.error_scale:
            combined = np.c_[combined, self.error_scale._predict_block(rows)]
        if self.entity_error_scale:
            combined = np.c_[combined, self.entity_error_scale(rows)]
        return combined
