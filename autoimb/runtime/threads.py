"""The size of a thread pool."""

import os


def choose_thread_count(max_threads: int) -> int:
    """One for each core in the CPU affinity mask, which `os.cpu_count` ignores."""
    # `os.process_cpu_count` needs Python 3.13. macOS and Windows have no `sched_getaffinity`.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, max_threads)
