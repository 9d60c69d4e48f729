"""Builds the parts of a run's `Summary`."""

from collections import Counter
from dataclasses import asdict, replace

import numpy as np

from autoimb import results
from autoimb.dataset.dataset import Dataset
from autoimb.diagnostics import Diagnostic, Parameter, ParameterFormatter
from autoimb.ensemble.final_model import FinalModel
from autoimb.metrics.regression import compute_error_metrics
from autoimb.options import Options
from autoimb.persistence.tables import OutOfFold
from autoimb.reporting.period_scores import compute_temporal_scores
from autoimb.runtime.card import IntervalEstimate
from autoimb.runtime.decision.regression import PREDICTION_DTYPE
from autoimb.runtime.formatting import format_number
from autoimb.runtime.model import DecisionRules
from autoimb.runtime.schema import Schema
from autoimb.runtime.serialization.bootstrap import FORMAT
from autoimb.runtime.temporal.timeline import format_timestamp
from autoimb.temporal.time_axis import TimeAxis
from autoimb.trials.store import TrialStore
from autoimb.trials.trial import rank_trials
from autoimb.validation.folds import Folds
from autoimb.validation.out_of_fold import OutOfFoldValidation
from autoimb.validation.significance import has_lower_loss


def build_setup(
    data: Dataset,
    folds: Folds,
    options: Options,
    metric: str,
    format_parameter: ParameterFormatter,
) -> results.RunSetup:
    target = data.target
    setup: results.RunSetup = {
        "format": FORMAT,
        "task": target.task,
        "target": target.name,
        "positive": None,
        "metric": metric,
        "rows": _count_rows(data),
        "columns": get_column_roles(data.schema),
        "dropped": data.dropped_columns,
        "suspects": data.leakage_warnings,
        "monotone": data.monotone,
        "weighted": bool(np.ptp(data.weights)),
        "folds": {
            "count": folds.n_folds,
            "repeats": folds.n_repeats,
            "group": data.group_column,
            "splitter": None if data.splits is None else type(options.folds).__name__,
            "forward": folds.periods is not None,
            "first_recent": 0,
            "sample": len(folds.refit_split.train) if len(folds.refit_split.extra_train) else None,
        },
        "time": _build_time_scheme(data.timing, folds) if data.timing else None,
        "history": summarize_history(data.schema),
        "related": data.related_tables,
        **results.summarize_diagnostics(collect_diagnostics(data), format_parameter),
        "data_hash": data.fingerprint,
        "options": options.to_json(),
    }
    if target.labels:
        counts = target.count_strata().tolist()
        setup["classes"] = dict(zip(target.class_names, counts, strict=True))
        if target.task == "binary":
            positive = target.labels.values.tolist()[target.labels.trained_indices[1]]
            setup["positive"] = positive if isinstance(positive, int | float) else str(positive)
    elif target.relevance:
        setup["relevance"] = asdict(target.relevance)
        ranges = target.relevance.find_rare_ranges()
        setup["rare_ranges"] = [[end if np.isfinite(end) else None for end in r] for r in ranges]
    return setup


def _count_rows(data: Dataset) -> results.RowCounts:
    target = data.target
    used, rare = int(target.count_strata().sum()), target.rare_row_count
    counts: results.RowCounts = {"read": data.input_row_count, "used": used, "rare": rare}
    if target.sampling_weights is not None:
        rare = replace(target, sampling_weights=None).rare_row_count
        counts["sample"] = {"rows": len(target.y), "rare": rare, "entity": data.sampled_entity}
    return counts


def get_column_roles(schema: Schema) -> dict[str, str]:
    """The role of every column that the model requires."""
    roles = {column.name: column.role for column in schema.columns}
    if events := schema.event_columns:
        roles.setdefault(events.timeline.column.name, events.timeline.column.role)
        roles |= {name: "entity" for name in events.entities if name not in roles}
    if related := schema.related:
        roles |= {name: "key" for name in related.key_columns if name not in roles}
        if related.timeline:
            roles.setdefault(related.timeline.column.name, related.timeline.column.role)
    return roles | {c.name: c.role for c in schema.cost_columns if c.name not in roles}


def _build_time_scheme(timing: TimeAxis, folds: Folds) -> results.TimeScheme:
    return {
        "column": timing.column.name,
        "is_date": timing.is_date,
        "label_delay": timing.label_delay,
        "is_delay_inferred": timing.is_delay_inferred,
        "period_starts": [format_timestamp(start, timing.is_date) for start in folds.period_starts],
    }


def summarize_history(schema: Schema) -> results.HistoryState | None:
    if not (schema.history and schema.event_columns):
        return None
    history, timeline = schema.history, schema.history.timeline
    return {
        "entities": schema.event_columns.entities,
        "id": schema.event_columns.id,
        "features": len(history.feature_names),
        "longest_window": timeline.format_duration(history.longest_window),
        "events": len(history.log),
        "latest_event": timeline.format_timestamp(history.end),
        "latest_label": timeline.format_timestamp(history.label_end),
    }


def collect_diagnostics(data: Dataset) -> list[Diagnostic]:
    """All diagnostics that are known before the search."""
    diagnostics, target = list(data.diagnostics), data.target
    for name, reason in data.leakage_warnings.items():
        message = t"Possible leak: {reason}. It is kept."
        hint = t"If it is unknown at prediction time, exclude it with {Parameter('drop', [name])}."
        diagnostics.append(Diagnostic("possible_leak", message, hint, name))
    if data.blocks.is_wide:
        message = (
            t"The table has {len(data.blocks.numbers):,} numeric features. The search tries models "
            t"on the significant ones (select=True in the leaderboard) and on all of them."
        )
        diagnostics.append(Diagnostic("wide_table", message))
    relevance = Parameter("relevance")
    if target.relevance and not target.rare_row_count:
        message = (
            t"The target has no outliers, so no value counts as rare: nothing is resampled and "
            t"the metric is RMSE."
        )
        hint = t"{Parameter('rare')} (high or low) or {relevance} defines the rare values."
        diagnostics.append(Diagnostic("no_rare_values", message, hint, target.name))
    elif (
        target.relevance
        and np.average(
            target.y == (median := target.relevance.median), weights=target.sampling_weights
        )
        > 0.5
    ):
        message = (
            t"Most of the target is {format_number(median)}. It is still predicted as an amount."
        )
        hint = t"{relevance} sets which amounts count as rare."
        diagnostics.append(Diagnostic("inflated_target", message, hint, target.name))
    return diagnostics


def summarize_scores(
    validation: OutOfFoldValidation,
    oof: OutOfFold,
    rules: DecisionRules,
    metrics: dict[str, IntervalEstimate],
) -> results.ValidationScores:
    evaluator, reported = validation.reported_evaluator, oof.select_rows(validation.is_reported)
    scores: results.ValidationScores = {
        "threshold": rules.get_threshold(for_new_entities=validation.entity_scope == "new"),
        "estimate": metrics[evaluator.metric.name],
        "metrics": metrics,
        "floor": validation.check_constraint(oof.scores),
        "trivial": evaluator.score_dummy_baseline(),
        "over_time": compute_temporal_scores(validation.evaluator, oof),
        **evaluator.compute_breakdown(reported.scores, reported.y_pred, reported.sampling_weights),
    }
    if oof.y_pred.dtype == PREDICTION_DTYPE:
        outputs = oof.y_pred["expected"], oof.y_pred["prediction"]
        before, after = (compute_error_metrics(oof.y, o, oof.weights)["rmse"] for o in outputs)
        scores["rmse_cost"] = after / before - 1 if before else 0.0
    return scores


def summarize_entity_scores(
    column: str | None,
    validation: OutOfFoldValidation,
    rules: DecisionRules,
    metrics: dict[str, dict[str, IntervalEstimate]],
) -> results.EntityScores | None:
    if not (column and metrics):
        return None
    known, new = (metrics[scope][validation.evaluator.metric.name] for scope in ("known", "new"))
    return {
        "column": column,
        "headline": validation.entity_scope,
        "known": known,
        "new": new,
        "thresholds": {scope: rules.get_threshold(scope == "new") for scope in metrics},
    }


def summarize_search(store: TrialStore, final: FinalModel, ended: str) -> results.SearchResult:
    states = Counter(trial.state for trial in store.trials)
    best = rank_trials(store.retained.values(), final.validation.evaluator.metric)[0]
    configs = {n: t.config.to_flat_dict() | {"trial": n} for n, t in store.retained.items()}
    return {
        "trials": len(store.trials),
        "search": {
            "ended": ended,
            "screened": states["screened"],
            "pruned": states["pruned"],
            "stopped": states["stopped"],
            "failed": states["failed"],
        },
        "best": configs[best.number],
        "members": [{"weight": weight} | configs[n] for n, weight in final.member_weights.items()],
        "resampling": _compare_resampling(store, final.validation),
    }


def _compare_resampling(
    store: TrialStore, validation: OutOfFoldValidation
) -> results.ResamplingComparison | None:
    """Compares the best trials with and without resampling, if the search scored both kinds."""
    trials, evaluator = rank_trials(store.retained.values()), validation.evaluator
    unresampled = next((trial for trial in trials if trial.config.resampler == "none"), None)
    resampled = next((trial for trial in trials if trial.config.resampler != "none"), None)
    if not unresampled:
        return None
    if not resampled:
        was_tried = any(t.config.resampler != "none" and not t.error for t in store.trials)
        return {"helped": False, "resampler": None} if was_tried else None
    metric = evaluator.metric
    scores = store.scores[resampled.number], store.scores[unresampled.number]
    is_no_worse = resampled.get_signed_score(metric) >= unresampled.get_signed_score(metric)
    return {
        "helped": is_no_worse and has_lower_loss(*scores, evaluator, validation.clusters),
        "resampler": resampled.config.resampler,
        "metric": metric.name,
        "with": resampled.metrics[metric.name],
        "without": unresampled.metrics[metric.name],
    }
