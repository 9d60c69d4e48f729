import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from support import make_cv_context, make_dataset, make_loans, make_losses

from autoimb import AutoImbClassifier
from autoimb.ensemble.refit import is_refit_degraded
from autoimb.hyperparameters import TrialConfig
from autoimb.persistence.model_file import load_model
from autoimb.search.budget import plan_search
from autoimb.trials.context import ALL_ROWS
from autoimb.trials.trial import run_trial


class FailsOnAllRows(LogisticRegression):
    def fit(self, X, y, sample_weight=None):
        if len(y) == 600:
            raise ValueError("too many rows")
        return super().fit(X, y, sample_weight)


class DivergesOnAllRows(LogisticRegression):
    def fit(self, X, y, sample_weight=None):
        return super().fit(X, 1 - y if len(y) == 600 else y, sample_weight)


def fit_classifier(estimator):
    table = make_loans(600)
    search = AutoImbClassifier(models=[estimator], resamplers=["none"], trials=1, folds=2)
    return search.fit(table.drop(columns="y"), table.y)


@pytest.mark.parametrize("run", ["binary_run", "regression_run", "tickets_run"])
def test_each_member_is_one_model(request, run):
    members = load_model(request.getfixturevalue(run)).ensemble.members
    assert {len(member.folds) for member in members} == {1}


def test_fold_models_are_kept_if_the_refit_fails():
    with pytest.warns(UserWarning, match="refit did not finish"):
        search = fit_classifier(FailsOnAllRows())
    assert search.score(make_loans(seed=1), make_loans(seed=1).y) > 0.7


def test_fold_models_are_kept_if_the_refit_is_degraded():
    search = fit_classifier(DivergesOnAllRows())
    assert len(search.model_.ensemble.members[0].folds) == 4
    assert search.score(make_loans(seed=1), make_loans(seed=1).y) > 0.7


@pytest.mark.parametrize("table", [make_loans(), make_losses()], ids=["binary", "regression"])
def test_miscalibrated_refit_is_degraded(table):
    context = make_cv_context(table)
    config = context.space.normalize_config(TrialConfig("linear"))
    outcome = run_trial(context, 0, config, None)
    member = replace(
        pickle.loads(outcome.pickled_member), folds=[context.fit_split(config, ALL_ROWS)[0]]
    )
    assert not is_refit_degraded(member, outcome.scores, context)
    member.calibration = member.calibration.add_offset(3 * max(1, np.std(outcome.scores)))
    assert is_refit_degraded(member, outcome.scores, context)


@pytest.mark.parametrize(
    ("row_count", "rare_share", "seconds", "expected"),
    [(12_000, 0.1, 60, 3), (12_000, 0.1, None, 5), (12_000, 0.005, 60, 5), (3000, 0.1, 60, 5)],
)
def test_a_large_table_under_a_time_budget_gets_three_folds(
    row_count, rare_share, seconds, expected
):
    assert plan_search(make_dataset(make_loans(row_count, rare_share)), seconds).folds == expected
