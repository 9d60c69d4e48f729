"""Measures the time and memory of history features, and the latency of one event.

python benchmarks/history.py
"""

import pickle
import time
import warnings
from functools import partial

import numpy as np
from measure import measure_call
from tables import make_payments

from autoimb import AutoImbClassifier
from autoimb.dataset.builder import prepare_dataset
from autoimb.io.table import Table
from autoimb.options import Options

HISTORY_OPTIONS = {"time": "at", "entity": ("card", "terminal"), "label_delay": "7d"}


def measure_history_features(row_count):
    """The time and peak memory that `entity` adds to `prepare_dataset`."""
    log = make_payments(row_count)
    prepare = partial(prepare_dataset, Table(log.drop(columns="target")), log.target)
    with_history = measure_call(partial(prepare, Options(**HISTORY_OPTIONS)))
    without_history = measure_call(partial(prepare, Options(time="at")))
    seconds, megabytes = np.subtract(with_history, without_history)
    return f"{row_count:,} events: {seconds:.1f} s, {megabytes:,.0f} MB"


def measure_event_latency(row_count, event_count=10_000):
    """Times `predict_proba` plus `update`. The default `event_count` compacts the log twice."""
    log = make_payments(row_count + event_count)
    X, estimator = log.drop(columns="target"), AutoImbClassifier(**HISTORY_OPTIONS)
    pickled = pickle.dumps(estimator.fit(X[:row_count], log.target[:row_count]).model_)
    model, latencies_ms = pickle.loads(pickled), []
    for event in X[row_count:].astype({"at": str}).to_dict("records"):
        start_time = time.perf_counter()
        model.predict_proba(event)
        model.update(event)
        latencies_ms.append(1000 * (time.perf_counter() - start_time))
    median, p99, maximum = np.quantile(latencies_ms, [0.5, 0.99, 1])
    return (
        f"after {row_count:,} events ({len(pickled) / 1e6:.0f} MB): median {median:.1f} ms, "
        f"mean {np.mean(latencies_ms):.1f}, 99% {p99:.1f}, longest {maximum:.0f}"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for row_count in (50_000, 500_000, 5_000_000):
        print(measure_history_features(row_count), flush=True)
    for row_count in (50_000, 5_000_000):
        print(measure_event_latency(row_count), flush=True)
