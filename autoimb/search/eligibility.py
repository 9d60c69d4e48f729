"""Which trials may be promoted or exported, and which of them the ensemble has."""

from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np

from autoimb.trials.context import CVContext
from autoimb.trials.store import TrialStore
from autoimb.trials.trial import Trial, describe_candidates, rank_trials
from autoimb.validation.ensemble_selection import fit_ensemble_weights
from autoimb.validation.significance import has_lower_loss


def filter_eligible_trials(
    trials: Iterable[Trial], store: TrialStore, context: CVContext
) -> list[Trial]:
    """Excludes the trials with drift features, unless the best has a significantly lower loss.

    Drift features are history features that are nearly equal in all rows of one time, so a few
    periods can favor them by chance.
    """
    first_runs = rank_trials(t for t in store.retained.values() if not t.config.is_rerun)
    best = {t.config.has_drift_features: store.scores[t.number] for t in reversed(first_runs)}
    evaluator, clusters = context.evaluator, context.folds.clusters
    allows_drift = len(best) < 2 or has_lower_loss(best[True], best[False], evaluator, clusters)
    return [trial for trial in trials if allows_drift or not trial.config.has_drift_features]


def make_member_selector(
    context: CVContext, store: TrialStore, use_ensemble: bool
) -> Callable[[], dict[int, float]]:
    """`select_members`, computed again only after another trial has completed."""

    @lru_cache(maxsize=1)
    def select_for_count(completed_count: int) -> dict[int, float]:
        return select_members(context, store, use_ensemble) if store.retained else {}

    return lambda: select_for_count(len(store.scores))


def select_members(context: CVContext, store: TrialStore, use_ensemble: bool) -> dict[int, float]:
    """The members' weights by trial number, in descending order."""
    eligible = filter_eligible_trials(store.retained.values(), store, context)
    trials = rank_trials(eligible, context.evaluator.metric)[: None if use_ensemble else 1]
    scores = [store.scores[trial.number] for trial in trials]
    weights = fit_ensemble_weights(context.evaluator, scores, describe_candidates(trials, context))
    return {trials[i].number: float(weights[i]) for i in np.argsort(-weights) if weights[i]}
