"""Parsing cells as numbers or category levels, identically for raw text and inferred dtypes."""

import math
import re
import unicodedata
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ..arrays import Array

# A column's raw values. A single row uses lists of `SCALAR_TYPES`, to avoid the overhead of pandas.
Cells: TypeAlias = "pd.Series | list[Any]"
SCALAR_TYPES = str, int, float, type(None)

# Includes every token that pandas.read_csv parses as NaN, so both readers agree.
MISSING_TOKENS = frozenset(
    {"", "?", "-", "--", ".", "na", "n/a", "n.a.", "n.a"}
    | {"nan", "-nan", "null", "none", "<na>", "nat"}
    | {"\\n", "#n/a", "#na", "#n/a n/a", "1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan"}
    | {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
# Missing among numbers and dates, but distinct levels of a category: the codes of Stata and SAS
# (.a, ._), Minitab (*), R (NA_real_) and SPSS, statistical tables (.., :) and spreadsheet errors.
_MISSING_CODE = re.compile(
    r"\.[a-z_]|\.{2,3}|[*:_\u2013\u2014]|na_[a-z]+_|\$?sysmis|#+|#\D\S*[!?]|#nv|err:\d+"
)
MAX_MAGNITUDE = 1e30  # Numbers and infinities are clipped to this, which is finite in float32.

_NUMERIC_TYPES = int, float, np.number, np.bool_
_INFINITIES = [sign + text for sign in ("", "+", "-") for text in ("inf", "infinity")]
_NUMERIC_LITERALS = {"true": 1.0, "false": 0.0} | {text: float(text) for text in _INFINITIES}
_CURRENCY = r"(?:(?:us|r|a|c)?\$|[€£¥₹₩₽₺₪]|usd|eur|gbp|chf|jpy|inr|cad|aud|kr\.?|zł)"
# With a currency, a percent sign, thousands separators or an accounting-style minus: ($1,200), 5-.
_FORMATTED_NUMBER = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+]?) ?{_CURRENCY}? ?(?P<inner>[-+(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<power>e[-+]?\d+)?"
    rf" ?(?:{_CURRENCY}|(?P<percent>%))?(?P<close>[-)])?"
)
_DIGITS_BY_DECIMAL_MARK = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(,\d\d)*([,' ]\d{3})+)(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?"),
}
_CLOCK_TIME = re.compile(
    r"(?:(?P<days>-?\d+) days?,? ?\+?)?"
    r"(?:(?P<hours>\d+):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)?)?"
)
_DURATION = re.compile(
    r"(?:p(?=t?\d))?(?:(\d+) ?d)? ?t?(?:(\d+) ?h)? ?(?:(\d+) ?m(?:in)?)? ?(?:(\d+(?:\.\d+)?) ?s)?"
)
_INEQUALITY = re.compile(r"(?P<side>[<>≤≥])(?P<equal>=?) ?(?P<limit>[^<>≤≥]+)")
_LIMIT_DIGITS = 12  # Significant digits kept of an inequality's limit, to drop float error.
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")


def normalize_text(value: object) -> str:
    """NFKC-normalized, case-folded text with its whitespace collapsed."""
    return " ".join(unicodedata.normalize("NFKC", str(value)).casefold().split())


def parse_by_decimal_mark(text: str) -> dict[str, float]:
    """The value of normalized text under each decimal mark with which it is a valid number."""
    match = _FORMATTED_NUMBER.fullmatch(text.replace("\u2212", "-").replace("\u2019", "'"))
    if not match:
        return {}
    signs = match["sign"] + match["inner"] + (match["close"] or "")
    sign = -1 if "-" in signs or ")" in signs else 1
    values = {}
    for mark, pattern in _DIGITS_BY_DECIMAL_MARK.items():
        if pattern.fullmatch(match["digits"]):
            digits = re.sub(rf"[^\d{mark}]", "", match["digits"]).replace(",", ".")
            value = sign * float(digits + (match["power"] or ""))
            values[mark] = value / 100 if match["percent"] else value
    return values


def parse_number(value: object, decimal: str) -> float | None:
    """NaN for a missing cell, None for a non-numeric one. `decimal` disambiguates 1,234."""
    if isinstance(value, _NUMERIC_TYPES):
        return float(value)
    text = normalize_text(value)
    if decimal == "." and _PLAIN_NUMBER.fullmatch(text):
        return float(text)
    if text in MISSING_TOKENS:
        return math.nan
    if values := parse_by_decimal_mark(text):
        return values.get(decimal, next(iter(values.values())))
    if clock := _CLOCK_TIME.fullmatch(text):
        return _convert_to_hours(clock)
    # A single component, as in 5m, could be meters or millions.
    duration = _DURATION.fullmatch(text)
    if duration and (text[0] == "p" or duration.groups().count(None) < 3):
        return _convert_to_hours(duration)
    if bound := _INEQUALITY.fullmatch(text):
        return _parse_censored_value(bound, decimal)
    return math.nan if _MISSING_CODE.fullmatch(text) else _NUMERIC_LITERALS.get(text)


def is_missing_code(value: object) -> bool:
    """Whether `value` stands for a missing number or date."""
    text = normalize_text(value)
    return text in MISSING_TOKENS or bool(_MISSING_CODE.fullmatch(text))


def _convert_to_hours(clock: re.Match[str]) -> float:
    """A time of day or a duration, in hours."""
    days, hours, minutes, seconds = (float(part or 0) for part in clock.groups()[:4])
    if am_pm := clock.groupdict().get("half"):
        hours = hours % 12 + 12 * (am_pm == "pm")
    return 24 * days + hours + minutes / 60 + seconds / 3600


def _parse_censored_value(bound: re.Match[str], decimal: str) -> float | None:
    """`<10` is 9.5 and `>0.5` is 0.55: half a unit of the last digit beyond the limit."""
    limit = parse_number(bound["limit"], decimal)
    if limit is None or bound["equal"] or bound["side"] in "≤≥":
        return limit
    text = np.format_float_positional(limit, _LIMIT_DIGITS, fractional=False)
    decimals = len(text.partition(".")[2])
    return limit + (0.5 if bound["side"] == ">" else -0.5) / 10**decimals


def make_raw_key(value: object) -> str:
    """A cell's raw text. The float 1.0 gives `1`, since a CSV reader may have cast it."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def make_canonical_key(value: object) -> str:
    """One key for `01`, `1` and `1.0`, and one for ` Yes` and `yes.`."""
    text = normalize_text(value)
    if text.isascii() and text.isdigit():
        return text.lstrip("0") or "0"
    if text in _NUMERIC_LITERALS or _PLAIN_NUMBER.fullmatch(text):
        number = _NUMERIC_LITERALS[text] if text in _NUMERIC_LITERALS else float(text)
        return str(int(number)) if number.is_integer() else repr(number)
    return text.removesuffix(".")


def make_level_key(value: object) -> str:
    """`make_canonical_key`, with '' for every missing-value token."""
    key = make_canonical_key(value)
    return "" if key in MISSING_TOKENS else key


def deduplicate_cells(cells: Cells) -> tuple[Array, list[Any]]:
    """Like `pd.factorize`, to parse each value once. NaN maps to a last extra value, ''."""
    if isinstance(cells, list):
        return np.arange(len(cells)), ["" if c is None or c != c else c for c in cells] + [""]
    try:
        indices, values = pd.factorize(cells)
    except (TypeError, NotImplementedError):  # Lists and dicts cannot be hashed.
        indices, values = pd.factorize(cells.map(str, na_action="ignore"))
    return np.where(indices < 0, len(values), indices), [*values.tolist(), ""]


def strip_unit(text: str, unit: str) -> str:
    return text.removesuffix(unit).removeprefix(unit).strip()


def parse_numbers(cells: Cells, decimal: str, unit: str = "") -> tuple[Array, Array]:
    """A column's values, and a mask of the cells that are neither numeric nor missing."""
    if not isinstance(cells, list):
        if cells.dtype.kind == "m":
            cells = cells.dt.total_seconds() / (86400 if "day" in unit else 3600)
        if cells.dtype.kind in "fiub":
            return cells.to_numpy(float, na_value=np.nan), np.zeros(len(cells), bool)
    indices, values = deduplicate_cells(cells)
    if unit:
        values = [
            value if isinstance(value, _NUMERIC_TYPES) else strip_unit(normalize_text(value), unit)
            for value in values
        ]
    parsed = [parse_number(value, decimal) for value in values]
    unparsed = np.array([value is None for value in parsed])
    return np.array(parsed, float)[indices], unparsed[indices]
