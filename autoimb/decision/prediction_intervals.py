"""A regression's decision rule: prediction interval, probability of a rare value and threshold."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import root
from scipy.special import expit, ndtr, ndtri

from autoimb.decision.tail_adjustment import fit_tail_adjustment
from autoimb.metrics.classification import count_by_threshold
from autoimb.metrics.relevance import Relevance
from autoimb.runtime.arrays import Array
from autoimb.runtime.decision.regression import (
    IntervalBound,
    RareTailModel,
    RegressionRule,
    ResidualDistribution,
)

NOMINAL_COVERAGE = 0.9
# The finite-sample margin on the coverage, in rows: one as in conformal prediction, plus three for
# the in-sample knots. In clusters it is lower, since the effective sample size is conservative.
_COVERAGE_MARGIN_ROWS, _COVERAGE_MARGIN_CLUSTERS = 4, 2
_MAX_FIT_ROWS = 20_000  # The size of a systematic subsample, which bounds time and memory.
_N_KNOTS, _GRID_POINTS = 9, 81  # The residual CDF's shape: predicted values by residuals.
_OUTER_ROWS = 10  # Rows beyond each outermost knot, so that no knot depends on one or two rows.
_PRIOR_ROWS = 20  # The weight with which each knot's CDF is shrunk toward the pooled CDF.
_OFFSET_ITER = 5  # Fixed-point iterations, since the offset changes which rows are clipped.
_BANDWIDTH_FACTOR = 1.5  # Times n ** -0.2, in normal scores (the normal quantiles of the ranks).
_MIN_RELATIVE_SCALE = 1e-3  # Relative to the mean absolute error; avoids division by zero.
_EXTRAPOLATION_RANGES = 10  # The outer knots' distance, as a multiple of the predictions' range.
_SPACING_DIVISOR = 1000  # Caps the extrapolated slope where knots nearly coincide.
_POINT_MASS_THRESHOLD = 2  # More rows than this at the minimum or maximum make a point mass.
_MIN_TAIL_PROBABILITY = 1e-4  # The tail probability of the widest interval tried.
_BISECTION_STEPS = 7  # Finds the tail probability to within 0.0004.
# The Gaussian prior on `RareTailModel.coefficients`, centered on the residual CDF's estimate.
_PRIOR_MEAN, _PRIOR_PRECISION = np.array([1.0, 0, 0]), np.array([10, 10, 1])


class _ResidualSample(NamedTuple):
    """Out-of-fold rows sorted by `expected`, with the distribution of their residuals."""

    residuals: ResidualDistribution
    kernel: Array
    expected: Array
    scale: Array
    y: Array
    weights: Array


def fit_regression_rule(
    scores: Array,
    y: Array,
    weights: Array,
    relevance: Relevance,
    metric: str,
    bounds: tuple[float, float],
    effective_size: float,
) -> RegressionRule:
    """`scores` holds the expected value and, in any further columns, error scale factors."""
    offset = 0.0  # Keeps the mean prediction unchanged by clipping to `bounds`.
    for _ in range(_OFFSET_ITER):
        clipped = (scores[:, 0] + offset).clip(*bounds)
        offset += float(np.average(scores[:, 0] - clipped, weights=weights))
    rows = np.argsort(scores[:, 0], kind="stable")[:: len(y) // _MAX_FIT_ROWS + 1]
    expected, factor = (scores[rows, 0] + offset).clip(*bounds), scores[rows, 1:].prod(axis=1)
    y, weights = y[rows], weights[rows] / weights[rows].mean()
    residuals, kernel = fit_residuals(expected, (y - expected) / factor, weights)
    scale = residuals.interpolate_scale(expected) * factor
    sample = _ResidualSample(residuals, kernel, expected, scale, y, weights)
    median, ranges = relevance.median, relevance.find_rare_ranges()
    above = [(max(low, median), high) for low, high in ranges if high > median]
    below = [(low, min(high, median)) for low, high in ranges if low < median]
    tails = [_fit_rare_tail(sample, sign, side) for sign, side in ((1, above), (-1, below)) if side]
    probas = np.array([tail(residuals, expected, scale) for tail in tails])
    threshold = _tune_rare_threshold(probas, weights) if tails else None
    margin = max(_COVERAGE_MARGIN_ROWS / len(y), _COVERAGE_MARGIN_CLUSTERS / effective_size)
    interval = _fit_conformal_bounds(sample, NOMINAL_COVERAGE * (1 + margin))
    adjustment = fit_tail_adjustment(expected, y, weights, relevance, metric, bounds)
    return RegressionRule(offset, adjustment, residuals, interval, tails, threshold)


def fit_residuals(
    expected: Array, errors: Array, weights: Array
) -> tuple[ResidualDistribution, Array]:
    """Return the distribution and the kernel weights (knots by rows). `expected` must be sorted."""
    count = len(expected)
    normal_scores = ndtri((np.arange(count) + 0.5) / count)
    outer_score = abs(normal_scores[min(_OUTER_ROWS, count // 2)])
    # Silverman's rate, but wide enough to reach the next knot.
    bandwidth = max(_BANDWIDTH_FACTOR * count**-0.2, outer_score / (_N_KNOTS - 1))
    knot_scores = np.linspace(-outer_score, outer_score, _N_KNOTS)
    distances = (normal_scores - knot_scores[:, None]) / bandwidth
    kernel = np.exp(-0.5 * np.square(distances).clip(max=200)) * weights
    knots, distinct = np.unique(kernel @ expected / kernel.sum(axis=1), return_index=True)
    kernel = kernel[distinct]
    min_scale = max(_MIN_RELATIVE_SCALE * np.abs(errors).mean(), 1e-300)
    scales = np.maximum(kernel @ np.abs(errors) / kernel.sum(axis=1), min_scale)
    # A scale that grows toward an end is extrapolated linearly, to an added distant knot.
    extension = _EXTRAPOLATION_RANGES * np.ptp(expected) + min_scale
    inner = min(2, len(knots) - 1)
    ends, neighbors = [0, -1], [inner, -1 - inner]
    spacing = np.abs(knots[ends] - knots[neighbors]).clip(extension / _SPACING_DIVISOR)
    slopes = (scales[ends] - scales[neighbors]).clip(0) / spacing
    knots = np.r_[knots[0] - extension, knots, knots[-1] + extension]
    scales = np.r_[scales[0] + slopes[0] * extension, scales, scales[-1] + slopes[1] * extension]
    kernel = kernel[np.r_[0, : len(kernel), -1]]

    standardized = errors / np.interp(expected, knots, scales)
    order = np.argsort(standardized)
    levels = ndtr(np.linspace(normal_scores[0], normal_scores[-1], _GRID_POINTS))
    quantiles = np.quantile(standardized, levels)
    grid = np.unique(np.r_[standardized.min() - 1, quantiles, standardized.max() + 1])
    cumulative = np.cumsum((kernel + _PRIOR_ROWS * weights / weights.sum())[:, order], axis=1)
    cumulative = np.c_[np.zeros(len(knots)), cumulative / cumulative[:, -1:]]
    cdf = cumulative[:, np.searchsorted(standardized[order], grid, side="right")]
    return ResidualDistribution(knots, scales, grid, cdf), kernel


def _fit_conformal_bounds(
    sample: _ResidualSample, coverage: float
) -> tuple[IntervalBound, IntervalBound]:
    """Find the narrowest pair of quantiles that contains `coverage` of the sample."""
    residuals, kernel, expected, scale, y, weights = sample
    # Point masses at the target's extremes, such as a zero-inflated target's zeros.
    extremes = [float(y.min()), float(y.max())]
    masks = [(y == value) & (np.sum(y == value) > _POINT_MASS_THRESHOLD) for value in extremes]
    masses = [kernel @ mask / kernel.sum(axis=1) for mask in masks]

    def make_bound(side: int, tail: float) -> IntervalBound:
        # No value lies beyond a point mass, so the opposite bound may take both tails.
        tails = tail * (1 + (masses[1 - side] > tail))
        levels = zip(1 - tails if side else tails, residuals.cdf, strict=True)
        quantiles = np.array([np.interp(level, cdf, residuals.grid) for level, cdf in levels])
        return IntervalBound(quantiles, extremes[side], masses[side] - tail)

    # Bisection. The nominal tail is the cap, so that overcoverage at a point mass cannot
    # compensate for undercoverage of the other rows.
    wide, narrow = _MIN_TAIL_PROBABILITY, (1 - NOMINAL_COVERAGE) / 2
    for _ in range(_BISECTION_STEPS):
        tail = (wide + narrow) / 2
        low, high = (make_bound(side, tail)(residuals.knots, expected, scale) for side in (0, 1))
        is_covered = (np.minimum(low, expected) <= y) & (y <= np.maximum(high, expected))
        is_met = np.average(is_covered, weights=weights) >= coverage
        wide, narrow = (tail, narrow) if is_met else (wide, tail)
    return make_bound(0, wide), make_bound(1, wide)


def _fit_rare_tail(
    sample: _ResidualSample, sign: int, ranges: list[tuple[float, float]]
) -> RareTailModel:
    """Stack two estimates of the probability of a value in `ranges` by logistic regression.

    The residual CDF is better where predictions are sharp, and the local rate at point masses.
    """
    residuals, kernel, expected, scale, y, weights = sample
    is_rare = np.any([(low < y) & (y <= high) for low, high in ranges], axis=0)
    prior = (is_rare @ weights + 0.5) / (weights.sum() + 1)
    rates = (kernel @ is_rare + prior) / (kernel.sum(axis=1) + 1)
    X = RareTailModel(sign, ranges, rates, _PRIOR_MEAN).compute_features(residuals, expected, scale)

    def compute_derivatives(coef: Array) -> tuple[Array, Array]:
        """The gradient and the Hessian of the penalized log loss, which is strictly convex."""
        proba = expit(X @ coef)
        gradient = (proba - is_rare) * weights @ X + _PRIOR_PRECISION * (coef - _PRIOR_MEAN)
        return gradient, X.T * (proba * (1 - proba) * weights) @ X + np.diag(_PRIOR_PRECISION)

    return RareTailModel(sign, ranges, rates, root(compute_derivatives, _PRIOR_MEAN, jac=True).x)


def _tune_rare_threshold(probas: Array, weights: Array) -> float:
    """Maximize the rare-event F1 expected from `probas`, which has one row per tail."""
    max_proba = probas.max(axis=0)
    thresholds, counts = count_by_threshold(max_proba, max_proba, weights)
    index = np.argmax(counts.tp / (counts.tp + counts.fp + (probas @ weights).sum()))
    return float(thresholds[index : index + 2].mean())
