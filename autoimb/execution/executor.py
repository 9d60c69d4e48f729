"""The interface through which trials run, locally or on a cluster."""

import time
import warnings
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import sklearn
from threadpoolctl import threadpool_limits

from autoimb.trials.context import CVContext

_MAX_ERROR_CHARACTERS = 300  # `TaskFailure.reason` is shown in a leaderboard cell.
POLL_SECONDS = 0.05  # The maximum wait for results before the stop conditions are checked.
type Task = tuple[Callable[..., Any], tuple[Any, ...]]  # A function, and its extra arguments.


@dataclass(frozen=True)
class TaskFailure:
    reason: str
    timed_out: bool = False
    seconds: float = 0.0  # The task's run time, without the time in a cluster's queue.


@dataclass
class _TaskTimer:
    timeout: float
    start_time: float | None = None  # None while the task is queued.

    @property
    def elapsed_seconds(self) -> float:
        return 0.0 if self.start_time is None else time.monotonic() - self.start_time


@contextmanager
def apply_worker_settings() -> Iterator[None]:
    """One thread per trial: parallel trials scale better, and their results are reproducible."""
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        yield


def run_task(context: CVContext, work: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    try:
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            return work(context, *arguments)
    except Exception as error:  # Any exception from a library fails only this task.
        reason = f"{type(error).__name__}: {error}".splitlines()[0]
        return TaskFailure(reason[:_MAX_ERROR_CHARACTERS])


class Executor(AbstractContextManager["Executor"]):
    """Runs `work(context, *arguments)`. Each key is returned once, with a result or a failure."""

    def __init__(self) -> None:
        self.running_tasks: dict[Hashable, _TaskTimer] = {}  # Including the queued ones.

    @property
    def has_idle_worker(self) -> bool:
        return len(self.running_tasks) < self.n_workers

    def submit_task(
        self, key: Hashable, timeout: float, work: Callable[..., Any], *arguments: Any
    ) -> None:
        """After running for `timeout` seconds, the task is canceled with a `TaskFailure`."""
        start_time = self._start_task(key, (work, arguments))
        self.running_tasks[key] = _TaskTimer(timeout, start_time)

    def collect_results(self) -> list[tuple[Any, Any]]:
        """The keys and results of the tasks that have finished or timed out."""
        finished = dict(self._poll_results())
        for key, timer in list(self.running_tasks.items()):
            if key not in finished and timer.elapsed_seconds > timer.timeout:
                self._stop_task(key)
                finished[key] = TaskFailure(
                    f"timed out after {timer.timeout:.0f} s", timed_out=True
                )
        for key, result in finished.items():
            seconds = self.running_tasks.pop(key).elapsed_seconds
            if isinstance(result, TaskFailure):
                finished[key] = replace(result, seconds=seconds)
        return list(finished.items())

    def map_unordered(
        self,
        work: Callable[..., Any],
        arguments: Mapping[Any, Any],
        timeout: float,
        should_continue: Callable[[], bool],
    ) -> Iterator[tuple[Any, Any]]:
        """Runs `work` on each argument, and yields the results by key while `should_continue`."""
        pending = list(arguments.items())
        while (pending or self.running_tasks) and should_continue():
            while pending and self.has_idle_worker:
                key, argument = pending.pop(0)
                self.submit_task(key, timeout, work, argument)
            yield from self.collect_results()
        self.cancel_all()

    def cancel_all(self) -> None:
        while self.running_tasks:
            self._stop_task(self.running_tasks.popitem()[0])

    @property
    @abstractmethod
    def n_workers(self) -> int: ...

    @abstractmethod
    def _start_task(self, key: Hashable, task: Task) -> float | None:
        """The start time, or None if the task is queued and `_poll_results` starts its timer."""

    @abstractmethod
    def _poll_results(self) -> list[tuple[Any, Any]]: ...

    @abstractmethod
    def _stop_task(self, key: Hashable) -> None: ...
