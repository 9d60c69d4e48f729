"""Out-of-fold scores by validation period, and by the time since the model was fitted."""

import numpy as np

from autoimb.persistence.tables import OutOfFold
from autoimb.results import SliceScores, TemporalScores
from autoimb.runtime.arrays import Array
from autoimb.validation.evaluators import Evaluator

_AGE_QUANTILES = 0.25, 0.5, 0.75, 1  # More slices would hold too few rare rows each.


def compute_temporal_scores(evaluator: Evaluator, oof: OutOfFold) -> TemporalScores | None:
    if oof.periods is None or oof.ages is None:
        return None

    def score_slice(mask: Array) -> SliceScores:
        subset, weights = evaluator.select_rows(np.flatnonzero(mask)), oof.sampling_weights[mask]
        metrics = {}
        if subset.effective_size:
            metrics = subset.compute_metrics(oof.scores[mask], oof.y_pred[mask])
        return {
            "rows": round(weights.sum()),
            "rare": round(float(weights @ is_rare[mask])),
            "metrics": {name: value for name, value in metrics.items() if np.isfinite(value)},
        }

    is_rare = evaluator.is_rare
    limits = np.unique(np.quantile(oof.ages, _AGE_QUANTILES, method="higher"))
    bins = np.searchsorted(limits, oof.ages)
    return {
        "periods": [score_slice(oof.periods == period) for period in np.unique(oof.periods)],
        "ages": [{"up_to": float(age), **score_slice(bins == i)} for i, age in enumerate(limits)],
    }
