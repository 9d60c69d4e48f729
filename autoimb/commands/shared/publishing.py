"""From a fit's final model to its summary, its run directory and its MLflow run."""

from dataclasses import asdict, replace

import optuna

from autoimb import __version__
from autoimb.commands.evaluate import evaluate_model
from autoimb.commands.shared.fit_session import FitResult, FitSession
from autoimb.diagnostics import Diagnostic
from autoimb.ensemble.final_model import FinalModel
from autoimb.ensemble.pruning import drop_unused_features
from autoimb.inspection.baselines import score_references
from autoimb.inspection.coefficients import compute_coefficients
from autoimb.inspection.importance import compute_permutation_importance
from autoimb.inspection.segment_scores import find_weakest_segments
from autoimb.inspection.shapes import compute_shapes
from autoimb.inspection.simple_tree import fit_simple_tree
from autoimb.io.csv_writer import to_csv_bytes
from autoimb.persistence.export import build_model
from autoimb.persistence.journal import serialize_study
from autoimb.persistence.model_file import serialize_model
from autoimb.persistence.run_directory import StoredRun, write_run
from autoimb.persistence.tables import OutOfFold, build_leaderboard
from autoimb.reporting import summary as summaries
from autoimb.reporting.html import render_fit_report
from autoimb.results import RunSetup, Summary, summarize_diagnostics
from autoimb.tracking import records


def publish_results(
    session: FitSession, setup: RunSetup, final: FinalModel, study: optuna.Study, stop_reason: str
) -> FitResult:
    request, data, store = session.request, session.data, session.store
    directory, validation, folds = session.directory, final.validation, session.context.folds
    oof = OutOfFold.from_final_model(final, data, folds)
    exported_data, ensemble = drop_unused_features(data, final.ensemble)
    importance, effects = compute_permutation_importance(ensemble, exported_data)
    exported = replace(final, ensemble=ensemble)
    model = build_model(exported_data, request.options, exported, oof, importance)
    tree, test_diagnostics = None, list[Diagnostic]()
    representative, shapes = exported_data.select_representative_rows(), {}
    if all(store.retained[number].config.model == "linear" for number in final.member_weights):
        model.card["coefficients"] = compute_coefficients(model, representative)
    if request.write_report:
        shapes = compute_shapes(model, representative)
        tree = fit_simple_tree(data, session.context, validation, list(importance))
    source = request.source
    entity = data.entity.name if data.entity else None
    rows, y_pred = folds.oof_rows[validation.is_reported], oof.y_pred[validation.is_reported]
    diagnostics = summaries.collect_diagnostics(data) + session.diagnostics
    summary: Summary = {
        **setup,
        **summarize_diagnostics(diagnostics, request.format_parameter),
        **summaries.summarize_scores(validation, oof, final.rules, final.metrics),
        "entities": summaries.summarize_entity_scores(
            entity, validation, final.rules, final.entity_metrics
        ),
        **score_references(store.reference_scores, data, validation),
        **summaries.summarize_search(store, final, stop_reason),
        "optimism": final.optimism,
        "importance": importance,
        "effects": effects,
        "shapes": shapes,
        "coefficients": model.card.get("coefficients", []),
        "refit": None,
        "simple_tree": tree,
        "provenance": request.provenance,
        "weakest": find_weakest_segments(
            data, rows, validation.reported_evaluator, y_pred, list(importance)
        ),
        "folds": {**setup["folds"], "first_recent": validation.first_recent_period},
        "test": None,
        "options": setup["options"] | asdict(request.budget),
        "data": str(source.path.absolute() if source.path else source) if source else None,
        "query": source.query if source else None,
        "encoding": source.encoding if source else None,
        "decimal": model.schema.decimal,
        "versions": {"autoimb": __version__} | model.versions,
        "mlflow": None,
    }
    leaderboard = build_leaderboard(store.trials, validation.evaluator.metric, final.member_weights)
    if fixed := request.members:
        run, model = fixed.finalize_run(StoredRun(summary, leaderboard, oof), model)
        summary, oof = run.summary, run.oof
        summary["options"] |= {"time_budget": fixed.time_budget, "trials": summary["trials"]}
    if request.test_set:
        evaluation = evaluate_model(model, request.test_set.inputs, request.format_parameter)
        summary["test"], test_diagnostics = evaluation.result, evaluation.diagnostics
    if request.write_report:
        contents = serialize_model(model) | {
            "leaderboard.csv": to_csv_bytes(dict(leaderboard.items())),
            "study.log": serialize_study(study),
            "oof.csv": oof.to_csv(list(summary.get("classes", []))),
            "report.html": render_fit_report(summary, leaderboard, oof, model),
        }
        write_run(directory, contents, summary)  # First, so that MLflow's failure loses no model.
    if request.tracking:
        run_end = records.build_run_end(directory, summary, model, request.registered_name)
        summary["mlflow"] = session.tracker.finish_run(run_end)
        diagnostics += session.tracker.diagnostics
        summary = {**summary, **summarize_diagnostics(diagnostics, request.format_parameter)}
        write_run(directory, {}, summary)
    late_diagnostics = test_diagnostics + session.diagnostics + session.tracker.diagnostics
    return FitResult(model, summary, leaderboard, study, directory, late_diagnostics)
