"""Each strategy's wins and losses against the baseline, and which are significant."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from autoimb.inspection.strategies import NON_RESAMPLING_STRATEGIES, StrategyResult
from autoimb.runtime.arrays import Array
from autoimb.samplers.catalog import get_sampler_title

type StrategyTotals = dict[str, dict[str, dict[str, float]]]  # By strategy, then by metric.
_TIE_TOLERANCE = 1e-9  # A smaller difference is rounding error.
_ALPHA = 0.05  # The significance level, two-sided.
_STRATEGY_TITLES = {
    "none": "the original data",
    "threshold_prior": "a threshold at the class prior",
    "threshold_tuned": "a tuned threshold",
    "class_weight": "class weights",
}


def compute_corrected_p_value(differences: Array, n_folds: int) -> float:
    """Nadeau and Bengio's (2003) paired t-test, corrected for overlapping training folds."""
    count = len(differences)
    if count < 2 or abs(differences.mean()) < _TIE_TOLERANCE:
        return 1.0
    variance = differences.var(ddof=1) * (1 / count + 1 / (n_folds - 1))
    return float(2 * stats.t.sf(abs(differences.mean()) / np.sqrt(variance + 1e-300), count - 1))


def build_score_records(
    data_name: str, results: list[StrategyResult], metrics: list[str], baseline: str, n_folds: int
) -> list[dict[str, Any]]:
    """Build one record per model, strategy and metric, with its gain over that of `baseline`."""
    fold_scores = {
        (result.model, result.strategy, name): np.array([m[name] for m in result.fold_metrics])
        for result in results
        for name in metrics
        if result.fold_metrics
    }
    records = []
    for (model, strategy, metric), scores in fold_scores.items():
        gains = scores - fold_scores.get((model, baseline, metric), np.nan)
        gains, scores = gains[np.isfinite(gains)], scores[np.isfinite(scores)]
        if len(scores):
            records.append(
                {"data": data_name, "model": model, "strategy": strategy, "metric": metric}
                | {"mean": scores.mean(), "std": scores.std(ddof=int(len(scores) > 1))}
                | {"gain": gains.mean() if len(gains) else np.nan}
                | {"significant": compute_corrected_p_value(gains, n_folds) < _ALPHA}
            )
    return records


def aggregate_scores(scores: pd.DataFrame) -> StrategyTotals:
    """Aggregate the score records over datasets and models."""
    totals: StrategyTotals = {}
    # Means exclude a dataset-model pair on which any strategy failed, to avoid survivorship bias.
    finished_counts = scores.groupby(["data", "model", "metric"])["strategy"].transform("size")
    is_complete = finished_counts == finished_counts.groupby(scores["metric"]).transform("max")
    for (strategy, metric), rows in scores.groupby(["strategy", "metric"], sort=False):
        wins, losses = rows["gain"] > _TIE_TOLERANCE, rows["gain"] < -_TIE_TOLERANCE
        totals.setdefault(strategy, {})[metric] = {
            "mean": float(rows["mean"][is_complete].mean()),
            "cases": int(rows["gain"].count()),
            "wins": int(wins.sum()),
            "losses": int(losses.sum()),
            "clear_wins": int((wins & rows["significant"]).sum()),
            "clear_losses": int((losses & rows["significant"]).sum()),
        }
    return totals


def format_conclusions(totals: StrategyTotals, baseline: str, task: str) -> list[str]:
    titles = {name: get_sampler_title(name, task) for name in totals} | _STRATEGY_TITLES
    f1 = {strategy: by_metric["f1"] for strategy, by_metric in totals.items()}
    ranked = sorted(f1, key=lambda strategy: -np.nan_to_num(f1[strategy]["mean"]))
    best = f1[ranked[0]]
    sentences = [f"The highest mean F1, {best['mean']:.3f}, comes from {titles[ranked[0]]}."]
    if ranked[0] != baseline and baseline in f1:
        sentences.append(
            f"It beats {titles[baseline]} in {best['wins']} of {best['cases']} cases, "
            f"{best['clear_wins']} of them significantly."
        )
    resampled = [name for name in ranked if name not in ("none", *NON_RESAMPLING_STRATEGIES)]
    not_resampled = [name for name in ranked if name not in resampled]
    if resampled and not_resampled:
        gain = f1[resampled[0]]["mean"] - f1[not_resampled[0]]["mean"]
        sentences.append(
            f"Resampling {'came' if gain > 0 else 'did not come'} out ahead: its best, "
            f"{titles[resampled[0]]}, is {abs(gain):.3f} {'above' if gain > 0 else 'below'} "
            f"{titles[not_resampled[0]]}."
        )
    return sentences
