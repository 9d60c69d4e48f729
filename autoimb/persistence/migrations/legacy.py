"""Runtime classes with the behaviour of earlier formats, so that their predictions do not change.

This module is embedded only in a copy of such a model. Like `runtime`, it therefore uses relative
imports and runs on Python 3.11.
"""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from ...runtime.arrays import Array
from ...runtime.parsing import cells
from ...runtime.parsing.columns import DateColumn, NumericColumn
from ...runtime.parsing.dates import ParsedDates
from ...runtime.temporal.aggregates import EVENT_INDEX, EventStatistics
from ...runtime.temporal.event_columns import EventColumns
from ...runtime.temporal.events import EventLog, EventTable
from ...runtime.temporal.history import MAX_RECENT_EVENTS, EventHistory
from ...runtime.temporal.windows import EventIndex, TimeWindows

_TIME_OF_DAY = re.compile(r"\d\d?:[\d:.]+ ?([ap]m)?")


class LegacyNumericColumn(NumericColumn):
    """Format 1: durations and limits such as `<10` are not numbers."""

    def parse_cells(self, column: cells.Cells, decimal: str) -> tuple[Array, Array]:
        values, unparsed = super().parse_cells(column, decimal)
        if isinstance(column, list) or column.dtype.kind not in "mfiub":
            indices, distinct = cells.deduplicate_cells(column)
            is_rejected = np.array(list(map(self._is_duration_or_limit, distinct)))[indices]
            unparsed |= is_rejected & ~np.isnan(values[:, 0])
            values[is_rejected] = np.nan
        return values, unparsed

    def _is_duration_or_limit(self, cell: object) -> bool:
        text = cells.strip_unit(cells.normalize_text(cell), self.unit)
        is_accepted = cells.parse_by_decimal_mark(text) or _TIME_OF_DAY.fullmatch(text)
        return bool(re.search(r"[\d<>≤≥]", text)) and not is_accepted


@dataclass
class LegacyTextColumn:
    """Format 1: the number of words, then an indicator for each of `words`."""

    name: str
    words: dict[str, int]
    role: ClassVar[str] = "text"

    @property
    def width(self) -> int:
        return 1 + len(self.words)

    def parse_cells(self, column: cells.Cells, decimal: str) -> tuple[Array, Array]:
        indices, values = cells.deduplicate_cells(column)
        features = np.zeros((len(values), self.width), np.float32)
        for row, value in zip(features, values, strict=True):
            tokens = re.findall(r"\w+", cells.make_level_key(value))
            row[0] = len(tokens) or np.nan
            row[[1 + self.words[token] for token in tokens if token in self.words]] = 1
        return features[indices], np.zeros(len(column), bool)


class LegacyDateColumn(DateColumn):
    """Formats 1 and 2: a time is read as written, and its UTC offset is ignored."""

    @property
    def assumes_utc(self) -> bool:
        return False

    def compute_features(self, parsed: ParsedDates) -> Array:
        return super().compute_features(parsed._replace(offsets=parsed.offsets * np.nan))


class LegacyEventColumns(EventColumns):
    """Format 2: event ids are normalized as category levels are."""

    id_matching = "level"


@dataclass
class _ActiveTimeStatistics(EventStatistics):
    clock: tuple[Array, Array]  # As `LegacyEventHistory._clock`.

    def _compute_elapsed_time(self, last: bool) -> Array:
        times = np.array([self.times, self.windows.find_event_time(EVENT_INDEX, last)])
        end, start = np.interp(times, *self.clock)
        return self.tick * (end - start)[None, None]


class LegacyEventHistory(EventHistory):
    """Format 2: windows span active time, in which a gap counts at most `max_idle_time`."""

    @cached_property
    def end(self) -> float:
        return max([*self.log.base.times[-1:], *self.log.recent.times[-1:]])

    @cached_property
    def _clock(self) -> tuple[Array, Array]:
        """The starts and ends of the log's active intervals, and the active time at each."""

        def find_intervals(starts: Array, ends: Array) -> Array:
            max_end = np.maximum.accumulate(ends)
            gaps = np.flatnonzero(starts[1:] > max_end[:-1])
            return np.c_[np.r_[starts[:1], starts[gaps + 1]], np.r_[max_end[gaps], max_end[-1:]]]

        base, recent = self.log.base, self.log.recent.times
        base_intervals = base.get_or_compute(
            "intervals", lambda: find_intervals(base.times, base.times + self.max_idle_time)
        )
        intervals = np.r_[base_intervals, np.c_[recent, recent + self.max_idle_time]]
        knots = find_intervals(*intervals[np.argsort(intervals[:, 0])].T).ravel()
        steps = np.diff(knots)
        steps[1::2] = 0
        return knots, np.append(0, np.cumsum(steps))

    def apply_update(self, events: EventTable, compact: bool = False) -> EventHistory:
        history = replace(self, log=self.log.merge_events(events))
        if not compact and len(history.log.recent) <= MAX_RECENT_EVENTS:
            return history
        stored = history.log.events
        ends = np.where(np.isnan(stored.labels), history.end, history.label_end)
        times, ends = np.interp([stored.times, ends], *history._clock)
        is_needed = times >= ends - self.longest_window - self.max_lateness
        return replace(self, log=EventLog.from_events(stored[is_needed]))

    def _build_event_statistics(
        self, indexes: list[EventIndex], lengths: Array, ids: Array, times: Array, numbers: Array
    ) -> EventStatistics:
        knots, active_times = clock = self._clock
        starts = np.interp(np.interp(times, *clock) - lengths[:, None], active_times, knots)
        windows = TimeWindows(indexes, ids, np.minimum(starts, times), times)
        return _ActiveTimeStatistics(
            windows, self.timeline.tick, times, numbers, self.scales, clock
        )
