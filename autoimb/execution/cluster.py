"""Trials on a Dask cluster. Workers need autoimb installed, and no shared disk or MLflow store."""

import queue
import sys
import time
import uuid
from collections import Counter
from collections.abc import Hashable
from contextlib import ExitStack, closing, suppress
from importlib import import_module
from typing import Any

import distributed
from threadpoolctl import threadpool_limits

from autoimb import __version__
from autoimb.errors import InputError
from autoimb.execution import executor
from autoimb.runtime.serialization.pickled import PickledObject
from autoimb.trials.context import CVContext
from autoimb.utils import user_objects
from autoimb.utils.global_settings import SharedContext, suppress_logger

TIMEOUT_SECONDS = 10  # For the first worker to join, or for a finished result to be transferred.
_THREAD_COUNT_TTL_SECONDS = 2  # The thread count can change, but each query calls the scheduler.
_CHECKED_LIBRARIES = "numpy", "scipy", "pandas", "sklearn", "imblearn", "xgboost"
_WORKER_SETTINGS = SharedContext(executor.apply_worker_settings)  # Restored for other clients.


class _ContextPlugin(distributed.WorkerPlugin):
    """The scheduler sends a plugin to each worker once, including workers that join later."""

    def __init__(self, context: CVContext) -> None:
        # Pickled here, so that the workers need no copy of the user's own modules.
        self.pickled_context = PickledObject(*user_objects.serialize_object(context))
        self.versions = _get_library_versions()

    def setup(self, worker: Any) -> None:
        for name, found in _get_library_versions().items():
            if found != self.versions.get(name):
                raise RuntimeError(f"a worker has {name} {found}, not {self.versions.get(name)}")
        self.context = self.pickled_context.load_object()


class _CleanupPlugin(distributed.SchedulerPlugin):
    """Removes a `_ContextPlugin` when its client disconnects, as a killed client also does."""

    def __init__(self, name: str, client_id: str) -> None:
        self.name, self.client_id = name, client_id

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.client_id:
            scheduler.remove_plugin(self.name)
            if self.name in scheduler.worker_plugins:
                scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)


def _get_library_versions() -> dict[str, str]:
    """The versions that must match to unpickle a worker's models. Patch releases may differ."""
    versions = {"autoimb": __version__, "Python": "{}.{}".format(*sys.version_info)}
    for name in _CHECKED_LIBRARIES:
        versions[name] = ".".join(import_module(name).__version__.split(".")[:2])
    return versions


def _run_on_worker(plugin_name: str, *task: Any) -> Any:
    """Publishes the task's start and end, which a future does not tell apart from queueing."""
    worker = distributed.get_worker()
    task_id = worker.get_current_task()
    worker.log_event(plugin_name, {"task_id": task_id, "address": worker.address})
    try:
        # The OpenMP limit, unlike the other settings, is thread-local.
        with threadpool_limits(1, "openmp"), _WORKER_SETTINGS:
            return executor.run_task(worker.plugins[plugin_name].context, *task)
    finally:
        worker.log_event(plugin_name, {"task_id": task_id, "address": None})


def connect_to_scheduler(address: str) -> Any:
    try:
        client = distributed.Client(address, timeout=TIMEOUT_SECONDS / 2, set_as_default=False)
    except (OSError, ValueError) as error:
        message, hint = t"No Dask scheduler responds at {address}.", "Run `dask scheduler`."
        raise InputError("scheduler_unreachable", message, hint) from error
    try:
        client.wait_for_workers(1, timeout=TIMEOUT_SECONDS)
    except TimeoutError as error:
        client.close()
        hint = f"Start some with `dask worker {address}`."
        raise InputError("no_workers", "The Dask scheduler has no workers.", hint) from error
    return client


class ClusterExecutor(executor.Executor):
    def __init__(self, context: CVContext, address: str) -> None:
        super().__init__()
        with ExitStack() as stack:
            # The client would log every attempt to reconnect to a lost scheduler.
            stack.enter_context(suppress_logger("distributed.client"))
            self.client = stack.enter_context(closing(connect_to_scheduler(address)))
            self._resources = stack.pop_all()
        self.plugin_name = f"autoimb-{uuid.uuid4().hex}"
        self.futures: dict[Hashable, Any] = {}
        self.finished_keys: queue.SimpleQueue[Hashable] = queue.SimpleQueue()
        self.task_events: queue.SimpleQueue[tuple[float, Any]] = queue.SimpleQueue()
        # By task id, for the tasks that occupy a thread. A canceled task keeps it until it returns.
        self.worker_addresses: dict[str, str] = {}
        self.thread_counts: dict[str, int] = {}  # By worker address.
        self.threads_counted_at = -float("inf")
        self.client.subscribe_topic(self.plugin_name, self.task_events.put)
        try:
            self.client.register_plugin(_CleanupPlugin(self.plugin_name, self.client.id))
            self.client.register_plugin(_ContextPlugin(context), name=self.plugin_name)
        except (AttributeError, ImportError, RuntimeError) as error:
            self.__exit__()
            message = t"The cluster's environment differs from this machine's: {error}."
            hint = "Install the same autoimb and libraries on the scheduler and on each worker."
            raise InputError("cluster_mismatch", message, hint) from error

    @property
    def n_workers(self) -> int:
        return sum(self._get_thread_counts().values()) or 1

    def _get_thread_counts(self) -> dict[str, int]:
        is_expired = time.monotonic() > self.threads_counted_at + _THREAD_COUNT_TTL_SECONDS
        if is_expired and self.client.status == "running":
            with suppress(OSError):  # `_start_task` reports a lost scheduler.
                self.thread_counts = self.client.nthreads()
            self.threads_counted_at = time.monotonic()
        return self.thread_counts

    def __exit__(self, *_: object) -> None:
        self.cancel_all()
        self._resources.close()

    def _start_task(self, key: Hashable, task: executor.Task) -> None:
        if self.client.status != "running":
            raise ConnectionError("lost the connection to the Dask scheduler")
        self.futures[key] = self.client.submit(_run_on_worker, self.plugin_name, *task, pure=False)
        self.futures[key].add_done_callback(lambda _: self.finished_keys.put(key))

    def _update_timers(self) -> None:
        """Runs the timers of the tasks that workers have started, and not those of queued tasks."""
        timers = {future.key: self.running_tasks[key] for key, future in self.futures.items()}
        addresses = self.worker_addresses
        while not self.task_events.empty():
            event = self.task_events.get()[1]
            task_id, address = event["task_id"], event["address"]
            if not address:
                addresses.pop(task_id, None)
                continue
            addresses[task_id] = address
            if task_id in timers:  # Also restarts the timer of a task that a lost worker had begun.
                timers[task_id].start_time = time.monotonic()
        # If no worker is left, or canceled tasks hold all threads, the queue may never advance.
        blocked = Counter(addresses[task_id] for task_id in addresses.keys() - timers.keys())
        if all(blocked[address] >= count for address, count in self._get_thread_counts().items()):
            for timer in timers.values():
                timer.start_time = timer.start_time or time.monotonic()

    def _poll_results(self) -> list[tuple[Any, Any]]:
        self._update_timers()
        try:
            key = self.finished_keys.get(timeout=executor.POLL_SECONDS)
        except queue.Empty:
            return []
        if key not in self.futures:
            return []
        try:
            # If the worker died before the transfer, the scheduler reruns the task on another.
            result = self.futures[key].result(timeout=TIMEOUT_SECONDS)
        except TimeoutError:
            self.finished_keys.put(key)
            return []
        except Exception as error:
            result = executor.TaskFailure(f"the cluster lost the task ({type(error).__name__})")
        del self.futures[key]
        return [(key, result)]

    def _stop_task(self, key: Hashable) -> None:
        self.futures.pop(key).release()
