"""Monotone maps from one model's distribution of scores to another's."""

import numpy as np
from scipy.special import expit

from autoimb.runtime.arrays import Array

# Log-odds that agree to these decimals are tied, since equal rows differ by float32 rounding.
_TIE_DECIMALS = 4
# Ties are preserved if this share of the expected positives lies in ties of this many rows.
_MIN_TIED_SHARE, _MIN_TIED_ROWS = 0.25, 10
# Quantile bins, each with an equal share of the expected positives. Single quantiles are noisy,
# since a model that has memorized its training rows gives few of them an intermediate score.
_BIN_COUNT = 4


def map_log_odds(
    values: Array, source: Array, target: Array, *, weights: Array, rng: np.random.Generator
) -> Array:
    """Map `values` as `source` maps to `target`, two models' log-odds for the same rows."""
    target = target.round(_TIE_DECIMALS)
    _, inverse, counts = np.unique(target, return_inverse=True, return_counts=True)
    tied_share = np.average(counts[inverse] >= _MIN_TIED_ROWS, weights=weights * expit(target))
    interpolated = _map_bin_means(values, source, target, weights)
    if tied_share < _MIN_TIED_SHARE:
        return interpolated
    # A model that memorizes its training rows ties them, but not new rows.
    is_tied = np.isin(values.round(_TIE_DECIMALS), source.round(_TIE_DECIMALS))

    def add_jitter(tied: Array) -> Array:
        return tied.round(_TIE_DECIMALS) + rng.random(len(tied)) / 10**_TIE_DECIMALS

    # Return elements of `target`, to reproduce its ties. Ties in `source` get random ranks.
    source, _, source_ranks = _sort_with_ranks(add_jitter(source), weights)
    target, target_weights, _ = _sort_with_ranks(target, weights)
    ranks = np.interp(add_jitter(values), source, source_ranks)
    return np.where(
        is_tied, target[np.searchsorted(np.cumsum(target_weights), ranks)], interpolated
    )


def _sort_with_ranks(values: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Return the sorted values, their weights and their weighted midranks."""
    order = np.argsort(values, kind="stable")
    return values[order], weights[order], np.cumsum(weights[order]) - weights[order] / 2


def _map_bin_means(values: Array, source: Array, target: Array, weights: Array) -> Array:
    """Interpolate linearly between the bins' means, with a constant shift beyond the ends."""
    source, source_weights, ranks = _sort_with_ranks(source, weights)
    target, _, target_ranks = _sort_with_ranks(target, weights)
    target = np.interp(ranks, target_ranks, target)
    mass = np.cumsum(source_weights * expit(target))
    bins = np.unique(np.ceil(mass / mass[-1] * _BIN_COUNT), return_inverse=True)[1]
    bin_weights = np.bincount(bins, source_weights)
    knots, means = (np.bincount(bins, source_weights * x) / bin_weights for x in (source, target))
    return values + np.interp(values, knots, means - knots)


def match_distribution(scores: Array, template: Array, groups: Array) -> Array:
    """Reorder the values of `template` to have the ranks of `scores`, within each group."""
    matched = np.empty_like(template)
    # Ties are broken at random, since the row order may correlate with the target.
    order = np.lexsort((np.random.default_rng(0).random(len(scores)), scores[:, 0], groups))
    matched[order] = template[np.lexsort((template[:, 0], groups))]
    return matched
