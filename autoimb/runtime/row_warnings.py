"""Each row's own input warnings, for a caller that does not see Python's warnings."""

from collections.abc import Iterable, Iterator

import numpy as np

from .arrays import Array
from .card import ModelCard
from .input_warning import InputWarning
from .parsing.cells import Cells, deduplicate_cells, make_level_key
from .parsing.columns import CategoricalColumn, NumericColumn
from .schema import ParseResult, Schema

_ROW_CODES = "unparsed_cells", "unknown_levels"  # These are stated for each row instead.
_OUTLIER_RANGES = 10  # A number is far outside the training range beyond this multiple of it.


def build_row_warnings(
    schema: Schema, card: ModelCard, parsed: ParseResult, batch_warnings: Iterable[InputWarning]
) -> list[str]:
    """One text for each row, which is empty if it has none. The rows must be numbered from 0."""
    shared = [w.message for w in batch_warnings if w.code not in _ROW_CODES]
    messages = [list(shared) for _ in range(len(parsed.rows))]
    is_empty = {name: _find_empty_cells(cells) for name, cells in parsed.cells.items()}
    is_blank_row = np.all(list(is_empty.values()), axis=0)
    for message, mask in _iter_findings(schema, card, parsed, is_empty):
        for index in np.flatnonzero(mask & ~is_blank_row):
            messages[index].append(message)
    for index in np.flatnonzero(is_blank_row):
        messages[index].append("Every column is empty.")
    return list(map(" ".join, messages))


def _find_empty_cells(cells: Cells) -> Array:
    indices, values = deduplicate_cells(cells)
    return np.array([not make_level_key(value) for value in values])[indices]


def _iter_findings(
    schema: Schema, card: ModelCard, parsed: ParseResult, is_empty: dict[str, Array]
) -> Iterator[tuple[str, Array]]:
    for name, cells in parsed.unparsed.items():
        mask = np.isin(np.arange(len(parsed.rows)), cells.index)
        yield f"Column {name!r} is unparsable, and is treated as missing.", mask
    for column, block in schema.column_blocks:
        name, values = column.name, parsed.rows.matrix[:, block.start]
        if not ((profile := card["profiles"].get(name)) and name in is_empty):
            continue
        if not profile["shares"][0]:
            yield (
                f"Column {name!r} is empty, which it seldom or never was in training.",
                is_empty[name],
            )
        if isinstance(column, CategoricalColumn) and not profile.get("is_id"):
            is_unknown = (values == column.unknown_code) & ~is_empty[name]
            yield f"Column {name!r} has a level that the model does not know.", is_unknown
        elif isinstance(column, NumericColumn) and len(edges := profile["edges"]) > 1:
            margin = _OUTLIER_RANGES * (edges[-1] - edges[0])
            is_outside = (values < edges[0] - margin) | (values > edges[-1] + margin)
            yield f"Column {name!r} is far outside its usual range.", is_outside
