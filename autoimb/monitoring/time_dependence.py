"""Detects columns that are a function of time, such as a month or an age, and so must drift."""

import numpy as np
from scipy.stats import rankdata

from autoimb.dataset.dataset import Dataset
from autoimb.inference.entities.grouping import count_mismatches
from autoimb.runtime.arrays import Array

_SAMPLE_ROWS = 20_000  # Caps the rows that each column is tested on.
_MAX_DATE_COLUMNS = 3  # Without a time column, each of these is tried as the time.
# The largest ratio of the difference between consecutive rows to that between random rows.
_MAX_NEIGHBOR_RATIO = 0.1
# A counter, such as an age, grows linearly within each entity: this share of its rates of change
# is within this relative tolerance of their median.
_MIN_CONSTANT_RATE_SHARE, _RATE_TOLERANCE = 0.9, 0.2


def find_time_dependent_columns(data: Dataset) -> list[str]:
    blocks = data.schema.column_blocks
    dates = {c.name: data.matrix[:, block.indices] for c, block in blocks if c.role == "date"}
    numbers = {c.name: data.matrix[:, b.start] for c, b in blocks if c.role == "number"}
    codes = {c.name: data.matrix[:, b.start] for c, b in blocks if c.role == "category"}
    candidates, names = numbers | codes, set[str]()
    # A date's features are its timestamp and then its calendar fields.
    for field in dates[data.time_column][:, 1:].T if data.time_column in dates else ():
        keys = np.floor(field[:_SAMPLE_ROWS]).astype(int)
        names |= {n for n, v in candidates.items() if _is_determined_by(v[:_SAMPLE_ROWS], keys)}
    entity_codes = data.groups if data.group_column else data.coarsest_entity_codes
    timestamps = [features[:, 0] for features in dates.values()][:_MAX_DATE_COLUMNS]
    for times in timestamps if data.times is None else [data.times]:
        rows = np.random.default_rng(0).permutation(len(times))[:_SAMPLE_ROWS]
        rows = rows[np.argsort(times[rows], kind="stable")]
        names |= {n for n, v in candidates.items() if _is_function_of_time(v[rows], n in codes)}
        if entity_codes is not None:
            rows = np.lexsort((times, entity_codes))[:_SAMPLE_ROWS]
            steps = np.where(np.diff(entity_codes[rows]) == 0, np.diff(times[rows]), np.nan)
            names |= {name for name, values in numbers.items() if _is_counter(values[rows], steps)}
    return [column.name for column, _ in blocks if column.name in names]


def _is_determined_by(values: Array, keys: Array) -> bool:
    """Whether `values` vary, but not within a key, as a weekend flag for each weekday."""
    return bool(np.ptp(values) > 0) and not count_mismatches(keys, values)


def _is_function_of_time(values: Array, is_nominal: bool) -> bool:
    """`values` are in time order. For numbers, this is the rank von Neumann ratio."""
    if is_nominal:
        shares = np.bincount(values.astype(int)) / len(values)
        return bool(np.mean(np.diff(values) != 0) < _MAX_NEIGHBOR_RATIO * (1 - shares @ shares))
    ranks = rankdata(np.nan_to_num(values, nan=np.inf))
    return bool(np.mean(np.square(np.diff(ranks))) < _MAX_NEIGHBOR_RATIO * 2 * ranks.var())


def _is_counter(values: Array, time_steps: Array) -> bool:
    """Whether `values` change at a constant rate. `time_steps` is NaN between two entities."""
    rates = np.diff(values)[time_steps > 0] / time_steps[time_steps > 0]
    rates = rates[~np.isnan(rates)]
    if not len(rates) or not (median := np.median(rates)):
        return False
    return bool(np.mean(np.abs(rates / median - 1) <= _RATE_TOLERANCE) >= _MIN_CONSTANT_RATE_SHARE)
