import json

import numpy as np
from support import (
    get_cli_error,
    make_loans,
    make_losses,
    read_summary,
    run_cli,
    run_predict_cli,
    save_csv,
)

NEW_ROWS = make_loans(4000, seed=1).assign(
    branch=np.resize(["North", "north ", "South", "West", None], 4000)
)


def evaluate_segments(run, table, column):
    return json.loads(run_cli("evaluate", run, save_csv(table), "--by", column, "--json").stdout)[
        "segments"
    ][column]


def find_significant(by_level):
    return {
        (level, name)
        for level, scores in by_level.items()
        for name, score in scores.items()
        if score.get("differs")
    }


def test_only_significant_segments_of_non_feature_column_are_marked(binary_run):
    by_level = evaluate_segments(binary_run, NEW_ROWS, "branch")
    assert {level: scores["rows"]["value"] for level, scores in by_level.items()} == {
        "North": 1600,
        "South": 800,
        "West": 800,
        "(empty)": 800,
    }
    assert not find_significant(by_level)
    worse = NEW_ROWS.assign(
        y=NEW_ROWS.y.mask((NEW_ROWS.branch == "West") & (NEW_ROWS.late > 2), "bad")
    )
    by_level = evaluate_segments(binary_run, worse, "branch")
    assert {("West", "recall"), ("West", "calibration")} <= find_significant(by_level)
    assert by_level["West"]["calibration"]["high"] < min(0, by_level["South"]["calibration"]["low"])
    assert (
        "*"
        in run_cli("evaluate", binary_run, "data.csv", "--by", "Branch").stdout.split("West")[1][
            :60
        ]
    )


def test_precision_test_has_low_false_positive_rate(binary_run):
    """Each segment is drawn from the prediction alone, so the precisions are equal."""
    table, rng = NEW_ROWS[:1500].copy(), np.random.default_rng(0)
    probabilities = np.where(run_predict_cli(binary_run, table).prediction == "bad", 0.45, 0.08)
    flags = []
    for index in range(20):
        table[f"group{index}"] = np.where(rng.random(len(table)) < probabilities, "a", "b")
        flags += ["--by", f"group{index}"]
    by_level = json.loads(run_cli("evaluate", binary_run, save_csv(table), "--json", *flags).stdout)
    tables = by_level["segments"].values()
    assert (
        sum(any(name == "precision" for _, name in find_significant(table)) for table in tables)
        <= 2
    )


def test_numeric_column_is_binned(regression_run):
    by_level = evaluate_segments(regression_run, make_losses(2000, seed=1), "debt")
    assert len(by_level) == 5
    assert all(" to " in level for level in by_level)
    errors = [scores["mae"] for scores in by_level.values()]
    assert errors[0]["high"] < errors[-1]["low"]


def test_segment_with_no_rare_row_has_rates_and_no_f1(binary_run):
    table = NEW_ROWS.assign(
        kind=np.where((NEW_ROWS.y == "good") & (NEW_ROWS.index < 50), "few", "many")
    )
    few = evaluate_segments(binary_run, table, "kind")["few"]
    assert "f1" not in few
    assert few["rare_rate"]["value"] == 0 < few["rare_rate"]["high"]


def test_invalid_segment_column_is_rejected(binary_run):
    assert "Did you mean 'branch'" in get_cli_error(
        "evaluate", binary_run, save_csv(NEW_ROWS), "--by", "brnch"
    )
    assert "cannot name the target" in get_cli_error(
        "evaluate", binary_run, "data.csv", "--by", "y"
    )


def test_summary_lists_weakest_segments(regression_run):
    weakest = read_summary(regression_run)["weakest"][0]
    assert weakest["column"] == "debt"
    assert weakest["is_significant"]
    assert weakest["loss"] > 2 * weakest["elsewhere"]
