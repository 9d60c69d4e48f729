"""Writing the labeled rows of an event log."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from autoimb.diagnostics import Diagnostic, Parameter
from autoimb.errors import InputError
from autoimb.io.source import DataSource
from autoimb.io.table import ReadOptions, Table, TableReader, resolve_column
from autoimb.io.writers import BatchWriter
from autoimb.options import Options, parse_duration
from autoimb.related.conditions import evaluate_condition
from autoimb.related.labeling import LabelRule, find_time_range, iter_labeled_rows, plan_cutoffs
from autoimb.related.time_detection import has_dates
from autoimb.runtime.parsing.columns import DateColumn
from autoimb.runtime.related.keys import KeyIndex
from autoimb.runtime.temporal.timeline import Timeline
from autoimb.temporal.time_axis import convert_duration, parse_time_axis
from autoimb.temporal.window_sizes import build_timeline

CUTOFF_COLUMN, TARGET_COLUMN = "cutoff", "target"
_MEMORY_HINT = "Give it only the columns that label needs, or a shorter period."


@dataclass(frozen=True)
class LabelRequest:
    entity: str
    time: str
    horizon: str
    positive: str  # "any" or "none".
    where: str | None
    every: str | None
    start: str | None
    active: str | None


@dataclass
class LabelResult:
    entity: str  # This and `time` are spelled as in the log.
    time: str
    cutoffs: list[str] = field(default_factory=list)
    row_count: int = 0
    positive_count: int = 0
    diagnostics: list[Diagnostic] = field(default_factory=list)


def write_labels(log: DataSource, request: LabelRequest, write_batch: BatchWriter) -> LabelResult:
    names = [request.entity, request.time]
    table = TableReader(log, ReadOptions(names, names[:1])).read_table(_MEMORY_HINT)
    entity = resolve_column(request.entity, table.frame.columns, Parameter("entity"))
    time = resolve_column(request.time, table.frame.columns, Parameter("time"))
    if entity in (time, CUTOFF_COLUMN, TARGET_COLUMN):
        message = t"{Parameter('entity')} cannot be the time, or a column named {entity!r}."
        raise InputError("invalid_entity", message, column=entity)
    types = {time: "date"} if has_dates(table.frame[time]) else {}
    timeline = build_timeline(parse_time_axis(table, time, Options(types=types))[0])
    times = timeline.parse_ticks(table.frame[time], table.decimal)
    diagnostics = [*table.diagnostics]
    index = KeyIndex([table.frame[entity]], "exact")
    if count := np.count_nonzero(np.isnan(times) | (index.codes < 0)):
        message = t"Events with no {entity!r} or no readable {time!r} are ignored: {count:,}."
        diagnostics.append(Diagnostic("unusable_rows", message))
    is_matching = (
        evaluate_condition(request.where, table) if request.where else np.ones(len(times), bool)
    )
    rule = _build_rule(request, timeline, table)
    first, last = find_time_range(times, rule.horizon)
    if count := np.count_nonzero(times > last):
        end = timeline.format_timestamp(last)
        message = t"The log is taken to end on {end}. Events dated long after that: {count:,}."
        diagnostics.append(Diagnostic("misdated_events", message, column=time))
    cutoffs = plan_cutoffs(rule, timeline, first, last, len(index.keys))
    result, ids = LabelResult(entity, time, diagnostics=diagnostics), index.keys.to_numpy()
    for cutoff, codes, targets in iter_labeled_rows(rule, cutoffs, index.codes, times, is_matching):
        if len(codes):
            result.cutoffs.append(text := _format_cutoff(cutoff, timeline))
            columns = {
                entity: ids[codes],
                CUTOFF_COLUMN: [text] * len(codes),
                TARGET_COLUMN: targets,
            }
            write_batch(columns)
            result.row_count += len(codes)
            result.positive_count += int(targets.sum())
    if not 0 < result.positive_count < result.row_count:
        counts = t"{result.positive_count:,} of the {result.row_count:,} rows"
        message = t"{counts} are positive, so there is nothing to learn."
        hint = t"Check {Parameter('where')}, {Parameter('horizon')} and {Parameter('active')}."
        raise InputError("constant_target", message, hint)
    return result


def _build_rule(request: LabelRequest, timeline: Timeline, table: Table) -> LabelRule:
    def parse_ticks(option: str) -> float:
        if (text := getattr(request, option)) is None:
            return 0.0
        duration = convert_duration(parse_duration(text, option), timeline.column, option)
        if not (ticks := float(timeline.to_ticks(duration))):
            raise InputError("invalid_option", t"{Parameter(option)} must be above 0.")
        return ticks

    horizon, start = parse_ticks("horizon"), None
    if request.start is not None:
        try:
            start = float(timeline.parse_ticks(pd.Series([request.start]), table.decimal)[0])
        except ValueError:
            start = np.nan
        if np.isnan(start):
            expected = "a date such as 2026-03-31" if timeline.is_date else "a number"
            raise InputError("invalid_option", t"{Parameter('start')} must be {expected}.")
    every, active = parse_ticks("every") or horizon, parse_ticks("active") or None
    return LabelRule(horizon, every, active, start, request.positive == "any")


def _format_cutoff(ticks: float, timeline: Timeline) -> str:
    """With an offset if the log's times have one."""
    if not isinstance(column := timeline.column, DateColumn):
        return timeline.format_timestamp(ticks)
    instant = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=ticks)
    if (zone := column.zone) is None:
        return str(instant.replace(tzinfo=None)).removesuffix(" 00:00:00")
    return str(
        instant.astimezone(
            ZoneInfo(zone) if isinstance(zone, str) else timezone(timedelta(seconds=zone))
        )
    )
