"""Asynchronous logging, so that the search never blocks on the tracking store."""

import queue
import threading
import time
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

from autoimb.diagnostics import Diagnostic
from autoimb.tracking import client_process
from autoimb.tracking.events import ChildRun, ParentRun, RateLimitNotice, RunEnd, TrackingEvent
from autoimb.tracking.settings import TrackingSettings
from autoimb.utils.imports import suppress_gc
from autoimb.utils.processes import ChildProcess

# The store has failed after this long without a reply. The long timeout applies to a model's
# upload, to a rate limit, and to a fit that will be registered, since the fallback store registers
# nothing.
_TIMEOUT_SECONDS, _LONG_TIMEOUT_SECONDS = 45, 300
_MIN_BYTES_PER_SECOND = 50_000  # Extends an upload's timeout in proportion to its size.
_STARTUP_SECONDS = 1.0  # MLflow's typical remaining startup time when a short search ends.
_FINISH_COST_IN_RUNS = 5  # Logging `RunEnd` takes about as long as this many child runs.
_INITIAL_SECONDS_PER_CHILD = 0.03  # The time to log one child run, until it has been measured.
_SMOOTHING = 0.2  # The newest measurement's weight in the moving average of that time.
_POLL_SECONDS = 0.05  # The interval between timeout checks.


def _log_events(settings: TrackingSettings, pipe: Connection) -> None:
    """Replies to `ParentRun` with None, `ChildRun` with its duration, `RunEnd` with the result."""
    events: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def receive_events() -> None:  # Drains the pipe, so that the sender never blocks.
        with suppress(EOFError, OSError):
            while True:
                events.put(pipe.recv())

    threading.Thread(target=receive_events, daemon=True).start()
    with suppress_gc():
        from autoimb.tracking.run_logger import RunLogger

        logger = RunLogger(settings, events.get(), lambda: pipe.send(RateLimitNotice()))
    pipe.send(None)
    try:
        while isinstance(event := events.get(), ChildRun):
            start_time = time.monotonic()
            logger.log_child_run(event)
            pipe.send(time.monotonic() - start_time)
        pipe.send((logger.finish_run(event), logger.diagnostics))
    except Exception:
        logger.abort_run()
        raise


class Tracker(AbstractContextManager["Tracker"]):
    """If the store fails, all events are replayed to the local store, without registration."""

    def __init__(
        self, settings: TrackingSettings | None, parent: ParentRun, is_registering: bool = False
    ) -> None:
        self.settings, self.has_fallen_back = settings, False
        self.timeout_seconds: float = _LONG_TIMEOUT_SECONDS if is_registering else _TIMEOUT_SECONDS
        self.events: list[TrackingEvent] = [parent]
        self.diagnostics: list[Diagnostic] = []
        self.run_info: dict[str, Any] | None = None
        self.process: ChildProcess | None = None
        self._start_client()

    def __exit__(self, *_: object) -> None:
        self._stop_client()

    def log_event(self, event: TrackingEvent) -> None:
        self._poll_replies(0)
        self.events.append(event)
        self._send_event(event)

    def estimate_backlog_seconds(self) -> float:
        """The estimated time to log the pending events and `RunEnd`."""
        self._poll_replies(0)
        if not self.process:
            return 0.0
        run_count = len(self.events) - self.reply_count + _FINISH_COST_IN_RUNS
        return (0 if self.reply_count else _STARTUP_SECONDS) + run_count * self.seconds_per_child

    def finish_run(self, end: RunEnd) -> dict[str, Any] | None:
        """Blocks until every event is logged, and returns the run's id and URIs."""
        self.log_event(end)
        while self.process:
            self._poll_replies(_POLL_SECONDS)
        return self.run_info

    def _start_client(self) -> None:
        if self.settings:
            self.process = client_process.start_client(_log_events, self.settings)
            self.reply_count, self.last_progress_time = 0, time.monotonic()
            self.seconds_per_child, self.is_rate_limited = _INITIAL_SECONDS_PER_CHILD, False
            for event in self.events:
                self._send_event(event)

    def _send_event(self, event: TrackingEvent) -> None:
        if self.has_fallen_back and isinstance(event, RunEnd) and event.export:
            event = replace(event, export=replace(event.export, registered_name=None))
        if self.process:
            with suppress(ConnectionError):  # `_poll_replies` reports why the process exited.
                self.process.pipe.send(event)

    def _stop_client(self) -> None:
        if self.process:
            self.process.kill_and_join()
            self.process = None

    def _poll_replies(self, timeout: float) -> None:
        while self.process and client_process.has_reply(self.process, timeout):
            reply, timeout = client_process.receive_reply(self.process), 0
            self.last_progress_time, was_rate_limited = time.monotonic(), self.is_rate_limited
            self.is_rate_limited = isinstance(reply, RateLimitNotice)
            if self.is_rate_limited:
                continue
            self.reply_count += 1
            if isinstance(reply, float):
                if not was_rate_limited:  # One long backoff in the average would end the search.
                    self.seconds_per_child += _SMOOTHING * (reply - self.seconds_per_child)
            elif isinstance(reply, str):
                self._use_local_store(reply)
            elif reply:
                self.run_info, diagnostics = reply
                self.diagnostics += diagnostics
                self._stop_client()
        if not self.process or self.reply_count == len(self.events):
            self.last_progress_time = time.monotonic()
        elif time.monotonic() > self.last_progress_time + self._compute_timeout():
            self._use_local_store(client_process.TIMEOUT_MESSAGE)

    def _compute_timeout(self) -> float:
        if isinstance(event := self.events[self.reply_count], RunEnd) and event.export:
            return _LONG_TIMEOUT_SECONDS + event.export.path.stat().st_size / _MIN_BYTES_PER_SECOND
        return _LONG_TIMEOUT_SECONDS if self.is_rate_limited else self.timeout_seconds

    def _use_local_store(self, cause: str) -> None:
        assert self.settings
        self._stop_client()
        failed, local = self.settings, self.settings.to_local()
        is_local = failed.sqlite_path == local.sqlite_path
        self.settings, self.has_fallen_back = None if is_local else local, True
        outcome = f"The runs are in {local.uri} instead." if self.settings else "Logging stopped."
        message = t"MLflow at {failed.redacted_uri} failed ({cause}). {outcome}"
        self.diagnostics.append(Diagnostic("tracking_failed", message))
        self._start_client()
