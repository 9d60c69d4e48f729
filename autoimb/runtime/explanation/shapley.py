"""Shapley values of a whole ensemble, by permutation sampling (Strumbelj and Kononenko 2014).

Each path replaces the columns of one background row (its *origin*) by those of the explained row,
in its own order, and credits each column (a *player*) with the change in the score. A path is
scored by only one fold's models: across paths the folds average out as the orders do, at a fraction
of the cost.
"""

from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array
from ..features.matrix import FeatureMatrix
from ..parsing.ngrams import NgramCounts
from ..predictors.ensemble import Ensemble
from ..schema import Schema

MAX_PLAYERS = 120  # In a wider table, the least important columns are grouped as one player.
_BLOCK_CELLS = 4_000_000  # Bounds the size of the coalition rows that are scored in one call.


@dataclass
class ShapleyBackground:
    """Synthetic rows, weighted by the share of the training rows that each represents."""

    matrix: Array
    weights: Array
    ngram_counts: dict[int, NgramCounts] = field(default_factory=dict)

    @property
    def rows(self) -> FeatureMatrix:
        return FeatureMatrix(self.matrix.astype(float), self.ngram_counts)


def assign_players(schema: Schema, importance: dict[str, float]) -> tuple[list[str], Array]:
    """The players' names, and each feature's player index."""
    names, feature_players = schema.source_names, schema.source_indices
    if len(names) <= MAX_PLAYERS:
        return names, feature_players
    by_importance = np.argsort([-importance.get(name, 0) for name in names], kind="stable")
    kept, players = np.sort(by_importance[: MAX_PLAYERS - 1]), np.full(len(names), MAX_PLAYERS - 1)
    players[kept] = np.arange(len(kept))
    return [*(names[index] for index in kept), "other columns"], players[feature_players]


def estimate_shapley_values(
    ensemble: Ensemble,
    schema: Schema,
    background: ShapleyBackground,
    feature_players: Array,
    rows: FeatureMatrix,
    output_indices: Array,
) -> Array:
    """Shape: (rows, players). `output_indices` has the score column to explain for each row."""
    references, player_count = background.rows, feature_players.max() + 1
    ngram_counts = {
        k: d.merge_counts(references.ngram_counts[k]) for k, d in rows.ngram_counts.items()
    }
    permutations = _sample_permutations(len(references), player_count)
    fold_count = max(len(member.folds) for member in ensemble.members)
    values = np.zeros((len(rows), player_count))
    for fold in range(min(fold_count, len(references))):
        model, paths = ensemble.select_fold(fold), np.arange(fold, len(references), fold_count)
        origins, steps = references.matrix[paths], permutations[paths]
        origin_scores = model(references[paths])
        size = max(1, _BLOCK_CELLS // (origins.size * player_count))
        for block in (slice(start, start + size) for start in range(0, len(rows), size)):
            matrix, outputs = rows.matrix[block], output_indices[block]
            coalitions, is_change = _build_coalition_rows(matrix, origins, steps, feature_players)
            schema.set_date_differences(coalitions)
            scores = model(FeatureMatrix(coalitions, ngram_counts))
            scores = scores[np.arange(len(scores)), outputs[np.nonzero(is_change)[0]]]
            # Shape: (rows, paths, steps). A step that changes nothing repeats the previous score.
            path_scores = np.zeros((*is_change.shape[:2], player_count + 1))
            path_scores[..., 0] = origin_scores[:, outputs].T
            path_scores[..., 1:][is_change] = scores
            last_change = np.maximum.accumulate(is_change * np.arange(1, player_count + 1), axis=2)
            path_scores[..., 1:] = np.take_along_axis(path_scores, last_change, axis=2)
            changes = np.take_along_axis(np.diff(path_scores), steps[None], axis=2)
            values[block] += np.einsum("rpc,p->rc", changes, background.weights[paths])
    return values


def _sample_permutations(path_count: int, player_count: int) -> Array:
    """For each path, the step at which each player changes.

    A Latin hypercube puts each player early and late equally often, and every second path is the
    reverse of the one before. `RandomState` gives the same numbers in every NumPy version.
    """
    half = (path_count + 1) // 2
    random = np.random.RandomState(0).random_sample((2, half, player_count))
    sort_keys = random[0].argsort(axis=0) + random[1]
    sort_keys = np.stack([sort_keys, -sort_keys], axis=1).reshape(-1, player_count)[:path_count]
    return sort_keys.argsort(axis=1).argsort(axis=1)


def _build_coalition_rows(
    matrix: Array, origins: Array, steps: Array, feature_players: Array
) -> tuple[Array, Array]:
    """The row after each step that changes it, and a (rows, paths, steps) mask of those steps."""
    rows = matrix[:, None]
    differs = (rows != origins) & ~(np.isnan(rows) & np.isnan(origins))
    is_change = np.zeros((len(matrix), *steps.shape), bool)
    row, path, feature = np.nonzero(differs)
    is_change[row, path, steps[path, feature_players[feature]]] = True
    row, path, step = np.nonzero(is_change)
    is_replaced = steps[:, feature_players][path] <= step[:, None]
    return np.where(is_replaced, matrix[row], origins[path]), is_change


def rescale_to_total(values: Array, totals: Array) -> Array:
    """Distributes each row's sampling error in proportion to the absolute values."""
    sizes = np.abs(values) + 1e-15
    return values + sizes * ((totals - values.sum(axis=1)) / sizes.sum(axis=1))[:, None]
