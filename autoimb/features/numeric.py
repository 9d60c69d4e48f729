"""Numeric features: interactions, standardization, spline knots and bins."""

import warnings

import numpy as np

from autoimb.features.interactions import select_numeric_pairs
from autoimb.features.targets import encode_targets
from autoimb.runtime.arrays import Array
from autoimb.runtime.features.numeric import MAX_Z_SCORE, NumberEncoder, append_pair_features
from autoimb.runtime.parsing.cells import MAX_MAGNITUDE

_MAX_STATISTICS_ROWS = 20_000  # Medians and quantiles hardly change with more.
_QUANTILES = np.linspace(0, 1, 33)  # The grid of the quantile (rank) transform.
_KNOT_QUANTILE_INDICES = [3, 10, 16, 22, 29]  # In `_QUANTILES`: 10, 30, 50, 70 and 90%.
_TIE_OFFSET = 1e-4  # Separates tied quantiles, so that a common value gets its middle rank.
_MAX_SPLINE_FEATURES = 40  # Only the columns most correlated with the target get knots.
_MAX_BINS = 400  # In total. Each number gets 16, or on a wider table 8 or 4.
_MIN_BIN_WIDTH = 1e-3  # In standard deviations; tied quantiles make no bin.
_OUTLIER_IQRS = 30  # The standard deviation is winsorized at this many IQRs from the median.
_CORRELATION_Z_LIMIT = 4  # Z-scores are clipped here, so that outliers cannot dominate.
# Extreme inputs matter more where the target has extremes too.
_SOFT_LIMIT_CLASSIFICATION, _SOFT_LIMIT_REGRESSION = 3.0, 6.0


def fit_number_encoder(
    X: Array, y: Array, n_classes: int, columns: Array, is_monotone: Array, with_pairs: bool
) -> NumberEncoder:
    """Fits the standardization of these `columns` of `X`. `n_classes` is 0 for regression.

    `with_pairs` adds the most predictive products, ratios and differences of two columns. Those in
    the mask `is_monotone` get no pairs, knots or bins, so that each enters a model only once.
    """
    step, pairs = len(X) // _MAX_STATISTICS_ROWS + 1, np.empty((0, 3), int)
    if with_pairs:
        pairs = select_numeric_pairs(X[:, columns[~is_monotone]], y, n_classes)
        pairs[:, 1:] = np.flatnonzero(~is_monotone)[pairs[:, 1:]]
    center, scale, z_scores = standardize_columns(append_pair_features(X[::step, columns], pairs))
    quantiles = np.quantile(np.nan_to_num(z_scores), _QUANTILES, axis=0).T
    correlations = _compute_correlations(z_scores, encode_targets(y, n_classes)[::step])
    by_correlation = np.argsort(-correlations, kind="stable")
    by_correlation = by_correlation[~np.isin(by_correlation, np.flatnonzero(is_monotone))]
    return NumberEncoder(
        columns=columns,
        limits=np.tile([[-np.inf], [np.inf]], len(columns)),
        pairs=pairs,
        center=center,
        scale=scale,
        indicator_indices=np.flatnonzero(np.isnan(z_scores).any(axis=0)),
        quantiles=quantiles + np.linspace(-_TIE_OFFSET, _TIE_OFFSET, len(_QUANTILES)),
        knots=_compute_knots(quantiles, by_correlation),
        soft_limit=_SOFT_LIMIT_CLASSIFICATION if n_classes else _SOFT_LIMIT_REGRESSION,
        bins=_compute_bins(quantiles, by_correlation),
    )


def standardize_columns(numbers: Array) -> tuple[Array, Array, Array]:
    """The median, a scale that sentinels such as 999999999 cannot inflate, and the z-scores."""
    ordered = np.sort(np.where(np.abs(numbers) < MAX_MAGNITUDE, numbers, np.nan), axis=0)
    last = np.maximum((~np.isnan(ordered)).sum(axis=0) - 1, 0)
    quartiles = np.round(np.outer([0.25, 0.5, 0.75], last)).astype(int)
    low, center, high = np.nan_to_num(np.take_along_axis(ordered, quartiles, axis=0))
    limit = np.where(high > low, _OUTLIER_IQRS * (high - low), np.inf)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # An empty column.
        scale = np.nanstd((ordered - center).clip(-limit, limit), axis=0)
    scale = np.where(scale > 0, scale, 1.0)
    return center, scale, ((numbers - center) / scale).clip(-MAX_Z_SCORE, MAX_Z_SCORE)


def _compute_correlations(z_scores: Array, targets: Array) -> Array:
    """Each column's largest absolute correlation with a target column."""
    values = np.nan_to_num(z_scores).clip(-_CORRELATION_Z_LIMIT, _CORRELATION_Z_LIMIT)
    values -= values.mean(axis=0)
    return np.abs(targets.T @ values).max(axis=0) / len(values) / (values.std(axis=0) + 1e-9)


def _compute_bins(quantiles: Array, order: Array) -> Array:
    step = next((s for s in (2, 4) if len(order) * len(_QUANTILES) // s <= _MAX_BINS), 8)
    edges = quantiles[order, ::step]
    is_wide = np.diff(edges, axis=1) > _MIN_BIN_WIDTH
    is_wide[is_wide.sum(axis=1) < 2] = False  # One bin would repeat the number.
    bins = np.c_[order[np.nonzero(is_wide)[0]], edges[:, :-1][is_wide], edges[:, 1:][is_wide]]
    return bins[:_MAX_BINS].astype(np.float32)


def _compute_knots(quantiles: Array, order: Array) -> Array:
    knots = [
        (index, knot)
        for index in order[:_MAX_SPLINE_FEATURES]
        for knot in np.unique(quantiles[index, _KNOT_QUANTILE_INDICES])
        if quantiles[index, 0] < knot < quantiles[index, -1]
    ]
    return np.array(knots, np.float32).reshape(-1, 2)
