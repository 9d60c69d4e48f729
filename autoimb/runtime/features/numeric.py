"""The numeric encoder of one training fold, stored as arrays."""

from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array
from ..parsing.cells import MAX_MAGNITUDE

PAIR_OPERATIONS = (np.multiply, np.divide, np.subtract)
MAX_Z_SCORE = 1e6  # Keeps squares finite in float32.
_UNIFORM_BOUND = 1.73  # The uniform distribution on [-1.73, 1.73] has variance 1.
_RANK_WEIGHT = 0.75  # The soft-clipped z-score has the remaining weight, so extremes do not tie.


def append_pair_features(numbers: Array, pairs: Array) -> Array:
    """The numbers, then a column for each (operation, first column, second column)."""
    if not len(pairs):
        return numbers
    with np.errstate(all="ignore"):
        derived = [PAIR_OPERATIONS[k](numbers[:, a], numbers[:, b]) for k, a, b in pairs.tolist()]
    return np.concatenate([numbers, np.array(derived).T.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)], 1)


@dataclass
class NumberEncoder:
    columns: Array  # Indices into the feature matrix.
    limits: Array  # Each column's lower and upper clipping bound.
    pairs: Array  # Rows of (index in `PAIR_OPERATIONS`, first column, second column).
    center: Array
    scale: Array
    indicator_indices: Array  # The indices of the features that had missing values in training.
    quantiles: Array  # One row for each standardized feature.
    knots: Array  # Rows of (feature index, knot of its linear spline).
    soft_limit: float  # The asymptote of `_apply_soft_clip`, in standard deviations.
    # Rows of (feature index, lower bin edge, upper bin edge).
    bins: Array = field(default_factory=lambda: np.empty((0, 3), np.float32))

    def transform(self, matrix: Array) -> Array:
        numbers = append_pair_features(matrix[:, self.columns].clip(*self.limits), self.pairs)
        numbers -= self.center
        numbers /= self.scale
        return numbers.clip(-MAX_Z_SCORE, MAX_Z_SCORE, out=numbers).astype(np.float32)

    def build_dense_blocks(self, kind: str, numbers: Array) -> tuple[list[Array], list[Array]]:
        """The imputed numbers with their missing indicators, and any spline or bin terms."""
        imputed = np.where(np.isnan(numbers), np.float32(0), numbers)
        scaled = self._compute_ranks(imputed) if kind == "ranks" else self._apply_soft_clip(imputed)
        splines = []
        if kind == "splines":
            past_knots = imputed[:, self.knots[:, 0].astype(int)] - self.knots[:, 1]
            splines = [self._apply_soft_clip(np.maximum(past_knots, 0))]
        elif kind == "bins":
            # Piecewise-linear encoding (Gorishniy et al. 2022): how much of each bin is filled.
            indices, low, high = self.bins.T
            filled = imputed[:, indices.astype(int)]
            filled -= (low + high) / 2
            filled /= high - low
            splines = [filled.clip(-0.5, 0.5, out=filled)]
        return [scaled, np.isnan(numbers[:, self.indicator_indices])], splines

    def _apply_soft_clip(self, values: Array) -> Array:
        """Linear near 0 and bounded by `soft_limit`, so that no outlier dominates a fit."""
        return values / np.sqrt(1 + np.square(values / self.soft_limit))

    def _compute_ranks(self, values: Array) -> Array:
        uniform = np.linspace(-_UNIFORM_BOUND, _UNIFORM_BOUND, self.quantiles.shape[1])
        ranks = np.empty(values.shape[::-1], np.float32)
        columns = zip(values.T.astype(float), self.quantiles.astype(float), strict=True)
        for index, (column, quantiles) in enumerate(columns):
            ranks[index] = np.interp(column, quantiles, uniform)
        return _RANK_WEIGHT * ranks.T + (1 - _RANK_WEIGHT) * self._apply_soft_clip(values)
