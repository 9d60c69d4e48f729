"""Stores finished trials on disk, so that they survive a crash and their models use no memory."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from autoimb.metrics.registry import Metric
from autoimb.runtime.arrays import Array
from autoimb.runtime.predictors.ensemble import Member
from autoimb.trials.trial import Trial, TrialOutcome, rank_trials
from autoimb.utils import files
from autoimb.validation.ensemble_selection import select_shortlist

_N_RETAINED_BY_METRIC = 3  # The best trials by metric, retained in addition to the best by loss.


def _save_pickle(path: Path, value: object) -> None:
    files.write_atomic(path, pickle.dumps(value, protocol=5), durable=False)


def _load_pickle(path: Path) -> Any:
    """None if the file is missing or truncated, as after a power failure."""
    try:
        return pickle.loads(path.read_bytes())
    except FileNotFoundError, EOFError, pickle.UnpicklingError:
        return None


class TrialStore:
    """Every trial's record and scores, and the models of those that could still be exported.

    Those trials are `retained`. `reference_scores` are those of the baseline and the ablations.
    """

    def __init__(self, directory: Path, metric: Metric) -> None:
        self.directory, self.metric = directory, metric
        self.reference_scores: dict[str, Array] = _load_pickle(directory / "references.pkl") or {}
        self.trials: list[Trial] = []
        self.retained: dict[int, Trial] = {}
        self.scores: dict[int, Array] = {}
        self.screening_scores: dict[int, Array] = {}
        for trial, scores in filter(None, map(_load_pickle, sorted(directory.glob("trial-*.pkl")))):
            self.trials.append(trial)
            if trial.state == "screened":
                self.screening_scores[trial.number] = scores
            elif scores is not None:
                self.scores[trial.number] = scores
                if _load_pickle(self._get_path("model", trial.number)):
                    self.retained[trial.number] = trial

    def add_reference(self, name: str, scores: Array) -> None:
        self.reference_scores[name] = scores
        _save_pickle(self.directory / "references.pkl", self.reference_scores)

    def add_outcome(self, outcome: TrialOutcome) -> None:
        trial = outcome.trial
        if outcome.scores is not None and trial.state == "screened":
            self.screening_scores[trial.number] = outcome.scores
        elif outcome.scores is not None:
            self.retained[trial.number], self.scores[trial.number] = trial, outcome.scores
        retained_numbers = self._select_retained_numbers()
        if trial.number in retained_numbers:
            _save_pickle(self._get_path("model", trial.number), outcome.pickled_member)
        else:  # A killed fit may have left a model file with this number.
            self._get_path("model", trial.number).unlink(missing_ok=True)
        _save_pickle(self._get_path("trial", trial.number), (trial, outcome.scores))
        self.trials.append(trial)
        for number in set(self.retained) - retained_numbers:
            del self.retained[number]
            self.scores[number] = self.scores[number].astype(np.float32)  # For the bootstrap.
            self._get_path("model", number).unlink(missing_ok=True)

    def load_member(self, number: int) -> Member:
        return pickle.loads(_load_pickle(self._get_path("model", number)))

    def _select_retained_numbers(self) -> set[int]:
        """The numbers of the trials whose models to keep, independent of completion order."""
        by_loss = rank_trials(self.retained.values())
        by_metric = rank_trials(by_loss, self.metric)
        shortlisted = [by_loss[i] for i in select_shortlist([t.config for t in by_loss])]
        return {trial.number for trial in shortlisted + by_metric[:_N_RETAINED_BY_METRIC]}

    def _get_path(self, kind: str, number: int) -> Path:
        return self.directory / f"{kind}-{number:06}.pkl"
