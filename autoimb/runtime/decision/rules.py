"""Calibration of a model's outputs, and the decision rules that turn them into predictions."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..predictors.estimators import to_probabilities

_ORDER_SLOPE = 0.05  # Preserves the order of the rows that are moved past a tail's edge.


def to_log_odds(scores: Array) -> Array:
    """Log-odds, or log-probabilities for several classes: the inverse of `to_probabilities`."""
    scores = scores.astype(float).clip(1e-7, 1 - 1e-7)
    return np.log(scores / (1 - scores)) if scores.shape[1] == 1 else np.log(scores)


@dataclass
class Calibration:
    """An affine transform of the log-odds (Platt scaling), or of a regression's predictions."""

    slope: float
    offsets: Array
    is_classifier: bool

    def add_offset(self, shift: Array | float) -> "Calibration":
        return replace(self, offsets=self.offsets + shift)

    def __call__(self, scores: Array) -> Array:
        if self.is_classifier:
            return to_probabilities(self.slope * to_log_odds(scores) + self.offsets)
        return self.slope * scores.astype(float) + self.offsets


@dataclass
class ThresholdRule:
    threshold: float

    def __call__(self, scores: Array) -> Array:
        return (scores[:, 0] >= self.threshold).astype(int)


@dataclass
class WeightedArgmaxRule:
    """Predicts the class that maximizes `probability * factors - offsets`."""

    factors: Array
    offsets: Array | float = 0.0

    def __call__(self, scores: Array) -> Array:
        return (scores * self.factors - self.offsets).argmax(axis=1)


@dataclass
class TailCutoff:
    """Moves a prediction beyond `edge` if and only if its expected value is beyond `cut`."""

    sign: int  # 1 for the high tail, -1 for the low one.
    cut: float  # The decision threshold on the expected value.
    edge: float  # The target value at which the rare range starts.
    gap: float  # The minimum distance of a prediction from `edge`.

    def __call__(self, expected: Array, predicted: Array) -> Array:
        past_cutoff = self.sign * (expected - self.cut)
        bound = self.sign * self.edge + np.sign(past_cutoff) * self.gap
        signed = self.sign * predicted
        in_tail = np.maximum(signed, bound + _ORDER_SLOPE * past_cutoff)
        return self.sign * np.where(past_cutoff > 0, in_tail, np.minimum(signed, bound))


@dataclass
class TailAdjustment:
    """A monotonic transform of the expected value: regression's form of threshold tuning."""

    knots: Array
    shifts: Array  # Added to the expected value, by linear interpolation between the `knots`.
    tails: list[TailCutoff]
    bounds: tuple[float, float]

    def __call__(self, scores: Array) -> Array:
        expected = scores[:, 0]
        predicted = expected + np.interp(expected, self.knots, self.shifts)
        for tail in self.tails:
            predicted = tail(expected, predicted)
        return predicted.clip(*self.bounds)
