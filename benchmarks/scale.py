"""Measures the largest and the widest inputs, the startup time, and scaling with the core count.

python benchmarks/scale.py table DATA    # writes DATA/binary/million.csv, for referee.py
python benchmarks/scale.py [million|text|wide|small|startup|stream|cores]...
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from measure import AUTOIMB, measure_command
from referee import split_table
from sklearn import metrics
from tables import make_business_table, make_complaints

from autoimb.persistence.model_file import load_model


def save_csv(table, path):
    pyarrow.csv.write_csv(pa.Table.from_pandas(table, preserve_index=False), path)


def make_million_table():
    """Has 1.5 million rows, since each split trains on two thirds of them."""
    return make_business_table(1_500_000, 30, rare_share=0.002, model_seed=30)


def measure_fit(directory, train, *flags, test=None, run_name="run"):
    save_csv(train, directory / "data.csv")
    arguments = ["fit", "data.csv", "--target", "target", "--out", run_name, *flags]
    seconds, peak_mb = measure_command(*arguments, cwd=directory)
    summary = json.loads((directory / run_name / "summary.json").read_text())
    report = f"{seconds:.1f} s, {peak_mb:,.0f} MB, {summary['trials']} trials"
    report += f", ended by {summary['search']['ended']}"
    if test is not None:
        outputs = load_model(directory / run_name).predict_table(test)
        report += f"; F1 {metrics.f1_score(test.target, outputs.prediction):.3f}"
        report += f" (estimate {summary['estimate']['value']:.3f})"
        report += f", AP {metrics.average_precision_score(test.target, outputs.proba_1):.3f}"
        report += f", ROC-AUC {metrics.roc_auc_score(test.target, outputs.proba_1):.3f}"
    return report


def measure_million_rows(directory):
    train, test = split_table(make_million_table(), 0, stratified=True)
    return measure_fit(directory, train, test=test)


def measure_text_table(directory):
    table = make_complaints(240_000)
    return measure_fit(directory, table[:200_000], test=table[200_000:])


def measure_wide_table(directory):
    rng = np.random.default_rng(31)
    table = pd.DataFrame(rng.normal(size=(2500, 10_000)).round(3)).add_prefix("gene")
    target = (rng.random(2500) < 0.15).astype(int)
    table.iloc[:, ::500] += 0.7 * target[:, None]
    table = pd.concat([table, pd.Series(target, name="target")], axis=1)
    return measure_fit(directory, table[:500], test=table[500:])


def measure_small_table(directory):
    report = measure_fit(directory, make_business_table(1000, rare_share=0.1, model_seed=32))
    command, start_time = [*AUTOIMB, "fit", "data.csv", "--target", "target"], time.perf_counter()
    with subprocess.Popen(command, cwd=directory, stderr=subprocess.PIPE) as process:
        process.stderr.readline()
        report += f"; first line after {time.perf_counter() - start_time:.2f} s"
        process.kill()
    help_seconds, _ = measure_command("--help", cwd=directory)
    return f"{report}; --help {help_seconds:.2f} s"


def measure_startup(directory):
    """The median duration of three fits of one trial, each in a new directory."""
    save_csv(make_business_table(4000, model_seed=32), directory / "data.csv")
    arguments, medians = ["fit", "../data.csv", "--target", "target", "--trials", 1], []
    for flags in ([], ["--no-tracking"]):
        paths = [tempfile.mkdtemp(dir=directory) for _ in range(3)]
        runs = [measure_command(*arguments, *flags, cwd=path, with_memory=False) for path in paths]
        medians.append(np.median([seconds for seconds, _ in runs]))
    return "{:.1f} s with a new MLflow store, {:.1f} s without tracking".format(*medians)


def measure_streaming(directory):
    table = make_business_table(500_000, 10, model_seed=33)
    measure_fit(directory, table[:5000], "--time-budget", 15, "--no-tracking")
    save_csv(table, directory / "chunk.csv")
    header, _, body = (directory / "chunk.csv").read_bytes().partition(b"\n")
    with (directory / "large.csv").open("wb") as file:
        file.writelines([header, b"\n", *[body] * 20])
    seconds, peak_mb = measure_command("predict", "run", "large.csv", cwd=directory)
    return f"{seconds:.0f} s, {peak_mb:,.0f} MB"


def measure_core_scaling(directory):
    table, all_cpus = make_business_table(3000, model_seed=34), sorted(os.sched_getaffinity(0))
    flags, reports = ["--time-budget", 30, "--trials", 10_000], []
    for core_count in (1, 2):
        os.sched_setaffinity(0, all_cpus[:core_count])
        reports.append(measure_fit(directory, table, *flags, run_name=f"run{core_count}"))
    os.sched_setaffinity(0, all_cpus)
    return " | ".join(reports)


BENCHMARKS = {
    "million": measure_million_rows,
    "text": measure_text_table,
    "wide": measure_wide_table,
    "small": measure_small_table,
    "startup": measure_startup,
    "stream": measure_streaming,
    "cores": measure_core_scaling,
}

if __name__ == "__main__":
    if sys.argv[1:2] == ["table"]:
        (Path(sys.argv[2]) / "binary").mkdir(parents=True, exist_ok=True)
        save_csv(make_million_table(), Path(sys.argv[2]) / "binary/million.csv")
    else:
        for name, run_benchmark in BENCHMARKS.items():
            if name in sys.argv[1:] or not sys.argv[1:]:
                with tempfile.TemporaryDirectory() as directory:
                    print(f"{name}: {run_benchmark(Path(directory))}", flush=True)
