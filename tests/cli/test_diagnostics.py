"""How the command line and the estimators format the same diagnostics."""

import json
from pathlib import Path

import pytest
from support import FAST_FIT_FLAGS, make_loans, read_summary, run_cli, save_csv

from autoimb import AutoImbClassifier
from autoimb.cli.flags import format_flag
from autoimb.diagnostics import Parameter

SENSITIVE_CELL = "ask Jane Doe"


def make_table_with_diagnostics(seed=0):
    """`seized` is a possible leak, and `debt` has an unparsable cell."""
    table = make_loans(seed=seed)
    seized = ((table.y == "bad") & (table.late > 1)).astype(int)
    return table.assign(seized=seized, debt=[SENSITIVE_CELL, *table.debt[1:]])


def assert_run_is_redacted(run_directory):
    for name in ("summary.json", "report.html", "model.pkl"):
        assert SENSITIVE_CELL.encode() not in Path(run_directory, name).read_bytes()


@pytest.mark.parametrize(
    ("parameter", "expected"),
    [
        (Parameter("time_budget"), "--time-budget"),
        (Parameter("folds", 3), "--folds 3"),
        (Parameter("drop", ["a", "b"]), "--drop 'a' --drop 'b'"),
        (Parameter("types", {"x": "category"}), "--type 'x=category'"),
        (Parameter("task", "regression"), "--task regression"),
        (Parameter("time", "day"), "--time 'day'"),
    ],
)
def test_format_flag(parameter, expected):
    assert format_flag(parameter) == expected


def test_cli_names_flags_and_stores_no_cells():
    path = save_csv(make_table_with_diagnostics())
    test_path = save_csv(make_table_with_diagnostics(seed=1), "test.csv")
    flags = ["--target", "y", "--out", "run", "--test", test_path, *FAST_FIT_FLAGS]
    result = run_cli("fit", path, *flags)
    summary = read_summary("run")
    assert " ".join(result.stderr.split()).count(SENSITIVE_CELL) == 2
    assert "--drop 'seized'" in " ".join(summary["warnings"])
    assert {(d["code"], d["column"]) for d in summary["diagnostics"]} == {
        ("unparsed_cells", "debt"),
        ("possible_leak", "seized"),
    }
    assert [d["code"] for d in summary["test"]["diagnostics"]] == ["unparsed_cells"]
    assert_run_is_redacted("run")


def test_monitor_prints_cells_only_to_stderr(binary_run):
    path = save_csv(make_table_with_diagnostics(seed=1))
    result = run_cli("monitor", binary_run, path, "--json", "--out", "drift.html")
    assert SENSITIVE_CELL in " ".join(result.stderr.split())
    assert [d["code"] for d in json.loads(result.stdout)["diagnostics"]] == ["unparsed_cells"]
    assert SENSITIVE_CELL not in result.stdout
    assert SENSITIVE_CELL not in Path("drift.html").read_text(encoding="utf-8")


def test_estimator_names_parameters_and_stores_no_cells():
    table = make_table_with_diagnostics()
    with pytest.warns(UserWarning) as caught:
        AutoImbClassifier(trials=1, models="linear", out="run").fit(
            table.drop(columns="y"), table.y
        )
    displayed = " ".join(str(warning.message) for warning in caught)
    assert SENSITIVE_CELL in displayed
    for text in (displayed, " ".join(read_summary("run")["warnings"])):
        assert "`drop=['seized']`" in text
        assert "--" not in text
    assert_run_is_redacted("run")
