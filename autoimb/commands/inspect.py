"""What a fit would infer about a table, with nothing trained or written."""

from datetime import timedelta, timezone
from typing import Any

from autoimb.commands.shared.loading import load_training_data
from autoimb.commands.shared.metric_choice import resolve_fit_metric
from autoimb.diagnostics import Diagnostic, ParameterFormatter
from autoimb.io.source import Inputs
from autoimb.options import DEFAULT_TIME_BUDGET, Options
from autoimb.reporting.summary import build_setup, collect_diagnostics
from autoimb.results import RunSetup
from autoimb.runtime.parsing.columns import CategoricalColumn, Column, DateColumn, NumericColumn
from autoimb.search.budget import plan_search

_TARGET_KEYS = ("task", "target", "positive", "metric", "classes", "rare_ranges")
_SETUP_KEYS = (*_TARGET_KEYS, "folds", "time", "history", "related", "warnings", "diagnostics")


def inspect_table(
    inputs: Inputs,
    target: str,
    options: Options,
    formatter: ParameterFormatter,
) -> tuple[dict[str, Any], RunSetup, list[Diagnostic]]:
    """The output of `inspect --json`, a default fit's setup, and its diagnostics."""
    data = load_training_data(inputs, target, options)
    folds = plan_search(data, DEFAULT_TIME_BUDGET).make_folds(data, options)
    metric = resolve_fit_metric(data.target, options)
    setup = build_setup(data, folds, options, metric.name, formatter)
    formats = {c.name: _describe_format(c, data.schema.decimal) for c in data.schema.columns}
    for expansion in data.schema.expansions:
        formats[expansion.source] = {"parts": expansion.names}
    for expansion in data.schema.expansions:
        for name in expansion.names:
            formats[name] = formats.get(name, {}) | {"part_of": expansion.source}
    columns = {
        name: {"type": decision.type, "why": decision.reason, "used": decision.is_used}
        | ({"suspect": decision.leakage_warning} if decision.leakage_warning else {})
        | formats.get(name, {})
        for name, decision in data.decisions.items()
    }
    rows = setup["rows"]
    decisions = {
        **{"rows": rows["read"], "rows_used": rows["used"], "rare_rows": rows["rare"]},
        **{key: value for key, value in setup.items() if key in _SETUP_KEYS},
        "why": data.target.task_reason,
        "columns": columns,
    }
    return decisions, setup, collect_diagnostics(data)


def _describe_format(column: Column, decimal: str) -> dict[str, Any]:
    if isinstance(column, NumericColumn):
        return {"decimal": column.decimal or decimal, "unit": column.unit.strip()}
    if isinstance(column, CategoricalColumn):
        return {"levels": column.code_count - 1}
    if not isinstance(column, DateColumn):
        return {}
    if isinstance(zone := column.zone, int):
        zone = "several" if column.has_mixed_zones else str(timezone(timedelta(seconds=zone)))
    return {"day_first": column.day_first, "zone": zone}
