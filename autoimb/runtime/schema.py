"""Parses a raw table into one matrix of numbers and level codes, by the fitted column types."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .arrays import Array
from .decision.costs import ErrorCost, parse_costs
from .features.matrix import FeatureMatrix
from .parsing import cells
from .parsing.cells import Cells
from .parsing.columns import Column, DateColumn, NumericColumn, count_column_ngrams, get_vocabulary
from .parsing.escapes import unescape_columns, unescape_frame
from .parsing.expansion import Expansion, PartResolver, find_sources
from .parsing.frames import is_record, to_frame
from .parsing.names import find_columns
from .parsing.ngrams import NgramCounts, Vocabulary
from .related.schema import RelatedData, RelatedSchema, RowQuery
from .temporal.event_columns import EventColumns
from .temporal.events import EventTable
from .temporal.history import EventHistory

_MAX_LISTED_COLUMNS = 10  # Keeps the error about missing columns short.
_NUMPY_SCALAR_TYPES = np.int8, np.int16, np.int32, np.int64, np.float32, np.bool_
_DATE_PARTS = ": month", ": day of month", ": weekday", ": hour", ": hour as written"
_TEXT_STATISTICS = ": word count", ": character count", ": digit share"
# By `Column.role`, the name suffix and the kind of each feature that `parse_cells` may return.
_COLUMN_FEATURES = {
    "number": [("", "number")],
    "category": [("", "category"), (": text", "text")],
    "date": [(": timestamp", "timestamp"), *((part, "date_part") for part in _DATE_PARTS)],
    "text": [*((statistic, "number") for statistic in _TEXT_STATISTICS), (": text", "text")],
}
ColumnValues = tuple[Column, Array, NgramCounts | None]


class FeatureBlock(NamedTuple):
    """The consecutive features of one source: an input column or an aggregate."""

    name: str
    column: Column | None  # None for an aggregate of the history or of a related table.
    start: int  # The first feature: the number, the level code or the timestamp.
    stop: int

    @property
    def indices(self) -> slice:
        return slice(self.start, self.stop)

    @property
    def text_key_index(self) -> int:
        """The key of `FeatureMatrix.ngram_counts`, if the column has a vocabulary."""
        return self.stop - 1


class Feature(NamedTuple):
    name: str  # Such as `signup: month` or `paid - due`.
    source: str  # A key of `Schema.blocks`. For a date difference, the subtracted column.
    kind: str  # number, category, text, timestamp, date_part (or difference), history or related.
    level_count: int = 0  # The number of level codes of a category.


class ParseResult(NamedTuple):
    rows: FeatureMatrix
    unparsed: dict[str, pd.Series]  # By column, the cells that failed to parse.
    events: EventTable | None  # None unless the model has a history.
    cells: dict[str, Cells]  # The raw cells of the required columns.
    query: RowQuery | None = None  # Set once the related tables are aggregated.


@dataclass
class Schema:
    """The matrix holds the columns, the date differences, the history and the related features."""

    inputs: list[str]  # Every column of the training table but the target, in order.
    columns: list[Column]
    decimal: str  # The decimal mark, "." or ",".
    event_columns: EventColumns | None = None
    history: EventHistory | None = None
    costs: tuple[ErrorCost, ...] = ()  # Of a false negative and a false positive, if per row.
    related: RelatedSchema | None = None
    expansions: Sequence[Expansion] = ()  # Each follows the one that has its source as a part.
    unescapes_cells: bool = False  # In formats 1 and 2, ="007" is a level of its own.

    def __getstate__(self) -> dict[str, Any]:
        """Leaves the cached properties out of the stored format."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def required_columns(self) -> list[str]:
        """Includes the columns that come from lookups, and both the parts and their sources."""
        return find_sources(self.expansions, self._parsed_columns)

    @cached_property
    def _parsed_columns(self) -> list[str]:
        names = [column.name for column in self.columns]
        for part in (self.event_columns, self.related):
            names += part.required_columns if part else []
        return list(dict.fromkeys(names + [c.name for c in self.cost_columns]))

    @cached_property
    def required_inputs(self) -> list[str]:
        """The columns that the labeled rows themselves must have."""
        joined = set(self.related.lookup_columns if self.related else ())
        joined.update(name for expansion in self.expansions for name in expansion.names)
        return [name for name in self.required_columns if name not in joined]

    @property
    def cost_columns(self) -> list[NumericColumn]:
        return [cost.column for cost in self.costs if cost.column]

    @cached_property
    def width(self) -> int:
        """The number of features without the aggregates."""
        return sum(column.width for column in self.columns) + len(self._date_blocks[1:])

    @property
    def history_indices(self) -> slice:
        return slice(self.width, self.width + len(self._history_names))

    def drop_history_features(self, matrix: Array) -> Array:
        """The features that identify a row, since they do not change with the model's history."""
        if not self.history:
            return matrix
        return (
            np.delete(matrix, self.history_indices, 1) if self.related else matrix[:, : self.width]
        )

    @cached_property
    def column_blocks(self) -> list[tuple[Column, FeatureBlock]]:
        stops = zip(self.columns, accumulate(c.width for c in self.columns), strict=True)
        return [(c, FeatureBlock(c.name, c, stop - c.width, stop)) for c, stop in stops]

    @cached_property
    def blocks(self) -> dict[str, FeatureBlock]:
        """By source name, as `ColumnTransformer.output_indices_`."""
        names = enumerate(self._history_names + self._related_names, self.width)
        aggregates = {name: FeatureBlock(name, None, index, index + 1) for index, name in names}
        return aggregates | {block.name: block for _, block in self.column_blocks}

    @cached_property
    def features(self) -> list[Feature]:
        """One for each column of the matrix."""
        features = [feature for column in self.columns for feature in _describe_column(column)]
        dates = [block.name for block in self._date_blocks]
        features += [Feature(f"{dates[0]} - {name}", name, "date_part") for name in dates[1:]]
        features += [Feature(name, name, "history") for name in self._history_names]
        return features + [Feature(name, name, "related") for name in self._related_names]

    @property
    def feature_names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @property
    def source_names(self) -> list[str]:
        return [column.name for column in self.columns] + self._history_names + self._related_names

    @property
    def source_indices(self) -> Array:
        """For each feature, the index of its source in `source_names`."""
        indices = {column.name: index for index, column in enumerate(self.columns)}
        columns = [indices[feature.source] for feature in self.features[: self.width]]
        return np.array([*columns, *range(len(indices), len(self.source_names))], int)

    @property
    def vocabularies(self) -> dict[int, Vocabulary]:
        """By `FeatureBlock.text_key_index`."""
        return {b.text_key_index: v for c, b in self.column_blocks if (v := get_vocabulary(c))}

    @property
    def _history_names(self) -> list[str]:
        return self.history.feature_names if self.history else []

    @property
    def _related_names(self) -> list[str]:
        return self.related.feature_names if self.related else []

    @cached_property
    def _date_blocks(self) -> list[FeatureBlock]:
        """The first is the column whose training dates end latest."""
        ends = [(c.max_timestamp, b) for c, b in self.column_blocks if isinstance(c, DateColumn)]
        return [block for _, block in sorted(ends, key=lambda end: -end[0])]

    @cached_property
    def _list_sources(self) -> set[str]:
        return {e.source for e in self.expansions if e.type_name != "object"}

    @cached_property
    def _plain_number_indices(self) -> dict[str, int]:
        """The feature index of each numeric column with no unit or decimal mark of its own."""
        return {c.name: b.start for c, b in self.column_blocks if c == NumericColumn(c.name)}

    def compute_feature_mask(self, names: Iterable[str]) -> Array:
        """For each feature, whether it is derived from any of these columns."""
        selected = set(names)
        mask = np.array([f.source in selected and f.kind != "history" for f in self.features], bool)
        if (dates := self._date_blocks) and dates[0].name in selected:
            mask[self.width - len(dates[1:]) : self.width] = True
        return mask

    def replace_history(self, history: EventHistory) -> "Schema":
        return replace(self, history=history)

    def prepare_related(
        self, tables: Mapping[str, Any] | None, decimals: Mapping[str, str] | None = None
    ) -> RelatedData | None:
        if not self.related:
            if tables:
                raise ValueError("This model was fitted with no related tables.")
            return None
        if not isinstance(tables, Mapping | None):
            raise ValueError("related must be a dict of {name: table}.")
        frames = {name: unescape_frame(to_frame(table)) for name, table in (tables or {}).items()}
        return RelatedData(self.related.joins, frames, decimals or {})

    def join_lookups(self, table: Any, related: RelatedData | None) -> Any:
        if not (related and self.related):
            return table
        frame = unescape_frame(self.to_named_frame(table))
        return related.join_lookups(self.add_parts(frame, self.related.required_columns))

    def add_parts(self, frame: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
        """`frame`, with those of `names` that it lacks and that its cells hold as parts."""
        names = list(names)
        found = find_columns(names, frame.columns)
        if not (absent := [name for name in names if name not in found]):
            return frame
        resolver = PartResolver(self.expansions, list(frame.columns), [c for _, c in frame.items()])
        parts = {k: pd.Series(v).array for k, v in resolver.resolve_columns(absent).items()}
        return pd.concat([frame, pd.DataFrame(parts, frame.index)], axis=1)

    def transform_table(
        self, table: Any, decimal: str | None = None, related: RelatedData | None = None
    ) -> ParseResult:
        """With related tables, `table` is a result of `join_lookups`."""
        parsed = self.parse_table(table, decimal)
        rows = parsed.rows
        if self.history and parsed.events is not None:
            rows = rows.append_columns(self.history.compute_features(parsed.events))
        if not (self.related and related):
            return parsed._replace(rows=rows)
        query = related.query_rows(self.related, table, decimal or self.decimal)
        return parsed._replace(
            rows=rows.append_columns(query.compute_features(self.related)), query=query
        )

    def parse_table(self, table: Any, decimal: str | None = None) -> ParseResult:
        """As `transform_table`, without the aggregates."""
        (by_name, failures), decimal = self._extract_cells(table), decimal or self.decimal
        first_column = by_name[self._parsed_columns[0]]
        is_single_row = isinstance(first_column, list)
        numbers = self._parse_row_numbers(by_name, decimal) if is_single_row else None
        parsed_indices = {} if numbers is None else self._plain_number_indices

        def iter_columns() -> Iterator[ColumnValues]:
            for column in self.columns:
                if (name := column.name) not in parsed_indices:
                    values, failures[name] = column.parse_cells(by_name[name], decimal)
                    yield column, values, count_column_ngrams(column, by_name[name])

        rows = self.build_matrix(len(first_column), iter_columns())
        if numbers is not None:
            rows.matrix[0, list(parsed_indices.values())] = numbers
        if self.costs:
            rows.costs, cost_failures = parse_costs(self.costs, by_name, len(rows), decimal)
            failures.update(cost_failures)
        index = table.index if isinstance(table, pd.DataFrame) else None
        unparsed = {
            name: pd.Series(by_name[name], index if isinstance(by_name[name], list) else None)[mask]
            for name, mask in failures.items()
            if mask.any()
        }
        columns = self.event_columns
        events = columns.extract_events(by_name, rows.matrix, decimal) if columns else None
        return ParseResult(rows, unparsed, events, by_name)

    def build_matrix(self, row_count: int, columns: Iterable[ColumnValues]) -> FeatureMatrix:
        """Writes each column's parsed values into its block, and adds the date differences."""
        rows = FeatureMatrix(np.empty((row_count, self.width), order="F"))
        for column, values, counts in columns:
            block = self.blocks[column.name]
            rows.matrix[:, block.indices] = values
            if counts:
                rows.ngram_counts[block.text_key_index] = counts
        self.set_date_differences(rows.matrix)
        return rows

    def set_date_differences(self, matrix: Array) -> None:
        """Writes the days from each other date column to the latest one."""
        if len(self._date_blocks) > 1:
            latest, *others = (block.start for block in self._date_blocks)
            differences = matrix[:, [latest]] - matrix[:, others]
            matrix[:, self.width - len(others) : self.width] = differences

    def to_named_frame(self, table: Any) -> pd.DataFrame:
        """Columns are matched to `inputs` by position only if one side has no names."""
        frame = to_frame([table] if self._is_record(table) else table)
        if frame.shape[1] != len(self.inputs):
            return frame
        numbered = [str(index) for index in range(len(self.inputs))]
        names = [str(name) for name in frame.columns.tolist()]
        is_array = not hasattr(table, "columns") and names == numbered and not _is_records(table)
        is_unnamed = numbered in (names, self.inputs) and not set(names) & set(self.inputs)
        return frame.set_axis(self.inputs, axis=1) if is_array or is_unnamed else frame

    def _extract_cells(self, table: Any) -> tuple[dict[str, Cells], dict[str, Array]]:
        """The cells of each required column, and by source a mask of those that do not expand.

        A single row's cells are lists, to bypass pandas.
        """
        if isinstance(table, dict) and self._is_plain_record(table):
            names, columns = list(table), [[cell] for cell in table.values()]
        else:
            frame = self.to_named_frame(table)
            names, columns = frame.columns.tolist(), _split_columns(frame, self._list_sources)
        if self.unescapes_cells:
            columns = unescape_columns(columns)
        optional = [self.event_columns.id] if self.event_columns and self.event_columns.id else []
        requested = self._parsed_columns + optional
        indices = find_columns(requested, names)
        if all(map(indices.__contains__, self._parsed_columns)):
            return {name: columns[index] for name, index in indices.items()}, {}
        resolver = PartResolver(self.expansions, names, columns)
        by_name = resolver.resolve_columns(requested)
        if absent := [name for name in self._parsed_columns if name not in by_name]:
            parts = {name for expansion in self.expansions for name in expansion.names}
            missing = [name for name in find_sources(self.expansions, absent) if name not in parts]
            unlisted_count = len(missing) - _MAX_LISTED_COLUMNS
            rest = f" and {unlisted_count} more" if unlisted_count > 0 else ""
            listed = ", ".join(map(repr, missing[:_MAX_LISTED_COLUMNS]))
            raise ValueError(f"The model needs columns that are missing: {listed}{rest}.")
        return resolver.cells, resolver.malformed

    def _is_record(self, table: Any) -> bool:
        return is_record(table, self._list_sources, self._parsed_columns)

    def _is_plain_record(self, table: dict[str, Any]) -> bool:
        """Whether `table` is one row with named columns, whose cells need no conversion."""
        if not self.expansions:
            return self._parsed_columns[0] in table and _has_only_scalars(table.values())
        values = (v for k, v in table.items() if k not in self._list_sources)
        has_scalars = _has_only_scalars(v for v in values if not isinstance(v, dict))
        return has_scalars and self.required_inputs[0] in table and self._is_record(table)

    def _parse_row_numbers(self, by_name: dict[str, Cells], decimal: str) -> Array | None:
        """Parses a single row's plain numbers in one call, for speed. None if any fails."""
        if not (row := [by_name[name][0] for name in self._plain_number_indices]):
            return None
        values, failed = NumericColumn("").parse_cells(row, decimal)
        return None if failed.any() else values[:, 0]


def _describe_column(column: Column) -> Iterator[Feature]:
    descriptions = dict(enumerate(_COLUMN_FEATURES[column.role]))
    for index in range(column.width):
        suffix, kind = descriptions.get(index, (f": {index}", "number"))
        level_count = getattr(column, "code_count", 0) if index == 0 else 0
        yield Feature(column.name + suffix, column.name, kind, level_count)


def _has_only_scalars(values: Iterable[object]) -> bool:
    return all(issubclass(type_, cells.SCALAR_TYPES) for type_ in set(map(type, values)))


def _split_columns(frame: pd.DataFrame, list_sources: set[str]) -> list[Cells]:
    if len(frame) == 1:
        row = frame.iloc[0]  # The fastest access, but a float row would round large integers.
        values = (row.to_numpy() if row.dtype == object else frame.to_numpy(object)[0]).tolist()
        values = [v.item() if isinstance(v, _NUMPY_SCALAR_TYPES) else v for v in values]
        if _has_only_scalars(values) or (
            list_sources
            and _has_only_scalars(
                v for k, v in zip(frame, values, strict=True) if k not in list_sources
            )
        ):
            return [[cell] for cell in values]
    return [values for _, values in frame.items()]


def _is_records(table: Any) -> bool:
    return isinstance(table[0] if isinstance(table, list) and table else table, dict)
