"""Writes a table in batches, as CSV or Parquet."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import count
from typing import Any, BinaryIO

import pyarrow as pa

from autoimb.diagnostics import format_names
from autoimb.errors import InputError
from autoimb.io.csv_writer import write_csv

type BatchWriter = Callable[[Mapping[str, Any]], None]


@contextmanager
def open_csv_writer(stream: BinaryIO) -> Iterator[BatchWriter]:
    batch_indices = count()
    yield lambda columns: write_csv(stream, columns, header=not next(batch_indices))


@contextmanager
def open_parquet_writer(stream: BinaryIO) -> Iterator[BatchWriter]:
    """The first batch decides the types. A column that is empty in it holds strings."""
    import pyarrow.parquet as pq

    writer = None

    def write_batch(columns: Mapping[str, Any]) -> None:
        nonlocal writer
        batch = pa.table({name: pa.array(v, from_pandas=True) for name, v in columns.items()})
        if not writer:
            checks = pa.types.is_null, pa.types.is_dictionary
            fields = (
                field.with_type(pa.string())
                if any(check(field.type) for check in checks)
                else field
                for field in batch.schema
            )
            writer = stack.enter_context(pq.ParquetWriter(stream, pa.schema(fields)))
        try:
            writer.write_table(batch.cast(writer.schema))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            pairs = zip(batch.schema, writer.schema, strict=True)
            names = format_names(new.name for new, first in pairs if new.type != first.type)
            message = t"The type of {names} changes within the input, which Parquet cannot hold."
            raise InputError("mixed_column_types", message, "Write CSV instead.") from error

    with ExitStack() as stack:
        yield write_batch
