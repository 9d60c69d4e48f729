"""Counts the alarms that `monitor` raises on batches with and without drift.

python benchmarks/false_alarms.py [TABLE.csv...]   # by default, generated tables
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from referee import load_split
from scale import save_csv
from tables import make_business_table

from autoimb import AutoImbClassifier, AutoImbRegressor
from autoimb.commands.monitor import detect_drift

BATCH_COUNT_BY_SIZE = {200: 40, 1000: 30, 10_000: 25, 100_000: 5}


def fit_model(train, is_classification):
    estimator = (AutoImbClassifier if is_classification else AutoImbRegressor)(time_budget=10)
    return estimator.fit(train.drop(columns="target"), train.target).model_


def count_alarms(model, batches):
    with tempfile.TemporaryDirectory() as directory:
        path, alarm_count = Path(directory, "batch.csv"), 0
        for batch in batches:
            save_csv(batch, path)
            result, _ = detect_drift(model, path, None, on_progress=lambda message: None)
            alarm_count += result["alarm"]
    return alarm_count


def measure_generated_table(model_seed, row_count, rare_share):
    model = fit_model(make_business_table(row_count, 15, rare_share, model_seed), bool(rare_share))
    seeds = iter(range(1, 1000))

    def generate_batches(size, count):
        for _ in range(count):
            yield make_business_table(size, 15, rare_share, model_seed, next(seeds))

    false_alarms = {
        size: count_alarms(model, generate_batches(size, count))
        for size, count in BATCH_COUNT_BY_SIZE.items()
    }
    drifted = (
        batch.assign(x0=batch.x0 + batch.x0.std() / 2) for batch in generate_batches(1000, 10)
    )
    return (
        f"{row_count:,} rows, rare {rare_share}: "
        f"{sum(false_alarms.values())} false alarms in 100 {false_alarms}; "
        f"half a standard deviation is found in {count_alarms(model, drifted)} of 10"
    )


def measure_real_table(path):
    """The batches of test rows overlap, so their alarms are not independent."""
    train, test = load_split(path, 0)
    model = fit_model(train, path.parent.name != "regression")
    sizes = np.geomspace(min(200, len(test)), len(test), 20).astype(int)
    batches = (test.sample(size, random_state=seed) for seed, size in enumerate(sizes))
    return f"{path.stem}: {count_alarms(model, batches)} false alarms in 20"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for path in map(Path, sys.argv[1:]):
        print(measure_real_table(path), flush=True)
    if not sys.argv[1:]:
        for parameters in ((60, 1000, 0.1), (61, 20_000, 0.02), (62, 3000, None)):
            print(measure_generated_table(*parameters), flush=True)
