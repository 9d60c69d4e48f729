"""Regression metrics."""

import numpy as np

from autoimb.metrics.classification import compute_safe_ratio
from autoimb.metrics.relevance import RELEVANCE_THRESHOLD, Relevance
from autoimb.metrics.utility import compute_utility
from autoimb.runtime.arrays import Array


def compute_error_metrics(y: Array, predicted: Array, weights: Array) -> dict[str, float]:
    error, shares = predicted - y, weights / weights.sum()
    return {
        "rmse": float(np.sqrt(np.square(error) @ shares)),
        "mae": float(np.abs(error) @ shares),
        "bias": float(error @ shares),
    }


def compute_rare_side(values: Array, relevance: Relevance) -> Array:
    """1 for a rare value above the median, -1 for any other rare value, and 0 if not rare."""
    return (relevance(values) > RELEVANCE_THRESHOLD) * np.where(values > relevance.median, 1, -1)


def compute_rare_metrics(
    y: Array, predicted: Array, weights: Array, relevance: Relevance, side: Array | None = None
) -> dict[str, float]:
    """Utility-based F1, precision and recall; the rare-event F1; and SERA per row.

    SERA is the squared error-relevance area: the squared error weighted by relevance.
    `side` is the predicted side, by default `compute_rare_side(predicted)`.
    """
    utilities = weights * (1 + compute_utility(y, predicted, relevance))

    def compute_utility_ratio(relevances: Array) -> Array:
        is_event = relevances >= RELEVANCE_THRESHOLD
        max_utilities = weights * (1 + relevances)
        return compute_safe_ratio(utilities[is_event].sum(), max_utilities[is_event].sum())

    true_relevance, true_side = relevance(y), compute_rare_side(y, relevance)
    precision, recall = map(compute_utility_ratio, (relevance(predicted), true_relevance))
    side = compute_rare_side(predicted, relevance) if side is None else side
    is_rare, is_flagged = true_side != 0, side != 0
    tp = weights @ (is_rare & (side == true_side))
    return {
        "f1": float(compute_safe_ratio(2 * precision * recall, precision + recall)),
        "precision": float(precision),
        "recall": float(recall),
        "rare_f1": float(compute_safe_ratio(2 * tp, weights @ is_rare + weights @ is_flagged)),
        "sera": float(true_relevance * np.square(predicted - y) @ weights / weights.sum()),
    }


def compute_errors_by_rarity(
    y: Array, predicted: Array, weights: Array, counts: Array, relevance: Relevance
) -> dict[str, dict[str, float]]:
    is_rare = relevance(y) > RELEVANCE_THRESHOLD
    return {
        name: {"rows": round(counts[rows].sum())}
        | compute_error_metrics(y[rows], predicted[rows], weights[rows])
        for name, rows in (("rare", is_rare), ("ordinary", ~is_rare))
        if rows.any()
    }
