"""Comparing fixed imbalance strategies on one or more datasets."""

import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from autoimb.commands.shared.loading import load_training_data
from autoimb.dataset.dataset import Dataset
from autoimb.diagnostics import Diagnostic, Parameter, suggest_name
from autoimb.errors import InputError, NoModelError
from autoimb.execution.factory import make_executor
from autoimb.inspection.strategies import NON_RESAMPLING_STRATEGIES, StrategyResult, run_strategies
from autoimb.inspection.strategy_comparison import (
    StrategyTotals,
    aggregate_scores,
    build_score_records,
    format_conclusions,
)
from autoimb.io.csv_writer import to_csv_bytes
from autoimb.io.source import Inputs
from autoimb.metrics.registry import METRICS
from autoimb.options import Options, SearchBudget
from autoimb.persistence.run_directory import open_run_directory, require_empty_directory
from autoimb.reporting.html import load_template
from autoimb.reporting.messages import describe_dropped
from autoimb.reporting.summary import collect_diagnostics
from autoimb.reporting.tsne import plot_resampling
from autoimb.samplers.catalog import get_resamplers
from autoimb.tracking.events import ChildRun, ParentRun, RunEnd
from autoimb.tracking.settings import TrackingSettings
from autoimb.tracking.tracker import Tracker
from autoimb.trials.context import make_context
from autoimb.utils.files import write_atomic
from autoimb.validation.folds import Folds, make_folds

_CSV_COLUMNS = ["data", "model", "strategy", "metric", "mean", "std"]
_DEFAULT_FOLDS = 10  # The help of `compare --folds` states this number.
# For each task: the default models, the strategies that do not resample, and the metrics.
_CLASSIFICATION_PLAN = ("linear", "forest", "xgboost"), NON_RESAMPLING_STRATEGIES, ["f1", "roc_auc"]
_REGRESSION_PLAN = ("mars", "svm", "forest", "mlp"), (), ["f1", "precision", "recall"]


@dataclass(frozen=True)
class ComparisonRequest:
    inputs: Sequence[Inputs]
    options: Options
    budget: SearchBudget
    tracking: TrackingSettings | None
    target: str
    baseline: str
    repeats: int | None
    out: Path | None


@dataclass(frozen=True)
class ComparisonResult:
    """The fields are also the variables of the template compare.html."""

    task: str
    metrics: list[str]
    models: list[str]
    baseline: str
    scores: pd.DataFrame
    strategy_stats: StrategyTotals
    conclusions: list[str]
    diagnostics: list[Diagnostic]
    run_directory: Path


def compare_strategies(
    request: ComparisonRequest, on_progress: Callable[[str, float], None]
) -> ComparisonResult:
    require_empty_directory(request.out)
    options, baseline, datasets = request.options, request.baseline, dict(_load_datasets(request))
    tasks = {data.target.task for data, _ in datasets.values()}
    if "regression" in tasks and len(tasks) > 1:
        message = t"The files mix regression and classification targets."
        raise InputError("mixed_tasks", message, "Compare them separately.")
    task = max(tasks)  # "multiclass" sorts after "binary".
    plan = _REGRESSION_PLAN if task == "regression" else _CLASSIFICATION_PLAN
    (default_models, other_strategies, metrics), built_in = plan, get_resamplers(task)
    resamplers = "none", *(options.resamplers or built_in), *({baseline} & set(built_in))
    options = replace(options, models=options.models or default_models, resamplers=resamplers)
    contexts = {name: make_context(*datasets[name], options, METRICS["f1"]) for name in datasets}
    space = next(iter(contexts.values())).space
    models = list(space.models)
    strategies = list(dict.fromkeys(["none", *other_strategies, *space.resamplers]))
    if baseline not in strategies:
        message = t"There is no strategy {baseline!r} for a {task} target."
        raise InputError("unknown_strategy", message, suggest_name(baseline, strategies))
    params = {"data": ", ".join(datasets), "target": request.target, "baseline": baseline}
    rows, diagnostics = [], []
    completed_count, total_count = 0, len(datasets) * len(models) * len(strategies)

    def report_progress() -> bool:
        on_progress(f"{completed_count} of {total_count} scored", completed_count / total_count)
        return True  # Continues the comparison.

    with (
        open_run_directory(request.out, "compare") as directory,
        Tracker(request.tracking, ParentRun(uuid.uuid4().hex, "compare", params)) as tracker,
    ):
        for name, (data, folds) in datasets.items():
            context, results = contexts.pop(name), []
            with make_executor(context, request.budget) as executor:
                for result in run_strategies(context, strategies, executor, report_progress):
                    results.append(result)
                    completed_count += 1
                    tracker.log_event(_build_child_run(name, result))
            results.sort(key=lambda r: (strategies.index(r.strategy), models.index(r.model)))
            rows += build_score_records(name, results, metrics, baseline, max(2, folds.n_folds))
            diagnostics += [d.add_prefix(f"{name}: ") for d in _iter_diagnostics(data, results)]
        if not rows:
            tracker.finish_run(RunEnd(failed=True))
            raise NoModelError("all_strategies_failed", t"Every strategy failed. {diagnostics[-1]}")
        scores = pd.DataFrame(rows)
        stats = aggregate_scores(scores)
        conclusions = format_conclusions(stats, baseline, task)
        comparison = ComparisonResult(
            task, metrics, models, baseline, scores, stats, conclusions, diagnostics, directory
        )
        write_atomic(directory / "compare.csv", to_csv_bytes(dict(scores[_CSV_COLUMNS].items())))
        plot = plot_resampling(next(iter(datasets.values()))[0])
        page = load_template("compare.html").render(**vars(comparison), picture=plot)
        write_atomic(directory / "report.html", page.encode())
        tracker.finish_run(RunEnd(artifacts=[directory / "compare.csv", directory / "report.html"]))
        return replace(comparison, diagnostics=diagnostics + tracker.diagnostics)


def _load_datasets(request: ComparisonRequest) -> Iterator[tuple[str, tuple[Dataset, Folds]]]:
    """Each dataset is named by its file's stem, or by its path if the stem is not unique."""
    options, stems = request.options, [inputs.data.stem for inputs in request.inputs]
    for stem, inputs in zip(stems, request.inputs, strict=True):
        data = load_training_data(inputs, request.target, options, is_uniform=True)
        source = inputs.data
        options.check_task(data.target.task)
        if not data.target.rare_row_count:
            hint = t"Define them with {Parameter('rare')} or {Parameter('relevance')}."
            raise InputError("no_rare_values", t"{source}: the target has no rare values.", hint)
        repeats = request.repeats or (2 if data.target.relevance else 1)
        folds = make_folds(data, options.folds, options.seed, repeats, default_count=_DEFAULT_FOLDS)
        yield stem if stems.count(stem) == 1 else str(source), (data, folds)


def _build_child_run(dataset_name: str, result: StrategyResult) -> ChildRun:
    params = {"data": dataset_name, "model": result.model, "strategy": result.strategy}
    means, now = pd.DataFrame(result.fold_metrics).mean().to_dict(), time.time()
    status = "FAILED" if result.error else "FINISHED"
    return ChildRun(" ".join(params.values()), params, means, now, now, status=status)


def _iter_diagnostics(data: Dataset, results: list[StrategyResult]) -> Iterator[Diagnostic]:
    if data.target.sampling_weights is not None:  # Favoring rare rows would be a resampling itself.
        counts = t"{len(data.target.y):,} of its {data.input_row_count:,} rows"
        yield Diagnostic("sampled_comparison", t"The strategies are compared on a random {counts}.")
    yield from collect_diagnostics(data)
    yield from describe_dropped(data.dropped_columns)
    for result in results:
        if result.error:
            message = t"{result.model} with {result.strategy} failed: {result.error}"
            yield Diagnostic("strategy_failed", message)
