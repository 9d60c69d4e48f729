import json
import shutil
import threading
import time
from collections import Counter
from contextlib import ExitStack, chdir, contextmanager, nullcontext
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import mlflow
import pytest
from support import (
    call_cli,
    find_free_port,
    get_cli_error,
    make_loans,
    read_summary,
    run_cli,
    run_fit_cli,
    run_predict_cli,
    save_csv,
    start_tracking_server,
)

from autoimb import AutoImbClassifier, InputError, RegistrationError
from autoimb.tracking.settings import TrackingSettings, resolve_settings

SEARCH_FLAGS = ["--models", "linear", "--trials", "2"]


def list_registered_models(uri=None):
    uri = uri or resolve_settings().uri
    return {model.name for model in mlflow.MlflowClient(uri, uri).search_registered_models()}


@contextmanager
def start_proxy(port, intercept):
    """Proxies to `port`. `intercept` receives each path, and may return an HTTP error status."""

    class Handler(BaseHTTPRequestHandler):
        def handle_request(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if status := intercept(self.path):
                return self.send_error(status)
            server = HTTPConnection("127.0.0.1", port)
            headers = {"Content-Type": self.headers.get("Content-Type", "")}
            server.request(self.command, self.path, body, headers)
            reply = server.getresponse()
            self.send_response(reply.status)
            self.end_headers()
            return self.wfile.write(reply.read())

        do_GET = do_POST = do_PUT = do_PATCH = handle_request

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def port(binary_run, tmp_path_factory):
    """The port of a tracking server."""
    with ExitStack() as stack:
        with chdir(tmp_path_factory.mktemp("tracking")):
            shutil.copy(binary_run.parent / "mlflow.db", "mlflow.db")
            _, server_port = stack.enter_context(start_tracking_server())
        yield server_port


def register_copy(run_directory, name, uri):
    flags = ["--out", "run", "--experiment", name, "--register", name, "--tracking-uri", uri]
    return call_cli("threshold", run_directory, "--min-recall", 0.9, *flags)


def list_run_statuses(port, experiment):
    client = mlflow.MlflowClient(f"http://127.0.0.1:{port}")
    runs = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    return [run.info.status for run in runs]


@pytest.mark.slow
def test_slow_upload_succeeds_and_rejected_registration_fails(ready_store, port):
    data = save_csv(make_loans())
    arguments = [
        "fit",
        data,
        "--target",
        "y",
        *SEARCH_FLAGS,
        "--experiment",
        "remote",
        "--register",
        "remote",
    ]
    with start_proxy(port, lambda path: time.sleep(6 * path.endswith("model.pkl"))) as uri:
        assert (
            "models:/remote/1" in run_cli(*arguments, "--out", "slow", "--tracking-uri", uri).output
        )
    with start_proxy(port, lambda path: 403 * ("model-versions" in path)) as uri:
        result = call_cli(*arguments, "--out", "rejected", "--tracking-uri", uri)
    remote = run_predict_cli("models:/remote/1", data, "--tracking-uri", f"http://127.0.0.1:{port}")
    assert remote.equals(run_predict_cli("slow", data))
    assert result.exit_code == 1
    assert "not registered" in result.stderr
    assert "Registered" not in result.output
    assert Path("rejected/model.pkl").exists()
    assert list_registered_models() == {"loans"}


@pytest.mark.slow
def test_registration_survives_rate_limit_and_missing_logged_models_api(binary_run, port):
    # The fail-fast policy makes three attempts, so a fourth rejection needs the backoff policy.
    rejections_left = Counter({"runs/create": 4, "model.pkl": 4, "model-versions/create": 4})

    def intercept(path):
        for suffix in +rejections_left:
            if path.endswith(suffix):
                rejections_left[suffix] -= 1
                return 429
        return 404 * ("logged-models" in path)

    with start_proxy(port, intercept) as uri:
        assert register_copy(binary_run, "legacy", uri).exit_code == 0
        assert rejections_left.total() == 0
        rejections_left["model.pkl"] = 4
        remote = run_predict_cli("models:/legacy/1", make_loans(9), "--tracking-uri", uri)
    assert remote.equals(run_predict_cli("run", make_loans(9)))
    assert read_summary("run")["mlflow"]["model_uri"].startswith("runs:/")
    assert list_run_statuses(port, "legacy") == ["FINISHED"]


@pytest.mark.slow
def test_rejected_upload_ends_run_as_failed(binary_run, ready_store, port):
    with start_proxy(port, lambda path: 403 * path.endswith("report.html")) as uri:
        assert register_copy(binary_run, "rejected", uri).exit_code == 1
    assert list_run_statuses(port, "rejected") == ["FAILED"]


@pytest.mark.parametrize(
    ("uri", "registry_uri", "name", "is_valid"),
    [
        ("databricks", None, "loans", False),
        ("http://127.0.0.1:1", "databricks-uc://profile", "risk.loans", False),
        ("databricks", None, "main.risk.loans", True),
        ("databricks", "databricks", "loans", True),
        ("sqlite:///mlflow.db", None, "loans", True),
    ],
)
def test_unity_catalog_needs_three_level_name(uri, registry_uri, name, is_valid):
    settings = TrackingSettings(uri, "autoimb", registry_uri=registry_uri)
    with nullcontext() if is_valid else pytest.raises(InputError, match=r"catalog\.schema\.model"):
        settings.check_registered_name(name)


def test_unreachable_server_keeps_model_and_registers_nothing(ready_store):
    table, uri = make_loans(), f"http://127.0.0.1:{find_free_port()}"
    search = AutoImbClassifier(trials=2, models=["linear"], tracking_uri=uri, register="remote")
    with pytest.raises(RegistrationError, match="saved in autoimb-runs"), pytest.warns(UserWarning):
        search.fit(table.drop(columns="y"), table.y)
    assert list_registered_models() == {"loans"}
    [run] = Path("autoimb-runs").iterdir()
    assert list(run_predict_cli(run, table).prediction) == list(search.predict(table))


def test_mlflow_environment_variables_are_honored(ready_store, monkeypatch, tmp_path):
    shutil.copy("mlflow.db", "registry.db")
    registry = f"sqlite:///{tmp_path}/registry.db"
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", registry)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "team")
    summary = run_fit_cli(make_loans(), *SEARCH_FLAGS, "--register", "new")
    client = mlflow.MlflowClient(resolve_settings().uri)
    experiment = client.get_run(summary["mlflow"]["run_id"]).info.experiment_id
    assert client.get_experiment(experiment).name == "team"
    assert "new" in list_registered_models(registry) - list_registered_models()
    assert run_predict_cli("models:/new/1", make_loans(9)).equals(
        run_predict_cli("run", make_loans(9))
    )


def test_commands_load_and_register_models(binary_run, ready_store):
    data = save_csv(make_loans(500, seed=1))
    run_cli("threshold", binary_run, "--min-recall", 0.95, "--out", "run", "--register", "loans")
    assert read_summary("run")["mlflow"]["registered"] == "models:/loans/2"
    uri = resolve_settings().uri
    mlflow.MlflowClient(uri, uri).set_registered_model_alias("loans", "live", "2")
    for command in ("evaluate", "monitor"):
        by_uri, by_path = (
            call_cli(command, m, data, "--json") for m in ("models:/loans@live", "run")
        )
        assert json.loads(by_uri.stdout) == json.loads(by_path.stdout)
    assert "models:/loans/7 cannot be fetched" in get_cli_error("predict", "models:/loans/7", data)


def test_model_lookup_does_not_create_store():
    assert "--tracking-uri" in get_cli_error("predict", "models:/loans/1", save_csv(make_loans(9)))
    assert not Path("mlflow.db").exists()
