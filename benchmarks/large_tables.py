"""Measures fits on tables that are sampled as they are read, and the reading of a 1 GB CSV.

python benchmarks/large_tables.py sizes DIRECTORY [10 30 100]   # millions of rows; keeps the files
python benchmarks/large_tables.py forced                        # a sample against the whole table
python benchmarks/large_tables.py csv DIRECTORY
"""

import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from measure import measure_command
from scale import save_csv
from sklearn import metrics
from tables import make_business_table

from autoimb.persistence.model_file import load_model

PART_ROWS, TEST_PART_COUNT, TEST_SEED = 1_000_000, 3, 10_000


def make_part(seed, model_seed=40):
    return make_business_table(PART_ROWS, 20, 0.001, model_seed, seed)


def score_run(run_directory, test):
    outputs = load_model(run_directory).predict_table(test)
    estimate = json.loads((run_directory / "summary.json").read_text())["estimate"]
    return {
        "AP": metrics.average_precision_score(test.target, outputs.proba_1),
        "F1": metrics.f1_score(test.target, outputs.prediction),
        **{f"F1 {key}": value for key, value in estimate.items()},
        "probability ratio": outputs.proba_1.mean() / test.target.mean(),
    }


def measure_fit(source, test_seeds, model_seed, *flags):
    with tempfile.TemporaryDirectory() as directory:
        arguments = "fit", source, "--target", "target", "--out", "run", *flags
        seconds, peak_mb = measure_command(*arguments, cwd=directory)
        test = pd.concat(make_part(seed, model_seed) for seed in test_seeds)
        return {"seconds": seconds, "MB": peak_mb} | score_run(Path(directory, "run"), test)


def measure_sizes(directory, *sizes):
    results = {}
    for part_count in map(int, sizes or (10, 30, 100)):
        (source := Path(directory).absolute() / f"{part_count}M").mkdir(parents=True, exist_ok=True)
        for seed in range(part_count):
            if not (part := source.parent / f"part-{seed}.parquet").exists():
                make_part(seed).to_parquet(part)
            if not (source / part.name).exists():
                (source / part.name).hardlink_to(part)
        results[source.name] = measure_fit(
            source, range(TEST_SEED, TEST_SEED + TEST_PART_COUNT), 40
        )
    print(pd.DataFrame(results).T.round(3).to_string())


def measure_forced_sample():
    """Tables of 2,000,000 rows, whole and at a tenth, side by side with one worker each."""
    differences = []
    for model_seed in range(41, 45):
        with tempfile.TemporaryDirectory() as directory:
            table = pd.concat(make_part(seed, model_seed) for seed in (0, 1))
            table.to_parquet(source := Path(directory, "data.parquet"))
            arguments = source, range(TEST_SEED, TEST_SEED + 2), model_seed, "--no-tracking"
            with ThreadPoolExecutor(2) as pool:
                fits = [
                    pool.submit(measure_fit, *arguments, "--jobs", 1, *flags)
                    for flags in ([], ["--max-rows", 200_000])
                ]
            whole, sample = (fit.result() for fit in fits)
        print(pd.DataFrame({"whole": whole, "sample": sample}).T.round(3).to_string(), flush=True)
        differences.append(sample["AP"] - whole["AP"])
    error = np.std(differences, ddof=1) / np.sqrt(len(differences))
    print(
        f"AP of the sample, less that of the whole table: {np.mean(differences):+.4f} ± {error:.4f}"
    )


def measure_csv(directory):
    (directory := Path(directory)).mkdir(parents=True, exist_ok=True)
    if not (directory / "large.csv").exists():
        save_csv(pd.concat(map(make_part, range(8))), directory / "large.csv")
    save_csv(make_part(TEST_SEED)[:50_000], directory / "small.csv")
    with tempfile.TemporaryDirectory() as run:
        flags = "--target", "target", "--models", "linear", "--trials", 1, "--no-tracking"
        measure_command("fit", "small.csv", *flags, "--out", run, cwd=directory)
        for arguments in ("inspect", "large.csv", *flags[:2]), ("predict", run, "large.csv"):
            print(
                arguments[0],
                "{:.1f} s, {:,.0f} MB".format(*measure_command(*arguments, cwd=directory)),
            )


if __name__ == "__main__":
    {"sizes": measure_sizes, "forced": measure_forced_sample, "csv": measure_csv}[sys.argv[1]](
        *sys.argv[2:]
    )
