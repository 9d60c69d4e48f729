"""Refitting each selected trial once on all rows, to replace its fold models.

A refit, like a validation fold, predicts with one model per ensemble member. That is about five
times as fast as averaging the fold models, and no less accurate (docs/benchmarks.md).
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from autoimb.ensemble.alignment import REFERENCE_SCORE_COUNT, make_uncalibrated_ensemble
from autoimb.execution.executor import Executor, TaskFailure
from autoimb.hyperparameters import TrialConfig
from autoimb.options import Options
from autoimb.runtime.arrays import Array
from autoimb.runtime.predictors.ensemble import FoldModel, Member
from autoimb.search.budget import compute_trial_timeout
from autoimb.trials.context import ALL_ROWS, CVContext
from autoimb.trials.store import TrialStore
from autoimb.trials.trial import estimate_encoding_seconds
from autoimb.utils.sampling import undersample_majority_strata
from autoimb.validation.significance import has_lower_loss

_COMPARISON_ROWS = 3000  # The sample size for comparing a refit with the fold models.
_TIME_MARGIN = 1.1  # Fit time grows somewhat faster than the number of rows.
_TIMEOUT_FACTOR = 10  # Times the trial timeout, since a refit may have far more rows.
_MAX_LOSS_RATIO = 1.1  # A refit is degraded above this ratio of training to out-of-fold loss.


def estimate_refit_seconds(
    context: CVContext, store: TrialStore, members: Iterable[int], n_workers: int
) -> float:
    """Include the alignment of the scores, and assume one core for each worker."""
    folds = context.folds
    trials = [store.retained[number] for number in members]
    seconds = [trial.cpu_seconds for trial in trials]
    # Members share their encoding, unless they have different rows or run on different workers.
    encodings = {t.config.growth: estimate_encoding_seconds(t, store.trials) for t in trials}
    fit_seconds = max(sum(seconds) / n_workers, *seconds) + sum(encodings.values())
    scored_rows = min(REFERENCE_SCORE_COUNT, len(folds.refit_split.train) * len(folds.splits))
    nanoseconds = scored_rows * sum(trial.prediction_ns for trial in trials)
    return _TIME_MARGIN * folds.refit_share * fit_seconds + nanoseconds / 1e9


def refit_members(
    numbers: Iterable[int],
    context: CVContext,
    store: TrialStore,
    executor: Executor,
    options: Options,
    should_continue: Callable[[], bool],
    fitted: Mapping[int, FoldModel] | None = None,
) -> tuple[list[Member], bool]:
    """Return the members to export, and whether every refit finished.

    A member keeps its fold models if its refit fails, times out or is degraded. `fitted` has the
    results of `fit_on_all_rows`, if the caller has run it for every member.
    """
    members = {number: store.load_member(number) for number in numbers}
    slowest_first = sorted(members, key=lambda number: -store.retained[number].seconds)
    configs = {number: store.retained[number].config for number in slowest_first}
    folds, timeout = context.folds, _TIMEOUT_FACTOR * compute_trial_timeout(context)
    # With forward folds, the fold models lack the latest rows, so they cannot replace a refit.
    has_fallback = options.uses_ensemble and len(folds.oof_rows) == len(folds.refit_split.train)
    finished_count = 0
    with suppress(ConnectionError):
        results = (
            fitted.items()
            if fitted
            else executor.map_unordered(fit_on_all_rows, configs, timeout, should_continue)
        )
        for number, model in results:
            if not isinstance(model, TaskFailure):
                finished_count += 1
                member = replace(members[number], folds=[model])
                if not (has_fallback and is_refit_degraded(member, store.scores[number], context)):
                    members[number] = member
    return list(members.values()), finished_count == len(members)


def fit_on_all_rows(context: CVContext, config: TrialConfig) -> FoldModel:
    return context.fit_split(config, ALL_ROWS)[0]


def is_refit_degraded(member: Member, oof_scores: Array, context: CVContext) -> bool:
    """Whether `member`'s training loss is significantly above the loss of `oof_scores`.

    That happens if its optimizer has diverged, or if the trial's calibration does not fit it.
    """
    folds, rng = context.folds, np.random.default_rng(0)
    strata = context.target.strata[folds.oof_rows]
    rows, counts = undersample_majority_strata(strata, _COMPARISON_ROWS, rng)
    scores = make_uncalibrated_ensemble([member], [1.0])(context.rows[folds.oof_rows[rows]])
    if not np.isfinite(scores).all():
        return True
    evaluator, oof = context.evaluator.select_rows(rows, counts), oof_scores[rows]
    loss, oof_loss = (evaluator.compute_losses(values).sum() for values in (scores, oof))
    clusters = np.unique(folds.clusters[rows], return_inverse=True)[1]
    return loss > _MAX_LOSS_RATIO * oof_loss and has_lower_loss(oof, scores, evaluator, clusters)
