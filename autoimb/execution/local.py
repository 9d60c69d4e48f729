"""Trials in worker processes on this machine. A worker that dies is replaced."""

import time
from collections.abc import Hashable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from typing import Any

import joblib

from autoimb.execution import executor
from autoimb.trials.context import CVContext
from autoimb.utils.processes import ChildProcess, ProcessLauncher


def _serve_tasks(context: CVContext, pipe: Connection) -> None:
    with executor.apply_worker_settings():
        while True:
            pipe.send(executor.run_task(context, *pipe.recv()))


class LocalExecutor(executor.Executor):
    def __init__(self, context: CVContext, n_jobs: int | None) -> None:
        super().__init__()
        self.launcher = ProcessLauncher(partial(_serve_tasks, context))
        self.n_jobs = n_jobs if n_jobs and n_jobs > 0 else joblib.cpu_count()
        self.idle_workers: list[ChildProcess] = []
        self.active_workers: dict[Hashable, ChildProcess] = {}

    @property
    def n_workers(self) -> int:
        return self.n_jobs

    def __exit__(self, *_: object) -> None:
        self.cancel_all()
        while self.idle_workers:
            self.idle_workers.pop().kill_and_join()

    def _start_task(self, key: Hashable, task: executor.Task) -> float:
        worker = self.idle_workers.pop() if self.idle_workers else self.launcher.start_process()
        self.active_workers[key] = worker
        with suppress(ConnectionError):  # `_poll_results` reports a dead worker.
            worker.pipe.send(task)
        return time.monotonic()

    def _poll_results(self) -> list[tuple[Any, Any]]:
        ready = wait([w.pipe for w in self.active_workers.values()], executor.POLL_SECONDS)
        finished = []
        for key in [key for key, worker in self.active_workers.items() if worker.pipe in ready]:
            worker = self.active_workers.pop(key)
            try:
                finished.append((key, worker.pipe.recv()))
                self.idle_workers.append(worker)
            except EOFError, OSError:
                worker.kill_and_join()
                reason = "the worker crashed or ran out of memory"
                finished.append((key, executor.TaskFailure(reason)))
        return finished

    def _stop_task(self, key: Hashable) -> None:
        self.active_workers.pop(key).kill_and_join()
