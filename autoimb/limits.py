"""Limits on the input, checked before the expensive work starts."""

import math

from autoimb.diagnostics import Parameter, Text
from autoimb.errors import InputError
from autoimb.utils.memory import get_available_memory

DEFAULT_MAX_ROWS = 2_000_000  # A longer table is sampled. The help of --max-rows states this.
MAX_COLUMNS = 50_000
MAX_CELL_BYTES = 1_000_000
MAX_CLASSES = 500
MAX_CODE_VALUES = 200  # A numeric column with more distinct values is not tested as categorical.
MAX_ONE_HOT_LEVELS = 30  # Above this, a category is high-cardinality and needs other encodings.
MIN_CLASS_ROWS = 3  # A smaller class is excluded from training and scoring.
MIN_ROWS = 10  # Counts the rows that have a target.
BYTES_PER_CELL = 48  # For a cell's copies: text, number, matrix entry and the workers' encodings.
_SAMPLE_MEMORY_SHARE = 0.8  # The rest is for the libraries and the batches that are being read.


def check_column_count(source: str, count: int, hint: str = "") -> None:
    if count > MAX_COLUMNS:
        message = t"{source} has {count:,} columns; the limit is {MAX_COLUMNS:,}."
        raise InputError("too_many_columns", message, hint)


def build_cell_size_error(source: str) -> InputError:
    message = t"{source} has a cell of over {MAX_CELL_BYTES:,} bytes, which is the limit."
    return InputError("cell_too_large", message, "Check for an unclosed quotation mark.")


def estimate_table_memory(byte_count: float, cell_count: float) -> float:
    """The bytes that a fit needs for a table that has `byte_count` bytes as it is read."""
    return 2 * byte_count + BYTES_PER_CELL * cell_count


def estimate_row_capacity(row_bytes: float, column_count: int, available: float) -> int:
    """Rounded down to a power of two, so that a rerun is likely to draw the same sample."""
    row_count = _SAMPLE_MEMORY_SHARE * available / estimate_table_memory(row_bytes, column_count)
    return 2 ** int(math.log2(max(row_count, MIN_ROWS)))


def check_dense_memory(row_count: int, column_count: int) -> None:
    """Checks a sparse matrix that will be converted to a dense one."""
    hint = "Pass categorical and text columns unencoded."
    check_column_count("X", column_count, hint)
    check_memory("As a dense table, X", BYTES_PER_CELL * row_count * column_count, hint)


def check_feature_memory(row_count: int, feature_count: int) -> None:
    """Checks the feature matrix, in which a date or text column has several features."""
    required = BYTES_PER_CELL / 2 * row_count * feature_count
    hint = t"Exclude some text or date columns with {Parameter('drop')}."
    check_memory("The feature matrix", required, hint)


def check_memory(
    subject: str, required: float, hint: Text = "", available: float | None = None
) -> None:
    if required > (available := available or get_available_memory()):
        amounts = t"{required / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB is free"
        raise InputError("insufficient_memory", t"{subject} needs about {amounts}.", hint)
