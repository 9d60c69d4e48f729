"""Infers a column's type (number, category, date, text or id), and fits its parser."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from autoimb.diagnostics import Diagnostic, Parameter, Sensitive
from autoimb.errors import InputError
from autoimb.inference import name_hints
from autoimb.inference.columns import vocabulary
from autoimb.inference.columns.levels import fit_category
from autoimb.inference.columns.zone_detection import infer_zone
from autoimb.inference.entities import id_formats
from autoimb.inference.variants import Covariates, ValueVariants
from autoimb.io.decimal_mark import count_decimal_marks
from autoimb.io.table import Table
from autoimb.limits import MAX_CODE_VALUES
from autoimb.options import Options
from autoimb.runtime import input_checks
from autoimb.runtime.arrays import Array
from autoimb.runtime.decision.costs import ErrorCost
from autoimb.runtime.parsing import cells, columns, dates
from autoimb.runtime.parsing.columns import Column, DateColumn, NumericColumn, TextColumn
from autoimb.runtime.parsing.ngrams import NgramCounts
from autoimb.runtime.parsing.timestamp_formats import COMPACT_TIMESTAMP

_NUMERIC_KINDS = "fiubm"  # NumPy's dtype kinds of floats, integers, booleans and durations.
_MIN_NEW_LEVEL_SHARE = 0.03  # With this share of singleton rows, levels also get n-gram features.
_MAX_SAMPLE_CELLS = 2000  # Caps the cells from which a column's type is inferred.
_UNIX_SECONDS_RANGE = 9e8, 2.2e9  # From 1998 to 2039.
_MIN_COMPACT_TIMESTAMP = 19e10  # The year 1900, as YYYYMMDDhhmm.
_TYPO_SHARE = 0.01  # Unparsed cells below this share of the rows are always treated as typos.
_MAX_TOLERATED_TOKENS = 3  # A numeric column may have this many distinct non-numeric tokens.
# More tokens are tolerated within three limits: their row share, their count, and the distinct
# parsed values per token.
_MAX_UNPARSED_SHARE, _MAX_UNPARSED_TOKENS, _VALUES_PER_TOKEN = 0.2, 20, 5
_MAX_LABEL_VALUES = 15  # This few distinct values may be labels, even if they contain numbers.
_CELLS_PER_TYPO = 100  # With its unit removed, one cell in this many may fail to parse.
_MIN_TEXT_WORDS = 4  # Mean words per cell of free text.
_MAX_PHRASE_LEVELS = 50  # This few distinct phrases are a category, not free text.
_MIN_ID_VALUES = 20  # Fewer values may all differ by chance.
_MIN_ID_FILLED_SHARE = 0.9  # A numeric id is present in nearly every row.
_MIN_SINGLETON_SHARE = 0.95  # Share of a string id's rows whose value occurs once.
_MIN_UNIQUE_SHARE = 0.98  # Values count as unique if this share of them are distinct.
_PRECHECK_ROWS = 100  # A non-integer in this many leading rows rules out an id cheaply.
_ROW_NUMBER_SPAN = 1.1  # A row number's range is under this many times the row count.
# n random integers collide about n**2 / (2 * range) times. Unique ones are an id if n**2 / range
# exceeds `_MIN_COLLISIONS` and they fill over `_MIN_DENSITY` of their range.
_MIN_COLLISIONS, _MIN_DENSITY = 40, 0.25
_MAX_DATE_SAMPLE_CELLS = 20_000  # Caps the distinct cells from which a date format is inferred.
_MAX_YEARS_AHEAD = 10  # A two-digit year up to this far ahead may be a due date.
_RECENT_YEAR_OFFSET = 70  # A two-digit year this far ahead, modulo 100, is in the recent past.
_MAX_DISTINCT_YEARS = 20  # A date part with more values than this, all in 1 to 31, may be the day.
_DATE_TYPE = "date", Diagnostic("date_values", "its cells are dates")
_LABEL_TYPE = "category", Diagnostic("repeated_labels", "its cells are labels that repeat")
_NUMBER_TYPE = "number", Diagnostic("numeric_values", "its cells are numbers")


class FittedColumn(NamedTuple):
    column: Column
    features: Array
    ngram_counts: NgramCounts | None
    diagnostics: list[Diagnostic]


def is_categorical(values: pd.Series) -> bool:
    stored = getattr(values.dtype, "pyarrow_dtype", None)
    return isinstance(values.dtype, pd.CategoricalDtype) or isinstance(stored, pa.DictionaryType)


def resolve_type(table: Table, name: str, options: Options) -> str:
    """The declared type, or else the inferred one."""
    return options.types.get(name) or infer_type(table.frame[name], table.decimal)[0]


def infer_type(values: pd.Series, decimal: str) -> tuple[str, Diagnostic]:
    """The type and the reason for it. Ids are detected separately, by `find_id_reason`."""
    name, kind = str(values.name), values.dtype.kind
    if kind == "M" or (kind in "fiu" and _is_numeric_date(values)):
        return _DATE_TYPE
    if kind in "fiuO" and _has_compact_timestamps(values):
        return _DATE_TYPE
    if kind in "iuO" and _has_float_collisions(values):
        return "category", Diagnostic("long_codes", "its cells are codes too long to be numbers")
    is_phone_name = name_hints.is_phone_name(name)
    if is_phone_name and id_formats.is_personal_data(name, _sample_distinct(values)[0]):
        return "category", Diagnostic("phone_numbers", "its cells are phone numbers")
    return _NUMBER_TYPE if kind in _NUMERIC_KINDS else _infer_string_type(values, decimal)


def _infer_string_type(values: pd.Series, decimal: str) -> tuple[str, Diagnostic]:
    sample, counts = _sample_distinct(values)
    if not sample:
        return "number", Diagnostic("empty_column", "empty")
    # Missing-value codes such as .a occur in every type of column, so they are no evidence.
    if not (is_value := ~np.array(list(map(cells.is_missing_code, sample)))).any():
        return _LABEL_TYPE
    sample, counts = list(compress(sample, is_value)), counts[is_value]
    is_number = np.array([cells.parse_number(cell, decimal) is not None for cell in sample])
    # A code such as V57 among diagnoses such as 428 recurs, and a typo does not.
    recurring = map(str, compress(sample, ~is_number & (counts > 2)))
    code_count = sum(bool(re.fullmatch(r"[A-Za-z]+\d[\w.]*", cell)) for cell in recurring)
    if code_count > _MAX_TOLERATED_TOKENS and is_number.any():
        return "category", Diagnostic("letter_codes", "its cells are codes, some with letters")
    if id_formats.has_hexadecimal_codes(sample):
        return "category", Diagnostic("hexadecimal_codes", "its cells are hexadecimal codes")
    categorical = is_categorical(values)
    if not categorical and (_is_mostly_parsable(is_number, counts) or _find_unit(sample, decimal)):
        return _NUMBER_TYPE
    if _is_mostly_parsable(np.array(list(map(_is_formatted_date, sample))), counts):
        return _DATE_TYPE
    mean_words = np.mean(list(map(vocabulary.count_words, sample)))
    seldom_repeats = len(sample) > _MAX_PHRASE_LEVELS and np.median(counts) <= 2
    if mean_words >= _MIN_TEXT_WORDS and seldom_repeats:
        message = t"its cells have about {mean_words:.0f} words, and seldom repeat"
        return "text", Diagnostic("long_text", message)
    if _is_mostly_unique(values, counts) and vocabulary.is_natural_language(sample):
        return "text", Diagnostic("short_text", "its cells are short phrases that seldom repeat")
    if categorical:
        return "category", Diagnostic("categorical_dtype", "its dtype is categorical")
    return _LABEL_TYPE


def _is_formatted_date(cell: Any) -> bool:
    return dates.is_date(cell) and not COMPACT_TIMESTAMP.fullmatch(cells.normalize_text(cell))


def _has_compact_timestamps(values: pd.Series) -> bool:
    """Whether the cells are such as 20240621130758, rather than ids that begin with a date."""
    if values.dtype.kind != "O" and not (values > _MIN_COMPACT_TIMESTAMP).any():
        return False
    head = values.dropna().iloc[:_PRECHECK_ROWS].tolist()
    if not any(COMPACT_TIMESTAMP.fullmatch(cells.make_raw_key(c).strip().lower()) for c in head):
        return False
    sample, counts = _sample_distinct(values)
    texts = [cells.make_raw_key(cell).strip().lower() for cell in sample]
    # Exports write a time of all zeros for none.
    is_value = np.array([bool(t.strip("0")) and not cells.is_missing_code(t) for t in texts])
    is_date = np.array(list(map(dates.is_date, texts)))
    is_stray = np.array([not any(map(str.isdigit, text)) for text in texts])
    if counts[is_value & ~is_date & ~is_stray].sum() > _TYPO_SHARE * counts.sum():
        return False
    matches = list(filter(None, map(COMPACT_TIMESTAMP.fullmatch, texts)))
    # A day's first few serial numbers are valid times too, but all just after midnight.
    is_serial = all(m[4] == "00" for m in matches) and len({m.groups()[4:] for m in matches}) > 1
    has_id_name = name_hints.is_id_name(str(values.name))
    return _is_mostly_parsable(is_date[is_value], counts[is_value]) and not (
        is_serial or has_id_name
    )


def _sample_distinct(values: pd.Series) -> tuple[list[Any], Array]:
    """A random sample of the distinct non-missing cells, and their row counts."""
    indices, distinct = cells.deduplicate_cells(values)
    sampled_indices = np.random.default_rng(0).permutation(len(distinct))[:_MAX_SAMPLE_CELLS]
    sample = [i for i in sampled_indices if cells.make_level_key(distinct[i])]
    return [distinct[i] for i in sample], np.bincount(indices, minlength=len(distinct))[sample]


def _is_mostly_parsable(is_parsed: Array, counts: Array) -> bool:
    """Whether all but typos parse, or many values do beside a few tokens such as `unknown`."""
    unparsed_share = (counts / counts.sum())[~is_parsed].sum()
    max_tokens = min(_MAX_UNPARSED_TOKENS, is_parsed.sum() / _VALUES_PER_TOKEN)
    limit = max(_MAX_TOLERATED_TOKENS, max_tokens if unparsed_share < _MAX_UNPARSED_SHARE else 0)
    has_few_tokens = (~is_parsed).sum() <= limit and is_parsed.sum() > _MAX_LABEL_VALUES
    return bool(unparsed_share < _TYPO_SHARE or has_few_tokens)


def _is_mostly_unique(values: pd.Series, sample_counts: Array) -> bool:
    return bool(
        len(sample_counts) >= _MIN_ID_VALUES
        and np.count_nonzero(sample_counts == 1) > _MIN_SINGLETON_SHARE * sample_counts.sum()
        and values.nunique() > len(values) / 2
    )


def _has_float_collisions(values: pd.Series) -> bool:
    """Whether distinct long integers would become equal as float64."""
    head = values.iloc[:_MAX_SAMPLE_CELLS].dropna()
    if not (len(head) and re.fullmatch(r"\d{16,}", str(head.iloc[0]))):
        return False
    return len(np.unique(cells.parse_numbers(head, ".")[0])) < _MIN_UNIQUE_SHARE * head.nunique()


def _is_numeric_date(values: pd.Series) -> bool:
    """Numbers such as 20240316, or spreadsheet serial dates in a column named as a date."""
    numbers = cells.parse_numbers(values, ".")[0]
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    tokens = name_hints.tokenize_name(str(values.name))
    has_date_name = "date" in tokens and "to" not in tokens[1:]  # Excludes sales_to_date.
    # YYYYMMDD from 1900 to 2099, or serial dates from 1927 to 2091.
    if not (19e6 < low <= high < 21e6 or (has_date_name and low >= 1e4 and high < 7e4)):
        return False
    distinct = np.unique(numbers[~np.isnan(numbers)])[:_MAX_SAMPLE_CELLS]
    return all(map(dates.convert_numeric_date, [*distinct, high]))


def has_numeric_codes(values: pd.Series, covariates: Covariates) -> bool:
    """Whether spellings of one number, such as 1.1 and 1.10, differ in the covariates."""
    if values.dtype.kind != "O" or len(cells.deduplicate_cells(values)[1]) > MAX_CODE_VALUES:
        return False
    variants = ValueVariants(values)
    keys = [cells.make_level_key(value) or f"NA {i}" for i, value in enumerate(variants.values)]
    return variants.has_distinct_variants(keys, covariates)


def contains_words(values: pd.Series) -> bool:
    return values.dtype.kind == "O" and vocabulary.is_natural_language(_sample_distinct(values)[0])


def find_id_reason(values: pd.Series, type_: str, decimal: str) -> Diagnostic | None:
    """The evidence that a column of inferred `type_` is a row id, if there is any."""
    if type_ == "category" and _is_mostly_unique(values, _sample_distinct(values)[1]):
        return Diagnostic("unique_id", "an id: a different value in every row")
    if type_ != "number" or values.dtype.kind in "mb":
        return None
    if (cells.parse_numbers(values.iloc[:_PRECHECK_ROWS], decimal)[0] % 1 > 0).any():
        return None
    known = cells.parse_numbers(values, decimal)[0]
    known = known[np.isfinite(known)]
    has_few_values = len(known) < max(_MIN_ID_VALUES, _MIN_ID_FILLED_SHARE * len(values))
    # Distinct cells are counted instead of floats, in which long ids collide.
    if has_few_values or (known % 1).any() or values.nunique() < _MIN_UNIQUE_SHARE * len(known):
        return None
    name, span = str(values.name), np.ptp(known)
    # Measurements this dense would repeat by chance (birthday problem); timestamps would not.
    is_row_number = span < _ROW_NUMBER_SPAN * len(values)
    min_collisions = max(_MIN_COLLISIONS, _MIN_DENSITY * len(known))
    is_dense = is_row_number or len(known) ** 2 > span * min_collisions
    low, high = _UNIX_SECONDS_RANGE
    has_time_name = name_hints.has_token(name, name_hints.TIME_TOKENS)
    is_timestamp = low < known.min() < high and (not is_row_number or has_time_name)
    # A column named key or index may be a measurement, unless all values have one length.
    is_ambiguous = name_hints.AMBIGUOUS_TOKENS.intersection(name_hints.tokenize_name(name)[-1:])
    has_one_length = len(f"{known.min():.0f}") == len(f"{known.max():.0f}")
    if name_hints.is_id_name(name) and (is_dense or has_one_length or not is_ambiguous):
        return Diagnostic("named_id", "an id: unique integers in a column named as an id")
    is_id = is_dense and not is_timestamp
    return Diagnostic("row_number", "an id or a row number") if is_id else None


def fit_column(
    values: pd.Series,
    type_: str,
    decimal: str,
    covariates: Covariates | None = None,
    for_scorecard: bool = False,
) -> FittedColumn:
    """Spelling variants are tested on `covariates`. Without any, `type_` counts as declared.

    A declared category stores the names of its recurring levels, and `for_scorecard` only those.
    """
    name = str(values.name)
    column: Column
    diagnostics: list[Diagnostic] = []
    if type_ == "date":
        column, features, is_unparsed = _fit_date_column(values)
    else:
        if type_ == "number":
            column = fit_numeric_column(values, decimal)
        elif type_ in ("text", "codes"):
            indices, distinct = cells.deduplicate_cells(values)
            fit = vocabulary.fit_vocabulary if type_ == "text" else vocabulary.fit_code_vocabulary
            column = TextColumn(name, fit(distinct, indices))
        else:
            tested_on = None if is_categorical(values) else covariates
            stores_names = for_scorecard or not covariates
            column, diagnostics = fit_category(values, tested_on, type_ == "id", stores_names)
            if for_scorecard and any(column.levels):
                column = replace(column, hashed=column.hashed[:0])
            elif type_ == "category" and not stores_names and len(column.hashed):
                column = _attach_vocabulary(column, values)
        features, is_unparsed = column.parse_cells(values, decimal)
    if is_unparsed.any():
        examples = values[is_unparsed]
        if np.isnan(features[:, 0]).all():
            message = t"Column {name!r} has no {type_}s: it holds {examples.iloc[0]!r}."
            raise InputError("unparsed_column", message, column=name)
        diagnostics = [describe_unparsed(name, len(examples), examples)]
    return FittedColumn(column, features, columns.count_column_ngrams(column, values), diagnostics)


def describe_unparsed(
    name: str, count: int, examples: pd.Series, costs: Sequence[ErrorCost] = ()
) -> Diagnostic:
    """The runtime's warning, whose quoted cell is omitted from stored outputs."""
    warning = input_checks.describe_unparsed(name, count, examples, costs)
    redacted = input_checks.describe_unparsed(name, count, examples, costs, redact=True)
    return Diagnostic(warning.code, t"{Sensitive(warning.message, redacted.message)}", column=name)


def _attach_vocabulary(column: columns.CategoricalColumn, values: pd.Series) -> Column:
    """Encodes values such as product names both as levels and as text."""
    indices, distinct = cells.deduplicate_cells(values)
    singleton_count = np.count_nonzero(np.bincount(indices) == 1)
    if singleton_count < _MIN_NEW_LEVEL_SHARE * len(values) or not contains_words(values):
        return column
    return replace(column, vocabulary=vocabulary.fit_vocabulary(distinct, np.arange(len(distinct))))


def fit_numeric_column(values: pd.Series, decimal: str) -> NumericColumn:
    """Infers the unit, and a decimal mark that differs from the table's `decimal`."""
    if values.dtype.kind in _NUMERIC_KINDS:
        return NumericColumn(str(values.name))
    sample = _sample_distinct(values)[0]
    unit = _find_unit(sample, decimal)
    marks = count_decimal_marks([values.iloc[:_MAX_SAMPLE_CELLS].tolist() + sample], unit)
    mark = marks.find_most_frequent(False)
    return NumericColumn(str(values.name), unit, None if mark == decimal else mark)


def infer_unit(values: pd.Series, decimal: str) -> str:
    is_numeric = values.dtype.kind in _NUMERIC_KINDS
    return "" if is_numeric else _find_unit(_sample_distinct(values)[0], decimal)


def _find_unit(sample: list[Any], decimal: str) -> str:
    """The `kg` of cells such as `72.5 kg`, or '' if there is no unit."""
    if len(sample) <= _MAX_LABEL_VALUES:
        return ""
    texts = [cells.normalize_text(c) for c in sample if cells.parse_number(c, decimal) is None]
    if len(texts) < len(sample) / 2:
        return ""
    affixes = Counter(re.sub(r"[<>]?[-+]?\d([\d.,' ]*\d)?", "", cell, count=1) for cell in texts)
    unit = max(affixes, key=lambda affix: affixes[affix] * bool(affix))
    stripped = [cells.strip_unit(cell, unit) for cell in texts]
    if (
        sum(cells.parse_number(c, decimal) is None for c in stripped)
        > len(sample) / _CELLS_PER_TYPO
    ):
        return ""
    # Codes such as 000123-x or INV 4711 have no decimals, and a unit's letters follow the number.
    has_decimals = any(re.search(r"\d[.,]\d", cell) for cell in texts)
    is_word = unit[:1] == " " or (unit.isalpha() and len(set(map(len, stripped))) > 1)
    return unit if has_decimals or (is_word and texts[0].endswith(unit)) else ""


def _fit_date_column(values: pd.Series) -> tuple[DateColumn, Array, Array]:
    """The column, its features and the mask of unparsed cells, from one pass of the parser."""
    name = str(values.name)
    try:
        day_first, latest_year = _infer_date_format(values)
        parsed = dates.parse_dates(values, name, day_first, latest_year)
        column = infer_zone(DateColumn(name, day_first, latest_year), parsed, values.dtype)
        features = column.compute_features(parsed)
    except ValueError as error:
        hint = t"Or exclude it with {Parameter('drop', [name])}."
        raise InputError("ambiguous_dates", str(error), hint, name) from error
    max_timestamp = float(np.fmax.reduce(features[:, 0]))
    return replace(column, max_timestamp=max_timestamp), features, parsed.unparsed


def _infer_date_format(values: pd.Series) -> tuple[bool | None, int]:
    """`DateColumn.day_first` and `DateColumn.latest_year`."""
    year = date.today().year
    if values.dtype.kind in "fiuM":
        return None, year + 1
    distinct = cells.deduplicate_cells(values)[1]
    step = len(distinct) // _MAX_DATE_SAMPLE_CELLS + 1  # The head of a log may be all one day.
    matches = list(filter(None, map(dates.match_date, distinct[::step])))
    numeric = [match for match in matches if match["first"]]  # Such as 16/03/24.
    firsts, seconds = ({int(match[part]) for match in numeric} for part in ("first", "second"))
    lasts = {int(match["day"].rpartition(match["mark"])[2]) for match in numeric}
    # As in 24-03-16: the last part has the range of a day, and the first part does not.
    is_day_last = len(lasts) > _MAX_DISTINCT_YEARS and 1 <= min(lasts) <= max(lasts) <= 31
    if is_day_last and 12 < min(firsts) < 28:
        raise ValueError(
            f"Column {values.name!r} holds dates such as {numeric[0]['day']!r}, in which the year "
            "may come first. Write its dates as YYYY-MM-DD."
        )
    orders = list(dates.detect_date_orders(matches))
    if not orders and len(numeric) > 2 and (firsts == {1}) != (seconds == {1}):
        orders = [firsts == {1}]  # In monthly data, the part that is always 1 is the day.
    # Two-digit years may be due dates, unless some are far in the past, as birth dates are.
    days = [match["day"] for match in matches]
    years = [int(day[-2:]) for day in days if not (day[-4:].isdigit() or day[:4].isdigit())]
    has_old_years = any(_MAX_YEARS_AHEAD < (y - year) % 100 < _RECENT_YEAR_OFFSET for y in years)
    latest_year = year + (1 if has_old_years else _MAX_YEARS_AHEAD)
    return orders[0] if len(orders) == 1 else None, latest_year
