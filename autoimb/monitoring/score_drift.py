"""Drift in a model's outputs, and the metrics that its probabilities imply for unlabeled rows."""

from dataclasses import dataclass

import numpy as np

from autoimb.metrics.g_test import compute_g_test_p_values
from autoimb.metrics.rare import RareOutputs
from autoimb.monitoring.column_drift import MIN_ROWS, compute_psi
from autoimb.options import DEFAULT_THRESHOLDS, DriftThresholds
from autoimb.runtime.arrays import Array
from autoimb.runtime.card import ScoreProfile

# The reference scores are out of fold, and differ from the exported model's mostly at the low end.
# The bin edges are therefore high quantiles.
_QUANTILES = 0.7, 0.85, 0.95, 0.99
_ALPHA = 0.002  # The significance level of each of the two G-tests.


def build_score_profile(
    rare: RareOutputs, weights: Array, effective_size: int, is_new_entity: Array | None
) -> ScoreProfile:
    """With `is_new_entity`, known and new entities get separate histograms."""
    edges = np.unique(
        np.quantile(rare.probabilities, _QUANTILES, weights=weights, method="inverted_cdf")
    )
    bins = np.searchsorted(edges, rare.probabilities)
    masks = [True] if is_new_entity is None else [~is_new_entity, is_new_entity]
    group_weights = [weights * mask for mask in masks]
    shares = [(np.bincount(bins, w, len(edges) + 1) / w.sum()).tolist() for w in group_weights]
    rates = [float(w @ rare.is_flagged / w.sum()) for w in group_weights]
    return {"edges": edges.tolist(), "shares": shares, "flag_rates": rates, "cases": effective_size}


@dataclass(frozen=True)
class ScoreDrift:
    psi: float
    has_score_drift: bool
    reference_flag_rate: float
    has_flag_rate_drift: bool


class ScoreMonitor:
    """Accumulates the score histogram and the expected counts over batches."""

    def __init__(self, profile: ScoreProfile | None, design_effect: float = 1) -> None:
        self.profile, self.design_effect = profile, design_effect
        self.edges = np.array(profile["edges"] if profile else [])
        self.bin_counts = np.zeros(len(self.edges) + 1)
        self.row_count = self.new_entity_count = self.flagged_count = 0
        self.expected_rare_count = self.expected_true_positives = 0.0

    def add_batch(self, rare: RareOutputs, new_entity_count: int) -> None:
        bins = np.searchsorted(self.edges, rare.probabilities)
        self.bin_counts += np.bincount(bins, minlength=len(self.bin_counts))
        self.row_count += len(rare.is_flagged)
        self.new_entity_count += new_entity_count
        self.flagged_count += int(rare.is_flagged.sum())
        self.expected_rare_count += float(rare.probabilities.sum())
        self.expected_true_positives += float(rare.probabilities @ rare.is_flagged)

    def compute_drift(self, thresholds: DriftThresholds = DEFAULT_THRESHOLDS) -> ScoreDrift | None:
        if not ((profile := self.profile) and (row_count := self.row_count)):
            return None

        def is_significant(shares: Array, reference: Array) -> bool:
            counts = shares * (row_count / self.design_effect), reference * profile["cases"]
            return row_count >= MIN_ROWS and bool(compute_g_test_p_values(*counts) < _ALPHA)

        new_share = self.new_entity_count / row_count
        mixture = np.array([1 - new_share, new_share] if len(profile["shares"]) > 1 else [1])
        shares, reference = self.bin_counts / row_count, mixture @ profile["shares"]
        psi = compute_psi(shares, reference)
        has_score_drift = psi >= thresholds.max_score_psi and is_significant(shares, reference)
        reference_rate = float(mixture @ profile["flag_rates"])
        rates = self.flagged_count / row_count, reference_rate
        is_large = max(rates) >= thresholds.max_flag_ratio * min(rates)
        has_rate_drift = is_large and is_significant(*(np.array([r, 1 - r]) for r in rates))
        return ScoreDrift(psi, has_score_drift, reference_rate, has_rate_drift)
