"""Reads JSON and JSON Lines. A nested object becomes columns such as `user.plan`."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from autoimb import limits
from autoimb.errors import InputError
from autoimb.io.compression import DataFile
from autoimb.io.json_layouts import Record, find_records, flatten_record
from autoimb.io.raw import RawTable, iter_row_batches

# An object with a key, or an array of such objects or of arrays. A CSV header may start with `[`.
JSON_START = re.compile(r'\s*((\[\s*)?\{\s*".*?"\s*:|\[\s*(\[\s*["\d-]|\]\s*$))')
_MEMORY_PER_BYTE = 8  # Python's objects take about this multiple of a document's size.
_LINES_HINT = "Save it as JSON Lines or Parquet, which are streamed."
_MAX_FLATTENED_KEYS = 30  # More keys may be ids. Such an object stays a cell, to be expanded later.
_NON_SPACE = re.compile(r"\S")


def read_json(file: DataFile, encoding: str, head: str, names: Collection[str]) -> RawTable:
    iter_records: Callable[[], Iterable[Record]]
    if _is_json_lines(head):
        iter_records = partial(_iter_lines, file, encoding)
    else:
        limits.check_memory(str(file), _MEMORY_PER_BYTE * file.path.stat().st_size, _LINES_HINT)
        first, *others = _iter_documents(file, file.path.read_text(encoding))
        iter_records = find_records(
            str(file), [first, *others] if others else first, names
        ).__iter__
    header, unflattened, row_count = _scan_keys(file, iter_records(), names)
    records = (flatten_record(record, unflattened) for record in iter_records())
    rows = (list(map(record.get, header)) for record in records)
    return RawTable(header, iter_row_batches(rows, len(header)), estimated_row_count=row_count)


def _scan_keys(
    file: DataFile, records: Iterable[Record], names: Collection[str]
) -> tuple[list[str], set[str], int]:
    """The header, the objects that stay cells, and the row count. Any record may add a key."""
    has_value = dict[str, bool]()
    child_counts = Counter[str]()
    unflattened = set[str]()
    row_count = 0
    expected_parents = {parent for name in names for parent in _list_parents(name)}
    for record in records:
        row_count += 1
        for key, value in flatten_record(record, unflattened).items():
            if key not in has_value:
                child_counts[parent := key.rpartition(".")[0]] += 1
                is_wide = child_counts[parent] > _MAX_FLATTENED_KEYS and key not in record
                unflattened |= {parent} - expected_parents if is_wide else set()
            has_value[key] = value is not None or has_value.get(key, False)
        limits.check_column_count(str(file), len(has_value))
    parents = {parent for key in has_value for parent in _list_parents(key)}
    # An object that is null in some records is no column of its own.
    keys = [key for key in has_value if has_value[key] or key not in parents]
    # An optional key is absent from a file in which no record has it.
    absent = [name for name in names if name.rpartition(".")[0] in parents]
    header = [next((p for p in _list_parents(k) if p in unflattened), k) for k in keys + absent]
    return list(dict.fromkeys(header)), unflattened, row_count


def _list_parents(key: str) -> list[str]:
    return [key[: dot.start()] for dot in re.finditer(r"\.", key)]


def _is_json_lines(head: str) -> bool:
    first, _, rest = head.strip().partition("\n")
    with suppress(ValueError, RecursionError):
        return bool(rest) and isinstance(json.loads(first), dict)
    return False


def _iter_lines(file: DataFile, encoding: str) -> Iterator[Record]:
    for index, line in enumerate(file.iter_lines(encoding)):
        if line.isspace():
            continue
        try:
            record = json.loads(line.rstrip())
        except (json.JSONDecodeError, RecursionError) as error:
            raise _build_json_error(file, error, index) from error
        if not isinstance(record, dict):
            raise InputError("invalid_json", t"Line {index + 1:,} of {file} is not an object.")
        yield record


def _iter_documents(file: DataFile, text: str) -> Iterator[Any]:
    """jq writes several indented documents, one after another."""
    decoder, position = json.JSONDecoder(), 0
    while start := _NON_SPACE.search(text, position):
        try:
            document, position = decoder.raw_decode(text, start.start())
        except (json.JSONDecodeError, RecursionError) as error:
            raise _build_json_error(file, error, 0) from error
        yield document


def _build_json_error(file: DataFile, error: Exception, line_offset: int) -> InputError:
    number, cause = line_offset + getattr(error, "lineno", 1), getattr(error, "msg", error)
    return InputError("invalid_json", t"Line {number:,} of {file} is not valid JSON: {cause}.")
