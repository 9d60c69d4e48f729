"""Resolving a command's metric, from the user's options or from a fitted model."""

from sklearn.metrics import get_scorer_names

from autoimb.diagnostics import suggest_name
from autoimb.errors import InputError
from autoimb.inference.target.parsing import Target
from autoimb.metrics.registry import CLASSIFICATION_METRICS, METRICS, REGRESSION_METRICS, Metric
from autoimb.metrics.scorer import make_scorer_metric
from autoimb.options import Options
from autoimb.runtime.arrays import Array
from autoimb.runtime.model import ClassLabels, Model


def resolve_fit_metric(target: Target, options: Options) -> Metric:
    """Also raises InputError for any option that the target's task does not support."""
    options.check_task(target.task)
    metric = options.metric
    names = REGRESSION_METRICS if target.relevance else CLASSIFICATION_METRICS
    if metric is None or (isinstance(metric, str) and metric in names):
        if target.relevance and not target.rare_row_count:
            return METRICS["rmse"]
        return METRICS[metric or options.constraints.metric or names[0]]
    if isinstance(metric, str) and (metric in METRICS or metric not in get_scorer_names()):
        message = t"There is no metric {metric!r} for a {target.task} target."
        raise InputError("unknown_metric", message, suggest_name(metric, names))
    return make_scorer_metric(metric, target.y, _get_trained_classes(target.labels))


def load_model_metric(model: Model, y: Array) -> Metric:
    """`y` is a sample of the target, on which a custom scorer is validated."""
    name, scorer = model.card["metric"], model.card["scorer"]
    if name in METRICS or not scorer:
        return METRICS[name]
    try:
        function = scorer.load_object()
    except (ImportError, RuntimeError) as error:
        message = t"The model's metric {name!r} cannot be loaded here: {error}"
        raise InputError("unloadable_metric", message) from error
    return make_scorer_metric(function, y, _get_trained_classes(model.labels), name)


def _get_trained_classes(labels: ClassLabels | None) -> Array | None:
    return labels.values[labels.trained_indices] if labels else None
