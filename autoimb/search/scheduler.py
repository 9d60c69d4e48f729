"""What to run next under a time budget: a new configuration, or the rung that gains most."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from autoimb.hyperparameters import TrialConfig
from autoimb.search.eligibility import filter_eligible_trials
from autoimb.search.promotion import Rung, iter_promotions, iter_reruns
from autoimb.search.study import Proposal, TrialProposer
from autoimb.trials.context import CVContext
from autoimb.trials.store import TrialStore

# Screening takes this share of the search's time before the first promotion.
_INITIAL_SCREENING_SHARE = 0.12
# It may then take this share of the time elapsed until it has had this many trials, which cover
# the portfolio, and the last share afterward, since TPE's proposals seldom beat the portfolio.
_EARLY_SCREENING_SHARE, _EARLY_SCREENING_TRIALS, _LATE_SCREENING_SHARE = 0.5, 32, 0.1
_MAX_INITIAL_SCREENING_SECONDS = 4  # So that a long search also has a good model early.
_URGENT_TIME_SHARE = 0.25  # A promotion that needs more of the remaining time precedes screening.
_MIN_TRIALS_BEFORE_RERUNS = 8  # Without screening, so that the main families have had a trial.
_MIN_GAIN = 0.002  # The fraction of the ensemble's loss that a rung must be expected to remove.
_TIME_PENALTY = 0.3  # The share of its gain that a rung is charged for using all remaining time.
# With fewer independent rare rows than half of this, screening is too noisy to reject the core.
_MIN_EFFECTIVE_SIZE_TO_REJECT_CORE = 400


@dataclass
class Scheduler:
    """Without `is_screening`, every new configuration gets a full trial."""

    context: CVContext
    proposer: TrialProposer
    store: TrialStore
    get_members: Callable[[], dict[int, float]]  # The ensemble's weights by trial number.
    is_screening: bool

    def propose_trial(
        self, running: list[Proposal], remaining_seconds: float, total_seconds: float, workers: int
    ) -> Proposal:
        in_progress = [proposal.config for proposal in running if not proposal.is_screening]
        started = [t.config for t in self.store.trials if t.state != "screened"] + in_progress
        if self.is_screening:
            needs_model = not (self.store.retained or in_progress)
            rung = self._choose_rung(
                started, needs_model, remaining_seconds, total_seconds, workers
            )
        elif len(self.store.trials) >= _MIN_TRIALS_BEFORE_RERUNS:
            rung = self._choose_rerun(started, remaining_seconds)
        else:
            rung = None
        if rung:
            return self.proposer.propose_trial(rung.config)
        return self.proposer.propose_trial(is_screening=self.is_screening)

    def _choose_rung(
        self,
        started: list[TrialConfig],
        needs_model: bool,
        remaining: float,
        total: float,
        workers: int,
    ) -> Rung | None:
        """None if another configuration should be screened instead."""
        store, context = self.store, self.context
        screened = [trial for trial in store.trials if trial.state == "screened"]
        spent_seconds = sum(trial.seconds for trial in screened) / workers
        initial_seconds = min(_INITIAL_SCREENING_SHARE * total, _MAX_INITIAL_SCREENING_SECONDS)
        eligible = filter_eligible_trials(screened, store, context)
        if not eligible or spent_seconds < initial_seconds:
            return None
        promotions = list(iter_promotions(context, eligible, store.screening_scores, started))
        promotion = _choose_best_rung(promotions, remaining)
        if needs_model and promotions:  # Even if it overruns the budget. The first is the fastest.
            return promotion or promotions[0]
        is_early = len(screened) < _EARLY_SCREENING_TRIALS
        share = _EARLY_SCREENING_SHARE if is_early else _LATE_SCREENING_SHARE
        if spent_seconds < initial_seconds + share * (total - remaining):
            is_urgent = promotion and promotion.seconds > _URGENT_TIME_SHARE * remaining
            return promotion if is_urgent else None
        # A promotion and a rerun add to each other's gain, so their order is by gain per second.
        if rungs := list(filter(None, [promotion, self._choose_rerun(started, remaining)])):
            return max(rungs, key=lambda rung: rung.gain / rung.seconds)
        if context.evaluator.effective_size < _MIN_EFFECTIVE_SIZE_TO_REJECT_CORE:
            return next((r for r in promotions if r.config.is_core and r.seconds < remaining), None)
        return None

    def _choose_rerun(self, started: list[TrialConfig], remaining: float) -> Rung | None:
        reruns = iter_reruns(self.context, self.store, self.get_members(), started, remaining)
        return _choose_best_rung(reruns, remaining)


def _choose_best_rung(rungs: Iterable[Rung], remaining_seconds: float) -> Rung | None:
    """Mostly by gain: by gain per second, a cheap model would always displace the best one."""
    useful = (r for r in rungs if r.gain >= _MIN_GAIN and r.seconds < remaining_seconds)
    return max(
        useful,
        key=lambda r: r.gain * (1 - _TIME_PENALTY * r.seconds / remaining_seconds),
        default=None,
    )
