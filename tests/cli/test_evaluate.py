import json

import pandas as pd
import pytest
from sklearn import metrics
from support import (
    FAST_FIT_FLAGS,
    get_cli_error,
    make_grades,
    make_loans,
    make_losses,
    run_cli,
    run_fit_cli,
    run_predict_cli,
    save_csv,
)

NEW_ROWS = make_loans(2000, seed=1)


def test_metrics_match_scikit_learn(binary_run):
    scores = json.loads(run_cli("evaluate", binary_run, save_csv(NEW_ROWS), "--json").stdout)
    predictions = run_predict_cli(binary_run, NEW_ROWS)
    assert scores["f1"]["value"] == pytest.approx(
        metrics.f1_score(NEW_ROWS.y, predictions.prediction, pos_label="bad")
    )
    assert scores["roc_auc"]["value"] == pytest.approx(
        metrics.roc_auc_score(NEW_ROWS.y == "bad", predictions.proba_bad)
    )
    assert all(score["low"] < score["value"] < score["high"] for score in scores.values())


def test_only_training_data_is_reported_as_training_score(binary_run):
    assert (
        "Training scores"
        in run_cli("evaluate", binary_run, save_csv(make_loans(1500)[::-5])).stdout
    )
    result = run_cli("evaluate", binary_run, save_csv(NEW_ROWS))
    assert result.stderr == ""
    assert "Confusion matrix" in result.stdout
    assert "as expected" in result.stdout


def test_against_compares_compatible_models(binary_run):
    run_fit_cli(make_loans(), "--drop", "debt", *FAST_FIT_FLAGS)
    assert (
        "clearly better"
        in run_cli("evaluate", binary_run, save_csv(NEW_ROWS), "--against", "run").stdout
    )
    run_fit_cli(make_grades(), *FAST_FIT_FLAGS, out="other")
    assert "differ in their classes" in get_cli_error(
        "evaluate", binary_run, save_csv(NEW_ROWS), "--against", "other"
    )


def test_unknown_classes_are_rejected(binary_run):
    assert "not trained on the class" in get_cli_error(
        "evaluate", binary_run, save_csv(NEW_ROWS.replace("good", "ok"))
    )


def test_single_class_rows_are_scored_with_diagnostic(binary_run):
    assert (
        "uninformative"
        in run_cli("evaluate", binary_run, save_csv(NEW_ROWS[NEW_ROWS.y == "good"])).stderr
    )


def test_regression_prints_errors_by_value_range(regression_run):
    output = run_cli("evaluate", regression_run, save_csv(make_losses(seed=1))).stdout
    assert all(part in output for part in ("utility F1", "SERA", "RMSE", "ordinary"))


def test_against_rejects_model_with_different_target(regression_run):
    run_cli(
        "fit",
        save_csv(make_losses().drop(columns="y")),
        "--target",
        "debt",
        "--out",
        "run",
        *FAST_FIT_FLAGS,
    )
    output = get_cli_error(
        "evaluate", regression_run, save_csv(make_losses(seed=1)), "--against", "run"
    )
    assert "predicts 'y' and the other 'debt'" in output


def test_training_rows_of_either_model_are_excluded(binary_run):
    run_fit_cli(make_loans(seed=2), *FAST_FIT_FLAGS)

    def run_evaluate(table):
        return run_cli("evaluate", binary_run, save_csv(table), "--against", "run", "--json")

    mixed = run_evaluate(pd.concat([make_loans(1500)[:300], NEW_ROWS, make_loans(seed=2)[:200]]))
    assert "excluded: 500" in mixed.stderr
    assert json.loads(mixed.stdout) == json.loads(run_evaluate(NEW_ROWS).stdout)


def test_target_sentinel_is_excluded_from_evaluation(regression_run):
    new = make_losses(seed=1)
    result = run_cli("evaluate", regression_run, save_csv(new.assign(y=[999_999, *new.y[1:]])))
    assert "999999" in result.stderr
    assert "599 labeled rows" in result.stdout
