"""A scikit-learn scorer as a metric. It is called on precomputed predictions."""

import re
import warnings
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from autoimb.errors import InputError
from autoimb.metrics.registry import METRICS, Metric, get_metric
from autoimb.metrics.weights import sample_by_weight
from autoimb.runtime.arrays import Array

_PROBE_ROWS = 200  # Rows on which a scorer is called to find its calling convention.


@dataclass(eq=False, repr=False)
class _PrecomputedRegressor(RegressorMixin, BaseEstimator):
    """A stub estimator, whose `X` is a column of row indices."""

    y_pred: Array
    predict_called_: bool = field(default=False, kw_only=True)

    def predict(self, X: Array) -> Array:
        self.predict_called_ = True
        return self.y_pred[X[:, 0]]


@dataclass(eq=False, repr=False)
class _PrecomputedClassifier(ClassifierMixin, _PrecomputedRegressor):
    proba: Array
    classes_: Array

    def predict_proba(self, X: Array) -> Array:
        return self.proba[X[:, 0]]


@dataclass(frozen=True)
class ScorerAdapter:
    function: Any  # Called as scorer(estimator, X, y).
    labels: Array | None  # The label that it expects for each class index.
    accepts_sample_weight: bool

    def __call__(self, y: Array, scores: Array, y_pred: Array, weights: Array) -> float:
        """NaN if the score is undefined, as ROC-AUC is for a single class."""
        try:
            return self.score_estimator(self.build_stub_estimator(scores, y_pred), y, weights)
        except ValueError:
            return np.nan

    def build_stub_estimator(self, scores: Array, y_pred: Array) -> _PrecomputedRegressor:
        if self.labels is None:
            return _PrecomputedRegressor(y_pred)
        order = np.argsort(self.labels)
        proba = scores if scores.shape[1] > 1 else np.c_[1 - scores, scores]
        return _PrecomputedClassifier(self.labels[y_pred], proba[:, order], self.labels[order])

    def score_estimator(self, estimator: _PrecomputedRegressor, y: Array, weights: Array) -> float:
        rows, kwargs = np.arange(len(y)), {}
        if np.ptp(weights) and self.accepts_sample_weight:
            kwargs["sample_weight"] = weights
        elif np.ptp(weights):
            rows = sample_by_weight(weights)
        y_true = y if self.labels is None else self.labels[y]
        with warnings.catch_warnings(action="ignore"):
            return float(self.function(estimator, rows[:, None], y_true[rows], **kwargs))


def make_scorer_metric(
    spec: Any, y: Array, labels: Array | None, name: str | None = None
) -> Metric:
    """Calls the scorer `spec` on dummy predictions, to find which labels and weights it accepts.

    A binary scorer that rejects the user's `labels` gets 0 and 1, with 1 for the positive class.
    """
    function = get_scorer(spec) if isinstance(spec, str) else spec
    if not callable(function):
        hint = "Pass a metric name, or a scorer from make_scorer."
        raise InputError("invalid_metric", t"{spec!r} is not a metric.", hint)
    y = np.r_[y[:_PROBE_ROWS], np.arange(len(labels))] if labels is not None else y[:_PROBE_ROWS]
    width = len(labels) if labels is not None and len(labels) > 2 else 1
    scores = np.full((len(y), width), 1 / max(width, 2))
    label_encodings = [labels, np.arange(2)] if labels is not None and width == 1 else [labels]
    name, failure = name or _infer_scorer_name(spec), None
    for encoding, accepts_sample_weight in product(label_encodings, (True, False)):
        scorer = ScorerAdapter(function, encoding, accepts_sample_weight)
        estimator = scorer.build_stub_estimator(scores, y)
        try:
            scorer.score_estimator(estimator, y, 1.0 + np.arange(len(y)) % 2)
        except Exception as error:  # The user's code may raise anything.
            failure = error
            continue
        return replace(get_metric(name), needs_threshold=estimator.predict_called_, scorer=scorer)
    message = t"The metric {name} cannot score this target ({failure})."
    hint = "It must be a scorer: wrap a function of y_true and y_pred in sklearn's make_scorer."
    raise InputError("scorer_failed", message, hint) from failure


def _infer_scorer_name(spec: Any) -> str:
    wrapped = re.match(r"make_scorer\(\W*(\w+)", repr(spec))
    name = wrapped[1] if wrapped else getattr(spec, "__name__", type(spec).__name__)
    name = spec if isinstance(spec, str) else name.strip("<>_")
    return f"own_{name}" if name in METRICS or name in ("loss", "lambda") else name
