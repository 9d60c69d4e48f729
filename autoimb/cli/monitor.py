"""`autoimb monitor`: drift in new, unlabeled rows."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from autoimb.cli import flags, output, sources
from autoimb.cli.flags import make_option
from autoimb.options import DriftThresholds
from autoimb.utils import files
from autoimb.utils.imports import suppress_gc

_PSI = click.FloatRange(0)


@click.command("monitor", short_help="Check new rows for drift, without labels.")
@flags.model_argument
@sources.data_argument
@make_option("--out", "FILE.html", "Also write a one-page report.", flags.OUTPUT_PATH)
@flags.force_flag
@make_option("--max-psi", "X", "A column has drifted from this PSI. Default: 0.1.", _PSI)
@make_option("--max-score-psi", "X", "The same for the scores. Default: 0.25.", _PSI)
@make_option(
    "--max-flag-ratio",
    "X",
    "The flag rate has drifted if it is this many times higher or lower. Default: 2.",
    click.FloatRange(1),
)
@make_option("--ignore", "COL", "Raise no alarm for this column.", multiple=True)
@flags.make_json_flag("{drifted, columns, scores, ...}")
@sources.input_options
@flags.tracking_uri_option
def command(data: str, out: Path | None, **params: Any) -> None:
    """Compare DATA with the rows that MODEL was fitted on. The exit status is 3 if it has drifted.

    It reports the drift of each column, of the scores and of the flag rate, and the precision and
    recall that the model's own probabilities imply.

    Example: autoimb monitor run/model.pkl this-week.csv --out drift.html
    """
    inputs = sources.build_inputs(params, data)
    given = {f.name: params[f.name] for f in fields(DriftThresholds) if params[f.name] is not None}
    if out:
        output.require_html_output(out, inputs.paths, params["force"])
    with suppress_gc():
        from autoimb.cli import terminal
        from autoimb.commands.monitor import detect_drift
        from autoimb.persistence.model_file import load_model
        from autoimb.reporting import drift_messages

    model = load_model(params["model"], params["tracking_uri"])
    with terminal.open_progress_bar() as show_progress:
        result, diagnostics = detect_drift(
            model, inputs, DriftThresholds(**given), params["ignore"], show_progress
        )
    if params["as_json"]:
        terminal.print_json(result)
    else:
        style = "bold red" if result["alarm"] else "bold green"
        terminal.print_stdout(drift_messages.summarize_drift(result), style=style)
        terminal.print_stdout(*drift_messages.describe_output_drift(result))
        rows = []
        for name in drift_messages.select_displayed_columns(result):
            shift = result["columns"][name]
            importance = "" if shift["importance"] is None else f"{shift['importance']:.0%}"
            change = shift["change"] if name in result["drifted"] else ""
            if shift["exemption"]:
                change = f"no alarm, as {shift['exemption']}: {shift['change']}"
            rows.append([name, importance, f"{shift['psi']:.2f}", change])
        header = ["column", "importance", "PSI", "drift"]
        terminal.print_table("Columns, by importance", header, rows, text_columns=4)
    terminal.print_diagnostics(diagnostics)
    if out:
        from autoimb.reporting.html import render_monitor_report

        files.write_atomic(out, render_monitor_report(result))
        terminal.print_stderr(f"The report is {out}")
    if result["alarm"]:
        raise SystemExit(flags.ALARM_EXIT_CODE)
