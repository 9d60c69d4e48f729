"""A linear model's coefficients in the user's units, measured on the exported model.

Its inputs are standardized, bounded and perhaps bent by splines, and its output is calibrated, so
its stored weights are not what a reviewer means by coefficients.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from autoimb.dataset.dataset import Dataset
from autoimb.inspection.shapes import list_frequent_levels
from autoimb.runtime.arrays import Array
from autoimb.runtime.decision.rules import to_log_odds
from autoimb.runtime.explanation.scorecard import MISSING_LEVEL, get_display_offset
from autoimb.runtime.model import Model
from autoimb.runtime.parsing.columns import CategoricalColumn

_QUANTILES = 0.05, 0.25, 0.5, 0.75, 0.95  # The ends of a number's segments.
_MAX_BEND = 0.1  # An effect is one segment if it departs from a line by this share of its range.
_MAX_COLUMNS, _MAX_LEVELS, _MAX_CLASSES = 200, 30, 20  # Bound the table's size.
_MAX_LOG_ODDS_RATIO = 30  # A larger one, from a tiny unit, has no meaningful odds ratio.
type _TableRow = tuple[
    dict[str, Any], Array
]  # The row's labels, and a coefficient for each output.


def compute_coefficients(model: Model, data: Dataset) -> list[dict[str, Any]]:
    """Each varies one feature of a typical row. `data` must not be a weighted sample."""
    probe, lines = _TypicalRow(model, data), list[_TableRow]()
    for name in list(model.card["importance"])[:_MAX_COLUMNS]:
        for index in (k for k, f in enumerate(data.schema.features) if f.source == name):
            column, kind = data.schema.blocks[name].column, data.schema.features[index].kind
            if kind == "category" and isinstance(column, CategoricalColumn):
                lines += probe.iter_level_lines(index, column)
            elif kind != "text":
                lines += probe.iter_number_lines(index)
    return [record for labels, values in lines for record in _iter_records(model, labels, values)]


def _iter_records(model: Model, labels: dict[str, Any], values: Array) -> Iterator[dict[str, Any]]:
    record = {"column": None, "level": None, "low": None, "high": None} | labels
    for index, value in enumerate(values[:_MAX_CLASSES].tolist()):
        outputs: dict[str, Any] = {"coefficient": value}
        if model.labels:
            outputs["odds_ratio"] = (
                float(np.exp(value)) if abs(value) < _MAX_LOG_ODDS_RATIO else None
            )
        if len(values) == 1:
            yield record | outputs
        elif model.labels and index != model.card["majority_class"]:
            yield {"class": model.labels.trained_names[index]} | record | outputs


class _TypicalRow:
    """Has each number's median and each category's most frequent level."""

    def __init__(self, model: Model, data: Dataset) -> None:
        self.model, self.data, self.row = model, data, model.background.rows[np.zeros(1, int)]
        for index, feature in enumerate(data.schema.features):
            if feature.kind == "category":
                self.row.matrix[0, index] = np.bincount(data.matrix[:, index].astype(int)).argmax()
            elif feature.kind != "text" and len(known := self._get_known_values(index)):
                self.row.matrix[0, index] = np.quantile(known, 0.5, method="lower")

    def iter_level_lines(self, index: int, column: CategoricalColumn) -> Iterator[_TableRow]:
        """Each is relative to the first, the most frequent level."""
        levels = list(list_frequent_levels(column, self.data.matrix[:, index]).items())[
            :_MAX_LEVELS
        ]
        if len(levels) > 1:
            outputs = self._predict_outputs(index, [code for _, code in levels])
            for (level, _), output in zip(levels, outputs, strict=True):
                yield {"column": column.name, "level": level or MISSING_LEVEL}, output - outputs[0]

    def iter_number_lines(self, index: int) -> Iterator[_TableRow]:
        feature, known = self.data.schema.features[index], self._get_known_values(index)
        if not (len(known) and np.ptp(known)):
            return
        points = np.unique(np.quantile(known, _QUANTILES, method="lower"))
        points = points if len(points) > 1 else np.array([known.min(), known.max()])
        outputs = self._predict_outputs(index, [*points, self.row.matrix[0, index], np.nan])
        outputs, (at_median, if_missing) = outputs[:-2], outputs[-2:]
        line = outputs[0] + np.outer(
            (points - points[0]) / np.ptp(points), outputs[-1] - outputs[0]
        )
        is_straight = np.abs(outputs - line).max() <= _MAX_BEND * np.ptp(outputs, axis=0).max()
        ends = [0, -1] if is_straight else range(len(points))
        shown = points + get_display_offset(feature)
        for start, stop in pairwise(ends):
            labels = {
                "column": feature.name,
                "low": float(shown[start]),
                "high": float(shown[stop]),
            }
            yield labels, (outputs[stop] - outputs[start]) / (points[stop] - points[start])
        if len(known) < len(self.data.matrix):
            yield {"column": feature.name, "level": MISSING_LEVEL}, if_missing - at_median

    def _get_known_values(self, index: int) -> Array:
        return (values := self.data.matrix[:, index])[~np.isnan(values)]

    def _predict_outputs(self, index: int, values: list[float]) -> Array:
        """Log-odds, against the majority class if there are several, or the expected value."""
        rows, card = self.row[np.zeros(len(values), int)], self.model.card
        rows.matrix[:, index] = values
        scores = self.model.ensemble(rows)
        if not self.model.labels:
            return scores[:, :1]
        log_odds = to_log_odds(scores)
        return (
            log_odds
            if card["task"] == "binary"
            else log_odds - log_odds[:, [card["majority_class"]]]
        )
