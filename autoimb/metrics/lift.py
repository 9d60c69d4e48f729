"""Precision, recall and lift among the top-scored rows."""

import numpy as np

from autoimb.metrics.classification import count_by_threshold
from autoimb.metrics.intervals import Z_95, compute_wilson_bound
from autoimb.runtime.arrays import Array

_TOP_SHARES = (0.01, 0.05, 0.1, 0.2)


def compute_lift_table(
    y: Array, score: Array, weights: Array, design_effects: Array
) -> list[dict[str, float]]:
    """One row per top share, with 95% Wilson bounds at Kish's effective sample sizes."""
    # The top share has few of a cluster's negative rows, which then cluster as positive ones do.
    limit = np.average(design_effects, weights=weights * y) if y.any() else np.inf
    design_effects = np.where(y, design_effects, np.minimum(design_effects, limit))
    sums = count_by_threshold(score, y, weights)[1]
    sq_sums = count_by_threshold(score, y, weights**2 * design_effects)[1]
    flagged, tp = np.append(0, sums.tp + sums.fp), np.append(0, sums.tp)
    rows = []
    for share in _TOP_SHARES:
        size = share * flagged[-1]
        top_tp = float(np.interp(size, flagged, tp))
        recall = top_tp / tp[-1] if tp[-1] else 0.0
        row = {"share": share, "precision": top_tp / size, "recall": recall, "lift": recall / share}
        effective_sizes = {
            "precision": size**2 / np.interp(size, flagged, np.append(0, sq_sums.tp + sq_sums.fp)),
            "recall": tp[-1] ** 2 / (sq_sums.tp[-1] or 1),
        }
        for name, count in effective_sizes.items():
            for end, z in (("low", -Z_95), ("high", Z_95)):
                row[f"{name}_{end}"] = float(compute_wilson_bound(row[name], count, z).clip(0, 1))
        rows.append(row)
    return rows
