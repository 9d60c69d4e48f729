"""Recognition of identifiers and personal data by the format of their values."""

import re
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from autoimb.inference import name_hints
from autoimb.runtime.arrays import Array
from autoimb.runtime.parsing import cells
from autoimb.runtime.parsing.keys import make_exact_key, make_folded_key

ID_SAMPLE_ROWS = 2000  # Caps the rows whose id format is counted.
_MAX_SAMPLE_VALUES = 500  # Caps the distinct values that are matched with the patterns.
_EMAIL = re.compile(r"[^@\s]{1,64}@[^@\s]{1,255}\.\w+")
_PHONE = re.compile(r"\+?(?:[ ./()-]{0,2}\d){7,15}")
_AMOUNT = re.compile(r"[-(]?(?:\d+(?:\.\d+)?|\d{1,3}(?:[ .]\d{3})+)[-)]?")
_RANGE = re.compile(r"[1-9]\d*[ /-]+\d+")
_IBAN = re.compile(r"[A-Z]{2}\d\d(?: ?[A-Z\d]){11,30}")
_FULL_NAME = re.compile(r"[^\W\d_]+(?:[ ,'.-]+[^\W\d_]+){1,2}")
_MIN_FULL_NAMES = 10  # Fewer title-case phrases are more likely labels, such as `Credit Card`.
_IP_ADDRESS = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}")
_PERSON_NAME = re.compile(r"[^\W\d_][^\W\d_'.-]*(?:[ ,'.-]+[^\W\d_]+){0,3}\.?")
# A prefix and a serial number, or a long code that mixes letters and digits.
_SERIAL = re.compile(r"[^\W\d_]{1,12}[-_ #]?\d+|(?=.*\d)(?=.*[a-zA-Z])[\w-]{6,}")
_OVERFLOWING_NUMBER = re.compile(r"\d+[eE]\d{3,}")
_MIN_CODE_DIGITS = 9  # Fixed-length integers with this many digits are not measurements.
_UNIX_TIME_MANTISSAS = 0.9, 2.2  # The leading digits of Unix timestamps from 1998 to 2039.
_MIN_UNIFORM_SHARE = 0.9  # Share of serial codes that must have one prefix or one length.
_MAX_ROUND_SHARE = 0.5  # Share of ids that may end in 0, as rounded amounts do.
_MAX_TIMESTAMP_SHARE = 0.9  # Share of ids that may lie in the range of Unix timestamps.


class IdFormats(NamedTuple):
    formats: list[str]  # The training set's, from `describe_format`.
    shares: list[float]  # Expected shares of missing ids, unknown formats and known formats.


def compute_id_formats(ids: pd.Series) -> IdFormats:
    formats = sample_id_formats(ids)
    counts = Counter(formats.tolist())
    missing = counts.pop("", 0) / len(formats)
    # Good-Turing estimate: new formats will be as frequent as those that occurred once.
    unknown = list(counts.values()).count(1) / len(formats)
    return IdFormats(sorted(counts), [missing, unknown, 1 - missing - unknown])


def sample_id_formats(ids: cells.Cells) -> Array:
    """The formats of a systematic sample of up to `ID_SAMPLE_ROWS` rows."""
    indices, values = cells.deduplicate_cells(ids[:: len(ids) // ID_SAMPLE_ROWS + 1])
    return np.array(list(map(describe_format, values)), object)[indices]


def describe_format(value: object) -> str:
    """The character classes of an id, with none of its letters or digits; '' if it is missing."""
    if not (key := make_folded_key(value)):
        return ""
    serial = re.fullmatch(r"(\D*)\d+(\D*)", key)
    if serial and len(affixes := serial[1] + serial[2]) < _MIN_CODE_DIGITS:
        return re.sub(r"\w", "a", affixes) + "9"
    return "".join(sorted(set(re.sub(r"\w", "w", key))))


def _sample_keys(values: Sequence[Any]) -> list[str]:
    return list(filter(None, map(make_exact_key, values[:: len(values) // _MAX_SAMPLE_VALUES + 1])))


def _is_majority_match(keys: list[str], *patterns: re.Pattern[str]) -> bool:
    return 2 * sum(any(pattern.fullmatch(key) for pattern in patterns) for key in keys) > len(keys)


def is_personal_data(name: str, values: Sequence[Any], includes_names: bool = True) -> bool:
    """Whether the distinct `values` are e-mail or IP addresses, phone numbers or person names."""
    keys = _sample_keys(values)
    if _is_majority_match(keys, _AMOUNT):
        are_integers = all(key.isdigit() for key in keys) and _is_majority_match(keys, _PHONE)
        return are_integers and (name_hints.is_phone_name(name) or _has_long_codes(keys))
    if _is_majority_match(keys, _RANGE) and not name_hints.is_phone_name(name):
        return False
    if _is_majority_match(keys, _EMAIL, _IP_ADDRESS, _IBAN, _PHONE):
        return True
    is_person = includes_names and name_hints.is_person_name(name)
    return is_person and _is_majority_match(keys, _PERSON_NAME)


def has_contact_details(values: Sequence[Any]) -> bool:
    """Whether any value contains an e-mail address, or is an IBAN or a phone number."""
    return any(
        _EMAIL.search(key) or _IBAN.fullmatch(key) or (key[0] == "+" and _PHONE.fullmatch(key))
        for key in _sample_keys(values)
    )


def has_full_names(name: str, values: Sequence[Any]) -> bool:
    """Whether the distinct `values` have the format of person names, as some city names do too."""
    keys = _sample_keys(values)
    count = sum(key.istitle() and bool(_FULL_NAME.fullmatch(key)) for key in keys)
    return count >= max(_MIN_FULL_NAMES, len(keys) / 2) and not name_hints.is_catalog_name(name)


def _has_long_codes(integers: list[str]) -> bool:
    lengths = set(map(len, integers))
    if len(lengths) > 1 or min(lengths) < _MIN_CODE_DIGITS:
        return False
    mantissas = np.array([int(key) / 10 ** (len(key) - 1) for key in integers])
    low, high = _UNIX_TIME_MANTISSAS
    is_timestamp = (min(lengths) % 3 == 1) & (low < mantissas) & (mantissas < high)
    round_share = np.mean([key.endswith("0") for key in integers])
    return bool(is_timestamp.mean() < _MAX_TIMESTAMP_SHARE and round_share < _MAX_ROUND_SHARE)


def has_long_integers(values: Sequence[Any]) -> bool:
    """Whether most are integers beyond float64 precision, other than amounts or timestamps."""
    keys = _sample_keys(values)
    long_keys = [key for key in keys if re.fullmatch(r"\d{17,20}", key)]
    if 2 * len(long_keys) <= len(keys):
        return False
    modal_length = np.bincount(list(map(len, long_keys))).argmax()
    return _has_long_codes([key for key in long_keys if len(key) == modal_length])


def has_serial_codes(values: Sequence[Any]) -> bool:
    """Whether nearly all are codes such as `P17`, `SN-00412` or UUIDs."""
    sample = _sample_keys(values)
    keys = [key for key in sample if _SERIAL.fullmatch(key)]
    # They share a prefix or a length, unlike model names such as `B-737` and `A320neo`.
    prefixes, lengths = Counter(key.rstrip(string.digits) for key in keys), Counter(map(len, keys))
    return max([0, *prefixes.values(), *lengths.values()]) >= _MIN_UNIFORM_SHARE * len(sample)


def has_hexadecimal_codes(values: Sequence[Any]) -> bool:
    """Whether most are codes such as 52e71934, which would overflow as numbers."""
    return _is_majority_match(_sample_keys(values), _OVERFLOWING_NUMBER)


def is_code_like(value: object) -> bool:
    """Whether normalizing `value` would lose information, as with `aB3x` and `52e71934`."""
    key = make_exact_key(value)
    is_plain_case = key.islower() or key.isupper() or key.istitle() or key == key.capitalize()
    is_mixed_case = key.lower() != key.upper() and not is_plain_case
    return bool(_OVERFLOWING_NUMBER.fullmatch(key)) or (is_mixed_case and key.isalnum())


def choose_id_matching(values: Sequence[Any]) -> str:
    """`folded` if case folding merges no distinct ids and most are not codes, or else `exact`."""
    keys = set(map(make_exact_key, values))
    if len(set(map(make_folded_key, keys))) < len(keys):
        return "exact"
    sample = _sample_keys(values)
    return "exact" if 2 * sum(map(is_code_like, sample)) > len(sample) else "folded"
