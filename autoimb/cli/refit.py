"""`autoimb refit`: fit a run's members on newer data."""

from pathlib import Path
from typing import Any

import click

from autoimb.cli import flags, sources
from autoimb.cli.fit import fit_and_print
from autoimb.cli.flags import make_option
from autoimb.options import SearchBudget
from autoimb.utils.imports import suppress_gc


@click.command("refit", short_help="Fit a run's members on newer data, with no search.")
@flags.run_argument
@sources.data_argument
@sources.input_options
@sources.max_rows_option
@make_option("--test", "SOURCE", "Labeled rows to score the new model on.", sources.parse_location)
@make_option(
    "--models",
    "A,B",
    "The run's own estimators, if it had any, as given to fit.",
    flags.parse_names,
)
@make_option("--resamplers", "A,B", "Likewise its own samplers.", flags.parse_names)
@make_option("--folds", "K", "A number or a splitter. Default: as in the run.", flags.parse_folds)
@flags.executor_options
@flags.output_options
@flags.register_option
@flags.make_json_flag("summary.json instead of the tables")
def command(run: Path, data: str, **params: Any) -> None:
    """Fit the members of RUN on DATA, with their settings and weights, and say what moved.

    The model is validated and calibrated again, and its threshold is set for the same floors, costs
    and cap. DATA replaces the earlier rows, so include those that still apply.

    Example: autoimb refit run last-12-months.csv --out run-march
    """
    inputs, tracking = sources.build_inputs(params, data), flags.resolve_tracking(params)
    budget = SearchBudget(jobs=params["jobs"], scheduler=params["scheduler"])
    with suppress_gc():
        from autoimb.commands.refit import Refit, restore_options
        from autoimb.commands.shared.fit_session import FitRequest
        from autoimb.persistence.model_file import load_model
        from autoimb.persistence.run_directory import read_summary

    summary, model = read_summary(run), load_model(run)
    refit = Refit(summary, model, run)
    options = refit.pin_options(restore_options(summary, model, params))
    request = FitRequest(
        options, budget, params["out"], tracking=tracking, registered_name=params["register"]
    )
    fit_and_print(
        inputs,
        summary["target"],
        refit.make_request(request),
        params["as_json"],
        refit.prepare_dataset,
    )
