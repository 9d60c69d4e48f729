"""Classification metrics: of the positive class if binary, otherwise macro-averaged.

They match scikit-learn's, whose input validation is too slow for a bootstrap.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.integrate import trapezoid

from autoimb.runtime.arrays import Array

_MIN_PROBABILITY = 1e-15  # Keeps the log loss finite.


def compute_safe_ratio(numerator: Array, denominator: Array) -> Array:
    """The elementwise ratio, or 0 where `denominator` is not positive."""
    zeros = np.zeros(np.broadcast(numerator, denominator).shape)
    return np.divide(numerator, denominator, out=zeros, where=denominator > 0)


@dataclass(frozen=True)
class ConfusionCounts:
    """Weighted confusion counts, one entry for each class or for each threshold."""

    tp: Array
    fp: Array
    fn: Array
    tn: Array

    @property
    def precision(self) -> Array:
        return compute_safe_ratio(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> Array:
        return compute_safe_ratio(self.tp, self.tp + self.fn)

    @property
    def specificity(self) -> Array:
        return compute_safe_ratio(self.tn, self.tn + self.fp)

    def compute_mcc(self) -> Array:
        predicted_margins = (self.tp + self.fp) * (self.tn + self.fn)
        true_margins = (self.tp + self.fn) * (self.tn + self.fp)
        covariance = self.tp * self.tn - self.fp * self.fn
        return compute_safe_ratio(covariance, np.sqrt((predicted_margins * true_margins).clip(0)))

    def compute_fbeta(self, beta: float) -> Array:
        weighted_tp = (1 + beta**2) * self.tp
        return compute_safe_ratio(weighted_tp, weighted_tp + beta**2 * self.fn + self.fp)


THRESHOLD_METRICS: dict[str, Callable[[ConfusionCounts], Array]] = {
    "f1": lambda counts: counts.compute_fbeta(1),
    "f2": lambda counts: counts.compute_fbeta(2),
    "balanced_accuracy": lambda counts: (counts.recall + counts.specificity) / 2,
    "gmean": lambda counts: np.sqrt((counts.recall * counts.specificity).clip(0)),
    "mcc": ConfusionCounts.compute_mcc,
}


def count_by_threshold(score: Array, truth: Array, weights: Array) -> tuple[Array, ConfusionCounts]:
    """The distinct scores in descending order, and the confusion counts with each as threshold.

    `truth` may hold probabilities, which gives expected counts.
    """
    order = np.argsort(-score)
    score, weights = score[order], weights[order]
    last_of_ties = np.flatnonzero(np.append(score[1:] != score[:-1], True))
    tp = np.cumsum(truth[order] * weights)[last_of_ties]
    fp = np.cumsum(weights)[last_of_ties] - tp
    return score[last_of_ties], ConfusionCounts(tp, fp, tp[-1] - tp, fp[-1] - fp)


def compute_confusion_matrix(y: Array, y_pred: Array, weights: Array, n_classes: int) -> Array:
    """Rows are true classes and columns are predicted classes."""
    return np.bincount(y * n_classes + y_pred, weights, n_classes**2).reshape(n_classes, n_classes)


def compute_decision_metrics(matrix: Array) -> dict[str, float]:
    support, predicted, tp = matrix.sum(axis=1), matrix.sum(axis=0), np.diag(matrix)
    total = support.sum()
    counts = ConfusionCounts(tp, predicted - tp, support - tp, total - support - predicted + tp)
    is_averaged = np.array([False, True]) if len(matrix) == 2 else (support + predicted) > 0
    recalls = counts.recall[support > 0]
    covariance = tp.sum() * total - support @ predicted
    variance_product = (total**2 - predicted @ predicted) * (total**2 - support @ support)
    per_class = {name: THRESHOLD_METRICS[name](counts) for name in ("f1", "f2")}
    per_class |= {"precision": counts.precision, "recall": counts.recall}
    return {name: float(values[is_averaged].mean()) for name, values in per_class.items()} | {
        "balanced_accuracy": float(recalls.mean()),
        "gmean": float(np.prod(recalls ** (1 / len(recalls)))),
        "mcc": float(covariance / variance_product**0.5) if variance_product > 0 else 0.0,
    }


def compute_ranking_metrics(y: Array, scores: Array, weights: Array) -> dict[str, float]:
    truth, curve_areas = encode_one_hot(y, scores.shape[1]), []
    for score, is_class in zip(scores.T, truth.T, strict=True):
        if 0 < is_class.sum() < len(y):
            _, counts = count_by_threshold(score, is_class, weights)
            recall, fpr = np.append(0, counts.recall), np.append(0, 1 - counts.specificity)
            curve_areas.append((trapezoid(recall, fpr), np.diff(recall) @ counts.precision))
    is_binary = scores.shape[1] == 1
    true_class_proba = np.abs(1 - y - scores[:, 0]) if is_binary else (scores * truth).sum(axis=1)
    row_losses = -np.log(true_class_proba.clip(_MIN_PROBABILITY))
    roc_auc, average_precision = np.mean(curve_areas, axis=0) if curve_areas else (np.nan, np.nan)
    return {
        "roc_auc": float(roc_auc),
        "average_precision": float(average_precision),
        "brier": float(np.square(scores - truth).sum(axis=1) @ weights / weights.sum()),
        "log_loss": float(row_losses @ weights / weights.sum()),
    }


def encode_one_hot(y: Array, width: int) -> Array:
    """One-hot labels; at a `width` of 1, a single column for the positive class."""
    return (y[:, None] == (np.arange(width) if width > 1 else 1)).astype(float)


def compute_cost_metrics(y: Array, y_pred: Array, weights: Array, costs: Array) -> dict[str, float]:
    """`costs` of a false negative and a false positive, with shape (2,) or (n_rows, 2)."""
    error_costs = np.where(y, costs[..., 0], costs[..., 1]) * weights / weights.sum()
    cost = float(error_costs @ (y != y_pred))
    return {"cost": cost, "saving": float(min(error_costs @ y, error_costs @ (1 - y))) - cost}
