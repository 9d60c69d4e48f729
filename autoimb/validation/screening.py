"""The rows on which configurations are compared cheaply, and the optimism of that comparison."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from autoimb.runtime.arrays import Array
from autoimb.utils.sampling import undersample_majority_strata
from autoimb.validation.bootstrap import MIN_ROUNDS, estimate_optimism
from autoimb.validation.evaluators import Evaluator, Outputs
from autoimb.validation.folds import Folds

_MAX_VALID_ROWS = 8000  # With more, scoring a model would take longer than fitting it.
_MIN_EFFECTIVE_SIZE = 20  # With under 10 independent rare rows, a ranking is mostly noise.


@dataclass(frozen=True)
class ScreeningSplit:
    """A sample of one split's rows that keeps the rare ones."""

    split_index: int
    train: Array  # Indices into that split's `train`.
    valid: Array  # Indices into its `valid`.
    oof_indices: Array  # The same rows, as indices into `Folds.oof_rows`.
    evaluator: Evaluator  # Of those rows, weighted to represent all of the split's.


def make_screening_split(
    folds: Folds, strata: Array, evaluator: Evaluator, train_size: int
) -> ScreeningSplit | None:
    """Samples the last split that has enough rare rows, which under a time order is the latest."""
    rng = np.random.default_rng(0)
    for index, split in reversed(list(enumerate(folds.splits))):
        valid, weights = undersample_majority_strata(strata[split.valid], _MAX_VALID_ROWS, rng)
        oof_indices = np.searchsorted(folds.oof_rows, split.valid[valid])
        if evaluator.select_rows(oof_indices).effective_size >= _MIN_EFFECTIVE_SIZE:
            train = undersample_majority_strata(strata[split.train], train_size, rng)[0]
            sample = evaluator.select_rows(oof_indices, weights)
            return ScreeningSplit(index, train, valid, oof_indices, sample)
    return None


def estimate_screening_optimism(
    screening: ScreeningSplit, scores: list[Array], clusters: Array, seed: int
) -> dict[str, float]:
    """By how much choosing the best of `scores` flatters each metric on the screening rows.

    The bootstrap of the final selection cannot show it, since it sees only the promoted trials.
    """
    evaluator = screening.evaluator
    losses = np.array([evaluator.compute_losses(values) for values in scores])

    @cache
    def predict_candidate(index: int) -> Outputs:
        return scores[index], evaluator.predict_tuned(scores[index])

    def select_candidate(sample_counts: Array) -> Outputs:
        return predict_candidate(int((losses @ sample_counts).argmin()))

    best = select_candidate(np.ones(losses.shape[1]))
    clusters = np.unique(clusters[screening.oof_indices], return_inverse=True)[1]
    return estimate_optimism(evaluator, select_candidate, best, clusters, MIN_ROUNDS, seed)[0]
