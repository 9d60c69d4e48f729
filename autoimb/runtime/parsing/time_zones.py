"""Converting between local times and UTC. Times are in days, and UTC offsets in seconds."""

from datetime import timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from ..arrays import Array

_DAY_SECONDS = 86_400
_MILLISECOND_DECIMALS = 3  # Rounding to milliseconds makes equal instants equal floats.
# The years 1900 to 2200. Lookups are clipped to this range, so a sentinel date cannot overflow.
_LOOKUP_DAYS = -25_567, 84_006


def get_offsets(zone: str | int, instants: Array) -> Array:
    """`zone` is an IANA name or a fixed offset."""
    info: tzinfo = ZoneInfo(zone) if isinstance(zone, str) else timezone(timedelta(seconds=zone))
    seconds = np.round(np.nan_to_num(instants).clip(*_LOOKUP_DAYS) * _DAY_SECONDS)
    utc = pd.DatetimeIndex(seconds.astype(np.int64).astype("datetime64[s]"))
    local = utc.tz_localize("UTC").tz_convert(info).tz_localize(None)
    return (local - utc).total_seconds().to_numpy()


def add_offsets(days: Array, offsets: Array) -> Array:
    return (np.round(days * _DAY_SECONDS, _MILLISECOND_DECIMALS) + offsets) / _DAY_SECONDS


def convert_to_instants(clock_times: Array, offsets: Array, zone: str | int) -> Array:
    """A clock time whose offset is NaN is interpreted in `zone`."""
    if (is_naive := np.isnan(offsets)).any():
        approximate = add_offsets(clock_times, -get_offsets(zone, clock_times))
        offsets = np.where(is_naive, get_offsets(zone, approximate), offsets)
    return add_offsets(clock_times, -offsets)
