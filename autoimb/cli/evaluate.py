"""`autoimb evaluate`: a model's metrics on labeled rows."""

from typing import Any

import click

from autoimb.cli import flags, output, sources
from autoimb.cli.flags import make_option, parse_model_source
from autoimb.utils.imports import suppress_gc


@click.command("evaluate", short_help="Measure a model on labeled rows.")
@flags.model_argument
@sources.data_argument
@make_option(
    "--against", "MODEL", "Add this model's scores, and the paired difference.", parse_model_source
)
@click.option(
    "--gate", is_flag=True, help="Exit with 3 if MODEL is significantly worse than --against."
)
@make_option("--by", "COL", "Also score each level or numeric bin of this column.", multiple=True)
@make_option("--out", "FILE.html", "Also write a validation report.", flags.OUTPUT_PATH)
@flags.force_flag
@flags.make_json_flag("{metric: {value, low, high}}")
@sources.input_options
@sources.max_rows_option
@flags.tracking_uri_option
def command(data: str, by: tuple[str, ...], tracking_uri: str | None, **params: Any) -> None:
    """Give every metric on DATA with its 95% interval, beside the run's own estimate.

    Rows that a model was trained on are excluded.

    Example: autoimb evaluate new/model.pkl march.csv --against old/model.pkl
    """
    inputs, out = sources.build_inputs(params, data), params["out"]
    if params["gate"] and not params["against"]:
        raise click.UsageError("--gate needs --against, the model that would be replaced.")
    if out:
        output.require_html_output(out, inputs.paths, params["force"])
    with suppress_gc():
        from autoimb.cli import results, terminal
        from autoimb.commands.evaluate import evaluate_model
        from autoimb.commands.gate import check_gate
        from autoimb.persistence.model_file import read_model_file, unpickle_model

    locations = filter(None, (params["model"], params["against"]))
    files = [(location, read_model_file(location, tracking_uri)) for location in locations]
    model, *others = (unpickle_model(content, location) for location, content in files)
    with terminal.open_progress_bar() as show_progress:
        evaluation = evaluate_model(
            model, inputs, flags.format_flag, next(iter(others), None), by, show_progress
        )
    result = evaluation.result
    if params["gate"]:
        result["gate"] = check_gate(result, model.card)
    if params["as_json"]:
        terminal.print_json(_serialize_evaluation(result))
    else:
        results.print_evaluation(result, model)
    terminal.print_diagnostics(evaluation.diagnostics)
    if out:
        from autoimb.commands.shared.validation_report import write_validation_report

        command_line = click.get_current_context().meta["command"]
        write_validation_report(out, evaluation, model, inputs, files, command_line)
        terminal.print_stderr(f"The report is {out}")
    if params["gate"] and not result["gate"]["passed"]:
        raise SystemExit(flags.ALARM_EXIT_CODE)


def _serialize_evaluation(evaluation: Any) -> dict[str, Any]:
    differences = evaluation.get("difference", {})
    scores = {name: dict(score) for name, score in evaluation["metrics"].items()}
    for name in scores.keys() & differences:
        scores[name] |= {
            "other": evaluation["other_metrics"][name],
            "difference": differences[name],
        }
    for column, segments in evaluation.get("segments", {}).items():
        by_level = {level: _serialize_segment(segment) for level, segment in segments.items()}
        scores.setdefault("segments", {})[column] = by_level
    return scores | {key: evaluation[key] for key in ("by_entity", "gate") if key in evaluation}


def _serialize_segment(segment: Any) -> dict[str, Any]:
    metrics, differs = segment["metrics"], segment["differs"]
    counts = {n: dict.fromkeys(("value", "low", "high"), segment[n]) for n in ("rows", "rare")}
    return {name: score | {"differs": name in differs} for name, score in metrics.items()} | counts
