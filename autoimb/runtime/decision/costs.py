"""Per-row costs of a false negative and of a false positive."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..parsing.cells import Cells
from ..parsing.columns import NumericColumn


@dataclass(frozen=True)
class ErrorCost:
    column: NumericColumn | None
    default_value: float  # The constant, or the column's median, which imputes missing costs.


def parse_costs(
    costs: Sequence[ErrorCost], columns: Mapping[str, Cells], row_count: int, decimal: str
) -> tuple[Array, dict[str, Array]]:
    """A (rows, costs) matrix, and a mask of the unparsable cells of each cost column.

    A negative amount, such as a refund, costs nothing.
    """
    table, unparsed = np.tile([cost.default_value for cost in costs], (row_count, 1)), {}
    for values, cost in zip(table.T, costs, strict=True):
        if column := cost.column:
            amounts, unparsed[column.name] = column.parse_cells(columns[column.name], decimal)
            np.copyto(values, amounts[:, 0].clip(0), where=~np.isnan(amounts[:, 0]))
    return table, unparsed


def compute_expected_saving(scores: Array, costs: Array) -> Array:
    """The expected cost of predicting the negative class, minus that of the positive class."""
    return scores[:, 0] * costs[:, 0] - (1 - scores[:, 0]) * costs[:, 1]


@dataclass
class ExpectedSavingRule:
    """Predicts positive if the expected saving exceeds `minimum`; raising it flags fewer rows."""

    minimum: float = 0.0

    def __call__(self, scores: Array, costs: Array) -> Array:
        return (compute_expected_saving(scores, costs) > self.minimum).astype(int)
