"""Line-based formats that Arrow cannot parse: ARFF, KEEL and space-delimited text."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice

import pyarrow as pa

from autoimb.errors import InputError
from autoimb.io.compression import DataFile
from autoimb.io.header import HEADER_SEARCH_ROWS, count_name_matches, find_header, iter_checked_rows
from autoimb.io.raw import RawTable, iter_row_batches

_RELATION = re.compile(r"(?i)(\s*%.*\n)*\s*@relation\b")
_ATTRIBUTE = re.compile(r"""(?i)@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))""")
_NEWLINE = re.compile(r"\r\n|\r|\n")


def read_arff(file: DataFile, encoding: str, head: str) -> RawTable | None:
    """None if `head` is neither ARFF nor its dialect KEEL."""
    if not _RELATION.match(head.replace("\r", "\n")):
        return None
    header: list[str] = []
    nominal_indices = []
    for number, line in enumerate(map(str.strip, _NEWLINE.split(head)), 1):
        if attribute := _ATTRIBUTE.match(line):
            header.append(next(name for name in attribute.groups() if name is not None))
            nominal_indices += [len(header) - 1] * line.endswith("}")
        elif line.lower().startswith("@data") and header:
            lines = islice(file.iter_lines(encoding), number, None)
            rows = enumerate((_split_arff_line(file, line) for line in lines), number + 1)
            batches = _iter_batches(file, rows, len(header))
            return RawTable(header, batches, ",", nominal_indices=nominal_indices)
    raise InputError("invalid_arff", t"{file} is ARFF or KEEL, but lacks @attribute or @data.")


def read_space_delimited(
    file: DataFile, encoding: str, head: str, names: Collection[str]
) -> RawTable | None:
    """None unless whitespace splits `head` into equally wide rows."""
    rows = list(map(_split_on_whitespace, _NEWLINE.split(head)[:HEADER_SEARCH_ROWS]))
    widths = [len(row) for row in rows if row]
    if len(widths) < 2 or widths[-1] < 2 or len(set(widths[len(widths) // 2 :])) > 1:
        return None
    if names and not any(count_name_matches(row, names) for row in rows) and len(set(widths)) > 1:
        return None
    index = find_header(file, rows, names)
    # R's write.table omits the header cell of its row names.
    header = [""] * (len(rows[index]) == widths[-1] - 1) + rows[index]
    body = map(_split_on_whitespace, islice(file.iter_lines(encoding), index + 1, None))
    return RawTable(header, _iter_batches(file, enumerate(body, index + 2), len(header)), " ")


def _iter_batches(
    file: DataFile, numbered_rows: Iterable[tuple[int, list[str]]], width: int
) -> Iterator[pa.Table]:
    nonempty_rows = ((number, row) for number, row in numbered_rows if row)
    return iter_row_batches(iter_checked_rows(file, nonempty_rows, width), width)


def _split_arff_line(file: DataFile, line: str) -> list[str]:
    if not (line := line.strip()) or line.startswith("%"):
        return []
    if line.startswith("{"):
        raise InputError("sparse_arff", t"{file} is sparse ARFF.", "Save it as dense ARFF or CSV.")
    opening_quote = re.search(r"""(?:^|,)\s*(['"])""", line)
    quote = opening_quote[1] if opening_quote else '"'
    row = next(csv.reader([line], quotechar=quote, escapechar="\\", skipinitialspace=True))
    return ["" if cell.strip() in ("?", "<null>") else cell for cell in row]


def _split_on_whitespace(line: str) -> list[str]:
    if '"' not in line:
        return line.split()
    return next(csv.reader([line.strip()], delimiter=" ", skipinitialspace=True))
