"""Scores labeled rows in batches, and keeps what their metrics need in bounded memory."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from autoimb.commands.shared.labels import encode_labels
from autoimb.commands.shared.matrix_reader import MatrixReader
from autoimb.commands.shared.scoring import iter_matrices
from autoimb.io.table import TableReader
from autoimb.metrics.rare import extract_rare_outputs
from autoimb.metrics.relevance import RELEVANCE_THRESHOLD, Relevance
from autoimb.persistence.migrations import format_1
from autoimb.runtime.arrays import Array
from autoimb.runtime.decision.rules import to_log_odds
from autoimb.runtime.features.matrix import FeatureMatrix
from autoimb.runtime.model import Model
from autoimb.runtime.parsing.names import find_columns
from autoimb.utils.global_settings import limit_blas_threads
from autoimb.utils.hashing import hash_rows, hash_rows_uint32
from autoimb.utils.reservoir import Strata, StratifiedReservoir

# Log-odds that divide the strata. High scores are few, so all are kept, and the ranking is exact
# where precision depends on it.
_LOG_ODDS_EDGES = np.arange(-9, 2, 1.5)


@dataclass(frozen=True)
class ScoredRows:
    frame: pd.DataFrame  # The raw cells of the target and of other columns that the metrics need.
    # The costs and `is_new_entity`, and then each model's scores, predictions and row hashes.
    arrays: list[Array]

    @property
    def costs(self) -> Array | None:
        return self.arrays[0] if self.arrays[0].size else None

    @property
    def is_new_entity(self) -> Array:
        return self.arrays[1]

    def get_outputs(self, model_index: int) -> tuple[Array, Array]:
        return self.arrays[3 * model_index + 2], self.arrays[3 * model_index + 3]

    def get_hashes(self, model_index: int) -> Array:
        return self.arrays[3 * model_index + 4]

    def select_rows(self, rows: Array) -> ScoredRows:
        return ScoredRows(self.frame.iloc[rows], [values[rows] for values in self.arrays])

    @staticmethod
    def concatenate_rows(parts: Sequence[ScoredRows]) -> ScoredRows:
        arrays = zip(*(part.arrays for part in parts), strict=True)
        return ScoredRows(
            pd.concat(part.frame for part in parts), list(map(np.concatenate, arrays))
        )


def score_rows(
    source: TableReader,
    models: Sequence[Model],
    readers: Sequence[MatrixReader],
    names: Sequence[str],
    max_rows: int,
) -> tuple[ScoredRows, Array | None]:
    """Scores every row, and keeps the columns `names`, of which the target is the first.

    Beyond `max_rows`, the result is a sample with its weights. Its confusion matrix is exact.
    """
    reservoir = StratifiedReservoir(ScoredRows.select_rows, ScoredRows.concatenate_rows)
    codes: dict[int, int] = {}  # Numbers the strata densely.
    with limit_blas_threads():
        for table, matrices in iter_matrices(source, readers):
            table, costs = readers[0].join_lookups(table), matrices[0].costs
            arrays = [np.empty((len(table.frame), 0)) if costs is None else costs]
            new = models[0].ensemble.new_entities
            arrays.append(
                new.compute_mask(matrices[0]) if new else np.zeros(len(table.frame), bool)
            )
            for model, rows in zip(models, matrices, strict=True):
                arrays += [*model.compute_outputs(rows), _hash_rows(model, rows)]
            frame = models[0].schema.add_parts(table.frame, names)
            indices = dict.fromkeys(find_columns(names, frame.columns).values())
            scored = ScoredRows(frame.iloc[:, list(indices)], arrays)
            positions, keys = pd.factorize(_compute_strata(scored, models, table.decimal))
            strata = np.array([codes.setdefault(key, 1 + len(codes)) for key in keys.tolist()])
            reservoir.add_batch(scored, Strata(strata[positions]), max_rows)
    scored, _, weights = reservoir.get_sample()
    return scored, weights


def _hash_rows(model: Model, rows: FeatureMatrix) -> Array:
    if model.card["training_rows"] is None:
        return format_1.hash_rows(rows.matrix)
    return hash_rows_uint32(model.schema.drop_history_features(rows.matrix))


def _compute_strata(rows: ScoredRows, models: Sequence[Model], decimal: str) -> Array:
    """A key for each combination of the outcome, the models' decisions and the score's bin."""
    model, card = models[0], models[0].card
    y = encode_labels(rows.frame.iloc[:, 0], model.labels, card["placeholders"], decimal)
    if card["relevance"]:
        is_rare = Relevance.from_json(card["relevance"])(np.nan_to_num(y)) > RELEVANCE_THRESHOLD
        y = np.where(np.isnan(y), np.nan, is_rare)
    parts = [np.nan_to_num(y, nan=-1)]
    for index in range(len(models)):
        scores, y_pred = rows.get_outputs(index)
        rare = extract_rare_outputs(scores, y_pred, card["majority_class"])
        parts += [y_pred] if model.labels else [rare.is_flagged] if rare else []
        if rare and not index:
            log_odds = to_log_odds(rare.probabilities[:, None])[:, 0]
            parts.append(np.digitize(log_odds, _LOG_ODDS_EDGES))
    return hash_rows(np.column_stack(parts))
