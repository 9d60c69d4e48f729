"""Finds the delimiter and the header of delimited text, and reads it as batches of strings."""

import csv
import io
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from statistics import mode
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from autoimb import limits
from autoimb.errors import InputError
from autoimb.io import arff
from autoimb.io.compression import DataFile
from autoimb.io.encoding import UTF_8
from autoimb.io.header import (
    HEADER_SEARCH_ROWS,
    count_name_matches,
    count_nonempty,
    find_header,
    iter_checked_rows,
)
from autoimb.io.raw import RawTable, iter_row_batches

BLOCK_BYTES = 8 << 20  # The size of a batch. Arrow cannot parse a row that is longer.
_BLOCK_BYTES_PER_COLUMN = 500  # Enlarges the blocks of a wide table, so each holds many rows.
_DELIMITERS = "\t;|,"  # By priority. The comma is last, since it also occurs in unquoted cells.
_NO_DELIMITER = "\x1f"  # For a single-column file, in which a comma is part of the cell.
_MAX_CHANCE_DELIMITERS = 6  # A multi-line cell, such as an address, may contain this many.
_MAX_SNIFFED_CHARS = 6000  # Caps the sample passed to `csv.Sniffer`.


def read_delimited(file: DataFile, encoding: str, head: str, names: Collection[str]) -> RawTable:
    """`head` is the start of the file."""
    rows = {d: _parse_head(head, d) for d in [*_rank_delimiters(head), _NO_DELIMITER]}
    # Titles mislead `csv.Sniffer`, so its order only breaks ties between equally consistent splits.
    ranked = sorted(rows, key=lambda delimiter: _score_split(rows[delimiter]), reverse=True)
    matching = (d for d in ranked for r in rows[d] if len(r) > 1 and count_name_matches(r, names))
    if not (delimiter := next(matching, None)):
        first_row = next(filter(count_nonempty, rows[_NO_DELIMITER]), [])
        delimiter = _NO_DELIMITER if count_name_matches(first_row, names) else ranked[0]
        may_use_spaces = first_row and delimiter != _NO_DELIMITER and delimiter not in first_row[0]
        if may_use_spaces and (table := arff.read_space_delimited(file, encoding, head, names)):
            return table
    reader = _DelimitedReader(file, encoding, head, delimiter, names)
    return RawTable(reader.header, reader.iter_batches(), "," if reader.width == 1 else delimiter)


class _DelimitedReader:
    """Finds the header in `head`, the start of the file, and parses the rows below it."""

    def __init__(
        self, file: DataFile, encoding: str, head: str, delimiter: str, names: Collection[str]
    ) -> None:
        self.file, self.encoding, self.head, self.delimiter = file, encoding, head, delimiter
        rows = _parse_head(head, delimiter)
        limits.check_column_count(str(file), max(map(len, rows), default=0))
        self.body_start = find_header(file, rows, names) + 1
        header, *body = rows[self.body_start - 1 :]
        width = _find_modal_width(body, len(header))
        # Some exports have a trailing delimiter on each row, or only on the header.
        if any(count_nonempty(row[min(width, len(header)) :]) for row in [header, *body]):
            width = len(header)
        self.header, self.width = (header + [""] * width)[:width], width

    def iter_batches(self) -> Iterator[pa.Table]:
        use_arrow = self.width > 1 and not self._has_padded_quotes()
        rows = iter_checked_rows(self.file, self._iter_numbered_rows(), self.width)
        try:
            for batch in self._parse_blocks() if use_arrow else iter_row_batches(rows, self.width):
                for index, column in enumerate(batch.columns):
                    self._check_column(column, index)
                yield batch
        except pa.ArrowInvalid as error:
            deque(rows, maxlen=0)  # Raises an error with line numbers, which Arrow does not report.
            message = t"{self.file} cannot be parsed as a table: {error!s:.200}"
            raise InputError("invalid_table", message) from error

    def _has_padded_quotes(self) -> bool:
        """Whether a space precedes an opening quotation mark, which Arrow would not recognize."""
        if ' "' not in self.head:
            return False
        raw_rows = csv.reader(io.StringIO(self.head, newline=""), delimiter=self.delimiter)
        rows = _create_csv_reader(io.StringIO(self.head, newline=""), self.delimiter)
        pairs = zip(raw_rows, rows, strict=False)
        return any(list(map(str.lstrip, a)) != list(map(str.lstrip, b)) for a, b in pairs if a != b)

    def _parse_blocks(self) -> Iterator[pa.Table]:
        names, blank_characters = list(map(str, range(self.width))), f'{self.delimiter}" \t\x1a'
        rows = _create_csv_reader(io.StringIO(self.head, newline=""), self.delimiter)
        list(islice(rows, self.body_start))
        skipped_line_count = rows.line_num
        if next(rows, None) is None:
            return  # Arrow rejects a file with no body.
        reading = pyarrow.csv.ReadOptions(
            column_names=names,
            skip_rows=skipped_line_count,
            block_size=max(BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN * self.width),
            encoding="utf8" if self.encoding == UTF_8 else self.encoding,
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.delimiter,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if row.text.strip(blank_characters) else "skip",
        )
        conversion = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        with (
            self.file.open() as stream,
            pyarrow.csv.open_csv(stream, reading, parsing, conversion) as reader,
        ):
            for batch in reader:
                yield pa.table(batch)

    def _iter_numbered_rows(self) -> Iterator[tuple[int, list[str]]]:
        """The body's rows, with the number of each one's first line."""
        rows = _create_csv_reader(self.file.iter_lines(self.encoding), self.delimiter)
        list(islice(rows, self.body_start))
        line_number, empty_count = rows.line_num + 1, 0
        for row in rows:
            if count_nonempty(row) or len(row) == self.width:
                # With one column an empty line is a missing value, unless it ends the file.
                yield from [(line_number, [""])] * (empty_count if self.width == 1 else 0)
                yield line_number, row
                empty_count = 0
            else:
                empty_count += 1
            line_number = rows.line_num + 1

    def _check_column(self, column: pa.ChunkedArray, index: int) -> None:
        """Rejects oversized cells, and rows that an unclosed quote has merged into one cell."""
        max_length = pc.max(pc.binary_length(column)).as_py() or 0
        if max_length > limits.MAX_CELL_BYTES:
            raise limits.build_cell_size_error(str(self.file))
        if max_length <= self.width:
            return
        # The merged cell ends at the next quote in the same column, so no row becomes ragged.
        per_row = self.width - 1  # The delimiter count of a complete row.
        for cell in column.filter(pc.match_substring(column, "\n")).to_pylist():
            lines = cell.rstrip().splitlines()
            counts = [line.count(self.delimiter) for line in lines]
            is_merged = counts == [per_row - index, *[per_row] * (len(lines) - 2), index]
            if is_merged and len(lines) > 2 and sum(counts) > _MAX_CHANCE_DELIMITERS:
                message = t"{self.file}: the quotation mark before {lines[0][:40]!r} is not closed."
                raise InputError("unclosed_quote", message, "Close it or remove it.")


def _create_csv_reader(lines: Iterable[str], delimiter: str) -> Any:
    csv.field_size_limit(limits.MAX_CELL_BYTES)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _parse_head(head: str, delimiter: str) -> list[list[str]]:
    rows = _create_csv_reader(io.StringIO(head, newline=""), delimiter)
    return list(islice(rows, HEADER_SEARCH_ROWS))


def _find_modal_width(rows: list[list[str]], default: int) -> int:
    return mode([len(row) for row in rows if count_nonempty(row)] or [default])


def _score_split(rows: list[list[str]]) -> tuple[int, int]:
    """The number of rows that have the modal width, and that width; zeros if it is one cell."""
    width = _find_modal_width(rows, 1)
    return (sum(len(row) == width for row in rows), width) if width > 1 else (0, 0)


def _rank_delimiters(head: str) -> str:
    """`_DELIMITERS`, preceded by the one that `csv.Sniffer` chooses, if any."""
    # Sniffer's regular expressions for quoted cells can take minutes, so it gets no quotes.
    sample = re.sub(r""""[^"]*"|["']""", "", head[:_MAX_SNIFFED_CHARS])
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    with suppress(csv.Error):
        return sniffer.sniff(sample.rsplit("\n", 1)[0], _DELIMITERS).delimiter + _DELIMITERS
    return _DELIMITERS
