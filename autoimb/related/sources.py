"""A related table as the user gave it, with the options that name it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from autoimb import limits
from autoimb.diagnostics import Parameter, suggest_name
from autoimb.errors import InputError
from autoimb.inference.entities.id_formats import choose_id_matching
from autoimb.io.table import Table
from autoimb.options import Options
from autoimb.runtime.parsing.cells import deduplicate_cells
from autoimb.runtime.parsing.names import find_columns
from autoimb.runtime.related.keys import KeyIndex

SAMPLE_ROWS = 20_000  # Caps the rows from which a column's type and format are inferred.
UNUSED = "unused"  # The role of a column that gives no feature.


@dataclass(eq=False)
class Source:
    name: str | None  # None for the labeled rows.
    table: Table
    declared_key: str | None = None
    declared_time: str | None = None
    types: dict[str, str] = field(default_factory=dict)  # Those declared, or `UNUSED`.
    _indexes: dict[tuple[str, ...], KeyIndex] = field(default_factory=dict, init=False)
    _matchings: dict[str, str] = field(default_factory=dict, init=False)

    @property
    def frame(self) -> pd.DataFrame:
        return self.table.frame

    @property
    def title(self) -> str:
        return repr(self.name) if self.name else "the labeled rows"

    @cached_property
    def sample(self) -> pd.DataFrame:
        """A random one, since a systematic one could alias with a periodic row order."""
        frame = self.frame
        return frame.sample(SAMPLE_ROWS, random_state=0) if len(frame) > SAMPLE_ROWS else frame

    def get_matching(self, column: str) -> str:
        if column not in self._matchings:
            values = self.frame[column]
            distinct = deduplicate_cells(values)[1] if values.dtype.kind == "O" else []
            self._matchings[column] = choose_id_matching(distinct)
        return self._matchings[column]

    def get_index(self, columns: Iterable[str], matching: str) -> KeyIndex:
        if (key := (matching, *columns)) not in self._indexes:
            self._indexes[key] = KeyIndex([self.frame[name] for name in key[1:]], matching)
        return self._indexes[key]


def make_sources(tables: Mapping[str, Table], options: Options, target: str) -> list[Source]:
    keys = _resolve_names(options.related_key, list(tables), "related_key")
    times = _resolve_names(options.related_time, list(tables), "related_time")
    sources = []
    for name, table in tables.items():
        limits.check_column_count(f"Related table {name!r}", table.frame.shape[1])
        if not name.strip() or table.frame.empty:
            message = t"Related table {name!r} must have a name and at least one row."
            raise InputError("empty_related_table", message)
        types = _resolve_types(name, list(table.frame.columns), options, target)
        sources.append(Source(name, table, keys.get(name), times.get(name), types))
    return sources


def _resolve_types(table: str, columns: list[str], options: Options, target: str) -> dict[str, str]:
    """With a label delay, a column named as the target may hold labels that were not yet known."""
    qualified = [f"{table}.{column}" for column in columns]
    unused = set(find_columns([target] if options.parsed_label_delay else [], columns).values())
    unused -= set(find_columns(options.keep, qualified).values())
    unused |= set(find_columns(options.drop, qualified).values())
    types = {
        index: options.types[name] for name, index in find_columns(options.types, qualified).items()
    }
    return {
        columns[index]: type_ for index, type_ in (types | dict.fromkeys(unused, UNUSED)).items()
    }


def _resolve_names(values: Mapping[str, str], names: list[str], option: str) -> dict[str, str]:
    indices = find_columns(values, names)
    for name in (name for name in values if name not in indices):
        message = t"{Parameter(option)} names {name!r}, which is not a related table."
        hint = suggest_name(name, names) if names else t"Give it with {Parameter('related')}."
        raise InputError("unknown_related_table", message, hint)
    return {names[index]: values[name] for name, index in indices.items()}
