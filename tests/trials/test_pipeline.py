"""Contract tests for every model and resampler in the catalogs."""

import pickle

import numpy as np
import pytest
from support import make_cv_context, make_grades, make_loans, make_losses, make_tickets

from autoimb.execution.executor import TaskFailure, run_task
from autoimb.hyperparameters import TrialConfig
from autoimb.models.catalog import MODELS
from autoimb.samplers.catalog import get_resamplers
from autoimb.trials.trial import run_trial

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
TABLES = {"binary": make_loans, "multiclass": make_grades, "regression": make_losses}
CASES = [
    (task, config)
    for task in TABLES
    for config in [
        *(TrialConfig(name) for name, entry in MODELS.items() if task in entry.tasks),
        *(TrialConfig("linear", name) for name in get_resamplers(task)),
        TrialConfig("xgboost", params={"pairs": True, "class_weight": 1, "power": 0.0}),
        TrialConfig("tree", params={"class_weight": 1, "relevance_weight": 3}),
        TrialConfig("linear", params={"features": "ranks", "power": 0.5}),
        TrialConfig("linear", params={"features": "splines", "pairs": True}),
    ]
]


def add_missing_values(table):
    return table.assign(income=table.income.mask(table.index % 11 == 0))


def run_config(context, config):
    outcome = run_task(context, run_trial, (0, context.space.normalize_config(config), None))
    assert not isinstance(outcome, TaskFailure), outcome
    return outcome


@pytest.mark.parametrize(("task", "config"), CASES, ids=[f"{t} {c}" for t, c in CASES])
def test_trial_is_accurate_reproducible_and_picklable(task, config):
    context = make_cv_context(add_missing_values(TABLES[task](450)), models=(config.model,))
    before = context.rows.matrix.copy()
    outcome = run_config(context, config)
    assert outcome.trial.metrics["f1"] > 0.45
    np.testing.assert_array_equal(run_config(context, config).scores, outcome.scores)
    np.testing.assert_array_equal(context.rows.matrix, before)
    if task != "regression":
        shares = np.bincount(context.target.y)[int(task == "binary") :] / 450
        assert outcome.scores.mean(axis=0) == pytest.approx(shares, abs=0.01)
    member = pickle.loads(outcome.pickled_member)
    fold, rows = member.folds[0], context.folds.splits[0].valid
    encoded = fold.encoder.transform(context.rows[rows])
    outputs = fold(fold.encoder.build_model_input(fold.input_kind, encoded))
    scores = member.calibration(outputs)
    np.testing.assert_allclose(scores, outcome.scores[rows], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("resampler", get_resamplers("binary"))
@pytest.mark.parametrize("columns", [["debt", "home"], ["home"]], ids=["mixed", "only categories"])
def test_resampler_supports_three_minority_rows(resampler, columns):
    context = make_cv_context(
        make_loans(300, rare_share=0.01)[[*columns, "y"]], keep=("debt",) * ("debt" in columns)
    )
    assert run_config(context, TrialConfig("linear", resampler)).trial.state == "complete"


@pytest.mark.parametrize("resampler", get_resamplers("binary"))
@pytest.mark.parametrize("model", ["sparse_linear", "xgboost"])
def test_resampler_supports_text_and_high_cardinality(model, resampler):
    context = make_cv_context(make_tickets(900), keep=("employee_id",))
    config = TrialConfig(model, resampler, {"pairs": True, "level_pairs": True, "rounds": 40})
    assert run_config(context, config).trial.metrics["roc_auc"] > 0.75


@pytest.mark.parametrize("resampler", get_resamplers("regression"))
def test_regression_learns_from_text_alone(resampler):
    table = make_tickets(900)
    y = table.amount + 300 * table.note.str.contains("lawyer|ombudsman")
    context = make_cv_context(table[["note"]].assign(y=y))
    trial = run_config(context, TrialConfig("sparse_linear", resampler)).trial
    assert trial.metrics["rmse"] < 0.75 * y.std()


def test_validation_rows_do_not_affect_text_features_or_encodings():
    contexts = [make_cv_context(make_tickets(900)) for _ in range(2)]
    valid, matrix = contexts[1].folds.splits[0].valid, contexts[1].rows.matrix
    matrix[valid], contexts[1].target.y[valid] = matrix[valid[0]], 1
    config = contexts[0].space.normalize_config(TrialConfig("xgboost", params={"pairs": True}))
    assert len({pickle.dumps(context.fit_split(config, 0)[0]) for context in contexts}) == 1


@pytest.mark.parametrize("resampler", ["none", "smote"])
def test_validation_rows_do_not_affect_the_fold_model(resampler):
    context = make_cv_context(add_missing_values(make_loans()))
    config = context.space.normalize_config(TrialConfig("xgboost", resampler, {"pairs": True}))
    first = pickle.dumps(context.fit_split(config, 0)[0])
    other = make_cv_context(add_missing_values(make_loans()))
    valid = other.folds.splits[0].valid
    other.rows.matrix[valid], other.target.y[valid] = other.rows.matrix[valid[0]], 1
    assert pickle.dumps(other.fit_split(config, 0)[0]) == first
