"""`autoimb update`: copy a run, with newer events and labels in its history."""

from pathlib import Path
from typing import Any

import click

from autoimb.cli import flags, sources
from autoimb.utils.imports import suppress_gc


@click.command("update", short_help="Add newer events and labels to a model's history.")
@flags.run_argument
@sources.data_argument
@sources.input_options
@flags.derived_run_options
def command(run: Path, data: str, out: Path, **params: Any) -> None:
    """Copy RUN, which was fitted with --entity, and add the events in DATA to its history.

    Nothing is refitted. DATA has the model's columns, and the target wherever it is known. For an
    event already in the history, only the label is updated. MLflow is used only for --register.

    Example: autoimb update run this-week.csv --out run-fresh
    """
    with suppress_gc():
        from autoimb.cli import results, terminal
        from autoimb.commands.shared.derived_run import require_registration
        from autoimb.commands.update import update_history
        from autoimb.reporting.messages import describe_history_state, pluralize_count

    registration = flags.resolve_registration(params)
    result = update_history(run, sources.build_inputs(params, data), out, registration)
    terminal.print_stdout(
        f"Added {pluralize_count(result.new_event_count, 'event')} ({result.known_event_count:,} "
        f"more were known already) and read {pluralize_count(result.label_count, 'label')}.",
        *describe_history_state(result.summary),
    )
    terminal.print_diagnostics(result.diagnostics)
    results.print_next_steps(out, result.summary)
    require_registration(params["register"], result.summary, out)
