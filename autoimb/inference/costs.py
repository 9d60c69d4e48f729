"""Per-row costs of false negatives and false positives, read from columns."""

from typing import NamedTuple

import numpy as np

from autoimb.diagnostics import Diagnostic, Parameter
from autoimb.errors import InputError
from autoimb.inference.columns.types import describe_unparsed, fit_numeric_column, infer_type
from autoimb.io.table import Table, resolve_column
from autoimb.options import DecisionConstraints
from autoimb.runtime.arrays import Array
from autoimb.runtime.decision.costs import ErrorCost, parse_costs

_MIN_NONZERO_SHARE = 0.05  # Share of each class's rows that must have a cost above 0.


class FittedCosts(NamedTuple):
    costs: tuple[ErrorCost, ...] = ()
    row_costs: Array | None = None
    diagnostics: tuple[Diagnostic, ...] = ()


def fit_costs(table: Table, y: Array, constraints: DecisionConstraints) -> FittedCosts:
    if not constraints.has_cost_columns:
        return FittedCosts()
    requested = {"cost_fn": constraints.cost_fn, "cost_fp": constraints.cost_fp}
    costs = tuple(_fit_cost(table, y, cost, Parameter(name)) for name, cost in requested.items())
    row_costs, unparsed = parse_costs(costs, dict(table.frame.items()), len(y), table.decimal)
    examples = {name: table.frame[name][mask] for name, mask in unparsed.items() if mask.any()}
    diagnostics = (describe_unparsed(n, len(cells), cells, costs) for n, cells in examples.items())
    return FittedCosts(costs, row_costs, tuple(diagnostics))


def _fit_cost(table: Table, y: Array, cost: str | float | None, parameter: Parameter) -> ErrorCost:
    if not isinstance(cost, str):
        return ErrorCost(None, float(cost or 0))
    name = resolve_column(cost, table.frame.columns, parameter)
    if infer_type(table.frame[name], table.decimal)[0] != "number":
        message = t"{parameter} needs an amount or a column of numbers, and {name!r} is neither."
        raise InputError("non_numeric_cost", message, column=name)
    column = fit_numeric_column(table.frame[name], table.decimal)
    values = column.parse_cells(table.frame[name], table.decimal)[0][:, 0]
    if min(np.mean(values[y == label] > 0) for label in np.unique(y)) < _MIN_NONZERO_SHARE:
        message = t"{parameter} column {name!r} is empty or 0 in nearly all rows of one class."
        hint = "It may be recorded after the outcome. Use an amount known at prediction time."
        raise InputError("leaking_cost", message, hint, name)
    return ErrorCost(column, float(np.nanmedian(values.clip(0))))
