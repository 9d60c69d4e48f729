"""Detects entity ids by their values. The column's name only breaks ties."""

from typing import Any

import numpy as np
import pandas as pd

from autoimb.inference import name_hints
from autoimb.inference.columns.numeric_codes import compute_outcome, has_level_effect
from autoimb.inference.entities import grouping, id_formats
from autoimb.inference.target.parsing import Target
from autoimb.runtime.arrays import Array
from autoimb.runtime.parsing import cells

_MAX_MEAN_ROWS = 50  # Rows per value up to which a constant target is sufficient evidence.
_MAX_MEAN_ROWS_FOR_ID_NAME = 8  # The same for a name such as `product_id`.
_MAX_LEVEL_SHARE = 0.25  # A column with one value in a greater share of the rows is a category.
_MAX_CONSTANT_LEVEL_SHARE = 0.1  # The same, where a constant target is the only evidence.
_MAX_RUNS_PER_VALUE, _MIN_RUN_LENGTH = 1.5, 2  # Bounds on the means, for `_is_consecutive`.
_MIN_PHONE_NUMBER = 1e6  # Seven digits.
# The target's lag-1 autocorrelation within entities counts if it is this large and significant.
_MIN_AUTOCORRELATION, _MIN_Z = 0.1, 4
_MAX_TREND_CORRELATION = 0.5  # A number that correlates more with its mean target is a quantity.
_MAX_ATTRIBUTE_COLUMNS = 100  # Caps the columns that are tested as an entity's attributes.
_MIN_ATTRIBUTE_SHARE = 0.25  # The minimum ratio of an attribute's distinct values to the entities.
_MIN_PANEL_SHARE = 0.9  # Share of a panel key's rows whose next row is at the next time step.


def is_entity(
    frame: pd.DataFrame,
    name: str,
    role: str,
    features: Array | None,
    target: Target,
    times: Array | None,
) -> bool:
    """Whether the column has many recurring values, which may be different ones in new data.

    The first rule that applies decides. A column whose `role` is "number" needs `features`.
    """
    values = frame[name]
    numbers = features[:, 0] if features is not None and role == "number" else None
    if role != "category" and (numbers is None or not _is_numeric_candidate(name, numbers, times)):
        return False
    distinct = cells.deduplicate_cells(values)[1][:-1]
    if not grouping.MIN_ENTITIES <= len(distinct) < values.count():
        return False
    codes, mean_rows = grouping.encode_entities(values), len(values) / len(distinct)
    if not grouping.MIN_ENTITIES <= codes.max() + 1 < len(codes):
        return False
    if _has_conclusive_name(name, mean_rows) or _has_conclusive_format(name, distinct):
        return True
    if (max_share := np.bincount(codes).max() / len(codes)) > _MAX_LEVEL_SHARE:
        return False
    may_be_quantity = numbers is not None and not _has_id_name(name)
    has_small_levels = mean_rows <= _MAX_MEAN_ROWS and max_share <= _MAX_CONSTANT_LEVEL_SHARE
    if has_small_levels and not may_be_quantity and grouping.has_constant_target(codes, target):
        return True
    if name_hints.is_calendar_name(name) and not _has_id_name(name):
        return False
    if times is not None and _is_panel_key(codes, times):
        return True
    if _is_consecutive(codes):
        return _is_consecutive_entity(name, codes, numbers, compute_outcome(target))
    if name_hints.is_catalog_name(name):
        return False
    if _has_entity_name(name, is_number=numbers is not None):
        return True
    return (
        numbers is None
        and has_level_effect(codes, compute_outcome(target), is_ordered=False)
        and (id_formats.has_serial_codes(distinct) or _has_attribute(codes, frame))
    )


def _is_numeric_candidate(name: str, numbers: Array, times: Array | None) -> bool:
    """Whether the numbers may be ids: a cheap precheck, since most columns are numeric."""
    return not (np.nan_to_num(numbers) % 1).any() and bool(
        _has_id_name(name)
        or times is not None
        or np.fmax.reduce(numbers) >= _MIN_PHONE_NUMBER
        or np.count_nonzero(np.diff(numbers)) <= len(numbers) / _MIN_RUN_LENGTH
    )


def _has_id_name(name: str) -> bool:
    has_id_suffix = name.lower().endswith("id")
    return has_id_suffix or name_hints.is_id_name(name) or name_hints.is_entity_name(name)


def _has_conclusive_name(name: str, mean_rows: float) -> bool:
    """`customer_no` and `id` always suffice; `product_id` does with few rows per value."""
    tokens = name_hints.tokenize_name(name)
    if not name_hints.is_id_name(name):
        return False
    if len(tokens) <= 2 and name_hints.has_token(name, name_hints.ENTITY_TOKENS):
        return True
    has_few_rows = mean_rows <= _MAX_MEAN_ROWS_FOR_ID_NAME
    return tokens[-1].endswith("id") and (len(tokens) == 1 or has_few_rows)


def _has_conclusive_format(name: str, distinct: list[Any]) -> bool:
    return id_formats.is_personal_data(name, distinct) or id_formats.has_long_integers(distinct)


def _has_entity_name(name: str, is_number: bool) -> bool:
    """A name that suffices for shuffled rows. A numeric `key` or `number` may be a quantity."""
    if name_hints.is_entity_name(name) or name_hints.tokenize_name(name)[-1:] == ["id"]:
        return True
    return (
        name.lower().endswith(name_hints.ID_SUFFIXES) if is_number else name_hints.is_id_name(name)
    )


def _is_panel_key(codes: Array, times: Array) -> bool:
    """Whether each value occurs once at each of a run of consecutive times, beside other values."""
    distinct, indices = np.unique(times, return_inverse=True)
    order = np.lexsort((indices, codes))
    steps = np.diff(indices[order])[np.diff(codes[order]) == 0]
    return bool(len(distinct) <= len(times) / 2 and np.mean(steps == 1) >= _MIN_PANEL_SHARE)


def _is_consecutive(codes: Array) -> bool:
    """Whether the rows of each value are mostly adjacent."""
    max_runs = min(_MAX_RUNS_PER_VALUE * (codes.max() + 1), len(codes) / _MIN_RUN_LENGTH)
    return bool(np.count_nonzero(np.diff(codes)) + 1 <= max_runs)


def _is_consecutive_entity(name: str, codes: Array, numbers: Array | None, outcome: Array) -> bool:
    """Distinguishes an id from a category or a quantity by which the table is sorted."""
    if _has_id_name(name):
        return True
    if numbers is None:
        has_effect = not name_hints.is_catalog_name(name) and has_level_effect(
            codes, outcome, False
        )
        return has_effect or _is_autocorrelated(codes, outcome)
    ranks = np.unique(numbers, return_inverse=True)[1]
    means = np.bincount(ranks, outcome) / np.bincount(ranks)
    trend = np.corrcoef(np.arange(len(means)), means)[0, 1] if np.ptp(means) else 0
    if abs(trend) > _MAX_TREND_CORRELATION:
        return False
    return has_level_effect(ranks, outcome, is_ordered=True) or _is_autocorrelated(ranks, outcome)


def _is_autocorrelated(codes: Array, outcome: Array) -> bool:
    """Whether an entity's adjacent rows have similar outcomes, as a degrading engine's do."""
    residuals = outcome - (np.bincount(codes, outcome) / np.bincount(codes))[codes]
    products = (residuals[1:] * residuals[:-1])[codes[1:] == codes[:-1]]
    is_large = products.sum() > _MIN_AUTOCORRELATION * (residuals @ residuals)
    return bool(is_large and products.sum() > _MIN_Z * np.sqrt(products @ products))


def _has_attribute(codes: Array, frame: pd.DataFrame) -> bool:
    """Whether a numeric column is constant within entities and varies between them, as age does."""
    numbers = frame.iloc[:, :_MAX_ATTRIBUTE_COLUMNS].select_dtypes("number")
    first_rows = np.unique(codes, return_index=True)[1]
    min_count = _MIN_ATTRIBUTE_SHARE * len(first_rows)
    return any(
        len(np.unique(levels[first_rows])) >= min_count and grouping.is_nested_in(codes, levels)
        for levels in (pd.factorize(values)[0] for _, values in numbers.items())
    )
