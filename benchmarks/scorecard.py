"""Compares `--models scorecard` with OptBinning's scorecard and InterpretML's additive EBM.

    python benchmarks/scorecard.py PEERS/bin/python DATA/binary/*.csv

Each fit is a process on one core, timed without its imports, on split 0 of the referee. autoimb's
time budget is a fifth of what the EBM took on the same table.
"""

import json
import os
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import Queue

import pandas as pd
from referee import get_dataset_name, load_split
from sklearn.metrics import average_precision_score, roc_auc_score

TIME_RATIO = 5


def build_estimator(system, X, seconds):
    if system == "autoimb":
        from autoimb import AutoImbClassifier

        return AutoImbClassifier(models="scorecard", time_budget=seconds, n_jobs=1)
    if system == "ebm":
        from interpret.glassbox import ExplainableBoostingClassifier

        return ExplainableBoostingClassifier(interactions=0, n_jobs=1)
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    categories = list(X.select_dtypes(exclude="number"))
    binning = BinningProcess(list(X), categorical_variables=categories)
    return Scorecard(binning, LogisticRegression(max_iter=1000))


def score_system(system, path, seconds):
    warnings.simplefilter("ignore")
    X, X_test = load_split(Path(path), 0)
    y, y_test = X.pop("target"), X_test.pop("target")
    X = X.dropna(axis=1, how="all")  # OptBinning fails on an empty column.
    X_test = X_test[X.columns]
    estimator, start_time = build_estimator(system, X, float(seconds)), time.perf_counter()
    estimator.fit(X, y, **{"metric_missing": "empirical"} if system == "optbinning" else {})
    seconds, scores = time.perf_counter() - start_time, estimator.predict_proba(X_test)[:, 1]
    auc, ap = roc_auc_score(y_test, scores), average_precision_score(y_test, scores)
    print(json.dumps({"auc": auc, "ap": ap, "seconds": seconds}))


def compare_systems(peers_python, *paths):
    idle_cpus = Queue()
    for cpu in os.sched_getaffinity(0):
        idle_cpus.put(cpu)

    def measure_table(path):
        cpu, results = idle_cpus.get(), {}
        for system in "ebm", "optbinning", "autoimb":
            python = sys.executable if system == "autoimb" else peers_python
            seconds = results["ebm"]["seconds"] / TIME_RATIO if results else 0
            command = "taskset", "-c", cpu, python, __file__, "--system", system, path, seconds
            output = subprocess.check_output(list(map(str, command)), text=True)
            results[system] = json.loads(output.splitlines()[-1])
        idle_cpus.put(cpu)
        print(get_dataset_name(Path(path)), results, file=sys.stderr)
        return pd.DataFrame(results).stack().rename(get_dataset_name(Path(path)))

    with ThreadPoolExecutor(idle_cpus.qsize()) as pool:
        table = pd.DataFrame(pool.map(measure_table, paths))
    print(pd.concat([table, table.mean().to_frame("mean").T]).round(4).to_string())
    for peer in "ebm", "optbinning":
        differences = table["auc", "autoimb"] - table["auc", peer]
        print(f"ROC-AUC less that of {peer}: {differences.mean():+.4f} ± {differences.sem():.4f}")


if __name__ == "__main__":
    score_system(*sys.argv[2:]) if sys.argv[1] == "--system" else compare_systems(*sys.argv[1:])
