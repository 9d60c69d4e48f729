import numpy as np
import pandas as pd
from scipy.special import expit

from autoimb.metrics.lift import compute_lift_table


def test_the_interval_of_precision_matches_its_spread_in_large_clusters():
    def draw_top_row(rng):
        clusters = np.arange(40_000) // 400
        log_odds = rng.normal(-6, 1.5, len(clusters)) + rng.normal(0, 0.5, 100)[clusters]
        y, weights = (rng.random(len(clusters)) < expit(log_odds)).astype(int), np.ones(40_000)
        design_effects = np.bincount(2 * clusters + y)[2 * clusters + y]
        return compute_lift_table(y, log_odds, weights, design_effects)[0]

    rows = pd.DataFrame(draw_top_row(np.random.default_rng(seed)) for seed in range(30))
    assert (rows.precision_low < rows.precision.mean()).all()
    assert (rows.precision_high > rows.precision.mean()).all()
    assert (rows.precision_high - rows.precision_low).mean() < 0.2
