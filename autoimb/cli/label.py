"""`autoimb label`: labeled rows from an event log."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from autoimb.cli import flags, output, sources
from autoimb.cli.flags import make_option
from autoimb.utils.imports import suppress_gc


@click.command("label", short_help="Make labeled rows from an event log.")
@click.argument("log", type=sources.parse_location)
@make_option("--entity", "COL", "Whose events they are, such as a customer's id.", required=True)
@make_option("--time", "COL", "When each event happened.", required=True)
@make_option(
    "--horizon",
    "30d",
    "How far a label looks ahead: 12h, 30d, 2w, or a number if the times are numbers.",
    required=True,
)
@make_option(
    "--positive",
    None,
    "Whether the target is 1 for any matching event in the horizon (a failure) or none (churn).",
    flags.make_choice("any", "none"),
    required=True,
)
@make_option("--where", "CONDITION", "The events that match, as \"type = 'fault'\". Default: all.")
@make_option("--every", "30d", "The time between cutoffs. Default: the horizon.")
@make_option(
    "--start", "DATE", "The first cutoff. Default: so that the last horizon ends with the log."
)
@make_option("--active", "30d", "Only entities with an event in this much time before the cutoff.")
@make_option("--out", "FILE", "The CSV or Parquet file to write.", flags.OUTPUT_PATH, required=True)
@flags.force_flag
@sources.reading_options
def command(log: str, out: Path, force: bool, **params: Any) -> None:
    """Write a row for each cutoff and each entity that has an earlier event in LOG.

    The columns are the entity, cutoff and target. The target covers [cutoff, cutoff + horizon), and
    a cutoff whose horizon passes the end of LOG is left out.

    Example: autoimb label orders.csv --entity customer_id --time ordered_at --horizon 30d
    --positive none --active 30d --out rows.csv
    """
    inputs = sources.build_inputs(params, log)
    output.require_table_output(out, inputs.paths, force)
    with suppress_gc():
        from autoimb.cli import terminal
        from autoimb.commands.label import CUTOFF_COLUMN, TARGET_COLUMN, LabelRequest, write_labels

    names = (field.name for field in fields(LabelRequest))
    request, source = LabelRequest(**{name: params[name] for name in names}), inputs.data
    with output.open_table_output(out) as write_batch:
        result = write_labels(source, request, write_batch)
    terminal.print_stdout(
        f"Wrote {result.row_count:,} rows into {out}, at {len(result.cutoffs):,} cutoffs from "
        f"{result.cutoffs[0]} to {result.cutoffs[-1]}. {result.positive_count:,} are positive "
        f"({result.positive_count / result.row_count:.1%})."
    )
    terminal.print_diagnostics(result.diagnostics)
    name = source.stem if source.path else "log"
    arguments = ["fit", out, "--target", TARGET_COLUMN, "--positive", 1, "--time", CUTOFF_COLUMN]
    arguments += [
        "--label-delay",
        request.horizon,
        "--related",
        source if source.path else f"{name}={source}",
    ]
    arguments += ["--related-key", f"{name}={result.entity}"]
    arguments += ["--related-time", f"{name}={result.time}"]
    overrides = {"query": source.query and f"{name}={source.query}"}
    overrides |= {"encoding": source.encoding, "decimal": source.decimal}
    arguments += [part for key, value in overrides.items() if value for part in (f"--{key}", value)]
    terminal.print_commands([arguments])
