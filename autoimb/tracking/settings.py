"""Tracking settings, by precedence: arguments, MLflow's own settings, ./mlflow.yaml, defaults."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

from autoimb.diagnostics import Parameter, suggest_name
from autoimb.errors import InputError

LOCAL_URI = "sqlite:///mlflow.db"
_SQLITE_PREFIX = "sqlite:///"
_URL_SYNTAX = frozenset("%?")  # Without these characters, the rest of a SQLite URL is its path.
_CONFIG_KEYS = ("tracking_uri", "registry_uri", "experiment", "artifact_location")
# Must be set before MLflow is imported.
NO_TELEMETRY_ENVIRONMENT = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}


@dataclass(frozen=True, repr=False)
class TrackingSettings:
    uri: str
    experiment: str
    artifact_location: str | None = None
    registry_uri: str | None = None  # None selects MLflow's default for `uri`.
    experiment_id: str | None = None  # Takes precedence over `experiment`.
    parent_run_id: str | None = None

    @property
    def sqlite_path(self) -> Path | None:
        return parse_sqlite_path(self.uri)

    @property
    def redacted_uri(self) -> str:
        return redact_uri(self.uri)

    @property
    def is_databricks(self) -> bool:
        return self.uri.startswith("databricks")

    def check_registered_name(self, name: str | None) -> None:
        """Raises before the search if Unity Catalog would reject `name` after it."""
        # A Databricks workspace's default registry is Unity Catalog.
        is_unity_catalog = (self.registry_uri or "").startswith("databricks-uc") or (
            self.is_databricks and not self.registry_uri
        )
        # MLflow completes a shorter name from an active Spark session's catalog and schema.
        may_have_spark = "pyspark" in sys.modules
        if name and is_unity_catalog and not may_have_spark and name.count(".") != 2:
            message = t"In Unity Catalog, {Parameter('register')} must be catalog.schema.model"
            hint = "For the workspace registry, set MLFLOW_REGISTRY_URI=databricks."
            raise InputError("invalid_model_name", message + t", not {name!r}.", hint)

    def redact_secrets(self, text: str) -> str:
        for uri in filter(None, [self.uri, self.registry_uri]):
            text = re.sub(r"(?<=://)\S*@", "", text.replace(uri, redact_uri(uri)))
            credentials = re.search(r"://(.*)@", uri)
            secrets = [*(credentials[1].split(":") if credentials else []), *uri.split("?", 1)[1:]]
            for secret in filter(None, secrets):
                text = text.replace(secret, "***")
        return text

    def to_local(self) -> TrackingSettings:
        return TrackingSettings(_to_absolute_uri(LOCAL_URI), self.experiment)


def parse_sqlite_path(uri: str) -> Path | None:
    """The database file, or None if `uri` is not a SQLite URL with a path."""
    if not uri.startswith(_SQLITE_PREFIX):
        return None
    if _URL_SYNTAX.isdisjoint(uri):  # Avoids the slow import.
        return Path(uri.removeprefix(_SQLITE_PREFIX))
    from sqlalchemy import make_url

    url = make_url(uri)  # Decodes `%20` from version 2.1 on.
    return Path(url.database) if url.database and "uri" not in url.query else None


def redact_uri(uri: str) -> str:
    """Removes the user, the password and the query, any of which may be a secret."""
    return uri if parse_sqlite_path(uri) else re.sub(r"(?<=://).*@", "", uri).partition("?")[0]


def resolve_settings(uri: str | None = None, experiment: str | None = None) -> TrackingSettings:
    """Honors `mlflow.set_tracking_uri` and similar calls, which set environment variables."""
    config, env, mlflow = _read_config(Path("mlflow.yaml")), os.environ, sys.modules.get("mlflow")
    active_run = mlflow and mlflow.active_run()
    active_uri = mlflow.get_tracking_uri() if mlflow and active_run else None
    configured_uri = env.get("MLFLOW_TRACKING_URI") or active_uri or config.get("tracking_uri")
    platform_uri = "databricks" if "DATABRICKS_RUNTIME_VERSION" in env else LOCAL_URI
    default_uri = configured_uri or platform_uri
    uri = _validate_uri(uri or default_uri)
    registry_uri = env.get("MLFLOW_REGISTRY_URI") or config.get("registry_uri")
    parent_run_id = active_run.info.run_id if active_run else env.get("MLFLOW_RUN_ID")
    # The caller's ids are valid only in its store, and child runs share the parent's experiment.
    inherits_ids = not experiment and uri == _to_absolute_uri(default_uri)
    return TrackingSettings(
        uri,
        experiment or env.get("MLFLOW_EXPERIMENT_NAME") or config.get("experiment") or "autoimb",
        config.get("artifact_location"),
        registry_uri and _validate_uri(registry_uri),
        env.get("MLFLOW_EXPERIMENT_ID") if inherits_ids else None,
        parent_run_id if inherits_ids else None,
    )


def _validate_uri(uri: str) -> str:
    if uri.startswith("file:") or not re.match(r"\w[\w+-]+:|databricks(-uc)?$", uri):
        message = "The MLflow URI is a plain path, and MLflow no longer supports file stores."
        hint = t"Use a database such as {LOCAL_URI}, or a server such as http://host:5000."
        raise InputError("invalid_tracking_uri", message, hint)
    return _to_absolute_uri(uri)


def _to_absolute_uri(uri: str) -> str:
    if not (database := parse_sqlite_path(uri)):
        return uri
    path = database.expanduser().absolute().as_posix()
    if _URL_SYNTAX.isdisjoint(path):
        return _SQLITE_PREFIX + path + "".join(uri.partition("?")[1:])
    from sqlalchemy import make_url

    return make_url(uri).set(database=path).render_as_string()


def _read_config(path: Path) -> dict[str, str]:
    try:
        config = (path.is_file() and yaml.safe_load(path.read_bytes())) or {}
    except yaml.YAMLError as error:  # Its message quotes the line, which may contain a password.
        mark = getattr(error, "problem_mark", None)
        location = f" at line {mark.line + 1}" if mark else ""
        raise InputError("invalid_config", t"{path} is not valid YAML{location}.") from None
    if not isinstance(config, dict):
        hint = f"Use lines such as `tracking_uri: {LOCAL_URI}`."
        raise InputError("invalid_config", t"{path} is not a YAML mapping.", hint)
    if unknown := [key for key in config if key not in _CONFIG_KEYS]:
        hint = suggest_name(str(unknown[0]), _CONFIG_KEYS)
        raise InputError("unknown_setting", t"{path} has the unknown key {unknown[0]!r}.", hint)
    return {key: str(value) for key, value in config.items() if value is not None}
