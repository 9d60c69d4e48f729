"""Removes the rows of a text table that are no data: empty ones, repeated headers and totals."""

from collections.abc import Callable, Iterable
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoimb.io.casting import try_cast_numeric
from autoimb.io.totals import is_close_to_total
from autoimb.runtime.arrays import Array
from autoimb.runtime.parsing.cells import parse_number, parse_numbers

_BYTE_ORDER_MARK = "\ufeff"  # Each of several joined files may start with one.
_MAX_SUMMED_COLUMNS = 3  # Caps the columns summed to detect a totals row.
_MAX_CHANCE_TERMS = 3  # A sum of this many nonzero values may equal the last row by chance.


def drop_non_data_rows(batch: pa.Table, header: list[str]) -> pa.Table:
    """Trims whitespace, then drops empty rows and the repeated headers of concatenated files."""
    batch = pa.table(list(map(pc.utf8_trim_whitespace, batch.columns)), batch.column_names)
    if batch.num_columns == 1:  # With one column, an empty cell or the name may be a value.
        return batch
    is_empty = is_header = pa.scalar(True)
    for column, name in zip(batch.columns, header, strict=True):
        is_empty = pc.and_(is_empty, pc.equal(column, ""))
        is_header = pc.and_(
            is_header, pc.equal(pc.utf8_ltrim(column, _BYTE_ORDER_MARK), name.strip())
        )
        if not pc.any(pc.or_(is_empty, is_header)).as_py():
            return batch
    return batch.filter(pc.invert(pc.or_(is_empty, is_header)))


def has_totals_row(
    first: pa.Table, last: pa.Table, decimal: str, read_again: Callable[[], Iterable[pa.Table]]
) -> bool:
    """Whether the final row is a label followed by numbers, most of which are column sums.

    `first` and `last` are batches. `read_again` gives all of them, and is seldom called.
    """

    def parse_column(batch: pa.Table, index: int) -> Array:
        return parse_numbers(try_cast_numeric(batch[index], decimal).to_pandas(), decimal)[0]

    label, *totals = (parse_number(column[-1].as_py(), decimal) for column in last.columns)
    if None in totals or (label is not None and not np.isnan(label)):
        return False
    if label is None and last[0].index(last[0][-1]).as_py() < len(last) - 1:
        return False  # An earlier row has the same label.
    nonzero = ((i, total) for i, total in enumerate(totals, 1) if total and not np.isnan(total))
    summed = dict(islice(nonzero, _MAX_SUMMED_COLUMNS))
    if first is not last and not any(
        abs(total) > np.fmax.reduce(np.abs(parse_column(first, i))) for i, total in summed.items()
    ):
        return False  # A sum of many batches would be an outlier.
    sums, term_counts = np.zeros((2, len(summed)))
    for batch in [last] if first is last else read_again():
        for position, index in enumerate(summed):
            values = np.nan_to_num(parse_column(batch, index), posinf=0, neginf=0)
            sums[position] += values.sum()
            term_counts[position] += np.count_nonzero(values)
    expected = np.array(list(summed.values()))  # The sums include the final row itself.
    is_total = is_close_to_total(expected, sums - expected) & (term_counts - 1 > _MAX_CHANCE_TERMS)
    return bool(2 * is_total.sum() > len(is_total))
