"""Replaces a training table's columns of lists and objects by their parts."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from autoimb import limits
from autoimb.diagnostics import Diagnostic, Text
from autoimb.inference.column_selection import ColumnDecision
from autoimb.inference.columns.expansion import fit_expansion
from autoimb.inference.columns.types import describe_unparsed
from autoimb.io.table import Table
from autoimb.options import EXPANDED_TYPES, Options
from autoimb.runtime.parsing.containers import CONTAINER_TYPES
from autoimb.runtime.parsing.escapes import unescape_frame
from autoimb.runtime.parsing.expansion import Expansion, ListExpansion, ObjectExpansion
from autoimb.runtime.parsing.names import deduplicate_names, find_columns

_MAX_DEPTH = 4  # Deeper lists stay text. Nested objects are flattened in one step.
_INHERITED_OPTIONS = "drop", "keep", "increasing", "decreasing"  # They apply to every part.


class TableExpander:
    """Accumulates the expansions of a table, and those of the columns that lookups add to it."""

    def __init__(self) -> None:
        self.expansions: list[Expansion] = []
        self.diagnostics: list[Diagnostic] = []
        self._declared_sources: set[str] = set()
        self._names: list[str] = []  # Every column and part so far.

    def expand_table(self, table: Table, options: Options) -> tuple[Table, Options]:
        """Expands the columns that no earlier call saw. The options then name their parts."""
        table = replace(table, frame=unescape_frame(table.frame))
        seen, count = set(self._names), len(self.expansions)
        self._names += [name for name in table.frame.columns if name not in seen]
        self._options, self._decimal = options, table.decimal
        columns = [
            part
            for name, values in table.frame.items()
            for part in ([values] if name in seen else self._expand_column(values, 0))
        ]
        if len(self.expansions) == count:
            return _format_containers(table), options
        limits.check_column_count("With its cells expanded, the table", len(columns))
        return _format_containers(replace(table, frame=pd.concat(columns, axis=1))), self._options

    def add_decisions(self, decisions: dict[str, ColumnDecision]) -> dict[str, ColumnDecision]:
        """`decisions`, with one for each expanded column before those of its parts."""
        decisions = dict(decisions)
        for expansion in reversed(self.expansions):
            if (name := _get_codes_part(expansion)) and decisions[name].is_used:
                reason = Diagnostic("hashed_codes", "rare codes or ids, each a hashed feature")
                decisions[name] = replace(decisions[name], reason=reason, is_inferred=True)
            is_used = any(decisions[name].is_used for name in expansion.names)
            reason = Diagnostic("expanded_cells", _describe_expansion(expansion))
            is_inferred = expansion.source not in self._declared_sources
            decision = ColumnDecision(expansion.type_name, reason, is_used, is_inferred)
            decisions[expansion.source] = decision
        by_source = {expansion.source: expansion.names for expansion in self.expansions}

        def iter_names(names: Iterable[str]) -> Iterator[str]:
            for name in names:
                yield name
                yield from iter_names(by_source.get(name, []))

        ordered = [*iter_names(self._names), *decisions] if self.expansions else decisions
        return {name: decisions[name] for name in ordered if name in decisions}

    def _expand_column(self, values: pd.Series, depth: int) -> Iterator[pd.Series]:
        """Yields `values` itself if it is not expanded, and otherwise its parts, recursively."""
        name, options, expansion = str(values.name), self._options, None
        if values.dtype.kind == "O" or set(EXPANDED_TYPES) & set(options.types.values()):
            declared = next((options.types[k] for k in _match_names(options.types, name)), None)
            if (
                declared in (None, *EXPANDED_TYPES)
                and depth < _MAX_DEPTH
                and self._is_expandable(name)
            ):
                expansion = fit_expansion(values, self._decimal, declared)
        if not (expansion and expansion.names):
            yield values
            return
        limits.check_feature_memory(len(values), len(expansion.names))
        expansion.names = deduplicate_names(self._names + expansion.names)[len(self._names) :]
        self._names += expansion.names
        self.expansions.append(expansion)
        self._declared_sources |= {name} if declared else set()
        self._pass_options_to_parts(expansion)
        parts, is_malformed = expansion.split_cells(values)
        if count := int(is_malformed.sum()):
            self.diagnostics.append(describe_unparsed(name, count, values[is_malformed]))
        for part_name, array in parts.items():
            part = pd.Series(array, values.index, array.dtype, part_name, copy=False)
            if array.dtype != object or part_name == _get_codes_part(expansion):
                yield part
            else:
                yield from self._expand_column(_infer_dtype(part), depth + 1)

    def _list_role_columns(self) -> list[str]:
        """The columns that options give a role, for which each must stay one column."""
        options = self._options
        costs = options.constraints.cost_fn, options.constraints.cost_fp
        names = options.group, options.time, options.weight, *options.entity, *costs
        return [name for name in names if isinstance(name, str)]

    def _is_expandable(self, name: str) -> bool:
        """A dropped column is expanded only if an option needs one of its parts."""
        roles = self._list_role_columns()
        if _match_names(self._options.drop, name):
            prefixes = tuple(name + mark for mark in ".[:")
            return any(other.startswith(prefixes) for other in (*roles, *self._options.keep))
        return not _match_names(roles, name)

    def _pass_options_to_parts(self, expansion: Expansion) -> None:
        options, changes = self._options, dict[str, Any]()
        for option in _INHERITED_OPTIONS:
            names = getattr(options, option)
            if matched := _match_names(names, expansion.source):
                exempt = [*self._list_role_columns(), *options.keep] if option == "drop" else []
                parts = [part for part in expansion.names if not _match_names(exempt, part)]
                changes[option] = (*(name for name in names if name not in matched), *parts)
        declared = _match_names(options.types, expansion.source)
        types = {name: type_ for name, type_ in options.types.items() if name not in declared}
        if codes_part := _get_codes_part(expansion):
            types = {codes_part: "codes"} | types
        self._options = replace(options, types=types, **changes)


def prepare_related_table(table: Table) -> Table:
    return _format_containers(replace(table, frame=unescape_frame(table.frame)))


def _format_containers(table: Table) -> Table:
    """Converts the cells that are Python containers to text, since pandas cannot hash them."""

    def format_cell(cell: Any) -> str:
        is_rounded = isinstance(cell, np.ndarray) and cell.dtype.kind == "f"
        return str(cell.tolist() if is_rounded else cell)

    frame = table.frame.copy(deep=False)
    for name, dtype in table.frame.dtypes.items():
        if dtype.kind == "O" and not isinstance(dtype, pd.StringDtype | pd.CategoricalDtype):
            cells = frame[name].astype(object)
            if any(issubclass(type_, CONTAINER_TYPES) for type_ in set(map(type, cells))):
                frame[name] = cells.map(format_cell, na_action="ignore")
    return replace(table, frame=frame)


def _match_names(names: Iterable[str], column: str) -> list[str]:
    """Those of an option's `names` that refer to `column`."""
    return list(find_columns(names, [column]))


def _get_codes_part(expansion: Expansion) -> str | None:
    has_part = isinstance(expansion, ListExpansion) and expansion.has_other_codes
    return expansion.names[-1] if has_part else None


def _infer_dtype(values: pd.Series) -> pd.Series:
    """The dtype that a file reader would give, in which integers stay exact beside nulls."""
    if pd.api.types.infer_dtype(values) == "integer":
        return values.convert_dtypes()
    return values.infer_objects()


def _describe_expansion(expansion: Expansion) -> Text:
    count = len(expansion.names)
    if isinstance(expansion, ObjectExpansion):
        content = "objects"
    elif not isinstance(expansion, ListExpansion):
        content = f"lists of {count:,} items"
    elif expansion.keys:
        content = "lists of objects"
    else:
        content = (
            "numeric lists of varying length" if expansion.has_statistics else "lists of codes"
        )
    return t"its cells are {content}, expanded into {count:,} {'part' if count == 1 else 'parts'}"
