"""What every format's reader returns: a header and batches of Arrow columns of scalars."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import batched
from typing import Any

import pandas as pd
import pyarrow as pa

from autoimb.diagnostics import Diagnostic

_BATCH_CELLS = 2_000_000  # Bounds the memory of one batch.
_MIN_BATCH_ROWS = 1000  # Bounds the per-batch overhead of a wide table.
_PYTHON_CELL_COST = 4  # The memory of a cell as a Python object, relative to one in Arrow.
_BINARY_TYPE_CHECKS = (
    pa.types.is_binary,
    pa.types.is_large_binary,
    pa.types.is_fixed_size_binary,
    pa.types.is_binary_view,
)


@dataclass(frozen=True)
class RawTable:
    header: list[str]
    batches: Iterable[pa.Table]
    delimiter: str | None = None  # '' for a workbook, and None if the format has column types.
    estimated_row_count: float | None = None
    diagnostics: tuple[Diagnostic, ...] = ()  # The reader's guesses.
    nominal_indices: Collection[int] = ()  # The columns that ARFF declares to be categories.


def choose_batch_size(column_count: int, is_python: bool = False) -> int:
    cell_count = _BATCH_CELLS // (_PYTHON_CELL_COST if is_python else 1)
    return max(_MIN_BATCH_ROWS, cell_count // max(column_count, 1))


def iter_row_batches(rows: Iterable[Sequence[Any]], column_count: int) -> Iterator[pa.Table]:
    """Converts rows of Python values."""
    for batch in batched(rows, choose_batch_size(column_count, is_python=True), strict=False):
        yield make_batch(map(convert_values, zip(*batch, strict=True)))


def make_batch(columns: Iterable[pa.Array | pa.ChunkedArray]) -> pa.Table:
    """Its columns are named by position, since a header may repeat a name."""
    return pa.table({str(index): column for index, column in enumerate(columns)})


def convert_values(values: Sequence[Any]) -> pa.Array:
    """A column of the values' common type, or else of their text."""
    types = set(map(type, values)) - {type(None)}
    if (len(types) <= 1 or types == {int, float}) and not types & {list, dict}:
        with suppress(pa.ArrowException, OverflowError):
            return convert_column(pa.array(values, from_pandas=True))
    texts = (
        json.dumps(value, ensure_ascii=False, default=str)
        if isinstance(value, list | dict)
        else _format_cell(value)
        for value in values
    )
    return pa.array(texts, pa.string())


def convert_column(column: pa.Array, field: pa.Field | None = None) -> pa.Array:
    """Converts periods to timestamps, and binary, nested and extension types to strings."""
    type_ = column.type
    if frequency := _get_period_frequency(field or pa.field("", type_)):
        ordinals = getattr(column, "storage", column).fill_null(pd.NaT.value).to_numpy()
        return pa.array(pd.PeriodIndex.from_ordinals(ordinals, freq=frequency).to_timestamp())
    if pa.types.is_dictionary(type_) and pa.types.is_string_view(type_.value_type):
        return pa.DictionaryArray.from_arrays(column.indices, convert_column(column.dictionary))
    if pa.types.is_string_view(type_) or pa.types.is_decimal(type_):
        return column.cast(pa.string())
    if pa.types.is_float16(type_):  # Few of Arrow's functions support it.
        return column.cast(pa.float32())
    is_binary = any(check(type_) for check in _BINARY_TYPE_CHECKS)
    if is_binary or isinstance(type_, pa.BaseExtensionType) or pa.types.is_nested(type_):
        return pa.array(map(_format_cell, column.to_pylist()), pa.string())
    return column


def concatenate_batches(batches: Sequence[pa.Table]) -> pa.Table:
    """A column whose batches have no common type becomes text, as JSON and SQLite allow that."""
    with suppress(pa.ArrowInvalid, pa.ArrowTypeError):
        return pa.concat_tables(batches, promote_options="permissive")
    columns = []
    for index in range(batches[0].num_columns):
        parts = [batch.select([index]) for batch in batches]
        try:
            columns += pa.concat_tables(parts, promote_options="permissive").columns
        except pa.ArrowInvalid, pa.ArrowTypeError:
            chunks = (chunk for part in parts for chunk in part[0].cast(pa.string()).chunks)
            columns.append(pa.chunked_array(chunks, pa.string()))
    return make_batch(columns)


def _get_period_frequency(field: pa.Field) -> str | None:
    """pandas stores a period as an ordinal. Arrow knows the type only once pandas has used it."""
    if getattr(field.type, "extension_name", None) == "pandas.period":
        return field.type.freq
    if (metadata := field.metadata or {}).get(b"ARROW:extension:name") == b"pandas.period":
        return json.loads(metadata[b"ARROW:extension:metadata"])["freq"]
    return None


def _format_cell(cell: object) -> str | None:
    if isinstance(cell, bytes):
        text = cell.decode(errors="replace")
        return text if text.isprintable() and "\ufffd" not in text else cell.hex()
    return None if cell is None else str(cell)
