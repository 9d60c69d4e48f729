"""Regression outputs: a point prediction, its interval and the probability of a rare value."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from ..arrays import Array
from ..predictors.estimators import to_probabilities
from .rules import TailAdjustment, to_log_odds

# `side` is 1 for a value predicted rare and high, -1 for rare and low, and 0 otherwise.
PREDICTION_DTYPE = np.dtype(
    [(name, float) for name in ("prediction", "expected", "low", "high", "side", "proba_rare")]
)
_MIN_PROBABILITY = 1e-4  # Bounds the log-odds that are features of `RareTailModel`.


@dataclass
class ResidualDistribution:
    """The residual distribution, conditional on the expected value at each of the `knots`."""

    knots: Array
    scales: Array  # The mean absolute error at each knot.
    grid: Array  # Errors, in units of that scale.
    cdf: Array  # For each knot, the share of errors up to each point of the grid.

    def interpolate_scale(self, expected: Array) -> Array:
        return np.interp(expected, self.knots, self.scales)

    def evaluate_cdf(self, expected: Array, errors: Array) -> Array:
        """The CDF, by bilinear interpolation. `errors` are in units of the scale."""
        rows = _compute_interpolation_weights(expected, self.knots)
        columns = _compute_interpolation_weights(errors, self.grid)
        corners = product(rows, columns)
        return np.sum([u * v * self.cdf[row, column] for (row, u), (column, v) in corners], axis=0)


def _compute_interpolation_weights(values: Array, points: Array) -> list[tuple[Array, Array]]:
    position = np.interp(values, points, np.arange(len(points)))
    lower, fraction = position.astype(int), position % 1
    return [(lower, 1 - fraction), (np.minimum(lower + 1, len(points) - 1), fraction)]


@dataclass
class RareTailModel:
    """The probability of a rare value above the median (`sign` 1) or below it (`sign` -1)."""

    sign: int
    ranges: list[tuple[float, float]]  # The intervals of rare target values on this side.
    rates: Array  # The share of such values at each knot.
    coefficients: Array  # A logistic regression on the output of `compute_features`.

    def compute_features(
        self, residuals: ResidualDistribution, expected: Array, scale: Array
    ) -> Array:
        """The log-odds from the residual CDF, those from `rates`, and an intercept."""
        from_cdf = np.zeros(len(expected))
        for ends in self.ranges:
            low, high = (residuals.evaluate_cdf(expected, (end - expected) / scale) for end in ends)
            from_cdf += high - low
        estimates = from_cdf, np.interp(expected, residuals.knots, self.rates)
        clipped = (p.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)[:, None] for p in estimates)
        return np.column_stack([*map(to_log_odds, clipped), np.ones(len(expected))])

    def __call__(self, residuals: ResidualDistribution, expected: Array, scale: Array) -> Array:
        log_odds = self.compute_features(residuals, expected, scale) @ self.coefficients
        return to_probabilities(log_odds[:, None])[:, 0]


@dataclass
class IntervalBound:
    """One end of the prediction interval."""

    errors: Array  # The quantile of the scaled errors at each knot.
    point_mass: float  # A frequent value at this end of the target's range, such as 0.
    # At each knot, its probability minus the tail's. Where positive, the bound is `point_mass`.
    excess_mass: Array

    def __call__(self, knots: Array, expected: Array, scale: Array) -> Array:
        end = expected + scale * np.interp(expected, knots, self.errors)
        return np.where(np.interp(expected, knots, self.excess_mass) > 0, self.point_mass, end)


@dataclass
class RegressionRule:
    """Column 0 of `scores` is the expected value. Any other column multiplies the error scale."""

    offset: float  # Corrects the bias that clipping to the bounds adds to the mean.
    adjustment: TailAdjustment
    residuals: ResidualDistribution
    ends: tuple[IntervalBound, IntervalBound]
    sides: list[RareTailModel]
    threshold: float | None  # The probability threshold for predicting a rare side.

    def __call__(self, scores: Array) -> Array:
        y_pred = np.zeros(len(scores), PREDICTION_DTYPE)
        expected = y_pred["expected"] = (scores[:, 0] + self.offset).clip(*self.adjustment.bounds)
        y_pred["prediction"] = self.adjustment(expected[:, None])
        scale = self.residuals.interpolate_scale(expected) * scores[:, 1:].prod(axis=1)
        low, high = (end(self.residuals.knots, expected, scale) for end in self.ends)
        y_pred["low"] = low.clip(self.adjustment.bounds[0], expected)
        y_pred["high"] = high.clip(expected, self.adjustment.bounds[1])
        if self.sides:
            proba = np.array([side(self.residuals, expected, scale) for side in self.sides])
            signs = np.array([side.sign for side in self.sides])[proba.argmax(axis=0)]
            y_pred["side"] = signs * (proba.max(axis=0) >= self.threshold)
            y_pred["proba_rare"] = proba.sum(axis=0).clip(max=1)
        return y_pred


@dataclass
class PointPredictionRule:
    """A point prediction, with no interval and no probability of a rare value."""

    adjustment: TailAdjustment

    def __call__(self, scores: Array) -> Array:
        return to_point_predictions(self.adjustment(scores))


def to_point_predictions(values: Array) -> Array:
    return np.array(values, float).view([("prediction", float)])


def is_point_prediction(y_pred: Array) -> bool:
    return y_pred.dtype != PREDICTION_DTYPE


def to_output_columns(y_pred: Array) -> dict[str, Array]:
    """The columns that `autoimb predict` writes."""
    if is_point_prediction(y_pred):
        return {"prediction": y_pred["prediction"]}
    numbers = {name: y_pred[name] for name in ("prediction", "expected", "low", "high")}
    rare = np.array(["low", "no", "high"], object)[y_pred["side"].astype(int) + 1]
    return numbers | {"rare": rare, "proba_rare": y_pred["proba_rare"]}
