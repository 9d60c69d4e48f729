"""Metrics with 95% bootstrap intervals, corrected for selection bias."""

from collections.abc import Callable, Iterator

import numpy as np

from autoimb.metrics.intervals import Z_95, compute_interval
from autoimb.metrics.registry import METRICS, get_metric
from autoimb.options import DecisionConstraints
from autoimb.runtime.arrays import Array
from autoimb.validation.evaluators import Estimates, Evaluator, Outputs

# Repeats model selection on a bootstrap sample (each row's draw count), and predicts all rows.
type SelectionProcedure = Callable[[Array], Outputs]

# A bootstrap sample omits 1/e of the rows, and a metric on those has e - 1 times the variance.
_OUT_OF_BAG_STD_RATIO = np.sqrt(np.e - 1)
# A sign test needs 6 observations to reach significance, and a reliable bootstrap about 20.
_SIGN_TEST_SIZE, _MIN_BOOTSTRAP_SIZE = 6, 20
_RESAMPLED_SCORES = 500_000  # Scores times rounds at `scale` 1, within the limits below.
MIN_ROUNDS, _MAX_ROUNDS = 20, 100


def choose_bootstrap_rounds(scores: Array, scale: float = 1.0) -> int:
    """Use fewer rounds for more rows, which keeps the run time about constant."""
    rounds = scale * _RESAMPLED_SCORES / scores.size
    return int(np.clip(rounds, MIN_ROUNDS, max(MIN_ROUNDS, _MAX_ROUNDS * scale)))


def _iter_bootstrap_counts(clusters: Array, rounds: int, seed: int) -> Iterator[Array]:
    """Yield each row's draw count for each round of a cluster bootstrap."""
    rng, count = np.random.default_rng(seed), clusters.max() + 1
    for _ in range(rounds):
        yield np.bincount(rng.integers(count, size=count), minlength=count)[clusters]


def _build_intervals(evaluator: Evaluator, values: dict[str, float], errors: Array) -> Estimates:
    """`errors` are the standard errors of `values`."""
    size = evaluator.effective_size
    sizes = {"recall": size / 2, "coverage": evaluator.effective_counts.sum()}
    if "false_positive_rate" in values:
        sizes["false_positive_rate"] = evaluator.effective_counts @ ~evaluator.is_rare
        sizes["false_negative_rate"] = sizes["recall"]
    if values.get("precision", 0) > 0:  # Its sample size is the number of predicted positives.
        sizes["precision"] = sizes["recall"] * max(values["recall"], 0) / values["precision"]
    return {
        name: compute_interval(name, value, float(error), sizes.get(name, size))
        for (name, value), error in zip(values.items(), errors, strict=True)
        if np.isfinite(value)
    }


def estimate_optimism(
    evaluator: Evaluator,
    procedure: SelectionProcedure,
    outputs: Outputs,
    clusters: Array,
    rounds: int,
    seed: int,
) -> tuple[dict[str, float], Array]:
    """Each metric's optimism and standard error (Tsamardinos, Greasidou and Borboudakis 2018).

    Each round repeats the selection on a bootstrap sample. The optimism is the mean difference,
    on the out-of-bag rows, between `outputs` (selected with them) and that round's outputs.
    """
    values = evaluator.compute_metrics(*outputs)
    apparent, out_of_bag = [], []
    for sample_counts in _iter_bootstrap_counts(clusters, rounds, seed):
        oob = np.flatnonzero((sample_counts == 0) & (evaluator.weights > 0))
        test, train = map(evaluator.select_rows, (oob, np.flatnonzero(sample_counts)))
        if len(oob) and test.effective_size and train.effective_size:
            scores, y_pred = procedure(sample_counts)
            out_of_bag.append([*test.compute_metrics(scores[oob], y_pred[oob]).values()])
            apparent.append([*test.compute_metrics(outputs[0][oob], outputs[1][oob]).values()])
    if len(out_of_bag) < 2:
        return dict.fromkeys(values, 0.0), np.abs(list(values.values()))
    optimism = np.nanmean(np.subtract(apparent, out_of_bag), axis=0)
    optimism[[name == "flag_rate" for name in values]] = 0  # It depends on no label.
    errors = np.nanstd(out_of_bag, axis=0, ddof=1) / _OUT_OF_BAG_STD_RATIO
    return dict(zip(values, optimism.tolist(), strict=True)), errors


def estimate_corrected_metrics(
    evaluator: Evaluator,
    procedure: SelectionProcedure,
    outputs: Outputs,
    clusters: Array,
    rounds: int,
    seed: int,
) -> Estimates:
    """The metrics of `outputs`, less the optimism of the `procedure` that selected them."""
    optimism, errors = estimate_optimism(evaluator, procedure, outputs, clusters, rounds, seed)
    values = evaluator.compute_metrics(*outputs)
    corrected = {name: float(value - optimism[name]) for name, value in values.items()}
    return _build_intervals(evaluator, corrected, errors)


def apply_optimism_discount(
    metrics: Estimates,
    corrected: Estimates,
    apparent: dict[str, float],
    constraints: DecisionConstraints,
) -> Estimates:
    """Transfer a run's bias correction to `metrics` at another threshold, with no reselection.

    Each metric is lowered by the ratio of `corrected` to `apparent` for the most similar ranking
    metric. A constrained precision or recall is unchanged, since it has its own margin.
    """
    minimums = {"precision": constraints.min_precision, "recall": constraints.min_recall}
    discounted = dict(metrics)
    for name, score in metrics.items():
        if name in METRICS and METRICS[name].greater_is_better and not minimums.get(name):
            is_roc_based = name in ("roc_auc", "balanced_accuracy", "gmean")
            proxy = "roc_auc" if is_roc_based else "average_precision"
            discount = max(0.0, 1 - corrected[proxy]["value"] / max(apparent[proxy], 1e-9))
            value, low = (x - discount * abs(x) for x in (score["value"], score["low"]))
            discounted[name] = score | {"value": value, "low": low}
    return discounted


def _bootstrap_metrics(
    evaluator: Evaluator, outputs: Outputs, clusters: Array, rounds: int
) -> dict[str, Array]:
    table = []
    for sample_counts in _iter_bootstrap_counts(clusters, rounds, seed=0):
        rows = np.flatnonzero(sample_counts)
        sample = evaluator.select_rows(rows, sample_counts[rows])
        table.append(sample.compute_metrics(outputs[0][rows], outputs[1][rows]))
    return {name: np.ma.masked_invalid([row[name] for row in table]) for name in table[0]}


def _compute_standard_error(draws: Array) -> float:
    return float(np.ma.filled(draws.std(), 0))


def bootstrap_intervals(
    evaluator: Evaluator, outputs: Outputs, clusters: Array, rounds: int
) -> Estimates:
    """Estimate the metrics of `outputs` that were neither fitted nor selected on these rows."""
    draws = _bootstrap_metrics(evaluator, outputs, clusters, rounds)
    errors = np.array(list(map(_compute_standard_error, draws.values())))
    return _build_intervals(evaluator, evaluator.compute_metrics(*outputs), errors)


def estimate_paired_differences(
    evaluator: Evaluator, first: Outputs, second: Outputs, clusters: Array, rounds: int
) -> Estimates:
    """Estimate the metrics of `first` minus those of `second`, on the same bootstrap samples."""
    draws = [_bootstrap_metrics(evaluator, model, clusters, rounds) for model in (first, second)]
    second_metrics, rare_count = evaluator.compute_metrics(*second), evaluator.effective_size / 2
    differences: Estimates = {}
    for name, value in evaluator.compute_metrics(*first).items():
        if not np.isfinite(gap := value - second_metrics.get(name, np.nan)):
            continue
        margin = Z_95 * _compute_standard_error(draws[0][name] - draws[1][name])
        low, high = gap - margin, gap + margin
        span = float(np.ptp(get_metric(name).bounds))
        if rare_count < _MIN_BOOTSTRAP_SIZE:
            # Widen the interval with pseudo-observations that all favor one model or the other.
            max_gap = span if span < np.inf else abs(value) + abs(second_metrics[name])
            pseudo_share = _SIGN_TEST_SIZE / (rare_count + _SIGN_TEST_SIZE)
            low = min(low, (1 - pseudo_share) * gap - pseudo_share * max_gap)
            high = max(high, (1 - pseudo_share) * gap + pseudo_share * max_gap)
        differences[name] = {"value": gap, "low": max(low, -span), "high": min(high, span)}
    return differences
