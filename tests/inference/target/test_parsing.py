import numpy as np
import pandas as pd
import pytest

from autoimb.errors import InputError
from autoimb.inference.column_selection import make_feature_covariates
from autoimb.inference.target.parsing import parse_target
from autoimb.io.table import Table
from autoimb.options import Options

rng = np.random.default_rng(0)


def parse_labels(values, name="y", feature=None, from_file=True, **options):
    column = pd.Series(values, name=name)
    features = pd.DataFrame({"x": np.arange(len(column)) % 2 if feature is None else feature})
    from_text = from_file and pd.api.types.infer_dtype(column) == "string"
    table = Table(features, from_file=from_file, from_text=from_text)
    return parse_target(
        column, table, Options(**options), make_feature_covariates(table, Options())
    )


@pytest.mark.parametrize(
    ("values", "task"),
    [
        (rng.choice([1, 2], 500), "binary"),
        (rng.choice([0, 1, 2, 3], 500, p=[0.8, 0.1, 0.06, 0.04]), "multiclass"),
        (rng.choice([200, 301, 404, 500], 500), "multiclass"),
        (rng.integers(0, 26, 2000), "multiclass"),
        (rng.poisson(0.7, 1000), "regression"),
        (rng.poisson(9, 1000), "regression"),
        (rng.integers(18, 45, 2000), "regression"),
        (rng.choice([0, 250, 500, 1000, 5000], 900, p=[0.9, 0.04, 0.03, 0.02, 0.01]), "regression"),
        ((3 * rng.lognormal(0, 0.9, 3000)).clip(0, 20).round(), "regression"),
        ([f"{mass:.1f} kg" for mass in rng.normal(70, 9, 300)], "regression"),
        ([f"${amount:,.2f}" for amount in rng.lognormal(7, 1, 300)], "regression"),
    ],
)
def test_task_is_inferred_from_the_values(values, task):
    assert parse_labels(values)[0].task == task


def test_declared_task_overrides_inference():
    assert parse_labels(rng.choice([1, 2, 3], 100), task="regression")[0].task == "regression"


def test_label_variants_merge_into_the_most_frequent():
    target, rows, diagnostics = parse_labels(["No"] * 20 + ["Yes"] * 5 + [" yes", "NO", "", "N/A"])
    assert target.class_names == ["No", "Yes"]
    assert (len(rows), target.y.sum()) == (27, 6)
    assert "' yes' is read as 'Yes' (and 1 more)" in diagnostics[0].format()
    assert [(item.code, item.values) for item in diagnostics[1:]] == [("unlabeled_rows", (2,))]


@pytest.mark.parametrize(
    "labels",
    [
        ["AA", "Aa", "aa", "B"],
        ["1.1", "1.2", "1.10", "2.1"],
        ["EU", "NA", "AS", "SA"],
        ["EMEA", "NA", "APAC", "EMEA"],
        ["Europe", "NA", "Asia", "Africa"],
    ],
)
def test_variants_stay_distinct_if_the_features_differ(labels):
    classes = rng.integers(4, size=400)
    target = parse_labels(np.array(labels)[classes].tolist(), feature=rng.normal(2 * classes))[0]
    assert sorted(target.class_names) == sorted(set(labels))
    assert sorted(map(str, target.labels.values)) == sorted(set(labels))


def test_na_beside_two_classes_is_missing_unless_declared():
    classes = rng.integers(3, size=300)
    labels = np.array(["yes", "no", "NA"])[classes].tolist()
    target, _, diagnostics = parse_labels(labels, feature=rng.normal(2 * classes))
    assert target.task == "binary"
    assert "types={'y': 'category'}" in str(diagnostics[0])
    assert len(parse_labels(labels, types={"y": "category"})[0].class_names) == 3


def test_in_memory_labels_are_never_merged():
    labels = ["a", "A", " a", "NA"]
    assert sorted(parse_labels(labels * 5, from_file=False)[0].class_names) == sorted(labels)


@pytest.mark.parametrize("name", ["glucose_level", "battery_level", "type_2_reading"])
def test_name_does_not_turn_measurements_into_classes(name):
    assert parse_labels(rng.normal(110, 6, 600).round(), name)[0].task == "regression"


AMOUNTS = rng.lognormal(8, 0.7, 500).round()


@pytest.mark.parametrize("sentinel", [999_999_999, -999, 9_999_999.99, 2**31 - 1])
def test_isolated_sentinel_is_missing(sentinel):
    target, rows, diagnostics = parse_labels([sentinel, *AMOUNTS])
    assert (rows[0], target.sentinels) == (1, [sentinel])
    assert "keep=['y']" in str(diagnostics[1])
    assert parse_labels([sentinel, *AMOUNTS], keep=("y",))[0].y[0] == sentinel


@pytest.mark.parametrize(("outlier", "is_reported"), [(9999, False), (73_412_550, True)])
def test_real_outlier_is_kept(outlier, is_reported):
    target, _, diagnostics = parse_labels([outlier, *AMOUNTS])
    assert target.y[0] == outlier
    assert bool(diagnostics) == is_reported


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["-1", "1"], [-1, 1]),
        (["FALSE", "TRUE"], [False, True]),
        (["01", "02"], ["01", "02"]),
        (["None", "Some"],) * 2,
    ],
)
def test_labels_keep_their_type_and_raw_value(texts, values):
    labels = parse_labels(texts * 10)[0].labels
    assert labels.names == texts
    assert [(v, type(v)) for v in labels.values.tolist()] == [(v, type(v)) for v in values]


def test_minority_class_is_positive_by_default():
    labels = ["a"] * 5 + ["b"] * 20
    assert parse_labels(labels)[0].class_names[1] == "a"
    assert parse_labels(labels, positive="B")[0].class_names[1] == "b"


def test_small_class_is_reported_and_keeps_its_label():
    target, _, diagnostics = parse_labels(["0"] * 40 + ["1"] * 9 + ["10"])
    assert (target.task, target.labels.names) == ("binary", ["0", "1", "10"])
    assert "'10'" in diagnostics[0].format()


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (["a"] * 30, "one class"),
        (["a"] * 30 + ["b"], "at least 3"),
        ([f"c{number}" for number in range(600)] * 3, "limit is 500"),
        ([*map(str, rng.normal(size=90)), "lots"], "row 90 holds 'lots'"),
    ],
)
def test_invalid_target_is_rejected(values, cause):
    with pytest.raises(InputError, match=cause):
        parse_labels(values)


@pytest.mark.parametrize(
    ("center", "spread", "sentinel"), [(5, 1, 99), (0, 150, -999), (500, 30, -1)]
)
def test_repeated_sentinel_beyond_a_gap_is_missing(center, spread, sentinel):
    assert len(parse_labels([sentinel] * 10 + list(rng.normal(center, spread, 500)))[1]) == 500
