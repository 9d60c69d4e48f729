"""Selects window lengths from a log's span and event rate. Times are in ticks."""

import numpy as np

from autoimb.runtime.arrays import Array
from autoimb.runtime.parsing.columns import DateColumn
from autoimb.runtime.temporal.timeline import Timeline
from autoimb.temporal.time_axis import TimeAxis, clip_outliers

_MILLISECOND = 1 / 86_400_000  # In days.
# The significant digits that a tick keeps of a numeric time: in general, and of a large integer.
_SIGNIFICANT_DIGITS, _MAX_INTEGER_DIGITS = 12, 15
_STANDARD_DAYS = np.r_[
    np.array([1, 5, 15]) / 86_400,
    np.array([1, 5, 15]) / 1440,
    np.array([1, 3, 6, 12]) / 24,
    [1, 3, 7, 14, 30, 60, 90, 180, 365, 730, 1825, 3650],
]
# The longest window, as a share of the log's span. A high-frequency entity's is shorter: while a
# window is filling up, its event count is only a proxy for the time.
_MAX_WINDOW_SHARE, _HIGH_FREQUENCY_SHARE = 0.7, 0.2
_MAX_RETAINED_EVENTS = 2_000_000  # In the longest window. Each adds about 40 bytes to the pickle.
_SHORT_WINDOW_EVENTS = 3  # An entity's shortest window holds about this many of its events.
_SHORT_WINDOW_BOUNDS = 1 / 500, 1 / 9  # Relative to the longest window.
_LABEL_WINDOW_SHARES = 1 / 10, 1 / 3, 1  # Of the longest window; rare labels need long ones.
_GAP_FACTOR = 2  # A gap of this many times the log's longest one means that events are missing.
_TRIM_SHARE = 0.001  # Trimmed at either end, as it may hold placeholders such as 1970-01-01.


def build_timeline(timing: TimeAxis) -> Timeline:
    if isinstance(timing.column, DateColumn):
        return Timeline(timing.column, _MILLISECOND)
    digits = np.ceil(np.log10(np.abs(timing.values).max()))
    tick = max(min(1, 10 ** (digits - _SIGNIFICANT_DIGITS)), 10 ** (digits - _MAX_INTEGER_DIGITS))
    return Timeline(timing.column, tick)


class WindowSizeSelector:
    def __init__(self, timeline: Timeline, sorted_times: Array) -> None:
        self.timeline = timeline
        times, trim_count = clip_outliers(sorted_times), int(_TRIM_SHARE * len(sorted_times))
        if times[trim_count] < times[-1 - trim_count]:
            times = times[trim_count : len(times) - trim_count]
        gaps, span = np.diff(times), times[-1] - times[0]
        self.resolution = gaps[gaps > 0].min()
        self.max_gap = float(_GAP_FACTOR * gaps.max())
        self.max_window, self.max_high_frequency_window = (
            self._round_duration(span * min(share, _MAX_RETAINED_EVENTS / len(times)))
            for share in (_MAX_WINDOW_SHARE, _HIGH_FREQUENCY_SHARE)
        )
        lengths = [self.max_window * share for share in _LABEL_WINDOW_SHARES]
        self.label_windows = np.unique(list(map(self._round_duration, lengths)))

    def select_windows(self, ids: Array, sorted_times: Array, is_high_frequency: bool) -> Array:
        """Up to three window lengths, from the median gap between an entity's events."""
        order = np.argsort(ids, kind="stable")
        gaps = np.diff(sorted_times[order])[np.diff(ids[order]) == 0]
        gaps = gaps[gaps > 0]
        preferred = _SHORT_WINDOW_EVENTS * np.median(gaps) if len(gaps) else np.inf
        longest = self.max_high_frequency_window if is_high_frequency else self.max_window
        shortest = np.clip(preferred, *np.multiply(longest, _SHORT_WINDOW_BOUNDS))
        middle = np.sqrt(shortest * longest)
        return np.unique([self._round_duration(shortest), self._round_duration(middle), longest])

    def _round_duration(self, ticks: float) -> float:
        return round_duration(self.timeline, ticks, self.resolution)


def round_duration(timeline: Timeline, ticks: float, resolution: float) -> float:
    """Rounds `ticks` to a standard duration of at least `resolution`."""
    length, standard = max(ticks, resolution) * timeline.tick, _STANDARD_DAYS
    if not timeline.is_date:
        standard = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(length))
    nearest = standard[np.abs(np.log(standard / length)).argmin()]
    return max(float(timeline.to_ticks(nearest)), float(resolution))
