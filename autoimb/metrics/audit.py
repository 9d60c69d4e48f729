"""The figures that a model's reviewers ask for, besides those that the search uses."""

import numpy as np

from autoimb.metrics.classification import count_by_threshold
from autoimb.metrics.intervals import Z_95, compute_wilson_bound
from autoimb.metrics.rare import RareOutputs
from autoimb.results import CalibrationBin
from autoimb.runtime.arrays import Array

ERROR_RATES = "false_positive_rate", "false_negative_rate"
AUDIT_METRICS = "gini", "ks", *ERROR_RATES
_CALIBRATION_QUANTILES = 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99  # Finest where the rare rows are.


def compute_audit_metrics(is_rare: Array, outputs: RareOutputs, weights: Array) -> dict[str, float]:
    """Of the rare rows against the others. One that these rows cannot give is NaN."""
    metrics = dict.fromkeys(AUDIT_METRICS, np.nan)
    for name, mask in zip(ERROR_RATES, (~is_rare, is_rare), strict=True):
        if mask.any():
            is_wrong = outputs.is_flagged[mask] != is_rare[mask]
            metrics[name] = float(np.average(is_wrong, weights=weights[mask]))
    if is_rare.any() and not is_rare.all():
        counts = count_by_threshold(outputs.probabilities, is_rare, weights)[1]
        recall, fpr = np.append(0, counts.recall), np.append(0, 1 - counts.specificity)
        metrics |= {
            "gini": float(2 * np.trapezoid(recall, fpr) - 1),
            "ks": float(np.abs(recall - fpr).max()),
        }
    return metrics


def build_calibration_table(
    is_rare: Array, probabilities: Array, weights: Array, counts: Array, effective_counts: Array
) -> list[CalibrationBin]:
    """`counts` are the rows that each stands for, and `effective_counts` its independent ones."""
    edges = np.quantile(
        probabilities, _CALIBRATION_QUANTILES, weights=weights, method="inverted_cdf"
    )
    bins, table = np.searchsorted(np.unique(edges), probabilities), list[CalibrationBin]()
    for mask in (bins == index for index in np.unique(bins)):
        shares = weights[mask] / weights[mask].sum()
        observed = float(shares @ is_rare[mask])
        size = 1 / (shares**2 @ (1 / effective_counts[mask]))
        low, high = (
            float(compute_wilson_bound(observed, size, z).clip(0, 1)) for z in (-Z_95, Z_95)
        )
        table.append(
            {
                "max_probability": float(probabilities[mask].max()),
                "rows": round(counts[mask].sum()),
                "predicted": float(shares @ probabilities[mask]),
                "observed": {"value": observed, "low": low, "high": high},
            }
        )
    return table
