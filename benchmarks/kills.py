"""Kills a fit after random delays, and checks that it resumes with every finished trial.

python benchmarks/kills.py [KILLS]
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from measure import AUTOIMB, DISCARD_OUTPUT
from tables import make_business_table

from autoimb.persistence.model_file import load_model

TRIAL_COUNT = 12
FIT_ARGUMENTS = f"fit data.csv --target target --out run --trials {TRIAL_COUNT} --jobs 1"
FIT_COMMAND = [*AUTOIMB, *FIT_ARGUMENTS.split()]
TABLE = make_business_table(1100, 6, rare_share=0.1, model_seed=40)


def read_trial_files(directory):
    return {path.name: path.read_bytes() for path in directory.glob("run/state/trial-*.pkl")}


def fit_and_kill(timeout):
    """Kills the fit after `timeout` seconds and resumes it. With None, returns its duration."""
    with tempfile.TemporaryDirectory() as name:
        directory, start_time = Path(name), time.perf_counter()
        TABLE.to_csv(directory / "data.csv", index=False)
        process_options = {"cwd": directory, **DISCARD_OUTPUT}
        with subprocess.Popen(FIT_COMMAND, start_new_session=True, **process_options) as process:
            try:
                process.wait(timeout)
                # The fit finished before `timeout`, so retry with a shorter one.
                return fit_and_kill(0.9 * timeout) if timeout else time.perf_counter() - start_time
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
        finished_trials = read_trial_files(directory)
        subprocess.run([*FIT_COMMAND, "--resume"], check=True, **process_options)
        summary = json.loads((directory / "run/summary.json").read_text())
        assert finished_trials.items() <= read_trial_files(directory).items()
        assert summary["trials"] == TRIAL_COUNT
        assert summary["mlflow"]
        assert len(load_model(directory / "run").predict(TABLE)) == len(TABLE)
        return f"killed at {timeout:.1f} s with {len(finished_trials)} trials finished: resumed"


if __name__ == "__main__":
    kill_count = int(sys.argv[1]) if sys.argv[1:] else 20
    with ThreadPoolExecutor(2) as pool:
        fit_seconds = min(pool.map(fit_and_kill, [None, None]))
        fractions = np.sort(np.random.default_rng(0).uniform(0.2, 0.95, kill_count))
        print(*pool.map(fit_and_kill, fit_seconds * fractions), sep="\n")
