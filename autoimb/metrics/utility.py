"""A numeric prediction's utility: its benefit minus its cost (Ribeiro 2011; R package uba)."""

from functools import lru_cache
from itertools import groupby

import numpy as np

from autoimb.metrics.relevance import Relevance
from autoimb.runtime.arrays import Array


@lru_cache(maxsize=16)
def _find_bumps(relevance: Relevance) -> tuple[Array, Array, Array]:
    """The edges, peaks (padded) and largest admissible errors of the relevance curve's bumps.

    A bump is Ribeiro's term for the interval between two local minima.
    """
    runs = groupby(zip(relevance.at, relevance.heights, strict=True), key=lambda point: point[1])
    at, heights = np.array([(np.mean([x for x, _ in run]), height) for height, run in runs]).T
    rises = np.diff(heights) > 0
    if not rises.any():
        unbounded = np.array([-np.inf, np.inf])
        return unbounded, np.array([-np.inf, at[0], np.inf]), np.array([relevance.tolerance])
    is_minimum = np.append(True, ~rises) & np.append(rises, True)
    is_peak = np.append(True, rises) & np.append(~rises, True)
    edges = np.array([-np.inf, *at[is_minimum], np.inf])
    first, last = int(is_minimum[0]), int(is_minimum[-1])
    inner = slice(first, len(edges) - 1 - last)
    max_errors = 2 * np.minimum(at[is_peak] - edges[:-1][inner], edges[1:][inner] - at[is_peak])
    peaks = np.array([*[-np.inf] * (1 + first), *at[is_peak], *[np.inf] * (1 + last)])
    # An outer bump with no peak takes the maximum error of the adjacent bump.
    return edges, peaks, np.pad(max_errors, (first, last), mode="edge")


def compute_utility(y: Array, predicted: Array, relevance: Relevance) -> Array:
    edges, peaks, max_errors = _find_bumps(relevance)
    bump = np.searchsorted(edges, y, side="right") - 1
    error, is_over = np.abs(predicted - y), predicted > y

    def compute_bounded_loss(distance: Array) -> Array:
        limit = np.minimum(max_errors[bump], np.abs(distance))
        return np.divide(error, limit, out=np.ones(len(y)), where=limit > error)

    lost_benefit = compute_bounded_loss(y - edges[bump + is_over])
    cost = compute_bounded_loss(y - peaks[bump + 2 * is_over])
    true_relevance = relevance(y)
    return true_relevance * (1 - lost_benefit) - (true_relevance + relevance(predicted)) / 2 * cost
