"""Out-of-fold scores on the scale of the exported model.

A calibration and a threshold are fitted on the fold models' scores and applied to the refit's. The
two differ in mean, in variance and in their tied scores. So each fold's model and the refit score
the same reference rows, which both were trained on, and the fold's scores are mapped accordingly.
"""

from dataclasses import replace

import numpy as np

from autoimb.dataset.dataset import Dataset
from autoimb.decision.calibration import fit_prior_shift
from autoimb.decision.level_shifts import estimate_latest_bias
from autoimb.decision.quantile_mapping import map_log_odds, match_distribution
from autoimb.runtime.arrays import Array
from autoimb.runtime.decision.rules import to_log_odds
from autoimb.runtime.parsing.columns import CategoricalColumn
from autoimb.runtime.predictors.ensemble import Ensemble, Member
from autoimb.runtime.predictors.estimators import to_probabilities
from autoimb.utils.sampling import undersample_majority_strata
from autoimb.validation.folds import Folds, Split

REFERENCE_SCORE_COUNT = 36_000  # Reference rows times models: 6,000 rows with five folds.


def make_uncalibrated_ensemble(members: list[Member], weights: list[float]) -> Ensemble:
    template = members[0].calibration
    identity = replace(template, slope=1.0, offsets=np.zeros(len(template.offsets)))
    return Ensemble(members, weights, identity)


def get_entity_feature(data: Dataset) -> tuple[int, int]:
    """Return the index of the entity id's feature, and the code of an unseen id."""
    assert data.entity
    block = data.schema.blocks[data.entity.name]
    assert isinstance(block.column, CategoricalColumn)
    return block.start, block.column.unknown_code


def align_scores(
    raw: Array, fold_models: Ensemble, export: Ensemble, data: Dataset, folds: Folds
) -> tuple[Array, list[Member]]:
    """Return the aligned scores and the members to export.

    `raw` holds the out-of-fold scores of `fold_models`, which has one model for each split.
    """
    reference = _ReferenceSample(data, folds, export)
    is_repeated = sum(len(split.valid) for split in folds.splits) > len(raw)
    sums, counts, last = np.zeros(raw.shape), np.zeros(len(raw)), np.zeros(raw.shape)
    is_new = np.zeros(len(raw), bool) if folds.is_new_entity is None else folds.is_new_entity
    for index, split in enumerate(folds.splits):
        model, rows = fold_models.select_fold(index), np.searchsorted(folds.oof_rows, split.valid)
        scores = model(data.features[split.valid]) if is_repeated else raw[rows]
        if data.target.labels:
            for are_new in np.unique(is_new[rows]).tolist():
                mask = is_new[rows] == are_new
                last[rows[mask]] = reference.map_scores(scores[mask], model, split, are_new)
        else:
            last[rows] = scores - reference.estimate_bias(model, split)
        sums[rows] += last[rows]
        counts[rows] += 1
    aligned, members = sums / counts[:, None], export.members
    if not data.target.labels:
        bias = reference.estimate_bias(export, folds.refit_split)
        members = [replace(m, calibration=m.calibration.add_offset(-bias)) for m in members]
    elif is_repeated and data.target.task == "binary":
        aligned = match_distribution(aligned, last, is_new)  # Averaging has smoothed the scores.
    return aligned, members


class _ReferenceSample:
    """A sample of the training rows, on which the fold models are compared with `export`."""

    def __init__(self, data: Dataset, folds: Folds, export: Ensemble) -> None:
        self.data, self.export, self.rng = data, export, np.random.default_rng(0)
        self.times = None if folds.periods is None else data.times
        train, size = folds.refit_split.train, REFERENCE_SCORE_COUNT // (len(folds.splits) + 1)
        kept, weights = undersample_majority_strata(data.target.strata[train], size, self.rng)
        self.indices, self.weights = train[kept], weights * folds.sampling_weights[train[kept]]
        self._export_scores: dict[bool, Array] = {}

    def estimate_bias(self, model: Ensemble, split: Split) -> float:
        """Return a regression's mean error on its training rows; with periods, on the latest."""
        data, in_train = self.data, np.isin(self.indices, split.train)
        if not (rows := self.indices[in_train]).size:
            return 0.0
        errors = model(data.features[rows])[:, 0] - data.target.y[rows]
        times = None if self.times is None else self.times[rows]
        return estimate_latest_bias(errors, self.weights[in_train] * data.weights[rows], times)

    def map_scores(self, scores: Array, model: Ensemble, split: Split, are_new: bool) -> Array:
        """Map a classifier's `scores` for rows of known entities or, if `are_new`, of new ones."""
        data, in_train = self.data, np.isin(self.indices, split.train)
        if not in_train.any():
            return scores
        rows, weights = data.features[self.indices], self.weights[in_train]
        if are_new:
            feature, unknown_code = get_entity_feature(data)
            rows.matrix[:, feature] = unknown_code
        if self.times is None:
            if are_new not in self._export_scores:
                self._export_scores[are_new] = self.export(rows)
            source, target = model(rows[in_train]), self._export_scores[are_new][in_train]
        else:  # Each model scores the rows as if they came in the period after its training rows.
            rows, is_date = rows[in_train], data.temporal_mask
            date_rows = self.rng.choice(split.valid, len(rows))
            rows.matrix[:, is_date] = data.matrix[np.ix_(date_rows, is_date)]
            source = model(rows)
            rows.matrix[:, data.timestamp_mask] += self.times.max() - self.times[split.valid].min()
            target = self.export(rows)
        if scores.shape[1] > 1:
            shift = fit_prior_shift(source, weights, np.average(target, axis=0, weights=weights))
            return to_probabilities(to_log_odds(scores) + shift)
        log_odds = (to_log_odds(values)[:, 0] for values in (scores, source, target))
        return to_probabilities(map_log_odds(*log_odds, weights=weights, rng=self.rng)[:, None])
