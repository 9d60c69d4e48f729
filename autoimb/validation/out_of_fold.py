"""Calibration, decision rules and estimates from out-of-fold rows, with drift and entities."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from autoimb.decision.calibration import fit_prior_shift
from autoimb.decision.level_shifts import find_representative_periods, find_shifted_periods
from autoimb.inference.entities.grouping import Entity
from autoimb.metrics.dependence import compute_design_effect
from autoimb.metrics.intervals import Z_95, apply_expected_change, expand_interval
from autoimb.results import ConstraintResult
from autoimb.runtime.arrays import Array
from autoimb.runtime.decision.rules import Calibration
from autoimb.runtime.model import DecisionRules
from autoimb.validation.bootstrap import SelectionProcedure, estimate_corrected_metrics
from autoimb.validation.evaluators import ClassificationEvaluator, Estimates, Evaluator, Outputs
from autoimb.validation.folds import Folds
from autoimb.validation.margins import add_margins

# A class prior has drifted if it differs by this many standard errors, and by this factor.
_DRIFT_Z, _DRIFT_RATIO = 3.0, 1.25
_EXCLUSION_Z = 1.5  # Once drift is detected, this lower z-score excludes a period.
_MIN_EFFECTIVE_SIZE = 20  # The recent periods must hold at least 10 independent rare rows.
_MIN_RECENT_PERIODS = 2  # Periods needed after a level shift for the estimate to use only those.
# A few periods may agree by chance, so the between-period variance has a lower bound: that of
# this many pseudo-periods that vary by their sampling error.
_PRIOR_PERIODS = 2
_MIN_TREND_PERIODS = 3  # A line through two points has no residual variance.
_MIN_ENTITY_SIZE = 6  # The effective size that known and new entities each need for an estimate.


@dataclass(frozen=True)
class OutOfFoldValidation:
    """Rows from `first_recent_period` on are "recent"; those in `entity_scope` are "reported".

    The decision rules are fitted on the recent rows, and the estimate covers the reported ones.
    """

    evaluator: Evaluator
    clusters: Array  # Each row's resampling unit in the bootstrap.
    periods: Array | None = None  # With a time column, each row's fold.
    first_recent_period: int = 0  # Earlier periods had other class priors, or a level shift.
    is_new: Array | None = None  # If an id is a feature: whether a row's entity was unseen.
    entity_scope: str = "all"  # The entities that the estimate is for: "all", "new" or "known".
    calibration_periods: tuple[int, ...] = ()  # The periods that a regression is calibrated on.

    def _compute_mask(self, entity_scope: str) -> Array:
        row_count, first = len(self.clusters), self.first_recent_period
        return compute_reported_mask(row_count, self.periods, first, self.is_new, entity_scope)

    @cached_property
    def is_recent(self) -> Array:
        return self._compute_mask("all")

    @cached_property
    def is_reported(self) -> Array:
        return self._compute_mask(self.entity_scope)

    @cached_property
    def reported_evaluator(self) -> Evaluator:
        return self.evaluator.select_rows(self.is_reported)

    @cached_property
    def entity_subsets(self) -> dict[str, OutOfFoldValidation]:
        """The validations of "known" and "new" entities; empty if either has too few rare rows."""
        subsets = {scope: replace(self, entity_scope=scope) for scope in ("known", "new")}
        sizes = (subset.reported_evaluator.effective_size for subset in subsets.values())
        return subsets if self.is_new is not None and min(sizes) >= _MIN_ENTITY_SIZE else {}

    @property
    def is_split_by_entity(self) -> bool:
        """Whether known and new entities each get a calibration and a decision rule.

        They do if the share of new entities is an artifact of the folds, unlike in forward splits.
        """
        return self.entity_scope != "all"

    def fit_rules(self, scores: Array, sample_counts: Array | int = 1) -> DecisionRules:
        """Fit the decision rules on the recent rows, weighted by `sample_counts`."""
        rules, masks = [], self._split_by_entity(self.is_recent * 1)
        for index, counts in enumerate(self._split_by_entity(self.is_recent * sample_counts)):
            rows, evaluator = np.flatnonzero(counts), self._add_margins(masks[index], scores)
            rules.append(evaluator.select_rows(rows, counts[rows]).fit_rule(scores[rows]))
        return DecisionRules(*rules)

    def check_constraint(self, scores: Array) -> ConstraintResult | None:
        evaluator = self._add_margins(self.is_reported, scores).select_rows(self.is_reported)
        return evaluator.check_constraint(scores[self.is_reported])

    def _add_margins(self, mask: Array, scores: Array) -> Evaluator:
        rows = np.flatnonzero(mask)
        return add_margins(self.evaluator, rows, scores, self.clusters, self.periods)

    def apply_rules(self, rules: DecisionRules, scores: Array) -> Array:
        return rules(scores, self.is_new, self.evaluator.costs)

    def _split_by_entity(self, counts: Array) -> list[Array]:
        """Return the `counts` of known and of new entities, or `[counts]` if they share a rule."""
        if self.is_new is None or not self.is_split_by_entity:
            return [counts]
        masks = ~self.is_new, self.is_new
        return [counts * mask if counts @ mask else mask * 1 for mask in masks]

    def _fit_calibration(self, raw: Array, counts: Array) -> Calibration:
        rows = np.flatnonzero(counts)
        return self.evaluator.select_rows(rows, counts[rows]).fit_calibration(raw[rows])

    def calibrate_scores(
        self, raw: Array, sample_counts: Array | None = None
    ) -> tuple[list[Calibration], Array]:
        """Return the calibrations (the second, if any, for new entities) and calibrated scores.

        `sample_counts` weights the fit. With periods, classes are shifted to the recent priors.
        """
        counts = np.ones(len(raw), int) if sample_counts is None else sample_counts
        if self.is_new is not None and self.is_split_by_entity:
            known, new = (self._fit_calibration(raw, c) for c in self._split_by_entity(counts))
            return [known, new], np.where(self.is_new[:, None], new(raw), known(raw))
        if self.periods is not None and self.calibration_periods:
            period_counts = counts * np.isin(self.periods, self.calibration_periods)
            counts = period_counts if period_counts.any() else counts
        calibration = self._fit_calibration(raw, counts)
        if self.periods is not None and isinstance(self.evaluator, ClassificationEvaluator):
            weights = self.evaluator.weights * self.is_recent * counts
            if weights.any():
                priors = weights @ self.evaluator.one_hot / weights.sum()
                shift = fit_prior_shift(calibration(raw), weights, priors)
                calibration = calibration.add_offset(shift)
        return [calibration], calibration(raw)

    def estimate_all_metrics(
        self, procedure: SelectionProcedure, outputs: Outputs, rounds: int, seed: int
    ) -> tuple[Estimates, dict[str, Estimates]]:
        """Return the metrics of the reported rows, and those of each of `entity_subsets`."""
        if not self.entity_subsets:
            return self.estimate_metrics(procedure, outputs, rounds, seed), {}
        cache: dict[bytes, Outputs] = {}  # The subsets draw the same bootstrap samples.

        def run_cached(sample_counts: Array) -> Outputs:
            if (key := sample_counts.tobytes()) not in cache:
                cache[key] = procedure(sample_counts)
            return cache[key]

        metrics = {
            scope: subset.estimate_metrics(run_cached, outputs, rounds, seed)
            for scope, subset in ({self.entity_scope: self} | self.entity_subsets).items()
        }
        return metrics[self.entity_scope], {scope: metrics[scope] for scope in self.entity_subsets}

    def estimate_metrics(
        self, procedure: SelectionProcedure, outputs: Outputs, rounds: int, seed: int
    ) -> Estimates:
        """With periods, the intervals also cover the between-period variance and a trend.

        That variance includes clusters of rare rows in time, which more rows would not average out.
        """
        scores, y_pred = outputs
        masked = replace(self.evaluator, weights=self.evaluator.weights * self.is_reported)
        clusters, periods = self.clusters, self.periods
        metrics = estimate_corrected_metrics(masked, procedure, outputs, clusters, rounds, seed)
        if periods is None:
            return metrics
        by_period = []
        for period in np.unique(periods):
            rows = (periods == period) & (self.is_reported | ~self.is_recent)
            if (evaluator := self.evaluator.select_rows(rows)).effective_size:
                by_period.append(evaluator.compute_metrics(scores[rows], y_pred[rows]))
        recent_count = len(np.unique(periods[self.is_recent]))
        dispersion = _estimate_overdispersion(self.evaluator, clusters, periods)
        for name, score in metrics.items() if len(by_period) > 1 else ():
            values = np.array([period_metrics[name] for period_metrics in by_period])
            sampling_variance = recent_count * ((score["high"] - score["low"]) / (2 * Z_95)) ** 2
            variance = max(float(np.nanvar(values, ddof=1)), sampling_variance)
            min_variance = sampling_variance * _PRIOR_PERIODS / (len(values) - 1 + _PRIOR_PERIODS)
            between_variance = max(variance - sampling_variance / dispersion, min_variance)
            margin = Z_95 * np.sqrt(between_variance * (1 + 1 / len(values)))
            trend = _predict_trend(values[-recent_count:], sampling_variance)
            metrics[name] = apply_expected_change(name, expand_interval(name, score, margin), trend)
        return metrics


def _predict_trend(values: Array, sampling_variance: float) -> float:
    """Predict the next period's value minus the mean of `values`, which has one per period.

    The linear trend is shrunk by its standard error, as in the James-Stein estimator.
    """
    if len(values) < _MIN_TREND_PERIODS or not np.isfinite(values).all():
        return 0.0
    steps = np.arange(len(values)) - (len(values) - 1) / 2
    slope = steps @ values / (steps @ steps)
    residuals = values - values.mean() - slope * steps
    variance = max(sampling_variance, residuals @ residuals / (len(values) - 2)) / (steps @ steps)
    return float(slope * max(0, 1 - variance / slope**2) * (steps[-1] + 1)) if slope else 0.0


def compute_reported_mask(
    n_rows: int, periods: Array | None, first_recent: int, is_new: Array | None, scope: str
) -> Array:
    """Mask the rows of the estimate: those of recent periods and of the entities in `scope`."""
    mask = np.ones(n_rows, bool) if periods is None else periods >= first_recent
    return mask if is_new is None or scope == "all" else mask & (is_new == (scope == "new"))


def make_validation(
    evaluator: Evaluator, folds: Folds, entity: Entity | None, raw: Array
) -> OutOfFoldValidation:
    """`raw` holds the out-of-fold scores before calibration."""
    periods, first = folds.periods, 0
    calibration_periods: tuple[int, ...] = ()
    if periods is not None and isinstance(evaluator, ClassificationEvaluator):
        first = find_first_recent_period(evaluator, folds.clusters, periods)
    elif periods is not None:
        samples = raw[:, 0] - evaluator.y, evaluator.weights, periods
        after_shift = int(find_shifted_periods(*samples).max(initial=-1)) + 1
        first = after_shift if periods.max() + 1 - after_shift >= _MIN_RECENT_PERIODS else 0
        calibration_periods = tuple(find_representative_periods(*samples).tolist())
    validation = OutOfFoldValidation(
        evaluator, folds.clusters, periods, first, folds.is_new_entity, "all", calibration_periods
    )
    scope = entity.primary_scope if entity and validation.entity_subsets else "all"
    return replace(validation, entity_scope=scope)


def find_first_recent_period(evaluator: Evaluator, clusters: Array, periods: Array) -> int:
    """Return the first of the latest consecutive periods that have similar class priors."""
    dispersion = _estimate_overdispersion(evaluator, clusters, periods)
    starts, n_classes = range(periods.max(), 0, -1), evaluator.y.max() + 1

    def has_drifted(start: int, is_earlier: Array, min_z: float) -> bool:
        later = evaluator.select_rows(periods >= start)
        new, new_variance = _estimate_class_priors(later, n_classes)
        old, old_variance = _estimate_class_priors(evaluator.select_rows(is_earlier), n_classes)
        z = np.abs(new - old) / np.sqrt(dispersion * (new_variance + old_variance) + 1e-300)
        is_large = np.maximum(new, old) > _DRIFT_RATIO * np.minimum(new, old)
        return later.effective_size >= _MIN_EFFECTIVE_SIZE and bool((is_large & (z > min_z)).any())

    change_point = next((s for s in starts if has_drifted(s, periods < s, _DRIFT_Z)), 0)
    boundaries = (s for s in starts if has_drifted(s, periods == s - 1, _EXCLUSION_Z))
    return next(boundaries, change_point) if change_point else 0


def _estimate_class_priors(evaluator: Evaluator, n_classes: int) -> tuple[Array, Array]:
    """Return each class's prior, and its sampling variance given the cluster weights."""
    total = evaluator.weights.sum()
    priors = np.bincount(evaluator.y, evaluator.weights, n_classes) / total
    squares = np.bincount(evaluator.y, evaluator.weights * evaluator.design_weights, n_classes)
    return priors, (squares * (1 - priors) ** 2 + (squares.sum() - squares) * priors**2) / total**2


def _estimate_overdispersion(evaluator: Evaluator, clusters: Array, periods: Array) -> float:
    """Estimate the design effect on the rare rate within a period, due to clustering in time."""
    is_rare, weights = evaluator.is_rare, evaluator.weights
    masks = (periods == period for period in np.unique(periods[is_rare]))
    effects = [compute_design_effect(is_rare, weights * mask, clusters) for mask in masks]
    return float(np.median(effects or [1]))  # Robust to the period that holds a change point.
