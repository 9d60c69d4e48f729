"""Regenerating a finished run's report, with the t-SNE plot that is too slow for a fit."""

from pathlib import Path

from autoimb.commands.shared.loading import load_training_data, locate_training_data
from autoimb.diagnostics import Diagnostic
from autoimb.io.source import Inputs
from autoimb.options import Options
from autoimb.persistence.model_file import load_model
from autoimb.persistence.run_directory import read_run
from autoimb.reporting.html import render_fit_report
from autoimb.reporting.tsne import plot_resampling
from autoimb.utils.files import write_atomic

# With `relevance`, these options determine the dataset.
_COLUMN_OPTIONS = ("weight", "drop", "keep", "types", "group", "time", "entity", "label_delay")
_JOIN_OPTIONS = ("related_key", "related_time")
_DATASET_OPTIONS = (
    "task",
    "positive",
    "rare",
    "allows_absent_columns",
    *_JOIN_OPTIONS,
    *_COLUMN_OPTIONS,
)
_MAX_PLOTTED_ROWS = 100_000  # Of a sampled table. The plot shows far fewer.


def write_full_report(directory: Path, inputs: Inputs) -> list[Diagnostic]:
    """The t-SNE plot needs the training data, whose location is '' unless it has moved."""
    run, plot = read_run(directory), None
    summary, stored = run.summary, run.summary["options"]
    source = locate_training_data(summary, inputs.data)
    if source and (inputs.related or not summary["related"]):
        relevance = {float(key): value for key, value in (stored["relevance"] or {}).items()}
        names = [name for name in _DATASET_OPTIONS if name in stored]
        options = Options(**{name: stored[name] for name in names}, relevance=relevance)
        inputs = Inputs(
            source,
            inputs.related,
            max_rows=_MAX_PLOTTED_ROWS if "sample" in summary["rows"] else None,
        )
        data = load_training_data(inputs, summary["target"], options)
        plot = plot_resampling(data)
    model = load_model(directory) if (directory / "scorecard.csv").exists() else None
    html = render_fit_report(summary, run.leaderboard, run.oof, model, plot)
    write_atomic(directory / "report.html", html)
    message = "The training file was not found, so there is no t-SNE plot."
    hint = "Set it with --data" + ", and give its --related tables" * bool(summary["related"])
    return [] if plot else [Diagnostic("missing_training_file", message, f"{hint}.")]
