"""Reads a source of any supported format as a `Table`, at once or in batches."""

import csv
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from autoimb import limits
from autoimb.diagnostics import Diagnostic, Parameter, Text, suggest_name
from autoimb.errors import InputError
from autoimb.io.casting import infer_decimal_mark, try_cast_numeric
from autoimb.io.cleaning import drop_non_data_rows, has_totals_row
from autoimb.io.compression import DECOMPRESSION_ERRORS
from autoimb.io.formats import open_source
from autoimb.io.raw import RawTable, concatenate_batches
from autoimb.io.source import DataSource
from autoimb.runtime.arrays import Array
from autoimb.runtime.parsing.names import deduplicate_names, find_columns

# Without these, one missing value would turn a column of long ids into floats.
_NULLABLE_DTYPES = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
type ProgressCallback = Callable[[str, float | None], None]  # A line, and the fraction done.


@dataclass(frozen=True)
class Table:
    """Raw cells, except that plain numeric columns are parsed. A file's index starts at 1."""

    frame: pd.DataFrame
    decimal: str = "."
    from_file: bool = False  # False for Python input, whose class labels are used unchanged.
    from_text: bool = False  # False if the source is typed, so that "1" is meant as a string.
    diagnostics: tuple[Diagnostic, ...] = ()  # The reader's guesses.
    sampling_weights: Array | None = None  # In a sample, the source's rows that each stands for.

    def count_rows(self, mask: Array) -> int:
        """The rows of the source that those in `mask` stand for."""
        weights = self.sampling_weights
        return round(np.count_nonzero(mask) if weights is None else weights[mask].sum())


@dataclass(frozen=True)
class ReadOptions:
    expected_columns: Collection[str]  # Names by which the header is located.
    text_columns: Collection[str] = ()  # Kept as strings, even if they are numeric.
    custom_decimal_columns: Collection[str] = ()  # Their decimal mark differs from the file's.
    training_decimal: str | None = None  # The mark seen in training, used if the file is ambiguous.


def resolve_column(name: str, columns: pd.Index | list[str], source: Parameter | Text) -> str:
    """The column that `name` matches. `source` is the option that gave `name`, for the error."""
    if indices := find_columns([name], columns):
        return columns[indices[name]]
    message = t"{source} names {name!r}, which is not a column."
    raise InputError("unknown_column", message, suggest_name(name, columns), column=name)


class TableReader:
    """Each pass over the rows reads the source again. Batches are Arrow tables of raw cells."""

    def __init__(
        self, source: DataSource, options: ReadOptions, on_progress: ProgressCallback | None = None
    ) -> None:
        self.source, self.options, self._on_progress = source, options, on_progress
        self.row_count = 0  # This and the next count the rows of the latest pass so far.
        self.skipped_row_count = 0  # Empty rows, repeated headers and totals.
        with _wrap_read_errors(source):
            self._raw = raw = open_source(source, options.expected_columns)
        limits.check_column_count(str(source), len(raw.header))
        self._unread: RawTable | None = raw
        self.diagnostics = raw.diagnostics
        self.names = deduplicate_names(raw.header)
        self.estimated_row_count = raw.estimated_row_count
        self._decimal = source.decimal if raw.delimiter else "."  # Typed formats store numbers.
        text_columns = [*options.text_columns, *options.custom_decimal_columns]
        self._text_indices = set(find_columns(text_columns, self.names).values())

    @property
    def decimal(self) -> str:
        """Known once the first batch is read."""
        return self._decimal or "."

    def read_table(
        self, hint: Text = "", select_rows: Callable[[pa.Table], pa.Table] | None = None
    ) -> Table:
        """Every row that `select_rows` keeps. `hint` is the remedy if they do not fit in memory."""
        available, required, batches = limits.get_available_memory(), 0.0, []
        for batch in self.iter_batches():
            batches.append(batch := select_rows(batch) if select_rows else batch)
            required += limits.estimate_table_memory(batch.nbytes, len(batch) * len(self.names))
            # A file that is sorted by its key may have all selected rows at its start.
            scale = 1 if select_rows else max(1, (self.estimated_row_count or 0) / self.row_count)
            limits.check_memory(str(self.source), scale * required, hint, available)
        return self.convert_batch(concatenate_batches(batches))

    def read_rows(self, row_numbers: Array) -> Table:
        """Those of the sorted `row_numbers` that the source has."""
        batches = []
        for batch in self.iter_batches():
            offset = self.row_count - len(batch) + 1
            start, stop = np.searchsorted(row_numbers, [offset, self.row_count + 1])
            batches.append(batch.take(row_numbers[start:stop] - offset))
        table = concatenate_batches(batches)
        return self.convert_batch(table, pd.Index(row_numbers[: len(table)]))

    def iter_tables(self) -> Iterator[Table]:
        for batch in self.iter_batches():
            start = self.row_count - len(batch) + 1
            yield self.convert_batch(batch, pd.RangeIndex(start, start + len(batch)))

    def iter_batches(self) -> Iterator[pa.Table]:
        """Consecutive batches of bounded size, none of them empty."""
        self.row_count = self.skipped_row_count = 0
        with _wrap_read_errors(self.source):
            for batch in filter(len, self._iter_data_batches()):
                self.row_count += len(batch)
                if self._on_progress:
                    total = self.estimated_row_count
                    text = f"{self.row_count:,} rows of {self.source.name} read"
                    self._on_progress(text, min(1, self.row_count / total) if total else None)
                yield batch
        if not self.row_count:
            raise InputError("no_rows", t"{self.source} has no rows.")

    def convert_batch(
        self, batch: pa.Table, index: pd.Index | None = None, indices: Sequence[int] | None = None
    ) -> Table:
        """`index` has the rows' numbers, and `indices` selects columns."""
        decimal, from_text, columns = self.decimal, self._raw.delimiter is not None, {}
        for position in range(batch.num_columns) if indices is None else indices:
            column = batch[position]
            if position in self._raw.nominal_indices:
                column = column.dictionary_encode()
            elif position not in self._text_indices:
                column = try_cast_numeric(column, decimal)
            columns[self.names[position]] = column
        frame = pa.table(columns).to_pandas(
            split_blocks=True, date_as_object=False, types_mapper=_NULLABLE_DTYPES.get
        )
        frame.index = pd.RangeIndex(1, len(frame) + 1) if index is None else index
        return Table(frame, decimal, True, from_text, self.diagnostics)

    def convert_column(self, batch: pa.Table, name: str) -> pd.Series:
        return self.convert_batch(batch, indices=[self.names.index(name)]).frame[name]

    def _iter_data_batches(self) -> Iterator[pa.Table]:
        if self._raw.delimiter is None:
            yield from self._open_batches()
            return
        first = last = None
        for raw in self._open_batches():
            batch = drop_non_data_rows(raw, self._raw.header)
            self.skipped_row_count += len(raw) - len(batch)
            if len(batch):
                self._decimal = self._decimal or self._infer_decimal_mark(batch)
                yield from [last] if last else []
                first, last = first or batch, batch
        if (
            last
            and self._decimal
            and has_totals_row(first, last, self._decimal, self._open_batches)
        ):
            last, self.skipped_row_count = last[:-1], self.skipped_row_count + 1
        yield from [last] if last else []

    def _open_batches(self) -> Iterable[pa.Table]:
        raw, self._unread = self._unread, None
        return (raw or open_source(self.source, self.options.expected_columns)).batches

    def _infer_decimal_mark(self, batch: pa.Table) -> str:
        options = self.options
        if options.training_decimal:  # Only the model's columns decide it.
            names = set(options.expected_columns) - set(options.custom_decimal_columns)
            batch = batch.select(sorted(find_columns(names, self.names).values()))
        return infer_decimal_mark(self.source, batch, self._raw.delimiter, options.training_decimal)


@contextmanager
def _wrap_read_errors(source: DataSource) -> Iterator[None]:
    try:
        yield
    except csv.Error as error:
        raise limits.build_cell_size_error(str(source)) from error
    except UnicodeError as error:
        encoding = getattr(error, "encoding", "Unicode")
        message = (
            t"{source} is not {encoding} text throughout: it mixes encodings, or is in another."
        )
        hint = t"Save it as UTF-8 or, if it has only one, name that with {Parameter('encoding')}."
        raise InputError("wrong_encoding", message, hint) from error
    except (*DECOMPRESSION_ERRORS, pa.ArrowException) as error:
        if isinstance(error, MemoryError):
            raise
        raise InputError("corrupt_file", t"{source} is corrupt or truncated: {error}") from error
    except OSError as error:
        cause = error.strerror or error
        raise InputError("unreadable_file", t"{source} cannot be read: {cause}.") from error
