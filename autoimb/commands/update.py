"""Copying a finished run, with newer events and labels added to its history."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from autoimb.commands.shared.derived_run import Registration, write_derived_run
from autoimb.commands.shared.labels import read_labels
from autoimb.commands.shared.matrix_reader import MatrixReader, build_read_options
from autoimb.commands.shared.related_files import RelatedFiles
from autoimb.diagnostics import Diagnostic, Parameter
from autoimb.errors import InputError
from autoimb.io.source import Inputs
from autoimb.io.table import TableReader
from autoimb.persistence.model_file import load_model
from autoimb.persistence.run_directory import read_existing_files, read_run, require_empty_directory
from autoimb.reporting.summary import summarize_history
from autoimb.results import Summary
from autoimb.runtime.model import Model
from autoimb.runtime.parsing.names import find_columns
from autoimb.runtime.temporal.events import EventTable
from autoimb.runtime.temporal.history_checks import check_update


@dataclass(frozen=True)
class UpdateResult:
    summary: Summary
    new_event_count: int
    known_event_count: int
    label_count: int
    diagnostics: list[Diagnostic]


def update_history(
    directory: Path,
    inputs: Inputs,
    out: Path,
    registration: Registration | None,
) -> UpdateResult:
    require_empty_directory(out)
    run, model = read_run(directory), load_model(directory)
    if not (history := model.schema.history):
        message = t"{directory} has no history: it was fitted without {Parameter('entity')}."
        raise InputError("no_history", message)
    events, diagnostics = _read_events(model, inputs)
    updated = history.apply_update(events, compact=True)
    diagnostics += [Diagnostic(*warning) for warning in check_update(history, updated, events)]
    model = replace(model, schema=model.schema.replace_history(updated))
    run.summary["history"] = summarize_history(model.schema)
    files = read_existing_files(directory, ("leaderboard.csv", "study.log", "oof.csv"))
    diagnostics += write_derived_run("update", run, model, files, out, registration)
    labels = events.labels[~np.isnan(events.times)]  # An event without a time is skipped.
    new_count = len(history.log.merge_events(events)) - len(history.log)
    label_count = int(np.count_nonzero(~np.isnan(labels)))
    return UpdateResult(run.summary, new_count, len(labels) - new_count, label_count, diagnostics)


def _read_events(model: Model, inputs: Inputs) -> tuple[EventTable, list[Diagnostic]]:
    """The events have labels if the file has the target column."""
    source = TableReader(inputs.data, build_read_options(model.schema, [model.card["target"]]))
    related_data = RelatedFiles(inputs.related).load_data(model.schema, source.iter_tables)
    card, reader, batches = model.card, MatrixReader(model.schema, related=related_data), []
    diagnostics: dict[Diagnostic, None] = dict.fromkeys(source.diagnostics)  # An ordered set.
    for table in source.iter_tables():
        batches.append(reader.read_events(table))
        for index in find_columns([card["target"]], table.frame.columns).values():
            column = table.frame.iloc[:, index]
            y, found = read_labels(column, model.labels, card["placeholders"], table.decimal)
            batches[-1] = batches[-1].replace_labels(y)
            diagnostics |= dict.fromkeys(found)  # Several batches may give the same diagnostic.
    events = EventTable.concatenate_tables(batches)
    reader.check_entities(events)
    return events, [*diagnostics, *reader.iter_diagnostics()]
