"""A fit from end to end: folds, search, ensemble selection, estimate and export."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from functools import lru_cache, partial

import optuna

from autoimb.commands.shared.fit_session import FitCallback, FitRequest, FitResult, FitSession
from autoimb.commands.shared.metric_choice import resolve_fit_metric
from autoimb.commands.shared.publishing import publish_results
from autoimb.dataset.dataset import Dataset
from autoimb.diagnostics import Diagnostic
from autoimb.ensemble.final_model import FinalModel, build_final_model
from autoimb.ensemble.refit import estimate_refit_seconds, fit_on_all_rows, refit_members
from autoimb.errors import NoModelError
from autoimb.execution.executor import TaskFailure
from autoimb.execution.factory import make_executor
from autoimb.hyperparameters import TrialConfig
from autoimb.inspection.baselines import build_reference_tasks
from autoimb.persistence import run_state
from autoimb.persistence.run_directory import create_run_directory
from autoimb.reporting import summary as summaries
from autoimb.runtime.predictors.ensemble import FoldModel
from autoimb.search.budget import (
    SearchPlan,
    compute_trial_timeout,
    estimate_finalize_seconds,
    plan_search,
)
from autoimb.search.eligibility import make_member_selector
from autoimb.search.loop import SearchLoop
from autoimb.search.portfolio import build_portfolio
from autoimb.search.study import Proposal, TrialProposer
from autoimb.tracking import records
from autoimb.tracking.events import RunEnd
from autoimb.tracking.tracker import Tracker
from autoimb.trials.context import CVContext, make_context
from autoimb.trials.store import TrialStore
from autoimb.trials.trial import Trial, TrialOutcome, run_trial
from autoimb.utils.global_settings import limit_blas_threads

logger = logging.getLogger(__name__)

# For these metrics the study minimizes the loss alone: they correlate with the squared error, and
# are too noisy or too similar to it to add information.
_LOSS_ONLY_METRICS = ("f1", "rare_f1", "rmse", "brier")
# The refit's timeout is this multiple of its estimated time, plus these seconds.
_REFIT_TIMEOUT_FACTOR, _REFIT_TIMEOUT_SECONDS = 4, 5
_MEMBER_TIMEOUT_FACTOR = 10  # Times a trial's, since a member may have had more resources.
_MAX_LISTED_ERRORS = 3  # The most frequent ones, if every trial has failed.


def run_fit(data: Dataset, request: FitRequest, callback: FitCallback) -> FitResult:
    """Validates everything before it writes anything."""
    options, name, fixed = request.options, request.run_name, request.members
    metric = resolve_fit_metric(data.target, options)
    if state := request.resume and run_state.read_state(request.out):
        run_state.require_same_run(state, data.fingerprint, options.to_json())
    else:
        new_plan = asdict(plan_search(data, fixed.time_budget if fixed else request.budget.seconds))
        state = run_state.create_state(data.fingerprint, options.to_json(), new_plan)
    plan = SearchPlan(**state["plan"])
    folds = plan.make_folds(data, options)
    context = make_context(data, folds, options, metric, None if fixed else plan.screening_rows)
    configs = list(map(context.space.restore_config, fixed.configs)) if fixed else []
    setup = summaries.build_setup(data, folds, options, metric.name, request.format_parameter)
    parent = records.build_parent_run(state["id"], f"{name}: {data.target.name}", setup)

    with limit_blas_threads(), make_executor(context, request.budget) as executor:
        resumed_directory = request.out if request.resume else None
        directory = resumed_directory or create_run_directory(request.out, name)
        with (
            run_state.lock_state_directory(directory, state) as state_directory,
            Tracker(request.tracking, parent, bool(request.registered_name)) as tracker,
        ):
            store = TrialStore(state_directory, metric)
            get_members = make_member_selector(context, store, options.uses_ensemble)
            if fixed:
                get_members = dict(enumerate(config["weight"] for config in fixed.configs)).copy
            session = FitSession(
                request, data, context, store, executor, tracker, directory, get_members
            )
            callback.on_start(setup, summaries.collect_diagnostics(data))
            logger.info("Searching on %d rows for the best %s", len(data.target.y), metric.name)
            study, stop_reason = (
                _run_members(session, configs, callback)
                if fixed
                else _run_search(session, callback)
            )
            logger.info("The search ended (%s) after %d trials", stop_reason, len(store.trials))
            final = _fit_final_model(session, stop_reason)
            logger.info("Exporting the model")
            return publish_results(session, setup, final, study, stop_reason)


def _report_trial(session: FitSession, callback: FitCallback, trial: Trial) -> None:
    label = f"Trial {trial.number} ({trial.config.model}, {trial.config.resampler})"
    score = trial.metrics.get(session.context.evaluator.metric.name, math.nan)
    details = trial.state, trial.seconds, trial.loss, score
    logger.info("%s: %s in %.1f s, loss %.4g, score %.4g", label, *details)
    if trial.error:
        logger.debug("%s failed: %s", label, trial.error)
    session.tracker.log_event(records.build_child_run(trial, session.context.target.task))
    callback.on_trial(trial)


def _run_members(
    session: FitSession, configs: list[TrialConfig], callback: FitCallback
) -> tuple[optuna.Study, str]:
    """Cross-validates a refit's members, and fits each on all rows. Raises if one fails."""
    context = session.context
    proposer = TrialProposer(context.space, [], context.evaluator, context.seed, False)
    proposals = [proposer.propose_trial(config) for config in configs]
    # One member often takes most of the time, so its two tasks start first, side by side.
    proposals.sort(key=lambda p: (p.config.capacity, p.config.growth), reverse=True)
    tasks: dict[tuple[int, bool], Proposal | TrialConfig] = {
        (p.number, is_final): p.config if is_final else p
        for p in proposals
        for is_final in (False, True)
    }
    timeout = _MEMBER_TIMEOUT_FACTOR * compute_trial_timeout(context)

    def should_continue() -> bool:
        callback.on_wait()
        return not callback.is_interrupted()

    for (index, _), outcome in session.executor.map_unordered(
        _run_member, tasks, timeout, should_continue
    ):
        if isinstance(outcome, TaskFailure):
            session.tracker.finish_run(RunEnd(failed=True))
            message = t"The member {configs[index].model} failed on these rows: {outcome.reason}"
            raise NoModelError("member_failed", message, "Run fit to search again.")
        if isinstance(outcome, FoldModel):
            session.fitted[index] = outcome
            continue
        session.store.add_outcome(outcome)
        proposer.report_trial(outcome.trial, outcome.scores)
        _report_trial(session, callback, outcome.trial)
    if len(session.store.trials) + len(session.fitted) < len(tasks):
        session.tracker.finish_run(RunEnd(failed=True))
        raise NoModelError("search_stopped", "The refit was interrupted, so there is no model.")
    return proposer.study, "refit"


def _run_member(context: CVContext, task: Proposal | TrialConfig) -> TrialOutcome | FoldModel:
    if isinstance(task, TrialConfig):
        return fit_on_all_rows(context, task)
    return run_trial(context, task.number, task.config, None)


def _run_search(session: FitSession, callback: FitCallback) -> tuple[optuna.Study, str]:
    """The study, and the reason why it stopped."""
    options, context, store = session.request.options, session.context, session.store
    space, evaluator = context.space, context.evaluator

    on_trial = partial(_report_trial, session, callback)
    for trial in store.trials:  # Those of a resumed run.
        on_trial(trial)
    timer = _make_search_timer(session)
    proposer = TrialProposer(
        space,
        build_portfolio(space, context.target, context.blocks, fastest_first=timer is not None),
        evaluator,
        seed=options.seed + len(store.trials),
        scale_by_metric=bool(options.constraints.metric)
        or evaluator.metric.name not in _LOSS_ONLY_METRICS,
    )
    search = SearchLoop(
        context,
        proposer,
        store,
        session.executor,
        build_reference_tasks(session.data, context, options, timer() if timer else math.inf),
        get_members=session.get_members,
        max_trials=session.request.budget.trials,
        get_remaining_seconds=timer,
        is_interrupted=callback.is_interrupted,
        on_trial=on_trial,
        on_wait=callback.on_wait,
    )
    return proposer.study, search.run_trials()


def _make_search_timer(session: FitSession) -> Callable[[], float] | None:
    """A function for the remaining search time, which reserves time to refit and export."""
    request, context, store = session.request, session.context, session.store
    if request.budget.seconds is None:
        return None
    test_row_count = request.test_set.row_count if request.test_set else 0
    export_seconds = estimate_finalize_seconds(context, request.write_report, test_row_count)
    deadline = request.start_time + request.budget.seconds - export_seconds

    @lru_cache(maxsize=1)  # `trial_count` is only the cache key.
    def estimate_refit(trial_count: int) -> float:
        if not (members := session.get_members()):
            return 0.0
        return estimate_refit_seconds(context, store, members, max(1, session.executor.n_workers))

    def get_remaining_seconds() -> float:
        reserved = estimate_refit(len(store.trials)) + session.tracker.estimate_backlog_seconds()
        return deadline - reserved - time.monotonic()

    return get_remaining_seconds


def _fit_final_model(session: FitSession, stop_reason: str) -> FinalModel:
    options, context, store = session.request.options, session.context, session.store
    if not store.retained:
        session.tracker.finish_run(RunEnd(failed=True))
        raise _build_no_model_error(store.trials, stop_reason)
    weights, deadline = session.get_members(), math.inf
    logger.info("Refitting the trials %s", list(weights))
    is_timed = session.request.budget.seconds or stop_reason != "trials"
    if is_timed and not options.is_scorecard:  # Fold models are no substitute for one table.
        seconds = estimate_refit_seconds(context, store, weights, n_workers=1)
        deadline = time.monotonic() + _REFIT_TIMEOUT_FACTOR * seconds + _REFIT_TIMEOUT_SECONDS
    members, is_complete = refit_members(
        weights,
        context,
        store,
        session.executor,
        options,
        lambda: time.monotonic() < deadline,
        session.fitted,
    )
    if not is_complete:
        message = "The final refit did not finish, so the cross-validation models are exported."
        session.diagnostics.append(Diagnostic("refit_incomplete", message))
    inherited = session.request.members.get_optimism() if session.request.members else None
    return build_final_model(session.data, context, store, options, weights, members, inherited)


def _build_no_model_error(trials: list[Trial], stop_reason: str) -> NoModelError:
    if stop_reason in ("interrupted", "disconnected") or not trials:
        message = t"The search was {stop_reason} before any trial finished, so there is no model."
        return NoModelError("search_stopped", message)
    counts = Counter(trial.error for trial in trials).most_common(_MAX_LISTED_ERRORS)
    errors = "; ".join(f"{error} ({count})" for error, count in counts)
    message = t"All {len(trials)} trials failed, so there is no model: {errors}"
    return NoModelError("all_trials_failed", message)
