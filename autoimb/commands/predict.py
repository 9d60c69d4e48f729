"""Predicting the rows of a file in batches."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from autoimb.commands.shared.scoring import ScoringStream
from autoimb.diagnostics import Diagnostic
from autoimb.io.source import Inputs
from autoimb.io.table import Table
from autoimb.io.writers import BatchWriter
from autoimb.metrics.relevance import Relevance
from autoimb.reporting.drift_messages import describe_flag_rate
from autoimb.runtime.arrays import Array
from autoimb.runtime.model import Model
from autoimb.runtime.parsing.names import deduplicate_names, find_columns

_PROBABILITY_DECIMALS = 8  # Keeps the CSV short.
_EXPLAIN_BATCH_ROWS = 1000  # A few seconds of work, since explaining is far slower than scoring.


class _PredictionBatch(NamedTuple):
    output: pd.DataFrame  # The id columns and the predictions.
    priority: Array  # The sort key of `--top`.
    table: Table


class PredictionStream(ScoringStream):
    def __init__(self, model: Model, inputs: Inputs, is_typed: bool) -> None:
        """With `is_typed`, a predicted label has the type that it has in Python."""
        super().__init__(model, inputs)
        self.is_typed, self.has_ids = is_typed, False

    def write_rows(
        self, write_batch: BatchWriter, top: int | None, reasons: int | None, on_progress: Callable
    ) -> None:
        """Writes all rows or the `top` ones, with `reasons` explanation columns."""
        batches, written_count = self._iter_batches(on_progress), 0
        for batch in [_select_top_rows(batches, top)] if top else batches:
            for output in self._explain_batch(batch, reasons) if reasons else [batch.output]:
                write_batch(dict(output.items()))
                written_count += len(output)
                if reasons:
                    on_progress(f"{written_count:,} rows explained")

    def iter_diagnostics(self) -> Iterator[Diagnostic]:
        yield from self.read_diagnostics
        yield from self.reader.iter_diagnostics()
        if (drift := self.monitor.compute_drift()) and drift.has_flag_rate_drift:
            rate = self.monitor.flagged_count / self.row_count
            yield Diagnostic("flag_rate_drift", describe_flag_rate(rate, drift.reference_flag_rate))
        if (count := self.source.skipped_row_count) and not self.has_ids:
            message = t"Empty rows, repeated headers and totals get no prediction ({count:,})."
            hint = "Remove them from the input before joining it to the output by position."
            yield Diagnostic("skipped_rows", message, hint)

    def _iter_batches(self, on_progress: Callable[[str], None]) -> Iterator[_PredictionBatch]:
        model = self.model
        for table, rows, scores, y_pred in self.iter_scores():
            columns = model.build_output_columns(scores, y_pred, rows.costs, not self.is_typed)
            decimals = {n: _PROBABILITY_DECIMALS for n in columns if n.startswith("proba_")}
            output = pd.DataFrame(columns, index=table.frame.index).round(decimals)
            frame = model.schema.add_parts(table.frame, model.card["ids"])
            ids = frame.iloc[:, list(find_columns(model.card["ids"], frame.columns).values())]
            id_names = deduplicate_names([*output.columns, *ids.columns])[output.shape[1] :]
            self.has_ids = bool(id_names)
            joined = pd.concat([ids.set_axis(id_names, axis=1), output], axis=1)
            on_progress(f"{self.row_count:,} rows scored")
            yield _PredictionBatch(joined, self._compute_priority(scores, output), table)

    def _explain_batch(self, batch: _PredictionBatch, count: int) -> Iterator[pd.DataFrame]:
        reader = self.reader
        frame = reader.join_lookups(batch.table).frame
        rows = reader.schema.transform_table(frame, batch.table.decimal, reader.related).rows
        for start in range(0, len(rows), _EXPLAIN_BATCH_ROWS):
            block = slice(start, start + _EXPLAIN_BATCH_ROWS)
            output = batch.output.iloc[block]
            reasons = self.model.build_reason_columns(frame.iloc[block], rows[block], count)
            names = deduplicate_names([*reasons, *output])[count:]
            yield output.set_axis(names, axis=1).assign(**reasons)

    def _compute_priority(self, scores: Array, output: pd.DataFrame) -> Array:
        card, score = self.model.card, scores[:, 0]
        if card["task"] == "binary":
            return np.asarray(output.get("expected_saving", score))
        if card["task"] == "multiclass":
            return 1 - scores[:, card["majority_class"]]
        if not (ranges := Relevance.from_json(card["relevance"] or {}).find_rare_ranges()):
            return score
        # The distance to the edge of the nearest rare range: positive inside, negative outside.
        margin = np.max([np.minimum(score - low, high - score) for low, high in ranges], axis=0)
        # Complex numbers sort by their real part first, so the margin only breaks ties.
        return np.asarray(output.get("proba_rare", 0)) + 1j * margin


def _select_top_rows(batches: Iterator[_PredictionBatch], count: int) -> _PredictionBatch:
    """The `count` rows of highest priority, in descending order, with their row numbers."""
    top = None
    for output, priority, table in batches:
        frame = table.frame
        if top:
            output, frame = pd.concat([top.output, output]), pd.concat([top.table.frame, frame])
            priority = np.append(top.priority, priority)
        order = np.argsort(-priority, kind="stable")[:count]
        top_table = replace(table, frame=frame.iloc[order])
        top = _PredictionBatch(output.iloc[order], priority[order], top_table)
    assert top
    index_name = deduplicate_names([*top.output, "row"])[-1]
    return top._replace(output=top.output.reset_index(names=index_name))
