"""Shifts in the level of a numeric target over time, such as a price rise."""

import numpy as np
from scipy.stats import median_abs_deviation

from autoimb.runtime.arrays import Array

_N_BLOCKS = 32  # Blocks of consecutive rows, whose means capture autocorrelated noise.
_MIN_BLOCK_ROWS = 5
_MIN_Z = 3.5  # The z-score of an outlier; high, because several periods are tested.
_POOLING_Z = 2.0  # Two mean errors are pooled if they are within this many standard errors.


def estimate_latest_bias(errors: Array, weights: Array, times: Array | None) -> float:
    """Return the mean error; with `times`, over the longest final window in which it is constant.

    By Lepski's method, the window doubles while its mean agrees with those of all shorter ones.
    """
    bias, standard_error = _estimate_mean(errors, weights)
    if times is None or len(errors) < _N_BLOCKS * _MIN_BLOCK_ROWS:
        return bias
    blocks = np.array_split(np.argsort(-times, kind="stable"), _N_BLOCKS)
    means = np.array([np.average(errors[rows], weights=weights[rows]) for rows in blocks])
    # Differences between adjacent blocks estimate the noise, and are robust to the shift itself.
    block_std = median_abs_deviation(np.diff(means), scale="normal") / np.sqrt(2)
    block_std = max(block_std, standard_error * np.sqrt(_N_BLOCKS))
    low, high = -np.inf, np.inf
    for size in 2 ** np.arange(int(np.log2(_N_BLOCKS)) + 1):
        rows, margin = np.concatenate(blocks[:size]), _POOLING_Z * block_std / np.sqrt(size)
        mean = float(np.average(errors[rows], weights=weights[rows]))
        if not low <= mean <= high:
            break
        low, high, bias = max(low, mean - margin), min(high, mean + margin), mean
    return bias


def find_shifted_periods(errors: Array, weights: Array, periods: Array) -> Array:
    """Return the periods whose mean error is an outlier: the level shifted after training."""
    indices, means, standard_errors = _summarize_periods(errors, weights, periods)
    std = np.hypot(standard_errors, median_abs_deviation(means, scale="normal"))
    return indices[np.abs(means - np.median(means)) > _MIN_Z * std]


def find_representative_periods(errors: Array, weights: Array, periods: Array) -> Array:
    """Return the periods whose mean error the exported model is likely to share.

    A bias common to all periods, such as a lag behind a trend, will persist. A bias in only some
    came from a shift that the exported model has been trained on. In that case the reference is
    whichever of the last two periods has the smaller bias.
    """
    indices, means, standard_errors = _summarize_periods(errors, weights, periods)
    if (np.abs(means - np.average(errors, weights=weights)) <= _MIN_Z * standard_errors).all():
        return indices
    reference = min(range(len(means))[-2:], key=lambda index: abs(means[index]))
    std = np.hypot(standard_errors, standard_errors[reference])
    return indices[np.abs(means - means[reference]) <= _POOLING_Z * std]


def _summarize_periods(errors: Array, weights: Array, periods: Array) -> tuple[Array, ...]:
    """Return the distinct periods, their mean errors and the standard errors of those means."""
    indices = np.unique(periods)
    estimates = [_estimate_mean(errors[periods == i], weights[periods == i]) for i in indices]
    return indices, *np.transpose(estimates)


def _estimate_mean(values: Array, weights: Array) -> tuple[float, float]:
    """Return the weighted mean and its standard error."""
    mean = np.average(values, weights=weights)
    return float(mean), float(np.linalg.norm(weights * (values - mean)) / weights.sum())
