"""The metrics of each imbalance strategy on each fold."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from autoimb.execution.executor import Executor, TaskFailure
from autoimb.hyperparameters import TrialConfig
from autoimb.runtime.arrays import Array
from autoimb.runtime.decision.rules import ThresholdRule, WeightedArgmaxRule
from autoimb.runtime.model import apply_rule
from autoimb.search.budget import compute_trial_timeout
from autoimb.trials.context import CVContext
from autoimb.trials.space import SearchSpace
from autoimb.trials.trial import predict_splits

THRESHOLD_STRATEGIES = ("threshold_prior", "threshold_tuned")
NON_RESAMPLING_STRATEGIES = (*THRESHOLD_STRATEGIES, "class_weight")
_NOISE_SCALE = 0.01  # The scale of plain Gaussian noise in the SMOGN paper.


@dataclass(frozen=True)
class StrategyResult:
    """One model under one strategy: its metrics on each fold, or why it failed."""

    model: str
    strategy: str
    fold_metrics: list[dict[str, float]]
    error: str = ""


def _build_config(space: SearchSpace, model: str, strategy: str) -> TrialConfig:
    """Use the conventional setting: fully balanced classes and default hyperparameters."""
    if strategy == "class_weight":
        return space.normalize_config(TrialConfig(model, params={"class_weight": 1.0}))
    config = space.normalize_config(TrialConfig(model, strategy, {"ratio": 1.0}))
    if strategy == "noise":
        return replace(config, params=config.params | {"resampler__noise": _NOISE_SCALE})
    return config


def run_strategies(
    context: CVContext,
    strategies: list[str],
    executor: Executor,
    should_continue: Callable[[], bool],
) -> Iterator[StrategyResult]:
    """The threshold strategies need no fit of their own, so they reuse the scores of "none"."""
    thresholds = [strategy for strategy in strategies if strategy in THRESHOLD_STRATEGIES]
    fitted = [strategy for strategy in strategies if strategy not in thresholds]
    space, timeout = context.space, compute_trial_timeout(context)
    configs = {(model, s): _build_config(space, model, s) for model in space.models for s in fitted}
    results = executor.map_unordered(predict_splits, configs, timeout, should_continue)
    for (model, strategy), outputs in results:
        for name in [strategy, *thresholds] if strategy == "none" else [strategy]:
            if isinstance(outputs, TaskFailure):
                yield StrategyResult(model, name, [], outputs.reason)
            else:
                folds = [_score_fold(context, name, outputs, k) for k in range(len(outputs))]
                yield StrategyResult(model, name, folds)


def _score_fold(
    context: CVContext, strategy: str, outputs: list[Array], index: int
) -> dict[str, float]:
    evaluator = context.evaluator.select_rows(context.get_oof_indices(index))
    scores, rule = outputs[index], evaluator.make_default_rule()
    if strategy == "threshold_prior":
        rows, n_classes = context.folds.splits[index].train, len(context.target.class_names)
        sizes = np.bincount(context.target.y[rows], context.training_weights[rows], n_classes)
        priors = (sizes + 1e-9) / (sizes + 1e-9).sum()
        rule = ThresholdRule(priors[1]) if n_classes == 2 else WeightedArgmaxRule(1 / priors)
    is_tuned = strategy == "threshold_tuned"
    y_pred = _predict_with_tuned_rule(context, outputs, index) if is_tuned else rule(scores)
    metrics = evaluator.compute_metrics(scores, y_pred)
    # The metrics are undefined on a fold with no rare row.
    return metrics if evaluator.effective_size else dict.fromkeys(metrics, np.nan)


def _predict_with_tuned_rule(context: CVContext, outputs: list[Array], index: int) -> Array:
    """Tune the threshold on the repeat's other folds or, with periods, on the earlier ones."""
    first, scores = index - index % context.folds.n_folds, outputs[index]
    end = first + context.folds.n_folds if context.folds.periods is None else index
    if not (tuning_folds := [k for k in range(first, end) if k != index]):
        # With no fold to tune on, maximize the expected F1, which needs no labels.
        return context.evaluator.select_rows(context.get_oof_indices(index)).predict_tuned(scores)
    rows = np.concatenate([context.get_oof_indices(k) for k in tuning_folds])
    evaluator = context.evaluator.select_rows(rows)
    tuning_scores = np.concatenate([outputs[k] for k in tuning_folds])
    calibration = evaluator.fit_calibration(tuning_scores)
    return apply_rule(evaluator.fit_rule(calibration(tuning_scores)), calibration(scores), None)
