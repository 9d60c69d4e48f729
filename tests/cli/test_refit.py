import json
from pathlib import Path

import numpy as np
import pytest
from mlflow import MlflowClient
from sklearn.metrics import recall_score
from support import (
    FAST_FIT_FLAGS,
    get_cli_error,
    make_grades,
    make_loans,
    make_losses,
    make_payments,
    read_summary,
    run_cli,
    run_fit_cli,
    run_predict_cli,
    save_csv,
    select_days,
)

from autoimb import AutoImbClassifier
from autoimb.persistence.model_file import load_model


def make_later_loans(row_count, seed):
    table = make_loans(row_count, rare_share=0.06, seed=seed)
    return table.assign(income=table.income + 1500)


def list_settings(summary):
    return [{**member, "trial": None} for member in summary["members"]]


def run_refit(run, table, *flags):
    result = run_cli("refit", run, save_csv(table, "later.csv"), "--out", "next", *flags)
    summary = read_summary("next")
    assert list_settings(summary) == list_settings(read_summary(run))
    return summary, " ".join(result.stdout.split())


def test_refit_keeps_the_members_and_is_linked_in_mlflow(binary_run, ready_store):
    summary, output = run_refit(binary_run, make_later_loans(1500, 1), "--register", "loans")
    assert summary["trials"] == len(summary["members"])
    assert "Column 'income' has drifted" in output
    assert "share rare 12.00% 6.00%" in output
    assert "search did not" not in output
    assert "What moved" in Path("next/report.html").read_text(encoding="utf-8")
    logged = summary["mlflow"]
    tags = MlflowClient(logged["tracking_uri"]).get_run(logged["run_id"]).data.tags
    assert tags["refit_of"] == read_summary(binary_run)["mlflow"]["run_id"]
    assert logged["registered"] == "models:/loans/2"


def test_a_floor_from_the_threshold_command_holds_on_the_new_rows(binary_run):
    run_cli("threshold", binary_run, "--min-recall", 0.85, "--out", "moved")
    summary, _ = run_refit("moved", make_later_loans(2500, 1), "--no-tracking")
    test = make_later_loans(4000, 2)
    old, new = (run_predict_cli(run, test).prediction for run in ("moved", "next"))
    assert recall_score(test.y, old, pos_label="bad") < 0.6
    assert recall_score(test.y, new, pos_label="bad") > 0.85
    assert summary["floor"]["met"]


def test_refit_keeps_the_columns_and_the_positive_class():
    run_fit_cli(make_loans(), *FAST_FIT_FLAGS, "--increasing", "debt")
    table = make_loans(rare_share=0.6, seed=1)
    table = table.assign(outcome=table.y, late=table.late.astype(float)).rename(columns=str.upper)
    summary, _ = run_refit("run", table.iloc[:, ::-1], "--no-tracking")
    assert summary["positive"] == "bad"
    assert summary["options"]["increasing"] == ["debt"]
    assert list(load_model("next").feature_names_in_) == list(load_model("run").feature_names_in_)


def test_a_dropped_column_may_leave_the_table_for_good():
    run_fit_cli(make_loans(), *FAST_FIT_FLAGS, "--drop", "Late")
    run_refit("run", make_loans(seed=1).drop(columns="late"), "--no-tracking")
    run_cli("refit", "next", "later.csv", "--out", "third", "--no-tracking")
    assert list(load_model("third").feature_names_in_) == ["income", "debt", "home"]


def test_the_rows_that_selected_the_members_do_not_raise_the_estimate():
    rng = np.random.default_rng(0)
    noise = make_loans(300).assign(y=rng.permutation(make_loans(300).y))
    source = run_fit_cli(noise, "--models", "tree,linear", "--trials", 12, "--no-tracking")
    summary, _ = run_refit("run", noise, "--no-tracking")
    assert source["optimism"]["roc_auc"] > 0.01
    for name in "roc_auc", "f1":
        assert summary["metrics"][name]["value"] <= source["metrics"][name]["value"] + 0.005


def test_sample_weights_are_needed_again():
    X = make_loans()
    y, model = X.pop("y"), AutoImbClassifier(models="linear", trials=1, n_jobs=1)
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(X, y, sample_weight=X.debt).refit(X, y)


def test_refit_renews_the_history(payments_run):
    log = make_payments()
    summary, _ = run_refit(payments_run, select_days(log, 10, 52), "--no-tracking")
    assert summary["history"]["entities"] == read_summary(payments_run)["history"]["entities"]
    scores = json.loads(
        run_cli("evaluate", "next", save_csv(select_days(log, 53, 55)), "--json").stdout
    )
    assert scores["average_precision"]["value"] > 0.5


def test_a_regression_keeps_its_rare_values(regression_run):
    table = make_losses(1000, seed=1)
    summary, _ = run_refit(regression_run, table.assign(y=1.2 * table.y), "--no-tracking")
    assert np.allclose(
        summary["rare_ranges"][0][0], read_summary(regression_run)["rare_ranges"][0][0]
    )
    old, new = (run_predict_cli(run, table).expected.sum() for run in (regression_run, "next"))
    assert new / old == pytest.approx(1.2, abs=0.05)


@pytest.mark.parametrize(
    ("table", "cause"),
    [(make_loans().drop(columns="debt"), "'debt'"), (make_grades(), "'late'")],
)
def test_other_columns_or_classes_are_refused(binary_run, table, cause):
    assert cause in get_cli_error("refit", binary_run, save_csv(table), "--out", "next")
    assert not Path("next/summary.json").exists()


def test_the_estimator_refits():
    X, later, test = make_loans(), make_later_loans(1500, 1), make_later_loans(2000, 2)
    model = AutoImbClassifier(models="linear", trials=2, n_jobs=1).fit(X, X.pop("y"))
    settings, y = list_settings(model.summary_), test.pop("y")
    score = model.score(test, y)
    assert model.refit(later, later.pop("y")) is model
    assert list_settings(model.summary_) == settings
    assert list(model.summary_["refit"]["drifted"]) == ["income"]
    assert model.score(test, y) > score + 0.1
