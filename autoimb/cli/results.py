"""Printing the results of a fit or an evaluation."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from autoimb.cli.flags import format_flag
from autoimb.cli.terminal import print_commands, print_diagnostics, print_stdout, print_table
from autoimb.inspection.segment_scores import list_tested_metrics
from autoimb.reporting import messages, refit_messages
from autoimb.reporting.messages import format_interval, format_score, get_metric_title
from autoimb.results import EvaluationResult, MetricTables, SegmentScores, Summary
from autoimb.runtime.model import Model
from autoimb.tracking.settings import resolve_settings

if TYPE_CHECKING:  # It imports Optuna, which `evaluate` does not need.
    from autoimb.commands.shared.fit_session import FitResult

_MAX_CONFUSION_CLASSES = 12  # With more, the confusion matrix is too wide to print.
_TOP_TRIAL_COUNT = 5  # Ensemble members are shown too, whatever their rank.


def print_fit_result(result: FitResult) -> None:
    summary = result.summary
    print_leaderboard(result.leaderboard, summary)
    print_summary(summary)
    if before := summary["refit"]:
        changes = refit_messages.list_changes(summary, before)
        print_table("What moved (95% intervals)", ["", "before", "now", ""], changes)
        print_stdout(*refit_messages.describe_column_changes(summary, before))
    if summary["test"]:
        print_evaluation(summary["test"], result.model)
    print_diagnostics(result.diagnostics)
    print_next_steps(result.run_directory, summary)


def print_leaderboard(board: pd.DataFrame, summary: Summary) -> None:
    task, names = summary["task"], ["f1", "roc_auc", "average_precision"]
    if task == "regression":
        names = ["rare_f1", "rmse", "mae", "bias"]
    metrics = [name for name in dict.fromkeys([summary["metric"], *names]) if name in board]
    is_shown = (board.index < _TOP_TRIAL_COUNT) | (board["blend_weight"] > 0)
    rows = []
    for row in board[is_shown & (board["state"] == "complete")].to_dict("records"):
        weight = f"{row['blend_weight']:.0%}" if row["blend_weight"] else ""
        scores = [format_score(row[name]) for name in metrics]
        rows.append([str(row["trial"]), row["model"], row["resampler"], *scores, weight])
    titles = [get_metric_title(name, task) for name in metrics]
    header = ["trial", "model", "resampler", *titles, "ensemble weight"]
    title = "Members" if summary["refit"] else "Best trials"
    print_table(f"{title} (cross-validated, before correction)", header, rows, text_columns=3)


def print_summary(summary: Summary) -> None:
    print_stdout("", messages.describe_model(summary), "")
    if mismatch := messages.describe_test_mismatch(summary):
        print_stdout(mismatch, style="bold yellow")
    print_stdout(messages.describe_estimate(summary), style=None if mismatch else "bold green")
    print_stdout(*messages.describe_results(summary))
    if leakage := messages.describe_leakage(summary):
        print_stdout(leakage.format(format_flag), style="bold yellow")
    _print_lift_table(summary)


def print_next_steps(run_directory: Path, summary: Summary) -> None:
    mlflow = summary["mlflow"] or {}
    print_stdout("", f"Saved in {run_directory}; open report.html there for the full results.")
    if (run_directory / "scorecard.csv").exists():
        print_stdout("Its table of points is scorecard.csv.")
    if "registered" in mlflow:
        print_stdout(f"Registered as {mlflow['registered']}.")
    related = [word for name in summary["related"] for word in ("--related", f"{name}.csv")]
    model_path = run_directory / "model.pkl"
    commands = [["predict", model_path, "new.csv", *related, "--out", "predictions.csv"]]
    if summary["history"]:
        commands.append(["update", run_directory, "newer.csv", *related, "--out", "DIR"])
    if uri := mlflow.get("tracking_uri"):
        is_default = uri == resolve_settings().redacted_uri
        commands.append(["ui"] if is_default else ["ui", "--tracking-uri", uri])
    print_commands(commands)


def print_evaluation(result: EvaluationResult, model: Model) -> None:
    task, differences = model.card["task"], result.get("difference", {})
    header = ["metric", "score", "95% interval", "run's estimate", "vs. estimate"]
    rows = []
    for name, score in result["metrics"].items():
        row = [get_metric_title(name, task), format_score(score["value"]), format_interval(score)]
        if estimate := model.card["metrics"].get(name):
            row += [
                format_score(estimate["value"]),
                messages.compare_to_estimate(name, score, estimate),
            ]
        rows.append(row)
    title = "Training scores" if result["is_training_score"] else "Scores"
    title += f" on {messages.pluralize_count(result['rows'], 'labeled row')}"
    print_table(title + ", with sample weights" * result["weighted"], header, rows)
    if differences:
        _print_comparison_table(result, task)
    if "segments" in result:  # These replace the tables for all rows, to fit on one screen.
        for column, segments in result["segments"].items():
            _print_segment_table(column, segments, model)
            _print_error_rate_table(column, segments)
        print_stdout("* Significantly different from all rows.")
    else:
        _print_error_table(result, model)
        _print_lift_table(result)
    if (alerts := result.get("by_entity")) and (timeline := model.card.get("timeline")):
        print_stdout("", *messages.describe_entity_alerts(alerts, timeline.is_date))
    if gate := result.get("gate"):
        print_stdout("", gate["reason"], style="bold green" if gate["passed"] else "bold red")
    elif (metric := model.card["metric"]) in differences and not result["is_training_score"]:
        conclusion = messages.describe_comparison(metric, task, differences[metric])
        print_stdout("", conclusion, style="bold")


def _print_comparison_table(result: EvaluationResult, task: str) -> None:
    rows = []
    for name, score in result["metrics"].items():
        if difference := result["difference"].get(name):
            values = (
                format_score(s["value"]) for s in (score, result["other_metrics"][name], difference)
            )
            verdict = messages.classify_difference(name, difference)
            rows.append(
                [get_metric_title(name, task), *values, format_interval(difference), verdict]
            )
    header = ["metric", "this model", "other model", "difference", "95% interval", ""]
    print_table("Against the other model", header, rows)


def _print_error_rate_table(column: str, segments: dict[str, SegmentScores]) -> None:
    names, rows = ["false_positive_rate", "false_negative_rate", "flag_rate_ratio"], []
    for level, segment in segments.items():
        scores, marks = segment["metrics"], dict.fromkeys(segment["differs"], "*")
        cells = (
            messages.format_estimate(scores[n]) + marks.get(n, " ") if n in scores else ""
            for n in names
        )
        rows.append([level, *cells])
    if any(any(row[1:]) for row in rows):
        header = [column, *(get_metric_title(name, "binary") for name in names)]
        print_table(f"Error rates by {column!r} (95% intervals)", header, rows)


def _print_error_table(result: EvaluationResult, model: Model) -> None:
    if "errors" in result:
        rows = [
            [name, f"{row['rows']:,}", *(format_score(row[key]) for key in ("rmse", "mae", "bias"))]
            for name, row in result["errors"].items()
        ]
        print_table("Errors", ["values", "rows", "RMSE", "MAE", "bias"], rows)
    elif model.labels and len(result["confusion"]) <= _MAX_CONFUSION_CLASSES:
        names = model.labels.trained_names
        counts = zip(names, result["confusion"], strict=True)
        rows = [[name, *(f"{count:,.0f}" for count in row)] for name, row in counts]
        print_table("Confusion matrix", ["true \\ predicted", *names], rows)


def _print_segment_table(column: str, segments: dict[str, SegmentScores], model: Model) -> None:
    task = model.card["task"]
    metrics = list_tested_metrics(task, model.card["metric"])

    def format_cell(segment: SegmentScores, name: str) -> str:
        if not (score := segment["metrics"].get(name)):
            return ""
        text = f"{score['value']:+z.3f}" if name == "calibration" else format_score(score["value"])
        return text + ("*" if name in segment["differs"] else " ")

    rows = []
    for level, segment in segments.items():
        first, *others = (format_cell(segment, name) for name in metrics)
        interval = format_interval(segment["metrics"][metrics[0]]) if first else ""
        counts = f"{segment['rows']:,}", f"{segment['rare']:,}"
        rows.append([level, *counts, first, interval, *others])
    first, *others = (get_metric_title(name, task) for name in metrics)
    print_table(f"By {column!r}", [column, "rows", "rare", first, "95% interval", *others], rows)


def _print_lift_table(tables: MetricTables) -> None:
    if "top" in tables:
        rows = []
        for row in tables["top"]:
            scores = (messages.format_lift_cell(row, name) for name in ("precision", "recall"))
            rows.append([f"{row['share']:.0%}", *scores, f"{row['lift']:.1f}x"])
        print_table("Top-ranked rows (95% intervals)", ["top", "precision", "recall", "lift"], rows)
