"""Copying a finished binary run to another operating point."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from autoimb.commands.shared.derived_run import Registration, write_derived_run
from autoimb.commands.shared.loading import locate_training_data, open_labeled_table
from autoimb.commands.shared.metric_choice import load_model_metric
from autoimb.diagnostics import Diagnostic
from autoimb.errors import InputError
from autoimb.inference.costs import FittedCosts, fit_costs
from autoimb.io.source import DataSource
from autoimb.io.table import ReadOptions
from autoimb.metrics.classification import compute_ranking_metrics
from autoimb.metrics.registry import METRICS, Metric
from autoimb.options import DecisionConstraints
from autoimb.persistence import run_directory
from autoimb.persistence.export import compute_oof_profile
from autoimb.persistence.model_file import load_model
from autoimb.persistence.run_directory import StoredRun
from autoimb.persistence.tables import OutOfFold
from autoimb.reporting.summary import get_column_roles, summarize_entity_scores, summarize_scores
from autoimb.results import Summary
from autoimb.runtime.arrays import Array
from autoimb.runtime.card import ModelCard
from autoimb.runtime.decision.rules import Calibration
from autoimb.runtime.explanation.scorecard import round_scorecard
from autoimb.runtime.model import Model
from autoimb.validation.bootstrap import apply_optimism_discount, choose_bootstrap_rounds
from autoimb.validation.evaluators import ClassificationEvaluator
from autoimb.validation.out_of_fold import OutOfFoldValidation

# Factors on the number of bootstrap rounds. A round only tunes a threshold, so it is cheap unless
# it calls the user's scorer.
_BOOTSTRAP_SCALE, _SCORER_BOOTSTRAP_SCALE = 2, 0.2


def move_threshold(
    directory: Path,
    out: Path,
    constraints: DecisionConstraints,
    metric_name: str | None,
    prevalence: float | None,
    data_location: str | None,
    registration: Registration | None,
) -> tuple[Summary, list[Diagnostic]]:
    """Writes the copy to `out`. A setting that is not passed keeps its value from the run.

    A new column of costs is read from the training file, at `data_location` if it has moved.
    """
    run_directory.require_empty_directory(out)
    if data_location and not constraints.has_cost_columns:
        message = "--data is only read for a column of costs, never to tune the threshold."
        raise InputError("unused_data", message, "Remove --data.")
    run, model = run_directory.read_run(directory), load_model(directory)
    if (task := run.summary["task"]) != "binary":
        raise InputError("not_binary", t"Only a binary model has a threshold, and this is {task}.")
    stored = DecisionConstraints(**model.card["goal"])
    if constraints.max_flagged and not (constraints.determines_threshold or metric_name):
        constraints = replace(stored, min_recall=None, max_flagged=constraints.max_flagged)
    if name := metric_name or constraints.metric:
        metric = METRICS[name]
    elif prevalence:
        constraints, metric = stored, load_model_metric(model, run.oof.y)
    else:
        flags = "--min-precision, --min-recall, both costs, --max-flagged, --metric or --prevalence"
        raise InputError("missing_operating_point", t"Set {flags}.")

    oof, shift = _adjust_to_prevalence(run, prevalence) if prevalence else (run.oof, 0.0)
    model, diagnostics = _shift_log_odds(model, shift), []
    if data_location or (constraints.cost_fn, constraints.cost_fp) != (
        stored.cost_fn,
        stored.cost_fp,
    ):
        fitted = _refit_costs(model, run, constraints, data_location)
        model = replace(model, schema=replace(model.schema, costs=fitted.costs))
        oof, diagnostics = replace(oof, costs=fitted.row_costs), list(fitted.diagnostics)
    run, model = _refit_rules(run, model, oof, metric, constraints)
    _record_prevalence(run.summary, prevalence)
    files = run_directory.read_existing_files(directory, ("leaderboard.csv", "study.log"))
    files["oof.csv"] = run.oof.to_csv(list(run.summary["classes"]))
    diagnostics += write_derived_run("threshold", run, model, files, out, registration)
    return run.summary, diagnostics


def apply_prevalence(run: StoredRun, model: Model, prevalence: float) -> tuple[StoredRun, Model]:
    """Copies of a new run and its model, with the same constraints at another prevalence."""
    oof, shift = _adjust_to_prevalence(run, prevalence)
    metric, constraints = load_model_metric(model, oof.y), DecisionConstraints(**model.card["goal"])
    run, model = _refit_rules(run, _shift_log_odds(model, shift), oof, metric, constraints)
    _record_prevalence(run.summary, prevalence)
    return run, model


def _record_prevalence(summary: Summary, prevalence: float | None) -> None:
    summary["prevalence"] = prevalence or summary.get("prevalence")
    if prevalence:
        summary["shapes"] = {}  # Their probabilities are those of the training prevalence.


def _shift_log_odds(model: Model, shift: float) -> Model:
    ensemble = model.ensemble.shift_log_odds(shift)
    return replace(
        model, ensemble=round_scorecard(ensemble) if hasattr(model, "scorecard_") else ensemble
    )


def _refit_rules(
    run: StoredRun, model: Model, oof: OutOfFold, metric: Metric, constraints: DecisionConstraints
) -> tuple[StoredRun, Model]:
    """Copies of `run` and `model`, with decision rules and metrics that are fitted on `oof`."""
    stored, entities, scores = run.summary, run.summary["entities"], oof.scores
    evaluator = ClassificationEvaluator(
        oof.y, oof.weights, oof.design_weights, metric, 2, constraints
    )
    evaluator = replace(evaluator, sampling_weights=oof.sampling_weights, costs=oof.costs)
    first_period = stored["folds"]["first_recent"]
    scope = entities["headline"] if entities else "all"
    validation = OutOfFoldValidation(
        evaluator, oof.clusters, oof.periods, first_period, oof.is_new_entity, scope
    )
    rules = validation.fit_rules(scores)
    oof = replace(oof, y_pred=validation.apply_rules(rules, scores))

    def predict_replicate(sample_counts: Array) -> tuple[Array, Array]:
        return scores, validation.apply_rules(validation.fit_rules(scores, sample_counts), scores)

    scale = _SCORER_BOOTSTRAP_SCALE if metric.scorer else _BOOTSTRAP_SCALE
    metrics, by_entity = validation.estimate_all_metrics(
        predict_replicate, (scores, oof.y_pred), choose_bootstrap_rounds(scores, scale), seed=0
    )
    # A run in file format 1 has fewer metrics; its copy adds only those named here.
    names = {*stored["metrics"], metric.name, "cost", "saving", "flag_rate"}
    metrics = {name: estimate for name, estimate in metrics.items() if name in names}
    reported = run.oof.select_reported(stored)
    apparent = compute_ranking_metrics(reported.y, reported.scores, reported.weights)
    optimism = stored["metrics"], apparent, constraints
    metrics = apply_optimism_discount(metrics, *optimism)
    by_entity = {key: apply_optimism_discount(value, *optimism) for key, value in by_entity.items()}
    entity = entities["column"] if entities else None
    summary: Summary = {
        **stored,
        **summarize_scores(validation, oof, rules, metrics),
        "entities": summarize_entity_scores(entity, validation, rules, by_entity),
        "metric": metric.name,
        "columns": get_column_roles(model.schema),
        "options": stored["options"] | asdict(constraints),
        "weakest": [],  # This and the following were computed at the previous threshold.
        "simple_tree": None,
        "baseline": None,
        "without_suspects": None,
        "unconstrained": None,
        "test": None,
    }
    card: ModelCard = {**model.card, "metric": metric.name, "metrics": metrics}
    card["goal"] = asdict(constraints)
    card["score_profile"] = compute_oof_profile(validation, oof, card["majority_class"])
    return replace(run, summary=summary, oof=oof), replace(model, rules=rules, card=card)


def _refit_costs(
    model: Model, run: StoredRun, constraints: DecisionConstraints, data_location: str | None
) -> FittedCosts:
    if not constraints.has_cost_columns:
        return FittedCosts()
    summary, oof, hint = run.summary, run.oof, "Set its path with --data."
    if not (source := locate_training_data(summary, DataSource(data_location or ""))):
        raise InputError("missing_training_file", "Cost columns need the training file.", hint)
    reader, name = open_labeled_table(source, summary["target"], ReadOptions([]))
    table = reader.read_rows(oof.row_numbers)
    target = table.frame.pop(name)
    assert model.labels
    if not np.array_equal(model.labels.encode_column(target.reindex(oof.row_numbers))[0], oof.y):
        raise InputError("wrong_training_file", t"{source} is not this run's training file.", hint)
    return fit_costs(replace(table, frame=table.frame.loc[oof.row_numbers]), oof.y, constraints)


def _adjust_to_prevalence(run: StoredRun, prevalence: float) -> tuple[OutOfFold, float]:
    """The out-of-fold rows reweighted to `prevalence`, and the matching shift in log-odds."""
    oof, reported = run.oof, run.oof.select_reported(run.summary)
    observed = reported.y @ reported.sampling_weights / reported.sampling_weights.sum()
    factors = np.array([(1 - prevalence) / (1 - observed), prevalence / observed])
    shift = float(np.log(factors[1] / factors[0]))
    names = "weights", "sampling_weights", "design_weights"
    weights = {name: getattr(oof, name) * factors[oof.y] for name in names}
    scores = Calibration(1.0, np.array([shift]), is_classifier=True)(oof.scores)
    return replace(oof, scores=scores, **weights), shift
