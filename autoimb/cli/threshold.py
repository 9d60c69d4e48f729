"""`autoimb threshold`: copy a binary run to another operating point."""

from pathlib import Path
from typing import Any

import click

from autoimb.cli import flags, sources
from autoimb.cli.flags import make_option
from autoimb.metrics.registry import CLASSIFICATION_METRICS
from autoimb.options import DecisionConstraints
from autoimb.utils.imports import suppress_gc

_METRICS = flags.make_choice(*CLASSIFICATION_METRICS)
_FRACTION = click.FloatRange(0, 1, min_open=True, max_open=True)


@click.command("threshold", short_help="Move a finished run's threshold.")
@flags.run_argument
@flags.constraint_options
@make_option("--metric", "NAME", "Tune the threshold for this metric, such as f2.", _METRICS)
@make_option(
    "--prevalence",
    "SHARE",
    "The true prevalence, if the training file is a biased sample.",
    _FRACTION,
)
@make_option(
    "--data",
    "SOURCE",
    "The training data, if moved. Only for cost columns.",
    sources.parse_location,
)
@flags.derived_run_options
def command(run: Path, out: Path, metric: str | None, data: str | None, **params: Any) -> None:
    """Copy the binary model in RUN to another operating point, without searching again.

    MLflow is used only for --register.

    Example: autoimb threshold run --min-recall 0.9 --out run-recall
    """
    constraints = DecisionConstraints.from_mapping(params)
    with suppress_gc():
        from autoimb.cli import results, terminal
        from autoimb.commands.shared.derived_run import require_registration
        from autoimb.commands.threshold import move_threshold

    registration = flags.resolve_registration(params)
    summary, diagnostics = move_threshold(
        run, out, constraints, metric, params["prevalence"], data, registration
    )
    results.print_summary(summary)
    terminal.print_diagnostics(diagnostics)
    results.print_next_steps(out, summary)
    require_registration(params["register"], summary, out)
