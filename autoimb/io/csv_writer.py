"""CSV output, escaped against formula injection in spreadsheets."""

import csv
import io
from collections.abc import Mapping
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

_FORMULA_PATTERN = r"(?s)^\s*[=+\-@].|^[\t\r]"
_NUMBER_PATTERN = r"^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$"  # Exempts -1 and +3.5.


def escape_formulas(cells: Any) -> Any:
    """Prefixes an apostrophe to each cell that a spreadsheet would evaluate as a formula."""
    cells = cells.cast(pa.string())
    is_formula = pc.match_substring_regex(cells, _FORMULA_PATTERN)
    if not pc.any(is_formula).as_py():
        return cells
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(cells, _NUMBER_PATTERN))
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)


def write_csv(stream: BinaryIO, columns: Mapping[str, Any], header: bool = True) -> None:
    if header:
        line, names = io.StringIO(), escape_formulas(pa.array(columns)).to_pylist()
        csv.writer(line, lineterminator="\n").writerow(names)
        stream.write(line.getvalue().encode())
    arrays, quoting = {}, "none"
    for index, values in enumerate(columns.values()):
        array = pa.array(values, from_pandas=True)
        if not (pa.types.is_integer(array.type) or pa.types.is_floating(array.type)):
            array = escape_formulas(array)
            if pc.any(pc.match_substring_regex(array, r'[,;"\t\r\n]')).as_py():
                quoting = "needed"
        arrays[str(index)] = array
    body = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    pyarrow.csv.write_csv(pa.table(arrays), body, options)
    stream.write(body.getvalue())


def to_csv_bytes(columns: Mapping[str, Any]) -> bytes:
    write_csv(stream := io.BytesIO(), columns)
    return stream.getvalue()
