"""Measures the seconds and peak memory (MB) of a command and its workers, or of a function call."""

import multiprocessing
import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil

# Set the environment variable AUTOIMB to another version's executable to measure that version.
AUTOIMB = [os.environ["AUTOIMB"]] if "AUTOIMB" in os.environ else [sys.executable, "-m", "autoimb"]
DISCARD_OUTPUT = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
_DRIFT_EXIT_STATUS = 3


def _read_memory_mb(pid):
    """The process tree's proportional set size, which counts each shared page once."""
    total_bytes = 0
    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        for process in [parent, *parent.children(recursive=True)]:
            total_bytes += process.memory_full_info().pss
    return total_bytes / 1e6


def measure_command(*arguments, cwd, with_memory=True):
    """`with_memory` polls the memory use, which slows a command that is pinned to one core."""
    start_time, peak_mb = time.perf_counter(), 0
    with subprocess.Popen([*AUTOIMB, *map(str, arguments)], cwd=cwd, **DISCARD_OUTPUT) as process:
        while process.poll() is None:
            peak_mb = max(peak_mb, _read_memory_mb(process.pid)) if with_memory else 0
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.25)
    if process.returncode not in (0, _DRIFT_EXIT_STATUS):
        command = " ".join(map(str, arguments))
        raise RuntimeError(f"autoimb {command} failed with exit status {process.returncode}")
    return time.perf_counter() - start_time, peak_mb


def measure_call(function):
    """Calls `function` in a forked process. The memory is the increase in its peak RSS."""

    def run_in_child(connection):
        import resource

        initial_peak_kb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        start_time = time.perf_counter()
        function()
        seconds = time.perf_counter() - start_time
        peak_kb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        connection.send((seconds, (peak_kb - initial_peak_kb) / 1e3))

    receiver, sender = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=run_in_child, args=(sender,))
    process.start()
    sender.close()
    measurement = receiver.recv()
    process.join()
    return measurement
