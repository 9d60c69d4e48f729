"""Measures the time and memory of related features, and the latency of one row.

python benchmarks/related.py
"""

import pickle
import tempfile
import timeit
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measure import measure_command
from scale import save_csv

from autoimb import AutoImbClassifier

START, DAY_COUNT, CUTOFF_COUNT, ORDERS_PER_ROW = pd.Timestamp("2024-01-01"), 730, 5, 40
OPTIONS = {"time": "cutoff", "label_delay": "30d"}


def make_tables(row_count):
    rng, order_count = np.random.default_rng(0), ORDERS_PER_ROW * row_count
    customer_count = row_count // CUTOFF_COUNT
    levels = rng.normal(3, 0.5, customer_count)
    owners = rng.integers(customer_count, size=order_count)
    seconds = np.sort(rng.integers(DAY_COUNT * 86_400, size=order_count))
    orders = pd.DataFrame(
        {
            "customer_id": owners,
            "ordered_at": (START + pd.to_timedelta(seconds, "s")).as_unit("s"),
            "amount": rng.lognormal(levels[owners], 0.5).round(2),
            "channel": pd.Categorical.from_codes(rng.integers(3, size=order_count), list("abc")),
        }
    )
    days = np.repeat(DAY_COUNT - 60 * np.arange(CUTOFF_COUNT), customer_count)
    rows = pd.DataFrame({"customer_id": np.tile(np.arange(customer_count), CUTOFF_COUNT)})
    rows["cutoff"] = (START + pd.to_timedelta(days, "D")).as_unit("s")
    rows["target"] = (rng.logistic(2 * levels[rows.customer_id]) > 9).astype(int)
    return rows, orders


def measure_inspection(row_count, suffix):
    """`inspect` reads the files, plans the join and computes every feature, as `fit` does."""
    with tempfile.TemporaryDirectory() as directory:
        rows, orders = make_tables(row_count)
        save_csv(rows, Path(directory, "rows.csv"))
        (save_csv if suffix == "csv" else pd.DataFrame.to_parquet)(
            orders, Path(directory, f"orders.{suffix}")
        )
        del rows, orders
        arguments = f"inspect rows.csv --target target --time cutoff --related orders.{suffix}"
        seconds, megabytes = measure_command(
            *arguments.split(), "--label-delay", "30d", cwd=directory
        )
    return f"{ORDERS_PER_ROW * row_count:,} rows in {suffix}: {seconds:.1f} s, {megabytes:,.0f} MB"


def measure_prediction(row_count):
    rows, orders = make_tables(row_count)
    X, estimator = rows.drop(columns="target"), AutoImbClassifier(trials=4, **OPTIONS)
    model = pickle.loads(
        pickle.dumps(estimator.fit(X, rows.target, related={"orders": orders}).model_)
    )
    own = {"orders": orders[orders.customer_id == 0]}
    row_ms = 1000 * np.median(
        timeit.repeat(partial(model.predict, X[:1], own), number=1, repeat=50)
    )
    seconds = timeit.timeit(partial(model.predict, X, {"orders": orders}), number=1)
    count = len(model.schema.related.features)
    return f"{count} features: one row {row_ms:.1f} ms, {row_count:,} rows {seconds:.2f} s"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(measure_prediction(20_000), flush=True)
    for row_count, suffix in (5000, "csv"), (500_000, "parquet"), (500_000, "csv"):
        print(measure_inspection(row_count, suffix), flush=True)
