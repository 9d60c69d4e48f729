"""The UTC offsets that time zone abbreviations and IANA names stand for."""

import zoneinfo
from functools import cache

from ..arrays import Array
from .time_zones import convert_to_instants

# The abbreviations of the IANA database and of Java, by their offset in hours.
_NAMES_BY_OFFSET = {
    -10: "hst",
    -9: "akst hdt",
    -8: "pst akdt",
    -7: "mst pdt",
    -6: "mdt",
    -5: "est cot pet",
    -4: "edt clt",
    -3.5: "nst",
    -3: "brt art clst",
    -2.5: "ndt",
    0: "utc ut gmt wet",
    1: "cet met mez bst west wat",
    2: "cest mest mesz eet sast cat",
    3: "eest msk eat trt",
    5: "pkt",
    5.75: "npt",
    7: "wib ict",
    8: "hkt sgt myt pht awst wita",
    9: "jst kst wit",
    9.5: "acst",
    10: "aest",
    10.5: "acdt",
    11: "aedt",
    12: "nzst",
    13: "nzdt",
}
# The abbreviations that several large regions use, and the summer times that go with them. Each
# has its zones and their offsets in hours, the commonest meaning first.
AMBIGUOUS_ZONES: dict[str, dict[str, float]] = {
    "cst": {"America/Chicago": -6, "America/Regina": -6, "Asia/Shanghai": 8},
    "cdt": {"America/Chicago": -5},
    "ist": {"Asia/Kolkata": 5.5, "Europe/Dublin": 1, "Asia/Jerusalem": 2},
    "idt": {"Asia/Jerusalem": 3},
    "ast": {"America/Halifax": -4, "America/Puerto_Rico": -4, "Asia/Riyadh": 3},
    "adt": {"America/Halifax": -3},
}
_OFFSET_HOURS = {name: hours for hours, names in _NAMES_BY_OFFSET.items() for name in names.split()}
_OFFSET_HOURS |= {name: next(iter(zones.values())) for name, zones in AMBIGUOUS_ZONES.items()}


@cache
def _get_iana_names() -> dict[str, str]:
    return {name.casefold(): name for name in zoneinfo.available_timezones()}


def is_zone_name(name: str) -> bool:
    """`name` must be case-folded."""
    return name in _OFFSET_HOURS or ("/" in name and name in _get_iana_names())


def compute_offsets(name: str, clock_times: Array) -> Array | float:
    """In seconds. `name` must satisfy `is_zone_name`."""
    if name in _OFFSET_HOURS:
        return 3600.0 * _OFFSET_HOURS[name]
    instants = convert_to_instants(clock_times, clock_times * float("nan"), _get_iana_names()[name])
    return ((clock_times - instants) * 86_400).round()
