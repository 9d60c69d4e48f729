"""Model selection among trials: a greedy ensemble shrunk toward a fixed one, or the best trial."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autoimb.hyperparameters import TrialConfig
from autoimb.runtime.arrays import Array
from autoimb.validation.evaluators import Evaluator

SELECTION_STEPS = 12  # Forward selection steps; a trial may be selected more than once.
MAX_SELECTED = 5  # Distinct trials that it selects, which bounds the size and prediction time.
# The candidates are the best trials overall, the best trials of each model, and the core.
SHORTLIST_SIZE, SHORTLIST_SIZE_PER_MODEL = 30, 3
_SINGLE_BEST_CANDIDATES = 6  # Without an ensemble, the trials that a bootstrap round compares.
# Selection minimizes loss * prediction_time ** _COST_EXPONENT, so doubling the time must lower the
# loss by 0.5%. Where most of the loss is noise, by 0.5% of the best trial's gain over a constant.
_COST_EXPONENT = 0.007
_MIN_SLOPE = 1e-3  # A negative slope would invert a trial that is anticorrelated by chance.
# The core's share of the ensemble is _MAX_CORE_SHARE / (1 + (z / _HALF_SHARE_Z) ** 4), where z is
# the selected trials' gain over it, in standard errors. Selection alone gives z of about 1.7.
_MAX_CORE_SHARE, _HALF_SHARE_Z = 0.75, 2.5
_MIN_CORE_SHARE, _MIN_WEIGHT = 0.2, 0.045  # Less does not repay the added prediction time.
_MIN_CORE_SIZE = 3  # Fewer trials are not a diverse average.


def select_shortlist(configs: Sequence[TrialConfig]) -> list[int]:
    """Return the candidates' indices in `configs`, which are in order of loss."""
    indices, counts = [], Counter[str]()
    for index, config in enumerate(configs):
        counts[config.model] += 1
        is_leading = index < SHORTLIST_SIZE or counts[config.model] <= SHORTLIST_SIZE_PER_MODEL
        if is_leading or config.is_core:
            indices.append(index)
    return indices


@dataclass(frozen=True)
class Candidates:
    """What selection needs to know of the trials, besides their scores."""

    configs: list[TrialConfig]
    costs: Array  # Each one's time to predict a row.
    fixed_cost: float  # The same for the overhead of any ensemble.

    def __getitem__(self, indices: Array) -> Candidates:
        configs = [self.configs[index] for index in indices]
        return Candidates(configs, self.costs[indices], self.fixed_cost)


def fit_ensemble_weights(
    evaluator: Evaluator, scores: list[Array], candidates: Candidates
) -> Array:
    errors = np.array([evaluator.compute_errors(trial).astype(np.float32) for trial in scores])
    errors *= np.sqrt(evaluator.weights, dtype=np.float32)[:, None]
    constant_errors = evaluator.compute_errors(evaluator.make_constant_scores())
    constant_loss = evaluator.weights @ np.square(constant_errors).sum(axis=1)
    return _select_weights(errors.reshape(len(scores), -1), constant_loss, candidates, evaluator)


def average_scores(weights: Array, scores: list[Array]) -> Array:
    used = np.flatnonzero(weights)
    return np.tensordot(weights[used], [scores[index] for index in used], axes=1)


@dataclass
class BootstrapSelector:
    """Repeats model selection on a bootstrap sample, among all complete trials."""

    evaluator: Evaluator
    scores: list[Array]
    candidates: Candidates
    use_ensemble: bool

    def __post_init__(self) -> None:
        mean = np.average(self.scores[0], axis=0, weights=self.evaluator.weights)
        mean_errors = self.evaluator.compute_errors(np.broadcast_to(mean, self.scores[0].shape))
        centered = [(self.evaluator.compute_errors(s) - mean_errors).ravel() for s in self.scores]
        self.centered_y = -mean_errors.astype(np.float32).ravel()
        self.centered_scores = np.array(centered, np.float32)
        self.squared_scores = np.square(self.centered_scores)

    def __call__(self, sample_counts: Array) -> Array:
        """Select a model on the sample with these draw counts; return its scores for all rows."""
        row_weights = self.evaluator.weights * sample_counts
        weights = np.repeat(row_weights, self.scores[0].shape[1]).astype(np.float32)
        # Calibration on all rows has shrunk the trials that scored badly on them, which leaks the
        # out-of-bag rows. So each trial gets a least-squares slope from this sample alone.
        covariance = self.centered_scores @ (weights * self.centered_y)
        variance = self.squared_scores @ weights
        slopes = np.maximum(covariance / np.maximum(variance, 1e-20), _MIN_SLOPE)
        order = np.argsort(slopes * (slopes * variance - 2 * covariance), kind="stable")
        if not self.use_ensemble:
            rows = np.flatnonzero(sample_counts)
            sample = self.evaluator.select_rows(rows, sample_counts[rows])
            finalists = [self.scores[index] for index in order[:_SINGLE_BEST_CANDIDATES]]
            in_bag = (scores[rows] for scores in finalists)
            values = [sample.compute_signed_score(s, sample.predict_tuned(s)) for s in in_bag]
            return finalists[np.argmax(values)]
        kept = order[select_shortlist(self.candidates[order].configs)]
        errors = self.centered_scores[kept] * slopes[kept, None] - self.centered_y
        errors *= np.sqrt(weights)
        constant_loss = weights @ np.square(self.centered_y)
        shares = _select_weights(errors, constant_loss, self.candidates[kept], self.evaluator)
        shares = shares * slopes[kept]
        return average_scores(shares / shares.sum(), [self.scores[index] for index in kept])


def _select_weights(
    errors: Array, constant_loss: float, candidates: Candidates, evaluator: Evaluator
) -> Array:
    """Forward selection, shrunk toward the core's mean unless it is clearly better.

    `errors` has each candidate's weighted errors, flattened over `evaluator`'s rows and outputs.
    """
    selected = _run_forward_selection(errors, constant_loss, candidates)
    is_core = np.array([config.is_core for config in candidates.configs])
    if is_core.sum() < _MIN_CORE_SIZE:
        return selected
    core = is_core / is_core.sum()
    core_losses, losses = np.square(np.array([core, selected], np.float32) @ errors)
    gains = (core_losses - losses).reshape(len(evaluator.y), -1).sum(axis=1, dtype=float)
    variance = np.square(gains - gains.mean()) @ (1 / evaluator.effective_counts)
    z = max(0.0, gains.sum()) / np.sqrt(variance + 1e-30)
    share = _MAX_CORE_SHARE / (1 + (z / _HALF_SHARE_Z) ** 4)
    if share < _MIN_CORE_SHARE:
        return selected
    weights = share * core + (1 - share) * selected
    weights[weights < _MIN_WEIGHT] = 0
    return weights / weights.sum()


def _run_forward_selection(errors: Array, constant_loss: float, candidates: Candidates) -> Array:
    """Caruana's forward selection with replacement, with a penalty on prediction time.

    An ensemble's squared error is a quadratic form in the Gram matrix of the trials' `errors`.
    """
    gram, costs = (errors @ errors.T).astype(float), candidates.costs
    counts, trial_losses = np.zeros(len(gram)), np.diag(gram)
    exponent = _COST_EXPONENT * np.clip(constant_loss / (trial_losses.min() + 1e-12) - 1, 0, 1)
    best_weights, best_loss = counts, np.inf
    for size in range(1, SELECTION_STEPS + 1):
        cross_terms = gram @ counts
        losses = (counts @ cross_terms + 2 * cross_terms + trial_losses) / size**2
        is_member = counts > 0
        times = candidates.fixed_cost + costs @ is_member + costs * ~is_member
        losses = (losses + 1e-12) * times**exponent
        selected = np.where(is_member | (is_member.sum() < MAX_SELECTED), losses, np.inf).argmin()
        counts = counts + (np.arange(len(gram)) == selected)
        if losses[selected] < best_loss:
            best_weights, best_loss = counts / size, losses[selected]
    return best_weights
