"""Finds and fits the column that says when a related row became known."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from autoimb.diagnostics import Parameter
from autoimb.errors import InputError
from autoimb.inference import name_hints
from autoimb.inference.columns.types import fit_column, infer_type
from autoimb.io.table import resolve_column
from autoimb.related.key_detection import KeyMatch
from autoimb.related.sources import Source
from autoimb.runtime.arrays import Array
from autoimb.runtime.parsing import dates
from autoimb.runtime.parsing.columns import DateColumn, NumericColumn
from autoimb.runtime.parsing.names import find_columns
from autoimb.runtime.temporal.timeline import Timeline

NO_TIME = "none"
MAX_FUTURE_SHARE = 0.01  # A greater share of dates after the cutoff is not explained by typos.
_MIN_FILLED_SHARE = 0.95  # A creation time is present in nearly every row; a closing date is not.
_MIN_READABLE_SHARE = 0.5
_COMPLETE_MATCH_SHARE = 0.9  # A table that matches this share describes entities, and not events.
# A column that is further from the cutoffs than the nearest, by this factor, dates something else.
_MAX_DISTANCE_RATIO = 1.2
_MIN_MIDNIGHT_SHARE = 0.6  # With more cells at midnight, those are dates without a time of day.
_MAX_SERIAL_DATE = 1e5  # Smaller numbers are common measurements, so they need the name `date`.
_TESTED_CELLS = 200


def has_dates(values: pd.Series) -> bool:
    """Whether most cells are dates, or are numbers such as Unix times in a column named so."""
    is_named = name_hints.has_token(str(values.name), name_hints.TIME_TOKENS)
    return _has_date_cells(values, is_named)


def _has_date_cells(values: pd.Series, with_numbers: bool) -> bool:
    cells = [cell for cell in values.dropna()[:_TESTED_CELLS].tolist() if cell != ""]
    is_numeric = values.dtype.kind in "fiu"
    if is_numeric and cells and max(cells) < _MAX_SERIAL_DATE:
        with_numbers = name_hints.has_token(str(values.name), {"date"})
    if with_numbers and values.dtype.kind != "M":
        cells = [dates.convert_numeric_date(cell) or cell for cell in cells]
    return bool(cells) and bool(np.mean(list(map(dates.is_date, cells))) > _MIN_READABLE_SHARE)


@dataclass(frozen=True)
class TimeDetector:
    cutoff: Timeline | None  # That of the labeled rows.
    cutoffs: Array  # Their ticks.

    def list_time_columns(self, source: Source) -> list[str]:
        """The columns that hold points in time, of the same kind as the cutoffs."""
        return [name for name in source.sample if self._is_time_column(source, name)]

    def detect_timeline(
        self, match: KeyMatch, compute_parent_times: Callable[[], Array | None]
    ) -> Timeline | None:
        """`compute_parent_times` gives the ticks of each parent row."""
        source = match.source
        if (declared := source.declared_time) is not None:
            if declared.lower() == NO_TIME and declared not in source.frame:
                return None
            option = t"For {source.title}, {Parameter('related_time')}"
            return self.fit_timeline(source, resolve_column(declared, source.frame.columns, option))
        names = [name for name in self.list_time_columns(source) if name not in match.keys]
        names = [name for name in names if not name_hints.is_birth_date_name(name)]
        if match.is_unique and not self.cutoff:
            return None
        timelines = [self.fit_timeline(source, name) for name in names]
        filled = [t for t in timelines if _compute_filled_share(source, t) >= _MIN_FILLED_SHARE]
        if not match.is_unique:
            if not timelines:
                self._reject_unreadable_times(source)
            return self._choose_timeline(source, filled or timelines)
        if not filled or (parent_times := compute_parent_times()) is None:
            return self._choose_timeline(source, filled)  # Items take the time of their order.
        if not match.parent.name and match.match_share >= _COMPLETE_MATCH_SHARE:
            return None
        # With one row for each key, a date matters only if some rows did not exist by the cutoff.
        is_matched = match.parent_codes >= 0
        rows = match.index.last_rows[match.parent_codes[is_matched]]

        def has_future(timeline: Timeline) -> bool:
            times = timeline.parse_ticks(source.frame[timeline.column.name], source.table.decimal)
            return bool(np.mean(times[rows] > parent_times[is_matched]) > MAX_FUTURE_SHARE)

        return self._choose_timeline(source, list(filter(has_future, filled)))

    def fit_timeline(self, source: Source, name: str) -> Timeline:
        if not (cutoff := self.cutoff):
            message = (
                t"Related table {source.title} has event times in {name!r}, so {Parameter('time')} "
                t"must name each row's cutoff. Otherwise rows from after the label would be used."
            )
            override = Parameter("related_time", {source.name: NO_TIME})
            hint = t"If all of its rows are known before any label, use {override}."
            raise InputError("related_needs_time", message, hint)
        values, decimal = source.sample[name], source.table.decimal
        try:
            column, features, *_ = fit_column(
                values, "date" if cutoff.is_date else "number", decimal
            )
        except InputError as error:
            if error.diagnostic.code == "unparsed_column":
                raise _build_unreadable_error(source, name, cutoff) from error
            raise
        filled_count = np.count_nonzero(values.notna() & (values.astype(str) != ""))
        if np.count_nonzero(~np.isnan(features[:, 0])) <= _MIN_READABLE_SHARE * filled_count:
            raise _build_unreadable_error(source, name, cutoff)
        assert isinstance(column, DateColumn | NumericColumn)
        if isinstance(column, DateColumn) and isinstance(cutoff.column, DateColumn):
            # Times without an offset are taken to be in the zone of the cutoffs.
            column = replace(column, zone=cutoff.column.zone) if column.zone is None else column
        return Timeline(column, cutoff.tick)

    def _is_time_column(self, source: Source, name: str) -> bool:
        values, cutoff = source.sample[name], self.cutoff
        if name in source.types:
            return source.types[name] == "date" and (not cutoff or cutoff.is_date)
        if not cutoff or (cutoff.is_date and has_dates(values)):
            return has_dates(values)
        if cutoff.is_date:  # Under any name, Unix times show by their overlap with the cutoffs.
            is_candidate = not name_hints.is_id_name(name) and _has_date_cells(values, True)
        elif find_columns([cutoff.column.name], [name]):
            return True
        else:
            is_candidate = (
                _has_time_name(name) and infer_type(values, source.table.decimal)[0] == "number"
            )
        if not is_candidate:
            return False
        times = _parse_sample(source, self.fit_timeline(source, name))
        first, last = np.nanquantile(self.cutoffs, [0, 1])
        return bool(np.nanmin(times) < last and np.nanmax(times) >= first - (last - first))

    @cached_property
    def _median_cutoff(self) -> float:
        return float(np.nanmedian(self.cutoffs))

    def _choose_timeline(self, source: Source, timelines: list[Timeline]) -> Timeline | None:
        """The earliest of those near the cutoffs: an order's time, not its product's launch."""
        if len(timelines) < 2:
            return next(iter(timelines), None)
        offsets = np.array([_parse_sample(source, t) for t in timelines]) - self._median_cutoff
        distances = np.nanmedian(np.abs(offsets), axis=1)
        is_near = distances <= _MAX_DISTANCE_RATIO * distances.min()
        return timelines[np.where(is_near, np.nanmean(offsets, axis=1), np.inf).argmin()]

    def _reject_unreadable_times(self, source: Source) -> None:
        """Treating such a table as one without times would use rows from after the cutoff."""
        for name in source.sample.columns.difference(list(source.types)) if self.cutoff else ():
            values, decimal = source.sample[name], source.table.decimal
            is_text = values.dtype.kind == "O" and infer_type(values, decimal)[0] != "number"
            is_time = has_dates(values) or (
                is_text and name_hints.has_token(name, name_hints.TIME_TOKENS)
            )
            if self.cutoff and is_time and not name_hints.is_birth_date_name(name):
                raise _build_unreadable_error(source, name, self.cutoff)


def compute_date_delay(source: Source, timeline: Timeline | None) -> float:
    """For a column of dates without a time of day, the ticks until the day's last one; else 0."""
    if not (timeline and timeline.is_date):
        return 0.0
    cells, decimal = source.sample[timeline.column.name], source.table.decimal
    shifts = timeline.parse_ticks(cells, decimal, date_delay=1) - timeline.parse_ticks(
        cells, decimal
    )
    return float(timeline.to_ticks(1.0)) - 1 if np.nanmean(shifts) >= _MIN_MIDNIGHT_SHARE else 0.0


def _has_time_name(name: str) -> bool:
    last_token = "".join(name_hints.tokenize_name(name)[-1:])
    return last_token in name_hints.TIME_TOKENS or name_hints.is_calendar_name(last_token)


def _parse_sample(source: Source, timeline: Timeline) -> Array:
    return timeline.parse_ticks(source.sample[timeline.column.name], source.table.decimal)


def _compute_filled_share(source: Source, timeline: Timeline) -> float:
    return float(np.mean(~np.isnan(_parse_sample(source, timeline))))


def _build_unreadable_error(source: Source, name: str, cutoff: Timeline) -> InputError:
    expected = "dates" if cutoff.is_date else "numbers"
    message = (
        t"Column {name!r} of {source.title} cannot be compared with {cutoff.column.name!r}: "
        t"most of its cells are not {expected}."
    )
    hint = t"Correct it, or name another column or '{NO_TIME}' with {Parameter('related_time')}."
    return InputError("unreadable_related_times", message, hint, f"{source.name}.{name}")
