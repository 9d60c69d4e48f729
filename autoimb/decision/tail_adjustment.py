"""Moving numeric predictions toward the rare values, at a bounded cost in RMSE.

A shift and a cutoff are applied to `expected`, the predicted conditional mean. The shift adds the
local relevance-weighted mean residual, which lowers SERA (the relevance-weighted squared error).
The cutoff moves rows that are likely enough to be rare past the edge of the rare range, as a
lowered threshold does for classes. Only the metric `f1` has a cutoff. For the default, `rare_f1`,
the shift is limited so that the sum of the predictions changes by at most `_SUM_TOLERANCE`.
"""

import numpy as np
from scipy.special import ndtri

from autoimb.metrics.relevance import Relevance
from autoimb.runtime.arrays import Array
from autoimb.runtime.decision.rules import TailAdjustment, TailCutoff

# These three are documented as 5%, 25% and 3%; the difference is a margin for new data.
RMSE_TOLERANCE = 0.04  # The relative increase in RMSE.
_GAIN_TOLERANCE = 0.15  # The share lost of the model's RMSE gain over predicting the mean.
_SUM_TOLERANCE = 0.02  # The relative change in the sum of the predictions.
_MIN_SLOPE = 0.5  # Of shifted against unshifted predictions; less would compress their range.
# Candidates to add to the relevance weights: the lower, the larger the shift. Infinity is no shift.
_RELEVANCE_OFFSETS = (np.inf, 3.0, 1.0, 0.5, 0.25, 0.1)
_SHIFT_FRACTIONS = (1, 0.6, 0.3)  # Tried in case the full shift exceeds a tolerance.
_N_CUTOFFS = 40  # Candidate cutoffs for each tail.
_MAX_FLAGGED_RATIO = 2.5  # The candidates flag up to this many times the expected rare rows.
_EDGE_MARGIN = 0.01  # The minimum distance of a prediction from an edge, in RMSEs; avoids ties.
_MIN_ROWS = 10  # With fewer rows, no adjustment is fitted.
_N_KNOTS = 25  # Knots of the piecewise linear shift.
_KNOT_SPAN = 0.9  # Knots cover this share of the normal scores' range, to avoid its ends.
_BANDWIDTH_FACTOR = 1.2  # Times n ** -0.2 (Silverman's rate), in units of normal scores.


def make_identity_adjustment(bounds: tuple[float, float]) -> TailAdjustment:
    return TailAdjustment(np.zeros(1), np.zeros(1), [], bounds)


def fit_tail_adjustment(
    expected: Array,
    y: Array,
    weights: Array,
    relevance: Relevance,
    metric: str,
    bounds: tuple[float, float],
) -> TailAdjustment:
    """Find the best adjustment for `metric` within the tolerances. `expected` must be sorted."""
    phi = relevance(y)
    sera = np.square(expected - y) * weights @ phi
    if metric not in ("rare_f1", "f1", "sera") or not sera > 0 or len(y) < _MIN_ROWS:
        return make_identity_adjustment(bounds)
    search = _AdjustmentSearch(expected, y, weights, phi)
    if metric == "rare_f1":
        return search.fit_bounded_shift(bounds)
    edges = [  # The direction and the start of each rare range that is unbounded on one side.
        (1, low) if high == np.inf else (-1, high)
        for low, high in relevance.find_rare_ranges()
        if (low == -np.inf) != (high == np.inf) and metric == "f1"
    ]
    return search.fit_shift_and_cutoffs(edges, bounds)


class _AdjustmentSearch:
    """Out-of-fold rows sorted by `expected`. `phi` is the relevance of `y`.

    A row's normal score is the standard normal quantile of its rank.
    """

    def __init__(self, expected: Array, y: Array, weights: Array, phi: Array) -> None:
        self.expected, self.y, self.weights, self.phi = expected, y, weights, phi
        # `kernel` holds each row's weight at each knot: a Gaussian kernel on the normal scores.
        normal_scores = ndtri((np.arange(len(y)) + 0.5) / len(y))
        knot_scores = np.linspace(normal_scores[0], normal_scores[-1], _N_KNOTS) * _KNOT_SPAN
        knots = np.interp(knot_scores, normal_scores, expected)
        self.knots, distinct = np.unique(knots, return_index=True)
        bandwidth = _BANDWIDTH_FACTOR * len(y) ** -0.2
        distances = ((normal_scores - knot_scores[distinct, None]) / bandwidth).astype(np.float32)
        self.kernel = np.exp(-0.5 * np.square(distances).clip(max=100)) * weights

    def fit_bounded_shift(self, bounds: tuple[float, float]) -> TailAdjustment:
        """Find the shift with the lowest SERA among those within all three tolerances."""
        expected, y, shares = self.expected, self.y, self.weights / self.weights.sum()
        base_rmse = np.sqrt(np.square(expected - y) @ shares)
        gain = max(0, np.sqrt(np.square(y - y @ shares) @ shares) - base_rmse)
        max_rmse = base_rmse + min(RMSE_TOLERANCE * base_rmse, _GAIN_TOLERANCE * gain)
        max_bias = _SUM_TOLERANCE * abs(expected @ shares)
        best = make_identity_adjustment(bounds)
        best_sera = np.square(expected - y) @ (shares * self.phi)
        for offset in _RELEVANCE_OFFSETS[2::2]:
            shifts = self._compute_knot_shifts(offset, _MIN_SLOPE)
            row_shifts = np.interp(expected, self.knots, shifts)
            max_fraction = max_bias / max(abs(row_shifts @ shares), 1e-300)
            for fraction in min(1.0, max_fraction) * np.array(_SHIFT_FRACTIONS):
                squares = np.square(expected + fraction * row_shifts - y) * shares
                if np.sqrt(squares.sum()) <= max_rmse and (sera := squares @ self.phi) < best_sera:
                    best = TailAdjustment(self.knots, fraction * shifts, [], bounds)
                    best_sera = sera
        return best

    def fit_shift_and_cutoffs(
        self, edges: list[tuple[int, float]], bounds: tuple[float, float]
    ) -> TailAdjustment:
        """Maximize the expected F1 minus the relative SERA, within `RMSE_TOLERANCE`."""
        base_errors = np.square(self.expected - self.y) * self.weights
        max_squared_error = (1 + RMSE_TOLERANCE) ** 2 * base_errors.sum()
        gap = _EDGE_MARGIN * float(np.sqrt(base_errors.sum() / self.weights.sum()))
        probas = [self._estimate_tail_proba(sign, edge) for sign, edge in edges]
        n_rare, base_sera = sum(proba @ self.weights for proba in probas), base_errors @ self.phi
        best, best_objective = make_identity_adjustment(bounds), -np.inf
        for offset in _RELEVANCE_OFFSETS:
            shifts = self._compute_knot_shifts(offset, min_slope=0)
            shifted = self.expected + np.interp(self.expected, self.knots, shifts)
            errors = np.square(shifted - self.y) * self.weights
            # Totals for every combination of the tails' cutoffs, with one axis per tail.
            totals, candidates = np.array([errors.sum(), errors @ self.phi, 0, 0]), []
            for (sign, edge), proba in zip(edges, probas, strict=True):
                cutoffs, changes = self._evaluate_cutoffs(shifted, proba, sign, edge)
                totals = totals[..., None, :] + changes
                candidates.append([TailCutoff(sign, cut, edge, gap) for cut in cutoffs.tolist()])
            squared_error, sera, tp, n_flagged = np.moveaxis(totals, -1, 0)
            objective = 2 * tp / np.maximum(n_flagged + n_rare, 1e-9) - sera / base_sera
            objective = np.where(squared_error <= max_squared_error, objective, -np.inf)
            if objective.max() > best_objective:
                indices = np.unravel_index(objective.argmax(), objective.shape)
                tails = [candidates[axis][index] for axis, index in enumerate(indices)]
                best = TailAdjustment(self.knots, shifts, tails, bounds)
                best_objective = objective.max()
        return best

    def _compute_knot_shifts(self, offset: float, min_slope: float) -> Array:
        """Return the weighted mean residual at each knot, raised to keep `min_slope`."""
        if offset == np.inf:
            return np.zeros(len(self.knots))
        weights, ramp = self.kernel * (self.phi + offset), (1 - min_slope) * self.knots
        shifts = weights @ (self.y - self.expected) / weights.sum(axis=1)
        return np.maximum.accumulate(shifts + ramp) - ramp

    def _estimate_tail_proba(self, sign: int, edge: float) -> Array:
        """Estimate each row's probability of lying beyond `edge` from its neighbors' residuals."""
        is_beyond = sign * (self.y - self.expected) > sign * (edge - self.knots[:, None])
        rates = (self.kernel * is_beyond).sum(axis=1) / self.kernel.sum(axis=1)
        # Averaged with the observed outcome, since residuals in a tail differ from those near it.
        return (np.interp(self.expected, self.knots, rates) + (sign * (self.y - edge) > 0)) / 2

    def _evaluate_cutoffs(
        self, shifted: Array, proba: Array, sign: int, edge: float
    ) -> tuple[Array, Array]:
        """Return candidate cutoffs, and what each adds to squared error, SERA, tp and flags."""
        order, edge = slice(None, None, -sign), sign * edge  # Mirrors a low tail onto a high one.
        expected, y, shifted = (sign * x[order] for x in (self.expected, self.y, shifted))
        weights, phi, proba = self.weights[order], self.phi[order], proba[order]
        base_errors = np.square(shifted - y)
        base_cost = weights * (np.square(np.minimum(shifted, edge) - y) - base_errors)
        flag_cost = weights * (np.square(np.maximum(shifted, edge) - y) - base_errors) - base_cost
        steps = np.column_stack([flag_cost, flag_cost * phi, weights * proba, weights])
        totals = np.vstack([[base_cost.sum(), base_cost @ phi, 0, 0], steps]).cumsum(axis=0)
        max_flagged = min(len(y) - 1, int(_MAX_FLAGGED_RATIO * proba.sum()) + 1)
        grid = np.linspace(1, max_flagged, _N_CUTOFFS).astype(int)
        counts = np.unique(np.append(grid, min(int((shifted > edge).sum()), len(y) - 1)))
        padded = np.append(np.maximum(expected[0], 2 * edge - expected[0]), expected)
        cutoffs = (padded[counts] + padded[counts + 1]) / 2
        # Rows with equal expected values cannot be split, so count those strictly beyond a cutoff.
        return sign * cutoffs, totals[np.searchsorted(-expected, -cutoffs, side="left")]
