"""Times `refit`, and compares its model with that of a new search on a later period.

    python benchmarks/refit.py BUSINESS/*/*.csv.gz

The source run is searched on the earliest 60% of split 0's training rows, and refitted on all of
them. A log also gets a new search on all. Each search has one core and the default budget. The
refits run one at a time, with the default flags.
"""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
from measure import measure_command
from referee import get_dataset_name, get_label_delay, load_split
from sklearn.metrics import average_precision_score, f1_score

from autoimb.persistence.model_file import load_model

SOURCE_SHARE = 0.6


def run_search(path, directory, name):
    flags = ["--task", "regression" if path.parent.name == "regression" else "classification"]
    if path.parent.name == "events":
        flags += ["--time", "time", "--positive", 1, "--entity", "auto"]
    if delay := get_label_delay(path):
        flags += ["--label-delay", delay]
    arguments = f"{name}.csv", "--target", "target", "--jobs", 1, "--no-tracking", "--out", name
    measure_command("fit", *arguments, *flags, cwd=directory, with_memory=False)


def measure_refit(path, directory, test):
    arguments = "refit", "source", "search.csv", "--out", "refit"
    result = {"seconds": measure_command(*arguments, cwd=directory, with_memory=False)[0]}
    for name in ("refit", "search") if path.parent.name == "events" else ():
        outputs = load_model(directory / name).predict_table(test)
        result[f"F1 {name}"] = f1_score(test.target, outputs.prediction)
        result[f"AP {name}"] = average_precision_score(test.target, outputs.proba_1)
    print(get_dataset_name(path), result, file=sys.stderr)
    return result


def main(root, paths):
    searches, tables = [], {}
    for path in paths:
        (directory := root / get_dataset_name(path)).mkdir(parents=True)
        train, test = load_split(path, 0)
        is_log, tables[directory.name] = path.parent.name == "events", (path, directory, test)
        train = train if is_log else train.sample(frac=1, random_state=0)
        train.to_csv(directory / "search.csv", index=False)
        train[: int(SOURCE_SHARE * len(train))].to_csv(directory / "source.csv", index=False)
        searches += [(path, directory, name) for name in ("source", "search")[: 1 + is_log]]
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        list(pool.map(lambda search: run_search(*search), searches))
    results = pd.DataFrame({name: measure_refit(*table) for name, table in tables.items()}).T
    print(results.round(3).to_string())
    for metric in "F1", "AP":
        differences = results[f"{metric} refit"] - results[f"{metric} search"]
        print(f"{metric}, refit less search: {differences.mean():+.4f} ± {differences.sem():.4f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), list(map(Path, sys.argv[1:])))
