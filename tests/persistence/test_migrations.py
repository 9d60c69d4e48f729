"""The run directory's formats. Users keep these directories, so a change here needs a migration."""

import html
import json
import pickle
import shutil
import subprocess
import sys
import tarfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import (
    call_cli,
    get_cli_error,
    make_payments,
    predict_without_autoimb,
    read_summary,
    run_cli,
    run_predict_cli,
    save_csv,
)

from autoimb import AutoImbClassifier
from autoimb.persistence.migrations import migrate_summary
from autoimb.persistence.model_file import load_model
from autoimb.persistence.run_directory import read_run
from autoimb.reporting import messages
from autoimb.runtime.model import Model
from autoimb.runtime.serialization import bootstrap

SUMMARY_KEYS = "format task target positive metric trials rows dropped threshold estimate baseline "
SUMMARY_KEYS += "best members warnings options data_hash versions mlflow"


def test_a_new_run_has_the_documented_files_and_keys(binary_run, regression_run):
    for run in (binary_run, regression_run):
        names = {
            "model.pkl",
            "requirements.txt",
            "leaderboard.csv",
            "report.html",
            "oof.csv",
            "summary.json",
            "state",
            "study.log",
        }
        assert {path.name for path in run.iterdir()} == names
        assert set(SUMMARY_KEYS.split()) <= set(read_summary(run))
        assert read_summary(run)["format"] == 3
    assert list(pd.read_csv(binary_run / "oof.csv")) == [
        "row",
        "truth",
        "score",
        "prediction",
        "weight",
        "unit",
        "count",
        "cluster_weight",
    ]


FORMAT_1_RUNS = [
    "linear",
    "tree",
    "forest",
    "extra_trees",
    "xgboost",
    "svm",
    "mlp",
    "grouped",
    "multiclass",
    "mars",
    "regression",
]


def extract_run(archive_name, run_name):
    with tarfile.open(Path(__file__).with_name(archive_name)) as archive:
        members = [member for member in archive if member.name.split("/")[0] == run_name]
        archive.extractall(members=members, filter="data")
    return Path(run_name)


@pytest.fixture(params=FORMAT_1_RUNS)
def format_1_run(request):
    """A small run by release 0.1.0 on made-up rows, with what each command gave for rows.csv."""
    return extract_run("format_1.tar.xz", request.param)


def flatten_json(nested):
    return pd.json_normalize(nested).iloc[0].to_dict()


def test_format_1_keeps_its_predictions_and_scores(format_1_run):
    if format_1_run.name == "xgboost" and version("xgboost").startswith("2."):
        assert "requirements.txt" in get_cli_error(
            "predict", format_1_run, format_1_run / "rows.csv"
        )
        return
    rows = format_1_run / "rows.csv"
    pd.testing.assert_frame_equal(
        run_predict_cli(format_1_run, rows), pd.read_csv(format_1_run / "predict.csv"), atol=1e-5
    )
    top = pd.read_csv(format_1_run / "top.csv")
    pd.testing.assert_frame_equal(run_predict_cli(format_1_run, rows, "--top", 5), top, atol=1e-5)
    scores = json.loads(run_cli("evaluate", format_1_run, rows, "--json").stdout)
    expected = json.loads((format_1_run / "evaluate.json").read_text())
    scores = {name: scores[name] for name in expected}
    assert flatten_json(scores) == pytest.approx(flatten_json(expected), rel=1e-4, abs=1e-6)
    assert "95% interval" in run_cli("evaluate", format_1_run, rows).stdout
    run_cli("report", format_1_run)
    report = html.unescape((format_1_run / "report.html").read_text(encoding="utf-8"))
    assert messages.describe_estimate(read_run(format_1_run).summary) in report


@pytest.mark.parametrize("format_1_run", ["forest", "grouped"], indirect=True)
def test_format_1_moves_to_another_threshold(format_1_run):
    run_cli("threshold", format_1_run, "--min-recall", 0.6, "--out", "moved")
    actual = read_summary("moved")
    expected = json.loads((format_1_run / "threshold.json").read_text())
    # The floor's margin is wider than that of release 0.1.0.
    assert actual["floor"]["met"]
    assert actual["threshold"] <= expected["threshold"]
    assert actual["metrics"]["roc_auc"] == pytest.approx(expected["metrics"]["roc_auc"])
    out = run_predict_cli("moved", format_1_run / "rows.csv")
    assert list(out.prediction == "bad") == list(out.proba_bad >= actual["threshold"])
    run_cli("report", "moved", "--data", format_1_run / "rows.csv")


@pytest.mark.parametrize("format_1_run", ["forest"], indirect=True)
def test_format_1_on_its_training_rows_gives_a_training_score(format_1_run):
    assert "Training scores" in run_cli("evaluate", format_1_run, format_1_run / "data.csv").stdout


@pytest.mark.parametrize("format_1_run", ["forest"], indirect=True)
def test_a_forest_of_format_1_needs_scikit_learn_no_more(format_1_run):
    run_cli("threshold", format_1_run, "--min-recall", 0.6, "--out", "moved")
    assert "scikit-learn" not in Path("moved/requirements.txt").read_text()
    script = "import sys; sys.modules.update(sklearn=None, autoimb=None); import pickle, pandas; "
    script += "model = pickle.load(open('moved/model.pkl', 'rb')); "
    script += "print(model.predict_proba(pandas.read_csv(sys.argv[1]))[0, 0])"
    output = subprocess.check_output([sys.executable, "-c", script, format_1_run / "rows.csv"])
    assert float(output) == pytest.approx(
        pd.read_csv(format_1_run / "predict.csv").proba_bad[0], abs=1e-5
    )


@pytest.mark.parametrize("format_1_run", ["linear"], indirect=True)
def test_format_1_rejects_durations_and_limits_but_not_times_of_day(format_1_run):
    (debt,) = (c for c in load_model(format_1_run).schema.columns if c.name == "debt")
    values, unparsed = debt.parse_cells(["<10", "1h 30m", "120:30", "1:30", "7%", "n/a"], ".")
    assert values[:, 0] == pytest.approx([np.nan] * 3 + [1.5, 0.07, np.nan], nan_ok=True)
    assert list(unparsed) == [True] * 3 + [False] * 3


@pytest.fixture(params=["text", "history", "updated", "regression", "multiclass", "threshold"])
def format_2_run(request):
    """A run by release 0.2.0 on synthetic rows, with each command's output for rows.csv.

    `updated` is `history` after an update with events.csv. `threshold` has a cost column, and
    references classes of the installed package beside its embedded ones.
    """
    return extract_run("format_2.tar.xz", request.param)


def assert_predictions_match(run, expected_path, *flags):
    actual = run_predict_cli(run, expected_path.with_name("rows.csv"), *flags)
    pd.testing.assert_frame_equal(actual, pd.read_csv(expected_path), atol=1e-5)


def test_format_2_keeps_its_predictions_and_scores(format_2_run):
    run = format_2_run
    assert_predictions_match(run, run / "predict.csv")
    top = run_predict_cli(run, run / "rows.csv", "--top", 10, "--reasons", 2)
    # A text's contribution is unchanged, but 0.2.0 also quoted tokens with a negligible effect.
    top, stored = (
        frame.replace(r"^(note|product) .* \(", r"\1 (", regex=True)
        for frame in (top, pd.read_csv(run / "top.csv"))
    )
    pd.testing.assert_frame_equal(top, stored, atol=1e-5)
    for command in ("evaluate", "monitor"):
        actual = flatten_json(json.loads(call_cli(command, run, run / "rows.csv", "--json").stdout))
        stored = flatten_json(json.loads((run / f"{command}.json").read_text()))
        expected = {key: value for key, value in stored.items() if not isinstance(value, str)}
        expected.pop("warnings", None)
        assert {key: actual[key] for key in expected} == pytest.approx(expected, 1e-4, 1e-6)
    run_cli("report", run)


@pytest.mark.parametrize(
    "format_2_run", ["text", "updated", "regression", "threshold"], indirect=True
)
def test_format_2_is_refitted(format_2_run):
    has_history = read_summary(format_2_run)["history"]
    path = save_csv(make_payments(10)) if has_history else format_2_run / "rows.csv"
    run_cli("refit", format_2_run, path, "--out", "next", "--no-tracking")
    old, new = (
        [m["model"] for m in read_summary(run)["members"]] for run in (format_2_run, "next")
    )
    assert new == old


@pytest.mark.parametrize("format_1_run", ["linear"], indirect=True)
def test_format_1_cannot_be_refitted(format_1_run):
    assert "format 1" in get_cli_error("refit", format_1_run, format_1_run / "rows.csv")


def test_format_2_passes_its_self_check_in_the_installed_classes(format_2_run, monkeypatch):
    monkeypatch.setattr(bootstrap, "get_installed_version", lambda library: "0")
    assert type(load_model(format_2_run)) is Model


def test_an_update_of_format_2_matches_that_of_its_own_release():
    run, expected = (extract_run("format_2.tar.xz", name) for name in ("history", "updated"))
    run_cli("update", run, run / "events.csv", "--out", "copy")
    assert_predictions_match("copy", expected / "predict.csv")
    assert read_summary("copy")["history"] == read_summary(expected)["history"]


def test_hints_are_removed_from_the_warnings_of_format_2():
    warning = "Possible leak in 'a --b. c'. It is kept; leave it out with --drop 'a'."
    summary = {"format": 2, "warnings": [warning], "search": {}, "members": []}
    summary = migrate_summary(summary | dict.fromkeys(["test", "time", "provenance"]))
    assert summary["diagnostics"][0]["message"] == "Possible leak in 'a --b. c'. It is kept."


def test_a_new_model_embeds_no_legacy_class(payments_run):
    assert b"class Legacy" not in (payments_run / "model.pkl").read_bytes()


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("threshold", ["threshold", "--min-recall", 0.6]),
        ("history", ["update", "history/rows.csv"]),
    ],
)
def test_a_copy_of_format_2_loads_without_autoimb(name, command):
    run = extract_run("format_2.tar.xz", name)
    run_cli(command[0], run, *command[1:], "--out", "copy")
    expected = run_predict_cli("copy", run / "rows.csv").prediction.tolist()
    assert predict_without_autoimb("copy/model.pkl", run / "rows.csv") == expected


def test_a_later_format_is_refused(binary_run):
    shutil.copytree(binary_run, "run")
    Path("run/summary.json").write_text('{"format": 4}')
    assert "later autoimb" in get_cli_error("report", "run")


def test_an_unpickled_estimator_scores_a_model_of_format_2():
    run = extract_run("format_2.tar.xz", "text")
    estimator, rows = AutoImbClassifier(), pd.read_csv(run / "rows.csv")
    estimator.model_ = pickle.loads((run / "model.pkl").read_bytes())
    estimator.summary_ = read_summary(run)
    score = pickle.loads(pickle.dumps(estimator)).score(rows.drop(columns="y"), rows.y)
    expected = json.loads((run / "evaluate.json").read_text())["f1"]["value"]
    assert score == pytest.approx(expected)
