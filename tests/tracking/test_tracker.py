import json
import multiprocessing
import sqlite3
import sys
import urllib.request
from contextlib import ExitStack, closing
from pathlib import Path
from unittest.mock import Mock

import mlflow
import pandas as pd
import pytest
from sqlalchemy import make_url
from support import (
    AUTOIMB_COMMAND,
    find_free_port,
    get_cli_error,
    is_http_ok,
    kill_process_tree,
    list_child_runs,
    make_loans,
    open_browser_page,
    read_summary,
    read_trial_files,
    run_cli,
    run_fit_cli,
    run_predict_cli,
    save_csv,
    spawn_process,
    start_tracking_server,
    wait_until,
)

from autoimb.tracking import client_process
from autoimb.tracking.events import ChildRun, ParentRun, RateLimitNotice
from autoimb.tracking.settings import resolve_settings
from autoimb.tracking.tracker import Tracker

MLFLOW_COMMAND = [sys.executable, "-m", "mlflow"]
SEARCH_FLAGS = ["--models", "linear", "--trials", "3"]


def make_edge_case_rows():
    table = make_loans(20, seed=1).drop(columns="y")
    return table.assign(
        income=table.income.astype(int),
        debt=table.debt.mask(table.late > 2),
        home=["boat", None, "rent", "own"] * 5,
    )


def test_each_trial_is_child_run_with_common_parameters(binary_run):
    runs = list_child_runs(read_summary(binary_run))
    assert len(runs) == 14
    assert all(
        {"model", "resampler", "ratio", "k_neighbors", "class_weight"} <= set(r.data.params)
        for r in runs
    )
    assert all(("f1" in r.data.metrics) == (r.data.tags["state"] == "complete") for r in runs)


def test_store_contains_no_data_rows(binary_run):
    with closing(sqlite3.connect(binary_run.parent / "mlflow.db")) as database:
        dump = "\n".join(database.iterdump())
    assert "000017-x" not in dump
    assert "café" not in dump


def test_settings_precedence_is_argument_environment_file(monkeypatch, tmp_path):
    assert resolve_settings().sqlite_path == tmp_path / "mlflow.db"
    Path("mlflow.yaml").write_text("tracking_uri: sqlite:///team.db\nexperiment: churn\n")
    assert resolve_settings().sqlite_path == tmp_path / "team.db"
    assert resolve_settings().experiment == "churn"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:1")
    assert resolve_settings().uri == "http://127.0.0.1:1"
    assert resolve_settings("http://127.0.0.1:2").uri == "http://127.0.0.1:2"
    Path("mlflow.yaml").write_text("experimnet: churn\n")
    assert "Did you mean 'experiment'" in get_cli_error("ui")


@pytest.mark.parametrize("directory", ["plain", "100%25 sure"])
def test_sqlite_url_is_parsed_as_sqlalchemy_does(directory, monkeypatch, tmp_path):
    Path(directory).mkdir()
    monkeypatch.chdir(directory)
    uri = "sqlite:///my%20runs.db?timeout=30"
    settings, expected = resolve_settings(uri), tmp_path / directory / make_url(uri).database
    assert settings.sqlite_path == Path(make_url(settings.uri).database) == expected
    assert make_url(settings.uri).query == {"timeout": "30"}
    assert resolve_settings().sqlite_path == tmp_path / directory / "mlflow.db"


def test_broken_pipe_is_reported_as_client_exit():
    """On Windows, `poll` raises once the other process has exited."""
    process = Mock(**{f"pipe.{name}.side_effect": BrokenPipeError for name in ("poll", "recv")})
    assert client_process.has_reply(process, 0)
    assert client_process.receive_reply(process) == "the client process exited"


def test_backoff_extends_timeout_and_does_not_shorten_search(monkeypatch):
    pipe, client_pipe = multiprocessing.Pipe()
    monkeypatch.setattr(client_process, "start_client", lambda *_: Mock(pipe=pipe))
    with pipe, client_pipe, Tracker(resolve_settings(), ParentRun("key", "fit", {})) as tracker:
        client_pipe.send(None)
        idle_backlog = tracker.estimate_backlog_seconds()
        tracker.log_event(ChildRun("trial 0", {}, {}, 0, 1))
        tracker.timeout_seconds = -1
        client_pipe.send(RateLimitNotice())
        assert tracker.estimate_backlog_seconds() > idle_backlog
        client_pipe.send(70.0)
        assert tracker.estimate_backlog_seconds() == idle_backlog
    assert tracker.diagnostics == []


def test_registered_model_matches_predict_command(binary_run):
    mlflow.set_tracking_uri(read_summary(binary_run)["mlflow"]["tracking_uri"])
    try:
        pyfunc = mlflow.pyfunc.load_model("models:/loans/1")
    finally:
        mlflow.set_tracking_uri(None)
    served = pyfunc.predict(make_edge_case_rows()).drop(columns="warnings")
    respelled = make_edge_case_rows().rename(columns=str.upper)
    pd.testing.assert_frame_equal(served, pyfunc.get_raw_model().predict_table(respelled))
    pd.testing.assert_frame_equal(
        served, run_predict_cli(binary_run, make_edge_case_rows()), atol=1e-6
    )
    row = {"income": 4000, "debt": 3, "late": 1, "home": "own"}
    changes = {}, {"debt": "abc"}, {"home": "boat"}, {"income": 4e8}, dict.fromkeys(row)
    rows = pd.DataFrame([row | change for change in changes], index=[7] * len(changes))
    served = pyfunc.predict(rows, {"reasons": 2})
    assert list(served)[-3:] == ["reason_1", "reason_2", "warnings"]
    assert list(served.warnings) == [
        "",
        "Column 'debt' is unparsable, and is treated as missing.",
        "Column 'home' has a level that the model does not know.",
        "Column 'income' is far outside its usual range.",
        "Every column is empty.",
    ]


@pytest.mark.slow
def test_scoring_server_matches_predict_command(binary_run, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", read_summary(binary_run)["mlflow"]["tracking_uri"])
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    port = find_free_port()
    with spawn_process(
        *MLFLOW_COMMAND,
        "models",
        "serve",
        "-m",
        "models:/loans/1",
        "-p",
        port,
        "--env-manager",
        "local",
    ):
        wait_until(lambda: is_http_ok(port, "ping"))
        rows = make_edge_case_rows()
        expected = run_predict_cli(binary_run, rows, "--reasons", 1)
        for body in (
            {"dataframe_records": json.loads(rows.to_json(orient="records"))},
            {"inputs": rows.astype(object).fillna("").map(str).to_dict("list")},
        ):
            request = urllib.request.Request(
                f"http://127.0.0.1:{port}/invocations",
                json.dumps(body | {"params": {"reasons": 1}}).encode(),
                {"Content-Type": "application/json"},
            )
            with urllib.request.urlopen(request) as reply:
                served = pd.DataFrame(json.load(reply)["predictions"])
            assert served.pop("warnings").any()
            pd.testing.assert_frame_equal(served, expected, atol=1e-6)


def test_unreachable_server_falls_back_and_redacts_password(ready_store):
    uri = f"http://ann:s3cret@127.0.0.1:{find_free_port()}"
    flags = ["--target", "y", "--out", "run", *SEARCH_FLAGS, "--tracking-uri", uri]
    result = run_cli("fit", save_csv(make_loans()), *flags)
    assert "mlflow.db instead" in result.stderr
    assert "s3cret" not in result.output
    assert len(list_child_runs(read_summary("run"))) == 3
    assert not any(b"s3cret" in path.read_bytes() for path in Path().rglob("*") if path.is_file())


@pytest.mark.slow
def test_server_crash_during_fit_loses_no_runs(ready_store):
    with start_tracking_server() as (server, port):
        uri = f"http://127.0.0.1:{port}"
        tracking_flags = ["--tracking-uri", uri, "--experiment", "remote"]
        first = run_fit_cli(
            make_loans(), *SEARCH_FLAGS, *tracking_flags, "--register", "remote", out="first"
        )
        assert first["mlflow"]["tracking_uri"] == uri
        assert first["mlflow"]["registered"] == "models:/remote/1"
        assert len(list_child_runs(first)) == 3
        client = mlflow.MlflowClient(uri)
        experiment = client.get_experiment_by_name("remote").experiment_id
        flags = ["--models", "linear", "--trials", 80, *tracking_flags]
        with spawn_process(
            *AUTOIMB_COMMAND, "fit", "data.csv", "--target", "y", "--out", "run", *flags
        ) as fit:
            wait_until(lambda: len(client.search_runs([experiment])) > 6)
            kill_process_tree(server)
            assert fit.wait(120) == 0
    assert "mlflow.db instead" in read_summary("run")["warnings"][-1]
    assert len(list_child_runs(read_summary("run"))) == len(read_trial_files()) == 80


@pytest.mark.slow
def test_concurrent_fits_create_one_store():
    command = [*AUTOIMB_COMMAND, "fit", save_csv(make_loans()), "--target", "y", *SEARCH_FLAGS]
    with ExitStack() as stack:
        fits = [stack.enter_context(spawn_process(*command)) for _ in range(3)]
        assert [fit.wait(180) for fit in fits] == [0, 0, 0]
    summaries = map(read_summary, Path("autoimb-runs").iterdir())
    assert [len(list_child_runs(summary)) for summary in summaries] == [3, 3, 3]


def test_deleted_experiment_is_not_restored(ready_store, start_method):
    client = mlflow.MlflowClient(resolve_settings().uri)
    client.delete_experiment(client.get_experiment_by_name("autoimb").experiment_id)
    summary = run_fit_cli(make_loans(), *SEARCH_FLAGS)
    assert len(list_child_runs(summary)) == 3
    assert "are in 'autoimb-2'" in summary["warnings"][-1]
    assert client.get_experiment_by_name("autoimb").lifecycle_stage == "deleted"


def test_databricks_runtime_defaults_to_databricks_store(monkeypatch):
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "16.4")
    assert (resolve_settings().uri, resolve_settings().registry_uri) == ("databricks", None)


def test_resumed_fit_reuses_parent_run(ready_store):
    first = run_fit_cli(make_loans(), *SEARCH_FLAGS, "--experiment", "resumed")
    second = run_fit_cli(
        make_loans(), "--models", "linear", "--trials", 5, "--experiment", "resumed", "--resume"
    )
    assert second["mlflow"]["run_id"] == first["mlflow"]["run_id"]
    run_names = sorted(run.info.run_name for run in list_child_runs(second))
    assert run_names == [f"trial {number}" for number in range(5)]


@pytest.mark.usefixtures("ready_store")
@pytest.mark.slow
def test_ui_compares_trials_in_browser(binary_run):
    children = list_child_runs(read_summary(binary_run))
    runs = [run for run in children if "f1" in run.data.metrics][:4]
    ids, port = json.dumps([run.info.run_id for run in runs]), find_free_port()
    with spawn_process(*AUTOIMB_COMMAND, "ui", "--port", port), open_browser_page() as page:
        wait_until(lambda: is_http_ok(port))
        experiments = json.dumps([runs[0].info.experiment_id])
        page.goto(f"http://127.0.0.1:{port}/#/compare-runs?runs={ids}&experiments={experiments}")
        page.get_by_text("Parallel Coordinates Plot").first.wait_for(timeout=60_000)
        page.get_by_text(runs[0].info.run_name).first.wait_for()
        assert "resampler" in page.inner_text("body")
        assert "roc_auc" in page.inner_text("body")
