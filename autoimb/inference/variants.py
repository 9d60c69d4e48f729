"""Spelling variants such as `yes` and `YES`, which are merged unless their rows differ.

Rows *differ* if the distribution of a covariate does. The covariate of a feature column is the
target, and those of the target are the feature columns.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from autoimb.diagnostics import Diagnostic, Parameter, Sensitive
from autoimb.metrics.g_test import compute_g_test_p_values
from autoimb.runtime.arrays import Array
from autoimb.runtime.parsing import cells

# Lazily computes the integer-coded columns on which the rows of two variants are compared.
Covariates = Callable[[], Sequence[Array]]
_SIGNIFICANCE = 0.001  # The G-test's level, before the Bonferroni correction over the covariates.
_BIN_COUNT = 6  # Quantile bins of a numeric covariate; few, so that expected counts stay large.


class ValueVariants:
    """A column's distinct `values` by descending `counts`, and each row's index in `codes`."""

    def __init__(self, column: pd.Series) -> None:
        codes, values = cells.deduplicate_cells(column)
        if "" in values[:-1]:  # An empty string and a missing value are one variant.
            codes = np.where(codes == len(values) - 1, values.index(""), codes)
        counts = np.bincount(codes, minlength=len(values))
        order = np.argsort(-counts, kind="stable")
        present = order[: np.count_nonzero(counts)]
        self.name, self.codes = str(column.name), np.argsort(order)[codes]
        self.values: list[Any] = [values[index] for index in present]
        self.counts = counts[present]

    def merge_variants(self, keys: list[str], covariates: Covariates) -> Array:
        """Maps each value to the most frequent one with its key, unless their rows differ."""
        canonical = find_first_indices(keys)
        if len(variants := np.flatnonzero(canonical != np.arange(len(canonical)))):
            differs = compare_distributions(self.codes, variants, canonical[variants], covariates())
            canonical[variants[differs]] = variants[differs]
        return canonical

    def has_distinct_variants(self, keys: list[str], covariates: Covariates) -> bool:
        """Whether any two values with one key differ in the covariates."""
        return bool((self.merge_variants(keys, covariates) != find_first_indices(keys)).any())

    def describe_merges(self, canonical: Array, covariate_name: str) -> list[Diagnostic]:
        if not len(variants := np.flatnonzero(canonical != np.arange(len(canonical)))):
            return []
        old, new = (str(self.values[i])[:60] for i in (variants[0], canonical[variants[0]]))
        more = f" (and {len(variants) - 1:,} more)" if len(variants) > 1 else ""
        merges = Sensitive(f"{old!r} is read as {new!r}{more}", "some spellings are merged")
        message = t"In {self.name!r}, {merges}, as they do not differ in {covariate_name}."
        hint = t"{Parameter('types', {self.name: 'category'})} keeps them distinct."
        return [Diagnostic("merged_variants", message, hint, self.name)]


def find_first_indices(keys: list[str]) -> Array:
    """For each key, the index of its first occurrence."""
    first: dict[str, int] = {}
    return np.array([first.setdefault(key, index) for index, key in enumerate(keys)], int)


def compare_distributions(
    codes: Array, first: Array, second: Array, covariates: Sequence[Array]
) -> Array:
    """Whether the rows with code `first[i]` and `second[i]` differ in any covariate (G-test)."""
    tested = np.union1d(first, second)
    rows = np.flatnonzero(np.isin(codes, tested))
    table_rows = np.searchsorted(tested, codes[rows])
    differs = np.zeros(len(first), bool)
    for bins in covariates:
        width = bins.max() + 1
        table = np.bincount(table_rows * width + bins[rows], minlength=len(tested) * width)
        histograms = table.reshape(-1, width)[np.searchsorted(tested, [first, second])]
        differs |= compute_g_test_p_values(*histograms) < _SIGNIFICANCE / len(covariates)
    return differs


def bin_by_quantile(values: Array) -> Array:
    """Each number's quantile bin. Missing values have a bin of their own."""
    is_known = ~np.isnan(values)
    ordered = np.sort(values[is_known])
    edges = np.unique(ordered[:: len(ordered) // _BIN_COUNT + 1])
    # Searching from both sides gives a value on an edge, such as a frequent 0, its own bin.
    bins = np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")
    return np.unique(np.where(is_known, bins + 1, 0), return_inverse=True)[1]
