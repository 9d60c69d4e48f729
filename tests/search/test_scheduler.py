"""Real trials under a simulated clock, so that no result depends on this machine's speed."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import make_cv_context, make_loans, run_fit_cli

from autoimb.metrics.registry import METRICS
from autoimb.search.eligibility import make_member_selector
from autoimb.search.portfolio import build_portfolio
from autoimb.search.scheduler import Scheduler
from autoimb.search.study import TrialProposer
from autoimb.trials.store import TrialStore
from autoimb.trials.trial import run_screening_trial, run_trial

SCREENING_SECONDS, FULL_SECONDS = 0.1, 0.8
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(scope="module")
def context():
    X = np.random.default_rng(0).normal(size=(3000, 4))
    table = pd.DataFrame(X).add_prefix("x").assign(y=np.abs(X[:, 0] + X[:, 1] - X[:, 2]) > 2.5)
    return make_cv_context(table, screening_rows=600, models=("linear", "tree", "kernel"))


def run_simulated_search(context, directory, total_seconds):
    store, remaining = TrialStore(directory, METRICS["f1"]), total_seconds
    portfolio = build_portfolio(context.space, context.target, context.blocks, fastest_first=True)
    proposer = TrialProposer(context.space, portfolio, context.evaluator, 0, False)
    get_members = make_member_selector(context, store, use_ensemble=True)
    scheduler = Scheduler(context, proposer, store, get_members, is_screening=True)
    while remaining > 0 or not store.retained:
        proposal = scheduler.propose_trial([], remaining, total_seconds, workers=1)
        if proposal.is_screening:
            outcome = run_screening_trial(context, proposal.number, proposal.config)
        else:
            outcome = run_trial(context, proposal.number, proposal.config, proposal.bound)
        seconds = SCREENING_SECONDS if proposal.is_screening else FULL_SECONDS
        trial = replace(outcome.trial, seconds=seconds, cpu_seconds=seconds)
        store.add_outcome(replace(outcome, trial=trial))
        proposer.report_trial(trial, outcome.scores)
        remaining -= seconds
    return store


def test_many_configurations_are_screened_and_the_best_is_promoted_early(context, tmp_path):
    store = run_simulated_search(context, tmp_path, 4)
    screened = [trial for trial in store.trials if trial.state == "screened"]
    promoted = [trial for trial in store.trials if trial.state != "screened"]
    assert len(screened) > 3 * len(promoted)
    assert (promoted[0].number, promoted[0].config.model) == (5, "kernel")
    assert all([t.config for t in promoted].count(trial.config) == 1 for trial in promoted)
    reopened = TrialStore(tmp_path, METRICS["f1"])
    assert set(reopened.screening_scores) == {trial.number for trial in screened}
    assert not set(reopened.scores) & set(reopened.screening_scores)


@pytest.mark.parametrize("total_seconds", [-1, 0, 0.01])
def test_exhausted_budget_yields_the_fastest_model(context, tmp_path, total_seconds):
    trials = run_simulated_search(context, tmp_path, total_seconds).trials
    assert [(t.config.model, t.state) for t in trials] == [
        ("linear", "screened"),
        ("linear", "complete"),
    ]


def test_screened_search_is_reported_and_can_be_resumed():
    table, flags = make_loans(12_000), ["--time-budget", 0.01, "--no-tracking", "--jobs", 1]
    assert run_fit_cli(table, *flags)["search"]["screened"] == 1
    summary = run_fit_cli(table, "--trials", 4, "--no-tracking", "--resume")
    assert (summary["trials"], summary["search"]["screened"]) == (4, 1)
    assert pd.read_csv("run/leaderboard.csv").state.iloc[-1] == "screened"
