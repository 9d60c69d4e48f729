"""Reads the files of Stata, SPSS and SAS. A labeled value is read as its label."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa
import pyreadstat

from autoimb.diagnostics import Parameter
from autoimb.errors import InputError
from autoimb.io.compression import DataFile
from autoimb.io.raw import RawTable, choose_batch_size, convert_values, make_batch
from autoimb.runtime.parsing.cells import make_raw_key

# pyreadstat parses a compressed file from its start for each chunk, so the chunks are large.
_BATCHES_PER_CHUNK = 5
# pyreadstat leaves Stata's months, quarters and half-years as counts of periods.
_STATA_EPOCH, _STATA_PERIOD_MONTHS = np.datetime64("1960-01"), {"%tm": 1, "%tq": 3, "%th": 6}


def _read_file(read_chunk: Callable[..., Any], file: DataFile, names: Collection[str]) -> RawTable:
    def read_columns(**options: Any) -> tuple[dict[str, list[Any]], Any]:
        encoding = file.source.encoding
        try:
            return read_chunk(str(file.path), output_format="dict", encoding=encoding, **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
            hint = t"If it is not truncated, name its encoding with {Parameter('encoding')}."
            raise InputError("corrupt_file", t"{file} cannot be read: {error}.", hint) from error

    metadata = read_columns(metadataonly=True)[1]
    header, formats = metadata.column_names, metadata.original_variable_types
    labels = {k: v for k, v in metadata.variable_value_labels.items() if _are_categories(v)}

    def iter_batches() -> Iterator[pa.Table]:
        size = _BATCHES_PER_CHUNK * choose_batch_size(len(header))
        for offset in count(0, size):
            columns = read_columns(row_offset=offset, row_limit=size)[0]
            yield (
                batch := make_batch(
                    _convert_column(columns[n], labels.get(n), formats.get(n)) for n in header
                )
            )
            if len(batch) < size:
                return

    return RawTable(header, iter_batches(), estimated_row_count=metadata.number_rows)


def _are_categories(labels: dict[Any, str]) -> bool:
    """False for one label, as in "8 or more", and for two that name the ends of a scale."""
    numbers = [value for value in labels if not isinstance(value, str)]
    return (
        len(numbers) != len(labels)
        or len(numbers) > 2
        or max(numbers, default=0) - min(numbers, default=0) == 1
    )


def _convert_column(
    values: list[Any], labels: dict[Any, str] | None, format_: str | None
) -> pa.Array:
    if month_count := _STATA_PERIOD_MONTHS.get((format_ or "")[:3]):
        months = (np.array(values, float) * month_count).astype("timedelta64[M]")
        return pa.array((_STATA_EPOCH + months).astype("datetime64[s]"), from_pandas=True)
    if labels:
        values = [None if v is None or v != v else labels.get(v) or make_raw_key(v) for v in values]
    return convert_values(values)


read_stata = partial(_read_file, pyreadstat.read_dta)
read_spss = partial(_read_file, pyreadstat.read_sav)
read_sas = partial(_read_file, pyreadstat.read_sas7bdat)
read_sas_transport = partial(_read_file, pyreadstat.read_xport)
