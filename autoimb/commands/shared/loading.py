"""Reading the table that a model is fitted on."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from autoimb.commands.shared.labels import encode_labels
from autoimb.commands.shared.matrix_reader import MatrixReader, build_read_options
from autoimb.commands.shared.related_files import RelatedFiles
from autoimb.dataset.builder import prepare_dataset
from autoimb.dataset.dataset import Dataset
from autoimb.dataset.sampling import TrainingSample, sample_training_table
from autoimb.diagnostics import Diagnostic, Parameter
from autoimb.errors import InputError
from autoimb.inference.column_selection import ColumnDecision
from autoimb.io.source import DataSource, Inputs
from autoimb.io.table import ProgressCallback, ReadOptions, TableReader, resolve_column
from autoimb.options import Options
from autoimb.results import Summary
from autoimb.runtime.related.joins import Join
from autoimb.runtime.temporal.events import EventTable
from autoimb.temporal.history_builder import replace_events

# A table whose features do not fit in memory is sampled again, this many times smaller.
_SHRINK_FACTOR, _MIN_SAMPLE_ROWS = 3, 10_000
type DatasetBuilder = Callable[..., Dataset]  # Takes the arguments of `prepare_dataset`.
_SAMPLED_ID = Diagnostic("sampled_id", "an id, of whose values the sample has only some")


def open_labeled_table(
    source: DataSource,
    target: str,
    options: ReadOptions,
    on_progress: ProgressCallback | None = None,
) -> tuple[TableReader, str]:
    """A reader that leaves the target unparsed, and the target's name in the source."""
    expected, text = [target, *options.expected_columns], [target, *options.text_columns]
    options = replace(options, expected_columns=expected, text_columns=text)
    reader = TableReader(source, options, on_progress)
    return reader, resolve_column(target, reader.names, f"In {source}, the target")


def load_training_data(
    inputs: Inputs,
    target: str,
    options: Options,
    on_progress: ProgressCallback | None = None,
    is_uniform: bool = False,
    prepare: DatasetBuilder = prepare_dataset,
) -> Dataset:
    """With `is_uniform`, the sample of a large table does not favor its rare rows."""
    texts = [name for name, type_ in options.types.items() if type_ != "number"]
    reader, target = open_labeled_table(inputs.data, target, ReadOptions([], texts), on_progress)
    files, max_rows = RelatedFiles(inputs.related, on_progress), inputs.max_rows
    while True:
        sample = sample_training_table(reader, target, options, max_rows, is_uniform)
        try:
            data = _prepare_sample(sample, target, files, max_rows, prepare)
            break
        except InputError as error:  # Texts, histories and related tables need more memory.
            max_rows = len(sample.table.frame) // _SHRINK_FACTOR
            is_retried = error.diagnostic.code == "insufficient_memory" and not inputs.max_rows
            if not is_retried or max_rows < _MIN_SAMPLE_ROWS:
                raise
        del sample
    del sample
    pa.default_memory_pool().release_unused()  # Or the workers would inherit the raw cells' pages.
    return replace(data, input_row_count=reader.row_count)


def _prepare_sample(
    sample: TrainingSample,
    target: str,
    files: RelatedFiles,
    max_rows: int | None,
    prepare: DatasetBuilder,
) -> Dataset:
    table, labels = sample.table, sample.table.frame.pop(target)
    related, filters = files.read_tables(table, sample.options, target, max_rows)
    data = prepare(table, labels, sample.options, related=related)
    _require_same_joins(data, filters)
    notes = [note for t in (table, *related.values()) for note in t.diagnostics]
    decisions = dict(data.decisions)
    if (name := sample.dropped_id) and not decisions[name].is_used:
        decisions[name] = ColumnDecision("id", _SAMPLED_ID, is_used=False)
    return replace(
        data,
        sampled_entity=sample.entity,
        decisions=decisions,
        diagnostics=[*notes, *sample.diagnostics, *data.diagnostics],
    )


def _require_same_joins(data: Dataset, filters: list[Join]) -> None:
    """A table that was filtered by one key would lack rows if it were joined by another."""
    joins = {join.name: join for join in data.schema.related.joins} if data.schema.related else {}
    for planned in filters:
        join = joins[planned.name]
        keys = join.parent, *zip(join.keys, join.parent_keys, strict=True)
        if keys[0] != planned.parent or (planned.keys[0], planned.parent_keys[0]) not in keys:
            message = t"{join.name!r} is too large to be held whole, and its key is ambiguous."
            raise InputError("no_related_key", message, t"Name it with {Parameter('related_key')}.")


def complete_history(data: Dataset, inputs: Inputs, on_progress: ProgressCallback) -> Dataset:
    """Adds the latest events of the entities that were not sampled, which predictions need."""
    history, columns, target = data.schema.history, data.schema.event_columns, data.target
    if not (history and columns and data.sampled_entity):
        return data
    options, timeline = build_read_options(data.schema, []), columns.timeline
    source, name = open_labeled_table(inputs.data, target.name, options, on_progress)
    related = RelatedFiles(inputs.related).load_data(data.schema, source.iter_tables)
    reader, batches = MatrixReader(data.schema, related=related), []
    start = history.log.events.times.min()  # No window reaches further back.
    for table in source.iter_tables():
        times = timeline.parse_ticks(table.frame[timeline.column.name], table.decimal)
        if len(frame := table.frame[times >= start]):
            y = encode_labels(frame[name], target.labels, target.sentinels, table.decimal)
            batches.append(reader.read_events(replace(table, frame=frame)).replace_labels(y))
    history = replace_events(history, EventTable.concatenate_tables(batches))
    return replace(data, schema=data.schema.replace_history(history))


def locate_training_data(summary: Summary, given: DataSource) -> DataSource | None:
    """A run's training data, unless `given` has a location. A database's URL is never stored."""
    if not (given.location or (summary["data"] and Path(summary["data"]).exists())):
        return None
    return DataSource(
        given.location or str(summary["data"]),
        given.query or (None if given.location and given.path else summary["query"]),
        given.encoding or summary["encoding"],
        given.decimal or summary["decimal"],
    )
