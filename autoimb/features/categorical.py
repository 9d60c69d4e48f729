"""Categorical features: target encodings, counts, one-hot columns and pairs of levels."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from autoimb.dataset.blocks import FeatureBlocks
from autoimb.features.cross_fitting import N_INNER_FOLDS, assign_inner_folds, compute_oof_sums
from autoimb.limits import MAX_ONE_HOT_LEVELS
from autoimb.runtime.arrays import Array
from autoimb.runtime.features.categorical import (
    CategoryEncoder,
    EncodedCategories,
    PairEncoder,
    flatten_statistics,
)

_SMOOTHING = 10.0  # The prior weight, in rows, that shrinks a level's mean to the overall one.
_MAX_LOG_COUNT = 3  # Log counts are scaled to this maximum, to match the range of z-scores.
_MAX_CLASS_ENCODINGS = 200  # Columns times classes. With more, each column gets one encoding.
_MAX_PAIRED_COLUMNS = 10  # Pairs grow quadratically, so only the most predictive columns count.
_MIN_PAIR_COUNT = 2  # Pairs seen once doubled the model's size for 0.001 in average precision.
_MAX_LEVEL_PAIRS = 150_000  # Bounds the model's size.
_MIN_SINGLE_FOLD_SHARE = 0.05  # By chance, fewer rows may have their whole level in one inner fold.
_NESTED_RATIO = 1.02  # Two columns are nested if their distinct pairs per level are at most this.


def fit_category_encoder(
    key: str, X: Array, targets: Array, groups: Array, blocks: FeatureBlocks
) -> tuple[CategoryEncoder, EncodedCategories]:
    """Returns the encoder of `blocks.categories` and `blocks.codes`, and the encoded rows of `X`.

    As in scikit-learn's `TargetEncoder.fit_transform`, the rows are cross-fitted, or a model would
    read each row's own target from a rare level. The counts are cross-fitted too, so that
    training includes unseen levels. Rows of the same group share an inner fold.
    """
    encoder = _init_encoder(key, X, blocks)
    if not len(encoder.columns):
        return encoder, encoder.transform(X)
    levels, folds = encoder.lookup_indices(X), assign_inner_folds(groups)
    encodings, stds = _fit_columns(encoder, levels, targets, folds)
    by_class = 1 < targets.shape[1] <= _MAX_CLASS_ENCODINGS / max(1, len(encoder.high_cardinality))
    encoder.statistics, statistics = _compute_level_statistics(
        levels[:, encoder.high_cardinality], encoder.n_levels, targets.T if by_class else [], folds
    )
    if blocks.has_high_cardinality:
        encoder.pairs = _find_frequent_pairs(levels, encoder.n_levels, stds)
    pairs, unknown = encoder.pairs.lookup_indices(levels, encoder.n_levels), len(encoder.pairs.keys)
    encoder.pairs.statistics, pair_statistics = _compute_level_statistics(
        pairs, unknown + 1, targets.T[:1], folds, _MIN_PAIR_COUNT
    )
    encoder.pairs.statistics[unknown] = pair_statistics[pairs == unknown] = 0
    statistics, pair_statistics = map(flatten_statistics, (statistics, pair_statistics))
    return encoder, EncodedCategories(levels, encodings, statistics, pairs, pair_statistics)


def _init_encoder(key: str, X: Array, blocks: FeatureBlocks) -> CategoryEncoder:
    codes = {
        index: np.unique(X[~np.isnan(X[:, column]), column])
        for index, column in enumerate(blocks.codes, len(blocks.categories))
    }
    sizes = [*blocks.level_counts[blocks.categories], *(len(v) + 1 for v in codes.values())]
    return CategoryEncoder(
        key,
        columns=np.r_[blocks.categories, blocks.codes],
        offsets=np.cumsum([0, *sizes])[:-1],
        target_encodings=np.zeros(sum(sizes), np.float32),
        statistics=np.zeros((sum(sizes), 1), np.float16),
        one_hot_columns=np.full(sum(sizes), -1, np.int32),
        high_cardinality=np.empty(0, int),
        codes=codes,
    )


def _fit_columns(
    encoder: CategoryEncoder, levels: Array, targets: Array, folds: Array
) -> tuple[Array, Array]:
    """Fills the encoder's tables. Returns the rows' target encodings, and each column's std."""
    encodings, high_cardinality, stds, width = np.empty(levels.shape, np.float32), [], [], 0
    for index, offset in enumerate(encoder.offsets):
        codes = levels[:, index] - offset
        counts = np.bincount(codes)
        target = _compute_target_projection(codes, counts, targets)
        means = np.bincount(codes, target) / (counts + _SMOOTHING)
        encoded = means[codes]
        stds.append(max(encoded.std(), 1e-6))
        encoder.target_encodings[offset : offset + len(means)] = means / stds[-1]
        if np.count_nonzero(counts) > MAX_ONE_HOT_LEVELS:
            high_cardinality.append(index)
            sums, oof_counts = (compute_oof_sums(codes[:, None], v, folds) for v in (target, None))
            encoded = (sums / (oof_counts + _SMOOTHING))[:, 0]
            # A level within one inner fold has no target encoding in training, but has one at
            # prediction. With a one-hot column too, its effect would count twice, so it gets none.
            is_single_fold = (oof_counts[:, 0] == 0) & (counts[codes] > N_INNER_FOLDS)
            counts = counts * (is_single_fold.mean() < _MIN_SINGLE_FOLD_SHARE)
        encodings[:, index] = encoded / stds[-1]
        size = min(MAX_ONE_HOT_LEVELS, int(np.count_nonzero(counts > 1)))
        most_frequent = np.argsort(-counts, kind="stable")[:size]
        encoder.one_hot_columns[offset + most_frequent] = width + np.arange(size)
        width += size
    encoder.high_cardinality = np.array(high_cardinality, int)
    return encodings, np.array(stds)


def _compute_target_projection(codes: Array, counts: Array, targets: Array) -> Array:
    """For several classes, their indicators along the direction in which the levels differ most."""
    if targets.shape[1] == 1:
        return targets[:, 0]
    sums = np.column_stack([np.bincount(codes, column, len(counts)) for column in targets.T])
    scaled = sums / np.sqrt(counts + _SMOOTHING)[:, None]
    return targets @ np.linalg.eigh(scaled.T @ scaled)[1][:, -1]


def _compute_level_statistics(
    levels: Array, n_levels: int, targets: Sequence[Array] | Array, folds: Array, min_count: int = 1
) -> tuple[Array, Array]:
    """The log count and each target's shrunken mean: by level, and cross-fitted by cell."""

    def build_statistics(counts: Array, sums: list[Array], scale: float) -> Array:
        log_counts = np.log1p(np.round(counts * scale)) / np.log1p(len(levels)) * _MAX_LOG_COUNT
        statistics = np.stack([log_counts, *(s / (counts + _SMOOTHING) for s in sums)], axis=-1)
        return (statistics * (counts >= min_count)[..., None]).astype(np.float16)

    cells, width = levels.ravel(), levels.shape[1]
    totals = [np.bincount(cells, target.repeat(width), n_levels) for target in targets]
    sums = [compute_oof_sums(levels, target, folds) for target in targets]
    by_level = build_statistics(np.bincount(cells, minlength=n_levels), totals, 1)
    oof_counts = compute_oof_sums(levels, None, folds)
    return by_level, build_statistics(oof_counts, sums, N_INNER_FOLDS / (N_INNER_FOLDS - 1))


def _find_frequent_pairs(levels: Array, n_levels: int, stds: Array) -> PairEncoder:
    paired = np.sort(np.argsort(-stds, kind="stable")[:_MAX_PAIRED_COLUMNS])
    sizes = {column: len(np.unique(levels[:, column])) for column in paired}
    found = {}
    for first, second in combinations(paired, 2):
        row_keys = levels[:, first] * n_levels + levels[:, second]
        keys, counts = np.unique(row_keys, return_counts=True)
        if len(keys) > _NESTED_RATIO * max(sizes[first], sizes[second]):
            found[first, second] = keys, counts
    if not found:
        return PairEncoder()
    keys, counts = map(np.concatenate, zip(*found.values(), strict=True))
    kept = np.argsort(-counts, kind="stable")[:_MAX_LEVEL_PAIRS]
    keys = np.sort(keys[kept[counts[kept] >= _MIN_PAIR_COUNT]])
    return PairEncoder(np.array(list(found)), keys.astype(np.min_scalar_type(n_levels**2)))
