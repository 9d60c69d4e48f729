"""The column types. Each parses its cells into the features that were fixed at fit."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pandas as pd

from ..arrays import Array, find_indices
from . import cells, dates, ngrams, time_zones
from .cells import Cells
from .keys import KEY_FUNCTIONS
from .ngrams import Vocabulary


@dataclass
class NumericColumn:
    name: str
    unit: str = ""  # The prefix or suffix of each number.
    decimal: str | None = None  # Its decimal mark, if that differs from the table's.
    role: ClassVar[str] = "number"
    width: ClassVar[int] = 1

    def parse_cells(self, column: Cells, decimal: str) -> tuple[Array, Array]:
        """The column's features, and a mask of the unparsable cells."""
        values, unparsed = cells.parse_numbers(column, self.decimal or decimal, self.unit)
        return values.clip(-cells.MAX_MAGNITUDE, cells.MAX_MAGNITUDE)[:, None], unparsed


@dataclass
class CategoricalColumn:
    """Features: the level's code and, with a `vocabulary`, the hash key of its text.

    The codes are, in order: those of `levels` (keyed as `matching` selects), `unknown_code`, those
    of `exact_codes` (raw variants that must stay distinct from their normalized level), and one for
    each of `hashed` (the sorted hashes of levels that may be names or ids).
    """

    name: str
    levels: dict[str, int]
    exact_codes: dict[str, int] = field(default_factory=dict)
    hashed: Array = field(default_factory=lambda: np.empty(0, np.int64), compare=False)
    vocabulary: Vocabulary | None = None
    matching: str = "level"  # A key of `KEY_FUNCTIONS`.
    role: ClassVar[str] = "category"

    @property
    def width(self) -> int:
        return 2 if self.vocabulary else 1

    @property
    def unknown_code(self) -> int:
        return len(self.levels)

    @property
    def code_count(self) -> int:
        return len(self.levels) + 1 + len(self.exact_codes) + len(self.hashed)

    def parse_cells(self, column: Cells, decimal: str) -> tuple[Array, Array]:
        indices, values = cells.deduplicate_cells(column)
        keys = list(map(KEY_FUNCTIONS[self.matching], values))
        codes = np.array([self.levels.get(key, self.unknown_code) for key in keys])
        if len(self.hashed):
            found = find_indices(self.hashed, np.array(list(map(ngrams.hash_text, keys))))
            codes = np.where(found < 0, codes, self.code_count - len(self.hashed) + found)
        if self.exact_codes:
            codes[:] = list(map(self.exact_codes.get, map(cells.make_raw_key, values), codes))
        features = codes[:, None]
        if self.vocabulary:
            features = np.c_[codes, [ngrams.hash_text(cells.make_level_key(v)) for v in values]]
        return features.take(indices, 0), np.zeros(len(column), bool)

    def has_merged_variants(self, column: pd.Series) -> bool:
        """Whether a CSV reader seems to have merged variants that were distinct in training."""
        keys = set(map(cells.make_level_key, self.exact_codes))
        if column.dtype.kind in "fiu" and any(key[:1].isdigit() for key in keys):
            return True
        if "" not in keys or not column.isna().any():
            return False
        return all(cells.make_level_key(value) for value in column.dropna().unique())


@dataclass
class DateColumn:
    """Features: the timestamp in days since 1970, then month, day, weekday and hour in `zone`.

    With `has_mixed_zones`, a last feature is the hour in the cell's own time zone.
    """

    name: str
    day_first: bool | None
    latest_year: int  # Decides the century of a two-digit year.
    max_timestamp: float = np.inf  # The latest timestamp in training.
    zone: str | int | None = None  # An IANA name or fixed offset; None if training had none.
    # Zones that had the fixed offset in training. A cell with their offset keeps its clock time.
    possible_zones: tuple[str, ...] = ()
    has_mixed_zones: bool = False
    # The offset of each ambiguous abbreviation, or None if it is ignored. Models of formats 1 and 2
    # have no such table, and accept neither zone names nor compact timestamps.
    zone_offsets: dict[str, float | None] | None = None
    role: ClassVar[str] = "date"

    @property
    def width(self) -> int:
        return 5 + self.has_mixed_zones

    @property
    def assumes_utc(self) -> bool:
        return self.zone is None

    def parse_cells(self, column: Cells, decimal: str) -> tuple[Array, Array]:
        rewrites = self.zone_offsets is not None
        parsed = dates.parse_dates(column, self.name, self.day_first, self.latest_year, rewrites)
        return self.compute_features(parsed), parsed.unparsed

    def resolve_abbreviations(self, parsed: dates.ParsedDates) -> dates.ParsedDates:
        if not (self.zone_offsets and any(parsed.zones)):
            return parsed
        offsets = parsed.offsets.copy()
        for name, offset in self.zone_offsets.items():
            offsets[parsed.zones == name] = np.nan if offset is None else offset
        return parsed._replace(offsets=offsets)

    def convert_times(self, parsed: dates.ParsedDates) -> tuple[Array, Array]:
        """The instants, and the clock times in `zone`."""
        parsed = self.resolve_abbreviations(parsed)
        instants = local = parsed.clock_times
        if self.zone is not None:
            instants = time_zones.convert_to_instants(local, parsed.offsets, self.zone)
            offsets = time_zones.get_offsets(self.zone, instants)
            if (np.abs(parsed.offsets - offsets) > 0).any():
                for zone in self.possible_zones:
                    is_local = parsed.offsets == time_zones.get_offsets(zone, instants)
                    offsets = np.where(is_local, parsed.offsets, offsets)
            local = time_zones.add_offsets(instants, offsets)
        elif self.assumes_utc and (has_offset := np.abs(parsed.offsets) > 0).any():
            utc = time_zones.add_offsets(local, -parsed.offsets)
            instants = local = np.where(has_offset, utc, local)
        return instants, local

    def compute_features(self, parsed: dates.ParsedDates) -> Array:
        instants, local = self.convert_times(parsed)
        day = np.floor(np.nan_to_num(local)).astype(np.int64).astype("datetime64[D]")
        month = day.astype("datetime64[M]")
        calendar = [month.astype(int) % 12, (day - month).astype(int), (day.astype(int) + 3) % 7]
        clocks = [local, parsed.clock_times][: 1 + self.has_mixed_zones]
        hours = [np.round(clock % 1 * 24, 3) for clock in clocks]
        features = np.column_stack([instants, *calendar, *hours])
        features[np.isnan(instants)] = np.nan
        return features


@dataclass
class TextColumn:
    """Features: the three of `ngrams.compute_statistics`, then the text's hash key."""

    name: str
    vocabulary: Vocabulary
    role: ClassVar[str] = "text"
    width: ClassVar[int] = 4

    def parse_cells(self, column: Cells, decimal: str) -> tuple[Array, Array]:
        indices, values = cells.deduplicate_cells(column)
        texts = map(cells.make_level_key, values)
        features = [(*ngrams.compute_statistics(text), ngrams.hash_text(text)) for text in texts]
        return np.array(features)[indices], np.zeros(len(column), bool)


Column = NumericColumn | CategoricalColumn | DateColumn | TextColumn


def get_vocabulary(column: Column) -> Vocabulary | None:
    """With a vocabulary, the column's last feature is the hash key of its text."""
    return column.vocabulary if isinstance(column, TextColumn | CategoricalColumn) else None


def count_column_ngrams(column: Column, values: Cells) -> ngrams.NgramCounts | None:
    if not (vocabulary := get_vocabulary(column)):
        return None
    texts = map(cells.make_level_key, cells.deduplicate_cells(values)[1])
    return ngrams.NgramCounts.from_texts(texts, vocabulary)
