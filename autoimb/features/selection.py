"""Feature selection by significance tests, and by the split gains of a small booster."""

import numpy as np
from scipy.special import chdtrc

from autoimb.features.numeric import standardize_columns
from autoimb.inference.split_gains import compute_split_gains
from autoimb.runtime.arrays import Array
from autoimb.runtime.parsing.cells import MAX_MAGNITUDE
from autoimb.utils.sampling import undersample_majority_strata

_MIN_FEATURES = 30  # Selected regardless of their p-values.
_EXPECTED_FALSE_POSITIVES = 10  # The expected number of selected noise columns.
_MAX_TESTED_CELLS = 20_000_000  # Rows times columns; the rows of a larger matrix are subsampled.
_N_BINS = 8  # By quantile, and one more for missing values.
_CORRELATION_Z_LIMIT = 3  # Z-scores are clipped here, so that outliers cannot dominate.
# Products are tested among this many of the best columns, on this many rows and target columns.
_PRODUCT_COLUMNS, _PRODUCT_ROWS, _PRODUCT_TARGETS = 1500, 5000, 3
_N_TESTS = 3  # Correlation, ANOVA and interaction, for the Bonferroni correction.
# The booster that ranks columns: its sample, and its trees over all targets. They bound its time.
_GAIN_ROWS, _GAIN_TREES, _GAIN_DEPTH = 5000, 30, 5


def rank_by_split_gain(matrix: Array, columns: Array, targets: Array, strata: Array) -> Array:
    """Indices into `columns`, by descending gain. Unlike a test, it ranks redundant ones low."""
    rows = undersample_majority_strata(strata, _GAIN_ROWS, np.random.default_rng(0))[0]
    numbers = matrix[np.ix_(rows, columns)].clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    rounds = max(2, _GAIN_TREES // targets.shape[1])
    gains = compute_split_gains(numbers, targets[rows], _GAIN_DEPTH, rounds)
    return np.argsort(-gains, kind="stable")


def rank_features(numbers: Array, targets: Array) -> tuple[Array, int]:
    """The column indices by ascending p-value, and how many of them to select."""
    step = numbers.size // _MAX_TESTED_CELLS + 1
    z_scores = standardize_columns(numbers[::step])[2].astype(np.float32)
    targets = (targets[::step] - targets[::step].mean(axis=0)).astype(np.float32)
    targets /= targets.std(axis=0) + 1e-9
    values = np.nan_to_num(z_scores).clip(-_CORRELATION_Z_LIMIT, _CORRELATION_Z_LIMIT)
    values -= values.mean(axis=0)
    values /= values.std(axis=0) + 1e-9
    linear = chdtrc(1, np.square(targets.T @ values).max(axis=0).astype(float) / len(values))
    p_values = np.minimum(linear, _compute_anova_p_values(z_scores, targets)) * targets.shape[1]
    best = np.argsort(p_values, kind="stable")[:_PRODUCT_COLUMNS]
    step = len(values) // _PRODUCT_ROWS + 1
    values, targets = values[::step, best], targets[::step, :_PRODUCT_TARGETS]
    p_values[best] = np.minimum(p_values[best], _compute_interaction_p_values(values, targets))
    count = np.count_nonzero(_N_TESTS * p_values < _EXPECTED_FALSE_POSITIVES / len(p_values))
    return np.argsort(p_values, kind="stable"), max(_MIN_FEATURES, int(count))


def _compute_anova_p_values(z_scores: Array, targets: Array) -> Array:
    """The p-value of a one-way analysis of variance over each column's bins."""
    ordered, n_known = np.sort(z_scores, axis=0), (~np.isnan(z_scores)).sum(axis=0)
    edges = np.take_along_axis(ordered, np.arange(1, _N_BINS)[:, None] * n_known // _N_BINS, axis=0)
    bins = np.where(np.isnan(z_scores), _N_BINS, sum(z_scores > edge for edge in edges))
    statistics = np.zeros((targets.shape[1], z_scores.shape[1]))
    n_bins = np.zeros(z_scores.shape[1])
    for index in range(_N_BINS + 1):
        in_bin = (bins == index).astype(np.float32)
        counts = in_bin.sum(axis=0)
        statistics += np.square(targets.T @ in_bin) / np.maximum(counts, 1)
        n_bins += counts > 0
    return chdtrc(np.maximum(n_bins - 1, 1), statistics.max(axis=0))


def _compute_interaction_p_values(values: Array, targets: Array) -> Array:
    """The Bonferroni-corrected p-value of each column's best product with any column."""
    squares, statistics = np.square(values), []
    for target in targets.T[:, :, None]:
        variances = (squares * target**2).T @ squares
        products = (values * target).T @ values
        statistics.append((np.square(products) / (variances + 1e-6)).max(axis=0))
    return chdtrc(1, np.max(statistics, axis=0).astype(float)) * values.shape[1] * len(statistics)
