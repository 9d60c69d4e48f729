"""Measures the prediction time of a loaded model: model.pkl, or AutoGluon's best preset.

    taskset -c 0 python benchmarks/latency.py autoimb DATA.csv...
    taskset -c 0 peers/bin/python benchmarks/latency.py autogluon-best DATA.csv...

Prints the seconds for a one-row DataFrame, for a dict and for 100,000 rows, and the size in MB.
"""

import pickle
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
from peers import BEST_PRESET
from referee import load_split

BUDGET_SECONDS = 30
BATCH_ROWS, SAMPLE_ROWS, MAX_SAMPLE_SECONDS = 100_000, 10_000, 2


def measure_row_latency(model, row):
    return np.median(timeit.repeat(lambda: model.predict(row), number=1, repeat=25))


def measure_batch_latency(model, batch):
    """Extrapolates from `SAMPLE_ROWS` rows if they take longer than `MAX_SAMPLE_SECONDS`."""
    sample_seconds = timeit.timeit(lambda: model.predict(batch[:SAMPLE_ROWS]), number=1)
    if sample_seconds > MAX_SAMPLE_SECONDS:
        return sample_seconds * BATCH_ROWS / SAMPLE_ROWS
    return timeit.timeit(lambda: model.predict(batch), number=1)


def fit_autoimb(train, task, directory):
    from autoimb import AutoImbClassifier, AutoImbRegressor

    estimator_class = AutoImbRegressor if task == "regression" else AutoImbClassifier
    estimator = estimator_class(time_budget=BUDGET_SECONDS / 2, n_jobs=1)
    pickled = pickle.dumps(estimator.fit(train.drop(columns="target"), train["target"]).model_)
    return pickle.loads(pickled), len(pickled)


def fit_autogluon_best(train, task, directory):
    from autogluon.tabular import TabularPredictor

    metric = {"binary": "f1", "multiclass": "f1_macro", "regression": "rmse"}[task]
    model = TabularPredictor(
        "target", problem_type=task, eval_metric=metric, path=directory, verbosity=0
    )
    model.fit(train, time_limit=BUDGET_SECONDS, num_cpus=1, **BEST_PRESET).persist()
    return model, model.disk_usage()


if __name__ == "__main__":
    system = sys.argv[1]
    fit_model = {"autoimb": fit_autoimb, "autogluon-best": fit_autogluon_best}[system]
    for path in map(Path, sys.argv[2:]):
        train, test = load_split(path, 0)
        X_test = test.drop(columns="target")
        with tempfile.TemporaryDirectory() as directory:
            model, size_bytes = fit_model(train, path.parent.name, directory)
            batch = X_test.sample(BATCH_ROWS, replace=True, random_state=0, ignore_index=True)
            row_seconds = measure_row_latency(model, batch[:1])
            batch_seconds = measure_batch_latency(model, batch)
            record = batch[:1].to_dict("records")[0]
            dict_seconds = measure_row_latency(model, record) if system == "autoimb" else np.nan
        timings = f"{row_seconds:.5f},{dict_seconds:.5f},{batch_seconds:.3f}"
        print(f"{path.stem},{system},{timings},{size_bytes / 1e6:.2f}", flush=True)
