"""The time zone of a date column, inferred from the UTC offsets of its cells."""

import zoneinfo
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from autoimb.runtime.arrays import Array
from autoimb.runtime.parsing.columns import DateColumn
from autoimb.runtime.parsing.dates import ParsedDates
from autoimb.runtime.parsing.time_zones import add_offsets, get_offsets
from autoimb.runtime.parsing.zone_names import AMBIGUOUS_ZONES

_COMPARED_DAYS = np.arange(0, 366, 3)  # Zones whose offsets agree on these days count as one.
_SAMPLE_ROWS = 200  # Caps the rows that each candidate zone is tested on.
_DAYLIGHT_SAVING_SECONDS = 3600  # The largest difference between the offsets of one zone.


def infer_zone(column: DateColumn, parsed: ParsedDates, dtype: Any) -> DateColumn:
    """Sets the column's zone: the dtype's, a fixed offset, or one that explains the offsets."""
    column = replace(column, zone_offsets=_infer_abbreviation_offsets(parsed))
    parsed = column.resolve_abbreviations(parsed)
    has_offset = ~np.isnan(parsed.clock_times + parsed.offsets)
    if not has_offset.any():
        return column
    offsets = parsed.offsets[has_offset]
    declared = str(getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", ""))
    if declared == "UTC" or ("/" in declared and declared in zoneinfo.available_timezones()):
        return replace(column, zone=0 if declared == "UTC" else declared)
    instants = add_offsets(parsed.clock_times[has_offset], -offsets)
    names = _find_zones(instants, offsets) if np.ptp(offsets) <= _DAYLIGHT_SAVING_SECONDS else []
    if np.ptp(offsets):
        return replace(column, zone=names[0] if names else 0, has_mixed_zones=not names)
    # The rows may all be from one season of a zone that has daylight saving time.
    next_year = np.median(instants) + _COMPARED_DAYS
    by_offsets = {get_offsets(name, next_year).tobytes(): name for name in names}
    return replace(column, zone=int(offsets[0]), possible_zones=tuple(by_offsets.values()))


def _infer_abbreviation_offsets(parsed: ParsedDates) -> dict[str, float | None]:
    """`DateColumn.zone_offsets`. CST is Chicago's beside CDT, and IST is Dublin's beside GMT."""
    has_offset = ~np.isnan(parsed.clock_times + parsed.offsets)
    if not has_offset.any():
        return dict.fromkeys(AMBIGUOUS_ZONES)
    rows = np.flatnonzero(has_offset)
    first_rows = rows[np.unique(parsed.offsets[rows], return_index=True)[1]]
    rows = np.union1d(first_rows, rows[:: len(rows) // _SAMPLE_ROWS + 1])
    clock_times, offsets, _, zones = (values[rows] for values in parsed)
    present, result = set(zones), dict[str, float | None]()
    for name, meanings in AMBIGUOUS_ZONES.items():
        candidates = set()
        for zone, hours in meanings.items():
            assumed = np.where(zones == name, 3600 * hours, offsets)
            if _find_zones(add_offsets(clock_times, -assumed), assumed, [zone]):
                candidates.add(3600.0 * hours)
        if len(candidates) > 1 and present == {name}:
            return dict.fromkeys(AMBIGUOUS_ZONES)  # A wrong offset would be worse than none.
        if len(candidates) == 1:
            result[name] = candidates.pop()
    return result


def _find_zones(instants: Array, offsets: Array, names: Sequence[str] = ()) -> list[str]:
    """The IANA zones that have `offsets` at `instants`, in a sample with each distinct offset."""
    first_rows = np.unique(offsets, return_index=True)[1]
    rows = np.union1d(first_rows, np.arange(0, len(offsets), len(offsets) // _SAMPLE_ROWS + 1))
    names = names or sorted(name for name in zoneinfo.available_timezones() if "/" in name)
    return [name for name in names if (get_offsets(name, instants[rows]) == offsets[rows]).all()]
