"""The joins that lead from the labeled rows to each related table, and their execution."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Array
from ..input_warning import InputWarning
from ..parsing.columns import NumericColumn
from ..parsing.frames import to_frame
from ..parsing.names import find_columns
from ..temporal.timeline import Timeline
from .keys import KeyIndex, take_or_fill

Columns = dict[str, pd.Series]


@dataclass(frozen=True)
class Join:
    """How one related table is read, and attached to its parent."""

    name: str
    keys: list[str]
    parent: str | None  # Another related table, or None for the labeled rows.
    parent_keys: list[str]
    matching: str  # A key of `keys.KEY_FUNCTIONS`.
    is_lookup: bool
    timeline: Timeline | None  # Of the time at which a row became known.
    decimal: str
    match_share: float  # The share of the parent's rows that had a match in training.
    # In ticks. A date without a time of day counts as the last tick of that day.
    date_delay: float
    numbers: list[NumericColumn] = field(default_factory=list)
    unparsed_columns: list[str] = field(default_factory=list)  # The others that are needed.

    @property
    def time(self) -> str | None:
        return self.timeline.column.name if self.timeline else None

    @property
    def text_columns(self) -> list[str]:
        """The columns that a file reader must not parse."""
        return [*self.keys, *self.unparsed_columns]

    @property
    def required_columns(self) -> list[str]:
        names = [*self.text_columns, self.time, *(column.name for column in self.numbers)]
        return list(dict.fromkeys(filter(None, names)))

    def qualify_name(self, column: str) -> str:
        """The name of one of a lookup's columns, once it is joined to another table."""
        return f"{self.name}.{column}"


class ChildRows(NamedTuple):
    """A child table with its lookups, keyed as the labeled rows are."""

    root_join: Join  # The first child on the path from the labeled rows. `codes` index its keys.
    codes: Array
    times: (
        Array | None
    )  # In ticks: the latest time of the row and its parents, or else of its lookups.
    columns: Columns


class JoinedTables:
    """Parsed and indexed tables. Raises ValueError if they do not fit `joins` (parents first)."""

    def __init__(
        self, joins: Sequence[Join], tables: Mapping[str, Any], decimals: Mapping[str, str]
    ) -> None:
        self.joins = {join.name: join for join in joins}
        self.columns: dict[str, Columns] = {}
        self.indexes: dict[str, KeyIndex] = {}
        self.children: dict[str, ChildRows] = {}
        self.warnings: list[InputWarning] = []
        indices, names = find_columns(self.joins, tables), list(tables)
        if missing := [repr(name) for name in self.joins if name not in indices]:
            raise ValueError(
                f"The model needs related tables that are missing: {', '.join(missing)}."
            )
        for join in joins:
            name = names[indices[join.name]]
            columns = self._parse_table(join, to_frame(tables[name]), decimals.get(name))
            index = KeyIndex([columns[key] for key in join.keys], join.matching)
            self.columns[join.name], self.indexes[join.name] = columns, index
            if join.is_lookup:
                self._require_unique_keys(join.name, join.keys, index)
        for join in joins:
            if not join.is_lookup:
                self.children[join.name] = self._build_child_rows(join)

    def join_lookups(self, root: str | None, columns: Columns) -> Columns:
        """`columns` of the table `root`, and those of its lookups under qualified names."""
        joined, reached = dict(columns), {root}
        for join in self.joins.values():
            if join.is_lookup and join.parent in reached:
                reached.add(join.name)
                codes = self.find_codes(join, joined)
                rows = take_or_fill(self.indexes[join.name].last_rows, codes, -1)
                for name, cells in self.columns[join.name].items():
                    joined[join.qualify_name(name)] = _take_cells(cells, rows)
        return joined

    def find_codes(self, join: Join, columns: Columns) -> Array:
        """For each row of the parent's `columns`, the index of its key in the table of `join`."""
        parent = self.joins[join.parent] if join.parent else None
        names = join.parent_keys
        names = list(map(parent.qualify_name, names)) if parent and parent.is_lookup else names
        parent_index = KeyIndex([columns[name] for name in names], join.matching)
        return self.indexes[join.name].find_codes(parent_index)

    def _parse_table(self, join: Join, frame: pd.DataFrame, decimal: str | None) -> Columns:
        if not len(frame):  # An empty list of records has no columns.
            frame = pd.DataFrame(columns=join.required_columns)
        indices = find_columns(join.required_columns, frame.columns)
        if missing := [repr(name) for name in join.required_columns if name not in indices]:
            raise ValueError(f"Related table {join.name!r} lacks columns: {', '.join(missing)}.")
        columns = {name: frame.iloc[:, i].reset_index(drop=True) for name, i in indices.items()}
        decimal = decimal or join.decimal
        for column in join.numbers:
            values, is_unparsed = column.parse_cells(columns[column.name], decimal)
            columns[column.name] = pd.Series(values[:, 0], copy=False)
            self._report_cells(join, column.name, is_unparsed, "They are treated as missing.")
        if join.timeline and join.time:
            times = join.timeline.parse_ticks(columns[join.time], decimal, join.date_delay)
            if len(times) and np.isnan(times).all():
                raise ValueError(f"Column {join.qualify_name(join.time)!r} has no readable time.")
            columns[join.time] = pd.Series(times, copy=False)
            self._report_cells(join, join.time, np.isnan(times), "Their rows are not used.")
        return columns

    def _report_cells(self, join: Join, column: str, is_unparsed: Array, consequence: str) -> None:
        if count := np.count_nonzero(is_unparsed):
            name, row = join.qualify_name(column), is_unparsed.argmax() + 1
            message = f"Column {name!r} has unreadable cells: {count:,}, the first in row {row}."
            self.warnings.append(
                InputWarning("unparsed_cells", f"{message} {consequence}", "", name)
            )

    def _require_unique_keys(self, name: str, keys: list[str], index: KeyIndex) -> None:
        if (row := index.find_conflicting_row(list(self.columns[name].values()))) is not None:
            raise ValueError(
                f"Related table {name!r} must have one row for each {', '.join(map(repr, keys))}, "
                f"but row {row + 1} has a duplicate key with other values."
            )

    def _build_child_rows(self, join: Join) -> ChildRows:
        columns = self.join_lookups(join.name, self.columns[join.name])
        times = [columns[join.time].to_numpy()] if join.time else []
        root_join, codes = join, self.indexes[join.name].codes
        if join.parent and (parent := self.children.get(join.parent)):
            index = KeyIndex([parent.columns[key] for key in join.parent_keys], join.matching)
            self._require_unique_keys(join.parent, join.parent_keys, index)
            rows = take_or_fill(index.last_rows, index.find_codes(self.indexes[join.name]), -1)
            root_join, codes = parent.root_join, take_or_fill(parent.codes, rows, -1)
            times += [] if parent.times is None else [take_or_fill(parent.times, rows, np.nan)]
        lookups = [lookup for lookup in self.joins.values() if lookup.time and lookup.is_lookup]
        known_at = {j.name: columns.get(j.qualify_name(j.time or "")) for j in lookups}
        known_at = {name: cells for name, cells in known_at.items() if cells is not None}
        if not (times := times or [np.asarray(cells) for cells in known_at.values()]):
            return ChildRows(root_join, codes, None, columns)
        latest = reduce(np.maximum, times)
        for lookup, cells in known_at.items():  # A row does not see a lookup's later version.
            rows = np.where(np.asarray(cells) > latest, -1, np.arange(len(latest)))
            names = map(self.joins[lookup].qualify_name, self.columns[lookup])
            columns |= {name: _take_cells(columns[name], rows) for name in names}
        return ChildRows(root_join, codes, latest, columns)


def _take_cells(cells: pd.Series, rows: Array) -> pd.Series:
    """Missing where the row is -1. Integers stay exact."""
    cells = cells.convert_dtypes() if cells.dtype.kind in "iub" else cells
    return pd.Series(cells.array.take(rows, allow_fill=True), copy=False)
