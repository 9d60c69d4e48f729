"""The catalog of metrics. It has no heavy imports, because `--help` reads it."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

_UNBOUNDED = -math.inf, math.inf


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    description: str  # For the report, in non-technical language.
    greater_is_better: bool | None = True  # None if the best value lies between the bounds.
    bounds: tuple[float, float] = (0.0, 1.0)
    needs_threshold: bool = True  # If not, it is a function of the probabilities alone.
    scorer: Any = None  # The `ScorerAdapter` of a user-defined metric.

    def apply_sign(self, value: float) -> float:
        """Negates a loss so that greater is better, as scikit-learn's scorers do."""
        return -value if self.greater_is_better is False else value


_make_loss = partial(Metric, greater_is_better=False, bounds=(0.0, math.inf))
_make_ranking_metric = partial(Metric, needs_threshold=False)
_make_score_loss = partial(_make_loss, needs_threshold=False)


_BUILTIN_METRICS = [
    Metric("f1", "F1", "Precision and recall in one number; 1 is perfect."),
    Metric("f2", "F2", "Like F1, but a miss counts more than a false alarm."),
    Metric("precision", "precision", "When the model calls a case, how right it is."),
    Metric("recall", "recall", "How much of the real cases it finds."),
    Metric("balanced_accuracy", "balanced accuracy", "The share right in each class, averaged."),
    Metric("gmean", "G-mean", "The share right in each class, as a geometric mean."),
    Metric(
        "mcc", "MCC", "Correlation of the answers with the truth; 0 is guessing.", True, (-1.0, 1.0)
    ),
    _make_ranking_metric(
        "roc_auc", "ROC-AUC", "How often a real case scores above another row; 0.5 is guessing."
    ),
    _make_ranking_metric(
        "average_precision", "average precision", "Precision, averaged over all thresholds."
    ),
    _make_score_loss(
        "brier", "Brier score", "Squared error of the probabilities; lower is better."
    ),
    _make_score_loss(
        "log_loss",
        "log loss",
        "Error of the probabilities, harsh on sure mistakes; lower is better.",
    ),
    _make_loss("cost", "cost per row", "What the mistakes cost, spread over all rows."),
    Metric(
        "saving",
        "saving per row",
        "The money saved against flagging every row or none, whichever costs less.",
        bounds=_UNBOUNDED,
    ),
    _make_ranking_metric(
        "gini", "Gini", "Twice the ROC-AUC, less 1; 0 is guessing.", bounds=(-1.0, 1.0)
    ),
    _make_ranking_metric(
        "ks", "KS", "The widest gap between the shares of rare and other rows above a score."
    ),
    Metric(
        "false_positive_rate", "false-positive rate", "How many of the other rows it flags.", False
    ),
    Metric(
        "false_negative_rate", "false-negative rate", "How many of the real cases it misses.", False
    ),
    Metric(
        "flag_rate_ratio",
        "flag-rate ratio",
        "A segment's share flagged, over that of the other rows.",
        None,
        (0.0, math.inf),
    ),
    Metric("flag_rate", "share flagged", "How many of the rows it flags.", None),
    Metric("rare_rate", "share rare", "How many of the rows are rare.", None),
    Metric(
        "calibration",
        "predicted minus real share",
        "0 if the probabilities are right on average.",
        None,
        _UNBOUNDED,
    ),
    Metric("rare_f1", "rare-event F1", "F1 for calling a value rare, on the right side."),
    _make_loss(
        "sera", "SERA per row", "Squared error, weighted towards rare values; lower is better."
    ),
    _make_score_loss("rmse", "RMSE", "A typical error, with large ones counting extra."),
    _make_score_loss("mae", "MAE", "The average error."),
    Metric("bias", "bias", "How much too high the predictions are on average.", None, _UNBOUNDED),
    Metric(
        "coverage",
        "share within the 90% range",
        "How often the true value lies between low and high; 0.9 is the aim.",
        None,
    ),
]
METRICS = {metric.name: metric for metric in _BUILTIN_METRICS}
# The metrics that a search can optimize, with the default first.
CLASSIFICATION_METRICS: tuple[str, ...] = ("f1", "f2", "roc_auc", "average_precision")
CLASSIFICATION_METRICS += ("balanced_accuracy", "mcc", "gmean", "log_loss", "brier")
REGRESSION_METRICS = ("rare_f1", "f1", "sera", "rmse")


def get_metric(name: str) -> Metric:
    """An unknown `name` is a user-defined scorer, whose bounds are not known."""
    return METRICS.get(name) or Metric(name, name, "Your own; higher is better.", True, _UNBOUNDED)
