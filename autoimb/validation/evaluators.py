"""One interface for classification and regression: calibration, decision rules and metrics."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from autoimb.decision import threshold
from autoimb.decision.calibration import calibrate_classes, calibrate_regression
from autoimb.decision.prediction_intervals import fit_regression_rule
from autoimb.decision.tail_adjustment import make_identity_adjustment
from autoimb.inference.target.parsing import Target
from autoimb.metrics import classification, regression
from autoimb.metrics.audit import compute_audit_metrics
from autoimb.metrics.classification import compute_confusion_matrix, encode_one_hot
from autoimb.metrics.lift import compute_lift_table
from autoimb.metrics.rare import extract_rare_outputs
from autoimb.metrics.registry import Metric, get_metric
from autoimb.metrics.relevance import RELEVANCE_THRESHOLD, Relevance
from autoimb.options import DecisionConstraints
from autoimb.results import ConstraintResult, DummyBaseline, MetricTables
from autoimb.runtime.arrays import Array
from autoimb.runtime.card import IntervalEstimate
from autoimb.runtime.decision.costs import ExpectedSavingRule, compute_expected_saving
from autoimb.runtime.decision.regression import PREDICTION_DTYPE, PointPredictionRule
from autoimb.runtime.decision.rules import Calibration, ThresholdRule, WeightedArgmaxRule
from autoimb.runtime.model import DecisionRule, apply_rule

type Outputs = tuple[Array, Array]  # The scores and the predictions of the same rows.
type Estimates = dict[str, IntervalEstimate]  # By metric name.
_GROUP_CORRELATION = 0.5  # The intraclass correlation assumed within a group and class.


@dataclass(frozen=True)
class Evaluator(ABC):
    """Calibrates, fits decision rules and computes metrics against a fixed set of labels."""

    y: Array
    weights: Array
    design_weights: Array  # Each row's weight times its design effect (variance inflation).
    metric: Metric
    _: KW_ONLY
    sampling_weights: Array | None = None  # Inverse sampling probabilities; default: `weights`.
    costs: Array | None = None  # Each row's cost of a false negative and of a false positive.
    majority_class: int | None = None  # If set, the metrics include `AUDIT_METRICS`.

    def select_rows(self, rows: Array, sample_counts: Array | int = 1) -> Self:
        """Return the evaluator of `rows`, with their weights multiplied by `sample_counts`."""
        sampling = self.sampling_weights
        return replace(
            self,
            y=self.y[rows],
            weights=self.weights[rows] * sample_counts,
            design_weights=self.design_weights[rows],
            sampling_weights=None if sampling is None else sampling[rows] * sample_counts,
            costs=None if self.costs is None else self.costs[rows],
        )

    @property
    def row_counts(self) -> Array:
        sampling = self.sampling_weights
        return self.weights if sampling is None else sampling * (self.weights > 0)

    @property
    def effective_counts(self) -> Array:
        """The number of independent observations that each row counts as."""
        return self.weights / self.design_weights

    def predict_tuned(self, scores: Array) -> Array:
        """Fit the decision rule on `scores`, and apply it to them."""
        return apply_rule(self.fit_rule(scores), scores, self.costs)

    def compute_losses(self, scores: Array) -> Array:
        """Return each row's term of the weighted mean squared error, the search's objective."""
        squared_errors = np.square(self.compute_errors(scores)).sum(axis=1)
        return squared_errors * self.weights / self.weights.sum()

    def compute_metrics(self, scores: Array, y_pred: Array) -> dict[str, float]:
        metrics = self._compute_builtin_metrics(scores, y_pred)
        majority = self.majority_class
        if majority is not None and (rare := extract_rare_outputs(scores, y_pred, majority)):
            is_multiclass = scores.shape[1] > 1 and not y_pred.dtype.names
            is_rare = self.y != majority if is_multiclass else self.is_rare  # Also in a segment.
            metrics |= compute_audit_metrics(is_rare, rare, self.weights)
        if self.metric.scorer:
            metrics[self.metric.name] = self._call_user_scorer(scores, y_pred)
        return metrics

    def compute_signed_score(self, scores: Array, y_pred: Array) -> float:
        """Return `self.metric`, negated if lower is better."""
        return self.metric.apply_sign(self.compute_metrics(scores, y_pred)[self.metric.name])

    def score_dummy_baseline(self) -> DummyBaseline:
        """Score the best constant prediction."""
        scores, choices = self.make_constant_scores(), self.make_constant_predictions()
        best = max(choices, key=lambda name: self.compute_signed_score(scores, choices[name]))
        metrics = {
            name: value
            for name, value in self.compute_metrics(scores, choices[best]).items()
            if np.isfinite(value) and get_metric(name).greater_is_better is not None
        }
        return {"answer": best, "value": metrics.get(self.metric.name, 0.0), "metrics": metrics}

    def check_constraint(self, scores: Array) -> ConstraintResult | None:
        """Compare `min_precision` or `min_recall`, if set, with its lower confidence bound."""
        return None

    def _call_user_scorer(self, scores: Array, y_pred: Array) -> float:
        labels_or_values = y_pred["prediction"] if y_pred.dtype.names else y_pred
        return self.metric.scorer(self.y, scores, labels_or_values, self.weights)

    @abstractmethod
    def make_constant_scores(self) -> Array:
        """Return the scores of a dummy model: the class priors, or the mean."""

    @abstractmethod
    def make_constant_predictions(self) -> dict[str, Array]: ...

    @abstractmethod
    def compute_errors(self, scores: Array) -> Array:
        """Linear in `scores`, so that an ensemble's loss follows from its members' errors."""

    @abstractmethod
    def fit_calibration(self, scores: Array) -> Calibration: ...

    @abstractmethod
    def fit_rule(self, scores: Array) -> DecisionRule:
        """Tune the decision rule for `self.metric`."""

    @abstractmethod
    def make_default_rule(self) -> Callable[[Array], Array]:
        """Return the untuned rule: a threshold of 0.5, the argmax, or the identity."""

    @abstractmethod
    def _compute_builtin_metrics(self, scores: Array, y_pred: Array) -> dict[str, float]: ...

    @abstractmethod
    def compute_breakdown(self, scores: Array, y_pred: Array, counts: Array) -> MetricTables:
        """Build the confusion, lift or error tables, which sum `counts` and not `weights`."""

    @property
    @abstractmethod
    def is_rare(self) -> Array:
        """A mask of the positive class, of all minority classes, or of the rare values."""

    @property
    @abstractmethod
    def effective_size(self) -> float:
        """About twice the number of independent rare rows; all rows if no range is rare."""


@dataclass(frozen=True)
class ClassificationEvaluator(Evaluator):
    n_classes: int
    constraints: DecisionConstraints
    capacity_margin: float = 0.0  # Subtracted from `constraints.max_flagged`, for sampling error.
    variance_inflation: float = 1.0  # Multiplies `design_weights` in a constraint's bound.

    @property
    def one_hot(self) -> Array:
        return encode_one_hot(self.y, 1 if self.n_classes == 2 else self.n_classes)

    def compute_errors(self, scores: Array) -> Array:
        return scores - self.one_hot

    def make_constant_scores(self) -> Array:
        return np.tile(np.average(self.one_hot, axis=0, weights=self.weights), (len(self.y), 1))

    def make_constant_predictions(self) -> dict[str, Array]:
        priors = np.bincount(self.y, self.weights, self.n_classes) / self.weights.sum()
        if self.n_classes > 2:
            return {"always naming the commonest class": np.full(len(self.y), priors.argmax())}
        y_pred = {}
        if not self.constraints.min_recall:
            y_pred["flagging no row"] = np.zeros(len(self.y), int)
        if priors[1] >= (self.constraints.min_precision or 0) and not self.constraints.max_flagged:
            y_pred["flagging every row"] = np.ones(len(self.y), int)
        return y_pred

    def fit_calibration(self, scores: Array) -> Calibration:
        return calibrate_classes(scores, self.y, self.weights)

    def fit_rule(self, scores: Array) -> DecisionRule:
        constraints, metric = self.constraints, self.metric
        if self.costs is not None:
            return ExpectedSavingRule(max(0.0, self._find_capacity_cutoff(scores)))
        if metric.scorer and metric.needs_threshold and not constraints.determines_threshold:
            scorer = partial(self._call_user_scorer, scores)
            if self.n_classes > 2:
                return threshold.search_class_weights(scores, self.weights, scorer)
            value = threshold.search_threshold(scores[:, 0], self.weights, scorer)
        elif self.n_classes > 2:
            return threshold.tune_weighted_argmax(scores, self.weights, metric.name)
        elif constraints.cost_fn and constraints.cost_fp:
            cost_fn, cost_fp = float(constraints.cost_fn), float(constraints.cost_fp)
            value = cost_fp / (cost_fp + cost_fn)
        elif constraints.min_precision or constraints.min_recall:
            value = self._find_constrained_threshold(scores)[0]
        else:
            value = threshold.tune_threshold(scores[:, 0], self.weights, metric.name)
        return ThresholdRule(max(value, self._find_capacity_cutoff(scores)))

    def _compute_priorities(self, scores: Array) -> Array:
        return scores[:, 0] if self.costs is None else compute_expected_saving(scores, self.costs)

    def _find_capacity_cutoff(self, scores: Array) -> float:
        if not self.constraints.max_flagged:
            return 0.0
        rate = self.constraints.max_flagged - self.capacity_margin
        return threshold.find_rate_cutoff(self._compute_priorities(scores), self.row_counts, rate)

    def _find_constrained_threshold(self, scores: Array) -> tuple[float, float]:
        design_weights = self.design_weights * self.variance_inflation
        return threshold.find_constrained_threshold(
            scores[:, 0], self.y, self.weights, design_weights, self.constraints
        )

    def check_constraint(self, scores: Array) -> ConstraintResult | None:
        if not (minimum := self.constraints.min_precision or self.constraints.min_recall):
            return None
        name = "precision" if self.constraints.min_precision else "recall"
        bound = self._find_constrained_threshold(scores)[1]
        return {"of": name, "asked": minimum, "assured": bound, "met": bool(bound >= minimum)}

    def make_default_rule(self) -> Callable[[Array], Array]:
        is_binary = self.n_classes == 2
        return ThresholdRule(0.5) if is_binary else WeightedArgmaxRule(np.ones(self.n_classes))

    def _compute_builtin_metrics(self, scores: Array, y_pred: Array) -> dict[str, float]:
        confusion = compute_confusion_matrix(self.y, y_pred, self.weights, self.n_classes)
        metrics = classification.compute_decision_metrics(confusion)
        metrics |= classification.compute_ranking_metrics(self.y, scores, self.weights)
        if self.constraints.cost_fn:
            fixed_costs = self.constraints.cost_fn, self.constraints.cost_fp
            costs = np.array(fixed_costs) if self.costs is None else self.costs
            metrics |= classification.compute_cost_metrics(self.y, y_pred, self.weights, costs)
        if self.constraints.max_flagged:
            metrics["flag_rate"] = float(np.average(y_pred, weights=self.row_counts))
        return metrics

    def compute_breakdown(self, scores: Array, y_pred: Array, counts: Array) -> MetricTables:
        confusion = compute_confusion_matrix(self.y, y_pred, counts, self.n_classes).tolist()
        if self.n_classes > 2:
            return {"confusion": confusion}
        design_effects = self.design_weights / self.weights
        lift = compute_lift_table(self.y, self._compute_priorities(scores), counts, design_effects)
        return {"confusion": confusion, "top": lift}

    @property
    def is_rare(self) -> Array:
        return self.y != (np.bincount(self.y, self.weights).argmax() if self.n_classes > 2 else 0)

    @property
    def effective_size(self) -> float:
        sizes = np.bincount(self.y, self.effective_counts)
        if len(sizes := sizes[sizes > 0]) < 2:
            return 0.0
        return 2.0 * (sizes.min() if self.n_classes == 2 else len(sizes) ** 2 / (1 / sizes).sum())


@dataclass(frozen=True)
class RegressionEvaluator(Evaluator):
    relevance: Relevance
    bounds: tuple[float, float]  # Predictions are clipped to this range.
    scale: float  # The target's standard deviation, which makes the loss unitless.

    def compute_errors(self, scores: Array) -> Array:
        return (scores[:, :1] - self.y[:, None]) / self.scale

    def make_constant_scores(self) -> Array:
        return np.full((len(self.y), 1), np.average(self.y, weights=self.weights))

    def make_constant_predictions(self) -> dict[str, Array]:
        sides = {"": 0, " and calling every row high": 1, " and calling every row low": -1}
        mean = self.make_constant_scores()[0, 0]
        return {
            f"predicting the mean{suffix}": np.full(
                len(self.y), np.array((mean, mean, mean, mean, side, abs(side)), PREDICTION_DTYPE)
            )
            for suffix, side in sides.items()
        }

    def fit_calibration(self, scores: Array) -> Calibration:
        return calibrate_regression(scores, self.y, self.weights)

    def fit_rule(self, scores: Array) -> DecisionRule:
        size = self.effective_counts.sum()
        return fit_regression_rule(
            scores, self.y, self.weights, self.relevance, self.metric.name, self.bounds, size
        )

    def make_default_rule(self) -> Callable[[Array], Array]:
        return PointPredictionRule(make_identity_adjustment(self.bounds))

    def _compute_builtin_metrics(self, scores: Array, y_pred: Array) -> dict[str, float]:
        samples = self.y, y_pred["prediction"], self.weights
        metrics = regression.compute_error_metrics(*samples)
        side = y_pred["side"] if y_pred.dtype == PREDICTION_DTYPE else None
        if side is not None:  # A point prediction has no side and no interval.
            is_covered = (y_pred["low"] <= self.y) & (self.y <= y_pred["high"])
            metrics["coverage"] = float(np.average(is_covered, weights=self.weights))
        if not self.relevance.find_rare_ranges():
            return metrics
        return regression.compute_rare_metrics(*samples, self.relevance, side) | metrics

    def compute_breakdown(self, scores: Array, y_pred: Array, counts: Array) -> MetricTables:
        samples = self.y, y_pred["prediction"], self.weights, counts
        return {"errors": regression.compute_errors_by_rarity(*samples, self.relevance)}

    @property
    def is_rare(self) -> Array:
        return self.relevance(self.y) > RELEVANCE_THRESHOLD

    @property
    def effective_size(self) -> float:
        counts, has_rare_range = self.effective_counts, self.relevance.find_rare_ranges()
        return float(2 * counts @ self.is_rare if has_rare_range else counts.sum())


def compute_design_weights(
    strata: Array, weights: Array, groups: Array | None, are_duplicates: bool = False
) -> Array:
    """Multiply `weights` by the design effect, since rows of one group and stratum correlate."""
    if groups is None:
        return weights
    clusters = np.unique(groups * (strata.max() + 1) + strata, return_inverse=True)[1]
    correlation = 1.0 if are_duplicates else _GROUP_CORRELATION
    return (1 - correlation) * weights + correlation * np.bincount(clusters, weights)[clusters]


def make_evaluator(
    target: Target,
    weights: Array,
    metric: Metric,
    constraints: DecisionConstraints,
    groups: Array | None = None,
    are_duplicates: bool = False,
) -> Evaluator:
    """`groups` labels correlated rows: those of one entity, or duplicates, which count as one."""
    y = target.y
    common = y, weights, compute_design_weights(target.strata, weights, groups, are_duplicates)
    if not target.relevance:
        return ClassificationEvaluator(*common, metric, len(target.class_names), constraints)
    # Predictions may exceed the observed range, but cross zero only if the target does.
    low, high = y.min() - np.ptp(y), y.max() + np.ptp(y)
    bounds = (max(low, 0) if y.min() >= 0 else low, min(high, 0) if y.max() <= 0 else high)
    return RegressionEvaluator(*common, metric, target.relevance, bounds, float(y.std()) or 1.0)
