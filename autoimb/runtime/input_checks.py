"""Warnings about input that a model can score, but that is probably not what the user intends."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from .card import ModelCard
from .decision.costs import ErrorCost
from .input_warning import InputWarning
from .parsing import dates
from .parsing.columns import CategoricalColumn
from .parsing.keys import has_rounded_ids, hash_ids
from .schema import ParseResult, Schema
from .temporal.history_checks import check_entities

_MIN_ROWS = 10  # In fewer rows, most levels may be unknown by chance.
_OFFSET_SAMPLE_ROWS = 5  # Nearly always, either all cells of a column have an offset or none has.
_MAX_CELL_CHARACTERS = 60  # A cell that a warning quotes is truncated to this length.


def describe_unparsed(
    name: str, count: int, cells: pd.Series, costs: Sequence[ErrorCost] = (), redact: bool = False
) -> InputWarning:
    """Reports `count` unparsable cells, quoting the first of `cells` unless `redact` is set."""
    example = "" if redact else f" ({str(cells.iloc[0])[:_MAX_CELL_CHARACTERS]!r})"
    medians = [cost.default_value for cost in costs if cost.column and cost.column.name == name]
    imputation = f", and imputed with the median cost of {medians[0]:,.6g}" if medians else ""
    message = (
        f"Column {name!r} has unparsable cells: {count:,}, the first in row {cells.index[0]}"
        f"{example}. They are treated as missing{imputation}."
    )
    return InputWarning("unparsed_cells", message, column=name)


def check_parse_result(schema: Schema, parsed: ParseResult) -> Iterator[InputWarning]:
    yield from _check_lossy_dtypes(schema, parsed)
    yield from check_offsets(schema, parsed)
    for name, cells in parsed.unparsed.items():
        yield describe_unparsed(name, len(cells), cells, schema.costs)
    if schema.history and schema.event_columns and parsed.events:
        yield from check_entities(schema.history, schema.event_columns.entities, parsed.events)
    if schema.related and parsed.query:
        yield from parsed.query.iter_warnings(schema.related)


def check_offsets(schema: Schema, parsed: ParseResult) -> Iterator[InputWarning]:
    """Reports times with UTC offsets in a column whose time zone is unknown."""
    for name in (c.name for c in schema.columns if getattr(c, "assumes_utc", False)):
        cells = parsed.cells[name]
        if dates.has_offset(cells if isinstance(cells, list) else cells.iloc[:_OFFSET_SAMPLE_ROWS]):
            message = f"Column {name!r} had no UTC offsets in training; it is converted to UTC."
            hint = "If the training times were local, remove the offsets."
            yield InputWarning("unexpected_utc_offsets", message, hint, name)


def _check_lossy_dtypes(schema: Schema, parsed: ParseResult) -> Iterator[InputWarning]:
    """Reports values that the dtype inference of the caller's reader has changed."""
    id_names = list(schema.event_columns.entities) if schema.event_columns else []
    for column in (c for c in schema.columns if isinstance(c, CategoricalColumn)):
        name, cells = column.name, parsed.cells[column.name]
        if column.matching != "level":
            id_names.append(name)
        if column.exact_codes and column.has_merged_variants(pd.Series(cells).infer_objects()):
            message = f"Column {name!r} may have lost distinct levels, such as NA or 01."
            hint = "Read it with dtype=str, keep_default_na=False."
            yield InputWarning("merged_levels", message, hint, name)
    for name in dict.fromkeys(id_names):
        if has_rounded_ids(parsed.cells[name]):
            message = f"Column {name!r} holds ids as floats above 2**53, which are rounded."
            yield InputWarning("rounded_ids", message, "Pass them as strings or integers.", name)


def check_levels(schema: Schema, card: ModelCard, parsed: ParseResult) -> Iterator[InputWarning]:
    """Reports categories whose levels are mostly unknown, and ids that are mostly missing."""
    if len(parsed.rows) < _MIN_ROWS:
        return
    for column, block in schema.column_blocks:
        if not isinstance(column, CategoricalColumn):
            continue
        name, codes = column.name, parsed.rows.matrix[:, block.start]
        missing_share, unknown_share = card["profiles"][name]["shares"][:2]
        if not card["profiles"][name].get("is_id"):
            if (share := np.mean(codes == column.unknown_code)) > 0.5 > 2 * unknown_share:
                finding = f"{share:.0%} of its cells hold levels that the model does not know"
                yield InputWarning("unknown_levels", f"Column {name!r}: {finding}.", column=name)
        elif np.isin(codes, [column.levels.get("", -1), column.unknown_code]).mean() > 0.5:
            share = np.isnan(hash_ids(parsed.cells[name], "exact")).mean()
            if share > 0.5 > 2 * missing_share:
                message = f"Column {name!r}: {share:.0%} of its ids are missing."
                yield InputWarning("missing_ids", message, column=name)
