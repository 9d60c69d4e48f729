"""Computes the child tables' features for the training rows."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from autoimb import limits
from autoimb.diagnostics import Diagnostic, Parameter
from autoimb.inference.column_selection import ColumnDecision
from autoimb.inference.columns.numeric_codes import compute_outcome
from autoimb.inference.leakage import LeakDetector
from autoimb.inference.target.parsing import Target
from autoimb.io.table import resolve_column
from autoimb.options import DEFAULT_FOLDS, Options
from autoimb.related.candidates import CandidateBuilder
from autoimb.related.joining import JoinResult
from autoimb.related.sources import UNUSED
from autoimb.related.window_sizes import plan_windows
from autoimb.runtime.arrays import Array
from autoimb.runtime.parsing.columns import NumericColumn
from autoimb.runtime.parsing.names import find_columns
from autoimb.runtime.related.schema import RelatedSchema, RowQuery
from autoimb.temporal.time_axis import TimeAxis
from autoimb.utils.sampling import undersample_majority_strata

_MAX_CANDIDATES = 3000  # Those of the lowest priority are not computed.
# The folds select among this many cells, but at least this many features. Each worker holds about
# five copies.
_MAX_CELLS, _MIN_FEATURES = 12_000_000, 200
_SCREENING_ROWS, _SCREENING_DEPTH, _SCREENING_ROUNDS = 5000, 5, 30
_MAX_TIME_CORRELATION = 0.6  # A feature that follows the cutoff more closely counts as drift.
_CORRELATION_ROWS = 5000


@dataclass(frozen=True)
class RelatedFeatures:
    schema: RelatedSchema
    values: Array
    drift_features: list[str]
    decisions: dict[str, ColumnDecision]  # For the features that may leak the target.
    diagnostics: list[Diagnostic]


def build_related_features(
    joined: JoinResult, rows: Array, target: Target, timing: TimeAxis | None, options: Options
) -> RelatedFeatures:
    """`rows` indexes the labeled rows of the joined table."""
    table = joined.table
    query = joined.data.query_rows(joined.schema, table.frame, table.decimal).select_rows(rows)
    schema, names = _list_candidates(joined, query, timing)
    for option in "drop", "keep":
        for name in (name for name in getattr(options, option) if name not in table.frame):
            if name.partition(": ")[0] in joined.roles and not options.allows_absent_columns:
                resolve_column(name, schema.feature_names, Parameter(option))
    names = (
        [name for name in names if not find_columns([name], options.drop)]
        if options.drop
        else names
    )
    max_count = max(_MIN_FEATURES, _MAX_CELLS // len(rows))
    if len(names) > max_count and timing:
        names = _screen_candidates(
            schema.select_features(set(names)), names, max_count, query, target, timing, options
        )
    schema = schema.select_features(set(names[:max_count]))
    limits.check_feature_memory(len(rows), len(schema.features))
    values = query.compute_features(schema)
    is_kept = _mark_distinct_columns(values)
    decisions = _check_untimed_features(schema, query, values, is_kept, target)
    decisions = {name: decisions[name] for name in decisions if name not in options.keep}
    leaks = [name for name, decision in decisions.items() if not decision.is_used]
    is_kept &= ~np.isin(schema.feature_names, leaks)
    schema = schema.select_features(set(np.array(schema.feature_names, object)[is_kept]))
    values = values if is_kept.all() else values[:, is_kept]
    diagnostics = [Diagnostic(*warning) for warning in query.iter_warnings(schema)]
    diagnostics += _iter_diagnostics(schema, query, timing, options)
    diagnostics += _iter_unused_targets(joined, target, options)
    drift_features = _find_drift_features(schema, values, timing) if timing else []
    return RelatedFeatures(schema, values, drift_features, decisions, diagnostics)


def _list_candidates(
    joined: JoinResult, query: RowQuery, timing: TimeAxis | None
) -> tuple[RelatedSchema, list[str]]:
    """A schema with every candidate, and the names of the leading ones by descending priority."""
    schema, aggregations, priorities = joined.schema, [], dict[str, tuple[int, int]]()
    timeline = schema.timeline
    horizon = float(timeline.to_ticks(timing.label_delay)) if timeline and timing else 0.0
    for name, aggregator in joined.data.aggregators.items():
        roles = dict(joined.roles[name])
        for lookup in (j for j in schema.joins if j.is_lookup and schema.find_root(j) == name):
            roles |= {lookup.qualify_name(c): role for c, role in joined.roles[lookup.name].items()}
        codes = query.get_codes(name)
        aggregation = plan_windows(
            joined.data.tables.joins[name], aggregator, timeline, codes, query.times, horizon
        )
        own_timeline = None if aggregator.child.times is None else timeline
        builder = CandidateBuilder(aggregation, aggregator, roles, own_timeline, horizon)
        features, counts = {}, Counter[int]()
        for priority, feature in builder.iter_candidates():
            if feature.name not in features:
                counts[priority] += 1  # The tables take turns within a priority.
                features[feature.name] = feature
                priorities[feature.name] = (priority, counts[priority])
        aggregations.append(replace(aggregation, features=list(features.values())))
    names = sorted(priorities, key=priorities.__getitem__)[:_MAX_CANDIDATES]
    return replace(schema, aggregations=aggregations), names


def _screen_candidates(
    schema: RelatedSchema,
    names: list[str],
    count: int,
    query: RowQuery,
    target: Target,
    timing: TimeAxis,
    options: Options,
) -> list[str]:
    """Reorders `names`: the first quarter of `count` stay, and the others follow by split gain.

    The gains come from rows before the first validation period, so they cannot bias its scores.
    """
    from autoimb.inference.split_gains import compute_split_gains  # XGBoost is slow to import.

    start = timing.compute_period_starts(options.folds or DEFAULT_FOLDS)[0]
    if options.splitter is not None or not len(rows := np.flatnonzero(timing.values < start)):
        return names
    rng = np.random.default_rng(0)
    rows = rows[undersample_majority_strata(target.strata[rows], _SCREENING_ROWS, rng)[0]]
    values = query.select_rows(rows).compute_features(schema)
    outcome = compute_outcome(target)[rows]
    gains = compute_split_gains(values, outcome, _SCREENING_DEPTH, _SCREENING_ROUNDS)
    by_name = dict(zip(schema.feature_names, gains, strict=True))
    return names[: count // 4] + sorted(names[count // 4 :], key=lambda name: -by_name[name])


def _mark_distinct_columns(values: Array) -> Array:
    """False for a constant column, and for one that equals an earlier column."""
    bits = values.view(np.uint32)
    weights = np.random.default_rng(0).integers(2**63, size=len(values), dtype=np.uint64) | 1
    hashes = np.einsum("i,ij->j", weights, bits, dtype=np.uint64)
    is_first = np.isin(np.arange(len(hashes)), np.unique(hashes, return_index=True)[1])
    is_missing = np.isnan(values)
    varies = np.fmin.reduce(values) < np.fmax.reduce(values)
    return is_first & (varies | (is_missing.any(axis=0) & ~is_missing.all(axis=0)))


def _check_untimed_features(
    schema: RelatedSchema, query: RowQuery, values: Array, is_kept: Array, target: Target
) -> dict[str, ColumnDecision]:
    """A table without times may have rows that were added because of the outcome."""
    detector, decisions, start = LeakDetector(target), {}, 0
    for aggregation in schema.aggregations:
        indices = range(start, start := start + len(aggregation.features))
        if query.data.aggregators[aggregation.table].child.times is not None:
            continue
        for index, (name, *_) in zip(indices, aggregation.features, strict=True):
            column = NumericColumn(name), values[:, index, None], None
            if is_kept[index] and (leak := detector.check_column(*column)):
                subject = "a leak: it" if leak.is_certain else f"Feature {name!r}"
                reason = Diagnostic(leak.code, t"{subject} {leak.evidence}", column=name)
                warning = None if leak.is_certain else reason
                decisions[name] = ColumnDecision(
                    "number", reason, not leak.is_certain, True, warning
                )
    return decisions


def _find_drift_features(schema: RelatedSchema, values: Array, timing: TimeAxis) -> list[str]:
    """Such as a total that grows with the age of the table, and so stands for the date."""
    step = len(values) // _CORRELATION_ROWS + 1
    sample, times = np.nan_to_num(values[::step].astype(float)), timing.values[::step]
    sample, times = sample - sample.mean(axis=0), times - times.mean()
    norms = np.linalg.norm(sample, axis=0) * np.linalg.norm(times)
    is_drifting = np.abs(times @ sample) > _MAX_TIME_CORRELATION * norms
    return np.array(schema.feature_names, object)[is_drifting].tolist()


def _iter_diagnostics(
    schema: RelatedSchema, query: RowQuery, timing: TimeAxis | None, options: Options
) -> Iterator[Diagnostic]:
    for aggregation in schema.aggregations:
        name = aggregation.table
        if not aggregation.features:
            message = t"Related table {name!r} gives no feature that differs between the rows."
            yield Diagnostic("unused_related_table", message, "Check its key and its times.")
        elif timing and query.data.aggregators[name].child.times is None:
            message = (
                t"Related table {name!r} has several rows for a key and no time, so all of them "
                t"are used, also any from after a row's {timing.column.name!r}."
            )
            hint = t"If it has a time column, name it with {Parameter('related_time')}."
            yield Diagnostic("untimed_related_table", message, hint)
    if schema.timeline and timing and options.label_delay is None and not timing.is_delay_inferred:
        message = t"The label delay is 0. If the label has a horizon, the score is optimistic."
        yield Diagnostic(
            "zero_label_delay", message, t"Set {Parameter('label_delay')} to that horizon."
        )


def _iter_unused_targets(
    joined: JoinResult, target: Target, options: Options
) -> Iterator[Diagnostic]:
    for name, roles in joined.roles.items():
        for column in (list(roles)[i] for i in find_columns([target.name], roles).values()):
            if roles[column] == UNUSED and (column := f"{name}.{column}") not in options.drop:
                message = t"Column {column!r} is not used, since it may hold labels not yet known."
                hint = t"If each is known at its row's time, use {Parameter('keep', [column])}."
                yield Diagnostic("related_target", message, hint, column)
