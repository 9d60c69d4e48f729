import numpy as np
import pytest
from support import make_dataset, make_tickets

from autoimb.dataset.blocks import FeatureBlocks, FeatureFlag
from autoimb.features.encoder import FeatureOptions, FoldEncoder
from autoimb.runtime.features.encoder import INPUT_KINDS
from autoimb.runtime.features.matrix import FeatureMatrix
from autoimb.runtime.schema import Feature


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fit_encoder(matrix, y, levels=0, groups=None, **options):
    kind, flag = ("category", FeatureFlag.CATEGORY) if levels else ("number", FeatureFlag.NUMBER)
    blocks = FeatureBlocks([(Feature("x", "x", kind, levels), flag)] * matrix.shape[1])
    groups = np.arange(len(y)) if groups is None else groups
    fold = FoldEncoder("", FeatureMatrix(matrix.astype(float)), blocks, y, y.max() + 1, groups)
    return fold.fit(FeatureOptions(**options))


def make_fold_encoder(table):
    data = make_dataset(table)
    groups = np.arange(len(table))
    return data, FoldEncoder("", data.features, data.blocks, data.target.y, 2, groups)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_high_cardinality_encodings_do_not_leak_the_target(rng, n_classes):
    codes, y = rng.integers([900, 40, 35], size=(4000, 3)), rng.integers(n_classes, size=4000)
    encoder, rows = fit_encoder(codes, y, levels=900, level_pairs=True)
    X = encoder.build_model_input("trees", rows)
    assert X.shape[1] >= 13
    assert np.abs(np.corrcoef(X.T, y == 0)[-1, :-1]).max() < 0.08


def test_text_score_does_not_leak_the_target(rng):
    data, fold = make_fold_encoder(make_tickets()[["note"]].assign(y=rng.random(1500) < 0.3))
    scores = fold.fit(FeatureOptions())[1].scores
    assert abs(np.corrcoef(scores[:, 0], data.target.y)[0, 1]) < 0.1


def test_level_within_one_group_is_encoded_as_unseen(rng):
    codes = rng.integers(100, size=(1000, 1))
    encoder, rows = fit_encoder(codes, codes[:, 0] % 2, levels=101, groups=codes[:, 0])
    unseen = encoder.transform(FeatureMatrix(np.array([[100.0]]))).categories
    for encoded in rows.categories, unseen:
        assert not encoded.target_encodings.any()
        assert not encoded.statistics.any()


def test_each_class_has_a_target_encoding(rng):
    codes = rng.integers(60, size=(3000, 1))
    y = codes[:, 0] % 6
    by_class = fit_encoder(codes, y, levels=60)[1].categories.statistics[:, 1:]
    assert len(set(zip(by_class.argmax(axis=1), y, strict=True))) == 6


def test_level_pairs_capture_an_interaction(rng):
    codes = rng.integers(40, size=(12_000, 2))
    y = (codes.sum(axis=1) % 5 == 0).astype(int)
    assert np.corrcoef(fit_encoder(codes, y, levels=40)[1].scores[:, 0], y)[0, 1] > 0.85


@pytest.mark.parametrize("kind", INPUT_KINDS)
def test_new_rows_have_the_training_width(kind):
    data, fold = make_fold_encoder(make_tickets())
    encoder, train = fold.fit(FeatureOptions(pairs=True, level_pairs=True))
    table = make_tickets(2, seed=1).assign(note=[None, "zzz"], area=[7, None])
    new = data.schema.transform_table(table).rows
    width = encoder.build_model_input(kind, train).shape[1]
    assert encoder.build_model_input(kind, encoder.transform(new)).shape == (2, width)


def test_numeric_code_is_a_category_only_on_request():
    data, fold = make_fold_encoder(make_tickets())
    index = data.schema.blocks["area"].start
    both, numeric = (fold.fit(FeatureOptions(codes=codes))[0] for codes in (True, False))
    assert set(both.categories.columns) - set(numeric.categories.columns) == {index}
    assert index in both.numbers.columns
    assert both.text is numeric.text


def test_scaling_is_robust_to_outliers(rng):
    numbers = np.append(rng.normal(size=480), [1e30, 999999999] * 10)[:, None]
    encoder, rows = fit_encoder(numbers, np.arange(500) % 2)
    scaled = encoder.build_model_input("scaled", rows)
    assert np.abs(scaled).max() <= 3.001
    assert scaled[:480].std() > 0.1


@pytest.mark.parametrize("signal", ["sum", "missingness", "both tails", "product"])
def test_selection_keeps_the_predictive_columns(rng, signal):
    numbers = rng.normal(size=(800, 1000))
    first, second = numbers[:, 5].copy(), numbers[:, 900].copy()
    y = {
        "sum": first + second > 1,
        "missingness": (first > 1.5) | (second > 1.5),
        "both tails": (np.abs(first) > 1.7) | (np.abs(second) > 1.7),
        "product": first * second > 0.5,
    }[signal].astype(int)
    if signal == "missingness":
        numbers[:, [5, 900]] = np.where(numbers[:, [5, 900]] > 1.5, np.nan, numbers[:, :2])
    selected = fit_encoder(numbers, y, select=True)[0].numbers.columns
    assert {5, 900} <= set(selected)
    assert len(selected) < 60
    assert len(fit_encoder(numbers, y)[0].numbers.columns) == 1000


def test_predictive_ratio_is_selected(rng):
    numbers = rng.lognormal(size=(1500, 5))
    y = (numbers[:, 1] / numbers[:, 3] > 4).astype(int)
    # Their difference may rank first, through the trees whose column sample lacks the ratio.
    assert [1, 1, 3] in fit_encoder(numbers, y, pairs=True)[0].numbers.pairs[:2].tolist()


def test_top_numbers_keeps_the_columns_that_a_booster_uses(rng):
    matrix = rng.normal(size=(3000, 60))
    y = (np.abs(matrix[:, 7]) + matrix[:, 30] * (matrix[:, 55] > 0) > 2).astype(int)
    matrix[::9, 3], matrix[5, 4] = np.nan, 1e30
    encoder, features = fit_encoder(matrix, y, top_numbers=3)
    assert encoder.numbers.columns.tolist() == [7, 30, 55]
    assert features.numbers.shape == (3000, 3)
