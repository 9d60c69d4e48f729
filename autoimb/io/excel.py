"""Reads one sheet of an xlsx workbook as string columns."""

import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import zip_longest
from typing import Any

import openpyxl
import pyarrow as pa

from autoimb import limits
from autoimb.diagnostics import Diagnostic, Parameter, suggest_name
from autoimb.errors import InputError
from autoimb.io.compression import DataFile
from autoimb.io.header import HEADER_SEARCH_ROWS, count_name_matches, count_nonempty, find_header
from autoimb.io.raw import RawTable, make_batch

_SAVE_HINT = "Save it as an ordinary Excel workbook (xlsx), or as CSV."
type Rows = list[list[str]]


def read_workbook(file: DataFile, names: Collection[str]) -> RawTable:
    """The sheet that the source's query names, or else the one that looks most like the table."""
    with zipfile.ZipFile(file.path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError("unsupported_format", t"{file} is not an xlsx workbook.", _SAVE_HINT)
        limits.check_memory(str(file), 2 * sum(entry.file_size for entry in archive.infolist()))
    with file.path.open("rb") as stream, _wrap_workbook_errors(file):
        sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
        sheet = _select_sheet(file, sheets, names)
        rows = _read_sheet_rows(sheet, None)
    diagnostics = []
    if sum(other.sheet_state == "visible" for other in sheets) > 1 and not file.query:
        message = t"{file.source.name} has several sheets, of which {sheet.title!r} is read."
        diagnostics = [Diagnostic("guessed_sheet", message, t"{Parameter('query')} names another.")]
    rows = rows[find_header(file, rows[:HEADER_SEARCH_ROWS], names) :]
    width = max(map(len, rows))  # One outlying cell widens every row.
    limits.check_memory(str(file), limits.BYTES_PER_CELL * len(rows) * width)
    header, *body = (row + [""] * (width - len(row)) for row in rows)
    batch = make_batch(pa.array([row[i] for row in body], pa.string()) for i in range(width))
    return RawTable(header, [batch], "", len(body), tuple(diagnostics))


@contextmanager
def _wrap_workbook_errors(file: DataFile) -> Iterator[None]:
    """openpyxl raises any type of exception for Strict Open XML, broken sheets and odd styles."""
    try:
        with warnings.catch_warnings(action="ignore"):  # They concern styles and extensions.
            yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        message = t"{file} is a workbook that cannot be read ({error!s:.100})."
        raise InputError("corrupt_file", message, _SAVE_HINT) from error


def _select_sheet(file: DataFile, sheets: list[Any], names: Collection[str]) -> Any:
    if not sheets:
        message = t"{file} has no sheet that can be read. It may be in Strict Open XML."
        raise InputError("unsupported_format", message, _SAVE_HINT)
    if title := file.query:
        if found := [sheet for sheet in sheets if sheet.title.casefold() == title.casefold()]:
            return found[0]
        hint = suggest_name(title, [sheet.title for sheet in sheets])
        raise InputError("unknown_sheet", t"{file} has no sheet {title!r}.", hint)
    heads = {sheet: _read_sheet_rows(sheet, HEADER_SEARCH_ROWS) for sheet in sheets}
    match_counts = {
        sheet: max((count_name_matches(row, names) for row in head), default=-1)
        for sheet, head in heads.items()
    }
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    tables = [
        s for s in visible if not any(_describes_columns(heads[s], h) for h in heads.values())
    ]
    sheet = max(tables or visible, key=match_counts.__getitem__)
    if match_counts[sheet] < 1 and (others := [s for s in sheets if match_counts[s] > 0]):
        if others[0] in visible:
            return others[0]
        message = t"In {file}, only the hidden sheet {others[0].title!r} contains the table."
        raise InputError(
            "hidden_sheet", message, t"Read it with {Parameter('query', others[0].title)}."
        )
    return sheet


def _describes_columns(rows: Rows, other_rows: Rows) -> bool:
    """Whether one column of `rows` lists most of the names in the header of `other_rows`."""
    header = [name for name in max(other_rows, key=count_nonempty, default=[]) if name.strip()]
    if rows is other_rows or len(header) < 2:
        return False
    columns = map(list, zip_longest(*rows, fillvalue=""))
    min_count = max(2, min(len(header), HEADER_SEARCH_ROWS) / 2)
    # A column of data may hold a pivot table's names too, but each of them many times.
    counts = ((count_name_matches(column, header), count_nonempty(column)) for column in columns)
    return any(matched >= max(min_count, total / 2) for matched, total in counts)


def _read_sheet_rows(sheet: Any, max_rows: int | None) -> Rows:
    sheet.reset_dimensions()  # Some writers record wrong dimensions.
    rows = sheet.iter_rows(max_row=max_rows, values_only=True)
    return [["" if cell is None else str(cell) for cell in row] for row in rows]
