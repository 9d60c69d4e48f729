"""The command-line options that several commands share, and their parsers."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from autoimb.diagnostics import Parameter
from autoimb.errors import InputError
from autoimb.options import COLUMN_TYPES, check_model_name

if TYPE_CHECKING:
    from autoimb.commands.shared.derived_run import Registration
    from autoimb.tracking.settings import TrackingSettings

EXISTING_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)
EXISTING_PATH = click.Path(exists=True, path_type=Path)
OUTPUT_PATH = click.Path(path_type=Path)
ALARM_EXIT_CODE = 3  # The command ran, and found drift or a worse model.
type Decorator = Callable[[Any], Any]


def format_flag(parameter: Parameter) -> str:
    """The command-line form: `--time-budget`, `--task regression` or `--drop 'a' --drop 'b'`."""
    name, value = parameter.name, parameter.value
    flag = "--type" if name == "types" else f"--{name.replace('_', '-')}"
    if isinstance(value, dict):
        value = [f"{key}={item}" for key, item in value.items()]
    if isinstance(value, list | tuple):
        return " ".join(f"{flag} {item!r}" for item in value)
    return flag if value is None else f"{flag} {value if name == 'task' else repr(value)}"


def parse_model_source(text: str) -> Any:
    """A URI in MLflow's registry, or an existing path."""
    return text if text.startswith("models:/") else EXISTING_PATH(text)


def normalize_name(text: str) -> str:
    """Normalizes the case and hyphens of a built-in name, but not of an import path."""
    return text.strip() if ":" in text else text.strip().lower().replace("-", "_")


def parse_names(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(normalize_name, text.split(","))))


def parse_folds(text: str) -> int | str:
    return text if ":" in text else click.INT(text)


def parse_class_weights(text: str) -> dict[str, float] | str:
    return "balanced" if text.lower() == "balanced" else _parse_mapping(text, str, "no=1,yes=10")


def _parse_relevance(text: str) -> dict[float, float]:
    return _parse_mapping(text, float, "100=0,500=1")


def _parse_mapping[K](text: str, parse_key: Callable[[str], K], example: str) -> dict[K, float]:
    items = [item.rsplit("=", 1) for item in text.split(",")]
    try:
        mapping = {parse_key(key.strip()): float(value) for key, value in items}
    except ValueError as error:
        raise click.BadParameter(f"expected a list such as {example!r}.") from error
    if len(mapping) < len(items):
        raise click.BadParameter("it has a duplicate key.")
    return mapping


def _parse_types(ctx: click.Context, param: click.Parameter, items: list[str]) -> dict[str, str]:
    pairs = [item.rpartition("=") for item in items]
    if not all(name for name, _, _ in pairs):
        raise click.BadParameter("expected COL=TYPE, as in --type postcode=category.")
    return {name: type_.strip().lower() for name, _, type_ in pairs}


def _parse_overrides(
    ctx: click.Context, param: click.Parameter, items: list[str]
) -> dict[str, str]:
    pairs = [item.partition("=") for item in items]
    if not all(name and column for name, _, column in pairs):
        raise click.BadParameter("expected NAME=COL, where NAME is a related table.")
    return {name.strip(): column.strip() for name, _, column in pairs}


def _parse_cost(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def make_option(flag: str, metavar: str | None, text: str, type_: Any = None, **kwargs: Any) -> Any:
    """`click.option`, with `text` as its help. `type_` may be a function that parses a string."""
    text += " Repeatable." * kwargs.get("multiple", False)
    return click.option(flag, metavar=metavar, help=text, type=type_, **kwargs)


def make_json_flag(output: str) -> Decorator:
    return click.option("--json", "as_json", is_flag=True, help=f"Print {output}.")


def make_choice(*values: str) -> click.Choice:
    return click.Choice(values, case_sensitive=False)


def combine_options(*options: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, option: option(inner), options[::-1], command)


model_argument = click.argument("model", type=parse_model_source)
run_argument = click.argument("run", type=EXISTING_DIRECTORY)
force_flag = click.option("--force", is_flag=True, help="Replace --out if it exists.")
_TASKS, _TAILS = make_choice("classification", "regression"), make_choice("high", "low", "both")
target_options = combine_options(
    make_option("--target", "COL", "The column to predict.", required=True),
    make_option("--task", None, "Default: inferred from the target.", _TASKS),
    make_option("--positive", "LABEL", "The positive class. Default: the minority class."),
    make_option("--rare", None, "Which tails matter. Default: those with outliers.", _TAILS),
    make_option(
        "--relevance", "'100=0,500=1'", "Each value's relevance, 0 to 1.", _parse_relevance
    ),
)
column_options = combine_options(
    click.option(
        "--type",
        "types",
        metavar="COL=TYPE",
        help=f"Parse a column as one of {', '.join(COLUMN_TYPES)}. Repeatable.",
        multiple=True,
        callback=_parse_types,
    ),
    make_option("--drop", "COL", "Exclude a column.", multiple=True),
    make_option(
        "--keep",
        "COL",
        "Use a column that looks like an id or a leak. For a recurring id, report the score for "
        "known ids; for the target, keep its placeholder values.",
        multiple=True,
    ),
    make_option("--group", "COL", "Keep the rows of one entity in one fold. Works with --time."),
    make_option("--time", "COL", "Validate only on later rows."),
    make_option(
        "--entity",
        "COL",
        "With --time, learn from the earlier events of each card, customer or machine. 'auto' "
        "detects the columns.",
        multiple=True,
    ),
    make_option(
        "--label-delay",
        "7d",
        "With --time, how long after its event a label is known: 30min, 12h, 7d, 2w, or a "
        "number if the times are numbers. Default: inferred for a panel, else 0.",
    ),
    make_option(
        "--related-key",
        "NAME=COL",
        "The column that joins a related table: COL, COL,COL or COL=OTHER if the table that it is "
        "joined to names it OTHER. Default: inferred.",
        multiple=True,
        callback=_parse_overrides,
    ),
    make_option(
        "--related-time",
        "NAME=COL",
        "When each row of a related table became known, or 'none'. Default: inferred.",
        multiple=True,
        callback=_parse_overrides,
    ),
    make_option("--weight", "COL", "Sample weights, for training and scoring."),
)
strategy_options = combine_options(
    make_option(
        "--models",
        "A,B",
        "Any of linear, sparse_linear, tree, forest, extra_trees, xgboost, svm, kernel, mlp, mars "
        "(regression), scorecard (binary), lightgbm and catboost (extras), or an estimator as "
        "package.module:Name.",
        parse_names,
    ),
    make_option(
        "--resamplers",
        "A,B",
        "Any of none, under, over, smote, adasyn, borderline, smote_tomek, smote_enn, "
        "under_ensemble; for regression none, under, over, noise, smoter, smogn. "
        "Or a sampler as package.module:Name.",
        parse_names,
    ),
)
constraint_options = combine_options(
    make_option("--min-precision", "P", "Maximize recall at this precision or better.", float),
    make_option("--min-recall", "R", "Maximize precision at this recall or better.", float),
    make_option(
        "--cost-fn", "C|COL", "A false negative's cost, or a column of costs.", _parse_cost
    ),
    make_option(
        "--cost-fp", "C|COL", "A false positive's cost, or a column of costs.", _parse_cost
    ),
    make_option("--max-flagged", "SHARE", "Flag at most this fraction of rows, as 0.02.", float),
)
executor_options = combine_options(
    make_option("--jobs", "N", "Worker processes. Default: all cores.", int),
    make_option("--scheduler", "ADDRESS", "Run the trials on this Dask cluster."),
)
worker_options = combine_options(
    executor_options, make_option("--seed", "N", "Default: 0.", int, default=0)
)
tracking_uri_option = make_option(
    "--tracking-uri", "URI", "Default: MLFLOW_TRACKING_URI, mlflow.yaml, else sqlite:///mlflow.db."
)
_experiment_option = make_option(
    "--experiment", "NAME", "Default: MLFLOW_EXPERIMENT_NAME, mlflow.yaml, else autoimb."
)
register_option = make_option("--register", "NAME", "Add the model to MLflow's registry.")
derived_run_options = combine_options(
    make_option("--out", "DIR", "A new run directory.", OUTPUT_PATH, required=True),
    register_option,
    tracking_uri_option,
    _experiment_option,
)
output_options = combine_options(
    make_option("--out", "DIR", "Never overwritten. Default: under autoimb-runs/.", OUTPUT_PATH),
    tracking_uri_option,
    _experiment_option,
    click.option("--no-tracking", is_flag=True, help="Log nothing to MLflow."),
)


def resolve_tracking(params: dict[str, Any]) -> TrackingSettings | None:
    from autoimb.tracking.settings import resolve_settings

    check_model_name(params.get("register"))
    if params.get("no_tracking"):
        if params.get("register"):
            raise InputError("conflicting_options", "--register cannot be used with --no-tracking.")
        return None
    settings = resolve_settings(params["tracking_uri"], params["experiment"])
    settings.check_registered_name(params.get("register"))
    return settings


def resolve_registration(params: dict[str, Any]) -> Registration | None:
    """For `threshold` and `update`, which use MLflow only with --register."""
    from autoimb.commands.shared.derived_run import Registration

    name = params["register"]
    return None if name is None else Registration(name, resolve_tracking(params))
