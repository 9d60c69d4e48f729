"""Rewriting the timestamps of logs and programming languages in a form that `dates` parses."""

import re

from .zone_names import is_zone_name

_DAY = r"((?:19|20)\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_HOUR_AND_MINUTE = r"([01]\d|2[0-3]):?([0-5]\d)"
# Seconds are required after a dash or underscore, since 20240621-0412 is more often a serial code.
COMPACT_TIMESTAMP = re.compile(
    rf"{_DAY}(?:[t ]|[-_](?=\d{{6}}))?{_HOUR_AND_MINUTE}"
    r"(?::?([0-5]\d)(?:[.,](\d+)|(\d{3}))?)?(?![\d:])"
)
# As in `Fri Jun 21 13:07:58 EDT 2024`.
_YEAR_LAST = re.compile(r"((?:[a-z]+ )?(?:[a-z]+ \d\d?|\d\d? [a-z]+)) (\d\d?:\d\d.*) (\d{4})")
_ZONE_NAME = re.compile(r"(?:(?<=[\dz])| )[(\[]?([a-z]{2,5}|[a-z]+/[\w/+-]+|(?<=\()[a-z ]+)[)\]]?$")
_PREFIXED_OFFSET = re.compile(r"(?:gmt|utc) ?([-+])(\d\d?):?(\d\d)?$")
_OFFSET = re.compile(r":\d\d(?:\.\d+)? ?(?:z|[-+]\d\d:?\d*)$")
_FRACTION_COMMA = re.compile(r"(:\d\d:\d\d),(?=\d)")


def rewrite_timestamp(text: str) -> tuple[str, str]:
    """Normalized `text` with no zone name, and that name; '' unless it determines the offset."""
    if compact := COMPACT_TIMESTAMP.match(text):
        year, month, day, hour, minute, second, *fractions = compact.groups("")
        time = f"{hour}:{minute}:{second or '00'}.{''.join(fractions) or 0}"
        text = f"{year}-{month}-{day} {time}{text[compact.end() :]}"
    elif year_last := _YEAR_LAST.fullmatch(text):
        text = year_last.expand(r"\1 \3 \2")
    if ":" not in text:
        return text, ""
    zone = _ZONE_NAME.search(text)
    stripped = _FRACTION_COMMA.sub(r"\1.", text[: zone.start()] if zone else text)
    stripped = _PREFIXED_OFFSET.sub(lambda m: f"{m[1]}{m[2]:0>2}{m[3] or '00'}", stripped)
    if not zone or _OFFSET.search(stripped):  # An explicit offset overrides the name.
        return stripped, ""
    return (stripped, zone[1]) if is_zone_name(zone[1]) else (text, "")
