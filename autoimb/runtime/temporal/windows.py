"""Totals over each group's time windows, as differences of cumulative sums.

The amounts are integers, so the differences are exact: a row's totals depend neither on the length
of the log nor on how it is partitioned.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array, concatenate_ranges

_RAW_STEPS = 2.0**36  # Quantization steps up to `limit`. An int64 can sum 100 million such values.
_Z_STEPS, _MAX_Z = 2.0**12, 64  # Steps per standard deviation. A square is at most `_RAW_STEPS`.
_TIME_STEPS = 256  # A slope resolves the shortest window into this many steps.
_SLOPE_PENALTY = 0.02  # Halves the slope of two events that are a fifth of the window apart.


@dataclass(frozen=True)
class FixedPointScaler:
    """Quantizes numbers to integers. Each field has shape (numbers, 1)."""

    limit: Array  # Magnitudes are clipped to this.
    linear_range: Array  # The scale of the arcsinh transform, which is logarithmic beyond it.
    center: Array  # This and `spread` are the mean and standard deviation after that transform.
    spread: Array

    @classmethod
    def from_parameters(cls, parameters: Sequence[Sequence[float]]) -> "FixedPointScaler":
        """`parameters` has the four fields of each number."""
        return cls(*np.reshape(parameters, (-1, 4)).T[:, :, None])

    @property
    def step(self) -> Array:
        return self.limit / _RAW_STEPS

    def to_z_scores(self, values: Array) -> Array:
        logs = np.arcsinh(values / self.linear_range)
        return ((logs - self.center) / self.spread).clip(-_MAX_Z, _MAX_Z)

    def from_z_scores(self, z_scores: Array) -> Array:
        return np.sinh(z_scores * self.spread + self.center) * self.linear_range

    def quantize_values(self, values: Array) -> list[Array]:
        """Four amounts: a non-missing indicator, the value, its z-score and the squared z-score."""
        known = ~np.isnan(values)
        raw = np.where(known, values.clip(-self.limit, self.limit) / self.step, 0)
        z_scores = np.where(known, self.to_z_scores(values) * _Z_STEPS, 0).round().astype(np.int64)
        return [known, raw.round().astype(np.int64), z_scores, z_scores * z_scores]

    @staticmethod
    def from_fixed_point(total: Array, power: int = 1) -> Array:
        """Rescales a total of quantized z-scores, or with `power` 2 of their squares."""
        return total / _Z_STEPS**power


class EventIndex:
    """Events sorted by group id (`keys`) and time, with the cumulative sums of their amounts."""

    def __init__(self, keys: Array, times: Array, amounts: list[Array], included: Array) -> None:
        """Each group's `times` must be sorted. Only the events in the mask `included` count."""
        rows = np.flatnonzero(included)
        rows = rows[np.argsort(keys[rows], kind="stable")]
        # Complex numbers sort by their real part first. The sentinel keeps the array nonempty.
        self.sort_keys = np.append(keys[rows] + 1j * times[rows], np.inf)
        self.cumulative_sums = np.zeros((len(amounts), len(rows) + 1), np.int64)
        for sums, values in zip(self.cumulative_sums, amounts, strict=True):
            np.cumsum(values[rows], out=sums[1:])


class TimeWindows:
    """For each group id in `keys`, windows [start, end) that share an end, the longest last."""

    def __init__(self, indexes: list[EventIndex], keys: Array, starts: Array, end: Array) -> None:
        self.starts, self.end, bounds = starts, end, keys + 1j * np.vstack([end, starts])
        self.index_bounds = [(index, index.sort_keys.searchsorted(bounds)) for index in indexes]

    def compute_totals(self, amounts: slice) -> Array:
        """Shape: (amounts, windows, keys)."""
        parts = [index.cumulative_sums[amounts][:, bounds] for index, bounds in self.index_bounds]
        sums = np.add.reduce(parts)
        return (sums[:, :1] - sums[:, 1:]).astype(float)

    def find_event_time(self, amount: int, last: bool) -> Array:
        """The first or last time in the longest window when the indicator `amount` is 1, or NaN."""
        times = []
        for index, bounds in self.index_bounds:
            sums = index.cumulative_sums[amount]
            before, through = sums[bounds[-1]], sums[bounds[0]]
            after = sums.searchsorted(through) if last else sums.searchsorted(before, "right")
            times.append(np.where(through > before, index.sort_keys[after - 1].imag, np.nan))
        return (np.fmax if last else np.fmin).reduce(times)

    @cached_property
    def _covered_events(self) -> list["_CoveredEvents"]:
        return [_CoveredEvents(index, bounds) for index, bounds in self.index_bounds]

    def compute_extremes(self, indicators: slice, amounts: slice) -> tuple[Array, Array]:
        """The minima and maxima of `amounts` where `indicators` are 1, shaped as the totals."""
        parts = [events.compute_minima(indicators, amounts) for events in self._covered_events]
        minima = np.minimum.reduce(parts)
        minima, negated_maxima = np.split(np.where(np.isinf(minima), np.nan, minima), 2)
        return minima, -negated_maxima

    def compute_last_values(self, indicators: slice, amounts: slice) -> Array:
        """The latest `amounts` where `indicators` are 1, or NaN. Shape: (amounts, 1, keys).

        Simultaneous events are averaged, so that the order of the rows does not matter.
        """
        parts = [events.sum_last_values(indicators, amounts) for events in self._covered_events]
        times, counts, totals = map(np.array, zip(*parts, strict=True))
        is_last = (times == times.max(axis=0)) & np.isfinite(times)
        count, total = (counts * is_last).sum(axis=0), (totals * is_last).sum(axis=0)
        return (total / np.where(count, count, np.nan))[:, None]

    def compute_slopes(self, indicators: slice, amounts: slice) -> Array:
        """The ridge regression of `amounts` on time, as a change over each window's length."""
        lengths = self.end - self.starts
        unit = max(1.0, float(lengths.min()) // _TIME_STEPS)
        end = (self.end // unit).astype(np.int64)
        parts = [e.sum_time_moments(indicators, amounts, unit, end) for e in self._covered_events]
        count, total, ages, squares, products = np.add.reduce(parts).astype(float)
        count, steps = np.where(count > 1, count, np.nan), lengths / unit
        covariation = (products - ages * total / count) / steps
        return covariation / ((squares - ages**2 / count) / steps**2 + _SLOPE_PENALTY)


class _CoveredEvents:
    """The events of one index that lie in some window, and the windows' bounds among them."""

    def __init__(self, index: EventIndex, bounds: Array) -> None:
        end, start = bounds[0], bounds[-1]
        lengths, first, stop = end - start, start.min(), end.max()
        if lengths.sum() < stop - first:
            shifts, rows = np.cumsum(lengths) - lengths - start, concatenate_ranges(start, lengths)
        else:
            shifts, rows = -first, np.arange(first, stop)
        self.index, self.end, self.starts = index, end + shifts, bounds[1:] + shifts
        self.rows = np.append(rows, len(index.sort_keys) - 1)  # The sentinel, whose amounts are 0.

    def _get_amounts(self, amounts: slice) -> Array:
        sums = self.index.cumulative_sums[amounts]
        return sums.take(self.rows + 1, axis=1, mode="clip") - sums.take(self.rows, axis=1)

    def compute_minima(self, indicators: slice, amounts: slice) -> Array:
        """Of the amounts and then of their negatives, from a sparse table built level by level."""
        is_known, values = self._get_amounts(indicators) > 0, self._get_amounts(amounts)
        signed = [np.where(is_known, sign * values, np.inf) for sign in (1, -1)]
        table = np.concatenate(signed, dtype=np.float32)
        minima = np.full((len(table), *self.starts.shape), np.inf)
        levels = np.frexp(self.end - self.starts)[1] - 1  # The floor of the length's logarithm.
        for level in range(levels.max() + 1):
            size = 1 << level
            if level:
                table = np.minimum(table[:, : -size // 2], table[:, size // 2 :])
            windows, keys = np.nonzero(levels == level)
            halves = table[:, self.starts[windows, keys]], table[:, self.end[keys] - size]
            minima[:, windows, keys] = np.minimum(*halves)
        return minima

    def sum_last_values(self, indicators: slice, amounts: slice) -> tuple[Array, Array, Array]:
        """The time (or -inf) of the last indicated events, their count, and their total."""
        is_known, sort_keys = self._get_amounts(indicators), self.index.sort_keys[self.rows]
        indices, start = np.arange(len(self.rows)), self.starts[-1]
        last = np.maximum.accumulate(np.where(is_known, indices, -1), axis=1)[:, self.end - 1]
        is_new_time = np.append(True, sort_keys[1:] != sort_keys[:-1])
        first = np.maximum(np.maximum.accumulate(indices * is_new_time)[last], start)
        count, total = (
            sums[:, self.end] - np.take_along_axis(sums, first, axis=1)
            for sums in map(_accumulate_amounts, (is_known, self._get_amounts(amounts)))
        )
        is_found = (self.end > start) & (last >= start)
        return np.where(is_found, sort_keys.imag[last], -np.inf), count, total

    def sum_time_moments(self, indicators: slice, amounts: slice, unit: float, end: Array) -> Array:
        """The totals of 1, x, t, t * t and t * x, for amounts x at times t relative to `end`.

        The cumulative sums may overflow. The totals are small, so they are exact modulo 2**64.
        """
        is_known, values = self._get_amounts(indicators), self._get_amounts(amounts)
        times = (self.index.sort_keys.imag[self.rows] // unit).astype(np.int64)
        moments = is_known, values, is_known * times, is_known * times**2, values * times
        count, total, ages, squares, products = (
            sums[:, self.end][:, None] - sums[:, self.starts]
            for sums in map(_accumulate_amounts, moments)
        )
        squares += (count * end - 2 * ages) * end
        return np.array([count, total, ages - count * end, squares, products - total * end])


def _accumulate_amounts(amounts: Array) -> Array:
    sums = np.zeros((len(amounts), amounts.shape[1] + 1), np.int64)
    np.cumsum(amounts, axis=1, out=sums[:, 1:])
    return sums
