from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import make_cv_context, make_loans

from autoimb.hyperparameters import TrialConfig
from autoimb.metrics.registry import METRICS
from autoimb.search.promotion import iter_promotions, iter_reruns
from autoimb.trials.store import TrialStore
from autoimb.trials.trial import Trial, run_trial


@pytest.fixture(scope="module")
def context():
    return make_cv_context(make_loans(6000))


def make_trial(context, model, loss=0.05):
    config = context.space.normalize_config(TrialConfig(model))
    return Trial(0, config, "complete", 1.0, loss, cpu_seconds=1.0)


def propose_rerun(context, trials, remaining_seconds, running=()):
    started = [*(trial.config for trial in trials), *running]
    store = TrialStore(Path("unused"), METRICS["f1"])
    store.trials = trials
    reruns = iter_reruns(context, store, {trials[-1].number: 1.0}, started, remaining_seconds)
    return next(reruns, None)


def test_capacity_triples_and_the_last_rerun_takes_the_remaining_time(context):
    trials, remaining = [make_trial(context, "mlp")], 333.0
    while rung := propose_rerun(context, trials, remaining):
        assert propose_rerun(context, trials, remaining, running=[rung.config]) is None
        assert 0 < rung.seconds < remaining
        seconds, loss = rung.config.capacity, 0.8 * trials[-1].loss
        trials.append(
            Trial(len(trials), rung.config, "complete", seconds, loss, cpu_seconds=seconds)
        )
        remaining -= seconds
    assert [trial.config.capacity for trial in trials] == pytest.approx(
        [1, 3, 9, 27, 166], rel=0.02
    )


@pytest.mark.parametrize(("last_gain", "expected"), [(0.2, 0.12), (0.001, 0.0006)])
def test_expected_gain_follows_that_of_the_last_rerun(context, last_gain, expected):
    parent = make_trial(context, "mlp")
    config, loss = replace(parent.config, capacity=3), (1 - last_gain) * parent.loss
    trials = [parent, replace(parent, number=1, config=config, loss=loss)]
    assert propose_rerun(context, trials, 100).gain == pytest.approx(expected)


def test_small_table_has_no_reruns():
    context = make_cv_context(make_loans())
    assert propose_rerun(context, [make_trial(context, "mlp")], 500) is None


def test_sampled_trial_gets_more_rows_and_stays_calibrated():
    context = make_cv_context(make_loans(20_000, rare_share=0.02), sample_size=2000)
    trials, split = [make_trial(context, "linear", 0.01)], context.folds.splits[-1]
    assert propose_rerun(context, trials, 1.5) is None
    config = propose_rerun(context, trials, 20).config
    assert len(split.get_train_rows(config.growth)) == pytest.approx(3 * len(split.train), abs=2)
    assert propose_rerun(context, trials, 20, running=[config]) is None
    scores = run_trial(context, 1, config, None).scores
    mean_score = np.average(scores[:, 0], weights=context.evaluator.weights)
    assert mean_score == pytest.approx(0.02, abs=0.002)


def test_promotion_gains_most_from_a_model_that_corrects_the_promoted_one():
    context = make_cv_context(make_loans(6000), screening_rows=1000)
    labels, rng = context.screening.evaluator.y[:, None], np.random.default_rng(0)
    error, other_error = rng.normal(0, 0.3, (2, *labels.shape))
    scores = dict(enumerate([labels + error, labels + 0.98 * error, labels + 1.1 * other_error]))
    screened = [
        replace(make_trial(context, model), number=number, state="screened")
        for number, model in enumerate(["linear", "svm", "mlp"])
    ]
    rungs = iter_promotions(context, screened, scores, [screened[0].config])
    gains = {rung.config.model: rung.gain for rung in rungs}
    assert gains == pytest.approx({"svm": 0.04, "mlp": 0.45}, abs=0.03)


@pytest.mark.parametrize("model", ["mlp", "xgboost", "kernel"])
def test_more_capacity_lowers_the_loss_on_a_complex_signal(model):
    X = np.random.default_rng(0).uniform(-3, 3, (3000, 3))
    y = np.sin(2 * X[:, 0] + X[:, 1]) * np.cos(X[:, 1] * X[:, 2]) > 0.3
    context = make_cv_context(pd.DataFrame(X).add_prefix("x").assign(y=y))
    config = context.space.normalize_config(TrialConfig(model))
    small, large = (run_trial(context, 0, replace(config, capacity=k), None) for k in (1, 9))
    assert large.trial.loss < 0.85 * small.trial.loss
