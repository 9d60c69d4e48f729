"""Permutation importance of the input columns, and the direction of their effects."""

import numpy as np

from autoimb.dataset.dataset import Dataset
from autoimb.results import FeatureEffect
from autoimb.runtime.arrays import Array
from autoimb.runtime.parsing.columns import CategoricalColumn, Column, NumericColumn
from autoimb.runtime.predictors.ensemble import Ensemble
from autoimb.utils.sampling import undersample_majority_strata

_MAX_COLUMNS = 400  # This and the next two limits bound time and memory.
_SCORED_ROWS, _ROWS_PER_COLUMN = 6000, (20, 400)  # The total, and the bounds for each column.
_BATCH_CELLS = 2_000_000  # The approximate number of matrix cells predicted at once.
_MAX_EFFECT_COLUMNS = 20  # As many as the report lists.
_MIN_LEVEL_ROWS = 5  # Sampled rows that a level needs for its effect to be reported.
_MIN_AGREEMENT = 0.5  # Net agreement in sign: 75% of the score change must have one direction.


def compute_permutation_importance(
    ensemble: Ensemble, data: Dataset
) -> tuple[dict[str, float], dict[str, FeatureEffect]]:
    """Return each column's share of the mean score change when shuffled, and its effect."""
    model, sources = ensemble.select_fold(-1), data.schema.source_indices
    # On a wide table, permute the columns that most members have selected.
    selected = [np.unique(sources[fold.encoder.numbers.columns]) for fold in model.folds]
    non_numeric = sources[np.r_[data.blocks.categories, data.blocks.texts]]
    votes = np.bincount(np.concatenate([*selected, *[non_numeric] * len(selected)]))
    used = np.sort(np.argsort(-votes, kind="stable")[: min(_MAX_COLUMNS, np.count_nonzero(votes))])
    rng, size = np.random.default_rng(0), int(np.clip(_SCORED_ROWS // len(used), *_ROWS_PER_COLUMN))
    sample = data.matrix[undersample_majority_strata(data.target.strata, size, rng)[0]]
    shuffled, scores = rng.permutation(sample), model(data.features.replace_matrix(sample))
    changes, increases, majority = [], [], data.target.majority_stratum
    n_batches = min(len(used), len(used) * sample.size // _BATCH_CELLS + 1)
    for batch in np.array_split(used, n_batches):
        permuted = np.concatenate([np.where(sources == i, shuffled, sample) for i in batch])
        deltas = model(data.features.replace_matrix(permuted)).reshape(-1, *scores.shape) - scores
        changes += np.abs(deltas).mean(axis=(1, 2)).tolist()
        increases += list(-deltas[..., majority] if scores.shape[1] > 1 else deltas[..., 0])
    shares = np.array(changes) / (sum(changes) or 1)
    order = np.argsort(-shares, kind="stable")
    names, blocks, effects = data.schema.source_names, data.schema.blocks, {}
    for index in order[:_MAX_EFFECT_COLUMNS]:
        block = blocks[names[used[index]]]
        before, after = sample[:, block.start], shuffled[:, block.start]
        if effect := _estimate_effect(block.column, before, after, increases[index]):
            effects[block.name] = effect
    return {names[used[i]]: round(float(shares[i]), 4) for i in order}, effects


def _estimate_effect(
    column: Column | None, before: Array, after: Array, increases: Array
) -> FeatureEffect | None:
    """`increases` are the score changes as `column`'s values went from `before` to `after`."""
    if isinstance(column, CategoricalColumn):
        means = {
            key: float(increases[after == code].sum() - increases[before == code].sum()) / count
            for key, code in column.levels.items()
            if (count := np.count_nonzero(before == code)) >= _MIN_LEVEL_ROWS
        }
        levels = sorted(means, key=means.__getitem__)
        return {"lowest": levels[0], "highest": levels[-1]} if len(levels) > 1 else None
    signs = np.nan_to_num(np.sign(after - before))
    total = np.abs(signs) @ np.abs(increases)
    if not (total and isinstance(column, NumericColumn | None)):  # None is a history feature.
        return None
    if abs(agreement := signs @ increases / total) < _MIN_AGREEMENT:
        return {"direction": "both"}
    return {"direction": "up" if agreement > 0 else "down"}
