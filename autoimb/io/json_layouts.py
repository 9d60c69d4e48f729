"""Finds the records in a JSON document: in an API's response, or in any layout of pandas."""

from collections.abc import Collection, Container, Iterator
from typing import Any

from autoimb.errors import InputError
from autoimb.io.header import count_name_matches

type Record = dict[str, Any]
_HEADER_KEYS = "columns", "fields", "header", "headers"
_MATCHED_RECORDS = 20  # The leading records whose keys are compared with the expected names.


def find_records(source: str, document: Any, names: Collection[str]) -> list[Record]:
    """The candidate that has the most expected `names`, and of those the longest."""

    def rank_records(records: list[Record]) -> tuple[int, int]:
        keys = {key for record in records[:_MATCHED_RECORDS] for key in flatten_record(record)}
        return count_name_matches(list(keys), names), len(records)

    if isinstance(document, dict):
        return max(
            [*_iter_transposed(document), *_iter_arrays(document), [document]], key=rank_records
        )
    if (records := _convert_array(document, None)) is None:
        message = (
            t"{source} is neither an array of objects nor one whose first row names the columns."
        )
        raise InputError("no_header", message)
    return records


def flatten_record(record: Record, unflattened: Container[str] = (), prefix: str = "") -> Record:
    if not prefix and dict not in map(type, record.values()):
        return record
    flat: Record = {}
    for key, value in record.items():
        if isinstance(value, dict) and prefix + key not in unflattened:
            flat |= flatten_record(value, unflattened, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def _convert_array(rows: list[Any], header: list[Any] | None) -> list[Record] | None:
    """An array of objects, or of arrays whose names are `header` or the first of them."""
    if all(isinstance(row, dict | None) for row in rows):
        return [row or {} for row in rows]
    if not all(isinstance(row, list) for row in rows):
        return None
    header, rows = (header, rows) if header else (rows[0], rows[1:])
    names: list[Any] = [name.get("name") if isinstance(name, dict) else name for name in header]
    if not all(isinstance(name, str) for name in names):
        return None
    return [dict(zip(names, row, strict=False)) for row in rows]


def _iter_arrays(document: Record) -> Iterator[list[Record]]:
    """The tables at any depth of nested objects."""
    header_key = next((key for key in _HEADER_KEYS if isinstance(document.get(key), list)), None)
    for key, value in document.items():
        if isinstance(value, dict):
            yield from _iter_arrays(value)
        elif isinstance(value, list) and key != header_key:
            yield _convert_array(value, document[header_key] if header_key else None) or []


def _iter_transposed(document: Record) -> Iterator[list[Record]]:
    """An object of columns, which are arrays or objects by row, or an object of rows."""
    values = list(document.values())
    if all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        if len(values) > 1 or not any(isinstance(cell, dict | list) for cell in values[0]):
            yield [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    elif all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values):
        yield [{name: cells[row] for name, cells in document.items()} for row in values[0]]
        yield values
