"""Reference scores: a default XGBoost, and ablations of leaky columns and monotone constraints."""

import time
from dataclasses import replace
from functools import partial

import numpy as np
import xgboost

from autoimb.dataset.blocks import FeatureBlocks
from autoimb.dataset.dataset import Dataset
from autoimb.metrics.registry import METRICS
from autoimb.models.boosting import build_xgboost_params
from autoimb.options import Options
from autoimb.results import BaselineScores, ReferenceScores
from autoimb.runtime.arrays import Array
from autoimb.search.loop import ReferenceTask
from autoimb.search.portfolio import build_portfolio
from autoimb.trials.context import CVContext
from autoimb.trials.space import SearchSpace, make_space
from autoimb.trials.trial import describe_candidates, run_trial
from autoimb.validation.bootstrap import bootstrap_intervals, choose_bootstrap_rounds
from autoimb.validation.ensemble_selection import average_scores, fit_ensemble_weights
from autoimb.validation.evaluators import Estimates, Outputs, RegressionEvaluator
from autoimb.validation.out_of_fold import OutOfFoldValidation

_BOOSTING_ROUNDS = 100  # As in XGBClassifier. Every other setting is the library's default.
_TIMED_ROUNDS = 5  # The total time is projected from this many rounds.
# The baseline's timeout is this share of the search's time, with this minimum.
_BASELINE_TIME_SHARE, _MIN_BASELINE_SECONDS = 0.15, 1
_ABLATION_TRIALS = 2  # Only the first portfolio entries, which keeps the leakage ablation quick.
_UNCONSTRAINED_TRIALS = 3  # Enough to include a model that supports no monotone constraint.
_BOOTSTRAP_SCALE = 0.3  # These intervals need less precision than the final model's.


def build_reference_tasks(
    data: Dataset, context: CVContext, options: Options, seconds: float
) -> dict[str, ReferenceTask]:
    """Return the tasks to run beside the trials of a search that lasts `seconds`."""
    tasks: dict[str, ReferenceTask] = {}
    is_suspect = data.schema.compute_feature_mask(data.leakage_warnings)
    if is_suspect.any() and not is_suspect.all():
        blocks = data.blocks.drop_features(is_suspect)
        tasks["without_suspects"] = predict_portfolio_oof, (blocks, context.space, _ABLATION_TRIALS)
    if data.monotone:
        blocks = data.blocks.drop_constraints()
        space = make_space(data.target, replace(options, increasing=(), decreasing=()), blocks)
        tasks["unconstrained"] = predict_portfolio_oof, (blocks, space, _UNCONSTRAINED_TRIALS)
    timeout = max(seconds * _BASELINE_TIME_SHARE, _MIN_BASELINE_SECONDS)
    return tasks | {"baseline": (predict_baseline_oof, (timeout,))}


def score_references(
    outputs: dict[str, Array], data: Dataset, validation: OutOfFoldValidation
) -> ReferenceScores:
    """`outputs` holds the out-of-fold scores of the reference tasks that finished."""
    evaluator = validation.reported_evaluator
    clusters = np.unique(validation.clusters[validation.is_reported], return_inverse=True)[1]
    estimates: dict[str, Estimates] = {}
    for name, raw in outputs.items():
        tuned = compute_tuned_outputs(raw, validation, adjust_tails=name != "baseline")
        rounds = choose_bootstrap_rounds(tuned[0], _BOOTSTRAP_SCALE)
        estimates[name] = bootstrap_intervals(evaluator, tuned, clusters, rounds)
    scores = {name: metrics[evaluator.metric.name] for name, metrics in estimates.items()}
    if data.leakage_warnings and data.schema.compute_feature_mask(data.leakage_warnings).all():
        value = evaluator.score_dummy_baseline()["value"]
        scores["without_suspects"] = {"value": value, "low": value, "high": value}
    baseline: BaselineScores | None = None
    if estimate := scores.get("baseline"):
        baseline = {
            "value": estimate["value"],
            "low": estimate["low"],
            "high": estimate["high"],
            "model": "xgboost",
            "resampler": "none",
            "tuned": bool(data.target.labels) or evaluator.metric.name == "rare_f1",
            "metrics": {name: score["value"] for name, score in estimates["baseline"].items()},
        }
    return {
        "baseline": baseline,
        "without_suspects": scores.get("without_suspects"),
        "unconstrained": scores.get("unconstrained"),
    }


def compute_tuned_outputs(
    raw: Array, validation: OutOfFoldValidation, adjust_tails: bool = True
) -> Outputs:
    """Return the reported rows' scores (calibrated for a classifier) and tuned predictions."""
    evaluator, rows = validation.reported_evaluator, validation.is_reported
    if isinstance(evaluator, RegressionEvaluator):
        evaluator = evaluator if adjust_tails else replace(evaluator, metric=METRICS["rmse"])
        return raw[rows], evaluator.predict_tuned(raw[rows])
    scores = validation.calibrate_scores(raw)[1][rows]
    candidates = [evaluator.predict_tuned(scores)]
    if raw.shape[1] > 1:  # With very small classes, the uncalibrated argmax may score higher.
        candidates.append(raw[rows].argmax(axis=1))
    return scores, max(candidates, key=partial(evaluator.compute_signed_score, scores))


class _TimeoutCallback(xgboost.callback.TrainingCallback):
    """Raises TimeoutError once the first rounds show that all would exceed `timeout_seconds`."""

    def __init__(self, timeout_seconds: float) -> None:
        self.timeout_seconds = timeout_seconds

    def after_iteration(self, model: xgboost.Booster, epoch: int, evals_log: object) -> bool:
        if epoch == 0:  # Not timed, since this round also bins the data.
            self.start_time = time.process_time()
        elif epoch == _TIMED_ROUNDS:
            # Later trees are smaller, so a round takes about half as long as these.
            projected = (time.process_time() - self.start_time) / epoch * _BOOSTING_ROUNDS / 2
            if projected > self.timeout_seconds:
                raise TimeoutError("the projected fit time exceeds the baseline's timeout")
        return False


def predict_baseline_oof(context: CVContext, timeout_seconds: float) -> Array:
    """Cross-validate XGBoost on the raw numbers and categories, without history features."""
    target, folds, blocks = context.target, context.folds, context.blocks
    params = build_xgboost_params(len(target.class_names))
    features = np.setdiff1d(np.union1d(blocks.numbers, blocks.categories), blocks.history)
    types = ["c" if count else "q" for count in blocks.level_counts[features]]
    make_dmatrix = partial(xgboost.DMatrix, feature_types=types, enable_categorical=True, nthread=1)
    weights = context.row_weights * folds.sampling_weights  # Makes the subsample representative.
    scores = np.zeros_like(context.evaluator.make_constant_scores())
    for index, split in enumerate(folds.splits[: folds.n_folds]):
        train = make_dmatrix(context.rows.matrix[np.ix_(split.train, features)])
        train.set_info(label=target.y[split.train], weight=weights[split.train])
        callbacks = [] if index else [_TimeoutCallback(timeout_seconds / folds.n_folds)]
        booster = xgboost.train(params, train, _BOOSTING_ROUNDS, callbacks=callbacks)
        outputs = booster.predict(make_dmatrix(context.rows.matrix[np.ix_(split.valid, features)]))
        scores[context.get_oof_indices(index)] = outputs.reshape(len(split.valid), -1)
    return scores


def predict_portfolio_oof(
    context: CVContext, blocks: FeatureBlocks, space: SearchSpace, n_trials: int
) -> Array:
    """Cross-validate an ensemble of the first `n_trials` portfolio entries."""
    ablated = replace(context, blocks=blocks, space=space)
    configs = build_portfolio(space, context.target, blocks)[:n_trials]
    outcomes = [run_trial(ablated, 0, config, None) for config in configs]
    scores = [outcome.scores for outcome in outcomes if outcome.scores is not None]
    candidates = describe_candidates([outcome.trial for outcome in outcomes], context)
    return average_scores(fit_ensemble_weights(context.evaluator, scores, candidates), scores)
