"""Fits the event history, and appends its features to the training matrix."""

from dataclasses import replace
from itertools import combinations, islice

import numpy as np

from autoimb import limits
from autoimb.diagnostics import Diagnostic, Parameter, format_names
from autoimb.errors import InputError
from autoimb.inference.entities.grouping import has_constant_target, is_nested_in
from autoimb.inference.entities.id_formats import choose_id_matching
from autoimb.inference.target.parsing import Target
from autoimb.io.table import Table
from autoimb.options import Options
from autoimb.runtime.arrays import Array
from autoimb.runtime.features.matrix import FeatureMatrix
from autoimb.runtime.parsing.cells import deduplicate_cells
from autoimb.runtime.schema import Schema
from autoimb.runtime.temporal.aggregates import OutcomeEncoder
from autoimb.runtime.temporal.event_columns import EventColumns
from autoimb.runtime.temporal.events import EventLog, EventTable
from autoimb.runtime.temporal.history import EventHistory, GroupingKey
from autoimb.runtime.temporal.history_checks import find_unknown_ids
from autoimb.runtime.temporal.windows import FixedPointScaler
from autoimb.temporal.column_roles import ColumnRoles, is_high_frequency
from autoimb.temporal.feature_specs import HistoryFeatureBuilder
from autoimb.temporal.scales import fit_scales
from autoimb.temporal.time_axis import TimeAxis
from autoimb.temporal.window_sizes import WindowSizeSelector, build_timeline
from autoimb.utils.sampling import select_representative_rows

_DEFAULT_PERIOD_COUNT = 3  # Each period is a fifth of the log, as the usual holdout is.
_MAX_ENTITY_PAIRS = 3
_MAX_CLASS_RATES = 5  # Only the rarest classes get a rate feature.
# Extremes and slopes scan an entity's events for each block of rows, which is slow for more.
_MAX_SCANNED_EVENTS = 20_000


def add_history(
    table: Table,
    rows: Array,
    schema: Schema,
    features: FeatureMatrix,
    target: Target,
    timing: TimeAxis,
    roles: ColumnRoles,
    options: Options,
) -> tuple[Schema, FeatureMatrix, TimeAxis, list[str], list[Diagnostic]]:
    """`table` is the whole log, and `rows` indexes the labeled events that `features` holds.

    Returns the extended schema and features, the time axis with its periods fixed, the names of
    the features that track drift, and the diagnostics.
    """
    starts = timing.compute_period_starts(options.folds or _DEFAULT_PERIOD_COUNT)
    timing = replace(timing, fixed_period_starts=starts)
    columns = _build_event_columns(table, schema, timing, roles)
    schema = replace(schema, event_columns=columns)
    if is_fully_labeled := len(rows) == len(table.frame):
        events = columns.extract_events(dict(table.frame.items()), features.matrix, table.decimal)
    else:
        try:
            parsed_events = schema.parse_table(table.frame).events
        except ValueError as error:
            raise InputError("unparsable_events", str(error)) from error
        assert parsed_events is not None
        events = parsed_events
    labels = np.full(len(events), np.nan)
    labels[rows] = target.y
    # A label that is constant within each entity was most likely backfilled onto earlier rows.
    tested = [name for name in roles.entities if name not in options.keep]
    backfilled = [name for name in tested if has_constant_target(roles.entities[name], target)]
    cutoffs, period = _compute_label_cutoffs(timing.values, starts)
    history = _fit_history(
        events.replace_labels(labels), target, timing, roles, backfilled, starts, period
    )
    limits.check_feature_memory(len(rows), schema.width + len(history.feature_names))
    features = features.extend_columns(len(history.feature_names))
    labeled = events if is_fully_labeled else events[rows]
    output = features.matrix[:, schema.width :]
    history.write_features(output, labeled, columns.timeline.to_ticks(cutoffs))
    schema = schema.replace_history(history.apply_update(events[:0], compact=True))
    diagnostics = _collect_diagnostics(roles, backfilled, timing, options)
    return schema, features, timing, _find_drift_features(history, roles), diagnostics


def replace_events(history: EventHistory, events: EventTable) -> EventHistory:
    log = EventLog.from_events(events.drop_duplicates().sort_by_time())
    return replace(history, log=log).apply_update(events[:0], compact=True)


def _find_drift_features(history: EventHistory, roles: ColumnRoles) -> list[str]:
    """The history features that are nearly equal in all rows of one time.

    They can track drift, but also let a model memorize its training days, so the search decides.
    """
    codes, names = list(roles.entities.values()), []
    for key in history.keys if codes else ():
        if not key.entities:
            names += [feature.name for feature in key.features]
        elif is_high_frequency(codes[key.entities[0]]):
            names += [feature.name for feature in key.features if feature.uses_labels]
    return names


def _build_event_columns(
    table: Table, schema: Schema, timing: TimeAxis, roles: ColumnRoles
) -> EventColumns:
    time, entities = timing.column.name, list(roles.entities)
    # Date parts are rounded from the timestamp, and so may differ between file readers.
    is_compared = [f.source != time and f.kind != "date_part" for f in schema.features]
    return EventColumns(
        build_timeline(timing),
        entities,
        [choose_id_matching(deduplicate_cells(table.frame[name])[1]) for name in entities],
        roles.event_id,
        time=schema.blocks[time].start if time in schema.blocks else None,
        numbers=np.array([schema.blocks[name].start for name in roles.numbers], int),
        identity_indices=np.flatnonzero(is_compared),
    )


def _compute_label_cutoffs(times: Array, starts: Array) -> tuple[Array, float]:
    """Each row's period start, after which no label is visible to it, and the longest period.

    Rows before the first period get periods of the median length, so their labels are as stale.
    """
    lengths = np.diff(np.append(starts, times.max()))
    length = float(np.median(lengths)) or float(np.ptp(times))
    earlier = starts[0] - length * np.ceil((starts[0] - times) / length)
    later = starts[np.searchsorted(starts, times, side="right") - 1]
    cutoffs = np.where(times < starts[0], np.minimum(earlier, times), later)
    return cutoffs, max(float(lengths.max()), length)


def _fit_history(
    events: EventTable,
    target: Target,
    timing: TimeAxis,
    roles: ColumnRoles,
    backfilled: list[str],
    period_starts: Array,
    period: float,
) -> EventHistory:
    timeline = build_timeline(timing)
    names, codes = list(roles.entities), list(roles.entities.values())
    log = events[~np.isnan(events.times)].drop_duplicates().sort_by_time()
    sizes = WindowSizeSelector(timeline, log.times)
    # No label of a validation period may influence a feature's definition.
    outcomes, rare_name, averages = _fit_outcomes(target, timing.values <= period_starts[0])
    numbers, longest = list(roles.numbers), np.array([sizes.max_window])
    builder = HistoryFeatureBuilder(timeline, sizes.label_windows, numbers, rare_name, averages)
    windows = sizes.select_windows(np.zeros(len(log)), log.times, is_high_frequency=True)
    features = builder.build_global_features(windows, with_events=not names)
    if target.sampling_weights is not None:  # The rates of a sample are not those of the whole log.
        features = [feature for feature in features if feature.statistic == "label_age"]
    keys = [GroupingKey((), windows, features)]
    for index, name in enumerate(names):
        is_frequent = is_high_frequency(codes[index])
        windows = sizes.select_windows(log.entities[:, index], log.times, is_frequent)
        varying = [column for column, varies in enumerate(roles.numbers.values()) if varies[index]]
        features = builder.build_entity_features(name, windows, varying, name not in backfilled)
        if np.bincount(codes[index]).max() <= _MAX_SCANNED_EVENTS:
            features += builder.build_scanning_features(name, windows, varying)
        keys.append(GroupingKey((index,), windows, features))
    crossed_pairs = (
        (a, b)
        for a, b in combinations(range(len(names)), 2)
        if not (is_nested_in(codes[a], codes[b]) or is_nested_in(codes[b], codes[a]))
    )
    for a, b in islice(crossed_pairs, _MAX_ENTITY_PAIRS):
        features = builder.build_pair_features(names[a], names[b], longest)
        keys.append(GroupingKey((a, b), longest, features))
    return EventHistory(
        timeline,
        keys,
        sizes.label_windows,
        fit_scales(log.numbers.T),
        outcomes,
        float(timeline.to_ticks(timing.label_delay)),
        float(timeline.to_ticks(period)),
        sizes.max_gap,
        EventLog.from_events(log),
        *_measure_id_shares(log, float(timeline.to_ticks(period_starts[-1]))),
    )


def _measure_id_shares(
    log: EventTable, start: float
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """For each entity column, the shares of missing ids and of unknown ids from `start` on."""
    earlier, later = EventLog.from_events(log[log.times < start]), log.entities[log.times >= start]
    unknown = (float(find_unknown_ids(earlier, k, ids).mean()) for k, ids in enumerate(later.T))
    return tuple(np.isnan(later).mean(axis=0).tolist()), tuple(unknown)


def _fit_outcomes(target: Target, is_train: Array) -> tuple[OutcomeEncoder, str, dict[int, str]]:
    """The encoder of the labels to average, the name of a rare row, and each average's name."""
    name, class_names, train = target.name, target.class_names, target.select_rows(is_train)
    y = train.y[select_representative_rows(train.sampling_weights)]
    classes, scales, majority = list[int](), None, np.nan
    if target.relevance:
        ranges = target.relevance.find_rare_ranges() if target.rare_row_count else []
        rare, scales = f"rare {name}", fit_scales(y[None])
    elif target.task == "binary":
        ranges, rare, majority = [(1.0, 1.0)], f"{name} = {class_names[1]}", 0
    else:
        *minorities, majority = np.argsort(target.count_strata(), kind="stable").tolist()
        ranges = [(-np.inf, majority - 1), (majority + 1, np.inf)]
        classes, rare = minorities[:_MAX_CLASS_RATES], f"{name} other than {class_names[majority]}"
    averages = [f"rate of {rare}", *(f"rate of {name} = {class_names[k]}" for k in classes)]
    outcomes = OutcomeEncoder(ranges, classes, scales, np.empty(0), majority)
    priors = np.array([[values.mean()] for values in outcomes.encode_labels(y.astype(float))])
    if scales:
        averages.append(f"mean of {name}")
        priors[-1] = FixedPointScaler.from_fixed_point(priors[-1])
    names = {index: average for index, average in enumerate(averages) if index or ranges}
    return replace(outcomes, priors=priors), rare, names


def _collect_diagnostics(
    roles: ColumnRoles, backfilled: list[str], timing: TimeAxis, options: Options
) -> list[Diagnostic]:
    diagnostics = []
    if not roles.entities:
        message = t"No id or category recurs, so only the history of the whole log is used."
        hint = t"Name a column with {Parameter('entity')}."
        diagnostics.append(Diagnostic("no_entities", message, hint))
    if backfilled:
        message = (
            t"All rows of one {format_names(backfilled)} share their target, as if it was "
            t"backfilled, so their earlier labels are not used as features."
        )
        hint = t"If those were known at the time, use {Parameter('keep', backfilled)}."
        diagnostics.append(Diagnostic("backfilled_labels", message, hint, backfilled[0]))
    elif options.parsed_label_delay is None and not timing.is_delay_inferred:
        message = (
            t"The label delay is 0: each label counts as known as soon as its event is over. If "
            t"labels arrive later, as chargebacks do, the score is optimistic."
        )
        hint = t"Set {Parameter('label_delay')}."
        diagnostics.append(Diagnostic("zero_label_delay", message, hint))
    return diagnostics
