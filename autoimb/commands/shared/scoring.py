"""Scoring a file in batches, while accumulating its diagnostics and drift statistics."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from autoimb.commands.shared.matrix_reader import MatrixReader, build_read_options
from autoimb.commands.shared.related_files import RelatedFiles
from autoimb.io.source import Inputs
from autoimb.io.table import Table, TableReader
from autoimb.metrics.rare import RareOutputs, extract_rare_outputs
from autoimb.monitoring.score_drift import ScoreMonitor
from autoimb.runtime.arrays import Array
from autoimb.runtime.features.matrix import FeatureMatrix
from autoimb.runtime.model import Model
from autoimb.utils import hashing
from autoimb.utils.global_settings import limit_blas_threads

_RELATED_BATCH_ROWS = 50_000  # A row of a few bytes may get hundreds of features.


def iter_matrices(
    source: TableReader, readers: Sequence[MatrixReader]
) -> Iterator[tuple[Table, list[FeatureMatrix]]]:
    """Each batch, and its features by each reader."""
    for reader in readers:  # A row's earlier events may come anywhere in the source.
        reader.extend_history(source.iter_tables())
    tables = source.iter_tables()
    if any(reader.schema.related for reader in readers):
        tables = (part for table in tables for part in _split_table(table))
    return _iter_prefetched((t, [reader.read_matrix(t) for reader in readers]) for t in tables)


def mark_training_rows(model: Model, rows: FeatureMatrix) -> Array:
    """A mask of the `rows` that `model` was trained on. All False if it stores no hashes."""
    if (training_hashes := model.card["training_rows"]) is None:
        return np.zeros(len(rows), bool)
    hashes = hashing.hash_rows_uint32(model.schema.drop_history_features(rows.matrix))
    return hashing.detect_training_rows(training_hashes, hashes)


class ScoringStream:
    """`reader`, `monitor` and the counts are complete once `iter_scores` is exhausted."""

    def __init__(self, model: Model, inputs: Inputs) -> None:
        self.model, card = model, model.card
        self.source = TableReader(inputs.data, build_read_options(model.schema, card["ids"]))
        files = RelatedFiles(inputs.related)
        files.require_used_by(model.schema)
        self.reader = MatrixReader(
            model.schema, card, files.load_data(model.schema, self.source.iter_tables)
        )
        self.read_diagnostics = [*self.source.diagnostics, *files.diagnostics]
        self.monitor = ScoreMonitor(card["score_profile"], card["design_effect"])
        self.row_count = self.training_row_count = 0

    def iter_scores(
        self, monitor_training_rows: bool = True
    ) -> Iterator[tuple[Table, FeatureMatrix, Array, Array]]:
        """Yields each batch's table, features, scores and predictions."""
        model, new_entities = self.model, self.model.ensemble.new_entities
        with limit_blas_threads():
            for table, (rows,) in iter_matrices(self.source, [self.reader]):
                scores, y_pred = model.compute_outputs(rows)
                if rare := extract_rare_outputs(scores, y_pred, model.card["majority_class"]):
                    mask = np.ones(len(rows), bool)
                    if not monitor_training_rows:
                        mask = ~mark_training_rows(model, rows)
                    self.training_row_count += int(np.count_nonzero(~mask))
                    new_count = new_entities.compute_mask(rows)[mask].sum() if new_entities else 0
                    self.monitor.add_batch(RareOutputs(*(v[mask] for v in rare)), int(new_count))
                self.row_count += len(rows)
                yield table, rows, scores, y_pred


def _split_table(table: Table) -> Iterator[Table]:
    for start in range(0, len(table.frame), _RELATED_BATCH_ROWS):
        yield replace(table, frame=table.frame.iloc[start : start + _RELATED_BATCH_ROWS])


def _iter_prefetched[T](items: Iterator[T]) -> Iterator[T]:
    """Computes the next item in another thread while the caller processes the current one."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(next, items, None)
        while (item := future.result()) is not None:
            future = pool.submit(next, items, None)
            yield item
