"""Joins the related tables to a training table, which gains its lookups' columns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from autoimb.diagnostics import Diagnostic, Parameter, format_names
from autoimb.errors import InputError, wrap_value_errors
from autoimb.inference.column_selection import ColumnDecision
from autoimb.inference.columns.types import fit_column, infer_type
from autoimb.inference.entities.grouping import encode_entities
from autoimb.io.table import Table, resolve_column
from autoimb.options import Options
from autoimb.related.column_roles import add_value_columns, assign_roles
from autoimb.related.join_plan import JoinPlanner
from autoimb.related.sources import UNUSED, Source, make_sources
from autoimb.related.time_detection import MAX_FUTURE_SHARE, TimeDetector
from autoimb.runtime.parsing.names import find_columns
from autoimb.runtime.related.joins import Join
from autoimb.runtime.related.schema import RelatedData, RelatedSchema
from autoimb.temporal.column_roles import is_high_frequency
from autoimb.temporal.time_axis import parse_time_axis
from autoimb.temporal.window_sizes import build_timeline


@dataclass(frozen=True)
class JoinResult:
    table: Table
    options: Options  # Without the child tables' columns, which `table` lacks.
    schema: RelatedSchema  # Without aggregations.
    data: RelatedData
    roles: dict[str, dict[str, str]]  # By table and column.
    decisions: dict[str, ColumnDecision]  # For the lookups' columns that hold future dates.

    @property
    def aggregated_keys(self) -> list[str]:
        """The labeled rows' keys, if any child table is aggregated."""
        return self.schema.key_columns if self.data.aggregators else []


def plan_joins(
    table: Table, related: Mapping[str, Table], options: Options, target: str
) -> list[Join]:
    """The keys and times that `join_related_tables` would choose."""
    sources, detector = make_sources(related, options, target), _make_detector(table, options)
    with wrap_value_errors("invalid_related_table"):
        return JoinPlanner(Source(None, table), sources, detector).plan_joins()


def join_related_tables(
    table: Table, related: Mapping[str, Table], options: Options, target: str
) -> JoinResult | None:
    if not (sources := make_sources(related, options, target)):
        return None
    detector, by_name = _make_detector(table, options), {s.name: s for s in sources}
    with wrap_value_errors("invalid_related_table"):
        joins = JoinPlanner(Source(None, table), sources, detector).plan_joins()
        time_columns = {source.name: detector.list_time_columns(source) for source in sources}
        roles = {
            j.name: assign_roles(by_name[j.name], j, joins, time_columns[j.name]) for j in joins
        }
        joins = [add_value_columns(join, by_name[join.name], roles[join.name]) for join in joins]
        data = RelatedData(joins, {name: t.frame for name, t in related.items()}, {})
    schema = RelatedSchema(joins, detector.cutoff if any(j.timeline for j in joins) else None, [])
    if conflicts := set(schema.lookup_columns) & set(table.frame.columns):
        message = (
            t"The labeled rows already have {format_names(conflicts)}, which a lookup would add."
        )
        raise InputError("duplicate_name", message, "Give that table another name.")
    joined = replace(table, frame=data.join_lookups(table.frame))
    qualified = {j.qualify_name(c): role for j in joins for c, role in roles[j.name].items()}
    dates = [name for name in schema.lookup_columns if qualified[name] == "date"]
    dates = [name for name in dates if not find_columns([name], options.keep)]
    decisions = _find_future_dates(joined, dates, detector)
    # The lookups' own keys repeat columns of the labeled rows.
    unused = [name for name in schema.lookup_columns if qualified[name] in ("key", UNUSED)]
    joined = replace(joined, frame=joined.frame.drop(columns=unused))
    absent = [name for name in qualified if name not in joined.frame]
    names = [*options.drop, *options.types, *options.keep]
    feature_names = [name for name in names if name.partition(": ")[0] in roles and ": " in name]
    handled_names = {*find_columns(names, absent), *feature_names}
    options = replace(
        options,
        drop=(*(name for name in options.drop if name not in handled_names), *decisions),
        keep=tuple(name for name in options.keep if name not in handled_names),
        types={name: type_ for name, type_ in options.types.items() if name not in handled_names},
    )
    return JoinResult(joined, options, schema, data, roles, decisions)


def build_key_decisions(
    joined: JoinResult, frame: pd.DataFrame, decisions: dict[str, ColumnDecision], options: Options
) -> dict[str, ColumnDecision]:
    """The decisions for the keys that are not features themselves.

    A target encoding of a key with a log would show each training row its own near future.
    """
    timed_children = [c for c in joined.data.tables.children.values() if c.times is not None]
    logged = [key for child in timed_children for key in child.root_join.parent_keys]
    reason = Diagnostic("related_key", "a key, represented by its related rows")
    return {
        key: ColumnDecision("id", reason, is_inferred=decisions[key].is_inferred)
        for key in joined.schema.key_columns
        if key not in (*options.keep, *options.entity, options.time)
        and (
            (decisions[key].type == "id" and not decisions[key].is_used)
            or (key in logged and not is_high_frequency(encode_entities(frame[key])))
        )
    }


def _make_detector(table: Table, options: Options) -> TimeDetector:
    if not options.time:
        return TimeDetector(None, np.empty(0))
    name = resolve_column(options.time, table.frame.columns, Parameter("time"))
    declared = [options.types[key] for key in find_columns(options.types, [name])]
    types = {name: declared[0]} if declared else {}
    timeline = build_timeline(parse_time_axis(table, name, replace(options, types=types))[0])
    return TimeDetector(timeline, timeline.parse_ticks(table.frame[name], table.decimal))


def _find_future_dates(
    table: Table, names: list[str], detector: TimeDetector
) -> dict[str, ColumnDecision]:
    """A closing date or a last order's date gives the outcome away, and so does its absence."""
    decisions, cutoff = {}, detector.cutoff
    for name in names:
        if not cutoff or table.frame[name].isna().all():
            continue
        values = table.frame[name]
        if not cutoff.is_date and infer_type(values, table.decimal)[0] != "number":
            continue  # Dates cannot be compared with numeric cutoffs.
        fitted = fit_column(values, cutoff.column.role, table.decimal)
        times = cutoff.to_ticks(fitted.features[:, 0])
        if np.sum(times > detector.cutoffs) > MAX_FUTURE_SHARE * np.sum(~np.isnan(times)):
            message = t"a leak: it holds dates after the row's {cutoff.column.name!r}"
            reason = Diagnostic("future_dates", message, column=name)
            decisions[name] = ColumnDecision("date", reason, is_used=False)
    return decisions
