"""Aggregates a child table's rows before each labeled row's time, one range of keys at a time."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array, concatenate_ranges
from ..parsing.cells import deduplicate_cells, make_level_key
from ..parsing.ngrams import TokenizedTexts
from ..temporal.aggregates import EventStatistics, LevelStatistics, count_distinct_levels
from ..temporal.windows import EventIndex, FixedPointScaler, TimeWindows
from ..threads import choose_thread_count
from .features import Level, Quantity, RelatedFeature
from .joins import ChildRows

# A partition's events, plus its labeled rows times their relative cost. It then fits in the cache.
_PARTITION_SIZE, _ROW_COST = 60_000, 8
_MAX_INDEXED_VALUES = 500_000  # A partition's size times the sources that are indexed together.
_MAX_THREADS = 8  # Each holds one partition's indexes in memory.


@dataclass(frozen=True)
class Aggregation:
    """The features of one child table. Times are in ticks."""

    table: str
    windows: Array  # Ascending lengths. The last is `UNBOUNDED_WINDOW`.
    features: list[RelatedFeature]
    date_delay: float = 0.0  # As in `Join`. The time since a row does not include it.
    max_gap: float = np.inf  # A longer time without any row means that rows are missing.
    start: float = -np.inf  # The first time in training.


class LevelCodes:
    """A column's distinct level `keys`, and each row's index among them."""

    def __init__(self, cells: pd.Series) -> None:
        indices, values = deduplicate_cells(cells)
        merged, self.keys = pd.factorize(np.array(list(map(make_level_key, values)), object))
        self.codes, self.missing_code = merged.astype(np.int32)[indices], merged[-1]
        self._tokens: TokenizedTexts | None = None

    @property
    def tokens(self) -> TokenizedTexts:
        self._tokens = self._tokens or TokenizedTexts(self.keys.tolist())
        return self._tokens

    def compute_mask(self, level: Level) -> Array:
        """For each of `keys`, whether `level` selects it."""
        if not level.is_word:
            return self.keys == level.key
        tokens, mask = self.tokens, np.zeros(len(self.keys), bool)
        mask[tokens.text_indices[(tokens.unique_tokens == level.key)[tokens.token_indices]]] = True
        return mask


class Aggregator:
    """Holds a child table's rows grouped by key, for any number of queries."""

    def __init__(self, child: ChildRows) -> None:
        self.child = child
        self.times = np.zeros(len(child.codes)) if child.times is None else child.times
        rows = np.flatnonzero((child.codes >= 0) & ~np.isnan(self.times))
        codes = child.codes[rows]
        self._order = rows[np.argsort(codes)]
        self._sizes = np.bincount(codes, minlength=child.codes.max(initial=0) + 1)
        self._level_codes: dict[str, LevelCodes] = {}
        self._masks: dict[Level, Array] = {}

    def get_level_codes(self, column: str) -> LevelCodes:
        if column not in self._level_codes:
            self._level_codes[column] = LevelCodes(self.child.columns[column])
        return self._level_codes[column]

    def select_rows(self, codes: Array) -> tuple[Array, Array]:
        """The rows of these distinct keys, grouped by key, and their count for each key."""
        is_known = (codes >= 0) & (codes < len(self._sizes))
        starts = (np.cumsum(self._sizes) - self._sizes)[codes * is_known]
        sizes = self._sizes[codes * is_known] * is_known
        return self._order[concatenate_ranges(starts, sizes)], sizes

    def write_features(
        self, out: Array, aggregation: Aggregation, codes: Array, times: Array, tick: float
    ) -> None:
        """`codes` and `times` are the labeled rows' keys and cutoffs."""
        for feature in aggregation.features:  # Fills the caches before the threads read them.
            if isinstance(feature.source, str):
                self.get_level_codes(feature.source)
            elif (level := feature.level) and level not in self._masks:
                self._masks[level] = self.get_level_codes(level.column).compute_mask(level)
        if self.child.times is None:
            times = np.ones(len(codes))
        is_timed = ~np.isnan(times)
        codes, times = np.where(is_timed, codes, -1), np.where(is_timed, times, 0)
        keys, key_indices, row_counts = np.unique(codes, return_inverse=True, return_counts=True)
        events, sizes = self.select_rows(keys)
        partitions = np.cumsum(sizes + _ROW_COST * row_counts) // _PARTITION_SIZE
        key_bounds = np.r_[0, np.flatnonzero(np.diff(partitions)) + 1, len(keys)]
        event_bounds, row_bounds = (np.r_[0, np.cumsum(counts)] for counts in (sizes, row_counts))
        row_order = np.argsort(key_indices, kind="stable")

        def write_partition(first: int, stop: int) -> None:
            rows = row_order[row_bounds[first] : row_bounds[stop]]
            own_events = events[event_bounds[first] : event_bounds[stop]]
            ids = np.repeat(np.arange(first, stop, dtype=float), sizes[first:stop])
            order = np.lexsort((self.times[own_events], ids))
            partition = _Partition(
                self, aggregation, own_events[order], ids, key_indices[rows], times[rows], tick
            )
            out[rows] = partition.compute_values().T

        if len(key_bounds) > 2:
            with ThreadPoolExecutor(choose_thread_count(_MAX_THREADS)) as pool:
                list(pool.map(write_partition, key_bounds[:-1], key_bounds[1:]))
        elif len(codes):
            write_partition(*key_bounds)

    def get_indicator(self, level: Level, rows: Array) -> Array:
        return self._masks[level][self._level_codes[level.column].codes[rows]]

    def get_numbers(self, quantity: Quantity, rows: Array) -> Array:
        values = self.child.columns[quantity.column].to_numpy()[rows]
        level = quantity.level
        return np.where(self.get_indicator(level, rows), values, np.nan) if level else values


@dataclass
class _Partition:
    aggregator: Aggregator
    aggregation: Aggregation
    events: Array  # Rows of the child table, sorted by key and time.
    event_ids: Array
    query_ids: Array
    end: Array  # The labeled rows' cutoffs.
    tick: float

    def __post_init__(self) -> None:
        self.event_times = self.aggregator.times[self.events]

    def compute_values(self) -> Array:
        """Shape: (features, labeled rows)."""
        features, by_source = self.aggregation.features, dict[Any, list[int]]()
        for index, feature in enumerate(features):
            by_source.setdefault(feature.source, []).append(index)
        values = np.empty((len(features), len(self.end)), np.float32)
        for sources, statistics in self._iter_statistics(list(by_source)):
            for column, source in enumerate(sources):
                for index in by_source[source]:
                    _, statistic, window, _ = features[index]
                    by_window = getattr(statistics, statistic)[column]
                    values[index] = by_window[
                        min(window, len(by_window) - 1)
                    ]  # Some have only one.
        for index, (_, _, window, source) in enumerate(features):
            if isinstance(source, str):
                values[index] = self._count_distinct(source, self.aggregation.windows[window])
        return values

    def _iter_statistics(self, sources: list[Any]) -> Iterator[tuple[list[Any], Any]]:
        """Batches of sources, each with the statistics whose first axis they index."""
        aggregator = self.aggregator
        events = self.events
        times = self.end + self.aggregation.date_delay
        size = max(1, _MAX_INDEXED_VALUES // (len(events) + _ROW_COST * len(times)))

        def split_sources(type_: type) -> list[list[Any]]:
            selected = [source for source in sources if isinstance(source, type_)]
            return [selected[start : start + size] for start in range(0, len(selected), size)]

        def build_statistics(quantities: list[Quantity]) -> EventStatistics:
            scales = FixedPointScaler.from_parameters([quantity.scale for quantity in quantities])
            numbers = np.array([aggregator.get_numbers(q, events) for q in quantities])
            amounts = scales.quantize_values(numbers.reshape(len(quantities), len(events)))
            windows = self._build_windows(list(chain(*amounts)))
            return EventStatistics(windows, self.tick, times, np.empty(0), scales)

        if None in sources:
            yield [None], build_statistics([])
        yield from ((batch, build_statistics(batch)) for batch in split_sources(Quantity))
        for batch in split_sources(Level):
            windows = self._build_windows([aggregator.get_indicator(v, events) for v in batch])
            yield batch, LevelStatistics(windows, self.tick, times)

    def _build_windows(self, amounts: list[Array]) -> TimeWindows:
        included = np.ones(len(self.events), bool)
        index = EventIndex(self.event_ids, self.event_times, [included, *amounts], included)
        starts = self.end - self.aggregation.windows[:, None]
        return TimeWindows([index], self.query_ids, starts, self.end)

    def _count_distinct(self, column: str, length: float) -> Array:
        levels = self.aggregator.get_level_codes(column)
        codes, events = levels.codes[self.events], self.event_ids + 1j * self.event_times
        is_known, queries = codes != levels.missing_code, self.query_ids + 1j * self.end
        return count_distinct_levels(events[is_known], codes[is_known], queries, length)
