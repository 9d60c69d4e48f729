"""The relevance function, which maps a numeric target to an importance in [0, 1] (Ribeiro 2011)."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from autoimb.diagnostics import Parameter
from autoimb.errors import InputError
from autoimb.runtime.arrays import Array

RELEVANCE_THRESHOLD = 0.8  # A target value with a higher relevance is rare.
_WHISKER_IQRS = 1.5  # Tukey's box plot.
_FALLBACK_QUANTILE = 0.9  # Relevance reaches 1 at this quantile of a rare side with no outliers.
_TOLERANCE_FACTOR = 3  # `Relevance.tolerance` in standard deviations, times sqrt(log(n) / n).


@dataclass(frozen=True)
class Relevance:
    """A cubic smoothstep between adjacent control points, and constant outside them."""

    at: tuple[float, ...]  # The target value of each control point, in ascending order.
    heights: tuple[float, ...]  # The relevance of each control point.
    median: float
    tolerance: float  # The largest admissible error where the curve never rises.

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Relevance:
        at, heights = tuple(stored["at"]), tuple(stored["heights"])
        return cls(at, heights, stored["median"], stored["tolerance"])

    @property
    def control_points(self) -> dict[float, float]:
        return dict(zip(self.at, self.heights, strict=True))

    def __call__(self, y: Array) -> Array:
        heights = np.array([*self.heights, self.heights[-1]])
        position = np.interp(y, self.at, np.arange(len(self.at)))
        left = position.astype(int)
        t = position - left
        return heights[left] + (heights[left + 1] - heights[left]) * t * t * (3 - 2 * t)

    def find_rare_ranges(self) -> list[tuple[float, float]]:
        """The intervals of rare values, which may be open at one end."""
        crossings = [-np.inf] if self.heights[0] > RELEVANCE_THRESHOLD else []
        for (left, start), (right, end) in pairwise(self.control_points.items()):
            if (start > RELEVANCE_THRESHOLD) != (end > RELEVANCE_THRESHOLD):
                height = (RELEVANCE_THRESHOLD - start) / (end - start)
                fraction = 0.5 - np.sin(np.arcsin(1 - 2 * height) / 3)  # The inverse smoothstep.
                crossings.append(float(left + fraction * (right - left)))
        return list(zip(crossings[::2], [*crossings, np.inf][1::2], strict=False))


def fit_relevance(
    y: Array, rare: str | None = None, points: Mapping[float, float] | None = None
) -> Relevance:
    """Uses the control `points` if given, otherwise box plot whiskers on the `rare` sides."""
    if not points:
        points = _compute_box_plot_points(np.sort(y), rare)
    elif len(points) < 2 or not all(np.isfinite(x) and 0 <= r <= 1 for x, r in points.items()):
        message = t"{Parameter('relevance')} needs two or more points, each from 0 to 1."
        raise InputError("invalid_relevance", message, "Map target values to their relevance.")
    at, heights = zip(*sorted((float(x), float(r)) for x, r in points.items()), strict=True)
    spread = np.abs(y - y.mean()).std(ddof=1) if len(y) > 1 else 0.0
    tolerance = _TOLERANCE_FACTOR * spread * np.sqrt(np.log(len(y)) / len(y))
    return Relevance(at, heights, float(np.median(y)), float(tolerance))


def _compute_box_plot_points(y: Array, rare: str | None) -> dict[float, float]:
    half, median = (len(y) + 1) // 2, np.median(y)
    low, high = np.median(y[:half]), np.median(y[-half:])  # Tukey's hinges.
    max_whisker = _WHISKER_IQRS * (high - low)
    inside = y[(y >= low - max_whisker) & (y <= high + max_whisker)]
    points = {}
    # Each side's values are ordered from the median outward.
    sides = {"low": (y[y < median][::-1], inside[0]), "high": (y[y > median], inside[-1])}
    for side, (values, whisker) in sides.items():
        if not len(values):
            continue
        if rare in (None, "both", side) and whisker != values[-1]:
            # If one value dominates, the whisker is the median and all other values are rare.
            points[values[0] if whisker == median else whisker] = 1.0
        elif rare in ("both", side):  # Requested, although this side has no outliers.
            points[values[int(_FALLBACK_QUANTILE * len(values))]] = 1.0
        else:
            points[values[-1]] = 0.0
    return points | {median: 0.0}
