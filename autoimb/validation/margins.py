"""Margins for sampling error, so that the decision constraints also hold on new rows."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from autoimb.decision.threshold import CONSTRAINT_Z
from autoimb.metrics.dependence import compute_design_effect
from autoimb.runtime.arrays import Array
from autoimb.validation.evaluators import ClassificationEvaluator, Evaluator

# Applies with a time column, because a drift as large as the sampling error cannot be detected.
_MIN_FORECAST_DESIGN_EFFECT = 2.0
_PERIOD_ALPHA = 0.1  # The significance level of the chi-squared test that the periods differ.


def add_margins(
    evaluator: Evaluator, rows: Array, scores: Array, clusters: Array, periods: Array | None
) -> Evaluator:
    """Set `capacity_margin` and `variance_inflation` from the dependence among `rows`."""
    if not isinstance(evaluator, ClassificationEvaluator):
        return evaluator
    constraints = evaluator.constraints
    if not (constraints.max_flagged or constraints.min_precision or constraints.min_recall):
        return evaluator
    subset = evaluator.select_rows(rows)
    y, y_pred = subset.y, subset.predict_tuned(scores[rows])

    def estimate_design_effect(values: Array, weights: Array) -> float:
        effect = compute_design_effect(values, weights, clusters[rows])
        if periods is None:
            return effect
        effect = max(effect, _MIN_FORECAST_DESIGN_EFFECT)
        count = len(np.unique(periods[rows]))
        period_effect = compute_design_effect(values, weights, periods[rows])
        if count < 2 or period_effect * (count - 1) <= chdtri(count - 1, _PERIOD_ALPHA):
            return effect
        # New rows share one future period's random effect, which does not average out.
        return max(effect, 1 + (period_effect - 1) * (count + 1))

    if max_rate := constraints.max_flagged:
        counts = subset.row_counts
        size = counts.sum() ** 2 / (counts @ counts) / estimate_design_effect(y_pred, counts)
        # The flag rate whose Wilson upper bound is `max_rate`.
        rate = max_rate - CONSTRAINT_Z * np.sqrt(max_rate * (1 - max_rate) / size)
        evaluator = replace(evaluator, capacity_margin=max_rate - max(0.0, float(rate)))
    if constraints.min_precision or constraints.min_recall:
        values, in_denominator = (y, y_pred) if constraints.min_precision else (y_pred, y)
        weights = subset.weights * in_denominator
        assumed_effect = (weights @ subset.design_weights) / (weights @ subset.weights or 1) or 1
        effect = max(1.0, estimate_design_effect(values, weights))
        evaluator = replace(evaluator, variance_inflation=max(1.0, effect / assumed_effect))
    return evaluator
