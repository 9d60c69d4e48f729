"""The search's Optuna study: a fixed portfolio of initial configurations, then TPE sampling."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import optuna
from optuna.trial import TrialState

from autoimb.hyperparameters import TrialConfig
from autoimb.runtime.arrays import Array
from autoimb.trials.space import SearchSpace
from autoimb.trials.trial import PruningBound, Trial
from autoimb.utils.global_settings import QUIET_OPTUNA
from autoimb.validation.evaluators import Evaluator

STUDY_NAME = "autoimb"
_N_STARTUP_TRIALS = 4  # Random trials before TPE starts. Portfolio trials count toward them.
# TPE converges on one model, but an ensemble needs several tuned ones. This fraction of the trials
# is therefore assigned one of the top models at random.
_N_TOP_MODELS, _TOP_MODEL_SHARE = 4, 0.5
_MAX_MODEL_FAILURES = 3  # TPE ignores failed trials, so it would keep proposing a failing model.
# Pruning starts once the best trial beats a constant prediction by this many standard errors, or
# by this fraction of its loss, which a small table with a skewed target reaches first.
_SKILL_Z, _SKILL_SHARE = 2.0, 0.08
# The pruning bound's slack, as fractions of the best trial's skill (its gain over a constant).
_BASE_SLACK = 0.02  # For any trial.
_MAX_MODEL_SLACK = 0.25  # Added for a weaker model, which may still help the ensemble.
_SCORE_EPSILON = 1e-6  # Keeps the objective finite when the metric is 0.


@dataclass(frozen=True)
class Proposal:
    number: int
    config: TrialConfig
    bound: PruningBound | None
    is_screening: bool = False


class TrialProposer:
    """Depends only on the results passed to `report_trial`, which makes a search reproducible.

    The study minimizes the loss. `scale_by_metric` is for a metric that the loss predicts poorly:
    the objective is then the loss divided by the metric, or multiplied if lower is better.
    """

    def __init__(
        self,
        space: SearchSpace,
        portfolio: list[TrialConfig],
        evaluator: Evaluator,
        seed: int,
        scale_by_metric: bool,
    ) -> None:
        self.space, self.evaluator, self.scale_by_metric = space, evaluator, scale_by_metric
        self._portfolio, self._rng = list(portfolio), np.random.default_rng(seed)
        self._best_loss: dict[str, float] = {}  # By model.
        self._failure_counts: Counter[str] = Counter()
        self._best_row_losses: Array | None = None
        self._constant_row_losses = evaluator.compute_losses(evaluator.make_constant_scores())
        self._running_trials: dict[int, optuna.Trial] = {}
        with QUIET_OPTUNA:
            sampler = optuna.samplers.TPESampler(
                n_startup_trials=_N_STARTUP_TRIALS,
                multivariate=False,
                constant_liar=False,
                seed=int(self._rng.integers(2**31)),
            )
            self.study = optuna.create_study(sampler=sampler, study_name=STUDY_NAME)

    def restore_trials(self, trials: Iterable[Trial], scores: dict[int, Array]) -> None:
        """Adds a resumed run's trials to the study, with placeholders for missing numbers."""
        for trial in sorted(trials, key=lambda trial: trial.number):
            while len(self.study.get_trials(deepcopy=False)) < trial.number:
                placeholder = self.study.ask()
                self._running_trials[placeholder.number] = placeholder
            self.propose_trial(trial.config)
            self.report_trial(trial, scores.get(trial.number))
        self.prune_running_trials()

    def propose_trial(
        self, config: TrialConfig | None = None, is_screening: bool = False
    ) -> Proposal:
        """Starts a trial of `config`; by default the portfolio's next, and then a sampled one."""
        config = config or next(iter(self._portfolio), None)
        self._portfolio = [other for other in self._portfolio if other != config]
        fixed_params = self.space.to_optuna_params(config) if config else self._sample_fixed_model()
        self.study.enqueue_trial(fixed_params)
        trial = self.study.ask()
        self._running_trials[trial.number] = trial
        suggested = self.space.suggest_config(trial)
        config = replace(config or suggested, params=suggested.params)
        is_exempt = is_screening or config.growth or config.is_core
        bound = None if is_exempt else self._compute_pruning_bound(config.model)
        return Proposal(trial.number, config, bound, is_screening)

    def report_trial(self, trial: Trial, scores: Array | None) -> None:
        running, model = self._running_trials.pop(trial.number), trial.config.model
        details = {"seconds": trial.seconds, "growth": trial.config.growth, "error": trial.error}
        details["capacity"] = trial.config.capacity if trial.config.capacity > 1 else None
        for name, value in (trial.metrics | {k: v for k, v in details.items() if v}).items():
            running.set_user_attr(name, value)
        self._failure_counts[model] += trial.state in ("failed", "stopped")
        if trial.state in ("pruned", "screened"):
            running.report(trial.loss, step=0)
        if trial.state != "complete":
            state = TrialState.FAIL if trial.state == "failed" else TrialState.PRUNED
            self.study.tell(running, state=state)
            return
        self.study.tell(running, self._compute_objective(trial))
        # These do not set the pruning bound: other trials could not match a promoted one, and one
        # with drift features may be ineligible.
        if not (trial.config.is_rerun or trial.config.has_drift_features):
            if scores is not None and trial.loss < min(self._best_loss.values(), default=np.inf):
                first_repeat_ratio = trial.first_repeat_loss / max(trial.loss, 1e-12)
                row_losses = self.evaluator.compute_losses(scores) * first_repeat_ratio
                self._best_row_losses = row_losses.astype(np.float32)
            self._best_loss[model] = min(trial.loss, self._best_loss.get(model, np.inf))

    def prune_running_trials(self) -> None:
        while self._running_trials:
            trial = self._running_trials.popitem()[1]
            trial.set_user_attr("error", "the search stopped before it had finished")
            self.study.tell(trial, state=TrialState.PRUNED)

    def _sample_fixed_model(self) -> dict[str, Any]:
        """The next trial's model as a fixed parameter, or an empty dict to let TPE choose."""
        failing = {m for m, count in self._failure_counts.items() if count >= _MAX_MODEL_FAILURES}
        ranked = sorted(self._best_loss, key=self._best_loss.__getitem__)
        if ranked and not failing <= set(ranked):
            return {"model": ranked[self._rng.integers(len(ranked))]}
        if ranked and self._rng.random() < _TOP_MODEL_SHARE:
            return {"model": ranked[self._rng.integers(min(len(ranked), _N_TOP_MODELS))]}
        return {}

    def _compute_pruning_bound(self, model: str) -> PruningBound | None:
        if self._best_row_losses is None:
            return None
        # If no trial beats a constant, pruning keeps only those that score well by chance, which
        # would bias the estimate.
        gains = self._constant_row_losses - self._best_row_losses
        min_significant_gain = _SKILL_Z * gains.std() * np.sqrt(len(gains))
        if gains.sum() < min(min_significant_gain, _SKILL_SHARE * self._constant_row_losses.sum()):
            return None
        best = min(self._best_loss.values())
        # The slack scales with skill, not loss, since most of the loss may be irreducible noise.
        skill = max(0.0, min(best, self._constant_row_losses.sum() - best))
        model_gap = self._best_loss.get(model, np.inf) - best
        slack = _BASE_SLACK * skill + min(model_gap, _MAX_MODEL_SLACK * skill)
        return PruningBound(self._best_row_losses, slack)

    def _compute_objective(self, trial: Trial) -> float:
        if not self.scale_by_metric:
            return trial.loss
        metric = self.evaluator.metric
        score = np.nan_to_num(metric.apply_sign(trial.metrics[metric.name]))
        # Maps a score of either sign to a positive factor that decreases as the score increases.
        magnitude = abs(score) + _SCORE_EPSILON
        if metric.bounds[0] >= 0:
            return trial.loss * (1 / magnitude if metric.greater_is_better else magnitude)
        return trial.loss * (magnitude / _SCORE_EPSILON) ** -np.sign(score)
