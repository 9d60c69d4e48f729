"""`autoimb predict`: a model's predictions for a file, as CSV or Parquet."""

from pathlib import Path
from typing import Any

import click

from autoimb.cli import flags, output, sources
from autoimb.cli.flags import make_option
from autoimb.utils.imports import suppress_gc


@click.command("predict", short_help="Score the rows of a file.")
@flags.model_argument
@sources.data_argument
@make_option(
    "--out",
    "FILE",
    "A CSV or Parquet file, by its extension. Default: CSV on standard output.",
    flags.OUTPUT_PATH,
)
@flags.force_flag
@make_option(
    "--top",
    "N",
    "Only the N rows most likely to be rare, in descending order, with their row numbers. With a "
    "column of costs, those with the highest expected saving.",
    click.IntRange(1),
)
@make_option(
    "--reasons",
    "N",
    "Add each row's N leading reasons. This is slow for many rows, so consider --top.",
    click.IntRange(1, 100),
)
@sources.input_options
@flags.tracking_uri_option
def command(model: Path | str, data: str, out: Path | None, top: int | None, **params: Any) -> None:
    """Write each row's ids, prediction and proba_<label>, in the order of DATA.

    For regression: prediction, expected, low, high, rare and proba_rare.

    MODEL is a model.pkl, its run directory, or models:/NAME/1 or models:/NAME@ALIAS in MLflow's
    registry. Loading it runs code: use only models that you trust.

    Example: autoimb predict run/model.pkl new.csv --out predictions.csv
    """
    inputs = sources.build_inputs(params, data)
    if out:
        model_file = Path(model, "model.pkl") if Path(model).is_dir() else Path(model)
        output.require_table_output(out, [*inputs.paths, model_file], params["force"])
    with suppress_gc():
        from autoimb.cli import terminal
        from autoimb.commands.predict import PredictionStream
        from autoimb.persistence.model_file import load_model

        loaded_model = load_model(model, params["tracking_uri"])
        predictions = PredictionStream(loaded_model, inputs, is_typed=output.is_parquet(out))

    # A progress bar would garble the rows that stream to the same terminal.
    is_quiet = not (out or top) and terminal.stdout_console.is_terminal
    with (
        terminal.open_progress_bar() as show_progress,
        output.open_table_output(out) as write_batch,
    ):
        on_progress = (lambda text: None) if is_quiet else show_progress
        predictions.write_rows(write_batch, top, params["reasons"], on_progress)
    terminal.print_diagnostics(predictions.iter_diagnostics())
    if out:
        terminal.print_stderr(f"Scored {predictions.row_count:,} rows into {out}")
