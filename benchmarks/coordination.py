"""Measures the coordinator's CPU time per trial, which limits a search's useful worker count.

python benchmarks/coordination.py
"""

import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import override

import pandas as pd
from tables import make_business_table

from autoimb.commands.fit import run_fit
from autoimb.commands.shared.fit_session import FitCallback, FitRequest
from autoimb.dataset.builder import prepare_dataset
from autoimb.io.table import Table
from autoimb.options import Options, SearchBudget

SCHEDULER_PORT = 18786
WARMUP_TRIALS = 20


class TrialTimer(FitCallback):
    """Records this process's CPU time, which excludes the scheduler's and the workers'."""

    def __init__(self):
        self.timings = []

    @override
    def on_trial(self, trial):
        self.timings.append((time.process_time(), trial.seconds))


if __name__ == "__main__":
    table, options, timer = make_business_table(3000, model_seed=50), Options(), TrialTimer()
    data = prepare_dataset(Table(table.drop(columns="target")), table["target"], options)
    dask, address = [sys.executable, "-m", "dask"], f"tcp://127.0.0.1:{SCHEDULER_PORT}"
    host_flags = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", address, "--nthreads", "1", "--no-nanny"]
    with ExitStack() as stack:
        run_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for arguments in (["scheduler", "--port", str(SCHEDULER_PORT)], worker, worker):
            process = subprocess.Popen([*dask, *arguments, *host_flags], stderr=subprocess.DEVNULL)
            stack.callback(process.kill)
        time.sleep(5)
        budget = SearchBudget(time_budget=600, trials=100, scheduler=address)
        run_fit(data, FitRequest(options, budget, run_directory, write_report=False), timer)
    timings = pd.DataFrame(timer.timings, columns=["cpu_time", "seconds"])
    overhead = timings.cpu_time.diff()[WARMUP_TRIALS:].mean()
    print(f"{1000 * overhead:.1f} ms to coordinate a trial of {timings.seconds.mean():.2f} s")
