"""Everything that a worker needs to cross-validate any trial, sent to it once."""

import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from autoimb.dataset.blocks import FeatureBlocks
from autoimb.dataset.dataset import Dataset
from autoimb.diagnostics import Parameter
from autoimb.features.encoder import FeatureOptions, FoldEncoder
from autoimb.hyperparameters import TrialConfig
from autoimb.inference.target.parsing import Target
from autoimb.metrics.registry import Metric
from autoimb.options import Options
from autoimb.runtime.arrays import Array
from autoimb.runtime.features.matrix import FeatureMatrix
from autoimb.runtime.predictors.ensemble import FoldModel
from autoimb.trials.pipeline import FeatureCache, fit_fold
from autoimb.trials.space import SearchSpace, make_space
from autoimb.validation.evaluators import Evaluator, make_evaluator
from autoimb.validation.folds import Folds, Split
from autoimb.validation.screening import ScreeningSplit, make_screening_split

ALL_ROWS = -1  # The split index of a refit.
_MAX_CACHED_CELLS = 40_000_000  # Over all folds; up to about 1 GB with the derived model inputs.
_RAW_CELL_SHARE = 0.3  # The memory of a feature that is never encoded, against one that is.
# With a time column, a classifier's time features are clipped at this quantile. Every future row
# gets the clipped value, so it must also be common among the rare training rows.
_TIME_CLIP_QUANTILE = 0.9
_MAX_CACHED_OPTIONS = 6  # The `FeatureOptions` for which a fold keeps its encoded rows.
_SEEDS_PER_SPLIT = 1000  # Exceeds the number of estimators in one fold.


@dataclass
class _FoldFeatures:
    """One split's encoded features, cached for the most recently used `FeatureOptions`."""

    encoder: FoldEncoder
    valid: FeatureMatrix
    _valid_parts: dict[str, Any] = field(default_factory=dict)
    _caches: dict[FeatureOptions, tuple[FeatureCache, FeatureCache]] = field(default_factory=dict)

    def get_caches(self, options: FeatureOptions) -> tuple[FeatureCache, FeatureCache]:
        """The caches of the training rows and of the validation rows."""
        if not (caches := self._caches.pop(options, None)):
            encoder, train = self.encoder.fit(options)
            valid = encoder.transform(self.valid, self._valid_parts)
            del self._valid_parts[encoder.key]  # Its numbers, which no other options share.
            caches = FeatureCache(encoder, train), FeatureCache(encoder, valid)
        self._caches[options] = caches
        if len(self._caches) > _MAX_CACHED_OPTIONS:
            del self._caches[next(iter(self._caches))]
        return caches


@dataclass
class CVContext:
    rows: FeatureMatrix
    blocks: FeatureBlocks
    target: Target
    row_weights: Array
    training_weights: Array  # `row_weights` times the user's class weights; not used for scoring.
    folds: Folds
    evaluator: Evaluator
    space: SearchSpace
    seed: int
    screening: ScreeningSplit | None = None
    encoding_seconds: float = field(default=0.0, init=False)  # The CPU time so far, in this worker.
    _cache: dict[int, _FoldFeatures] = field(default_factory=dict, init=False)

    def fit_split(self, config: TrialConfig, index: int) -> tuple[FoldModel, Array]:
        """The model of one split (or of ALL_ROWS), and its outputs for the validation rows."""
        split = self._get_split(index)
        rows = split.get_train_rows(config.growth)
        options = self.space.get_feature_options(config)
        start_time = time.thread_time()
        train, valid = self._get_fold_features(index, split, rows).get_caches(options)
        self.encoding_seconds += time.thread_time() - start_time
        model = self._fit_model(config, index, rows, train)
        if not len(split.valid):
            return model, np.empty(0)
        return model, model(valid.get_model_input(model.input_kind))

    def encode_screening_rows(self, config: TrialConfig) -> tuple[FeatureCache, FeatureCache]:
        """Its training and validation rows. Their encoder is fitted on the whole fold, as target
        encodings from a sample would understate what many levels or a text can add.
        """
        assert self.screening
        index = self.screening.split_index
        split = self.folds.splits[index]
        features = self._get_fold_features(index, split, split.train)
        train, valid = features.get_caches(self.space.get_feature_options(config))
        return train.select_rows(self.screening.train), valid.select_rows(self.screening.valid)

    def fit_screening_model(self, config: TrialConfig, train: FeatureCache) -> FoldModel:
        assert self.screening
        index = self.screening.split_index
        rows = self.folds.splits[index].train[self.screening.train]
        return self._fit_model(config, index, rows, train)

    def count_refit_estimators(self, config: TrialConfig) -> int:
        build_samplers = self.space.resamplers[config.resampler].build
        target = self.target.select_rows(self.folds.refit_split.train)
        return max(1, len(build_samplers(config.get_step_params("resampler"), target, self.seed)))

    def _get_split(self, index: int) -> Split:
        return self.folds.refit_split if index == ALL_ROWS else self.folds.splits[index]

    def _fit_model(
        self, config: TrialConfig, index: int, rows: Array, train: FeatureCache
    ) -> FoldModel:
        seed = (self.seed + _SEEDS_PER_SPLIT * (index + 1)) % 2**30
        signs = self.blocks.get_monotone_signs(train.encoder.numbers.columns)
        target, weights = self.target.select_rows(rows), self.training_weights[rows]
        if self.target.relevance:
            # A sample has too many rare values. Calibration would undo that only for classes.
            all_rows = self._get_split(index).get_train_rows(1)
            strata = self.target.strata  # A property that evaluates the relevance of every row.
            counts, sampled = np.bincount(strata[all_rows]), strata[rows]
            weights = weights * counts[sampled] / np.bincount(sampled)[sampled]
        return fit_fold(config, self.space, train, target, weights, seed, signs)

    def get_oof_indices(self, index: int) -> Array:
        """The indices of a split's validation rows within `folds.oof_rows`."""
        return np.searchsorted(self.folds.oof_rows, self.folds.splits[index].valid)

    @property
    def _cached_cells_per_row(self) -> float:
        return self.rows.cells_per_row - (1 - _RAW_CELL_SHARE) * self.blocks.unselected_count

    def _get_fold_features(self, index: int, split: Split, rows: Array) -> _FoldFeatures:
        is_search_sample = len(rows) == len(split.train)
        if is_search_sample and index in self._cache:
            return self._cache[index]
        is_temporal_classification = self.target.labels and self.folds.periods is not None
        encoder = FoldEncoder(
            f"{index}/{len(rows)}",
            self.rows[rows],
            self.blocks,
            self.target.y[rows],
            len(self.target.class_names),
            self.folds.groups[rows],
            clip_quantile=_TIME_CLIP_QUANTILE if is_temporal_classification else 1,
        )
        features = _FoldFeatures(encoder, self.rows[split.valid])
        cells = len(rows) * len(self.folds.splits) * self._cached_cells_per_row
        is_screened = self.screening is not None and index == self.screening.split_index
        if is_search_sample and (is_screened or cells < _MAX_CACHED_CELLS):
            self._cache[index] = features
        return features


def make_context(
    data: Dataset, folds: Folds, options: Options, metric: Metric, screening_rows: int | None = None
) -> CVContext:
    target, rows = data.target, folds.oof_rows
    groups = None if data.clusters is None else data.clusters[rows]
    are_duplicates = not (data.group_column or data.entity)
    evaluator = make_evaluator(
        target.select_rows(rows), folds.weights, metric, options.constraints, groups, are_duplicates
    )
    costs = None if data.features.costs is None else data.features.costs[rows]
    evaluator = replace(evaluator, sampling_weights=folds.sampling_weights[rows], costs=costs)
    screening = None
    if screening_rows:
        screening = make_screening_split(folds, target.strata, evaluator, screening_rows)
    return CVContext(
        rows=data.features,
        blocks=data.blocks,
        target=target,
        row_weights=data.weights,
        training_weights=data.weights
        * _compute_class_weights(target, options)
        * _compute_sample_correction(target),
        folds=folds,
        evaluator=evaluator,
        space=make_space(target, options, data.blocks),
        seed=options.seed,
        screening=screening,
    )


def _compute_sample_correction(target: Target) -> Array | float:
    """Undoes unequal sampling. Between classes, calibration does that with less variance."""
    if (weights := target.sampling_weights) is None:
        return 1.0
    classes = target.y if target.labels else np.zeros(len(weights), int)
    return weights * np.bincount(classes)[classes] / np.bincount(classes, weights)[classes]


def _compute_class_weights(target: Target, options: Options) -> Array | float:
    """The user's class weight for each row, or 1 if there are none."""
    if not options.class_weight:
        return 1.0
    if isinstance(options.class_weight, str):  # "balanced"
        counts = np.bincount(target.y)
        return (counts.mean() / counts)[target.y]
    factors = np.ones(len(target.class_names))
    for label, factor in options.class_weight.items():
        factors[target.get_class_index(label, Parameter("class_weight"))] = factor
    return factors[target.y]
