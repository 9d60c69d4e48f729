import numpy as np
import pytest
from scipy.special import expit, logit
from support import make_class_evaluator, sample_binary_problem

from autoimb.hyperparameters import TrialConfig
from autoimb.validation.bootstrap import estimate_corrected_metrics
from autoimb.validation.ensemble_selection import (
    SHORTLIST_SIZE,
    BootstrapSelector,
    Candidates,
    fit_ensemble_weights,
    select_shortlist,
)


def make_candidates(costs, core_size=0):
    configs = [TrialConfig("linear", is_core=index < core_size) for index in range(len(costs))]
    return Candidates(configs, np.array(costs), 1)


def test_ensemble_averages_independent_errors_and_excludes_a_random_model():
    evaluator, proba = sample_binary_problem(5000, 0)
    rng = np.random.default_rng(1)
    scores = [proba + rng.normal(0, 0.1, proba.shape) for _ in range(2)]
    scores.append(rng.random(proba.shape))
    weights = fit_ensemble_weights(evaluator, scores, make_candidates(np.ones(3)))
    assert weights == pytest.approx([0.5, 0.5, 0], abs=0.1)


@pytest.mark.parametrize(("noise", "slow_weight"), [(0.01, 0), (0.2, 1)])
def test_slow_member_is_selected_only_if_the_fast_one_has_a_higher_loss(noise, slow_weight):
    evaluator, proba = sample_binary_problem(5000, 0)
    fast_scores = proba + np.random.default_rng(1).normal(0, noise, proba.shape)
    candidates = make_candidates([20, 1])
    weights = fit_ensemble_weights(evaluator, [proba, fast_scores], candidates)
    assert weights[0] == pytest.approx(slow_weight, abs=0.1)


@pytest.mark.parametrize("use_ensemble", [False, True])
def test_bias_correction_removes_the_optimism_of_selecting_among_random_models(use_ensemble):
    apparent, corrected = [], []
    evaluator = make_class_evaluator(np.arange(300) % 5 // 4, "roc_auc")
    candidates = make_candidates(np.ones(80), core_size=4)
    for seed in range(8):
        raw_scores = np.random.default_rng(seed).random((80, 300, 1))
        trials = [evaluator.fit_calibration(raw)(raw) for raw in raw_scores]
        selector = BootstrapSelector(evaluator, trials, candidates, use_ensemble)

        def run_selection(sample_counts, selector=selector):
            scores = selector(sample_counts)
            return scores, (scores[:, 0] > 0.3) * 1

        outputs, clusters = run_selection(np.ones(300, int)), np.arange(300)
        apparent.append(evaluator.compute_metrics(*outputs)["roc_auc"])
        metrics = estimate_corrected_metrics(evaluator, run_selection, outputs, clusters, 25, seed)
        corrected.append(metrics["roc_auc"]["value"])
    assert np.mean(apparent) > 0.58
    assert np.mean(corrected) == pytest.approx(0.5, abs=0.025)


@pytest.mark.parametrize(("row_count", "has_core"), [(150, True), (20_000, False)])
def test_core_has_weight_only_while_the_evidence_against_it_is_weak(row_count, has_core):
    core_shares = []
    for seed in range(10):
        evaluator, proba = sample_binary_problem(row_count, seed)
        rng = np.random.default_rng(seed)
        shared_error = rng.normal(0, 0.5, proba.shape)
        core = [
            expit(logit(proba) + shared_error + rng.normal(0, 0.1, proba.shape)) for _ in range(3)
        ]
        weights = fit_ensemble_weights(evaluator, [*core, proba], make_candidates(np.ones(4), 3))
        assert weights.sum() == pytest.approx(1)
        core_shares.append(weights[:3].sum())
    assert np.mean(core_shares) > 0.6 if has_core else np.mean(core_shares) < 0.1


def test_shortlist_has_the_core_however_high_its_loss():
    configs = [TrialConfig("linear", is_core=index == 49) for index in range(50)]
    assert select_shortlist(configs) == [*range(SHORTLIST_SIZE), 49]
