from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from faulty_work import raise_error, wait_past_timeout
from support import call_cli, make_dataset, make_loans, run_fit_cli, run_predict_cli, save_csv

from autoimb.inspection.baselines import predict_baseline_oof
from autoimb.metrics.registry import METRICS
from autoimb.models.catalog import MODELS
from autoimb.options import Options
from autoimb.trials.context import make_context
from autoimb.validation.folds import make_folds


def call_fit(table, *flags):
    return call_cli(
        "fit", save_csv(table), "--target", "y", "--out", "run", "--no-tracking", *flags
    )


def test_model_is_independent_of_the_worker_count():
    flags = ["--models", "linear,tree,xgboost", "--trials", 30, "--no-tracking"]
    serial = run_fit_cli(make_loans(1100), *flags, "--jobs", 1, out="serial")
    parallel = run_fit_cli(make_loans(1100), *flags, "--jobs", 3, out="parallel")
    assert serial["members"] == parallel["members"]
    assert serial["estimate"] == parallel["estimate"]
    rows = make_loans(seed=1)
    pd.testing.assert_frame_equal(
        run_predict_cli("serial", rows), run_predict_cli("parallel", rows)
    )


def test_search_continues_after_a_failed_trial(monkeypatch):
    monkeypatch.setitem(MODELS, "tree", replace(MODELS["tree"], build=raise_error))
    summary = run_fit_cli(make_loans(), "--models", "tree,linear", "--trials", 12, "--no-tracking")
    assert summary["search"]["failed"]
    assert summary["best"]["model"] == "linear"


def test_trial_stopped_by_the_time_budget_is_not_reported_as_failed(monkeypatch):
    monkeypatch.setitem(MODELS, "tree", replace(MODELS["tree"], build=wait_past_timeout))
    result = call_fit(make_loans(), "--models", "linear,tree", "--time-budget", 12, "--jobs", 1)
    assert "timed out" in " ".join(result.output.split())
    assert "failed" not in result.output + Path("run/leaderboard.csv").read_text()


def test_fit_reports_the_cause_and_writes_no_model_if_all_trials_fail(monkeypatch):
    monkeypatch.setitem(MODELS, "tree", replace(MODELS["tree"], build=raise_error))
    result = call_fit(make_loans(), "--models", "tree")
    assert result.exit_code == 1
    assert "injected failure" in " ".join(result.stderr.split())
    assert not Path("run/model.pkl").exists()


def test_converged_search_reports_early_stopping():
    flags = ["--models", "linear", "--resamplers", "none", "--time-budget", 900]
    assert "finished early" in " ".join(call_fit(make_loans(200), *flags).stderr.split())


def test_budget_shorter_than_one_trial_still_yields_a_model():
    summary = run_fit_cli(make_loans(), "--time-budget", 0.01, "--no-tracking")
    assert summary["search"]["ended"] == "time"


def test_baseline_on_a_sample_matches_the_full_table_and_honors_its_timeout():
    data, roc_aucs = make_dataset(make_loans(20_000, rare_share=0.02)), []
    for sample_size in (4000, None):
        folds = make_folds(data, 3, 0, sample_size=sample_size)
        context = make_context(data, folds, Options(), METRICS["f1"])
        scores = predict_baseline_oof(context, np.inf)
        y_pred = context.evaluator.make_default_rule()(scores)
        roc_aucs.append(context.evaluator.compute_metrics(scores, y_pred)["roc_auc"])
    assert roc_aucs[0] == pytest.approx(roc_aucs[1], abs=0.005)
    with pytest.raises(TimeoutError):
        predict_baseline_oof(context, 0)
