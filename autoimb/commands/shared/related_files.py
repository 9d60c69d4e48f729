"""Reading related tables, for a fit or for a fitted model."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import pandas as pd

from autoimb.diagnostics import Diagnostic, Parameter, Text, format_names
from autoimb.errors import InputError, wrap_value_errors
from autoimb.io.sampling import read_sample
from autoimb.io.source import DataSource
from autoimb.io.table import ProgressCallback, ReadOptions, Table, TableReader
from autoimb.options import Options
from autoimb.related.filtering import KeyFilter, get_key_column, read_matching_rows
from autoimb.runtime.parsing.names import find_columns
from autoimb.runtime.related.joins import Join
from autoimb.runtime.related.schema import RelatedData
from autoimb.runtime.schema import Schema

_PILOT_ROWS = 500_000  # The sample of a large related table from which its key is inferred.
type TableIterator = Callable[[], Iterable[Table]]


@dataclass(frozen=True)
class RelatedFiles:
    sources: Mapping[str, DataSource] = field(default_factory=dict)  # By table name.
    on_progress: ProgressCallback | None = None
    diagnostics: list[Diagnostic] = field(default_factory=list)  # The guesses of `load_data`.

    def read_tables(
        self, rows: Table, options: Options, target: str, max_rows: int | None
    ) -> tuple[dict[str, Table], list[Join]]:
        """The tables for a fit on `rows`, and the joins by which some of them were filtered."""
        texts = [name for name, type_ in options.types.items() if type_ != "number"]
        readers, tables = {}, {}
        for name, source in self.sources.items():
            own = [c.removeprefix(f"{name}.") for c in texts if c.startswith(f"{name}.")]
            readers[name] = reader = TableReader(source, ReadOptions([], own), self.on_progress)
            whole = _read_if_within_memory(reader) if rows.sampling_weights is None else None
            tables[name] = whole or read_sample(reader, min(_PILOT_ROWS, max_rows or _PILOT_ROWS))
        sampled = [name for name, table in tables.items() if table.sampling_weights is not None]
        if not sampled:
            return tables, []
        from autoimb.related.joining import plan_joins  # A slow import that `predict` avoids.

        joins = plan_joins(rows, tables, options, target)
        hint = t"Fit on fewer labeled rows, with {Parameter('max_rows')}."
        for join in (joins := [join for join in joins if join.name in sampled]):
            parents = [tables[join.parent] if join.parent else rows]
            tables[join.name] = _read_joined_rows(readers[join.name], join, parents, hint)
        return tables, joins

    def require_used_by(self, *schemas: Schema) -> None:
        if self.sources and not any(schema.related for schema in schemas):
            message = t"The model was fitted without {Parameter('related')}."
            raise InputError("unused_related_tables", message)

    def load_data(self, schema: Schema, iter_rows: TableIterator) -> RelatedData | None:
        """Of a table that does not fit in memory, only what `iter_rows` is joined to is held."""
        if not schema.related:
            return None
        joins, sources = schema.related.joins, list(self.sources.values())
        indices = find_columns([join.name for join in joins], self.sources)
        if missing := [join.name for join in joins if join.name not in indices]:
            message = t"The model needs related tables that are missing: {format_names(missing)}."
            hint = t"Give each as in {Parameter('related', {missing[0]: 'FILE'})}."
            raise InputError("missing_related_table", message, hint)
        tables: dict[str, Table] = {}
        for join in joins:
            parents = [tables[join.parent]] if join.parent else iter_rows()
            tables[join.name] = self._read_table(sources[indices[join.name]], join, parents)
        frames = {name: table.frame for name, table in tables.items()}
        with wrap_value_errors("invalid_related_table"):
            return schema.prepare_related(frames, {name: t.decimal for name, t in tables.items()})

    def _read_table(self, source: DataSource, join: Join, parents: Iterable[Table]) -> Table:
        custom = [column.name for column in join.numbers if column.decimal]
        options = ReadOptions(join.required_columns, join.text_columns, custom, join.decimal)
        reader, hint = TableReader(source, options, self.on_progress), "Score fewer rows at a time."
        self.diagnostics.extend(d for d in reader.diagnostics if d not in self.diagnostics)
        try:
            return _read_if_within_memory(reader) or _read_joined_rows(reader, join, parents, hint)
        except InputError as error:
            if error.diagnostic.code != "no_rows":
                raise
            return Table(pd.DataFrame())  # A customer may have no ticket yet.


def _read_if_within_memory(reader: TableReader) -> Table | None:
    try:
        return reader.read_table()
    except InputError as error:
        if error.diagnostic.code != "insufficient_memory":
            raise
        return None


def _read_joined_rows(
    reader: TableReader, join: Join, parents: Iterable[Table], hint: Text
) -> Table:
    keys = KeyFilter(get_key_column(table.frame, join.parent_keys[0]) for table in parents)
    return read_matching_rows(reader, join, keys, hint)
