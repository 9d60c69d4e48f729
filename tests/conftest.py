import os
import shutil
import signal
from contextlib import chdir

import pytest
from hypothesis import HealthCheck, settings
from support import make_loans, make_losses, make_payments, make_tickets, run_fit_cli, select_days

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
for setting in ("TRACKING_URI", "REGISTRY_URI", "EXPERIMENT_NAME", "EXPERIMENT_ID", "RUN_ID"):
    os.environ.pop(f"MLFLOW_{setting}", None)
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    # A fit run in this process leaves its own handlers behind.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


@pytest.fixture(scope="session")
def binary_run(tmp_path_factory):
    """A finished, logged and registered run. Tests must not change it."""
    directory = tmp_path_factory.mktemp("binary")
    table = make_loans(1500).assign(account=[f"{number:06}-x" for number in range(1500)])
    with chdir(directory):
        run_fit_cli(table, "--trials", 14, "--register", "loans")
    return directory / "run"


@pytest.fixture(scope="session")
def regression_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("regression")
    with chdir(directory):
        run_fit_cli(make_losses(1200), "--trials", 8, "--no-tracking")
    return directory / "run"


@pytest.fixture(scope="session")
def tickets_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tickets")
    with chdir(directory):
        run_fit_cli(make_tickets(3000), "--trials", 6, "--no-tracking")
    return directory / "run"


@pytest.fixture(scope="session")
def payments_run(tmp_path_factory):
    """Fitted on the first 40 of the 60 days."""
    directory = tmp_path_factory.mktemp("payments")
    flags = ["--time", "at", "--entity", "card", "--entity", "shop_id", "--label-delay", "1d"]
    with chdir(directory):
        run_fit_cli(select_days(make_payments(), 0, 40), *flags, "--trials", 3, "--no-tracking")
    return directory / "run"


@pytest.fixture
def ready_store(binary_run):
    """An mlflow.db in the test's directory, which saves creating one."""
    shutil.copy(binary_run.parent / "mlflow.db", "mlflow.db")


@pytest.fixture(params=["fork", pytest.param("loky", marks=pytest.mark.slow)])
def start_method(request, monkeypatch):
    """loky is what macOS and Windows use."""
    monkeypatch.setenv("AUTOIMB_START_METHOD", request.param)
