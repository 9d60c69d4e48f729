"""The time column, the label delay, and the validation periods."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pandas as pd

from autoimb.diagnostics import Diagnostic, Parameter
from autoimb.errors import InputError
from autoimb.inference.columns.types import fit_column, resolve_type
from autoimb.io.table import Table
from autoimb.options import Options
from autoimb.runtime.arrays import Array
from autoimb.runtime.parsing.columns import DateColumn, NumericColumn
from autoimb.runtime.temporal.timeline import format_duration

_MAX_OUTLIER_SHARE = 0.05  # At most this share of the times at either end are outliers.
_OUTLIER_SPANS = 3  # An outlier is beyond the other times by this multiple of their range.
_INITIAL_TRAIN_SHARE = 0.4  # The earliest rows, which are never validated on.


@dataclass(frozen=True)
class TimeAxis:
    """Times are in the column's own unit, which for a date is days."""

    column: DateColumn | NumericColumn
    values: Array
    label_delay: float  # The time from an event until its label is known.
    fixed_period_starts: Array | None = None  # Set once history features depend on the periods.
    is_delay_inferred: bool = False

    @property
    def is_date(self) -> bool:
        return isinstance(self.column, DateColumn)

    def format_duration(self, duration: float) -> str:
        return format_duration(duration, self.is_date)

    def compute_period_starts(self, count: int) -> Array:
        """The start times of up to `count` validation periods with equal row counts."""
        if self.fixed_period_starts is not None:
            return self.fixed_period_starts
        shares = np.linspace(_INITIAL_TRAIN_SHARE, 1, count + 1)[:-1]
        starts = np.unique(np.quantile(self.values, shares, method="higher"))
        if self.label_delay and starts[-1] - self.label_delay <= self.values.min():
            delay, span = map(self.format_duration, (self.label_delay, np.ptp(self.values)))
            name = self.column.name
            message = t"A label delay of {delay} leaves no training rows: {name!r} spans {span}."
            raise InputError("label_delay_too_long", message, column=name)
        return starts


def parse_time_axis(table: Table, name: str, options: Options) -> tuple[TimeAxis, list[Diagnostic]]:
    column_type, column, times = resolve_type(table, name, options), None, np.empty(0)
    if column_type in ("date", "number"):
        fitted = fit_column(table.frame[name], column_type, table.decimal)
        column, times = fitted.column, fitted.features[:, 0]
    if not isinstance(column, DateColumn | NumericColumn) or pd.Series(times).nunique() < 2:
        message = t"{Parameter('time')} needs dates or numbers that vary, and {name!r} has none."
        raise InputError("invalid_time_column", message, column=name)
    delay = convert_duration(options.parsed_label_delay or 0.0, column, "label_delay")
    timing = TimeAxis(column, clip_outliers(times), delay)
    if not (outlier_count := np.count_nonzero(abs(timing.values - times) > 0)):
        return timing, []
    message = t"Outliers of {name!r} are clipped to the range of the others: {outlier_count:,}."
    return timing, [Diagnostic("time_outliers", message, "Check for placeholders or typos.", name)]


def clip_outliers(times: Array) -> Array:
    """Clips a few misdated rows to the range of the others, so that they cannot set the periods."""
    ordered = np.sort(times[~np.isnan(times)])
    count = int(_MAX_OUTLIER_SHARE * len(ordered))
    if not (span := _OUTLIER_SPANS * (ordered[-1 - count] - ordered[count])):
        return times
    inliers = ordered[(ordered >= ordered[count] - span) & (ordered <= ordered[-1 - count] + span)]
    return times.clip(inliers[0], inliers[-1])


def convert_duration(
    delay: timedelta | float, column: DateColumn | NumericColumn, option_name: str
) -> float:
    """In the unit of `column`."""
    name, option = column.name, Parameter(option_name)
    if isinstance(delay, timedelta):
        if isinstance(column, DateColumn):
            return delay / timedelta(days=1)
        message = t"{name!r} holds numbers, so {option} must be a plain number in their unit."
    elif delay and isinstance(column, DateColumn):
        message = t"{name!r} holds dates, so {option} needs a unit, as {delay:g}d."
    else:
        return delay
    raise InputError(f"{option_name}_unit", message, column=name)
