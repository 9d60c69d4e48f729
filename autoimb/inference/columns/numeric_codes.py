"""Integer columns that may be nominal codes, such as postcodes, whose order means nothing."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from autoimb.inference.name_hints import is_code_name
from autoimb.inference.target.parsing import Target
from autoimb.limits import MAX_ONE_HOT_LEVELS
from autoimb.runtime.arrays import Array
from autoimb.utils.sampling import undersample_majority_strata

_MAX_SAMPLE_ROWS = 50_000  # Caps the rows that are tested.
_MIN_VALUES = 3  # For a binary column, numeric and categorical encodings are equivalent.
_MIN_ROWS_PER_VALUE = 1.5  # On average. With fewer, too few rows repeat a value.
_MAX_CANDIDATES = 100  # A table with more integer columns holds counts or pixels.
_MAX_PAIRED_COLUMNS = 10  # Caps the columns whose pairs are tested.
_VALUES_PER_BIN, _MAX_BINS = 4, 64  # The bins model any smooth effect of the number.
_MIN_Z = 4.0  # Strict, since every column and pair is tested.
_WEIGHT_SATURATION_ROWS = 20  # Larger levels have about equal weight, so no frequent one dominates.
_MIN_NOMINAL_SHARE = 0.4  # Share of the between-level variance that bins must leave unexplained.


def find_nominal_codes(
    numbers: dict[str, Array], categories: list[Array], target: Target, groups: Array | None
) -> tuple[list[str], list[str]]:
    """The high-cardinality columns that behave as codes, and the low-cardinality integer ones."""
    # Rows of one group are dependent, which would make any number look like a code.
    rows = np.arange(len(target.y)) if groups is None else np.unique(groups, return_index=True)[1]
    rng = np.random.default_rng(0)
    rows = rows[undersample_majority_strata(target.strata[rows], _MAX_SAMPLE_ROWS, rng)[0]]
    levels = {}
    for name, values in numbers.items():
        if not (np.nan_to_num(values[rows]) % 1).any():
            ranks = np.unique(values[rows], return_inverse=True)[1]
            if _MIN_VALUES <= ranks.max() + 1 <= len(rows) / _MIN_ROWS_PER_VALUE:
                levels[name] = ranks
    if len(levels) > _MAX_CANDIDATES:
        levels = {name: ranks for name, ranks in levels.items() if is_code_name(name)}
    outcome = compute_outcome(target.select_rows(rows))
    # Trees and binned networks can separate fewer values in any order.
    tested = [name for name, ranks in levels.items() if ranks.max() >= MAX_ONE_HOT_LEVELS]
    codes = {n for n in tested if is_code_name(n) or has_level_effect(levels[n], outcome, True)}
    # A code may matter only in interaction with another code or with a category (named "" here).
    partitions = [(name, (levels[name], _bin_ranks(levels[name]))) for name in tested]
    partitions += [("", (values[rows].astype(int),) * 2) for values in categories]
    for (name, first), (other, second) in combinations(partitions[:_MAX_PAIRED_COLUMNS], 2):
        if name and not codes & {name, other}:
            paired_levels, paired_bins = map(_combine_codes, first, second, strict=True)
            if _has_nominal_effect(paired_levels, paired_bins, outcome):
                codes |= {name, other} - {""}
    return [name for name in tested if name in codes], [n for n in levels if n not in tested]


def compute_outcome(target: Target) -> Array:
    """The response for effect tests: an indicator of the minority classes, or the target's rank."""
    y = target.y
    return (y != np.bincount(y).argmax()).astype(float) if target.labels else rankdata(y)


def has_level_effect(ranks: Array, outcome: Array, is_ordered: bool) -> bool:
    """Whether `outcome` differs between levels; if `is_ordered`, beyond any smooth effect."""
    bins = _bin_ranks(ranks) if is_ordered else np.zeros_like(ranks)
    return _has_nominal_effect(ranks, bins, outcome)


def _has_nominal_effect(levels: Array, bins: Array, outcome: Array) -> bool:
    """Whether levels within one bin differ in `outcome`, both significantly and substantially."""
    within_bins, standard_error = _compute_level_effect(levels, bins, outcome)
    total = _compute_level_effect(levels, np.zeros_like(bins), outcome)[0]
    return within_bins > max(_MIN_Z * standard_error, _MIN_NOMINAL_SHARE * total)


def _combine_codes(first: Array, second: Array) -> Array:
    return pd.factorize(first * (second.max() + 1) + second)[0]


def _bin_ranks(ranks: Array) -> Array:
    return ranks // max(_VALUES_PER_BIN, (ranks.max() + 1) // _MAX_BINS)


def _compute_level_effect(levels: Array, bins: Array, outcome: Array) -> tuple[float, float]:
    """The score statistic for a random effect of the level within bins, and its standard error."""
    sizes = np.bincount(bins)[bins]
    residuals = outcome - np.bincount(bins, outcome)[bins] / sizes
    sums, squares, fourths = (np.bincount(levels, residuals**power) for power in (1, 2, 4))
    counts = np.bincount(levels)
    # Residuals about their bin's own mean are negatively correlated even under the null hypothesis.
    expected = -np.bincount(levels, residuals**2 / (sizes - 1).clip(1)) * (counts - 1)
    weights = (counts + _WEIGHT_SATURATION_ROWS) ** -2.0
    variance = 2 * weights**2 @ (squares**2 - fourths)
    return float(weights @ (sums**2 - squares - expected)), float(np.sqrt(max(variance, 1e-24)))
