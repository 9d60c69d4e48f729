"""Child processes that are forked where that is safe, and that exit when their parent does."""

import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import psutil

from autoimb.errors import InputError
from autoimb.runtime.serialization.pickled import PickledObject
from autoimb.utils.user_objects import serialize_object

_START_METHODS = ("fork", "loky") if sys.platform == "linux" else ("loky",)  # The default first.
_PARENT_POLL_SECONDS = 0.2  # How often a child checks that its parent is alive.
_START_LOCK = threading.RLock()  # filelock rejects concurrent forks, as by fits in two threads.

type _Target = Callable[[Connection], None]


@dataclass(frozen=True)
class ChildProcess:
    handle: Any
    pipe: Connection

    def kill_and_join(self) -> None:
        if self.handle.is_alive():
            with suppress(psutil.NoSuchProcess):  # loky's processes have no `kill`.
                psutil.Process(self.handle.pid).kill()
        self.handle.join()
        self.pipe.close()


class ProcessLauncher:
    """Starts processes that call `target` with their end of a pipe.

    A fork inherits the imports and the table. Where it is unsafe, or with `force_spawn`, loky
    starts a new interpreter. Unlike multiprocessing's spawn, it does not rerun the user's script.
    """

    def __init__(self, target: _Target, force_spawn: bool = False) -> None:
        method = os.environ.get("AUTOIMB_START_METHOD") or _START_METHODS[0]
        if method not in _START_METHODS:
            message = t"AUTOIMB_START_METHOD must be {' or '.join(_START_METHODS)}, not {method!r}."
            raise InputError("invalid_start_method", message)
        self.target: _Target | PickledObject = target
        self.uses_fork = method == "fork" and not force_spawn

    def start_process(self) -> ChildProcess:
        if self.uses_fork:
            context = multiprocessing.get_context("fork")
        else:
            from loky.backend import get_context

            context = get_context("loky")
            # Sent as bytes, so that `start` does not block on the imports that unpickling needs.
            if not isinstance(self.target, PickledObject):
                self.target = PickledObject(*serialize_object(self.target))
        parent_pipe, child_pipe = multiprocessing.Pipe()
        arguments = os.getpid(), self.target, child_pipe
        handle = context.Process(target=_run_child, args=arguments, daemon=True)
        with child_pipe, _START_LOCK, warnings.catch_warnings():
            # The threads that Python warns about are idle pools, which the child does not use.
            warnings.filterwarnings("ignore", message=".*fork", category=DeprecationWarning)
            # multiprocessing forbids a daemon's children, but these cannot become orphans.
            current = multiprocessing.current_process()
            was_daemon, current.daemon = current.daemon, False
            try:
                handle.start()
            finally:
                current.daemon = was_daemon
        return ChildProcess(handle, parent_pipe)


def _run_child(parent_pid: int, target: _Target | PickledObject, pipe: Connection) -> None:
    # Ctrl-C signals the whole process group, but the parent controls the shutdown.
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, signal.SIG_IGN)
    threading.Thread(target=_stop_on_parent_exit, args=(parent_pid,), daemon=True).start()
    with suppress(EOFError, ConnectionError):
        (target.load_object() if isinstance(target, PickledObject) else target)(pipe)


def _stop_on_parent_exit(parent_pid: int) -> None:
    """Polls with psutil, since on Windows `os.getppid` does not change when the parent exits."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_PARENT_POLL_SECONDS)
    os._exit(1)
