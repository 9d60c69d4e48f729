import numpy as np
import pytest
from support import make_dataset, make_payments, make_tickets

from autoimb.features.encoder import FeatureOptions, FoldEncoder
from autoimb.features.names import describe_model_input
from autoimb.runtime.features.encoder import INPUT_KINDS


def make_mixed_table(class_count):
    rng, table = np.random.default_rng(0), make_tickets()
    debt, income = rng.lognormal(size=(2, len(table)))
    return table.assign(
        debt=np.where(rng.random(len(table)) < 0.1, np.nan, debt),
        income=income,
        plan=rng.choice(["basic", "plus"], len(table)),
        color=np.char.add("shade ", rng.integers(40, size=len(table)).astype(str)),
        y=np.digitize(debt / income * rng.lognormal(size=len(table)), [3, 8][: class_count - 1]),
    )


def fit_encoder(data, **options):
    y = data.target.y
    fold = FoldEncoder("", data.features, data.blocks, y, y.max() + 1, np.arange(len(y)))
    return fold.fit(FeatureOptions(**options))


DATASETS = {
    "binary": lambda: make_dataset(make_mixed_table(2)),
    "multiclass": lambda: make_dataset(make_mixed_table(3)),
    "numbers": lambda: make_dataset(make_mixed_table(2)[["debt", "income", "y"]]),
    "categories": lambda: make_dataset(make_mixed_table(2)[["plan", "color", "y"]]),
    "history": lambda: make_dataset(make_payments(10), time="at", entity=("card",)),
}


@pytest.mark.parametrize("dataset", DATASETS)
@pytest.mark.parametrize("pairs", [False, True])
def test_every_model_input_column_has_a_unique_name_and_a_source(dataset, pairs):
    data = DATASETS[dataset]()
    encoder, rows = fit_encoder(data, pairs=pairs, level_pairs=pairs)
    for kind in INPUT_KINDS:
        features = describe_model_input(data.schema, encoder, kind)
        assert len(features) == encoder.build_model_input(kind, rows).shape[1], kind
        assert len({feature.name for feature in features}) == len(features), kind
        assert {name for feature in features for name in feature.sources} <= set(data.schema.blocks)


@pytest.mark.parametrize("kind", ["scaled", "splines", "bins", "sparse"])
def test_names_align_with_the_columns(kind):
    table = make_mixed_table(2)
    data = make_dataset(table)
    encoder, rows = fit_encoder(data, pairs=True, level_pairs=True)
    sources = dict(describe_model_input(data.schema, encoder, kind))
    X = encoder.build_model_input(kind, rows)
    columns = dict(zip(sources, (X.toarray() if kind == "sparse" else X).T, strict=True))
    np.testing.assert_array_equal(columns["debt: missing"] > 0, table.debt.isna())
    np.testing.assert_array_equal(columns["plan = 'plus'"] > 0, table.plan == "plus")
    assert sources["debt / income"] == ("debt", "income")
    assert sources["note: word count"] == ("note",)
