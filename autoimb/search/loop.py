"""Submits trials to the executor until a stop condition is met."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from autoimb.execution.executor import Executor, Task, TaskFailure
from autoimb.runtime.arrays import Array
from autoimb.search import budget
from autoimb.search.scheduler import Scheduler
from autoimb.search.study import Proposal, TrialProposer
from autoimb.trials.context import CVContext
from autoimb.trials.store import TrialStore
from autoimb.trials.trial import Trial, TrialOutcome, run_screening_trial, run_trial

# With no time budget, trial i is proposed from the results up to trial i - MAX_PENDING_TRIALS, so
# that the search does not depend on the order in which workers finish.
MAX_PENDING_TRIALS = 8
_MAX_INITIAL_FAILURES = 20  # The search is aborted after these, if no trial has succeeded.
# After the first complete trial, the timeout is capped at the budget divided by _TIMEOUT_DIVISOR,
# so that one trial cannot exhaust it. The cap is at least _MIN_TIMEOUT_SECONDS, and at least
# _TIMEOUT_FACTOR times that first trial's duration.
_TIMEOUT_DIVISOR, _MIN_TIMEOUT_SECONDS, _TIMEOUT_FACTOR = 3, 5, 4
_TRIALS_BEFORE_REFERENCES = 2  # So that a short budget yields a model before any baseline.
type ReferenceTask = Task  # Returns the out-of-fold scores of a baseline or an ablation.


@dataclass
class SearchLoop:
    context: CVContext
    proposer: TrialProposer
    store: TrialStore
    executor: Executor
    reference_tasks: dict[str, ReferenceTask]
    get_members: Callable[[], dict[int, float]]
    max_trials: int | None
    get_remaining_seconds: Callable[[], float] | None  # None if there is no time budget.
    is_interrupted: Callable[[], bool]
    on_trial: Callable[[Trial], None]
    on_wait: Callable[[], None]

    def __post_init__(self) -> None:
        trials, finished = self.store.trials, self.store.reference_scores
        self._running_trials: dict[int, Proposal] = {}
        self._unreported: dict[int, tuple[Trial, Array | None]] = {}  # Not yet sent to `proposer`.
        # Screening would spend a fixed number of trials on models that cannot be exported.
        is_screening = bool(
            self.context.screening and self.get_remaining_seconds and not self.max_trials
        )
        self._scheduler = Scheduler(
            self.context, self.proposer, self.store, self.get_members, is_screening
        )
        self._full_trial_count = sum(trial.state != "screened" for trial in trials)
        self._next_number = max((trial.number + 1 for trial in trials), default=0)
        self._next_report_number, self._n_resumed = self._next_number, len(trials)
        self._pending_references = [name for name in self.reference_tasks if name not in finished]

    def run_trials(self) -> str:
        """Returns the stop reason: trials, time, stale, interrupted, failing or disconnected.

        "stale" means that the loss has converged, and "failing" that no trial has succeeded.
        """
        self.proposer.restore_trials(self.store.trials, self.store.scores)
        self._total_seconds = self.get_remaining_seconds() if self.get_remaining_seconds else np.inf
        try:
            while not (reason := self._find_stop_reason()):
                self._submit_tasks()
                self.on_wait()
                for key, result in self.executor.collect_results():
                    self._record_result(key, result)
        except ConnectionError:
            reason = "disconnected"
        self.executor.cancel_all()
        for number in sorted(self._unreported):
            self.proposer.report_trial(*self._unreported[number])
        self.proposer.prune_running_trials()
        return reason

    def _find_stop_reason(self) -> str | None:
        trials = self.store.trials
        if self.is_interrupted():
            return "interrupted"
        if self._is_at_max_trials and not (self._pending_references or self.executor.running_tasks):
            return "trials"
        if not self.store.retained:  # Continues past the time budget, to export at least one model.
            failure_count = sum(trial.state != "screened" for trial in trials[self._n_resumed :])
            return "failing" if failure_count >= _MAX_INITIAL_FAILURES else None
        if self.get_remaining_seconds and self.get_remaining_seconds() <= 0:
            return "time"
        is_sampled = len(self.context.folds.refit_split.extra_train) > 0
        is_rerunning = any(proposal.config.is_rerun for proposal in self._running_trials.values())
        if self.max_trials is not None or is_sampled or is_rerunning:
            return None
        return "stale" if budget.has_converged(trials, self._n_resumed) else None

    @property
    def _is_at_max_trials(self) -> bool:
        n_started = len(self.store.trials) + len(self._running_trials)
        return self.max_trials is not None and n_started >= self.max_trials

    def _submit_tasks(self) -> None:
        while self.executor.has_idle_worker:
            may_start = (
                self._full_trial_count >= _TRIALS_BEFORE_REFERENCES or self._is_at_max_trials
            )
            if self._pending_references and may_start:
                name = self._pending_references.pop(0)
                work, arguments = self.reference_tasks[name]
                self.executor.submit_task(name, self._compute_timeout(), work, *arguments)
            elif not self._is_at_max_trials and (proposal := self._propose_trial()):
                self._submit_trial(proposal)
            else:
                return

    def _submit_trial(self, proposal: Proposal) -> None:
        number, config, timeout = proposal.number, proposal.config, self._compute_timeout()
        if proposal.is_screening:
            self.executor.submit_task(number, timeout, run_screening_trial, number, config)
        else:
            if config.is_rerun:  # The scheduler has checked that it fits in the time.
                timeout = np.inf
            elif self._scheduler.is_screening:  # Likewise, but it may be the only model.
                timeout = budget.compute_trial_timeout(self.context)
            self.executor.submit_task(number, timeout, run_trial, number, config, proposal.bound)
            self._full_trial_count += 1
        self._running_trials[number] = proposal
        self._next_number = number + 1

    def _compute_timeout(self) -> float:
        timeout = budget.compute_trial_timeout(self.context)
        if not self.store.retained:
            return timeout
        first = next(trial for trial in self.store.trials if trial.state == "complete")
        min_timeout = max(_MIN_TIMEOUT_SECONDS, _TIMEOUT_FACTOR * first.seconds)
        return min(timeout, max(min_timeout, self._total_seconds / _TIMEOUT_DIVISOR))

    def _propose_trial(self) -> Proposal | None:
        """None while an earlier trial's result must be awaited."""
        if not self.get_remaining_seconds:
            while self._next_report_number <= self._next_number - MAX_PENDING_TRIALS:
                if self._next_report_number not in self._unreported:
                    return None
                self.proposer.report_trial(*self._unreported.pop(self._next_report_number))
                self._next_report_number += 1
            return self.proposer.propose_trial()
        running = list(self._running_trials.values())
        seconds = self.get_remaining_seconds(), self._total_seconds
        return self._scheduler.propose_trial(running, *seconds, max(1, self.executor.n_workers))

    def _record_result(self, key: int | str, result: TrialOutcome | TaskFailure | Array) -> None:
        if isinstance(key, str):
            if isinstance(result, np.ndarray):
                self.store.add_reference(key, result)
            return
        proposal = self._running_trials.pop(key)
        if isinstance(result, TaskFailure):
            seconds = result.seconds
            has_hung = seconds > budget.compute_trial_timeout(self.context)
            state = "stopped" if result.timed_out and not has_hung else "failed"
            result = TrialOutcome(Trial(key, proposal.config, state, seconds, error=result.reason))
        assert isinstance(result, TrialOutcome)
        self.store.add_outcome(result)
        if not self.get_remaining_seconds:
            self._unreported[key] = result.trial, result.scores
        else:
            self.proposer.report_trial(result.trial, result.scores)
        self.on_trial(result.trial)
