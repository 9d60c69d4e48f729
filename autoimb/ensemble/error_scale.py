"""Heteroscedasticity: how a regression's error varies with the features, given the prediction."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import isotonic_regression
from sklearn.linear_model import Ridge

from autoimb.dataset.blocks import FeatureBlocks
from autoimb.decision.prediction_intervals import fit_residuals
from autoimb.features.encoder import FeatureOptions, FoldEncoder
from autoimb.runtime.arrays import Array
from autoimb.runtime.decision.rules import Calibration
from autoimb.runtime.features.matrix import FeatureMatrix
from autoimb.runtime.predictors.ensemble import (
    Ensemble,
    FittedEstimator,
    FoldModel,
    Member,
    TargetTransformer,
)
from autoimb.runtime.predictors.estimators import MLPPredictor

_MAX_FIT_ROWS = 6000  # The size of a subsample, which bounds the fit time.
_N_FOLDS = 4  # For cross-fitting, so that no row's factor comes from its own error.
_RIDGE_ALPHA = 100.0  # Strong, because one row's error says little about its scale.
_LOG_OFFSET = 0.2  # Added before the logarithm, so that the smallest errors do not dominate.
_SLOPE_GRID = np.linspace(0.2, 3, 29)  # Candidate multipliers of the shrunken ridge predictions.
# The model costs time at every prediction, so its out-of-fold correlation with the log errors
# must be both large enough and significant.
_MIN_CORRELATION, _MIN_Z = 0.1, 4
_BACKFITTING_ROUNDS = 4  # Alternating fits of the scale and the factors in `fit_count_factors`.
_PRIOR_ROWS = 5  # The weight with which each bin's factor is shrunk toward the overall mean.


def _estimate_scale(expected: Array, errors: Array) -> Array:
    """Return each row's mean absolute error among rows with similar `expected` values."""
    order = np.argsort(expected, kind="stable")
    residuals, _ = fit_residuals(expected[order], errors[order], np.ones(len(order)))
    return residuals.interpolate_scale(expected)


def fit_count_factors(expected: Array, errors: Array, counts: Array) -> Callable[[Array], Array]:
    """Fit an error scale factor as a function of the number of an entity's training rows.

    `counts` is binned by powers of 2. A count in an empty bin takes the next lower bin's factor,
    so an entity that was seen once may be treated as a new one.
    """
    exponents, bins = np.unique(np.ceil(np.log2(counts + 1)), return_inverse=True)
    sizes: Array = np.bincount(bins)
    factors: Array = np.ones(len(sizes))
    # Backfitting, since rarely seen entities also have predictions nearer the mean.
    for _ in range(_BACKFITTING_ROUNDS):
        scale = _estimate_scale(expected, errors / factors[bins])
        sums: Array = np.bincount(bins, np.abs(errors) / scale)
        factors = (sums + _PRIOR_ROWS * sums.sum() / sizes.sum()) / (sizes + _PRIOR_ROWS)
        factors = isotonic_regression(factors, weights=sizes, increasing=False).x
    bin_starts: Array = 2 ** (exponents[1:] - 1)
    return lambda new_counts: factors[np.searchsorted(bin_starts, new_counts, "right")]


def fit_error_scale(
    features: FeatureMatrix, blocks: FeatureBlocks, expected: Array, errors: Array, clusters: Array
) -> tuple[Ensemble | None, Array]:
    """Return a log-linear model of an error scale factor, and each row's cross-fitted factor.

    If the features do not predict the error, return None and an array with no columns.
    """
    rows: Array = np.random.default_rng(0).permutation(len(errors))[:_MAX_FIT_ROWS]
    rows = rows[np.argsort(expected[rows], kind="stable")]
    folds: Array = clusters[rows] % _N_FOLDS
    relative_errors: Array = np.abs(errors[rows]) / _estimate_scale(expected[rows], errors[rows])
    y: Array = np.log(relative_errors + _LOG_OFFSET)
    if len(np.unique(folds)) < _N_FOLDS or not np.ptp(y):
        return None, np.empty((len(errors), 0))
    y -= y.mean()
    options = FeatureOptions(codes=False, select=blocks.is_wide, linear_scores=False)
    # Timestamps are excluded: a larger error in some periods does not predict the next period's.
    blocks = blocks.drop_features(np.append(blocks.texts, blocks.times))
    fold_encoder = FoldEncoder("errors", features[rows], blocks, y, 0, clusters[rows])
    encoder, encoded = fold_encoder.fit(options)
    X = encoder.build_model_input("splines", encoded)
    ridges = [Ridge(_RIDGE_ALPHA).fit(X[folds != k], y[folds != k]) for k in range(_N_FOLDS)]
    oof_pred: Array = np.zeros(len(rows))
    for fold, ridge in enumerate(ridges):
        oof_pred[folds == fold] = ridge.predict(X[folds == fold])
    correlation: float = np.corrcoef(oof_pred, y)[0, 1] if np.ptp(oof_pred) else 0
    if correlation < max(_MIN_CORRELATION, _MIN_Z / len(rows) ** 0.5):
        return None, np.empty((len(errors), 0))
    # The maximum-likelihood slope for Laplace errors.
    scales: Array = np.exp(-np.outer(_SLOPE_GRID, oof_pred)) @ relative_errors
    slope: float = _SLOPE_GRID[np.argmin(np.log(scales) + _SLOPE_GRID * oof_pred.mean())]
    coef: Array = slope * np.mean([ridge.coef_ for ridge in ridges], axis=0)
    intercept: Array = slope * np.mean([ridge.intercept_ for ridge in ridges], keepdims=True)
    log_factors: Array = slope * oof_pred
    exponential = TargetTransformer(0, 0.0, 0.0, 1.0, (log_factors.min(), log_factors.max()))
    linear = MLPPredictor([(coef[:, None].astype(np.float32), intercept)], False)
    fold_model = FoldModel(encoder, "splines", [FittedEstimator(linear, None, 0, exponential)])
    identity = Calibration(1.0, np.zeros(1), is_classifier=False)
    model = Ensemble([Member([fold_model], identity, "mean")], [1.0], identity)
    factors = model(features)
    factors[rows, 0] = np.exp(log_factors)
    return model, factors
