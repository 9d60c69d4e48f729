"""Statistics of a group's earlier events. `HistoryFeature.statistic` stores their names."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..formatting import format_number
from .timeline import format_duration
from .windows import FixedPointScaler, TimeWindows

# Indices into an event's amounts. The other outcomes follow `RARE_INDEX`, then the numbers.
EVENT_INDEX, LABELED_INDEX, RARE_INDEX = range(3)
_SMOOTHING = 3.0  # The weight of the prior in a rate, as a number of labels.
_PRIOR_VARIANCE = 0.1  # Added to the sum of squared z-score deviations, so `spread` is never 0.
_EVENTS = slice(EVENT_INDEX, EVENT_INDEX + 1)
_Z_SCORE_STATISTICS = "trend", "spread", "scaled_deviation", "slope", "last_deviation"
_SHARE_STATISTICS = "rate", "share", "last_share", "count_share", "sum_share"


def format_statistic(statistic: str, values: Array, is_date: bool) -> list[str]:
    """Each value with its unit."""
    if statistic in _SHARE_STATISTICS:
        texts = [f"{format_number(100 * value, 2)}%" for value in values]
    elif "since" in statistic or statistic in ("label_age", "mean_gap"):
        texts = [format_duration(value, is_date) for value in np.nan_to_num(values)]
    elif statistic in _Z_SCORE_STATISTICS:
        texts = [f"{value:.1f} standard deviations" for value in values]
    else:
        texts = list(map(format_number, values))
    return np.where(np.isnan(values), "none", texts).tolist()


def _divide_or_nan(numerator: Array, denominator: Array) -> Array:
    return numerator / np.where(denominator, denominator, np.nan)


def _divide_by_next_window(totals: Array) -> Array:
    return _divide_or_nan(totals[:, :-1], totals[:, 1:])


@dataclass(frozen=True)
class OutcomeEncoder:
    """Encodes labels as outcomes to average: a rare indicator, then class indicators or z-score."""

    rare: list[tuple[float, float]]  # Closed intervals of label values.
    classes: list[int]  # The classes that have an indicator of their own.
    scales: FixedPointScaler | None  # Set for a numeric target.
    priors: Array  # Each outcome's mean in training. Shape: (outcomes, 1).
    majority_label: float = np.nan  # The most frequent class; NaN for a numeric target.

    def encode_labels(self, labels: Array) -> list[Array]:
        is_rare = np.zeros(len(labels), bool)
        for low, high in self.rare:
            is_rare |= (low <= labels) & (labels <= high)
        values = [self.scales.quantize_values(labels[None])[2][0]] if self.scales else []
        return [is_rare, *(labels == index for index in self.classes), *values]


@dataclass
class EventStatistics:
    """Each statistic has shape (numbers, windows, rows), with length 1 for an unused axis."""

    windows: TimeWindows
    tick: float
    times: Array
    numbers: Array  # The rows' own values, which only the deviations use.
    scales: FixedPointScaler

    @cached_property
    def count(self) -> Array:
        return self.windows.compute_totals(_EVENTS)

    @property
    def count_share(self) -> Array:
        """The count as a share of that in the next longer window."""
        return _divide_by_next_window(self.count)

    @property
    def mean_gap(self) -> Array:
        """The time since the first event, for each event."""
        return self.since_first / self.count[:, -1:]

    @property
    def gap_ratio(self) -> Array:
        return self.since_last / self.mean_gap

    @property
    def since_last(self) -> Array:
        return self._compute_elapsed_time(last=True)

    @property
    def since_first(self) -> Array:
        return self._compute_elapsed_time(last=False)

    def _compute_elapsed_time(self, last: bool) -> Array:
        ticks = self.times - self.windows.find_event_time(EVENT_INDEX, last)
        return self.tick * ticks[None, None]

    @cached_property
    def _totals(self) -> Array:
        """The totals of the four amounts of `FixedPointScaler.quantize_values`."""
        totals = self.windows.compute_totals(slice(self._get_amounts(0).start, None))
        return totals.reshape(4, len(totals) // 4, *totals.shape[1:])

    def _get_amounts(self, index: int) -> slice:
        """The indices of one of those four amounts, for all numbers."""
        number_count = len(self.scales.limit)
        return slice((index - 4) * number_count, (index - 3) * number_count)

    @property
    def value_count(self) -> Array:
        return self._totals[0]

    @cached_property
    def _divisor(self) -> Array:
        return np.where(self._totals[0], self._totals[0], np.nan)

    @cached_property
    def sum(self) -> Array:
        return self._totals[1] * self.scales.step[:, None]

    @cached_property
    def mean(self) -> Array:
        return self.sum / self._divisor

    @cached_property
    def sum_share(self) -> Array:
        """The sum as a share of that in the next longer window."""
        return _divide_by_next_window(self.sum)

    @cached_property
    def _extremes(self) -> Array:
        extremes = self.windows.compute_extremes(self._get_amounts(0), self._get_amounts(1))
        return np.array(extremes) * self.scales.step[:, None]

    @property
    def minimum(self) -> Array:
        return self._extremes[0]

    @property
    def maximum(self) -> Array:
        return self._extremes[1]

    @cached_property
    def last(self) -> Array:
        values = self.windows.compute_last_values(self._get_amounts(0), self._get_amounts(1))
        return values * self.scales.step[:, None]

    @cached_property
    def last_deviation(self) -> Array:
        """The z-score of the last value minus that of the window's mean."""
        return self.scales.to_z_scores(self.last[:, 0])[:, None] - self._mean_z_score

    @cached_property
    def slope(self) -> Array:
        """The linear change of the z-score over the window's length."""
        slopes = self.windows.compute_slopes(self._get_amounts(0), self._get_amounts(2))
        return self.scales.from_fixed_point(slopes)

    @cached_property
    def _mean_z_score(self) -> Array:
        return self.scales.to_z_scores(self.mean.swapaxes(0, 1)).swapaxes(0, 1)

    @cached_property
    def _z_score(self) -> Array:
        return self.scales.to_z_scores(self.numbers)[:, None]

    @cached_property
    def deviation(self) -> Array:
        """The row's z-score minus that of the window's mean."""
        return self._z_score - self._mean_z_score

    @cached_property
    def trend(self) -> Array:
        """The z-score of the window's mean minus that of the longest window's mean."""
        return self._mean_z_score - self._mean_z_score[:, -1:]

    @cached_property
    def spread(self) -> Array:
        """The smoothed standard deviation of the window's z-scores."""
        total, count = self.scales.from_fixed_point(self._totals[2]), self._divisor
        squares = self.scales.from_fixed_point(self._totals[3], power=2)
        return np.sqrt((squares - total**2 / count + _PRIOR_VARIANCE) / count)

    @cached_property
    def scaled_deviation(self) -> Array:
        """The row's z-score minus the window's mean z-score, in units of `spread`."""
        mean = self.scales.from_fixed_point(self._totals[2]) / self._divisor
        return (self._z_score - mean) / self.spread


@dataclass
class LevelStatistics:
    """Each statistic has shape (levels, windows, rows). Each amount after the first is a level."""

    windows: TimeWindows
    tick: float
    times: Array

    @cached_property
    def level_count(self) -> Array:
        return self.windows.compute_totals(slice(_EVENTS.stop, None))

    @cached_property
    def share(self) -> Array:
        return _divide_or_nan(self.level_count, self.windows.compute_totals(_EVENTS))

    @cached_property
    def last_share(self) -> Array:
        """The share among the latest events, which is 0 or 1 unless several have one time."""
        return self.windows.compute_last_values(_EVENTS, slice(_EVENTS.stop, None))

    @cached_property
    def since_level(self) -> Array:
        amounts = range(_EVENTS.stop, _EVENTS.stop + len(self.level_count))
        times = np.array([self.windows.find_event_time(amount, last=True) for amount in amounts])
        return self.tick * (self.times - times)[:, None]


def count_distinct_levels(events: Array, levels: Array, queries: Array, length: float) -> Array:
    """The distinct `levels` in each window of `length`, among the sorted `events`.

    `events` and `queries` are group id + 1j * time. An event counts until it leaves the window or
    its level recurs.
    """
    order = np.lexsort((levels, events.real))
    ids, times, levels = events.real[order], events.imag[order], levels[order]
    expiry_times, recurs = times + length, (np.diff(ids) == 0) & (np.diff(levels) == 0)
    expiry_times[:-1][recurs] = np.minimum(expiry_times[:-1], times[1:])[recurs]
    return events.searchsorted(queries) - np.sort(ids + 1j * expiry_times).searchsorted(queries)


@dataclass
class LabelStatistics:
    """Each statistic has shape (outcomes, windows, rows), with length 1 for an unused axis."""

    windows: TimeWindows
    tick: float
    times: Array
    age: Array  # Label staleness: the time from the windows' end to `times` minus the label delay.
    outcomes: OutcomeEncoder

    @cached_property
    def _totals(self) -> Array:
        stop = RARE_INDEX + len(self.outcomes.priors)
        return self.windows.compute_totals(slice(LABELED_INDEX, stop))

    @property
    def label_count(self) -> Array:
        """The number of labeled events."""
        return self._totals[:1]

    @cached_property
    def rate(self) -> Array:
        """The mean of each outcome, smoothed toward its prior."""
        totals = self._totals[1:].copy()
        if self.outcomes.scales:
            totals[-1] = FixedPointScaler.from_fixed_point(totals[-1])
        return (totals + _SMOOTHING * self.outcomes.priors[:, None]) / (
            self.label_count + _SMOOTHING
        )

    @cached_property
    def _last_rare(self) -> Array:
        return self.windows.find_event_time(RARE_INDEX, last=True)

    @property
    def since_last_rare(self) -> Array:
        return self.tick * (self.times - self._last_rare)[None, None]

    @property
    def since_first_rare(self) -> Array:
        first_rare = self.windows.find_event_time(RARE_INDEX, last=False)
        return self.tick * (self.times - first_rare)[None, None]

    @property
    def since_rare_at_last_label(self) -> Array:
        """The time from the last rare label to the last label of any class."""
        last_labeled = self.windows.find_event_time(LABELED_INDEX, last=True)
        return self.tick * (last_labeled - self._last_rare)[None, None]

    @property
    def label_age(self) -> Array:
        return self.tick * self.age[None, None]
