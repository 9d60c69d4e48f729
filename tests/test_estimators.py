import logging
import multiprocessing
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.metrics import f1_score, root_mean_squared_error
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import make_loans, make_losses, run_fit_cli, run_predict_cli

from autoimb import AutoImbClassifier, AutoImbRegressor, InputError

FAST_PARAMS = {"trials": 1, "models": "linear", "n_jobs": 1, "folds": 2}
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": "repeated rows fall into other folds",
    "check_sample_weight_equivalence_on_sparse_data": "repeated rows fall into other folds",
    "check_class_weight_classifiers": "calibration undoes what class weights do to the scores",
    "check_classifiers_train": "predict follows a tuned threshold, not the largest probability",
}


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [AutoImbClassifier(**FAST_PARAMS), AutoImbRegressor(**FAST_PARAMS)],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


def test_estimator_matches_cli():
    table, new = make_loans(), make_loans(seed=1)
    model = AutoImbClassifier(trials=4).fit(table.drop(columns="y"), table.y)
    assert list(Path().iterdir()) == []
    assert model.summary_["estimate"] == pytest.approx(
        run_fit_cli(table, "--trials", 4, "--no-tracking")["estimate"]
    )
    assert list(pickle.loads(pickle.dumps(model)).predict(new)) == list(
        run_predict_cli("run", new).prediction
    )


@pytest.mark.parametrize(
    ("estimator_class", "table"),
    [(AutoImbClassifier, make_loans()), (AutoImbRegressor, make_losses())],
)
def test_cross_validation_of_pipeline(estimator_class, table):
    pipeline = make_pipeline(FunctionTransformer(), clone(estimator_class(trials=2)))
    assert cross_val_score(pipeline, table.drop(columns="y"), table.y, cv=2).min() > 0.5


def test_labels_and_classes_keep_their_type():
    table = make_loans()
    y = pd.Series(np.where(table.y == "bad", -1, 1), dtype=np.int8)
    model = AutoImbClassifier(**FAST_PARAMS).fit(table.drop(columns="y"), y)
    assert model.predict(table).dtype == np.int8
    assert list(model.classes_) == [-1, 1]
    assert model.predict_proba(table)[y == -1, 0].mean() > 0.5


def test_out_writes_run_directory_and_never_overwrites():
    table = make_loans()
    model = AutoImbClassifier(**FAST_PARAMS, out="run").fit(table.drop(columns="y"), table.y)
    assert list(run_predict_cli("run", table).prediction) == list(model.predict(table))
    with pytest.raises(InputError, match="already exists"):
        model.fit(table.drop(columns="y"), table.y)


def fit_classifier():
    table = make_loans()
    AutoImbClassifier(**FAST_PARAMS).fit(table.drop(columns="y"), table.y)


def test_fit_in_daemon_process():
    process = multiprocessing.get_context("fork").Process(target=fit_classifier, daemon=True)
    process.start()
    process.join(120)
    assert process.exitcode == 0


def test_parameters_accept_numpy_scalars():
    table, numbers = make_loans(), {"trials": np.int64(1), "random_state": np.int64(3)}
    model = AutoImbClassifier(**FAST_PARAMS | numbers, out="run").fit(
        table.drop(columns="y"), table.y
    )
    assert model.summary_["options"]["seed"] == 3


def test_weight_column_with_sample_weight_is_rejected():
    table = make_loans()
    with pytest.raises(InputError, match="not both"):
        AutoImbClassifier(weight="debt").fit(table.drop(columns="y"), table.y, table.income)


def test_score_uses_model_metric():
    table, new = make_loans(), make_loans(seed=1)
    model = AutoImbClassifier(**FAST_PARAMS).fit(table.drop(columns="y"), table.y)
    f1 = f1_score(new.y, model.predict(new), pos_label="bad", sample_weight=new.debt)
    assert model.score(new, new.y, new.debt) == pytest.approx(f1)
    table, new = make_losses(), make_losses(seed=1)
    model = AutoImbRegressor(**FAST_PARAMS, metric="rmse").fit(table.drop(columns="y"), table.y)
    assert model.score(new, new.y) == pytest.approx(
        -root_mean_squared_error(new.y, model.predict(new))
    )


def test_automatically_dropped_columns_are_warned_about():
    table = make_loans().assign(row=range(600), **{f"c{number}": 1 for number in range(12)})
    with pytest.warns(UserWarning) as caught:
        AutoImbClassifier(**FAST_PARAMS, drop="late").fit(table.drop(columns="y"), table.y)
    text = " ".join(str(warning.message) for warning in caught)
    assert "'row'" in text
    assert "'c11'" in text
    assert "'late'" not in text


def test_integer_columns_match_by_name_and_arrays_by_position():
    table = make_loans()
    X = table[["income", "debt", "late"]].set_axis([2, 0, 1], axis=1)
    model = AutoImbClassifier(**FAST_PARAMS, types={1: "category"}).fit(X, table.y)
    expected = model.predict_proba(X)
    for scorer in (model, model.model_):
        for rows in (X[[0, 1, 2]], X.to_numpy()):
            np.testing.assert_allclose(scorer.predict_proba(rows), expected)


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({"n_jobs": 0}, "`n_jobs` must be at least 1."),
        ({"random_state": -1}, "`random_state` must be an integer from 0 to 2147483647."),
        ({"entity": "home"}, "`time` must be set to the time column to use `entity`."),
        (
            {"min_precision": 0.9, "min_recall": 0.9},
            "Set `min_precision` or `min_recall`, not both.",
        ),
    ],
)
def test_errors_name_python_parameters(params, expected):
    table = make_loans()
    with pytest.raises(InputError) as caught:
        AutoImbClassifier(**params).fit(table.drop(columns="y"), table.y)
    assert str(caught.value) == expected


def test_fit_logs_progress_without_configuring_logging(caplog):
    table, logger = make_loans(), logging.getLogger("autoimb")
    models = ["linear", DummyClassifier(strategy="constant", constant=7)]  # 7 is no class.
    root_handlers = list(logging.getLogger().handlers)
    with caplog.at_level(logging.DEBUG, "autoimb"):
        search = AutoImbClassifier(**FAST_PARAMS | {"models": models, "trials": 8})
        search.fit(table.drop(columns="y"), table.y)
    records = [record for record in caplog.records if record.name.startswith("autoimb")]
    info, debug = (
        [record.getMessage() for record in records if record.levelno == level]
        for level in (logging.INFO, logging.DEBUG)
    )
    first_tokens = [message.split()[0] for message in info]
    assert first_tokens == ["Searching", *["Trial"] * 8, "The", "Refitting", "Exporting"]
    assert len(debug) == search.summary_["search"]["failed"] > 0
    assert "constant" in debug[0]
    assert [type(handler) for handler in logger.handlers] == [logging.NullHandler]
    assert logger.level == logging.NOTSET
    assert logging.getLogger().handlers == root_handlers
