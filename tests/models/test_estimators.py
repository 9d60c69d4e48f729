import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import cross_val_score

from autoimb.dataset.training import TrainingData
from autoimb.models import kernel, mlp, svm, trees
from autoimb.models.mars import MARSRegressor

X, Y = make_friedman1(1500, noise=0.5, random_state=0)
X, Y = X.astype(np.float32), (Y - Y.mean()) / Y.std()
# Missingness correlates with the target, so that some splits separate only the missing values.
IS_MISSING = np.random.default_rng(0).random(X.shape) < 0.2 * (Y > 0)[:, None]
X_MISSING = np.where(IS_MISSING, np.float32("nan"), X)


def fit_and_export_tree(X, weights, **params):
    data = TrainingData(X[:700], Y[:700], np.ones(700) * weights, np.zeros(700, int), 0)
    tree = trees.build_tree(params, data, 0).fit(data.X, data.y, data.sample_weight)
    return tree, trees.export_tree(tree, data)


@pytest.mark.parametrize("rows", [1, 1500, 40_000])
@pytest.mark.parametrize(("depth", "min_leaf"), [(30, 1), (4, 2), (3, 700)])
def test_exported_tree_matches_scikit_learn(rows, depth, min_leaf):
    estimator, predictor = fit_and_export_tree(X_MISSING, 1, depth=depth, min_leaf=min_leaf)
    X_new = np.resize(X_MISSING, (rows, 10))
    np.testing.assert_allclose(predictor(X_new)[:, 0], estimator.predict(X_new), atol=2e-3)


def test_exported_multiclass_forest_matches_scikit_learn():
    y = np.digitize(Y, [-1, 0, 1])
    estimator = ExtraTreesClassifier(30, random_state=0).fit(X_MISSING[:700], y[:700])
    predictor = trees._pack_trees(estimator.estimators_, TrainingData(X, y, np.ones(1500), y, 4))
    np.testing.assert_allclose(predictor(X_MISSING), estimator.predict_proba(X_MISSING), atol=0.021)


def test_minimum_leaf_size_uses_sample_weights():
    weights = np.where(np.arange(700) < 3, 1000, 0.001)
    assert len(fit_and_export_tree(X, weights, depth=9, min_leaf=20)[1].leaves) <= 3


def test_mars_fits_friedman1_and_ignores_noise_columns():
    model = MARSRegressor(terms=25, penalty=6, random_state=0).fit(X[:700], Y[:700])
    assert np.std(model.predict(X[700:]) - Y[700:]) < 0.17
    assert {feature for term in model.predictor_.terms for feature, _, _ in term} == set(range(5))


def test_reduced_set_svm_has_fewer_centers_and_similar_predictions(monkeypatch):
    noisy = Y + np.random.default_rng(0).normal(size=1500)
    X_new = make_friedman1(500, random_state=1)[0]
    reduced = svm.SVMRegressor(C=1, gamma=0.3, random_state=0).fit(X, noisy)
    monkeypatch.setattr(svm, "REDUCED_SET_SIZE", 10_000)
    full = clone(reduced).fit(X, noisy)
    assert len(reduced.predictor_.centers) < len(full.predictor_.centers) / 3
    assert np.std(reduced.predict(X_new) - full.predict(X_new)) < 0.02


def test_kernel_steps_shrink_the_noise_columns_and_lower_the_error():
    plain, adapted = (
        kernel.KernelRegressor(steps=n, random_state=0).fit(X[:700], Y[:700]) for n in (0, 2)
    )
    errors = [np.std(model.predict(X[700:]) - Y[700:]) for model in (plain, adapted)]
    assert errors[1] < 0.6 * errors[0]
    scales = adapted.predictor_.projection
    assert scales[5:].max() < 0.2 * scales[:5].min()


def test_rotated_kernel_finds_an_oblique_direction():
    y = np.sin(3 * (X - 0.5).sum(axis=1))
    models = (kernel.KernelRegressor(steps=3, rotate=r, random_state=0) for r in (False, True))
    diagonal, rotated = (np.std(m.fit(X[:700], y[:700]).predict(X[700:]) - y[700:]) for m in models)
    assert rotated < 0.5 * diagonal


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("logistic", [False, True])
@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("distinct_rows", [1, 4, 1500])
def test_kernel_accepts_duplicate_rows_and_scores_a_row_alone_as_in_a_batch(
    logistic, class_count, distinct_rows
):
    rows, labels = X[np.arange(1500) % distinct_rows], np.digitize(Y, [0, 1][: class_count - 1])
    model = kernel.KernelClassifier(0.01, 2, logistic=logistic, random_state=0).fit(rows, labels)
    alone = np.concatenate([model.predict_proba(rows[[index]]) for index in range(20)])
    np.testing.assert_allclose(model.predict_proba(rows)[:20], alone, atol=1e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "estimator_class",
    [trees.ForestClassifier, svm.SVMClassifier, mlp.MLPClassifier, kernel.KernelClassifier],
)
def test_estimator_supports_cross_val_score(estimator_class):
    labels = np.where(Y > 0, "high", "low")
    assert cross_val_score(estimator_class(random_state=0), X, labels, cv=2).min() > 0.75
