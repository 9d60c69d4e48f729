"""A fit restores the global settings of the caller's process."""

import logging
import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import optuna
import pytest
import threadpoolctl
from support import make_loans, save_csv

from autoimb import AutoImbClassifier

AUTOLOG_SCRIPT = """
import mlflow, pandas
from sklearn.linear_model import Ridge
from autoimb import AutoImbClassifier

table = pandas.read_csv("data.csv")
X, y = table.drop(columns="y"), table.y
mlflow.set_tracking_uri("sqlite:///mlflow.db")
mlflow.set_experiment("user")
mlflow.autolog(silent=True, log_models=False, log_datasets=False)
AutoImbClassifier(trials=3, models=["linear", "xgboost"]).fit(X, y).score(X, y)
assert len(mlflow.search_runs()) == 0

with mlflow.start_run() as parent:
    search = AutoImbClassifier(trials=2, models=["linear"], register="nested").fit(X, y)
    assert mlflow.active_run().info.run_id == parent.info.run_id
assert mlflow.get_parent_run(search.summary_["mlflow"]["run_id"]).info.run_id == parent.info.run_id
assert len(mlflow.search_runs()) == 4

Ridge().fit(X[["debt"]], X.income)
assert len(mlflow.search_runs()) == 5
"""


def test_settings_are_restored_after_concurrent_fits():
    def fit_classifier(seed):
        table = make_loans(seed=seed)
        return AutoImbClassifier(trials=2, models=["linear"]).fit(table.drop(columns="y"), table.y)

    def get_settings():
        pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
        return optuna.logging.get_verbosity(), warnings.filters[:], dict(os.environ), pools

    fit_classifier(0)  # Libraries add warning filters of their own as they are imported.
    optuna.logging.set_verbosity(logging.INFO)
    before = get_settings()
    with ThreadPoolExecutor(2) as pool:
        assert len(list(pool.map(fit_classifier, range(6)))) == 6
    assert get_settings() == before
    fit_classifier(1)
    assert get_settings() == before


@pytest.mark.slow
def test_autolog_skips_trials_and_active_run_becomes_parent(ready_store):
    save_csv(make_loans())
    result = subprocess.run([sys.executable, "-c", AUTOLOG_SCRIPT], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
