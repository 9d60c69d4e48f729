"""Builds the tracking events of a fit. They contain options and scores, never data rows."""

from pathlib import Path
from typing import Any

from autoimb.results import RunSetup, Summary
from autoimb.runtime.model import Model
from autoimb.tracking.events import ChildRun, ModelExport, ParentRun, RunEnd
from autoimb.tracking.requirements import format_requirements
from autoimb.trials.trial import Trial

_MLFLOW_TYPES = {"b": "boolean", "i": "long", "u": "long", "f": "double"}  # By NumPy dtype kind.


def build_parent_run(key: str, name: str, setup: RunSetup) -> ParentRun:
    params: dict[str, Any] = {k: v for k, v in setup["options"].items() if v not in (None, [], {})}
    params |= {k: v for k, v in setup.items() if k in ("task", "target", "metric", "data_hash")}
    params |= {"rows": setup["rows"]["used"], "rare_rows": setup["rows"]["rare"]}
    return ParentRun(key, name, params)


def build_child_run(trial: Trial, task: str) -> ChildRun:
    # Absent parameters are logged as 0: MLflow's parallel coordinates plot shows them as maximal.
    task_parameter = "rel_threshold" if task == "regression" else "class_weight"
    params = {"ratio": 0, "k_neighbors": 0, task_parameter: 0} | trial.config.to_flat_dict()
    metrics = trial.metrics | {"seconds": trial.seconds}
    if trial.state == "complete":
        metrics["loss"] = trial.loss
        if trial.threshold:
            metrics["threshold"] = trial.threshold
    tags = {"state": trial.state} | ({"error": trial.error} if trial.error else {})
    status = {"failed": "FAILED", "stopped": "KILLED"}.get(trial.state, "FINISHED")
    name, start_time = f"trial {trial.number}", trial.end_time - trial.seconds
    return ChildRun(name, params, metrics, start_time, trial.end_time, tags, status)


def build_run_end(
    directory: Path, summary: Summary, model: Model, registered_name: str | None
) -> RunEnd:
    metrics = {name: score["value"] for name, score in summary["metrics"].items()}
    metrics |= {f"estimate_{bound}": summary["estimate"][bound] for bound in ("low", "high")}
    metrics["trials"] = summary["trials"]
    if baseline := summary["baseline"]:
        metrics |= {f"baseline_{name}": value for name, value in baseline["metrics"].items()}
    if test := summary["test"]:
        metrics |= {f"test_{name}": score["value"] for name, score in test["metrics"].items()}
    probe_rows = model.build_probe_rows()
    columns = model.build_output_columns(*model.compute_outputs(probe_rows), probe_rows.costs)
    outputs = {name: _MLFLOW_TYPES.get(c.dtype.kind, "string") for name, c in columns.items()}
    outputs["warnings"] = "string"
    inputs = [*model.schema.required_inputs, *summary["related"]]
    requirements = format_requirements(model.versions)
    export = ModelExport(directory / "model.pkl", inputs, outputs, requirements, registered_name)
    tags = {f"best_{key}": summary["best"][key] for key in ("model", "resampler")}
    if refit := summary["refit"]:
        links = {"refit_of": refit["run_id"], "refit_of_directory": refit["directory"]}
        tags |= {name: link for name, link in links.items() if link}
    paths = (directory / name for name in ("report.html", "leaderboard.csv", "scorecard.csv"))
    return RunEnd(metrics, tags, list(filter(Path.exists, paths)), export)
