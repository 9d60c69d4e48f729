"""Parsing dates in common formats, as days since 1970."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from dateutil import parser

from ..arrays import Array
from . import zone_names
from .cells import Cells, deduplicate_cells, is_missing_code, make_raw_key, normalize_text
from .timestamp_formats import rewrite_timestamp

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th)?", r"(?:\d{4}|\d\d)"
_DATE_PATTERN = re.compile(
    r"(?:[a-z]{3,9},? )??(?P<day>"
    rf"(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<second>\d\d?)(?P=mark) ?{_YEAR}"
    r"|\d{4}[-/.]\d\d?[-/.]\d\d?|\d{4}-\d\d"
    rf"|{_DAY}[-/. ]*{_MONTH}[-/, ]*{_YEAR}|{_MONTH}[-/ ]{_DAY}[-/, ]+{_YEAR}|{_MONTH}[- ]\d{{4}})"
    r"(?:,?[ t:](?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<seconds>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?P<zone>z|utc|gmt|(?P<offset_hours>[-+]\d\d):?(?P<offset_minutes>\d\d)?\d*)?)?"
)
_ISO_TIMESTAMP = r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?"
_ZONE = r"(?:Z|[-+]\d\d:\d\d)"
_ZONE_NAME = r" (?:[A-Z]{3,4}|[A-Z][a-z]+/[A-Za-z_/]+)"
_COMPACT_DIGITS = r"((?:19|20)\d\d)(\d\d)(\d\d)T?(\d\d)(\d\d)([0-5]\d)"
_COMPACT_RANGES = (19e10, 21e10), (19e12, 21e12)  # From 1900 to 2099, to the minute or second.
_EPOCH = datetime(1970, 1, 1)
_MIN_VECTORIZED_ROWS = 200  # In a longer column, pandas parses the ISO timestamps in one call.
_DATE_CACHE_SIZE = 65536  # Bounds the cache's memory; about 180 years of days.


class ParsedDates(NamedTuple):
    clock_times: Array  # Without the UTC offset applied, in days since 1970.
    offsets: Array  # From UTC, in seconds; NaN for a cell that has none.
    unparsed: Array  # A mask of the cells that are neither dates nor missing.
    zones: Array  # The zone name that gave a cell its offset, or ''.


def match_date(value: object) -> re.Match[str] | None:
    return _match_timestamp(value, True)[0]


def _match_timestamp(value: object, rewrites: bool) -> tuple[re.Match[str] | None, str]:
    """Also returns the zone's name, as `rewrite_timestamp` does."""
    if not (text := normalize_text(make_raw_key(value))):
        return None, ""
    if (match := _DATE_PATTERN.fullmatch(text)) or not rewrites:
        return match, ""
    text, zone = rewrite_timestamp(text)
    match = _DATE_PATTERN.fullmatch(text)
    return match, zone if match else ""


def convert_numeric_date(value: object) -> str | None:
    """ISO text for 20240316, a spreadsheet serial date such as 45367, or a Unix timestamp."""
    text = make_raw_key(value).strip()
    if re.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\.0)?", text):
        return f"{text[:4]}-{text[4:6]}-{text[6:8]}"
    if re.fullmatch(r"[1-6]\d{4}(\.\d+)?", text):
        return str(datetime(1899, 12, 30) + timedelta(seconds=round(float(text) * 86400)))
    if unix := re.fullmatch(r"(\d{9,10})((?:\d{3}){0,3})(\.\d+)?", text):
        return str(_EPOCH + timedelta(seconds=float(f"{unix[1]}.{unix[2]}")))
    return None


def is_date(value: object) -> bool:
    """Codes such as 41-17-93 match the pattern but are not valid dates."""
    match = match_date(value)
    if not match or (match["first"] and max(int(match["first"]), int(match["second"])) > 31):
        return False
    return not np.isnan(_parse_datetime(match, True, 2000))


def detect_date_orders(matches: list[re.Match[str]]) -> dict[bool, str]:
    """By value of `day_first`, an example of a date that is valid only in that order."""
    examples = {}
    for match in matches:
        if match["first"] and (int(match["first"]) > 12) != (int(match["second"]) > 12):
            examples[int(match["first"]) > 12] = match["day"]
    return examples


def _is_ambiguous(match: re.Match[str]) -> bool:
    """Whether it is a date such as 01/02/2024. Dates with dots are interpreted as day-first."""
    if not match["first"] or match["mark"] == ".":
        return False
    first, second = int(match["first"]), int(match["second"])
    return first != second and max(first, second) <= 12


def has_offset(cells: Cells) -> bool:
    """Whether any cell has a UTC offset other than 0, or an unambiguous zone name."""
    return any(
        abs(_parse_offset(match)) > 0 or zone not in ("", "utc", *zone_names.AMBIGUOUS_ZONES)
        for match, zone in (_match_timestamp(cell, True) for cell in cells)
    )


def parse_dates(
    cells: Cells, name: str, day_first: bool | None, latest_year: int, rewrites: bool = True
) -> ParsedDates:
    """Without `rewrites`, the forms that need `rewrite_timestamp` are unparsable."""
    if isinstance(cells, list):
        return _parse_unique_dates(cells, name, day_first, latest_year, rewrites)
    unparsed, zones = np.zeros(len(cells), bool), np.full(len(cells), "", object)
    if cells.dtype.kind == "M":
        return ParsedDates(*_split_timestamps(cells), unparsed, zones)
    clock_times, offsets = np.full((2, len(cells)), np.nan)
    # Timestamps seldom repeat, so parsing each distinct cell would mean parsing every row.
    if len(cells) > _MIN_VECTORIZED_ROWS and isinstance(cells.dtype, pd.StringDtype):
        clock_times, offsets, zones = _parse_iso_timestamps(cells, rewrites)
    elif len(cells) > _MIN_VECTORIZED_ROWS and cells.dtype.kind in "fiu":
        clock_times = _parse_numeric_timestamps(cells.to_numpy(float, na_value=np.nan), rewrites)
    pending = np.isnan(clock_times)
    pending_cells = cells if pending.all() else cells[pending]
    rest = _parse_unique_dates(pending_cells, name, day_first, latest_year, rewrites)
    clock_times[pending], offsets[pending], unparsed[pending], zones[pending] = rest
    return ParsedDates(clock_times, offsets, unparsed, zones)


def _parse_iso_timestamps(cells: pd.Series, rewrites: bool) -> tuple[Array, Array, Array]:
    """The clock times, offsets and zones. A cell of another form has the clock time NaN."""
    clock_times, offsets = np.full((2, len(cells)), np.nan)
    zones, suffix = np.full(len(cells), "", object), _ZONE
    if rewrites:
        suffix = f"(?:{_ZONE}|{_ZONE_NAME})"
        if cells.iloc[:_MIN_VECTORIZED_ROWS].str.match(_COMPACT_DIGITS, na=False).any():
            cells = cells.str.replace(f"^{_COMPACT_DIGITS}", r"\1-\2-\3 \4:\5:\6", regex=True)
    is_iso = cells.str.fullmatch(f"{_ISO_TIMESTAMP}{suffix}?", na=False).to_numpy(bool)
    iso_cells = cells[is_iso]
    local = iso_cells.str.replace(f"{suffix}$", "", regex=True)
    parsed = pd.to_datetime(local, format="ISO8601", errors="coerce", cache=False)
    clock_times[is_iso] = _split_timestamps(parsed)[0]
    if not local.equals(iso_cells):
        indices, suffixes = deduplicate_cells(iso_cells.str.replace(_ISO_TIMESTAMP, "", regex=True))
        matches, names = zip(
            *(_match_timestamp(f"{_EPOCH}{s}", True) for s in suffixes), strict=True
        )
        clock_times[is_iso] += np.take([0 if match else np.nan for match in matches], indices)
        offsets[is_iso] = np.take(list(map(_parse_offset, matches)), indices)
        zones[is_iso] = np.array(names, object)[indices]
        _set_named_offsets(offsets, clock_times, zones, names)
    return clock_times, offsets, zones


def _parse_numeric_timestamps(numbers: Array, rewrites: bool) -> Array:
    """The clock times of Unix times and compact timestamps; NaN for other numbers."""
    clock_times = np.full(len(numbers), np.nan)
    for per_second in (1, 1e3):  # Unix times of 9 or 10 digits, in seconds or milliseconds.
        is_unix = (numbers / per_second >= 1e8) & (numbers / per_second < 1e10)
        clock_times[is_unix] = np.floor(numbers[is_unix]) / per_second / 86400
    for (low, high), factor in zip(_COMPACT_RANGES, (100, 1), strict=True):
        if rewrites and (is_compact := (numbers >= low) & (numbers < high)).any():
            digits = (numbers[is_compact] * factor).astype(np.int64).astype(str)
            clock_times[is_compact] = _parse_iso_timestamps(
                pd.Series(digits, dtype="string"), True
            )[0]
    return clock_times


def _set_named_offsets(
    offsets: Array, clock_times: Array, zones: Array, names: Iterable[str]
) -> None:
    for name in filter(None, set(names)):
        is_named = zones == name
        offsets[is_named] = zone_names.compute_offsets(name, clock_times[is_named])


def _split_timestamps(timestamps: pd.Series) -> tuple[Array, Array]:
    """The clock times and the offsets, as in `ParsedDates`."""
    if isinstance(timestamps.dtype, pd.ArrowDtype):
        zone = getattr(timestamps.dtype.pyarrow_dtype, "tz", None)
        timestamps = timestamps.astype(pd.DatetimeTZDtype("us", zone) if zone else "datetime64[us]")
    local, offsets = timestamps.dt.tz_localize(None), np.full(len(timestamps), np.nan)
    if timestamps.dt.tz is not None:
        offsets = (local - timestamps.dt.tz_convert(None)).dt.total_seconds().to_numpy(float)
    elapsed = local - pd.Timestamp(_EPOCH).as_unit("s")
    return elapsed.dt.total_seconds().to_numpy(float) / 86400, offsets


def _parse_unique_dates(
    cells: Cells, name: str, day_first: bool | None, latest_year: int, rewrites: bool
) -> ParsedDates:
    def match_cell(value: object) -> tuple[re.Match[str] | None, str]:
        match, zone = _match_timestamp(value, rewrites)  # 202406211307 is also a Unix time.
        text = None if match else convert_numeric_date(value)
        return (_DATE_PATTERN.fullmatch(text), "") if text else (match, zone)

    indices, values = deduplicate_cells(cells)
    matches, names = zip(*map(match_cell, values), strict=True)
    day_first = _resolve_day_first(name, [match for match in matches if match], day_first)
    days = np.array([_parse_datetime(m, day_first, latest_year) if m else np.nan for m in matches])
    offsets, unparsed = np.array(list(map(_parse_offset, matches))), np.isnan(days)
    _set_named_offsets(offsets, days, zones := np.array(names, object), names)
    for index in np.flatnonzero(unparsed):
        unparsed[index] = not is_missing_code(values[index])
    return ParsedDates(days[indices], offsets[indices], unparsed[indices], zones[indices])


def _parse_offset(match: re.Match[str] | None) -> float:
    if not match or not match["zone"]:
        return np.nan
    hours = match["offset_hours"] or "+00"
    return 3600.0 * int(hours) + 60 * int(hours[0] + (match["offset_minutes"] or "0"))


def _resolve_day_first(name: str, matches: list[re.Match[str]], day_first: bool | None) -> bool:
    examples, ambiguous = detect_date_orders(matches), filter(_is_ambiguous, matches)
    if day_first is not None and (example := examples.get(not day_first)):
        part = "day" if day_first else "month"
        problem = f"had the {part} first in training, but now holds {example!r}"
    elif len(examples) == 2:
        problem = f"mixes day-first and month-first dates ({examples[True]!r}, {examples[False]!r})"
    elif day_first is None and not examples and (match := next(ambiguous, None)):
        problem = f"holds {match['day']!r}, and no cell shows whether the day or the month is first"
    else:
        return next(iter(examples), True) if day_first is None else day_first
    raise ValueError(f"Column {name!r} {problem}. Write its dates as YYYY-MM-DD.")


def _parse_datetime(match: re.Match[str], day_first: bool, latest_year: int) -> float:
    day = _parse_date(match["day"], bool(match["first"]) and day_first, latest_year)
    if not match["hour"]:
        return day
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] == "pm")
    return day + (3600 * hour + 60 * int(match["minute"]) + float(match["seconds"] or 0)) / 86400


@lru_cache(maxsize=_DATE_CACHE_SIZE)
def _parse_date(text: str, day_first: bool, latest_year: int) -> float:
    try:
        day = parser.parse(text, default=_EPOCH, dayfirst=day_first)
        if not re.search(r"\d{4}", text):
            # A two-digit year is the last such year up to `latest_year`.
            day = day.replace(year=latest_year - (latest_year - day.year) % 100)
    except (ValueError, OverflowError):
        return np.nan
    return (day - _EPOCH).days
