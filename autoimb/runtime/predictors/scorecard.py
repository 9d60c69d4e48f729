"""An additive model of binned features, and the scale of its points."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from .estimators import Predictor, to_probabilities

# The usual scale (Siddiqi 2006): 600 points at odds of 50 to 1 against the positive class, and 20
# more for each doubling of those odds.
BASE_SCORE, BASE_ODDS, POINTS_TO_DOUBLE_ODDS = 600, 50, 20
LOG_ODDS_PER_POINT = -float(np.log(2)) / POINTS_TO_DOUBLE_ODDS


def convert_score_to_log_odds(score: float) -> float:
    return (score - BASE_SCORE) * LOG_ODDS_PER_POINT - float(np.log(BASE_ODDS))


def convert_log_odds_to_score(log_odds: float) -> float:
    return BASE_SCORE + (log_odds + float(np.log(BASE_ODDS))) / LOG_ODDS_PER_POINT


@dataclass
class ScorecardTerm:
    """The bins of one input column, which is a standardized number or a level's code."""

    index: int
    edges: Array | None  # The lower edge of each bin but the first; None for a category.
    raw_edges: Array | None  # The same in the user's units.
    log_odds: Array  # By bin, with the missing value's last; or by level code.

    def find_bins(self, X: Array) -> Array:
        values = X[:, self.index]
        if self.edges is None:
            return values.astype(np.intp)
        # NaN sorts after infinity, which no value reaches.
        return np.searchsorted(np.append(self.edges, np.float32(np.inf)), values, "right")


@dataclass
class ScorecardPredictor(Predictor):
    terms: list[ScorecardTerm]  # Each averages 0 over the ordinary training rows.
    intercept: float
    has_points: bool = False  # Whether all its log-odds are whole numbers of points.

    def compute_terms(self, X: Array) -> Array:
        """Log-odds of the shape (terms, rows)."""
        values = [term.log_odds[term.find_bins(X)] for term in self.terms]
        return np.reshape(values, (len(self.terms), len(X)))

    def __call__(self, X: Array) -> Array:
        return to_probabilities(self.intercept + self.compute_terms(X).sum(axis=0)[:, None])
