"""User-supplied models, samplers, metrics and splitters, from Python and from the command line."""

import json
import pickle
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import pytest
import support
from imblearn.over_sampling import SVMSMOTE
from optuna.distributions import CategoricalDistribution, IntDistribution
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.linear_model import PoissonRegressor
from sklearn.model_selection import GroupKFold, PredefinedSplit, ShuffleSplit, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from support import (
    AUTOIMB_COMMAND,
    USER_MODULE_SOURCE,
    get_cli_error,
    make_grades,
    make_loans,
    make_losses,
    predict_without_autoimb,
    read_summary,
    run_cli,
    run_fit_cli,
    save_csv,
)

from autoimb import SMOGN, AutoImbClassifier, AutoImbRegressor, InputError
from autoimb.utils.user_objects import describe_object, serialize_object

TABLE, NEW = make_loans(900), make_loans(2000, seed=1)
X, Y = TABLE.drop(columns="y"), TABLE.y
FAST_PARAMS = {"trials": 2, "models": ["linear"]}


def fit_classifier(X=X, y=Y, **params):
    return AutoImbClassifier(**FAST_PARAMS | params).fit(X, y)


def predict_standalone(path, rows):
    return predict_without_autoimb(path, save_csv(rows))


@pytest.mark.parametrize(
    "estimator",
    [KNeighborsClassifier(25), LinearSVC(), make_pipeline(StandardScaler(), LinearSVC())],
    ids=["no sample_weight", "no predict_proba", "pipeline"],
)
@pytest.mark.parametrize("make_table", [make_loans, make_grades])
def test_custom_classifier_is_fitted_and_calibrated(estimator, make_table):
    train, new = make_table(900), make_table(2000, seed=1)
    model = fit_classifier(
        train.drop(columns="y"), train.y, models=[estimator], class_weight="balanced"
    )
    assert model.score(new, new.y) > 0.6
    assert model.predict_proba(new)[:, 0].mean() == pytest.approx(0.12, abs=0.03)


def test_search_space_starts_from_estimator_parameters():
    space = {"max_depth": IntDistribution(2, 6), "loss": CategoricalDistribution(["log_loss"])}
    space["features"] = CategoricalDistribution(["native"])
    estimator = HistGradientBoostingClassifier(max_depth=3, max_iter=20)
    model = fit_classifier(models=[("custom", estimator, space)], trials=5, out="run")
    leaderboard = model.leaderboard_.set_index("trial")
    assert (leaderboard.max_depth[0], leaderboard.model__loss[0], set(leaderboard.model)) == (
        3,
        "log_loss",
        {"custom"},
    )
    assert leaderboard.max_depth.nunique() > 1
    assert "custom__max_depth" in model.study_.best_params
    assert "scikit-learn==" in Path("run/requirements.txt").read_text()
    assert predict_standalone("run/model.pkl", NEW) == list(model.predict(NEW))
    assert not hasattr(estimator, "classes_")


def test_categorical_choices_may_be_tuples():
    with pytest.warns(UserWarning):
        space = {"hidden_layer_sizes": CategoricalDistribution([(4,), (4, 2)])}
    model = fit_classifier(models=[("net", MLPClassifier(max_iter=20), space)], out="run")
    assert read_summary("run")["best"]["hidden_layer_sizes"] in ("(4,)", "(4, 2)")
    assert model.study_.trials[0].params["net__hidden_layer_sizes"] == "(4,)"


def test_custom_regressor_gets_raw_target_and_sampler_gets_relevance():
    train, new = make_losses(), make_losses(seed=1)
    model = AutoImbRegressor(trials=2, models=PoissonRegressor(), resamplers=SMOGN(ratio=0.3))
    model.fit(train.drop(columns="y"), train.y)
    assert set(model.leaderboard_.resampler) == {"SMOGN"}
    assert np.corrcoef(model.predict(new), new.y)[0, 1] > 0.85


def test_custom_sampler_is_searched_with_builtin_samplers():
    space = {"k_neighbors": IntDistribution(2, 8)}
    leaderboard = fit_classifier(resamplers=["none", ("custom", SVMSMOTE(), space)]).leaderboard_
    assert set(leaderboard.resampler) == {"none", "custom"}
    assert leaderboard.f1.min() > 0.65


@pytest.mark.parametrize("pos_label", [{"pos_label": "bad"}, {}], ids=["own labels", "0 and 1"])
def test_custom_scorer_determines_threshold_and_score(pos_label):
    recall_weighted, precision_weighted = (
        fit_classifier(metric=metrics.make_scorer(metrics.fbeta_score, beta=b, **pos_label))
        for b in (4, 0.25)
    )
    assert (
        recall_weighted.summary_["threshold"]
        < 0.25
        < 0.5
        < precision_weighted.summary_["threshold"]
    )
    expected = metrics.fbeta_score(NEW.y, recall_weighted.predict(NEW), beta=4, pos_label="bad")
    assert recall_weighted.score(NEW, NEW.y) == pytest.approx(expected)
    assert (
        recall_weighted.summary_["estimate"]["low"]
        < expected
        < recall_weighted.summary_["estimate"]["high"]
    )


@pytest.mark.parametrize(
    ("name", "sklearn_name"), [("log_loss", "neg_log_loss"), ("brier", "neg_brier_score")]
)
def test_probability_metrics_match_scikit_learn(name, sklearn_name):
    builtin, scorer = (
        fit_classifier(y=Y == "bad", metric=metric) for metric in (name, sklearn_name)
    )
    assert builtin.score(NEW, NEW.y == "bad") == pytest.approx(scorer.score(NEW, NEW.y == "bad"))
    assert builtin.summary_["threshold"] == scorer.summary_["threshold"]


def test_scorer_supports_multiclass_and_regression():
    train, new = make_grades(), make_grades(seed=1)
    model = fit_classifier(train.drop(columns="y"), train.y, metric="accuracy")
    assert model.score(new, new.y) == np.mean(model.predict(new) == new.y) > 0.8
    train, new = make_losses(), make_losses(seed=1)
    model = AutoImbRegressor(**FAST_PARAMS, metric="r2").fit(train.drop(columns="y"), train.y)
    assert model.score(new, new.y) == pytest.approx(metrics.r2_score(new.y, model.predict(new)))


def test_splitter_indices_include_rows_without_target():
    y = Y.mask(Y.index < 100)
    with pytest.warns(UserWarning, match="no target"):
        fit_classifier(y=y, folds=PredefinedSplit(np.where(Y.index < 600, -1, 0)), out="run")
    assert list(pd.read_csv("run/oof.csv").row) == list(range(601, 901))


@pytest.mark.parametrize(
    "folds",
    [
        GroupKFold(3),
        TimeSeriesSplit(3),
        ShuffleSplit(4, test_size=0.3, random_state=0),
        [(range(600), range(600, 900))],
    ],
    ids=["groups", "forward", "overlapping", "indices"],
)
def test_custom_splits_end_in_refit(folds):
    model = fit_classifier(X.assign(shop=X.index % 30), folds=folds, group="shop")
    assert len(model.model_.ensemble.members[0].folds) == 1
    assert model.score(NEW, NEW.y) > 0.7


@pytest.mark.parametrize(
    ("params", "pattern"),
    [
        ({"models": [StandardScaler()]}, "no scikit-learn estimator"),
        ({"models": [PoissonRegressor()]}, "cannot learn a binary"),
        ({"models": [("m", LinearSVC(), {"c": IntDistribution(1, 2)})]}, "Did you mean 'C'"),
        ({"models": [("m", LinearSVC(), {"C": [1, 2]})]}, "Optuna distribution"),
        ({"models": [("linear", LinearSVC())]}, "is taken"),
        ({"models": ["no.such:Model"]}, "cannot be imported"),
        ({"resamplers": [StandardScaler()]}, "no imbalanced-learn sampler"),
        ({"metric": metrics.f1_score}, "make_scorer"),
        ({"folds": GroupKFold()}, "`group`"),
        ({"folds": [(range(600), range(500, 900))]}, "also trains on"),
        ({"folds": 2.5}, "a number or a scikit-learn splitter"),
        ({"class_weight": "even"}, "must be 'balanced'"),
    ],
)
def test_invalid_object_is_rejected_before_search(params, pattern):
    with pytest.raises(InputError, match=pattern):
        fit_classifier(**params)


def test_local_module_works_in_commands_and_is_pickled_by_value():
    Path("custom.py").write_text(USER_MODULE_SOURCE)
    flags = "fit data.csv --target y --out run --no-tracking --models custom:Shrunk "
    flags += "--metric custom:profit --resamplers custom:sampler "
    flags += "--folds sklearn.model_selection:KFold --trials"
    save_csv(TABLE)
    for extra_flags in (["2"], ["3", "--resume"]):
        subprocess.run([*AUTOIMB_COMMAND, *flags.split(), *extra_flags], check=True)
    Path("custom.py").unlink()
    summary = read_summary("run")
    assert summary["trials"] == 3
    assert summary["metric"] == "earned"
    assert summary["best"]["model"] == "Shrunk"
    assert np.mean(np.array(predict_standalone("run/model.pkl", NEW)) == NEW.y) > 0.85
    assert (
        json.loads(run_cli("evaluate", "run", save_csv(NEW), "--json").stdout)["earned"]["value"]
        > 0.5
    )
    run_cli("threshold", "run", "--prevalence", 0.05, "--out", "rethresholded")
    assert read_summary("rethresholded")["estimate"]["value"] < summary["estimate"]["value"]
    run_cli("report", "run")


def test_resume_rejects_changed_estimator_or_splits():
    fit_classifier(models=[LinearSVC()], folds=ShuffleSplit(2), out="run")
    with pytest.raises(InputError, match="same options"):
        fit_classifier(models=[LinearSVC(C=2)], folds=ShuffleSplit(2), out="run", resume=True)
    with pytest.raises(InputError, match="same data and splits"):
        fit_classifier(models=[LinearSVC()], folds=ShuffleSplit(2), out="run", resume=True)


def test_compare_accepts_custom_objects():
    flags = "--models sklearn.naive_bayes:GaussianNB --resamplers imblearn.over_sampling:SVMSMOTE"
    result = run_cli(
        "compare", save_csv(TABLE), "--target", "y", *flags.split(), "--folds", 2, "--no-tracking"
    )
    assert "GaussianNB" in result.stdout
    assert "SVMSMOTE" in result.stdout


@pytest.mark.parametrize("library", ["lightgbm", "catboost"])
def test_optional_library_is_opt_in_and_added_to_requirements(library, binary_run):
    run_fit_cli(TABLE, "--models", library, "--trials", 1, "--folds", 2, "--no-tracking")
    assert f"{library}==" in Path("run/requirements.txt").read_text()
    new = NEW.assign(home=NEW.home.replace("own", "boat"))
    assert np.mean(np.array(predict_standalone("run/model.pkl", new)) == NEW.y) > 0.88
    assert library not in pd.read_csv(binary_run / "leaderboard.csv").model.to_numpy()


def test_missing_extra_is_named_in_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    assert "[lightgbm] extra" in get_cli_error(
        "fit", save_csv(TABLE), "--target", "y", "--models", "lightgbm"
    )


def test_random_state_instance_and_sparse_input_are_accepted():
    model = AutoImbClassifier(**FAST_PARAMS, random_state=np.random.RandomState(0))
    columns = ["home", "late"]
    pipeline = make_pipeline(OneHotEncoder(), model).fit(X[columns], Y)
    assert pipeline.predict(X[columns]).shape == (900,)
    assert model.summary_["options"]["seed"] == np.random.RandomState(0).randint(2**31 - 1)


@pytest.mark.parametrize(
    ("run", "make_table"), [("binary_run", make_loans), ("regression_run", make_losses)]
)
def test_scikit_learn_can_inspect_the_pickle(run, make_table, request):
    model = pickle.loads((request.getfixturevalue(run) / "model.pkl").read_bytes())
    new = make_table(seed=1)
    rows = new.drop(columns="y")
    result = permutation_importance(model, rows, new.y, n_repeats=1, random_state=0)
    importances = dict(zip(rows, result.importances_mean, strict=True))
    assert importances["debt"] > 10 * abs(importances["late"])
    curve = partial_dependence(model, rows, ["debt"], grid_resolution=4)["average"][0]
    assert (np.diff(curve) > 0).all() == (make_table is make_losses)  # The second class is "good".


def test_description_distinguishes_long_pipelines():
    def make_long_pipeline(with_mean):
        steps = [StandardScaler() for _ in range(60)]
        steps[40] = StandardScaler(with_mean=with_mean)
        return make_pipeline(*steps, LinearSVC())

    assert repr(make_long_pipeline(True)) == repr(make_long_pipeline(False))
    assert describe_object(make_long_pipeline(True)) == describe_object(make_long_pipeline(True))
    assert describe_object(make_long_pipeline(True)) != describe_object(make_long_pipeline(False))


def test_cloudpickle_registration_is_preserved():
    serialize_object(make_loans)
    with pytest.raises(ValueError, match="not registered"):
        cloudpickle.unregister_pickle_by_value(support)
    cloudpickle.register_pickle_by_value(support)
    serialize_object(make_loans)
    cloudpickle.unregister_pickle_by_value(support)


def test_packages_include_those_of_base_classes():
    """LightGBM's estimators need scikit-learn, which LightGBM does not require."""
    import lightgbm

    estimator = lightgbm.LGBMRegressor(n_estimators=1, verbose=-1).fit(np.eye(4), np.arange(4))
    assert {"lightgbm", "sklearn"} <= set(serialize_object(estimator)[1])


@pytest.mark.parametrize(
    ("record", "is_installed"), [("vendor/__init__.py", True), ("x.pth", False)]
)
def test_package_installed_with_pip_target_is_pickled_by_reference(
    record, is_installed, tmp_path, monkeypatch
):
    """An editable installation has metadata too, but its RECORD does not list the source."""
    for name, text in {
        "vendor/__init__.py": "class Estimator: pass",
        "vendor-1.0.dist-info/METADATA": "Name: vendor\nVersion: 1.0\n",
        "vendor-1.0.dist-info/RECORD": f"{record},,\n",
    }.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    try:
        _, packages, python_version = serialize_object(import_module("vendor").Estimator())
    finally:
        del sys.modules["vendor"]
    assert ("vendor" in packages, python_version is None) == (is_installed, is_installed)
