"""`autoimb compare`: fixed imbalance strategies, scored on the same folds."""

import math
from typing import Any

import click

from autoimb.cli import flags, sources
from autoimb.cli.flags import make_option
from autoimb.options import Options, SearchBudget
from autoimb.utils.imports import suppress_gc


@click.command("compare", short_help="See which imbalance strategy suits your data.")
@click.argument("data", nargs=-1, required=True, type=sources.parse_location)
@flags.target_options
@flags.strategy_options
@make_option("--baseline", "STRATEGY", "Default: none, the original data.", default="none")
@make_option(
    "--folds",
    "K",
    "A number, or a scikit-learn splitter as package.module:Name. Default: 10.",
    flags.parse_folds,
)
@make_option("--repeats", "N", "Default: 1, or 2 for regression.", click.IntRange(1, 100))
@flags.column_options
@sources.input_options
@sources.max_rows_option
@flags.worker_options
@flags.output_options
def command(data: tuple[str, ...], **params: Any) -> None:
    """Score fixed strategies on the same folds of each DATA file, and count wins and losses.

    The strategies are the resamplers and, for classification, threshold_prior, threshold_tuned and
    class_weight. The default models are linear, forest and xgboost; for regression mars, svm,
    forest and mlp.

    Example: autoimb compare customers.csv --target churned
    """
    options, tracking = Options.from_mapping(params), flags.resolve_tracking(params)
    budget = SearchBudget(jobs=params["jobs"], scheduler=params["scheduler"])
    with suppress_gc():
        from autoimb.cli import terminal
        from autoimb.commands.compare import ComparisonRequest, compare_strategies
        from autoimb.reporting.messages import format_score, get_metric_title

    arguments = {name: params[name] for name in ("target", "baseline", "repeats", "out")}
    inputs = [sources.build_inputs(params, location) for location in data]
    request = ComparisonRequest(inputs, options, budget, tracking, **arguments)
    with terminal.open_progress_bar() as show_progress:
        result = compare_strategies(request, show_progress)
    terminal.print_diagnostics(result.diagnostics)
    means = result.scores.groupby(["metric", "strategy", "model"])["mean"].mean()
    for metric in result.metrics:
        rows = []
        for strategy, stats in result.strategy_stats.items():
            if counts := stats.get(metric):
                scores = (means.get((metric, strategy, model), math.nan) for model in result.models)
                record = (f"{counts[key]} ({counts[f'clear_{key}']})" for key in ("wins", "losses"))
                rows.append([strategy, *map(format_score, scores), *record])
        metric_title = get_metric_title(metric, result.task)
        title = f"Mean {metric_title}, against {result.baseline} (significant)"
        terminal.print_table(title, ["strategy", *result.models, "wins", "losses"], rows)
    terminal.print_stdout("", *result.conclusions, "")
    terminal.print_stdout(f"Saved compare.csv and report.html in {result.run_directory}")
