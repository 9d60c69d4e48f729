import re

import pandas as pd
import pytest
from sklearn.metrics import recall_score
from support import (
    get_cli_error,
    make_loans,
    predict_without_autoimb,
    read_summary,
    run_cli,
    run_predict_cli,
    save_csv,
)

NEW_ROWS = make_loans(6000, seed=1)


def test_new_constraint_changes_predictions_but_not_probabilities(binary_run):
    run_cli("threshold", binary_run, "--min-recall", 0.95, "--out", "moved")
    old, new = run_predict_cli(binary_run, NEW_ROWS), run_predict_cli("moved", NEW_ROWS)
    assert recall_score(NEW_ROWS.y, new.prediction, pos_label="bad") >= 0.95
    assert list(new.proba_bad) == list(old.proba_bad)
    assert "already exists" in get_cli_error(
        "threshold", binary_run, "--min-recall", 0.5, "--out", "moved"
    )


def test_another_prevalence_rescales_the_probabilities(binary_run):
    run_cli("threshold", binary_run, "--prevalence", 0.02, "--out", "rarer")
    good = NEW_ROWS[NEW_ROWS.y == "good"]
    real = pd.concat([good, NEW_ROWS[NEW_ROWS.y == "bad"].head(len(good) // 49)])
    assert run_predict_cli("rarer", real).proba_bad.mean() == pytest.approx(0.02, abs=0.004)
    assert (
        read_summary("rarer")["estimate"]["value"] < read_summary(binary_run)["estimate"]["value"]
    )


@pytest.mark.parametrize(
    "flags", [["--min-recall", 0.8], ["--cost-fn", "income", "--cost-fp", 500]]
)
def test_copy_loads_without_autoimb(binary_run, flags):
    run_cli("threshold", binary_run, *flags, "--out", "moved")
    expected = run_predict_cli("moved", NEW_ROWS[:200]).prediction.tolist()
    assert predict_without_autoimb("moved/model.pkl", "rows.csv") == expected


def test_data_flag_without_cost_column_is_rejected(binary_run):
    flags = "--min-recall", 0.8, "--data", save_csv(NEW_ROWS), "--out", "moved"
    assert "Remove --data" in get_cli_error("threshold", binary_run, *flags)


def test_non_binary_model_is_rejected(regression_run):
    assert "Only a binary" in get_cli_error(
        "threshold", regression_run, "--min-recall", 0.9, "--out", "x"
    )


def test_false_positives_decrease_with_false_negative_cost(binary_run):
    false_positive_counts = []
    for cost in (30, 9, 3, 1, 0.3):
        output = run_cli("threshold", binary_run, "--cost-fn", cost, "--cost-fp", 1, "--out", cost)
        false_positive_counts.append(int(re.search(r"raises (\d+)", output.stdout)[1]))
    assert false_positive_counts == sorted(set(false_positive_counts), reverse=True)
