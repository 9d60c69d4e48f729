"""Tables and helpers that many tests share."""

import json
import os
import runpy
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from click.testing import CliRunner
from scipy.special import expit

from autoimb.cli import main
from autoimb.dataset.builder import prepare_dataset
from autoimb.io.table import Table
from autoimb.metrics.registry import METRICS
from autoimb.options import DecisionConstraints, Options
from autoimb.trials.context import make_context
from autoimb.validation.evaluators import ClassificationEvaluator
from autoimb.validation.folds import make_folds

PROJECT_ROOT = Path(__file__).parent.parent
AUTOIMB_COMMAND = [sys.executable, "-m", "autoimb"]
FAST_FIT_FLAGS = ["--models", "linear", "--trials", "2", "--no-tracking"]
# A user's own module.
USER_MODULE_SOURCE = """
import numpy as np
from imblearn.over_sampling import SVMSMOTE
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer

class Shrunk(LogisticRegression):
    def predict_proba(self, X):
        return np.sqrt(super().predict_proba(X))

def earned(y_true, y_pred):
    return np.mean((y_pred == "bad") * np.where(y_true == "bad", 9, -1))

profit, sampler = make_scorer(earned), SVMSMOTE(k_neighbors=3)
"""


def make_loans(rows=600, rare_share=0.12, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "income": rng.normal(4000, 900, rows).round(2),
            "debt": rng.gamma(4, 1, rows).round(2),
            "late": rng.poisson(2, rows),
            "home": rng.choice(["own", "rent", "café"], rows),
        }
    )
    risk = (4000 - table.income) / 900 + table.debt / 2 + (table.home == "rent")
    risk += rng.normal(0, 0.5, rows)
    return table.assign(y=np.where(risk > risk.quantile(1 - rare_share), "bad", "good"))


def make_losses(rows=600, seed=0):
    table = make_loans(rows, seed=seed)
    noise = np.random.default_rng(seed + 99).normal(0, 0.2, rows)
    return table.assign(
        y=(100 * np.exp(0.3 * table.debt + 0.5 * (table.home == "rent") + noise)).round(1)
    )


def make_grades(rows=600, seed=0):
    table = make_loans(rows, seed=seed)
    noise = np.random.default_rng(seed + 7).normal(0, 0.3, rows)
    late = (table.y == "good") & (table.late + noise > 3.5)
    return table.assign(y=table.y.mask(late, "late"))


def make_tickets(rows=1500, seed=0):
    """Free text, a numeric code, a product name and a recurring id, each with a signal."""
    rng, fixed_rng = np.random.default_rng(seed), np.random.default_rng(1234)
    tokens = ["".join(fixed_rng.choice(list("abcdefghij"), 3 + k % 5)) for k in range(400)]
    postcodes = fixed_rng.choice(89_999, 60, replace=False) + 10_000
    notes = rng.choice(tokens, (rows, 8)).astype(object)
    has_keyword, area, agent = rng.random(rows) < 0.07, *rng.integers(60, size=(2, rows))
    notes[has_keyword, 3] = rng.choice(["lawyer", "ombudsman"], has_keyword.sum())
    risk = -3.5 + 4 * has_keyword + 3.5 * (area % 10 == 0) + 3.5 * (agent % 10 == 0)
    return pd.DataFrame(
        {
            "note": list(map(" ".join, notes)),
            "area": postcodes[area],
            "product": [f"{a} {b}" for a, b in rng.choice(tokens[:40], (rows, 2))],
            "employee_id": [f"E{k:04}" for k in agent],
            "amount": rng.gamma(3, 20, rows).round(2),
            "y": np.where(rng.logistic(0, 0.5, rows) < risk, "bad", "good"),
        }
    )


def make_payments(days=60, seed=0):
    """A stolen card pays five times its own usual amount, and a hacked shop's payments are bad."""
    rng, rows, cards, shops = np.random.default_rng(seed), 150 * days, 150, 200
    day = np.sort(rng.uniform(0, days, rows))
    card, shop = rng.integers(cards, size=rows), rng.integers(shops, size=rows)
    is_stolen = rng.random(rows) < 0.03
    is_hacked = np.abs(day - rng.uniform(0, 8 * days, shops)[shop]) < 10
    amount = rng.lognormal(3.5, 1.5, cards)[card] * rng.lognormal(0, 0.2, rows)
    return pd.DataFrame(
        {
            "at": (pd.Timestamp("2026-01-01") + pd.to_timedelta(day, "D")).floor("s"),
            "card": [f"K{4000 + k}" for k in card],
            "shop_id": 500 + shop,
            "amount": (amount * np.where(is_stolen, 5, 1)).round(2),
            "y": np.where(is_stolen | is_hacked, "bad", "good"),
        }
    )


def select_days(log, start, end):
    return log[(log["at"] - pd.Timestamp("2026-01-01")).dt.days.between(start, end - 1)]


def make_dataset(table, **options):
    return prepare_dataset(Table(table.drop(columns="y")), table["y"], Options(**options))


def make_shop(*arguments):
    return runpy.run_path(str(PROJECT_ROOT / "examples/make_related_data.py"))["make_shop"](
        *arguments
    )


def make_churn_rows(orders):
    """Every 30 days, whether each customer of the last 30 days has no order in the next 30."""
    parts = []
    for cutoff in pd.date_range("2025-03-02", "2026-01-01", freq="30D"):
        periods = (orders.ordered_at - cutoff) // pd.Timedelta(days=30)
        rows = pd.DataFrame({"customer_id": np.unique(orders.customer_id[periods == -1])})
        has_order = rows.customer_id.isin(orders.customer_id[periods == 0])
        parts.append(rows.assign(cutoff=cutoff, y=1 - has_order.astype(int)))
    return pd.concat(parts, ignore_index=True)


def make_related_dataset(table, related, **options):
    tables = {name: Table(frame) for name, frame in related.items()}
    return prepare_dataset(
        Table(table.drop(columns="y")), table["y"], Options(**options), None, tables
    )


def make_cv_context(table, folds=3, sample_size=None, screening_rows=None, **options):
    data = make_dataset(table, **options)
    splits = make_folds(data, folds, 0, sample_size=sample_size)
    return make_context(data, splits, Options(**options), METRICS["f1"], screening_rows)


def make_class_evaluator(y, metric="f1", **constraints):
    weights, constraints = np.ones(len(y)), DecisionConstraints(**constraints)
    return ClassificationEvaluator(y, weights, weights, METRICS[metric], y.max() + 1, constraints)


def sample_binary_problem(row_count, seed, metric="f1", **constraints):
    """Return an evaluator and the true probabilities from which its labels were drawn."""
    rng = np.random.default_rng(seed)
    proba = expit(rng.normal(-4.5, 3, (row_count, 1)))
    y = (rng.random(row_count) < proba[:, 0]).astype(int)
    return make_class_evaluator(y, metric, **constraints), proba


def save_csv(table, name="data.csv"):
    table.to_csv(name, index=False)
    return name


def call_cli(*arguments, input=None):
    """Runs in this process, to save the import time. Workers are still real processes."""
    return CliRunner().invoke(main, list(map(str, arguments)), input, catch_exceptions=False)


def run_cli(*arguments):
    result = call_cli(*arguments)
    assert result.exit_code == 0, result.stderr
    return result


def get_cli_error(*arguments):
    result = call_cli(*arguments)
    assert result.exit_code == 2, result.output
    return " ".join(result.stderr.split())


def read_summary(run_directory):
    return json.loads((Path(run_directory) / "summary.json").read_text(encoding="utf-8"))


def run_fit_cli(table, *flags, out="run"):
    run_cli("fit", save_csv(table), "--target", "y", "--out", out, *flags)
    return read_summary(out)


def run_predict_cli(model, table, *flags):
    path = save_csv(table, "rows.csv") if isinstance(table, pd.DataFrame) else table
    run_cli("predict", model, path, "--out", "out.csv", "--force", *flags)
    return pd.read_csv("out.csv", keep_default_na=False)


def predict_without_autoimb(model_path, rows_path):
    script = """
import json, pickle, sys
sys.modules["autoimb"] = None
import pandas
with open(sys.argv[1], "rb") as file:
    print(json.dumps(pickle.load(file).predict(pandas.read_csv(sys.argv[2], dtype=str)).tolist()))
"""
    return json.loads(
        subprocess.check_output([sys.executable, "-c", script, model_path, rows_path])
    )


def wait_until(condition, timeout_seconds=90):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition was not met before the timeout"
        time.sleep(0.02)
    return result


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_port_open(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def kill_process_tree(process):
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        for descendant in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                descendant.kill()


@contextmanager
def spawn_process(*command, **options):
    no_output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        list(map(str, command)), start_new_session=True, **no_output | options
    ) as process:
        try:
            yield process
        finally:
            kill_process_tree(process)


def read_trial_files(run_directory="run"):
    return {path.name: path.read_bytes() for path in Path(run_directory).glob("state/trial-*.pkl")}


def list_child_runs(summary):
    from mlflow import MlflowClient

    client, parent = MlflowClient(summary["mlflow"]["tracking_uri"]), summary["mlflow"]["run_id"]
    experiment = client.get_run(parent).info.experiment_id
    return client.search_runs([experiment], f"tags.mlflow.parentRunId = '{parent}'")


@contextmanager
def open_browser_page():
    from playwright.sync_api import sync_playwright

    executable = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if not executable:
        pytest.skip("needs Chromium or Chrome on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable)
        yield browser.new_page(viewport={"width": 1400, "height": 900})
        browser.close()


@contextmanager
def start_tracking_server():
    """Yields the process and the port. The server starts from a copy of the test's mlflow.db."""
    Path("server").mkdir()
    shutil.copy("mlflow.db", "server")
    port, env = find_free_port(), os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    store = ["--backend-store-uri", "sqlite:///mlflow.db", "--workers", 1, "--port", port]
    with spawn_process(
        sys.executable, "-m", "mlflow", "server", *store, cwd="server", env=env
    ) as server:
        wait_until(lambda: is_http_ok(port))
        yield server, port


def is_http_ok(port, path="health"):
    if not is_port_open(port):
        return False
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/{path}") as response:
        return response.status == 200
