"""The rungs of successive halving, and what each is expected to gain.

A promotion gives a screened configuration a full trial. A rerun repeats a member of the ensemble
with more rows or a larger model, and its parent is the trial that it repeats.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from autoimb.hyperparameters import TrialConfig
from autoimb.runtime.arrays import Array
from autoimb.trials.context import CVContext
from autoimb.trials.store import TrialStore
from autoimb.trials.trial import Trial, describe_candidates, estimate_encoding_seconds
from autoimb.validation.ensemble_selection import average_scores, fit_ensemble_weights

_MIN_SECONDS = 0.02  # The overhead of any trial.
# A second configuration of a model gains mostly by averaging noise, which more rows also reduce.
_REPEATED_MODEL_DISCOUNT = 0.5
# Models gain differently from more rows, so a new one that is this close to the best may still win.
_CLOSE_LOSS_RATIO, _NEW_MODEL_GAIN = 1.04, 0.003
_MIN_RERUN_ROWS = 5000  # On a smaller table, the search space already has enough capacity.
_RUNG_FACTOR = 3  # The ratio of a rerun's time to its parent's, as in Hyperband.
_MIN_RESOURCE_FACTOR = 1.5  # A smaller increase does not justify a rerun.
_TIME_SHARE = 0.85  # The fraction of the remaining time that a rerun and its refit may take.
# A rerun is expected to remove this share of the loss that the last rung removed. A resource's
# first increase removes at least the second fraction, times the trial's R squared.
_GAIN_DECAY, _FIRST_RUNG_GAIN = 0.6, 0.04
_MIN_ROW_GAIN = 0.01  # More rows help even where little can be explained.


@dataclass(frozen=True)
class Rung:
    config: TrialConfig
    gain: float  # The fraction of the ensemble's loss that it is expected to remove.
    seconds: float  # The estimated time of its trial and of its refit.


def iter_promotions(
    context: CVContext, screened: list[Trial], scores: dict[int, Array], started: list[TrialConfig]
) -> Iterator[Rung]:
    """A gain is over the configurations already `started`, or else over the first screened one."""
    assert context.screening
    evaluator, folds = context.screening.evaluator, context.folds
    current = scores[screened[0].number]
    if promoted := [trial for trial in screened if trial.config in started]:
        members = [scores[trial.number] for trial in promoted]
        weights = fit_ensemble_weights(evaluator, members, describe_candidates(promoted, context))
        current = average_scores(weights, members)
    best_loss = min(trial.loss for trial in screened)
    roots = np.sqrt(evaluator.weights)[:, None]
    errors = evaluator.compute_errors(current) * roots
    row_counts = np.array([len(split.train) for split in (*folds.splits, folds.refit_split)])
    row_factors = row_counts / len(context.screening.train)
    for trial in (trial for trial in screened if trial.config not in started):
        step = errors - evaluator.compute_errors(scores[trial.number]) * roots
        slope, curvature = np.vdot(errors, step), np.vdot(step, step) + 1e-30
        share = np.clip(slope / curvature, 0, 1)  # The trial's best weight in the mixture.
        gain = share * (2 * slope - share * curvature) / (np.vdot(errors, errors) + 1e-30)
        if any(other.config.model == trial.config.model for other in promoted):
            gain *= _REPEATED_MODEL_DISCOUNT
        elif trial.loss <= _CLOSE_LOSS_RATIO * best_loss:
            gain += _NEW_MODEL_GAIN
        time_factor = (row_factors ** context.space.models[trial.config.model].time_exponent).sum()
        yield Rung(trial.config, float(gain), trial.cpu_seconds * time_factor + _MIN_SECONDS)


def iter_reruns(
    context: CVContext,
    store: TrialStore,
    weights: dict[int, float],
    started: list[TrialConfig],
    remaining_seconds: float,
) -> Iterator[Rung]:
    """The next rerun of each member, given the ensemble's `weights` by trial number."""
    if len(context.rows) < _MIN_RERUN_ROWS:
        return
    folds, evaluator, trials = context.folds, context.evaluator, store.trials
    refit_share = folds.refit_share
    constant_loss = evaluator.compute_losses(evaluator.make_constant_scores()).sum()
    for trial in (trial for trial in trials if trial.number in weights):
        if [c for c in started if _has_same_hyperparameters(c, trial.config)][-1] != trial.config:
            continue  # It has been rerun.
        is_sampled = trial.config.growth < 1 and len(folds.refit_split.extra_train) > 0
        # More rows are encoded again, and so are those of any refit.
        encoding_seconds = estimate_encoding_seconds(trial, trials) * (is_sampled + refit_share)
        seconds = trial.cpu_seconds * (1 + refit_share) + encoding_seconds + _MIN_SECONDS
        max_factor = _TIME_SHARE * remaining_seconds / seconds
        # If there is no time for two more rungs, a model that has proved to gain takes it all.
        is_last = trial.config.is_rerun and max_factor < _RUNG_FACTOR * (_RUNG_FACTOR + 1)
        factor = max_factor if is_last else min(max_factor, _RUNG_FACTOR)
        if not (config := _scale_resources(context, trial.config, factor)):
            continue
        gain = _GAIN_DECAY * _compute_last_gain(trial, store, context)
        if config.growth > trial.config.growth:
            gain = max(gain, _MIN_ROW_GAIN)
        if config.growth > trial.config.growth == 0 or config.capacity > trial.config.capacity == 1:
            gain = max(gain, _FIRST_RUNG_GAIN * (1 - trial.loss / constant_loss))
        yield Rung(config, weights[trial.number] * gain, seconds * factor)


def _has_same_hyperparameters(first: TrialConfig, second: TrialConfig) -> bool:
    """Whether they are equal apart from `growth` and `capacity`."""
    return replace(first, growth=second.growth, capacity=second.capacity) == second


def _compute_last_gain(trial: Trial, store: TrialStore, context: CVContext) -> float:
    """The fraction of the last rung's loss that `trial` removed; 0 if there was none."""
    earlier = [t for t in store.trials if _has_same_hyperparameters(t.config, trial.config)]
    if losses := [t.loss for t in earlier if t.number < trial.number and t.state == "complete"]:
        return 1 - trial.loss / (min(losses) + 1e-30)
    if context.screening and (losses := [t.loss for t in earlier if t.state == "screened"]):
        scores = store.scores[trial.number][context.screening.oof_indices]
        return 1 - context.screening.evaluator.compute_losses(scores).sum() / (losses[0] + 1e-30)
    return 0.0


def _scale_resources(context: CVContext, config: TrialConfig, factor: float) -> TrialConfig | None:
    """Scales the work by up to `factor`: first the rows, if it ran on a sample, then capacity."""
    entry, split = context.space.models[config.model], context.folds.splits[-1]
    rows, all_rows = len(split.get_train_rows(config.growth)), len(split.get_train_rows(1))
    row_factor = min(factor, all_rows / rows) if entry.benefits_from_more_rows else 1
    if factor < 1 or (factor < _MIN_RESOURCE_FACTOR and row_factor < all_rows / rows):
        return None
    capacity_factor = 1.0
    if entry.scale_capacity:
        capacity_factor = min(factor / row_factor, entry.max_capacity / config.capacity)
    if capacity_factor < _MIN_RESOURCE_FACTOR:
        capacity_factor = 1.0
    if row_factor <= 1 and capacity_factor == 1:
        return None
    growth = (rows * row_factor - len(split.train)) / max(1, len(split.extra_train))
    capacity = config.capacity * capacity_factor
    return replace(config, growth=round(growth, 4), capacity=round(capacity, 2), is_core=False)
