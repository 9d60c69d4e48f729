"""`autoimb report`: regenerate a run's report."""

from pathlib import Path
from typing import Any

import click

from autoimb.cli import flags, sources
from autoimb.utils.imports import suppress_gc


@click.command("report", short_help="Regenerate a run's report, with its slow plots.")
@flags.run_argument
@flags.make_option(
    "--data", "SOURCE", "The training data, if it has moved.", sources.parse_location
)
@sources.input_options
def command(run: Path, data: str | None, **params: Any) -> None:
    """Regenerate RUN/report.html, with a t-SNE plot of what resampling does to the data.

    Example: autoimb report run
    """
    with suppress_gc():
        from autoimb.cli import terminal
        from autoimb.commands.report import write_full_report

    terminal.print_diagnostics(write_full_report(run, sources.build_inputs(params, data or "")))
    terminal.print_stdout(f"Wrote {run / 'report.html'}")
