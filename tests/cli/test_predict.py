import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import (
    FAST_FIT_FLAGS,
    get_cli_error,
    make_loans,
    make_losses,
    run_cli,
    run_fit_cli,
    run_predict_cli,
    save_csv,
)

from autoimb.io import delimited

NEW_ROWS = make_loans(400, seed=1)


def test_columns_are_matched_by_name(binary_run):
    renamed = (
        NEW_ROWS[NEW_ROWS.columns[::-1]]
        .rename(columns=str.upper)
        .rename(columns={"INCOME": "In_come"})
        .assign(extra=1)
    )
    pd.testing.assert_frame_equal(
        run_predict_cli(binary_run, renamed), run_predict_cli(binary_run, NEW_ROWS)
    )
    assert "'debt'" in get_cli_error("predict", binary_run, save_csv(NEW_ROWS.drop(columns="debt")))


def test_ids_keep_their_raw_text(binary_run):
    output = run_cli(
        "predict", binary_run, save_csv(NEW_ROWS.head(3).assign(account=["007", "1.50", "=1+1"]))
    ).stdout
    assert [line.split(",")[0] for line in output.splitlines()] == [
        "account",
        "007",
        "1.50",
        "'=1+1",
    ]


def test_overwriting_requires_force_and_never_replaces_inputs(binary_run):
    data = save_csv(NEW_ROWS)
    Path("link.csv").symlink_to(data)
    Path("old.csv").write_text("mine")
    assert "an input" in get_cli_error("predict", binary_run, data, "--out", "link.csv", "--force")
    assert "an input" in get_cli_error(
        "predict", binary_run, data, "--out", binary_run / "model.pkl", "--force"
    )
    assert "--force" in get_cli_error("predict", binary_run, data, "--out", "old.csv")
    get_cli_error(
        "predict", binary_run, save_csv(NEW_ROWS[["late", "y"]]), "--out", "old.csv", "--force"
    )
    assert Path("old.csv").read_text() == "mine"


def test_invalid_model_file_is_rejected():
    assert "not a model.pkl" in get_cli_error("predict", save_csv(NEW_ROWS), save_csv(NEW_ROWS))


def test_batched_and_top_predictions_match_single_batch(binary_run, monkeypatch):
    table = make_loans(3000, seed=1)
    expected = run_predict_cli(binary_run, table)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 8 * 500)
    pd.testing.assert_frame_equal(run_predict_cli(binary_run, table), expected, atol=1e-6)
    top = run_predict_cli(binary_run, table, "--top", 5)
    assert list(top.row) == list(expected.proba_bad.nlargest(5).index + 1)


def test_regression_top_rows_are_most_likely_rare(regression_run):
    new = make_losses(300, seed=1)
    top = run_predict_cli(regression_run, new, "--top", 5)
    all_rows = run_predict_cli(regression_run, new)
    assert list(all_rows) == ["prediction", "expected", "low", "high", "rare", "proba_rare"]
    assert list(top.proba_rare) == list(all_rows.proba_rare.nlargest(5))
    assert set(top.rare) == {"high"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({}, ""),
        ({"home": NEW_ROWS.home.replace("rent", "tenant")}, "'home' has drifted"),
        ({"income": NEW_ROWS.income / 1000}, "'income' has drifted"),
        ({"debt": NEW_ROWS.debt.mask(NEW_ROWS.late > 1, np.nan)}, "'debt' has drifted"),
        ({"debt": ["lots", *NEW_ROWS.debt[1:]]}, "row 1 ('lots')"),
    ],
)
def test_drifted_or_unparsable_column_is_reported(binary_run, change, message):
    output = run_cli("predict", binary_run, save_csv(NEW_ROWS.assign(**change))).stderr
    assert message in output
    assert output.count("Note: Column") == bool(message)


def test_top_rows_lie_within_interior_rare_range():
    run_fit_cli(make_losses(), "--relevance", "200=0,400=1,600=0", *FAST_FIT_FLAGS)
    assert (
        run_predict_cli("run", make_losses(seed=1), "--top", 5).prediction.between(340, 460).all()
    )


def test_skipped_rows_are_reported_if_output_has_no_ids(binary_run):
    lines = NEW_ROWS.to_csv(index=False).splitlines()
    Path("gaps.csv").write_text("\n".join([*lines[:9], ",,,,", *lines[9:]]), encoding="utf-8")
    assert "get no prediction (1)" in run_cli("predict", binary_run, "gaps.csv").stderr


@pytest.mark.parametrize("command", ["predict", "monitor"])
def test_scoring_imports_no_training_dependencies(command):
    run_fit_cli(make_loans(), *FAST_FIT_FLAGS)
    arguments = [sys.executable, "-X", "importtime", "-m", "autoimb", command, "run", "data.csv"]
    log = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "pandas" in imported
    assert not imported & {"sklearn", "scipy.stats", "optuna", "matplotlib", "mlflow"}


def test_unparsable_cell_in_single_row_file_is_reported_as_row_1(binary_run):
    result = run_cli("predict", binary_run, save_csv(NEW_ROWS[:1].assign(debt="lots")))
    assert "row 1 ('lots')" in " ".join(result.stderr.split())
