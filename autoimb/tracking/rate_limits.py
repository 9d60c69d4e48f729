"""Retry policies for MLflow's client process: short if a server is down, long after a 429.

MLflow has one policy for both cases, and reads it from the environment at each request.
"""

import os
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from typing import Any

# With its own defaults, MLflow retries for four minutes when a server is down.
FAIL_FAST_ENVIRONMENT = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
    "MLFLOW_HTTP_REQUEST_BACKOFF_JITTER": "0",
    "MLFLOW_HTTP_RESPECT_RETRY_AFTER_HEADER": "false",
}
# Delays of 0, 2, 4, ... 120 s: four minutes in total, which MLflow recommends for rate limits.
_BACKOFF_ENVIRONMENT = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "8",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_JITTER": "1",
    "MLFLOW_HTTP_RESPECT_RETRY_AFTER_HEADER": "true",
}


def is_rate_limit_error(error: Exception) -> bool:
    """MLflow keeps only the text of urllib3's error. The Databricks SDK's has an error code."""
    if hasattr(error, "get_http_status_code") and (
        error.get_http_status_code() == HTTPStatus.TOO_MANY_REQUESTS
    ):
        return True
    return f"too many {HTTPStatus.TOO_MANY_REQUESTS} error responses" in str(error)


def call_with_backoff(call: Callable[[], Any], on_rate_limit: Callable[[], None]) -> Any:
    """Repeats a rate-limited `call` once, with exponential backoff for each of its requests."""
    try:
        return call()
    except Exception as error:
        if not is_rate_limit_error(error):
            raise
    on_rate_limit()
    previous = {name: os.environ[name] for name in _BACKOFF_ENVIRONMENT}
    os.environ.update(_BACKOFF_ENVIRONMENT)
    try:
        return call()
    finally:
        os.environ.update(previous)


class BackoffClient:
    """A proxy that calls each method of an `MlflowClient` through `call_with_backoff`."""

    def __init__(self, client: Any, on_rate_limit: Callable[[], None]) -> None:
        self._client, self._on_rate_limit = client, on_rate_limit

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def call_method(*args: Any, **kwargs: Any) -> Any:
            call = partial(getattr(self._client, name), *args, **kwargs)
            return call_with_backoff(call, self._on_rate_limit)

        return call_method
