import numpy as np
import pytest
from support import make_cv_context, make_loans, make_losses, make_payments

from autoimb.hyperparameters import TrialConfig
from autoimb.trials.trial import run_screening_trial, run_trial
from autoimb.validation.screening import estimate_screening_optimism


def test_sample_keeps_the_rare_rows_and_represents_the_fold():
    context = make_cv_context(make_loans(30_000, rare_share=0.02), screening_rows=1000)
    screening, y = context.screening, context.target.y
    split, evaluator = context.folds.splits[screening.split_index], screening.evaluator
    assert (len(screening.train), len(screening.valid)) == (1000, 8000)
    assert y[split.train[screening.train]].sum() == y[split.train].sum()
    assert np.average(evaluator.y, weights=evaluator.weights) == pytest.approx(
        y[split.valid].mean()
    )


def test_estimator_count_is_that_of_the_whole_table():
    context = make_cv_context(make_loans(6000, rare_share=0.05), screening_rows=400)
    config = context.space.normalize_config(TrialConfig("linear", "under_ensemble", {"ratio": 1}))
    model = context.fit_screening_model(config, context.encode_screening_rows(config)[0])
    assert (len(model.estimators), context.count_refit_estimators(config)) == (2, 10)
    assert context.count_refit_estimators(TrialConfig("linear")) == 1


def test_latest_period_is_screened():
    context = make_cv_context(make_payments(), screening_rows=1000, time="at")
    assert set(context.folds.periods[context.screening.oof_indices]) == {
        context.folds.periods.max()
    }


def test_too_few_rare_rows_are_not_screened():
    assert make_cv_context(make_loans(6000, 0.003), screening_rows=1000).screening is None


def test_regression_on_a_sample_of_mostly_rare_values_predicts_the_mean():
    context = make_cv_context(make_losses(20_000), screening_rows=1200)
    config = context.space.normalize_config(TrialConfig("linear", params={"features": "splines"}))
    train, valid = context.encode_screening_rows(config)
    raw = context.fit_screening_model(config, train)(valid.get_model_input("splines"))
    assert raw.mean() == pytest.approx(context.screening.evaluator.y.mean(), rel=0.02)
    full_loss = run_trial(context, 0, config, None).trial.loss
    assert run_screening_trial(context, 0, config).trial.loss == pytest.approx(full_loss, rel=0.25)


def test_optimism_matches_the_luck_of_the_best_among_equal_models():
    context = make_cv_context(make_loans(1500), screening_rows=500)
    screening, luck, optimism = context.screening, [], []
    evaluator = screening.evaluator
    for seed in range(12):
        noise = np.random.default_rng(seed).normal(0, 0.05, (40, len(evaluator.y), 1))
        scores = list((0.12 + 0.04 * evaluator.y[:, None] + noise).clip(0.001))
        roc_aucs = [evaluator.compute_metrics(s, evaluator.y)["roc_auc"] for s in scores]
        best = np.argmin([evaluator.compute_losses(s).sum() for s in scores])
        luck.append(roc_aucs[best] - np.mean(roc_aucs))
        optimism.append(
            estimate_screening_optimism(screening, scores, context.folds.clusters, seed)["roc_auc"]
        )
    assert np.mean(luck) > 0.04
    assert np.mean(optimism) == pytest.approx(np.mean(luck), rel=0.35)
