"""Writing a modified copy of a finished run, and adding its model to MLflow's registry."""

import uuid
from pathlib import Path
from typing import NamedTuple

from autoimb.diagnostics import Diagnostic
from autoimb.errors import RegistrationError
from autoimb.persistence import run_directory
from autoimb.persistence.model_file import serialize_model
from autoimb.persistence.provenance import record_change
from autoimb.reporting.html import render_fit_report
from autoimb.results import Summary
from autoimb.runtime.model import Model
from autoimb.tracking import records
from autoimb.tracking.settings import TrackingSettings
from autoimb.tracking.tracker import Tracker

_CHANGES_BY_COMMAND = {"threshold": "the threshold was moved", "update": "its history was updated"}


class Registration(NamedTuple):
    name: str
    settings: TrackingSettings | None


def write_derived_run(
    command: str,
    run: run_directory.StoredRun,
    model: Model,
    data_files: dict[str, bytes],
    out: Path,
    registration: Registration | None,
) -> list[Diagnostic]:
    """Sets the provenance and the MLflow run in `run.summary`, and returns MLflow's diagnostics."""
    summary = run.summary
    summary["provenance"] = record_change(summary["provenance"], _CHANGES_BY_COMMAND[command])
    summary["mlflow"] = None
    contents = data_files | serialize_model(model)
    contents["report.html"] = render_fit_report(summary, run.leaderboard, run.oof, model)
    with run_directory.open_run_directory(out, ""):
        run_directory.write_run(out, contents, None)
        diagnostics = (
            _register_run(command, summary, model, out, registration) if registration else []
        )
        # Last, so that a command that is killed while it registers can be rerun.
        run_directory.write_run(out, {}, summary)
    return diagnostics


def _register_run(
    command: str, summary: Summary, model: Model, out: Path, registration: Registration
) -> list[Diagnostic]:
    parent = records.build_parent_run(uuid.uuid4().hex, f"{command}: {summary['target']}", summary)
    with Tracker(registration.settings, parent, is_registering=True) as tracker:
        run_end = records.build_run_end(out, summary, model, registration.name)
        summary["mlflow"] = tracker.finish_run(run_end)
    return tracker.diagnostics


def has_registration_failed(name: str | None, summary: Summary) -> bool:
    return name is not None and "registered" not in (summary["mlflow"] or {})


def require_registration(name: str | None, summary: Summary, directory: Path) -> None:
    if has_registration_failed(name, summary):
        message = t"MLflow failed, so the model was not registered as {name!r}."
        raise RegistrationError("registration_failed", message, t"It is saved in {directory}.")
