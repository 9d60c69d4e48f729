"""One configuration on one fold: features, then a sampler, row weights and an estimator."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from autoimb.dataset.training import TrainingData
from autoimb.hyperparameters import TrialConfig
from autoimb.inference.target.parsing import Target
from autoimb.metrics.weights import sample_by_weight
from autoimb.models.base import CompactEstimator, ModelEntry
from autoimb.runtime.arrays import Array
from autoimb.runtime.features.categorical import EncodedCategories
from autoimb.runtime.features.encoder import EncodedFeatures, FeatureEncoder
from autoimb.runtime.predictors.ensemble import FittedEstimator, FoldModel, TargetTransformer
from autoimb.samplers.adapter import SamplerAdapter
from autoimb.samplers.base import MixedTypeSampler
from autoimb.trials.space import SearchSpace

_MAX_CACHED_CELLS = 400_000  # For a larger input, fit time dominates the time to rebuild it.
_ORIGIN_MARGIN = 0.05  # min(y) - origin, in standard deviations, so that the log is finite.
# How far outputs may exceed the training range, as a fraction of it. The inverse of a power
# transform magnifies the excess.
_EXTRAPOLATION_MARGIN, _POWER_EXTRAPOLATION_MARGIN = 0.5, 0.1


@dataclass
class FeatureCache:
    """A fold's encoded rows, and the model input of each kind that a trial has requested."""

    encoder: FeatureEncoder
    features: EncodedFeatures
    _inputs: dict[str, Any] = field(default_factory=dict)

    def get_model_input(self, kind: str) -> Any:
        if kind in self._inputs:
            return self._inputs[kind]
        X = self.encoder.build_model_input(kind, self.features)
        if X.size <= _MAX_CACHED_CELLS:
            self._inputs[kind] = X
        return X

    def select_rows(self, rows: Array) -> FeatureCache:
        numbers, levels, ngrams, scores = self.features
        levels = EncodedCategories(*(part[rows] for part in levels))
        ngrams = None if ngrams is None else ngrams[rows]
        return FeatureCache(
            self.encoder, EncodedFeatures(numbers[rows], levels, ngrams, scores[rows])
        )


def fit_fold(
    config: TrialConfig,
    space: SearchSpace,
    train: FeatureCache,
    target: Target,
    weights: Array,
    seed: int,
    signs: Array,
) -> FoldModel:
    """`signs` are the monotone constraints (1, -1 or 0) of the encoder's numeric features."""
    entry, encoder, kind = space.models[config.model], train.encoder, space.get_input_kind(config)
    data = TrainingData(train.features, target.y, weights, target.strata, len(target.class_names))
    build_samplers, estimators = space.resamplers[config.resampler].build, []
    samplers = build_samplers(config.get_step_params("resampler"), target, seed)
    for index, sampler in enumerate(samplers or [None]):
        if sampler is None:
            rows = replace(data, X=train.get_model_input(kind))
        else:
            rows = resample_training_data(sampler, data, encoder, target)[0]
            rows = replace(rows, X=encoder.build_model_input(kind, rows.X))
        rows = replace(rows, encoder=encoder)
        estimators.append(_fit_estimator(entry, config, rows, target, seed + index, signs))
    return FoldModel(encoder, kind, estimators)


def resample_training_data(
    sampler: Any, data: TrainingData, encoder: FeatureEncoder, target: Target
) -> tuple[TrainingData, Array]:
    """The resampled data, and for each row the input row that it is or was generated from."""
    original: EncodedFeatures = data.X
    # Including the linear text scores makes neighbors similar in their text too.
    numbers, levels = np.c_[original.numbers, original.scores], original.categories
    codes = encoder.categories.one_hot_columns[levels.indices].astype(np.float32)
    X = np.c_[numbers, np.where(codes < 0, np.nan, codes)]  # Infrequent levels count as missing.
    if not isinstance(sampler, MixedTypeSampler):
        sampler = SamplerAdapter(sampler)
    sampler.set_params(categorical=list(range(numbers.shape[1], X.shape[1])))
    X, y = sampler.fit_resample(X, data.y)
    sources, strata = sampler.sample_indices_, replace(target, y=y).strata
    # A cell's cross-fitted encoding is copied from the same row as its level. N-grams and the
    # other encodings are copied from the row that a synthetic row was generated from.
    per_cell = (np.take_along_axis(part, sampler.level_indices_, axis=0) for part in levels[:2])
    features = EncodedFeatures(
        X[:, : original.numbers.shape[1]],
        EncodedCategories(*per_cell, *(part[sources] for part in levels[2:])),
        None if original.ngrams is None else original.ngrams[sources],
        X[:, original.numbers.shape[1] : numbers.shape[1]],
    )
    return TrainingData(features, y, data.sample_weight[sources], strata, data.n_classes), sources


def _fit_estimator(
    entry: ModelEntry,
    config: TrialConfig,
    data: TrainingData,
    target: Target,
    seed: int,
    signs: Array,
) -> FittedEstimator:
    classes, transformer, weighting = None, None, config.get_step_params("weights")
    if target.relevance:
        factors = 1 + weighting.get("relevance_weight", 0) * target.relevance(data.y)
        if entry.transforms_target:
            power = config.get_step_params("target").get("power", 1)
            y, transformer = _transform_target(data.y, power)
            data = replace(data, y=y)
    else:
        classes, y = np.unique(data.y, return_inverse=True)
        data = replace(data, y=y, strata=y, n_classes=len(classes))
        # The exponent runs from 0 (no weights) to 1 (scikit-learn's "balanced").
        factors = np.bincount(y)[y] ** -float(weighting.get("class_weight", 0))
    weights = data.sample_weight * factors
    data = replace(data, sample_weight=weights / weights.mean())
    params = config.get_step_params("model")
    params.pop("features", None)
    if entry.scale_capacity and config.capacity > 1:
        params = entry.scale_capacity(params, config.capacity)
    estimator = entry.build(params, data, seed)
    if signs.any():
        assert entry.apply_monotone
        # The numeric features are the first columns of every dense input.
        column_signs = np.pad(signs, (0, data.X.shape[1] - len(signs)))
        estimator = entry.apply_monotone(estimator, column_signs)
    _fit_with_weights(estimator, data)
    predictor = entry.export(estimator, data)
    return FittedEstimator(predictor, classes, len(target.class_names), transformer)


def _fit_with_weights(estimator: Any, data: TrainingData) -> None:
    """An estimator without `sample_weight` gets rows repeated in proportion to their weights."""
    final_step, prefix = estimator, ""
    if isinstance(estimator, Pipeline):
        final_step, prefix = estimator[-1], f"{estimator.steps[-1][0]}__"
    if isinstance(estimator, CompactEstimator):
        estimator.fit(data.X, data.y, data.sample_weight, data.strata)
    elif not data.is_weighted:
        estimator.fit(data.X, data.y)
    elif has_fit_parameter(final_step, "sample_weight"):
        estimator.fit(data.X, data.y, **{f"{prefix}sample_weight": data.sample_weight})
    else:
        one_of_each_stratum = np.unique(data.strata, return_index=True)[1]
        rows = np.r_[sample_by_weight(data.sample_weight), one_of_each_stratum]
        estimator.fit(data.X[rows] if issparse(data.X) else data.X.take(rows, axis=0), data.y[rows])


def _transform_target(y: Array, power: float) -> tuple[Array, TargetTransformer]:
    origin = 0.0
    if power != 1:
        origin = min(0.0, y.min() - _ORIGIN_MARGIN * y.std())  # 0 if all values are well above 0.
        y = np.log(y - origin) if power == 0 else (y - origin) ** power
    center, scale = float(y.mean()), float(y.std()) or 1.0
    y = (y - center) / scale
    margin = np.ptp(y) * (_EXTRAPOLATION_MARGIN if power == 1 else _POWER_EXTRAPOLATION_MARGIN)
    return y, TargetTransformer(power, origin, center, scale, (y.min() - margin, y.max() + margin))
