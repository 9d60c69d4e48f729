"""What a model stores about its related tables, which is none of their rows, and how it is used."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..input_warning import InputWarning
from ..parsing.names import find_columns
from ..temporal.aggregates import format_statistic
from ..temporal.timeline import Timeline
from .aggregation import Aggregation, Aggregator
from .features import RelatedFeature
from .joins import Columns, Join, JoinedTables

# Fewer labeled rows, or related ones, may match nothing or span little time by chance.
_MIN_CHECKED_ROWS, _MIN_CHECKED_EVENTS = 30, 300


@dataclass(frozen=True)
class RelatedSchema:
    joins: list[Join]  # Each follows its parent.
    timeline: Timeline | None  # Of the labeled rows' cutoffs, if a table has times.
    aggregations: list[Aggregation]

    @property
    def features(self) -> list[RelatedFeature]:
        return [feature for aggregation in self.aggregations for feature in aggregation.features]

    @property
    def feature_names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @property
    def key_columns(self) -> list[str]:
        return [key for join in self.joins if not join.parent for key in join.parent_keys]

    @property
    def required_columns(self) -> list[str]:
        """Of the labeled rows."""
        time = [self.timeline.column.name] if self.timeline else []
        return list(dict.fromkeys(self.key_columns + time))

    @property
    def lookup_columns(self) -> list[str]:
        """The qualified names of the columns that are joined to the labeled rows."""
        lookups = [join for join in self.joins if join.is_lookup and not self.find_root(join)]
        return [join.qualify_name(name) for join in lookups for name in join.required_columns]

    def find_root(self, join: Join) -> str | None:
        """The child table, or None for the labeled rows, that gets the columns of `join`."""
        if not join.is_lookup:
            return join.name
        parents = [other for other in self.joins if other.name == join.parent]
        return self.find_root(parents[0]) if parents else None

    def select_features(self, names: Container[str]) -> "RelatedSchema":
        aggregations = [
            replace(aggregation, features=[f for f in aggregation.features if f.name in names])
            for aggregation in self.aggregations
        ]
        return replace(self, aggregations=aggregations)

    def drop_unused_columns(self, used_by_rows: Container[str]) -> "RelatedSchema":
        """Keeps the keys, the features' columns and the lookups' columns in `used_by_rows`."""
        used: dict[str | None, Container[str]] = {None: used_by_rows}
        used |= {a.table: {c for f in a.features for c in f.columns} for a in self.aggregations}

        def prune_join(join: Join) -> Join:
            keys = [key for j in self.joins if j.parent == join.name for key in j.parent_keys]
            qualify_name = join.qualify_name if join.is_lookup else str
            names = used[self.find_root(join)]
            numbers = [column for column in join.numbers if qualify_name(column.name) in names]
            others = [c for c in join.unparsed_columns if c in keys or qualify_name(c) in names]
            return replace(join, numbers=numbers, unparsed_columns=others)

        return replace(self, joins=list(map(prune_join, self.joins)))

    def format_values(self, name: str, values: Array) -> list[str]:
        statistic = self.features[self.feature_names.index(name)].statistic
        return format_statistic(statistic, values, bool(self.timeline and self.timeline.is_date))


class RelatedData:
    """Related tables that are ready for any number of labeled rows."""

    def __init__(
        self, joins: list[Join], tables: Mapping[str, Any], decimals: Mapping[str, str]
    ) -> None:
        self.tables = JoinedTables(joins, tables, decimals)
        self.aggregators = {name: Aggregator(rows) for name, rows in self.tables.children.items()}

    def join_lookups(self, frame: pd.DataFrame) -> pd.DataFrame:
        """`frame` with its lookups' columns. It must have the key columns."""
        keys = [
            k for join in self.tables.joins.values() if not join.parent for k in join.parent_keys
        ]
        indices = find_columns(keys, frame.columns)
        if missing := [repr(key) for key in dict.fromkeys(keys) if key not in indices]:
            raise ValueError(f"The model needs columns that are missing: {', '.join(missing)}.")
        joined = self.tables.join_lookups(None, {k: frame.iloc[:, i] for k, i in indices.items()})
        added = {name: cells.array for name, cells in joined.items() if name not in indices}
        if not added:
            return frame
        own_columns = frame.loc[:, ~frame.columns.isin(list(added))]
        return pd.concat([own_columns, pd.DataFrame(added, frame.index)], axis=1)

    def query_rows(self, schema: RelatedSchema, frame: pd.DataFrame, decimal: str) -> "RowQuery":
        """`frame` is a result of `join_lookups`."""
        indices = find_columns(schema.required_columns + schema.lookup_columns, frame.columns)
        columns: Columns = {name: frame.iloc[:, index] for name, index in indices.items()}
        times = np.zeros(len(frame))
        if timeline := schema.timeline:
            times = timeline.parse_ticks(columns[timeline.column.name], decimal)
        joins = [child.root_join for child in self.tables.children.values()]
        joins = list(
            {j.name: j for j in joins + [j for j in schema.joins if not j.parent]}.values()
        )
        codes = {join.name: self.tables.find_codes(join, columns) for join in joins}
        return RowQuery(self, codes, times)


@dataclass(frozen=True)
class RowQuery:
    """Labeled rows, as their cutoffs and the codes of their keys in each table."""

    data: RelatedData
    codes: dict[str, Array]
    times: Array

    def select_rows(self, rows: Array) -> "RowQuery":
        return RowQuery(self.data, {k: v[rows] for k, v in self.codes.items()}, self.times[rows])

    def get_codes(self, table: str) -> Array:
        return self.codes[self.data.aggregators[table].child.root_join.name]

    def compute_features(self, schema: RelatedSchema) -> Array:
        out, start = np.empty((len(self.times), len(schema.features)), np.float32), 0
        tick = schema.timeline.tick if schema.timeline else 1.0
        for aggregation in (a for a in schema.aggregations if a.features):
            table, stop = aggregation.table, start + len(aggregation.features)
            query = self.get_codes(table), self.times, tick
            self.data.aggregators[table].write_features(out[:, start:stop], aggregation, *query)
            start = stop
        return out

    def iter_warnings(self, schema: RelatedSchema) -> Iterator[InputWarning]:
        yield from self.data.tables.warnings
        times = self.times[~np.isnan(self.times)]
        if schema.timeline and len(times) < len(self.times):
            name = schema.timeline.column.name
            message = f"Rows with no {name!r} are scored as if they had no earlier related rows."
            yield InputWarning("missing_times", message, column=name)
        if len(times) < _MIN_CHECKED_ROWS:
            return
        for join in (join for join in schema.joins if join.name in self.codes):
            share, expected = np.mean(self.codes[join.name] >= 0), join.match_share
            if share < expected / 2 and expected * len(times) >= _MIN_CHECKED_ROWS / 2:
                message = (
                    f"Related table {join.name!r} matches {share:.0%} of the rows, against "
                    f"{expected:.0%} in training."
                )
                yield InputWarning(
                    "unmatched_keys", message, f"Check its {join.keys[0]!r}.", join.name
                )
        for aggregation in schema.aggregations:
            event_times = self.data.aggregators[aggregation.table].child.times
            if schema.timeline and event_times is not None:
                yield from _check_time_range(aggregation, schema.timeline, event_times, times)


def _check_time_range(
    aggregation: Aggregation, timeline: Timeline, event_times: Array, cutoffs: Array
) -> Iterator[InputWarning]:
    """Reports a table that ends long before the cutoffs, or starts within their windows."""
    if len(event_times) < _MIN_CHECKED_EVENTS:
        return
    first, last = float(np.fmin.reduce(event_times)), float(np.fmax.reduce(event_times))
    subject, cutoff = f"Related table {aggregation.table!r}", float(np.median(cutoffs))
    if cutoff - last > aggregation.max_gap:
        end, start = map(timeline.format_timestamp, (last, cutoff))
        message = f"{subject} ends on {end}, long before the rows of {start}."
        yield InputWarning(
            "stale_related_table", message, "Give its newer rows too.", aggregation.table
        )
    window = aggregation.windows[:-1].max(initial=0)
    if first - max(cutoff - window, aggregation.start) > aggregation.max_gap:
        message = f"{subject} starts on {timeline.format_timestamp(first)}, within the windows."
        yield InputWarning(
            "truncated_related_table", message, "Give its older rows too.", aggregation.table
        )
