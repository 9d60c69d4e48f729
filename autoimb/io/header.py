"""Locating the header row below titles and empty rows, and checking rows against its width."""

from collections.abc import Collection, Iterator
from itertools import chain, islice
from statistics import mode

from autoimb.errors import InputError
from autoimb.io.compression import DataFile
from autoimb.runtime.parsing.cells import normalize_text, parse_by_decimal_mark

HEADER_SEARCH_ROWS = 100  # The header must be among this many leading rows.
_MIN_FILLED_RATIO = 0.6  # A header's nonempty cells, relative to those of a typical row.
_CELLS_PER_NUMBER = 5  # A row with one number per this many cells is taken to be data.
_MAX_LISTED_LINES, _MAX_SEARCHED_ROWS = 10, 1_000_000  # Keep an error short and quick.


def count_nonempty(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def count_name_matches(row: list[str], names: Collection[str]) -> int:
    return len(set(map(normalize_text, row)) & set(map(normalize_text, names)))


def find_header(file: DataFile, rows: list[list[str]], names: Collection[str]) -> int:
    """The index of the row with the most expected `names`, or else of the first full row."""
    counts = list(map(count_nonempty, rows))
    if not any(counts):
        raise InputError("empty_file", t"{file} is empty.")
    # A title such as "Target:, churn" may match a name too, but it has few cells.
    min_count = _MIN_FILLED_RATIO * mode(filter(None, reversed(counts)))
    candidates = [index for index, count in enumerate(counts) if count > min_count]
    best = max(candidates, key=lambda index: count_name_matches(rows[index], names))
    if not count_name_matches(rows[best], names) and _is_data_row(rows[best]):
        excerpt = ", ".join(rows[best][:4])[:80]
        message = t"{file} seems to have no header: its first row, {excerpt}..., looks like data."
        raise InputError("no_header", message, "Add a first line with the column names.")
    return best


def iter_checked_rows(
    file: DataFile, numbered_rows: Iterator[tuple[int, list[str]]], width: int
) -> Iterator[list[str]]:
    """At a row without `width` cells, raises an error that lists the line numbers of such rows."""
    for first_number, first_row in numbered_rows:
        if len(first_row) == width:
            yield first_row
            continue
        rows = chain([(first_number, first_row)], islice(numbered_rows, _MAX_SEARCHED_ROWS))
        ragged = ((number, len(row)) for number, row in rows if len(row) != width)
        details = (f"line {number} has {count} cell{'s' * (count > 1)}" for number, count in ragged)
        listed = ", ".join(islice(details, _MAX_LISTED_LINES))
        hint = "Fix or delete those lines. A cell that contains the delimiter must be quoted."
        raise InputError("ragged_rows", t"{file} has {width} columns, but {listed}.", hint)


def _is_data_row(row: list[str]) -> bool:
    """Increasing integers, such as years or 0, 1, 2, count as column names."""
    parsed = (parse_by_decimal_mark(normalize_text(cell)) for cell in row)
    values = [next(iter(by_mark.values())) for by_mark in parsed if by_mark]
    is_increasing = len(values) > 2 and values == sorted(set(values))
    is_name_sequence = is_increasing and all(value % 1 == 0 for value in values)
    return len(values) >= max(1, len(row) / _CELLS_PER_NUMBER) and not is_name_sequence
