"""Metrics for each segment of the rows, and which differ significantly from the overall ones."""

import numpy as np
from scipy.special import ndtri

from autoimb.dataset.dataset import Dataset
from autoimb.inspection.segmentation import Segments, build_feature_segments
from autoimb.metrics.audit import ERROR_RATES
from autoimb.metrics.intervals import Z_95, compute_interval
from autoimb.metrics.rare import RareOutputs
from autoimb.results import SegmentScores, WeakSegment
from autoimb.runtime.arrays import Array
from autoimb.runtime.card import IntervalEstimate
from autoimb.validation.bootstrap import bootstrap_intervals, choose_bootstrap_rounds
from autoimb.validation.evaluators import Estimates, Evaluator, Outputs

_ALPHA = 0.05  # The family-wise error rate of one table, by the Bonferroni correction.
_BOOTSTRAP_SCALE = 0.6  # Fewer rounds, since each segment has its own bootstrap.
_MIN_BOOTSTRAP_CLUSTERS = 10  # With fewer clusters in a segment, its rows are resampled instead.
_MAX_SCANNED_COLUMNS = 40  # The most important columns, which are scanned for weak segments.
_MIN_EFFECTIVE_SIZE = 10  # Needed both inside and outside a weak segment.
_MAX_WEAK_SEGMENTS = 3
_METRICS_WITHOUT_RARE_ROWS = "rmse", "mae", "bias", "cost", "false_positive_rate"


def list_tested_metrics(task: str, metric: str) -> list[str]:
    others = ["mae", "bias"] if task == "regression" else ["precision", "recall"]
    return list(dict.fromkeys([metric, *others, "flag_rate", "calibration"]))


def score_segments(
    segments: Segments,
    evaluator: Evaluator,
    outputs: Outputs,
    rare: RareOutputs | None,
    clusters: Array,
    tested_metrics: list[str],
) -> dict[str, SegmentScores]:
    """`differs` lists the `tested_metrics` that differ significantly from those of all rows."""
    is_rare, tested_metrics = evaluator.is_rare, [*tested_metrics, *ERROR_RATES]

    def estimate_metrics(rows: Array) -> Estimates:
        units = np.unique(clusters[rows], return_inverse=True)[1]
        units = units if units.max() + 1 >= _MIN_BOOTSTRAP_CLUSTERS else np.arange(len(rows))
        subset, scores = evaluator.select_rows(rows), outputs[0][rows]
        rounds = choose_bootstrap_rounds(scores, _BOOTSTRAP_SCALE)
        metrics = bootstrap_intervals(subset, (scores, outputs[1][rows]), units, rounds)
        if not subset.effective_size:  # With no rare row, only these metrics are meaningful.
            metrics = {k: v for k, v in metrics.items() if k in _METRICS_WITHOUT_RARE_ROWS}
        if rare:
            metrics |= _estimate_rates(subset.weights, units, *(x[rows] for x in (is_rare, *rare)))
        return metrics

    overall = estimate_metrics(np.arange(len(is_rare)))
    critical_z = -ndtri(_ALPHA / 2 / len(segments.names) / len(tested_metrics))
    supports = [evaluator.weights * mask for mask in (1, is_rare, rare.is_flagged if rare else 1)]
    table: dict[str, SegmentScores] = {}
    for code, name in enumerate(segments.names):
        rows = np.flatnonzero(segments.codes == code)
        # `supports` weight all, rare and flagged rows. The smallest share gives the widest margin.
        share = min(weights[rows].sum() / weights.sum() for weights in supports if weights.any())
        metrics, counts = estimate_metrics(rows), evaluator.row_counts[rows]
        tested = (metric for metric in metrics if metric in tested_metrics and metric in overall)
        differs = [m for m in tested if _is_significant(metrics[m], overall[m], share, critical_z)]
        if rare and (others := np.flatnonzero(segments.codes != code)).size:
            samples = (values[others] for values in (clusters, is_rare, *rare))
            other_rate = _estimate_rates(evaluator.weights[others], *samples)["flag_rate"]
            if other_rate["low"] > 0:
                metrics["flag_rate_ratio"] = _divide_estimates(metrics["flag_rate"], other_rate)
                differs += ["flag_rate_ratio"] * ("flag_rate" in differs)
        table[name] = SegmentScores(
            rows=round(counts.sum()),
            rare=round(counts @ is_rare[rows]),
            metrics=metrics,
            differs=differs,
        )
    return table


def _divide_estimates(first: IntervalEstimate, second: IntervalEstimate) -> IntervalEstimate:
    """Combines their relative margins in quadrature (Zou and Donner's MOVER, on logarithms)."""
    ratio = first["value"] / second["value"]
    if not (ratio and first["low"]):
        return {"value": ratio, "low": 0.0, "high": first["high"] / second["low"]}
    below, above = (
        np.hypot(np.log(first[end] / first["value"]), np.log(second[other] / second["value"]))
        for end, other in (("low", "high"), ("high", "low"))
    )
    return {
        "value": ratio,
        "low": float(ratio / np.exp(below)),
        "high": float(ratio * np.exp(above)),
    }


def _is_significant(
    score: IntervalEstimate, overall: IntervalEstimate, share: float, critical_z: float
) -> bool:
    gap = score["value"] - overall["value"]
    variance = ((score["low" if gap > 0 else "high"] - score["value"]) / Z_95) ** 2
    overall_variance = ((overall["high"] - overall["low"]) / (2 * Z_95)) ** 2
    # The segment is `share` of all rows, so the two estimates are positively correlated.
    variance = max(variance * (1 - 2 * share) + overall_variance, variance * (1 - share) ** 2)
    return bool(abs(gap) > critical_z * np.sqrt(variance) + 1e-12)


def _estimate_rates(
    weights: Array, clusters: Array, is_rare: Array, proba: Array, is_flagged: Array
) -> Estimates:
    shares, estimates = weights / weights.sum(), {}
    # Calibrated probabilities imply this variance, even where no rare row has occurred.
    min_variances = {"calibration": shares**2 @ (proba * (1 - proba))}
    samples = {"rare_rate": is_rare, "flag_rate": is_flagged, "calibration": proba - is_rare}
    for name, values in samples.items():
        mean = float(shares @ values)
        variance = np.square(np.bincount(clusters, shares * (values - mean))).sum()
        standard_error = np.sqrt(max(variance, min_variances.get(name, 0)))
        estimates[name] = compute_interval(name, mean, standard_error, 1 / (shares @ shares))
    return estimates


def find_weakest_segments(
    data: Dataset, rows: Array, evaluator: Evaluator, y_pred: Array, ranking: list[str]
) -> list[WeakSegment]:
    """Find the segments with the highest miss rate or, in regression, mean absolute error.

    `evaluator` and `y_pred` are for these `rows` of `data`. Each column contributes at most one.
    """
    if data.target.labels:
        counted, losses = evaluator.is_rare, (y_pred != evaluator.y).astype(float)
    else:
        counted, losses = np.ones(len(rows), bool), np.abs(y_pred["prediction"] - evaluator.y)
    losses, weights = losses[counted], evaluator.weights[counted]
    effective_counts, blocks = evaluator.effective_counts[counted], data.schema.blocks
    columns = [column for name in ranking if (column := blocks[name].column)]
    tests: list[tuple[float, WeakSegment]] = []
    for column in columns[:_MAX_SCANNED_COLUMNS]:
        codes, names = build_feature_segments(column, data.matrix[rows, blocks[column.name].start])
        codes = codes[counted]
        for code, name in enumerate(names):
            inside = codes == code
            sizes = effective_counts[inside].sum(), effective_counts[~inside].sum()
            if min(sizes) >= _MIN_EFFECTIVE_SIZE and (loss_std := losses.std()):
                loss, other = (np.average(losses[k], weights=weights[k]) for k in (inside, ~inside))
                segment = WeakSegment(
                    column=column.name,
                    segment=name,
                    cases=round(evaluator.row_counts[counted] @ inside),
                    loss=float(loss),
                    elsewhere=float(other),
                    is_significant=False,
                )
                z = (loss - other) / loss_std / np.sqrt(1 / sizes[0] + 1 / sizes[1])
                tests.append((z, segment))
    weakest: dict[str, WeakSegment] = {}
    for z, segment in sorted(tests, key=lambda test: -test[0]):
        if z > 0 and segment["column"] not in weakest:
            segment["is_significant"] = bool(z > -ndtri(_ALPHA / len(tests)))
            weakest[segment["column"]] = segment
    return list(weakest.values())[:_MAX_WEAK_SEGMENTS]
