"""Expands a column of lists or objects into named parts, which are then parsed as any column."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from .cells import Cells, deduplicate_cells
from .containers import CONTAINER_TYPES, Container, convert_number, is_missing, parse_container
from .keys import make_folded_key
from .names import find_columns

STATISTICS = "mean", "standard deviation", "minimum", "maximum", "first", "last"


@dataclass
class Expansion:
    """A subclass supplies `split_container`."""

    source: str  # A column, or a part of an earlier expansion.
    names: list[str]  # Of the parts.
    separators: str = ""  # As in `parse_container`.

    @property
    def type_name(self) -> str:
        """The column's type, as `inspect` shows it."""
        return "list"

    def split_container(self, container: Container | None) -> Sequence[Any]:
        """A value for each of `names`. Raises ValueError if `container` has the wrong shape."""
        raise NotImplementedError

    @property
    def numeric_count(self) -> int:
        """The number of leading parts that are always numbers."""
        return 0

    def split_cells(self, column: Cells) -> tuple[dict[str, Array], Array]:
        """Each part's values, and a mask of the malformed cells, whose parts are missing."""
        if isinstance(column, list) or (column.dtype.kind == "O" and column.dtype != "str"):
            indices, values = np.arange(len(column)), list(column)  # Containers are not hashable.
        else:
            indices, values = deduplicate_cells(column)
        count, is_malformed = self.numeric_count, np.zeros(len(values), bool)
        numbers = np.full((len(values), count), np.nan)
        others = np.full((len(values), len(self.names) - count), None, object)
        for index, cell in enumerate(values):
            try:
                parts = self.split_container(parse_container(cell, self.separators))
                numbers[index] = parts[:count]
                others[index] = np.fromiter(parts[count:], object)
            except (ValueError, TypeError, OverflowError):
                numbers[index], is_malformed[index] = np.nan, True
        columns = (part[indices] for part in (*numbers.T, *others.T))
        return dict(zip(self.names, columns, strict=True)), is_malformed[indices]


@dataclass
class ObjectExpansion(Expansion):
    """Parts: the value of each of `keys`, then optionally the lists of other keys and values."""

    keys: list[str] = field(default_factory=list)

    @property
    def type_name(self) -> str:
        return "object"

    def split_container(self, container: Container | None) -> Sequence[Any]:
        if container and not isinstance(container, dict):
            raise ValueError("The cell is not an object.")
        remaining = dict(container or {})
        values = [remaining.pop(key, None) for key in self.keys]
        other_keys = sorted(remaining)
        return [*values, other_keys, [remaining[key] for key in other_keys]][: len(self.names)]


@dataclass
class VectorExpansion(Expansion):
    """Parts: the item at each index of a list of fixed length."""

    is_numeric: bool = True

    @property
    def numeric_count(self) -> int:
        return len(self.names) if self.is_numeric else 0

    def split_container(self, container: Container | None) -> Sequence[Any]:
        if not container:
            return [None] * len(self.names)
        if not isinstance(container, list) or len(container) != len(self.names):
            raise ValueError(f"The cell is not a list of {len(self.names)} items.")
        return container if self.is_numeric else list(map(convert_number, container))


@dataclass
class ListExpansion(Expansion):
    """Summarizes a list of any length. A missing cell is an empty list, as it is in joined text.

    Parts: the item count, an indicator for each of `codes`, the `STATISTICS`, the other codes as
    one text, and for each of `keys` the list of its values in the items that are objects.
    """

    codes: list[str] = field(default_factory=list)  # As from `make_code`.
    has_statistics: bool = False
    has_other_codes: bool = False
    keys: list[str] = field(default_factory=list)

    @property
    def type_name(self) -> str:
        return "list" if self.has_statistics or self.keys else "codes"

    @property
    def numeric_count(self) -> int:
        return 1 + len(self.codes) + self.has_statistics * len(STATISTICS)

    def split_container(self, container: Container | None) -> Sequence[Any]:
        if container and not isinstance(container, list):
            raise ValueError("The cell is not a list.")
        items = list(container or [])
        if self.keys:
            objects = [o for o in map(parse_container, items) if isinstance(o, dict)]
            return [len(items), *([o[key] for o in objects if key in o] for key in self.keys)]
        items = flatten_items(items)
        present = set(map(make_code, items)) if self.codes or self.has_other_codes else set()
        parts: list[Any] = [len(items), *(code in present for code in self.codes)]
        if self.has_statistics:
            x = np.array(items or [np.nan], float)
            with np.errstate(all="ignore"):  # An item may be infinite.
                parts += [x.mean(), x.std(), x.min(), x.max(), x[0], x[-1]]
        if self.has_other_codes:
            parts.append(" ".join(sorted(present.difference(self.codes))))
        return parts


def flatten_items(items: Iterable[Any]) -> list[Any]:
    """The scalars in `items` and in their nested containers, without the missing ones."""
    scalars = []
    for item in items:
        if isinstance(item, CONTAINER_TYPES):
            nested = parse_container(item) or []
            scalars += flatten_items(nested.values() if isinstance(nested, dict) else nested)
        elif not is_missing(item):
            scalars.append(item)
    return scalars


def make_code(item: Any) -> str:
    """The key by which a list's item is matched. It has no spaces, so it is one token."""
    return make_folded_key(item).replace(" ", "_")


def find_sources(expansions: Sequence[Expansion], names: Iterable[str]) -> list[str]:
    """`names`, followed by the sources from which any of them are expanded, recursively."""
    needed = dict.fromkeys(names)
    for expansion in reversed(expansions):
        if any(name in needed for name in expansion.names):
            needed[expansion.source] = None
    return list(needed)


class PartResolver:
    """Finds columns in a table, or else derives them from its columns of lists and objects."""

    def __init__(
        self, expansions: Sequence[Expansion], names: Sequence[Any], columns: Sequence[Cells]
    ) -> None:
        self.malformed: dict[str, Array] = {}  # By source, a mask of its cells.
        self.cells: dict[str, Cells] = {}  # Includes the sources.
        self._expansions, self._names, self._columns = expansions, names, columns

    def resolve_columns(self, requested: Collection[str]) -> dict[str, Cells]:
        """Omits the `requested` names that can be neither found nor derived."""
        needed = find_sources(self._expansions, requested)
        indices = find_columns(needed, self._names)
        self.cells |= {name: self._columns[index] for name, index in indices.items()}
        parts = {name for expansion in self._expansions for name in expansion.names}
        absent = set(needed) - self.cells.keys()
        self._extract_dotted_names(sorted(absent - parts))
        for expansion in self._expansions:
            if absent.isdisjoint(expansion.names):
                continue
            if expansion.source not in self.cells and isinstance(expansion, ObjectExpansion):
                self._assemble_objects(expansion.source)
            if expansion.source in self.cells:
                self._apply_expansion(expansion, absent)
        return {name: self.cells[name] for name in requested if name in self.cells}

    @cached_property
    def _columns_by_name(self) -> dict[str, Cells]:
        return dict(zip(map(str, self._names), self._columns, strict=True))

    def _extract_dotted_names(self, names: list[str]) -> None:
        """Finds `user.plan` in a column `user` of objects, if training had them flattened."""
        keys_by_source = defaultdict(list)
        for name in names:
            prefixes = (
                name[:index] for index in range(len(name), 0, -1) if name[index:][:1] == "."
            )
            if source := next((p for p in prefixes if p in self._columns_by_name), None):
                keys_by_source[source].append(name[len(source) + 1 :])
        for source, keys in keys_by_source.items():
            column = self._columns_by_name[source]
            expansion = ObjectExpansion(source, [f"{source}.{key}" for key in keys], keys=keys)
            parts, is_malformed = expansion.split_cells(column)
            # A column of other values, such as `x` beside a missing `x.1`, is unrelated.
            if not is_malformed.any() or not all(is_malformed | list(map(is_missing, column))):
                self.cells[source], self.malformed[source] = column, is_malformed
                self.cells |= {name: self._wrap_values(values) for name, values in parts.items()}

    def _assemble_objects(self, source: str) -> None:
        """Builds a column `user` of objects from flattened columns such as `user.plan`."""
        prefix, columns = f"{source}.", self._columns_by_name.items()
        if flat := {name.removeprefix(prefix): c for name, c in columns if name.startswith(prefix)}:
            rows = (dict(zip(flat, row, strict=True)) for row in zip(*flat.values(), strict=True))
            self.cells[source] = self._wrap_values(np.fromiter(rows, object))

    def _apply_expansion(self, expansion: Expansion, requested: Collection[str]) -> None:
        parts, self.malformed[expansion.source] = expansion.split_cells(
            self.cells[expansion.source]
        )
        self.cells |= {k: self._wrap_values(v) for k, v in parts.items() if k in requested}

    def _wrap_values(self, values: Array) -> Cells:
        """`values` in the form of the table's own columns."""
        if isinstance(template := self._columns[0], list):
            return list(values.tolist())
        return pd.Series(values, template.index, values.dtype, copy=False)
