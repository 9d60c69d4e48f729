"""Cross-validation of one configuration. It runs on workers, and depends only on its arguments."""

import pickle
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from autoimb.hyperparameters import TrialConfig
from autoimb.metrics.registry import Metric
from autoimb.models.cost import estimate_parsing_cost, estimate_prediction_cost
from autoimb.runtime.arrays import Array
from autoimb.runtime.model import apply_rule
from autoimb.runtime.predictors.ensemble import Member
from autoimb.trials.context import CVContext
from autoimb.validation.ensemble_selection import Candidates
from autoimb.validation.evaluators import Evaluator

_PRUNING_FOLDS = 2  # Pruning is checked after each of these folds, and after the first repeat.
_MIN_EFFECTIVE_SIZE = 6  # Below this effective sample size, the loss is too noisy to prune on.
_PRUNING_Z = 0.7  # Standard errors by which a trial must exceed the pruning bound.


@dataclass(frozen=True)
class PruningBound:
    """The best trial's loss per row, and by how much another trial may exceed their sum."""

    losses: Array
    slack: float


@dataclass(frozen=True)
class Trial:
    number: int
    config: TrialConfig
    state: str  # complete, screened, pruned, stopped (timed out to save the budget) or failed
    seconds: float
    loss: float = np.inf  # Mean squared error; if pruned, a projection; if screened, on one fold.
    first_repeat_loss: float = np.inf  # The loss of the first CV repeat alone, which pruning uses.
    metrics: dict[str, float] = field(default_factory=dict)
    threshold: float | None = None
    error: str = ""
    # Unlike `seconds`, these exclude time lost to other processes.
    cpu_seconds: float = 0.0  # Without `encoding_seconds`.
    encoding_seconds: float = 0.0  # For the features that no earlier trial had cached.
    prediction_ns: float = 0.0  # The estimated prediction time per row.
    end_time: float = field(default_factory=time.time)

    def get_signed_score(self, metric: Metric) -> float:
        """Greater is better, and a trial that was not fully scored is worst."""
        score = metric.apply_sign(self.metrics.get(metric.name, np.nan))
        return -np.inf if np.isnan(score) else score


def rank_trials(trials: Iterable[Trial], metric: Metric | None = None) -> list[Trial]:
    """The best first: by the metric if one is given, and then by loss."""
    by_loss = sorted(trials, key=lambda trial: (trial.loss, trial.number))
    return sorted(by_loss, key=lambda t: -t.get_signed_score(metric)) if metric else by_loss


def estimate_encoding_seconds(trial: Trial, trials: Iterable[Trial]) -> float:
    """The time to encode `trial`'s folds without a cache: the longest on as many rows."""
    return max(t.encoding_seconds for t in trials if t.config.growth == trial.config.growth)


def describe_candidates(trials: list[Trial], context: CVContext) -> Candidates:
    costs = np.array([trial.prediction_ns for trial in trials])
    configs = [trial.config for trial in trials]
    return Candidates(configs, costs, estimate_parsing_cost(context.rows))


@dataclass(frozen=True)
class TrialOutcome:
    trial: Trial
    scores: Array | None = None  # Calibrated, out of fold; if screened, of the screening rows.
    pickled_member: bytes = b""  # Pickled by the worker, so the main process only stores it.


def run_trial(
    context: CVContext, number: int, config: TrialConfig, bound: PruningBound | None
) -> TrialOutcome:
    start_time, cpu_start_time = time.perf_counter(), time.thread_time()
    encoding_start = context.encoding_seconds
    evaluator, folds, models, first_repeat_loss = context.evaluator, context.folds, [], None
    # Out-of-fold outputs are summed per row, to average them over repeated folds.
    width = len(context.target.class_names) if context.target.task == "multiclass" else 1
    sums, counts = np.zeros((len(folds.oof_rows), width)), np.zeros((len(folds.oof_rows), 1))
    for index in range(len(folds.splits)):
        model, outputs = context.fit_split(config, index)
        _require_finite(outputs)
        models.append(model)
        rows = context.get_oof_indices(index)
        sums[rows] += outputs
        counts[rows] += 1
        ends_first_repeat = index + 1 == folds.n_folds
        may_prune = (index < _PRUNING_FOLDS or ends_first_repeat) and index + 1 < len(folds.splits)
        if bound and may_prune and (loss := _estimate_pruned_loss(context, sums, counts, bound)):
            seconds = time.perf_counter() - start_time
            return TrialOutcome(Trial(number, config, "pruned", seconds, loss))
        if folds.n_repeats > 1 and ends_first_repeat:
            first_repeat_loss = float(_compute_calibrated_losses(evaluator, sums / counts).sum())
    raw = sums / counts
    # Regression always averages the fold models, since the median of skewed values is biased.
    aggregate = context.space.models[config.model].aggregation if context.target.labels else "mean"
    member = Member(models, evaluator.fit_calibration(raw), aggregate)
    scores = member.calibration(raw)
    rule, loss = evaluator.fit_rule(scores), float(evaluator.compute_losses(scores).sum())
    encoding_seconds = context.encoding_seconds - encoding_start
    trial = Trial(
        number,
        config,
        "complete",
        seconds=time.perf_counter() - start_time,
        loss=loss,
        first_repeat_loss=first_repeat_loss or loss,
        metrics=evaluator.compute_metrics(scores, apply_rule(rule, scores, evaluator.costs)),
        threshold=getattr(rule, "threshold", None),
        cpu_seconds=time.thread_time() - cpu_start_time - encoding_seconds,
        encoding_seconds=encoding_seconds,
        prediction_ns=estimate_prediction_cost(models[-1]),
    )
    return TrialOutcome(trial, scores, pickle.dumps(member, protocol=5))


def run_screening_trial(context: CVContext, number: int, config: TrialConfig) -> TrialOutcome:
    """Fits one model on a sample of one fold. Its `cpu_seconds` are for `config` unreduced."""
    assert context.screening
    start_time, evaluator = time.perf_counter(), context.screening.evaluator
    train, valid = context.encode_screening_rows(config)
    reduced, speedup = context.space.reduce_for_screening(config)
    cpu_start_time = time.thread_time()
    model = context.fit_screening_model(reduced, train)
    cpu_seconds = speedup * (time.thread_time() - cpu_start_time)
    # An under-sampling ensemble has fewer slices on the sample, whose classes are more balanced.
    cpu_seconds *= context.count_refit_estimators(config) / len(model.estimators)
    raw = model(valid.get_model_input(model.input_kind))
    _require_finite(raw)
    scores = evaluator.fit_calibration(raw)(raw)
    loss, seconds = float(evaluator.compute_losses(scores).sum()), time.perf_counter() - start_time
    trial = Trial(number, config, "screened", seconds, loss, cpu_seconds=cpu_seconds)
    return TrialOutcome(replace(trial, prediction_ns=estimate_prediction_cost(model)), scores)


def _require_finite(outputs: Array) -> None:
    if not np.isfinite(outputs).all():
        raise FloatingPointError("the model's outputs are not finite")


def _compute_calibrated_losses(evaluator: Evaluator, raw: Array) -> Array:
    return evaluator.compute_losses(evaluator.fit_calibration(raw)(raw))


def _estimate_pruned_loss(
    context: CVContext, sums: Array, counts: Array, bound: PruningBound
) -> float | None:
    """The projected loss if the rows scored so far show that it exceeds `bound`, else None."""
    rows = np.flatnonzero(counts)
    evaluator = context.evaluator.select_rows(rows)
    if evaluator.effective_size < _MIN_EFFECTIVE_SIZE:
        return None
    best_losses = bound.losses[rows] * context.evaluator.weights.sum() / evaluator.weights.sum()
    differences = _compute_calibrated_losses(evaluator, sums[rows] / counts[rows]) - best_losses
    # The standard error of the summed differences, with a finite population correction.
    unscored_share = 1 - len(rows) / len(bound.losses)
    margin = _PRUNING_Z * differences.std() * np.sqrt(len(rows) * unscored_share)
    if differences.sum() - margin <= bound.slack:
        return None
    return float(bound.losses.sum() + differences.sum())


def predict_splits(context: CVContext, config: TrialConfig) -> list[Array]:
    return [context.fit_split(config, index)[1] for index in range(len(context.folds.splits))]
