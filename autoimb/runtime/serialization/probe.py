"""Synthetic raw rows, with which a model checks its outputs under other library versions."""

from dataclasses import replace
from datetime import datetime, timedelta
from itertools import cycle, islice
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..parsing.columns import CategoricalColumn, Column, DateColumn, NumericColumn
from ..related.aggregation import Aggregator
from ..related.features import Quantity
from ..related.joins import ChildRows
from ..related.schema import RelatedSchema
from ..schema import Schema
from ..temporal.events import EventLog

SAMPLE_TEXT = "No, we didn't get the 2 new parts in time! Café 東京"  # Replaces any text.
_EDGE_CASE_NUMBERS = "", " N/A ", "1,234.5", "(12%)", "<10", "1:30"
_OFFSET_TIMESTAMP = "2024-03-13T22:15:00+02:00"
_EDGE_CASE_DATES = "", "not known", "13 Mar 2024", _OFFSET_TIMESTAMP, "20240313", "2024/3/1"
_DATE_RANGE = -100_000, 100_000  # In days. A sentinel such as 9999-12-31 overflows a timestamp.
_LONG_TABLE_ROWS = 250  # Enough for the vectorized parsers, which short tables do not reach.
_HISTORY_EVENTS = 200  # Only the latest events are kept, since indexing all would take seconds.
_MAX_COLUMNS = 200  # Each column takes a millisecond, and columns of one type share a parser.
_RELATED_ROWS = 12  # Synthetic rows of each related table, which all have one key.
ProbeTable = dict[str, list[Any]]


def build_raw_table(full_schema: Schema, matrix: Array) -> ProbeTable:
    """Typed cells that parse to approximately `matrix`, followed by edge cases as text."""
    schema, row_count = truncate_schema(full_schema), len(matrix) + len(_EDGE_CASE_NUMBERS)
    table = {name: list(islice(cycle("ab"), row_count)) for name in schema.required_columns}
    values = {block.name: matrix[:, block.start] for _, block in full_schema.column_blocks}
    for column in (*schema.cost_columns, *schema.columns):
        table[column.name] = _generate_cells(column, values.get(column.name, np.ones(len(matrix))))
    if history := schema.history:
        times = history.end * history.timeline.tick + np.arange(1, len(matrix) + 1) / 100
        table[history.timeline.column.name] = _generate_cells(history.timeline.column, times)
    return table


def _generate_cells(column: Column, values: Array) -> list[Any]:
    if isinstance(column, NumericColumn):
        return [*values.tolist(), *_EDGE_CASE_NUMBERS]
    if isinstance(column, DateColumn):
        seconds = (np.nan_to_num(values).clip(*_DATE_RANGE) * 86_400).round().tolist()
        return [*(datetime(1970, 1, 1) + timedelta(seconds=s) for s in seconds), *_EDGE_CASE_DATES]
    codes = []
    if isinstance(column, CategoricalColumn):
        codes = [*column.levels.items(), *column.exact_codes.items()]
    levels = {code: level for level, code in codes}
    known = [levels.get(value, SAMPLE_TEXT) for value in values.tolist()]
    return [*known, "", "NULL", f" {known[0].upper()} ", "01", "1.0", SAMPLE_TEXT]


def build_frames(table: ProbeTable) -> list[pd.DataFrame]:
    """`table` with object dtype, repeated with string dtype, and inferred without edge cases."""
    copies = _LONG_TABLE_ROWS // len(next(iter(table.values()))) + 1
    return [
        pd.DataFrame(table, dtype=object),
        pd.DataFrame({k: list(map(str, v)) * copies for k, v in table.items()}, dtype="string"),
        pd.DataFrame({name: cells[: -len(_EDGE_CASE_NUMBERS)] for name, cells in table.items()}),
    ]


def aggregate_synthetic_rows(related: RelatedSchema) -> list[Array]:
    """Each table's features, for rows that have the features' levels and a range of numbers."""
    results, steps = [], np.arange(_RELATED_ROWS)
    for aggregation in (a for a in related.aggregations if a.features):
        features = aggregation.features
        levels = [*sorted({f.level.key for f in features if f.level}), ""]
        texts, numbers = pd.Series(np.resize(levels, len(steps))), pd.Series(steps % 5 * 1.5)
        columns = {name: texts for feature in features for name in feature.columns}
        columns |= {f.source.column: numbers for f in features if isinstance(f.source, Quantity)}
        child = ChildRows(related.joins[0], 0 * steps, -(10.0**steps), columns)
        results.append(np.empty((1, len(features)), np.float32))
        Aggregator(child).write_features(results[-1], aggregation, steps[:1], np.zeros(1), 1.0)
    return results


def truncate_schema(schema: Schema) -> Schema:
    """A copy with at most `_MAX_COLUMNS` columns, or else with a truncated event log."""
    if len(schema.columns) > _MAX_COLUMNS:
        by_type = sorted(schema.columns, key=lambda column: isinstance(column, NumericColumn))
        half = _MAX_COLUMNS // 2
        return Schema(schema.inputs, by_type[:half] + by_type[-half:], schema.decimal)
    if not (history := schema.history):
        return schema
    latest = history.log.base[-_HISTORY_EVENTS:]
    return schema.replace_history(replace(history, log=EventLog(latest, history.log.recent)))
