"""Scoring a fitted model on labeled rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from autoimb import limits
from autoimb.commands.shared.labels import read_labels
from autoimb.commands.shared.loading import open_labeled_table
from autoimb.commands.shared.matrix_reader import MatrixReader, build_read_options
from autoimb.commands.shared.metric_choice import load_model_metric
from autoimb.commands.shared.related_files import RelatedFiles
from autoimb.commands.shared.scored_rows import ScoredRows, score_rows
from autoimb.dataset.builder import validate_weights
from autoimb.dataset.dataset import Dataset
from autoimb.dataset.sampling_designs import RowDesign
from autoimb.diagnostics import Diagnostic, ParameterFormatter
from autoimb.errors import InputError
from autoimb.inference.entities.grouping import encode_entities
from autoimb.inference.target.parsing import Target
from autoimb.inspection.entity_alerts import count_entity_alerts
from autoimb.inspection.segment_scores import list_tested_metrics, score_segments
from autoimb.inspection.segmentation import build_column_segments
from autoimb.io.sampling import read_sample
from autoimb.io.source import DataSource, Inputs
from autoimb.io.table import ProgressCallback, Table, resolve_column
from autoimb.metrics.audit import AUDIT_METRICS, build_calibration_table
from autoimb.metrics.rare import RareOutputs, extract_rare_outputs
from autoimb.metrics.relevance import Relevance
from autoimb.monitoring.score_drift import ScoreMonitor
from autoimb.options import DecisionConstraints
from autoimb.persistence.migrations.format_1 import contains_training_sample
from autoimb.results import EntityAlerts, EvaluationResult, Stability, summarize_diagnostics
from autoimb.runtime.arrays import Array
from autoimb.runtime.model import Model, RelatedTables
from autoimb.runtime.parsing.cells import parse_numbers
from autoimb.runtime.parsing.labels import ClassLabels, find_label
from autoimb.runtime.parsing.names import find_columns
from autoimb.utils.hashing import detect_training_rows
from autoimb.utils.sampling import select_representative_rows
from autoimb.validation import bootstrap
from autoimb.validation.evaluators import Evaluator, Outputs, make_evaluator

# Hashing may miss a few training rows, so a file counts as the training data if more than this
# share of it is recognized and fewer than `_MIN_NEW_ROWS` rows remain.
_TRAINING_FILE_SHARE = 0.95
_MIN_NEW_ROWS = 30
_MAX_CHECKED_ROWS = 200_000  # Of `fit --test`, before the search.
_MIN_BOOTSTRAP_GROUPS = 10  # With fewer groups, the bootstrap draws rows instead.
_BOOTSTRAP_SCALE = 2  # A factor on the number of rounds, which are cheap since nothing is refitted.


@dataclass(frozen=True)
class TestSet:
    inputs: Inputs
    row_count: int


@dataclass(frozen=True)
class Evaluation:
    result: EvaluationResult
    diagnostics: list[Diagnostic]
    evaluator: Evaluator  # This and `outputs` are of the rows that count.
    outputs: Outputs


def check_test_set(inputs: Inputs, data: Dataset, weight: str | None) -> TestSet | None:
    """Raises, before the search, the errors that `evaluate_model` would raise after it."""
    if not inputs.test:
        return None
    target, inputs = data.target, replace(inputs, data=inputs.test)
    source, name = open_labeled_table(inputs.data, target.name, build_read_options(data.schema, []))
    table = read_sample(source, _MAX_CHECKED_ROWS, RowDesign(source, name).stratify_batch)
    y = _read_test_labels(inputs.data, table, name, target.labels, target.sentinels)[0]
    table = _select_rows(table, ~np.isnan(y))
    related = RelatedFiles(inputs.related).load_data(data.schema, [table].__iter__)
    MatrixReader(data.schema, related=related).read_matrix(table)
    _read_weights(table, weight)
    return TestSet(inputs, source.row_count)


def _read_test_labels(
    source: DataSource, table: Table, target: str, labels: ClassLabels | None, sentinels: Any
) -> tuple[Array, list[Diagnostic]]:
    column, counts = table.frame[target], table.sampling_weights
    y, diagnostics = read_labels(column, labels, sentinels, table.decimal, counts)
    if np.isnan(y).all():
        message = t"No row of {source} has a value of {target!r} that the model knows."
        raise InputError("no_labeled_rows", message, column=target)
    if count := table.count_rows(np.isnan(y)):
        message = t"Rows of {source.name} with no usable target are excluded: {count:,}."
        diagnostics.append(Diagnostic("unlabeled_rows", message, column=target))
    return y, diagnostics


def _select_rows(table: Table, mask: Array) -> Table:
    weights = table.sampling_weights
    return replace(
        table, frame=table.frame[mask], sampling_weights=None if weights is None else weights[mask]
    )


def _find_column(table: Table, name: str | None) -> pd.Series | None:
    indices = find_columns([name] if name else [], table.frame.columns).values()
    return next((table.frame.iloc[:, index] for index in indices), None)


def _read_weights(table: Table, name: str | None) -> Array:
    """The sample weights in the column `name`, or uniform ones if `table` lacks it."""
    column, index = _find_column(table, name), table.frame.index
    weights = None if column is None else parse_numbers(column, table.decimal)[0]
    return validate_weights(weights, np.arange(len(index)), index, name)


def evaluate_model(
    model: Model,
    inputs: Inputs,
    format_parameter: ParameterFormatter,
    other_model: Model | None = None,
    by: Sequence[str] = (),
    on_progress: ProgressCallback | None = None,
) -> Evaluation:
    """Metrics with intervals, also for each segment of `by`, and the difference from `other_model`.

    Rows that either model was trained on are excluded, unless there are no others.
    """
    card, models = model.card, [model, other_model] if other_model else [model]
    if other_model:
        _require_same_task(model, other_model)
    if find_columns(by, [card["target"]]):
        message = t"--by cannot name the target: a segment needs both rare and other rows."
        raise InputError("target_as_segment", message)
    table, scored, by, reader, diagnostics = _score_source(inputs, models, by, on_progress)
    y, found = _read_test_labels(
        inputs.data, table, table.frame.columns[0], model.labels, card["placeholders"]
    )
    is_used = ~np.isnan(y)
    is_training_row, is_training_score, notes = _find_training_rows(models, scored, is_used, table)
    diagnostics, excluded_count = [*found, *diagnostics, *notes], table.count_rows(is_training_row)
    is_used &= ~is_training_row
    table, scored, y = _select_rows(table, is_used), scored.select_rows(is_used), y[is_used]
    evaluator, clusters = _build_evaluator(model, table, y, scored.costs)
    evaluator = replace(evaluator, majority_class=card["majority_class"])
    outputs = scored.get_outputs(0)
    rounds = bootstrap.choose_bootstrap_rounds(outputs[0], scale=_BOOTSTRAP_SCALE)
    if not evaluator.effective_size:
        message = t"The rows are all rare or none is, so most metrics are uninformative."
        diagnostics.append(Diagnostic("no_rare_rows", message))
    metrics = bootstrap.bootstrap_intervals(evaluator, outputs, clusters, rounds)
    result: EvaluationResult = {
        "rows": round(evaluator.row_counts.sum()),
        "training_rows_left_out": excluded_count,
        "is_training_score": is_training_score,
        "weighted": bool(np.ptp(_read_weights(table, card["weight"]))),
        "metrics": {
            name: metrics[name] for name in metrics if name in (*card["metrics"], *AUDIT_METRICS)
        },
        **summarize_diagnostics(diagnostics, format_parameter),
        **evaluator.compute_breakdown(*outputs, evaluator.row_counts),
    }
    if other_model:
        other_outputs = scored.get_outputs(1)
        result["other_metrics"] = bootstrap.bootstrap_intervals(
            evaluator, other_outputs, clusters, rounds
        )
        result["difference"] = bootstrap.estimate_paired_differences(
            evaluator, outputs, other_outputs, clusters, rounds
        )
    rare = extract_rare_outputs(*outputs, card["majority_class"])
    result["stability"] = _summarize_stability(model, reader, rare, scored, table)
    counts = evaluator.weights, evaluator.row_counts, evaluator.effective_counts
    result["calibration"] = (
        build_calibration_table(evaluator.is_rare, rare.probabilities, *counts) if rare else []
    )
    if rare and (alerts := _count_alerts(model, table, evaluator.is_rare, rare.is_flagged)):
        result["by_entity"] = alerts
    categories = {column.name for column in model.schema.columns if column.role == "category"}
    for name in by:
        segments = build_column_segments(table.frame[name], table.decimal, name in categories)
        tested = list_tested_metrics(card["task"], card["metric"])
        scores = score_segments(segments, evaluator, outputs, rare, clusters, tested)
        result.setdefault("segments", {})[name] = scores
    return Evaluation(result, diagnostics, evaluator, outputs)


def _summarize_stability(
    model: Model, reader: MatrixReader, rare: RareOutputs | None, scored: ScoredRows, table: Table
) -> Stability:
    monitor = ScoreMonitor(model.card["score_profile"])
    if rare:
        rows = select_representative_rows(table.sampling_weights)
        new_count = int(scored.is_new_entity[rows].sum())
        monitor.add_batch(RareOutputs(*(values[rows] for values in rare)), new_count)
    (columns, drifted), drift = reader.summarize_drift(), monitor.compute_drift()
    return {"score_psi": drift.psi if drift else None, "columns": columns, "drifted": drifted}


def _score_source(
    inputs: Inputs, models: list[Model], by: Sequence[str], on_progress: ProgressCallback | None
) -> tuple[Table, ScoredRows, list[str], MatrixReader, list[Diagnostic]]:
    """The rows that the metrics need, with the target first, and `by` as the source spells it."""
    card, schema = models[0].card, models[0].schema
    # The segment columns stay unparsed, unless the model uses them.
    options = build_read_options(
        schema, [n for n in by if not find_columns([n], schema.required_columns)]
    )
    source, target = open_labeled_table(inputs.data, card["target"], options, on_progress)
    files = RelatedFiles(inputs.related, on_progress)
    files.require_used_by(*(model.schema for model in models))
    readers = [
        MatrixReader(model.schema, model.card, files.load_data(model.schema, source.iter_tables))
        for model in models
    ]
    columns = [*source.names, *(schema.related.lookup_columns if schema.related else [])]
    columns += [name for expansion in schema.expansions for name in expansion.names]
    by = [resolve_column(name, columns, "--by") for name in by]
    names = [target, *by, card["weight"], card["group"], card.get("entity")]
    names += [timeline.column.name] if (timeline := card.get("timeline")) else []
    max_rows = inputs.max_rows or limits.DEFAULT_MAX_ROWS
    scored, weights = score_rows(source, models, readers, list(filter(None, names)), max_rows)
    diagnostics = [*source.diagnostics, *files.diagnostics]
    for reader, prefix in zip(readers, ("", "For the other model: "), strict=False):
        diagnostics += [diagnostic.add_prefix(prefix) for diagnostic in reader.iter_diagnostics()]
    if weights is not None:
        message = (
            t"All {source.row_count:,} rows were scored. Ranking metrics, errors, segments and "
            t"intervals come from a weighted sample of {len(weights):,}, and alerts are not "
            t"counted by entity."
        )
        diagnostics.append(Diagnostic("sampled_evaluation", message))
    return (
        Table(scored.frame, source.decimal, sampling_weights=weights),
        scored,
        by,
        readers[0],
        diagnostics,
    )


def _find_training_rows(
    models: list[Model], scored: ScoredRows, is_labeled: Array, table: Table
) -> tuple[Array, bool, list[Diagnostic]]:
    """The rows to exclude, whether training rows remain, and the notes on both."""
    is_excluded, is_training_score = np.zeros(len(is_labeled), bool), False
    for index, model in enumerate(models):
        hashes, card = scored.get_hashes(index)[is_labeled], model.card
        if card["training_rows"] is None:
            is_training_score |= contains_training_sample(card["training_sample"], hashes)
            continue
        is_known = detect_training_rows(card["training_rows"], hashes)
        # Excluding a training sample would remove its table's rare rows, and leave the others.
        if card.get("is_sampled"):
            is_training_score |= bool(is_known.any())
        else:
            is_excluded[is_labeled] |= is_known
    new_count = table.count_rows(is_labeled & ~is_excluded)
    if is_excluded[is_labeled].mean() > _TRAINING_FILE_SHARE and new_count < _MIN_NEW_ROWS:
        is_excluded[:], is_training_score = False, True
    subject, diagnostics = "either model" if models[1:] else "the model", []
    if is_training_score:
        message = t"This is a training score: {subject} was trained on these rows."
        hint = "It says nothing about new data. The run's oof.csv has out-of-fold scores."
        diagnostics.append(Diagnostic("training_score", message, hint))
    if count := table.count_rows(is_excluded):
        message = t"Rows that {subject} was trained on are excluded: {count:,}."
        diagnostics.append(Diagnostic("training_rows_excluded", message))
    return is_excluded, is_training_score, diagnostics


def _count_alerts(
    model: Model, table: Table, is_rare: Array, is_flagged: Array
) -> EntityAlerts | None:
    """None unless the model has a time and an entity, and `table` is whole and has both."""
    name, timeline = model.card.get("entity"), model.card.get("timeline")
    if not (name and timeline) or table.sampling_weights is not None:
        return None
    ids, cells = _find_column(table, name), _find_column(table, timeline.column.name)
    if ids is None or cells is None:
        return None
    times = timeline.parse_ticks(cells, table.decimal) * timeline.tick
    return count_entity_alerts(name, encode_entities(ids), times, is_rare, is_flagged)


def score_model(
    model: Model,
    frame: pd.DataFrame,
    target: pd.Series,
    weights: Any,
    related: RelatedTables = None,
) -> float:
    """The model's metric on all rows with a known target, signed so that greater is better."""
    y = read_labels(target, model.labels, model.card["placeholders"], ".")[0]
    is_labeled = ~np.isnan(y)
    table = Table(model.schema.to_named_frame(frame), model.schema.decimal)
    reader = MatrixReader(model.schema, related=model.schema.prepare_related(related))
    rows = reader.read_matrix(table)[is_labeled]
    evaluator, _ = _build_evaluator(
        model, _select_rows(table, is_labeled), y[is_labeled], rows.costs
    )
    if weights is not None:
        evaluator = replace(evaluator, weights=weights[is_labeled])
    return evaluator.compute_signed_score(*model.compute_outputs(rows))


def _require_same_task(model: Model, other: Model) -> None:
    target, other_target = model.card["target"], other.card["target"]
    if not find_columns([target], [other_target]):
        message = t"One model predicts {target!r} and the other {other_target!r}."
        raise InputError("different_targets", message)
    names, other_names = (m.labels.trained_names if m.labels else [] for m in (model, other))
    if [find_label(name, names) for name in other_names] != list(range(len(names))):
        message = t"The two models differ in their classes, or in which one is positive."
        raise InputError("different_classes", message)


def _build_evaluator(
    model: Model, table: Table, y: Array, costs: Array | None
) -> tuple[Evaluator, Array]:
    """The evaluator, and each row's cluster for the bootstrap."""
    card, y, clusters = model.card, y.astype(int) if model.labels else y, np.arange(len(y))
    # A weight of 0 would leave a row with no effective size.
    counts = np.ones(len(y)) if table.sampling_weights is None else table.sampling_weights
    weights = (_read_weights(table, card["weight"]) + 1e-12) * counts
    if (group_column := _find_column(table, card["group"])) is not None:
        groups = encode_entities(group_column)
        if groups.max() + 1 >= _MIN_BOOTSTRAP_GROUPS:
            clusters = groups
    relevance = Relevance.from_json(card["relevance"]) if card["relevance"] else None
    target = Target(card["target"], y, model.labels, relevance)
    metric, constraints = load_model_metric(model, y), DecisionConstraints(**card["goal"])
    evaluator = make_evaluator(target, weights, metric, constraints, clusters)
    return replace(evaluator, sampling_weights=counts, costs=costs), clusters
