"""A partition of the rows into a few named segments: a column's levels, or quantile bins."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from autoimb.inference.columns.types import fit_column, infer_type
from autoimb.inference.name_hints import is_code_name
from autoimb.runtime.arrays import Array
from autoimb.runtime.formatting import format_number
from autoimb.runtime.parsing import cells
from autoimb.runtime.parsing.columns import CategoricalColumn, Column, NumericColumn
from autoimb.runtime.parsing.names import deduplicate_names
from autoimb.runtime.temporal.timeline import format_timestamp

_BIN_QUANTILES = np.arange(1, 6) / 5  # The upper edges of five bins with about equal row counts.
_MAX_VALUES = 12  # A number with at most this many values, such as a month, has a segment for each.
_MAX_LEVELS = 20  # The most frequent levels. The others share one segment.
_EMPTY, _OTHER = "(empty)", "(other)"


class Segments(NamedTuple):
    codes: Array  # Each row's index in `names`.
    names: list[str]


def build_column_segments(values: pd.Series, decimal: str, is_category: bool) -> Segments:
    """Segment a raw column. A level is named by its most frequent variant."""
    type_ = infer_type(values, decimal)[0]
    if type_ in ("number", "date") and not (is_category or is_code_name(str(values.name))):
        numbers = fit_column(values, type_, decimal).features[:, 0]
        format_date = partial(format_timestamp, is_date=True)
        return _bin_numbers(numbers, format_number if type_ == "number" else format_date)
    indices, variants = cells.deduplicate_cells(values)
    keys = pd.Series(list(map(cells.make_level_key, variants)))
    order = np.argsort(-np.bincount(indices, minlength=len(keys)), kind="stable")
    levels = keys[order].drop_duplicates()
    names = [key and cells.make_raw_key(variants[index]).strip() for index, key in levels.items()]
    return _group_levels(pd.Index(levels).get_indexer(keys)[indices], names)


def build_feature_segments(column: Column, values: Array) -> Segments:
    """Segment a number or a category by its first feature. Hashed levels are not named."""
    if isinstance(column, NumericColumn):
        return _bin_numbers(values, format_number)
    if not isinstance(column, CategoricalColumn):
        return Segments(values, [])
    names = sorted(column.levels, key=column.levels.__getitem__)
    return _group_levels(values.astype(int).clip(max=len(names)), names)


def _group_levels(codes: Array, level_names: list[str]) -> Segments:
    """Order the levels by frequency. The code `len(level_names)` is an unnamed level."""
    counts = np.bincount(codes, minlength=len(level_names))[: len(level_names)]
    kept = [code for code in np.argsort(-counts, kind="stable")[:_MAX_LEVELS] if counts[code]]
    new_codes = np.full(len(level_names) + 1, len(kept))
    new_codes[kept] = np.arange(len(kept))
    names = [level_names[code] or _EMPTY for code in kept]
    return Segments(new_codes[codes], names + [_OTHER] * bool(counts[kept].sum() < len(codes)))


def _bin_numbers(values: Array, format_value: Callable[[float], str]) -> Segments:
    known = values[~np.isnan(values)]
    if len(edges := np.unique(known)) > _MAX_VALUES:
        edges = np.unique(np.quantile(known, _BIN_QUANTILES, method="lower"))
    codes = np.searchsorted(edges, values)  # NaN sorts after the last edge.
    lows = [values[codes == code].min() for code in range(len(edges))]
    names = [
        format_value(high) if low == high else f"{format_value(low)} to {format_value(high)}"
        for low, high in zip(lows, edges, strict=True)
    ]
    return Segments(codes, deduplicate_names(names) + [_EMPTY] * (len(known) < len(values)))
