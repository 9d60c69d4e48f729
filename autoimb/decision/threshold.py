"""Threshold tuning: the decision rule that turns class probabilities into predictions."""

from collections.abc import Callable

import numpy as np

from autoimb.metrics.classification import THRESHOLD_METRICS, compute_safe_ratio, count_by_threshold
from autoimb.metrics.intervals import compute_wilson_bound
from autoimb.options import DecisionConstraints
from autoimb.runtime.arrays import Array
from autoimb.runtime.decision.rules import WeightedArgmaxRule

type Scorer = Callable[[Array], float]  # A user's metric, as a function of the predictions.

# For a decision constraint: the one-sided 95% quantile (1.645), plus a margin for the selection
# among thresholds and models, and for the difference between the fold models and the refit.
CONSTRAINT_Z = 2.0
# Unlike recall, precision is not monotone in the threshold, so selection needs a higher z-score.
_PRECISION_Z = 2.4
# The grids for a user's scorer, which is too slow to call at every threshold: flag rates relative
# to the positive class's prior, and for multiclass the exponents of the inverse class sizes.
_FLAG_RATE_FACTORS = np.geomspace(0.15, 12, 20)
_CLASS_SIZE_EXPONENTS = np.linspace(0, 1, 5)
# A threshold's relative distance from a tied score, whose rounding differs between batches.
_TIE_TOLERANCE = 1e-3
_ARGMAX_ITER = 12  # Damped fixed-point iterations of the multiclass F-score rule.


def tune_threshold(proba: Array, weights: Array, metric: str) -> float:
    """Maximize the `metric` expected from calibrated `proba`; observed counts are too noisy."""
    if metric == "recall":  # Maximal at threshold 0, which the caller raises for `max_flagged`.
        return 0.0
    thresholds, counts = count_by_threshold(proba, proba, weights)
    curve = THRESHOLD_METRICS.get(metric, THRESHOLD_METRICS["f1"])(counts)
    return _compute_lower_midpoint(thresholds, curve.argmax())


def find_rate_cutoff(priorities: Array, row_counts: Array, max_rate: float) -> float:
    """Return the lowest cutoff that at most `max_rate` of the rows exceed and no row equals."""
    values, counts = count_by_threshold(priorities, np.ones(len(priorities)), row_counts)
    if allowed_count := np.searchsorted(counts.tp, max_rate * counts.tp[-1], side="right"):
        return _compute_lower_midpoint(values, allowed_count - 1)
    return float(values[0] + _TIE_TOLERANCE * (abs(values[0]) or 1))


def search_threshold(proba: Array, weights: Array, scorer: Scorer) -> float:
    thresholds, counts = count_by_threshold(proba, proba, weights)
    indices = np.searchsorted(counts.tp + counts.fp, counts.tp[-1] * _FLAG_RATE_FACTORS)
    indices = np.unique(indices.clip(max=len(thresholds) - 1))
    grid = [_compute_lower_midpoint(thresholds, index) for index in indices]
    return grid[_find_smoothed_argmax([scorer((proba >= value).astype(int)) for value in grid])]


def search_class_weights(scores: Array, weights: Array, scorer: Scorer) -> WeightedArgmaxRule:
    grid = [WeightedArgmaxRule((weights @ scores + 1e-9) ** -p) for p in _CLASS_SIZE_EXPONENTS]
    return grid[_find_smoothed_argmax([scorer(rule(scores)) for rule in grid])]


def _find_smoothed_argmax(noisy_values: list[float]) -> int:
    smoothed = np.convolve(np.pad(noisy_values, 1, mode="edge"), [1, 2, 1], "valid")
    return int(np.argmax(np.nan_to_num(smoothed, nan=-np.inf)))


def _compute_lower_midpoint(thresholds: Array, index: int | np.integer) -> float:
    """Return the value halfway to the next lower threshold, or just below the lowest."""
    if index + 1 == len(thresholds):
        return float(thresholds[index] - _TIE_TOLERANCE * abs(thresholds[index]))
    return float(thresholds[index] + thresholds[index + 1]) / 2


def find_constrained_threshold(
    proba: Array, y: Array, weights: Array, design_weights: Array, constraints: DecisionConstraints
) -> tuple[float, float]:
    """Return the threshold for `min_precision` or `min_recall`, and that metric's lower bound."""
    thresholds, counts = count_by_threshold(proba, y, weights)
    _, sq_sums = count_by_threshold(proba, y, weights * design_weights)
    if constraints.min_precision:
        size = compute_safe_ratio(np.square(counts.tp + counts.fp), sq_sums.tp + sq_sums.fp)
        bounds = _compute_lower_bound(counts.precision, size, _PRECISION_Z)
        is_met = bounds >= constraints.min_precision
        index = np.argmax(counts.tp * is_met) if is_met.any() else bounds.argmax()
        # The bound on precision does not cover scores below `thresholds[index]`.
        just_below = float(thresholds[index] * (1 - _TIE_TOLERANCE))
        return max(_compute_lower_midpoint(thresholds, index), just_below), float(bounds[index])
    size = compute_safe_ratio(np.square(counts.tp[-1:]), sq_sums.tp[-1:])
    bounds = _compute_lower_bound(counts.recall, size, CONSTRAINT_Z)
    is_met = bounds >= (constraints.min_recall or 0)
    index = is_met.argmax() if is_met.any() else bounds.argmax()
    return _compute_lower_midpoint(thresholds, index), float(bounds[index])


def _compute_lower_bound(proportion: Array, size: Array, z: float) -> Array:
    """Return the Wilson lower bound, with a continuity correction for a small `size`."""
    return compute_wilson_bound((proportion - 0.5 / size.clip(0.5)).clip(0), size, -z)


def tune_weighted_argmax(scores: Array, weights: Array, metric: str) -> WeightedArgmaxRule:
    """Maximize the macro-averaged `metric` expected from the calibrated `scores`."""
    n_classes, rows = scores.shape[1], np.arange(len(scores))
    sizes = weights @ scores + 1e-9
    if metric in ("balanced_accuracy", "gmean", "mcc"):
        return WeightedArgmaxRule(np.ones(n_classes) if metric == "mcc" else 1 / sizes)
    # Predicting class c for a row raises c's F-score in proportion to
    # (p - F / (1 + beta^2)) / (beta^2 * size + n_predicted). That depends on the rule itself, so
    # the rule and the counts are updated alternately.
    beta_squared = 4 if metric == "f2" else 1
    tp, n_predicted = sizes / 2, sizes
    for step in range(_ARGMAX_ITER):
        factors = 1 / (beta_squared * sizes + n_predicted)
        rule = WeightedArgmaxRule(factors, tp * factors**2)
        y_pred, rate = rule(scores), 2 / (step + 2)
        n_predicted = n_predicted + rate * (np.bincount(y_pred, weights, n_classes) - n_predicted)
        tp = tp + rate * (np.bincount(y_pred, weights * scores[rows, y_pred], n_classes) - tp)
    return rule
