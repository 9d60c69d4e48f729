"""Context managers that temporarily change the global settings of other libraries."""

import logging
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

from threadpoolctl import threadpool_limits


class SharedContext:
    """A reference-counted context: the first thread to enter opens it, the last closes it."""

    def __init__(self, factory: Callable[[], AbstractContextManager[Any]]) -> None:
        self._factory, self._stack = factory, ExitStack()
        self._lock, self._reference_count = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._reference_count:
                self._stack.enter_context(self._factory())
            self._reference_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._reference_count -= 1
            if not self._reference_count:
                self._stack.close()


@contextmanager
def suppress_logger(name: str) -> Iterator[None]:
    """Adds a filter, since saving and restoring the level would race between threads."""
    logging.getLogger(name).addFilter(reject_record := lambda _: False)
    try:
        yield
    finally:
        logging.getLogger(name).removeFilter(reject_record)


@contextmanager
def _suppress_optuna_logs() -> Iterator[None]:
    import optuna  # Sets the logger's initial level.

    logger = logging.getLogger(optuna.__name__)
    with ExitStack() as stack, warnings.catch_warnings(action="ignore"):
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.ERROR)
        yield


def _suppress_autologging() -> AbstractContextManager[Any]:
    """`mlflow.autolog` would log every model that a search fits, also in forked workers."""
    if "mlflow" not in sys.modules:
        return nullcontext()
    from mlflow.utils.autologging_utils import disable_autologging

    return disable_autologging()


def limit_blas_threads() -> AbstractContextManager[Any]:
    """Limits BLAS to one thread: oversubscription doubled the time of small fits."""
    # A limit that is set and restored outside the main thread may stay in effect.
    is_main_thread = threading.current_thread() is threading.main_thread()
    return threadpool_limits(1, "blas") if is_main_thread else nullcontext()


QUIET_OPTUNA = SharedContext(_suppress_optuna_logs)
NO_AUTOLOGGING = SharedContext(_suppress_autologging)
# Concurrent `catch_warnings` blocks can restore each other's filters. This outermost one exits
# last, and restores the original filters.
RESTORED_WARNINGS = SharedContext(warnings.catch_warnings)
