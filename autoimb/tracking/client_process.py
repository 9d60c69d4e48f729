"""Runs MLflow's client in a child process, since it can be slow, hang or fail."""

import logging
import os
import sys
import warnings
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from autoimb.tracking.rate_limits import FAIL_FAST_ENVIRONMENT, is_rate_limit_error
from autoimb.tracking.settings import NO_TELEMETRY_ENVIRONMENT, TrackingSettings
from autoimb.utils.processes import ChildProcess, ProcessLauncher

_FORCED_ENVIRONMENT = NO_TELEMETRY_ENVIRONMENT | {
    "MLFLOW_UV_AUTO_DETECT": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}
_MAX_ERROR_CHARACTERS = 200  # Truncates MLflow's message in a diagnostic.
TIMEOUT_MESSAGE = "the server does not respond"

type _Target = Callable[[TrackingSettings, Connection], None]


def start_client(target: _Target, settings: TrackingSettings) -> ChildProcess:
    """If `target` raises, the process replies with the error message as a string."""
    force_spawn = "mlflow" in sys.modules  # A fork would share the caller's database connections.
    return ProcessLauncher(partial(_run_client, target, settings), force_spawn).start_process()


def has_reply(process: ChildProcess, timeout: float) -> bool:
    """Whether `receive_reply` would return at once, as it also does after the process exits."""
    try:
        return process.pipe.poll(timeout)
    except BrokenPipeError:  # Windows raises it for a closed pipe, where POSIX returns True.
        return True


def receive_reply(process: ChildProcess) -> Any:
    try:
        return process.pipe.recv()
    except EOFError, ConnectionError:
        return "the client process exited"


def format_error(error: Exception, settings: TrackingSettings) -> str:
    if is_rate_limit_error(error):
        return "the server's rate limit was exceeded (HTTP 429)"
    message = str(error) or repr(error)
    if "Max retries exceeded" in message or "timed out" in message:
        return TIMEOUT_MESSAGE
    return settings.redact_secrets(message).splitlines()[0][:_MAX_ERROR_CHARACTERS]


def _run_client(target: _Target, settings: TrackingSettings, pipe: Connection) -> None:
    # Parts of MLflow ignore the client's URIs and read these variables.
    uris = {"MLFLOW_TRACKING_URI": settings.uri, "MLFLOW_REGISTRY_URI": settings.registry_uri or ""}
    os.environ.update(FAIL_FAST_ENVIRONMENT | dict(os.environ) | _FORCED_ENVIRONMENT | uris)
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    try:
        target(settings, pipe)
    except Exception as error:
        pipe.send(format_error(error, settings))
