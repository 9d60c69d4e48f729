"""Fitting a finished run's members on newer data, with no search."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from autoimb.commands.shared.fit_session import FitRequest, FixedMembers
from autoimb.commands.shared.matrix_reader import MatrixReader
from autoimb.commands.shared.scoring import mark_training_rows
from autoimb.commands.threshold import apply_prevalence
from autoimb.dataset.builder import prepare_dataset
from autoimb.dataset.dataset import Dataset
from autoimb.diagnostics import Parameter, format_names
from autoimb.ensemble.final_model import SelectionOptimism
from autoimb.errors import InputError, wrap_value_errors
from autoimb.io.table import Table
from autoimb.metrics.registry import CLASSIFICATION_METRICS, METRICS, REGRESSION_METRICS
from autoimb.metrics.relevance import Relevance
from autoimb.models.catalog import MODELS
from autoimb.options import Options, SearchBudget
from autoimb.persistence.run_directory import StoredRun
from autoimb.related.time_detection import NO_TIME
from autoimb.results import RefitSummary, Summary
from autoimb.runtime.arrays import Array
from autoimb.runtime.model import Model
from autoimb.runtime.parsing.labels import find_label
from autoimb.runtime.parsing.names import find_columns
from autoimb.samplers.catalog import get_resamplers
from autoimb.utils.sampling import select_representative_rows

_MAX_COMPARED_ROWS = 20_000  # Enough for a PSI within about 0.001.


def restore_options(summary: Summary, model: Model, overrides: Mapping[str, Any]) -> Options:
    """A run's options. `overrides` give the user's own objects, which a run only names."""
    stored = dict(summary["options"])
    for name, builtin in ("models", MODELS), ("resamplers", get_resamplers(summary["task"])):
        stored[name] = [*(n for n in stored[name] if n in builtin), *(overrides.get(name) or ())]
    if isinstance(stored["folds"], str) and not overrides.get("folds"):
        message = t"That run was validated by a {stored['folds']}."
        raise InputError("missing_splitter", message, t"Give {Parameter('folds')} again.")
    stored["folds"] = overrides.get("folds") or stored["folds"]
    if (scorer := model.card["scorer"]) and summary["metric"] not in METRICS:
        stored["metric"] = scorer.load_object()
    else:  # `threshold` may have changed it. A constraint implies its own.
        names = REGRESSION_METRICS if summary["task"] == "regression" else CLASSIFICATION_METRICS
        stored["metric"] = summary["metric"] if summary["metric"] in names else None
    stored["relevance"] = {float(k): v for k, v in (stored["relevance"] or {}).items()} or None
    return Options.from_mapping(stored)


@dataclass
class Refit:
    """Fixes what the `source` run decided, so that only the fitted values can change."""

    source: Summary
    model: Model
    directory: Path | None
    # These two compare the new rows with the source's. `prepare_dataset` sets them.
    drift: dict[str, str] = field(default_factory=dict, init=False)
    shared_row_share: float = field(default=0.0, init=False)

    def __post_init__(self) -> None:
        if self.model.card["training_rows"] is None:
            message = "That run is of format 1, whose members cannot be fitted again."
            raise InputError("unsupported_format", message, "Run fit once with this version.")

    def pin_options(self, options: Options) -> Options:
        """The task, the rare values, the entities, the joins and the members' parts."""
        source, task = self.source, self.source["task"]
        changes: dict[str, Any] = {
            "task": "regression" if task == "regression" else "classification",
            "allows_absent_columns": True,
        }
        if isinstance(options.folds, list | tuple):
            message = t"{Parameter('folds')} lists the indices of the earlier rows."
            raise InputError("stale_folds", message, "Set it to a number or a splitter.")
        if task == "binary":
            changes["positive"] = list(source["classes"])[1]
        elif source.get("rare_ranges"):
            changes |= {
                "rare": None,
                "relevance": Relevance.from_json(source["relevance"]).control_points,
            }
        if history := source["history"]:
            changes["entity"] = tuple(history["entities"]) or options.entity
        joins = self.model.schema.related.joins if self.model.schema.related else []
        keys = {
            j.name: ",".join(map("=".join, zip(j.keys, j.parent_keys, strict=True))) for j in joins
        }
        changes |= {"related_key": keys, "related_time": {j.name: j.time or NO_TIME for j in joins}}
        for name, builtin in ("model", MODELS), ("resampler", get_resamplers(task)):
            given = getattr(options, f"{name}s")
            used = dict.fromkeys(member[name] for member in source["members"])
            changes[f"{name}s"] = (*given, *(n for n in used if n in builtin and n not in given))
        return replace(options, **changes)

    def prepare_dataset(
        self,
        table: Table,
        labels: pd.Series,
        options: Options,
        weights: Array | None = None,
        related: Mapping[str, Table] | None = None,
    ) -> Dataset:
        """As for a fit, but with only the source's columns, each of its type."""
        schema = self.model.schema
        if self.source["weighted"] and not options.weight and weights is None:
            message = "The run was fitted with sample_weight, which a run does not store."
            raise InputError("missing_weights", message, "Give it to the estimator's refit.")
        table, related = self._select_columns(table, options), self._select_related(related or {})
        data = prepare_dataset(table, labels, options, weights, related)
        roles = {column.name: column.role for column in schema.columns}
        added = [column.name for column in data.schema.columns if column.name not in roles]
        retyped = {
            c.name: roles[c.name]
            for c in data.schema.columns
            if roles.get(c.name, c.role) != c.role
        }
        if added or retyped:
            del data
            options = replace(
                options,
                drop=(*options.drop, *added),
                types={**options.types, **retyped},
                keep=tuple(name for name in options.keep if name not in added),
            )
            data = prepare_dataset(table, labels, options, weights, related)
        self._require_same_classes(data)
        self._compare_rows(table, data, related)
        return data

    def make_request(self, request: FitRequest) -> FitRequest:
        stored = self.source["options"]
        seconds = SearchBudget(stored.get("time_budget"), stored.get("trials")).seconds
        members = FixedMembers(
            self.source["members"], seconds, self._get_optimism, self._finalize_run
        )
        return replace(request, members=members)

    def _get_optimism(self) -> SelectionOptimism:
        return SelectionOptimism(self.source["optimism"], self.shared_row_share)

    def _select_columns(self, table: Table, options: Options) -> Table:
        """The source's spelling and order keep the model's interface."""
        schema, columns = self.model.schema, table.frame.columns
        if missing := _find_absent_names(schema.required_inputs, columns):
            message = t"The model needs columns that are missing: {format_names(missing)}."
            raise InputError("invalid_input", message, "Run fit to change the columns.")
        # The sampling of a large table may have added a new id to `group` or `drop`.
        names = [*schema.inputs, *options.drop, *filter(None, [options.group])]
        return _select_named_columns(table, names)

    def _select_related(self, tables: Mapping[str, Table]) -> dict[str, Table]:
        """Only the columns that the source model reads, so that no new one is aggregated."""
        joins = self.model.schema.related.joins if self.model.schema.related else []
        if missing := _find_absent_names([join.name for join in joins], list(tables)):
            message = t"The model needs related tables that are missing: {format_names(missing)}."
            raise InputError(
                "missing_related_table", message, t"Give them with {Parameter('related')}."
            )
        indices, values = (
            find_columns([join.name for join in joins], list(tables)),
            list(tables.values()),
        )
        return {
            j.name: _select_named_columns(values[indices[j.name]], j.required_columns)
            for j in joins
        }

    def _require_same_classes(self, data: Dataset) -> None:
        names, new_names = list(self.source.get("classes", [])), data.target.class_names
        if len(names) != len(new_names) or any(find_label(n, new_names) is None for n in names):
            old, new = map(format_names, (names, new_names))
            message = t"The run has the classes {old}, and these rows have {new}."
            raise InputError(
                "different_classes", message, "Run fit to change them.", data.target.name
            )

    def _compare_rows(self, table: Table, data: Dataset, related: Mapping[str, Table]) -> None:
        schema, frame = self.model.schema, table.frame.loc[data.row_numbers]
        frame = frame.iloc[select_representative_rows(data.target.sampling_weights)]
        frames = {name: related_table.frame for name, related_table in related.items()}
        with wrap_value_errors("invalid_input"):
            joined = schema.prepare_related(frames, {k: t.decimal for k, t in related.items()})
        reader = MatrixReader(schema, self.model.card, joined)
        rows = reader.read_matrix(
            Table(frame.iloc[:: len(frame) // _MAX_COMPARED_ROWS + 1], table.decimal)
        )
        shifts, drifted = reader.summarize_drift()
        self.drift = {name: shifts[name]["change"] for name in drifted}
        # The hashes of a sampled source match too few of its table's rows.
        is_known = mark_training_rows(self.model, rows)
        self.shared_row_share = float(
            is_known.any() if self.model.card.get("is_sampled") else is_known.mean()
        )

    def _finalize_run(self, run: StoredRun, model: Model) -> tuple[StoredRun, Model]:
        source, summary = self.source, run.summary
        if prevalence := source.get("prevalence"):
            run, model = apply_prevalence(run, model, prevalence)
        refit: RefitSummary = {
            "directory": str(self.directory.absolute()) if self.directory else None,
            "run_id": (source["mlflow"] or {}).get("run_id"),
            "rows": source["rows"],
            "threshold": source["threshold"],
            "metrics": source["metrics"],
            "importance": source["importance"],
            "drifted": self.drift,
            "removed_columns": [
                name for name in source["columns"] if name not in summary["columns"]
            ],
            "changed_settings": list(_iter_changed_settings(source["members"], summary["members"])),
        }
        return replace(run, summary={**run.summary, "refit": refit, "resampling": None}), model


def _find_absent_names(names: list[str], columns: Iterable[str]) -> list[str]:
    indices = find_columns(names, columns)
    return [name for name in names if name not in indices]


def _select_named_columns(table: Table, names: list[str]) -> Table:
    """Those of `names` that `table` has, in that order and in the first spelling."""
    selected: dict[int, str] = {}
    for name, index in find_columns(names, table.frame.columns).items():
        selected.setdefault(index, name)
    frame = table.frame.iloc[:, list(selected)].set_axis(list(selected.values()), axis=1)
    return replace(table, frame=frame)


def _iter_changed_settings(
    before: list[dict[str, Any]], now: list[dict[str, Any]]
) -> Iterator[str]:
    """A setting's range depends on the rows, as a sampling ratio's does on the class balance."""
    for old, new in zip(before, now, strict=True):
        for name, value in old.items():
            if name != "trial" and value and new.get(name) != value:
                yield f"{old['model']}'s {name} from {value} to {new.get(name)}"
