"""Fetching a model by its `models:/` URI."""

import tempfile
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from autoimb.diagnostics import Parameter
from autoimb.errors import InputError
from autoimb.tracking import client_process
from autoimb.tracking.rate_limits import call_with_backoff
from autoimb.tracking.settings import TrackingSettings, parse_sqlite_path, redact_uri
from autoimb.utils.imports import suppress_gc


def fetch_model(uri: str, settings: TrackingSettings) -> bytes:
    """The content of the logged model.pkl."""
    registry = settings.registry_uri or settings.uri
    if (database := parse_sqlite_path(registry)) and not database.exists():
        message = t"{uri} cannot be fetched: {database} does not exist."
        raise InputError("store_not_found", message, t"Set {Parameter('tracking_uri')}.")
    process = client_process.start_client(partial(_fetch_and_send, uri), settings)
    try:
        reply = client_process.receive_reply(process)
    finally:
        process.kill_and_join()
    if isinstance(reply, str):
        message = t"{uri} cannot be fetched from {redact_uri(registry)}: {reply}"
        raise InputError("fetch_failed", message)
    return reply


def _fetch_and_send(uri: str, settings: TrackingSettings, pipe: Connection) -> None:
    with suppress_gc():
        import mlflow

    with tempfile.TemporaryDirectory() as directory:
        download = partial(mlflow.artifacts.download_artifacts, uri, dst_path=directory)
        model_path = Path(call_with_backoff(download, on_rate_limit=lambda: None))
        flavor = mlflow.models.Model.load(model_path).flavors.get("python_function", {})
        if flavor.get("loader_module") != "autoimb_loader":
            raise ValueError("it was not logged by autoimb.")
        content = (model_path / "data" / "model.pkl").read_bytes()
    pipe.send(content)  # After the cleanup, since the parent kills this process on receipt.
