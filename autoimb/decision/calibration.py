"""Calibration, which removes the bias in scores due to resampling, weights or the model."""

import numpy as np
from scipy.optimize import minimize

from autoimb.metrics.classification import encode_one_hot
from autoimb.runtime.arrays import Array
from autoimb.runtime.decision.rules import Calibration, to_log_odds
from autoimb.runtime.predictors.estimators import to_probabilities

_MIN_SLOPE = 0.02  # A negative slope would invert a model that is anticorrelated by chance.
_MAX_LOG_ODDS_SLOPE, _MAX_REGRESSION_SLOPE = 30, 2  # These limit scaling of near-constant scores.
_SHIFT_MAX_ITER, _SHIFT_TOL = 50, 0.005  # For `fit_prior_shift`; the tolerance is in log-odds.


def calibrate_classes(scores: Array, y: Array, weights: Array) -> Calibration:
    """Fit Platt scaling; for multiclass, a temperature and one offset per class."""
    width = scores.shape[1]
    counts = np.bincount(y, minlength=max(width, 2))
    # Platt's smoothed targets keep the slope finite when the classes are separable.
    # A heavily weighted class gets less, or its pseudo-observations would outweigh a very rare one.
    totals = np.bincount(y, weights, len(counts))
    means = totals / counts.clip(1)
    smoothing = (0.5 / (counts + 2) * means[means > 0].min() / np.where(means > 0, means, np.inf))[
        y, None
    ]
    prior = (counts + 1) / (len(y) + len(counts)) if width > 1 else 0.5
    targets = np.asfortranarray((1 - smoothing) * encode_one_hot(y, width) + smoothing * prior)
    logits = np.asfortranarray(to_log_odds(scores))
    center = logits.mean(axis=0)
    logits -= center
    row_weights = weights[:, None] / totals[totals > 0].min()  # Suits the optimizer's tolerances.

    def compute_loss(params: Array) -> tuple[float, Array]:
        fitted = to_probabilities(params[0] * logits + params[1:])
        log_likelihood = targets * np.log(fitted + 1e-300)
        if width == 1:
            log_likelihood += (1 - targets) * np.log1p(-fitted)
        residuals = (fitted - targets) * row_weights
        gradient = np.append((residuals * logits).sum(), residuals.sum(axis=0))
        return -(log_likelihood * row_weights).sum(), gradient

    x0, bounds = np.append(1, center), [(_MIN_SLOPE, _MAX_LOG_ODDS_SLOPE), *[(None, None)] * width]
    params = minimize(compute_loss, x0, jac=True, bounds=bounds, options={"ftol": 1e-7}).x
    return Calibration(float(params[0]), params[1:] - params[0] * center, is_classifier=True)


def fit_prior_shift(scores: Array, weights: Array, priors: Array) -> Array:
    """Find the log-odds offsets that make the mean probabilities `priors`, by iterative scaling."""
    logits, shift = to_log_odds(scores), np.zeros(scores.shape[1])
    for _ in range(_SHIFT_MAX_ITER):
        mean = np.average(to_probabilities(logits + shift), axis=0, weights=weights)
        step = (to_log_odds(priors.clip(1e-5)[None]) - to_log_odds(mean[None]))[0]
        shift += step
        if np.abs(step).max() < _SHIFT_TOL:
            break
    return shift


def calibrate_regression(scores: Array, y: Array, weights: Array) -> Calibration:
    """Fit the least-squares line, with its slope clipped and a mean residual of zero."""
    shares, predicted = weights / weights.sum(), scores[:, 0].astype(float)
    centered = predicted - predicted @ shares
    variance = np.square(centered) @ shares
    slope = centered * y @ shares / variance if variance > 0 else 1.0
    slope = float(np.clip(slope, _MIN_SLOPE, _MAX_REGRESSION_SLOPE))
    return Calibration(slope, np.array([(y - slope * predicted) @ shares]), is_classifier=False)
