"""Converting event times to integer ticks, and formatting them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..arrays import Array
from ..parsing import dates
from ..parsing.columns import DateColumn, NumericColumn

_MAX_TICKS = 2.0**51  # Up to this, a float64 holds integers and their differences exactly.
_PARSED_ROWS = 1_000_000  # Parsed at once, which bounds the memory of the intermediate strings.
_UNITS_PER_DAY = {"day": 1, "hour": 24, "minute": 24 * 60, "second": 24 * 60 * 60}


@dataclass(frozen=True)
class Timeline:
    """Rounding to integer ticks makes equal times compare equal, however they were parsed."""

    column: DateColumn | NumericColumn
    tick: float  # In the column's own unit, which for a date is days.

    @property
    def is_date(self) -> bool:
        return isinstance(self.column, DateColumn)

    def to_ticks(self, values: Array | float) -> Array:
        return np.round(np.divide(values, self.tick)).clip(-_MAX_TICKS, _MAX_TICKS)

    def parse_ticks(self, cells: pd.Series, decimal: str, date_delay: float = 0.0) -> Array:
        """NaN for a missing or unparsable cell. `date_delay` is added to each time at midnight."""
        column, ticks = self.column, np.empty(len(cells))
        for start in range(0, len(cells), _PARSED_ROWS):
            batch = cells.iloc[start : start + _PARSED_ROWS]
            if isinstance(column, DateColumn):
                parsed = dates.parse_dates(batch, column.name, column.day_first, column.latest_year)
                delays = date_delay * (parsed.clock_times % 1 == 0)
                batch_ticks = self.to_ticks(column.convert_times(parsed)[0]) + delays
            else:
                batch_ticks = self.to_ticks(column.parse_cells(batch, decimal)[0][:, 0])
            ticks[start : start + _PARSED_ROWS] = batch_ticks
        return ticks

    def format_timestamp(self, ticks: float) -> str:
        return format_timestamp(ticks * self.tick, self.is_date)

    def format_duration(self, ticks: float) -> str:
        return format_duration(ticks * self.tick, self.is_date)


def format_timestamp(value: float, is_date: bool) -> str:
    if not is_date:
        return f"{value:.12g}"
    minute = np.datetime64(round(value * _UNITS_PER_DAY["second"]), "s").astype("datetime64[m]")
    return str(minute).replace("T", " ").removesuffix(" 00:00")


def format_duration(value: float, is_date: bool) -> str:
    unit = "unit"
    if is_date:
        units = (name for name, count in _UNITS_PER_DAY.items() if round(value * count, 1) >= 1)
        unit = next(units, "second")
        value *= _UNITS_PER_DAY[unit]
    amount = f"{value:,.0f}" if value >= 10 else f"{value:.2g}"
    return f"{amount} {unit}{'s' * (amount != '1')}"
