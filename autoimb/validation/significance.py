"""A significance test for the difference between two trials' losses."""

import numpy as np
from scipy import stats

from autoimb.runtime.arrays import Array
from autoimb.validation.evaluators import Evaluator, RegressionEvaluator

_CONFIDENCE = 0.975  # One side of a 95% interval.


def has_lower_loss(scores: Array, other: Array, evaluator: Evaluator, clusters: Array) -> bool:
    """A paired t-test over `clusters`, whose rows correlate. Regression weights by relevance."""
    gains = evaluator.compute_losses(other) - evaluator.compute_losses(scores)
    if isinstance(evaluator, RegressionEvaluator):
        gains *= evaluator.relevance(evaluator.y)
    gains = np.bincount(clusters, gains)
    critical_value = stats.t.ppf(_CONFIDENCE, max(1, len(gains) - 1))
    return bool(gains.sum() > critical_value * gains.std() * np.sqrt(len(gains)))
