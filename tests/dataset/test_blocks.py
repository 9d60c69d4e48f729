import pickle
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from support import make_dataset, make_payments, make_tickets


@pytest.fixture(scope="module")
def invoices():
    rng, table = np.random.default_rng(0), make_tickets()[["note", "y"]]
    due = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(99, size=len(table)), "D")
    paid = due + pd.to_timedelta(rng.integers(1, 30, len(table)), "D")
    plan, amount = rng.choice(["basic", "plus"], len(table)), rng.normal(size=len(table))
    return table.assign(due=due, plan=plan, paid=paid, amount=amount)


def get_names(data, indices):
    return [data.schema.feature_names[index] for index in indices]


def test_feature_names_align_with_the_matrix(invoices):
    data = make_dataset(invoices)
    matrix = pd.DataFrame(data.matrix, columns=data.schema.feature_names)
    np.testing.assert_array_equal(matrix["paid - due"], (invoices.paid - invoices.due).dt.days)
    np.testing.assert_array_equal(matrix["due: month"], invoices.due.dt.month - 1)
    np.testing.assert_array_equal(matrix["paid: weekday"], invoices.paid.dt.day_of_week)
    np.testing.assert_array_equal(data.get_values("amount"), invoices.amount)
    assert get_names(data, data.features.ngram_counts) == ["note: text"]
    assert list(data.features.ngram_counts) == [data.schema.blocks["note"].text_key_index]


def test_date_difference_is_derived_from_both_columns(invoices):
    schema = make_dataset(invoices).schema
    assert schema.compute_feature_mask(["due"])[-1]
    assert schema.compute_feature_mask(["paid"])[-1]
    assert schema.source_names[schema.source_indices[-1]] == "due"


def test_index_arrays_follow_the_flags(invoices):
    data = make_dataset(invoices, time="due", decreasing=("amount",))
    blocks = data.blocks
    assert get_names(data, blocks.categories) == ["plan"]
    assert get_names(data, blocks.times) == ["due: timestamp", "paid: timestamp"]
    assert get_names(data, blocks.trend) == ["due: month", "due: day of month"]
    assert get_names(data, blocks.decreasing) == ["amount"]
    assert not len(blocks.drop_constraints().decreasing)
    reduced = blocks.drop_features(np.r_[blocks.categories, blocks.texts])
    assert not reduced.level_counts.any()
    assert not len(reduced.texts)
    np.testing.assert_array_equal(reduced.numbers, blocks.numbers)


def test_history_features_are_sources_and_inherit_constraints():
    data = make_dataset(make_payments(), time="at", entity=("card",), increasing=("amount",))
    names = data.schema.history.feature_names
    assert "card" not in data.schema.blocks
    assert [data.schema.blocks[name].start for name in names] == list(data.blocks.history)
    derived = [name for name in names if name.startswith("amount against")]
    assert get_names(data, data.blocks.increasing) == ["amount", *derived]
    assert get_names(data, data.blocks.drift) == [name for name in names if name.startswith("at:")]


def test_schema_pickles_only_its_fields(invoices):
    schema = make_dataset(invoices).schema
    assert list(vars(pickle.loads(pickle.dumps(schema)))) == [f.name for f in fields(schema)]
