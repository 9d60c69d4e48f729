"""The MLflow API calls that log a fit. Imported only in the client process."""

import math
import sqlite3
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import mlflow
from filelock import FileLock
from mlflow.entities import Experiment, LoggedModelOutput, Metric, Param, RunTag
from mlflow.exceptions import MlflowException
from mlflow.models import Model, ModelSignature
from mlflow.types.schema import AnyType, ColSpec, ParamSchema, ParamSpec, Schema

from autoimb.diagnostics import Diagnostic
from autoimb.tracking.client_process import format_error
from autoimb.tracking.events import ChildRun, ModelExport, ParentRun, RunEnd
from autoimb.tracking.rate_limits import BackoffClient, is_rate_limit_error
from autoimb.tracking.settings import TrackingSettings, parse_sqlite_path
from autoimb.utils.files import write_atomic

_MAX_RESULTS = 50_000  # MLflow's limit for one search of runs.
_MAX_VALUE_CHARACTERS = 6000  # MLflow's limit for a parameter's value.
# Makes the UI show runs, not traces, by default.
_EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}


class _ModelLocation(NamedTuple):
    uri: str  # Resolved by the tracking store.
    storage_uri: str
    model_id: str | None  # None for a model that is an artifact of its run.


class RunLogger:
    """Creates the parent run, or reopens it if one has the same `parent.key`."""

    def __init__(
        self, settings: TrackingSettings, parent: ParentRun, on_rate_limit: Callable[[], None]
    ) -> None:
        _create_sqlite_store(settings.uri)
        self.settings, self.client = settings, BackoffClient(mlflow.MlflowClient(), on_rate_limit)
        self.diagnostics: list[Diagnostic] = []
        self.logged_run_names: set[str] = set()
        tags = {"autoimb.key": parent.key}
        if settings.parent_run_id:
            tags["mlflow.parentRunId"] = settings.parent_run_id
            self.experiment_id = self.client.get_run(settings.parent_run_id).info.experiment_id
        else:
            self.experiment_id = self._resolve_experiment().experiment_id
        if existing_runs := self._find_runs("autoimb.key", parent.key, max_results=1):
            self.run_id = existing_runs[0].run_id
            self.client.update_run(self.run_id, status="RUNNING")
            for child in self._find_runs("mlflow.parentRunId", self.run_id, _MAX_RESULTS):
                if child.status == "RUNNING":  # Its logging was interrupted, and will be repeated.
                    self.client.delete_run(child.run_id)
                else:
                    self.logged_run_names.add(child.run_name)
        else:
            run = self.client.create_run(self.experiment_id, None, tags, parent.name)
            self.run_id = run.info.run_id
            self._log_batch(self.run_id, {}, parent.params, {})

    def log_child_run(self, child: ChildRun) -> None:
        if child.name in self.logged_run_names:
            return
        tags, start_ms = {"mlflow.parentRunId": self.run_id} | child.tags, child.start_time * 1000
        run = self.client.create_run(self.experiment_id, int(start_ms), tags, child.name)
        self._log_batch(run.info.run_id, child.metrics, child.params, {})
        self.client.set_terminated(run.info.run_id, child.status, int(child.end_time * 1000))

    def finish_run(self, end: RunEnd) -> dict[str, str]:
        self._log_batch(self.run_id, end.metrics, {}, end.tags)
        for path in end.artifacts:
            self.client.log_artifact(self.run_id, str(path))
        model_uris = self._log_model(end.export) if end.export else {}
        self.client.set_terminated(self.run_id, "FAILED" if end.failed else "FINISHED")
        return {"tracking_uri": self.settings.redacted_uri, "run_id": self.run_id} | model_uris

    def abort_run(self) -> None:
        """Makes one attempt to end the run as FAILED, so that it does not stay RUNNING."""
        with suppress(Exception):  # The caller reports the original error.
            mlflow.MlflowClient().set_terminated(self.run_id, "FAILED")

    def _find_runs(self, tag: str, value: str, max_results: int) -> list[Any]:
        query = f"tags.`{tag}` = '{value}'"
        runs = self.client.search_runs([self.experiment_id], query, max_results=max_results)
        return [run.info for run in runs]

    def _resolve_experiment(self) -> Experiment:
        settings, name = self.settings, self.settings.experiment
        if settings.experiment_id:
            name = self.client.get_experiment(settings.experiment_id).name
        elif settings.is_databricks and not name.startswith("/"):
            from databricks.sdk import WorkspaceClient

            profile = settings.uri.partition("://")[2].partition(":")[0] or None
            name = f"/Users/{WorkspaceClient(profile=profile).current_user.me().user_name}/{name}"
        # A deleted experiment keeps its name and accepts no runs. Only the user should restore it.
        experiments = map(self._get_or_create_experiment, _iter_numbered_names(name))
        active = next(e for e in experiments if e.lifecycle_stage == "active")
        if active.name != name:
            message = t"MLflow experiment {name!r} was deleted, so the runs are in {active.name!r}."
            self.diagnostics.append(Diagnostic("experiment_deleted", message))
        return active

    def _get_or_create_experiment(self, name: str) -> Experiment:
        if experiment := self.client.get_experiment_by_name(name):
            return experiment
        try:
            self.client.create_experiment(name, self.settings.artifact_location, _EXPERIMENT_TAGS)
        except MlflowException:
            if not self.client.get_experiment_by_name(name):
                raise  # Otherwise a concurrent fit has created it.
        return self.client.get_experiment_by_name(name)

    def _log_batch(self, run_id: str, metrics: dict, params: dict, tags: dict) -> None:
        now_ms = int(time.time() * 1000)
        self.client.log_batch(
            run_id,
            [Metric(name, v, now_ms, 0) for name, v in metrics.items() if math.isfinite(v)],
            [Param(name, _format_value(value)) for name, value in params.items()],
            [RunTag(name, _format_value(value)) for name, value in tags.items()],
        )

    def _log_model(self, export: ModelExport) -> dict[str, str]:
        try:
            logged = self.client.create_logged_model(self.experiment_id, "model", self.run_id)
        except MlflowException as error:
            if is_rate_limit_error(error):
                raise
            # MLflow 2 and Azure ML have no logged-models API. The error code of a 404 depends on
            # its body, so it is not checked: if the server is down, the next request fails too.
            location = self._upload_run_artifact(export)
        else:
            location = self._upload_logged_model(export, logged)
        uris = {"model_uri": location.uri}
        if export.registered_name:
            try:
                uris["registered"] = self._register_model(export.registered_name, location)
            except Exception as error:  # The runs are logged, so no fallback store is needed.
                message = t"MLflow registration failed ({format_error(error, self.settings)})."
                self.diagnostics.append(Diagnostic("registration_failed", message))
        return uris

    def _upload_logged_model(self, export: ModelExport, logged: Any) -> _ModelLocation:
        model_id = logged.model_id
        with _save_pyfunc(export, Model(run_id=self.run_id, model_id=model_id)) as directory:
            self.client.log_model_artifacts(model_id, directory)
        self.client.finalize_logged_model(model_id, "READY")
        self.client.log_outputs(self.run_id, [LoggedModelOutput(model_id, 0)])
        return _ModelLocation(f"models:/{model_id}", logged.artifact_location, model_id)

    def _upload_run_artifact(self, export: ModelExport) -> _ModelLocation:
        # A resumed fit reuses the run, and must not overwrite the files of a registered version.
        existing_paths = {artifact.path for artifact in self.client.list_artifacts(self.run_id)}
        path = next(name for name in _iter_numbered_names("model") if name not in existing_paths)
        with _save_pyfunc(export, Model(artifact_path=path, run_id=self.run_id)) as directory:
            self.client.log_artifacts(self.run_id, directory, path)
        root_uri = self.client.get_run(self.run_id).info.artifact_uri
        return _ModelLocation(f"runs:/{self.run_id}/{path}", f"{root_uri}/{path}", None)

    def _register_model(self, name: str, location: _ModelLocation) -> str:
        settings = self.settings
        _create_sqlite_store(settings.registry_uri or "")
        try:
            self.client.create_registered_model(name)
        except MlflowException as error:
            if error.error_code not in ("RESOURCE_ALREADY_EXISTS", "ALREADY_EXISTS"):
                raise
        # A separate registry cannot resolve a `model_id`.
        is_same_store = settings.registry_uri in (None, settings.uri) or settings.is_databricks
        model_id = location.model_id if is_same_store else None
        source = location.uri if model_id else location.storage_uri
        version = self.client.create_model_version(name, source, self.run_id, model_id=model_id)
        return f"models:/{name}/{version.version}"


@contextmanager
def _save_pyfunc(export: ModelExport, metadata: Model) -> Iterator[str]:
    """Yields a temporary directory that holds the model in MLflow's format."""
    # The model parses its own input. A typed signature would reject an integer for a float.
    inputs = Schema([ColSpec(AnyType(), name) for name in export.inputs])
    outputs = Schema([ColSpec(type_name, name) for name, type_name in export.outputs.items()])
    with tempfile.TemporaryDirectory() as directory:
        mlflow.pyfunc.save_model(
            f"{directory}/model",
            loader_module="autoimb_loader",
            data_path=str(export.path),
            code_paths=[str(Path(__file__).with_name("autoimb_loader.py"))],
            mlflow_model=metadata,
            signature=ModelSignature(
                inputs, outputs, ParamSchema([ParamSpec("reasons", "long", 0)])
            ),
            pip_requirements=export.requirements,
        )
        yield f"{directory}/model"


def _iter_numbered_names(name: str) -> Iterator[str]:
    return (name if number == 1 else f"{name}-{number}" for number in count(1))


def _create_sqlite_store(uri: str) -> None:
    """Migrates a new database in memory, which is faster and leaves no half-migrated file."""
    if not (database := parse_sqlite_path(uri)) or database.exists():
        return
    database.parent.mkdir(parents=True, exist_ok=True)
    lock_path = database.with_name(f".{database.name}.lock")
    with FileLock(lock_path):
        if not database.exists():
            memory_uri = f"file:{uuid.uuid4().hex}?mode=memory&cache=shared"
            with closing(sqlite3.connect(memory_uri, uri=True)) as connection:
                mlflow.MlflowClient(f"sqlite:///{memory_uri}&uri=true").search_experiments()
                write_atomic(database, connection.serialize())
    with suppress(OSError):
        lock_path.unlink()


def _format_value(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)[:_MAX_VALUE_CHARACTERS]
