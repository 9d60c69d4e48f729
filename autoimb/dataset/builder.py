"""Builds the `Dataset` from a table and the user's options."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from autoimb.dataset.blocks import has_high_cardinality
from autoimb.dataset.column_options import resolve_column_options
from autoimb.dataset.dataset import Dataset
from autoimb.dataset.parts import TableExpander, prepare_related_table
from autoimb.dataset.synthetic_text import make_synthetic_texts
from autoimb.dataset.user_splits import make_user_splits
from autoimb.diagnostics import Diagnostic, Parameter
from autoimb.errors import InputError
from autoimb.inference.column_selection import (
    ColumnSelection,
    build_no_features_error,
    make_feature_covariates,
    select_columns,
)
from autoimb.inference.columns.numeric_codes import find_nominal_codes
from autoimb.inference.costs import FittedCosts, fit_costs
from autoimb.inference.duplicates import DuplicateGroups, find_duplicates
from autoimb.inference.entities.grouping import encode_entities
from autoimb.inference.entities.id_formats import compute_id_formats
from autoimb.inference.target.parsing import Target, parse_target
from autoimb.io.table import Table
from autoimb.options import Options
from autoimb.related.feature_builder import build_related_features
from autoimb.related.joining import build_key_decisions, join_related_tables
from autoimb.related.summary import summarize_tables
from autoimb.runtime.arrays import Array
from autoimb.runtime.features.matrix import FeatureMatrix
from autoimb.runtime.parsing import cells
from autoimb.runtime.schema import Schema
from autoimb.temporal.column_roles import RoleDetector
from autoimb.temporal.history_builder import add_history
from autoimb.temporal.panel import detect_label_overlap
from autoimb.temporal.time_axis import TimeAxis, parse_time_axis
from autoimb.utils.hashing import hash_rows

_MIN_DUPLICATE_SHARE = 0.01  # Fewer duplicate rows hardly affect type inference.


def prepare_dataset(
    table: Table,
    labels: pd.Series,
    options: Options,
    weights: Array | None = None,
    related: Mapping[str, Table] | None = None,
) -> Dataset:
    """`table` holds the features, and `labels` the raw target column."""
    inputs, keys, expander = list(table.frame.columns), list[str](), TableExpander()
    table, options = expander.expand_table(table, options)
    all_options = options
    related = {name: prepare_related_table(t) for name, t in (related or {}).items()}
    if joined := join_related_tables(table, related, options, str(labels.name)):
        table, options = expander.expand_table(joined.table, joined.options)
        keys = joined.aggregated_keys
    options = resolve_column_options(options, table, str(labels.name))
    rows, target, weights, timing, diagnostics = _select_rows(table, labels, weights, options)
    frame = table.frame.iloc[rows] if len(rows) < len(labels) else table.frame
    labeled = replace(table, frame=frame)

    selection, schema, features, groups, duplicates = _parse_rows(
        labeled, target, timing, options, keys
    )
    if duplicates and duplicates.is_duplicate.mean() >= _MIN_DUPLICATE_SHARE:
        # Duplicates hide that an id is unique, and oversampling hides which class is rare.
        del features  # Frees the matrix before the second is built.
        is_original = ~duplicates.is_duplicate
        if duplicates.is_oversampled:
            target = target.resolve_rarity(options, is_original)
        selection, schema, features, groups, duplicates = _parse_rows(
            labeled, target, timing, options, keys, is_original
        )
        diagnostics += [_describe_duplicates(duplicates, target)] if duplicates else []
    decisions, entity = selection.decisions, selection.entity
    nominal_codes, codes = _find_code_columns(schema, features.matrix, target, groups, options)
    for name in nominal_codes:
        reason = Diagnostic("numeric_code", "integers that may be nominal codes; tried as both")
        decisions[name] = replace(decisions[name], reason=reason)

    excluded, roles, drift_features = list[str](), None, list[str]()
    time_diagnostics: list[Diagnostic] = []
    if timing and options.splitter is None:
        timing, leaking, time_diagnostics = detect_label_overlap(
            frame, schema, decisions, target, timing, options
        )
        decisions |= leaking
        detector = RoleDetector(frame, schema, features.matrix, decisions, codes, timing, options)
        roles = detector.assign_roles() if options.entity else None
        time_diagnostics += [] if roles or keys else detector.suggest_entities()
        del detector  # It references the matrix, which the next steps replace.
        decisions |= roles.decisions if roles else {}
        excluded = [*leaking, *(roles.excluded_columns if roles else [])]
    if joined:
        key_decisions = build_key_decisions(joined, frame, decisions, options)
        decisions |= joined.decisions | key_decisions
        excluded += key_decisions
    if excluded:
        schema, features = _drop_columns(schema, features, excluded)
        entity = None if entity and entity.name in excluded else entity
    if timing and roles:
        schema, features, timing, drift_features, history_diagnostics = add_history(
            table, rows, schema, features, target, timing, roles, options
        )
        time_diagnostics += history_diagnostics

    schema, related_tables = replace(schema, inputs=inputs, expansions=expander.expansions), {}
    diagnostics += expander.diagnostics
    if joined:
        aggregates = build_related_features(joined, rows, target, timing, all_options)
        related_schema = aggregates.schema.drop_unused_columns(schema.required_columns)
        schema = replace(schema, related=related_schema)
        features = features.append_columns(aggregates.values)
        decisions |= aggregates.decisions
        drift_features += aggregates.drift_features
        time_diagnostics += aggregates.diagnostics
        related_tables = summarize_tables(joined, related_schema)
        if not schema.features:
            raise build_no_features_error(decisions)

    is_binary = target.task == "binary"
    costs = fit_costs(labeled, target.y, options.constraints) if is_binary else FittedCosts()
    cost_columns, features.costs, cost_diagnostics = costs
    splits = None
    if options.splitter is not None:
        clusters = entity.codes if entity and not timing else groups
        clusters = clusters if selection.group_column or entity else None
        splits = make_user_splits(options.splitter, table.frame, rows, target.y, clusters)
    # If only known entities are scored, any unknown id is drift, so its format is not stored.
    known_only = entity.name if entity and entity.primary_scope == "known" else None
    checked = [column.name for column in schema.columns if column.name != known_only]
    ids = [k for k in [*checked, *(roles.entities if roles else ())] if decisions[k].type == "id"]
    return Dataset(
        schema=replace(schema, costs=cost_columns),
        features=features,
        target=target,
        weights=weights / weights.mean(),
        groups=groups,
        group_column=selection.group_column,
        entity=entity,
        coarsest_entity_codes=selection.coarsest_entity_codes,
        duplicates=duplicates,
        timing=timing,
        row_numbers=frame.index.to_numpy(),
        input_row_count=len(labels),
        decisions=expander.add_decisions(decisions),
        diagnostics=[*diagnostics, *cost_diagnostics, *selection.diagnostics, *time_diagnostics],
        monotone=options.monotone,
        splits=splits,
        code_columns=[name for name in codes if name not in excluded],
        drift_features=drift_features,
        related_tables=related_tables,
        synthetic_texts=make_synthetic_texts(schema, frame, target.strata),
        id_formats={name: compute_id_formats(frame[name]) for name in dict.fromkeys(ids)},
    )


def _select_rows(
    table: Table, labels: pd.Series, weights: Array | None, options: Options
) -> tuple[Array, Target, Array, TimeAxis | None, list[Diagnostic]]:
    """The indices of the rows with a label, a positive weight and a time, and those values."""
    if options.weight:
        if weights is not None:
            message = t"Give {Parameter('weight')} or `sample_weight`, not both."
            raise InputError("conflicting_options", message)
        weights = cells.parse_numbers(table.frame[options.weight], table.decimal)[0]
    covariates = make_feature_covariates(table, options)
    target, rows, diagnostics = parse_target(labels, table, options, covariates)
    weights = validate_weights(weights, rows, table.frame.index, options.weight)
    is_usable, timing = weights > 0, None
    if options.time:
        timing, time_diagnostics = parse_time_axis(table, options.time, options)
        is_usable &= ~np.isnan(timing.values[rows])
        timing = replace(timing, values=timing.values[rows[is_usable]])
        diagnostics += time_diagnostics
    if not is_usable.all():
        count = target.select_rows(~is_usable).count_strata().sum()
        message = t"Rows with a weight of 0 or with no time are excluded: {count:,}."
        diagnostics.append(Diagnostic("unusable_rows", message))
        target = target.select_rows(is_usable)
        if len(np.unique(target.y)) < max(2, len(target.class_names)):
            message = t"The rows with a weight above zero and a time lack at least one class."
            raise InputError("missing_class", message)
    return rows[is_usable], target, weights[is_usable], timing, diagnostics


def validate_weights(
    weights: Array | None, rows: Array, index: pd.Index, name: str | None
) -> Array:
    """The weights of `rows`. `index` and `name` identify an invalid one in the error."""
    if weights is None:
        return np.ones(len(rows))
    if len(invalid := rows[~(np.isfinite(weights[rows]) & (weights[rows] >= 0))]):
        cell = f"row {index[invalid[0]]} of {name or 'sample_weight'!r}"
        message = t"A weight must be a number of 0 or more, and {cell} is not."
        raise InputError("invalid_weight", message, column=name)
    return weights[rows]


def _parse_rows(
    table: Table,
    target: Target,
    timing: TimeAxis | None,
    options: Options,
    keys: list[str],
    is_original: Array | None = None,
) -> tuple[ColumnSelection, Schema, FeatureMatrix, Array | None, DuplicateGroups | None]:
    """Selects and parses the columns. Also returns the rows' groups and duplicates.

    `keys` are the columns by which related tables will be aggregated.
    """
    frame, times = table.frame, timing.values if timing else None
    selection = select_columns(table, target, options, is_original, times)
    if not (selection.selected or keys):
        raise build_no_features_error(selection.decisions)
    columns = [column for column, *_ in selection.selected.values()]
    schema = Schema(list(frame.columns), columns, table.decimal, unescapes_cells=True)
    features = schema.build_matrix(len(frame), selection.selected.values())
    selection.selected.clear()  # Frees the values that the matrix now holds.
    groups = encode_entities(frame[selection.group_column]) if selection.group_column else None
    # The same row may come in two exports, each with a date of its own.
    is_date = schema.compute_feature_mask(c.name for c in columns if c.role == "date")
    compared = features.matrix[:, ~is_date] if 0 < is_date.sum() < len(is_date) else features.matrix
    hashes = hash_rows(compared)
    # Rows of different entities or times may have equal features without being duplicates.
    for context in groups, times, *(encode_entities(frame[key]) for key in keys):
        hashes = hashes if context is None else hash_rows(context[:, None], hashes)
    has_ids = any(decision.type == "id" for decision in selection.decisions.values())
    duplicates = find_duplicates(compared, hashes, target, has_ids and is_original is None)
    groups = duplicates.groups if duplicates and groups is None else groups
    return selection, schema, features, groups, duplicates


def _find_code_columns(
    schema: Schema, matrix: Array, target: Target, groups: Array | None, options: Options
) -> tuple[list[str], list[str]]:
    """The numeric columns that behave as nominal codes, and all that are tried as categories."""
    values = {column.name: matrix[:, block.start] for column, block in schema.column_blocks}
    numeric = [c.name for c in schema.columns if c.role == "number" and c.name != options.time]
    numbers = {name: values[name] for name in numeric if name not in options.types}
    categories = [values[column.name] for column in schema.columns if column.role == "category"]
    codes, small_integers = find_nominal_codes(numbers, categories, target, groups)
    # If pairs of levels are encoded anyway, small integers can take part in them.
    has_pairs = codes or has_high_cardinality(np.array([f.level_count for f in schema.features]))
    return codes, codes + small_integers if has_pairs else codes


def _drop_columns(
    schema: Schema, features: FeatureMatrix, names: list[str]
) -> tuple[Schema, FeatureMatrix]:
    reduced = replace(schema, columns=[c for c in schema.columns if c.name not in names])
    matrix = features.matrix[:, ~schema.compute_feature_mask(names)]
    ngram_counts = {
        reduced.blocks[name].text_key_index: counts
        for index, counts in features.ngram_counts.items()
        if (name := schema.features[index].source) not in names
    }
    return reduced, FeatureMatrix(matrix, ngram_counts)


def _describe_duplicates(duplicates: DuplicateGroups, target: Target) -> Diagnostic:
    message = (
        t"{duplicates.is_duplicate.sum():,} rows are duplicates, too many for chance. All are used "
        t"for training, but duplicates share a fold, so that they cannot inflate the score."
    )
    # A sample keeps both copies of a rare row, and seldom those of another.
    if not duplicates.is_oversampled or target.sampling_weights is not None:
        return Diagnostic("duplicate_rows", message)
    message += t" The table seems oversampled, so the model overestimates the rare cases."
    hint = "Fit on the original rows if you have them."
    if target.task == "binary":
        share = f"{target.y[~duplicates.is_duplicate].mean():.3g}"
        message += t" Without duplicates, the prevalence of {target.class_names[1]!r} is {share}."
        hint = f"If that is the real one, run: autoimb threshold RUN --prevalence {share} --out NEW"
    return Diagnostic("oversampled_rows", message, hint)
