"""Stratified undersampling that keeps every row of the small strata."""

import numpy as np

from autoimb.runtime.arrays import Array


def compute_stratum_cap(counts: Array, size: int) -> int:
    """The most rows that each stratum may keep, so that all together have about `size`."""
    ordered = np.sort(counts)
    # For each stratum, the cap that yields `size` rows if all smaller strata are kept in full.
    caps = (size - (np.cumsum(ordered) - ordered)) / np.arange(len(counts), 0, -1)
    return max(1, int(caps.max()))


def undersample_majority_strata(
    strata: Array, size: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The sorted indices of about `size` rows, and their inverse sampling probabilities."""
    if len(strata) <= size:
        return np.arange(len(strata)), np.ones(len(strata))
    counts = np.bincount(strata)
    kept = np.minimum(counts, compute_stratum_cap(counts, size))
    draws = [rng.choice(np.flatnonzero(strata == s), n, replace=False) for s, n in enumerate(kept)]
    rows = np.sort(np.concatenate(draws))
    return rows, counts[strata[rows]] / kept[strata[rows]]


def select_representative_rows(sampling_weights: Array | None) -> Array | slice:
    """Thins a weighted sample to a uniform one of its population, by rejection sampling."""
    if sampling_weights is None:
        return slice(None)
    draws = np.random.default_rng(0).random(len(sampling_weights))
    return np.flatnonzero(draws * sampling_weights.max() < sampling_weights)
