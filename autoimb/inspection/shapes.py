"""Partial dependence: the mean prediction if every row had a given value in one column."""

import numpy as np

from autoimb.dataset.dataset import Dataset
from autoimb.results import ColumnShape
from autoimb.runtime.arrays import Array
from autoimb.runtime.model import Model
from autoimb.runtime.parsing.columns import CategoricalColumn, NumericColumn

_MAX_COLUMNS, _MIN_IMPORTANCE = 6, 0.01  # Two rows of figures.
_MAX_LEVELS, _GRID_POINTS, _HISTOGRAM_BINS = 10, 10, 24
_RANGE_QUANTILES = 0.01, 0.99  # Outliers would squeeze the other values into a corner.
_MAX_PREDICTIONS = 12_000  # Bounds the time. With more background rows, they are resampled.


def compute_shapes(model: Model, data: Dataset) -> dict[str, ColumnShape]:
    """For the most important numbers and categories. `data` must not be a weighted sample."""
    shapes: dict[str, ColumnShape] = {}
    for name, importance in model.card["importance"].items():
        column, values = data.schema.blocks[name].column, data.get_values(name)
        if importance < _MIN_IMPORTANCE or len(shapes) == _MAX_COLUMNS:
            break
        if isinstance(column, CategoricalColumn) and any(column.levels):
            shapes[name] = _compute_level_shape(model, name, column, values)
        elif (
            isinstance(column, NumericColumn | None)
            and len(np.unique(values[~np.isnan(values)])) > 1
        ):
            shapes[name] = _compute_number_shape(model, name, values)
    return shapes


def list_frequent_levels(column: CategoricalColumn, codes: Array) -> dict[str, int]:
    """The codes of the named levels, the most frequent first."""
    counts = np.bincount(codes.astype(int), minlength=column.code_count)
    return dict(sorted(column.levels.items(), key=lambda level: -counts[level[1]]))


def _compute_level_shape(
    model: Model, name: str, column: CategoricalColumn, values: Array
) -> ColumnShape:
    levels = list(list_frequent_levels(column, values).items())[:_MAX_LEVELS]
    codes = np.array([code for _, code in levels])
    return {
        "values": [level for level, _ in levels],
        "predictions": _predict_means(model, name, codes),
        "shares": [float(np.mean(values == code)) for code in codes],
    }


def _compute_number_shape(model: Model, name: str, values: Array) -> ColumnShape:
    known = values[~np.isnan(values)]
    if len(grid := np.unique(known)) <= 2 * _GRID_POINTS:
        gap = np.diff(grid).min() / 2
        edges = np.r_[grid[0] - gap, (grid[1:] + grid[:-1]) / 2, grid[-1] + gap]
    else:
        quantiles = np.quantile(known, np.linspace(*_RANGE_QUANTILES, _GRID_POINTS))
        low, high = quantiles[[0, -1]] if np.ptp(quantiles) else grid[[0, -1]]
        grid = np.union1d(quantiles, np.linspace(low, high, _GRID_POINTS))
        edges = np.linspace(low, high, _HISTOGRAM_BINS + 1)
    *predictions, if_missing = _predict_means(model, name, np.append(grid, np.nan))
    return {
        "values": grid.tolist(),
        "predictions": predictions,
        "edges": edges.tolist(),
        "shares": (np.histogram(known, edges)[0] / len(values)).tolist(),
        "if_missing": if_missing if len(known) < len(values) else None,
    }


def _predict_means(model: Model, name: str, grid: Array) -> list[float]:
    """Of the rare case's probability, or of a regression's expected value."""
    weights, indices = model.background.weights, np.arange(len(model.background.weights))
    if step := len(weights) * 2 * _GRID_POINTS * _MAX_COLUMNS // _MAX_PREDICTIONS:
        # The rows are strata in the order of their scores.
        indices = indices[step // 2 :: step + 1]
    rows = model.background.rows[np.tile(indices, len(grid))]
    rows.matrix[:, model.schema.blocks[name].start] = grid.repeat(len(indices))
    scores = model.ensemble.select_fold(-1)(rows)
    is_multiclass = model.card["task"] == "multiclass"
    outputs = 1 - scores[:, model.card["majority_class"]] if is_multiclass else scores[:, 0]
    return np.average(outputs.reshape(len(grid), -1), 1, weights[indices]).tolist()
