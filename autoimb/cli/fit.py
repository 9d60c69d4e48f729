"""`autoimb fit`: search for a model and export it."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from autoimb.cli import flags, sources
from autoimb.cli.flags import make_option
from autoimb.io.source import Inputs
from autoimb.metrics.registry import CLASSIFICATION_METRICS, REGRESSION_METRICS
from autoimb.options import Options, SearchBudget
from autoimb.utils.imports import suppress_gc

if TYPE_CHECKING:
    from autoimb.commands.shared.fit_session import FitRequest
    from autoimb.commands.shared.loading import DatasetBuilder

_INTERPRETER_SECONDS = 0.25  # Python's startup and shutdown count against the time budget.


@click.command("fit", short_help="Search for the best model and export it.")
@sources.data_argument
@flags.target_options
@make_option(
    "--metric",
    "NAME",
    f"One of {', '.join(CLASSIFICATION_METRICS)}; for regression {', '.join(REGRESSION_METRICS)}."
    " Or a scikit-learn scorer, by its name or as package.module:scorer."
    " Default: f1, or rare_f1 for regression.",
    flags.normalize_name,
)
@flags.constraint_options
@make_option(
    "--time-budget", "SECONDS", "For the whole command. Default: 60, or none with --trials.", float
)
@make_option("--trials", "N", "The total, including a resumed run's earlier trials.", int)
@flags.column_options
@sources.input_options
@sources.max_rows_option
@make_option("--increasing", "COL", "A higher value never lowers the prediction.", multiple=True)
@make_option("--decreasing", "COL", "A higher value never raises the prediction.", multiple=True)
@make_option(
    "--test", "SOURCE", "Labeled rows to score the final model on.", sources.parse_location
)
@flags.strategy_options
@click.option("--no-ensemble", is_flag=True, help="Export the single best pipeline.")
@make_option(
    "--folds",
    "K",
    "A number, or a scikit-learn splitter as package.module:Name. "
    "Default: 5; 3 with --entity, or for 10,000 rows or more under a time budget.",
    flags.parse_folds,
)
@make_option(
    "--class-weight",
    "'no=1,yes=10'",
    "Fixed class weights for training, or 'balanced', instead of tuned ones.",
    flags.parse_class_weights,
)
@flags.worker_options
@flags.output_options
@flags.register_option
@click.option("--resume", is_flag=True, help="Continue the run in --out.")
@flags.make_json_flag("summary.json instead of the tables")
def command(data: str, **params: Any) -> None:
    """Search resamplers, weights and models on DATA, and export the best as model.pkl.

    DATA is a file (CSV, Parquet, xlsx, JSON and more, also compressed), a directory of Parquet
    files, - for standard input, or a database's SQLAlchemy URL.

    Example: autoimb fit customers.csv --target churned --time-budget 30
    """
    start_time = time.monotonic() - _INTERPRETER_SECONDS
    inputs = sources.build_inputs(params, data)
    options = Options.from_mapping(params, ensemble=not params["no_ensemble"])
    budget = SearchBudget(*(params[key] for key in ("time_budget", "trials", "jobs", "scheduler")))
    tracking = flags.resolve_tracking(params)
    from autoimb.cli import terminal

    terminal.print_stderr(f"Reading {inputs.data}")
    with suppress_gc():
        from autoimb.commands.shared.fit_session import FitRequest
        from autoimb.dataset.builder import prepare_dataset

    request = FitRequest(
        options,
        budget,
        params["out"],
        params["resume"],
        tracking=tracking,
        registered_name=params["register"],
        start_time=start_time,
    )
    fit_and_print(inputs, params["target"], request, params["as_json"], prepare_dataset)


def fit_and_print(
    inputs: Inputs, target: str, request: FitRequest, as_json: bool, prepare: DatasetBuilder
) -> None:
    """The steps that `fit` and `refit` share, from reading the data on."""
    with suppress_gc():
        from autoimb.cli import results, terminal
        from autoimb.cli.progress import TerminalReporter
        from autoimb.commands.evaluate import check_test_set
        from autoimb.commands.fit import run_fit
        from autoimb.commands.shared.derived_run import require_registration
        from autoimb.commands.shared.loading import complete_history, load_training_data
        from autoimb.persistence.provenance import build_provenance
        from autoimb.persistence.run_directory import require_empty_directory
        from autoimb.reporting.messages import describe_search

    if not request.resume:
        require_empty_directory(request.out)
    with terminal.open_progress_bar() as show_progress:
        dataset = load_training_data(
            inputs, target, request.options, show_progress, prepare=prepare
        )
        dataset = complete_history(dataset, inputs, show_progress)
    request = replace(
        request,
        source=inputs.data,
        test_set=check_test_set(inputs, dataset, request.options.weight),
        provenance=build_provenance(inputs.data, click.get_current_context().meta["command"]),
        format_parameter=flags.format_flag,
    )
    if dataset.target.sampling_weights is not None and not request.budget.time_budget:
        request = replace(request, start_time=time.monotonic())  # Reading may outlast the default.
    with terminal.open_progress_bar() as show_progress:
        result = run_fit(dataset, request, TerminalReporter(request, show_progress))
    summary = result.summary
    terminal.print_stderr(describe_search(summary).format(flags.format_flag))
    if as_json:
        terminal.print_json(summary)
        terminal.print_diagnostics(result.diagnostics)
        terminal.print_stderr(f"Saved in {result.run_directory}")
    else:
        results.print_fit_result(result)
    require_registration(request.registered_name, summary, result.run_directory)
