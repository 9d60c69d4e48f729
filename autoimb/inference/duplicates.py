"""Duplicate rows: copies of one observation, as opposed to equal rows that occur naturally."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import gammainc
from scipy.stats import false_discovery_control

from autoimb.inference.target.parsing import Target
from autoimb.runtime.arrays import Array

_FALSE_DISCOVERY_RATE = 0.1  # Benjamini-Hochberg level for calling a repeated row a copy.
_MAX_TESTED_COLUMNS = 200  # Caps the columns from which a row's expected count is computed.
_DEFAULT_VALUE_RATIO = 3  # A default, such as 0, is this many times as frequent as any other value.
_MAX_MIXED_TARGET_SHARE = 0.1  # Natural repeats often differ in their target; copies seldom do.
_SATURATED_MEAN_COUNT = 4  # Mean occurrences of a row; concatenated files give only two or three.
_UNIFORM_SHARE = 0.9  # In a replicated file, this share of the distinct rows repeat equally often.
# A class is oversampled if its share of copies is this far above twice the majority class's.
_OVERSAMPLED_MARGIN = 0.1
_MIN_OVERSAMPLED_DUPLICATES = 5  # Fewer copies in a class do not show oversampling.


@dataclass(frozen=True)
class DuplicateGroups:
    groups: Array  # A row and its copies share a group number.
    is_duplicate: Array  # Whether each row is a copy of an earlier one.
    is_oversampled: bool  # Whether the copies are concentrated in a minority class.


def find_duplicates(
    matrix: Array, hashes: Array, target: Target, has_ids: bool
) -> DuplicateGroups | None:
    """Finds equal rows with equal targets that repeat significantly more often than by chance."""
    codes = pd.factorize(hashes)[0]
    sizes = np.bincount(codes)
    if len(sizes) == len(codes):
        return None
    first_rows = np.unique(codes, return_index=True)[1]
    # Poisson tail probability of at least this many further rows equal to the first.
    p_values, is_repeated = np.ones(len(sizes)), sizes > 1
    expected_counts = _compute_expected_counts(matrix, first_rows[is_repeated])
    p_values[is_repeated] = gammainc(sizes[is_repeated] - 1, expected_counts)
    is_significant = false_discovery_control(p_values) < _FALSE_DISCOVERY_RATE
    has_mixed_target = np.bincount(codes, target.y != target.y[first_rows][codes]) > 0
    is_copied = is_significant & ~has_mixed_target

    strata, stratum_count = target.strata[first_rows], target.strata.max() + 1
    majority = np.bincount(strata).argmax()
    copy_counts = np.bincount(strata, (sizes - 1) * is_copied, stratum_count)
    copy_shares = copy_counts / np.bincount(strata, sizes, stratum_count).clip(1)
    majority_sizes = sizes[strata == majority]
    # Saturated: few feature combinations exist, as with orders of a few products, each with an id.
    is_uniform = np.mean(majority_sizes == np.median(majority_sizes)) >= _UNIFORM_SHARE
    is_saturated = has_ids and majority_sizes.mean() >= _SATURATED_MEAN_COUNT and not is_uniform
    is_oversampled = copy_shares > _OVERSAMPLED_MARGIN + 2 * copy_shares[majority]
    is_oversampled &= (copy_counts >= _MIN_OVERSAMPLED_DUPLICATES) & (not is_saturated)
    mixed_count = (is_significant & has_mixed_target).sum()
    if is_saturated or mixed_count > _MAX_MIXED_TARGET_SHARE * is_significant.sum():
        is_copied &= is_oversampled[strata]
    if not is_copied.any():
        return None
    rows = np.arange(len(codes))
    original = np.where(is_copied[codes], first_rows[codes], rows)
    return DuplicateGroups(pd.factorize(original)[0], original != rows, bool(is_oversampled.any()))


def _compute_expected_counts(matrix: Array, rows: Array) -> Array:
    """How often each of `rows` would occur if the columns were independent.

    Default values co-occur (no logins, no minutes, no spend), so they get probability 1.
    """
    expected = np.full(len(rows), float(len(matrix)))
    for values in matrix.T[:_MAX_TESTED_COLUMNS]:
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        counts = np.bincount(codes)
        shares = counts / len(codes)
        if len(counts) > 1 and counts.max() >= _DEFAULT_VALUE_RATIO * np.partition(counts, -2)[-2]:
            shares[counts.argmax()] = 1
        expected *= shares[codes[rows]]
        if expected.max() < _FALSE_DISCOVERY_RATE / len(matrix):
            break
    return expected
