"""Infers a text table's decimal mark, and casts its plain numbers in Arrow."""

from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from autoimb import limits
from autoimb.diagnostics import Parameter
from autoimb.errors import InputError
from autoimb.io.decimal_mark import DECIMAL_MARK_PATTERN, MAX_CELLS_PER_COLUMN, count_decimal_marks
from autoimb.io.source import DataSource
from autoimb.runtime.parsing.cells import MISSING_TOKENS

_MISSING_VARIANTS = pa.array({case for t in MISSING_TOKENS for case in (t, t.upper(), t.title())})
_HEAD_ROWS = 2000  # The leading rows from which a column's format is inferred.
_MAX_SCANNED_COLUMNS = 1000  # Caps the columns searched for cells with a decimal mark.
_MAX_DECIMAL_COLUMNS = 100  # Caps the columns from which the decimal mark is inferred.
_LONG_ROW_COUNT, _PREFIX_ROWS = 5000, 50  # A long column's prefix is cast first, to fail early.
_ID_PATTERN = r"^(0\d+|\d+[eE]\d{3,})$"  # As floats, 007 would be 7 and 52e71934 would overflow.
_MAX_ID_VALUE = 1e25  # Larger numbers are treated as measurements, not as long ids.


def infer_decimal_mark(
    source: DataSource, batch: pa.Table, delimiter: str | None, training_mark: str | None
) -> str:
    columns = batch[: 10 * _HEAD_ROWS].columns[:: batch.num_columns // _MAX_SCANNED_COLUMNS + 1]
    marked = (c.filter(pc.match_substring_regex(c, DECIMAL_MARK_PATTERN)) for c in columns)
    samples = (column[:MAX_CELLS_PER_COLUMN].to_pylist() for column in marked if len(column))
    counts = count_decimal_marks(islice(samples, _MAX_DECIMAL_COLUMNS))
    if delimiter == "," and counts.has_support(".", allow_few=True):
        return "."
    if mark := counts.find_most_frequent(allow_few=delimiter != ","):
        return mark
    if counts.ambiguous and not training_mark and delimiter != ",":
        raise InputError(
            "ambiguous_decimal_mark",
            t"In {source}, {counts.ambiguous[0]!r} may have a decimal or a thousands separator.",
            t"Set {Parameter('decimal', '.')} or {Parameter('decimal', ',')}.",
        )
    return training_mark or "."


def try_cast_numeric(column: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray:
    """A fast path: Arrow casts plain numbers many times faster than `parse_numbers`."""
    if column.type != pa.string():
        return column
    try:
        for texts in [column] if len(column) < _LONG_ROW_COUNT else [column[:_PREFIX_ROWS], column]:
            texts = pc.if_else(pc.is_in(texts, _MISSING_VARIANTS), None, texts)
            if decimal == ",":
                if pc.any(pc.match_substring(texts, ".")).as_py():
                    return column
                texts = pc.replace_substring(texts, ",", ".")
            values = texts.cast(pa.float64())
    except pa.ArrowInvalid:
        return column
    loses_digits = 2**53 < (pc.max(pc.abs(values)).as_py() or 0) < _MAX_ID_VALUE
    if loses_digits or pc.any(pc.match_substring_regex(texts[:_HEAD_ROWS], _ID_PATTERN)).as_py():
        return column
    unique_count = len(values[:_HEAD_ROWS].unique())
    if unique_count <= limits.MAX_CODE_VALUES and len(texts[:_HEAD_ROWS].unique()) > unique_count:
        return column  # Codes such as 1.1 and 1.10 would become one value.
    return values
