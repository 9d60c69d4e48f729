"""Columns of lists and objects, from their detection at fit to their parts at prediction."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import make_dataset, make_related_dataset

from autoimb import AutoImbClassifier
from autoimb.errors import InputError

ROW_COUNT = 300
CODES = [f"{'EIJKN'[index % 5]}{10 + index}.{index % 9}" for index in range(40)]


def make_table(**columns):
    rng = np.random.default_rng(0)
    labels = (rng.random(ROW_COUNT) < 0.2).astype(int)
    return pd.DataFrame({"x": rng.normal(size=ROW_COUNT), **columns, "y": labels})


def draw_lists(items, low=1, high=5):
    rng = np.random.default_rng(1)
    return [rng.choice(items, rng.integers(low, high), False).tolist() for _ in range(ROW_COUNT)]


def draw_vectors(length):
    return np.random.default_rng(2).normal(size=(ROW_COUNT, length)).round(4).tolist()


def draw_users():
    rng, users = np.random.default_rng(3), []
    for index, tags in enumerate(draw_lists(["red", "green", "blue"], 0, 3)):
        user = {"email": f"u{index}@example.org", "plan": str(rng.choice(["basic", "pro"]))}
        user |= {"geo": {"lat": round(rng.normal(), 3)}, "tags": tags}
        users.append(user | ({"seats": int(rng.integers(9))} if index % 3 else {}))
    return users


def assert_parsed_as_in_training(data, table, rows=slice(None)):
    parsed = data.schema.parse_table(table)
    np.testing.assert_array_equal(parsed.rows.matrix, data.matrix[rows])
    assert not parsed.unparsed


def join_items(separator, template="{}"):
    return lambda items: template.format(separator.join(map(str, items)))


VECTOR_FORMS = [list, tuple, np.array, json.dumps, lambda items: str(np.array(items))]
VECTOR_FORMS += [join_items(",", "{{{}}}"), join_items(", ", "({})"), *map(join_items, ",; ")]
VECTOR_FORMS += [lambda items: f"POINT ({items[1]} {items[0]})"]
CODE_FORMS = [list, set, np.array, json.dumps, repr, lambda items: str(np.array(items))]
CODE_FORMS += [join_items(",", "{{{}}}"), *map(join_items, [",", "; ", "|"])]


@pytest.mark.parametrize(
    ("lists", "forms", "part"),
    [
        (draw_vectors(2), VECTOR_FORMS, "cell[1]"),
        (draw_lists(CODES, 0), CODE_FORMS, "cell: E10.0"),
        (draw_lists(range(100, 380, 7), 2, 6), CODE_FORMS, "cell: 107"),
        (draw_users(), [dict, json.dumps, repr], "cell.tags: red"),
    ],
    ids=["vectors", "codes", "integer_codes", "objects"],
)
def test_all_forms_of_a_cell_give_the_same_features(lists, forms, part):
    tables = [make_table(cell=list(map(form, lists))) for form in forms]
    data = make_dataset(tables[0])
    assert part in data.schema.feature_names
    assert data.schema.required_inputs == ["x", "cell"]
    for table in tables:
        np.testing.assert_array_equal(make_dataset(table).matrix, data.matrix)
        assert_parsed_as_in_training(data, table)
        assert_parsed_as_in_training(data, table[4:5], slice(4, 5))
        assert_parsed_as_in_training(data, table.to_dict("records")[4], slice(4, 5))
    assert_parsed_as_in_training(data, pl.DataFrame(tables[0].to_dict("list")))
    assert_parsed_as_in_training(data, tables[0].to_dict("list"))


def test_objects_and_dotted_columns_are_interchangeable():
    nested = make_table(user=draw_users())
    flat = pd.json_normalize(nested.to_dict("records"))
    flat["user.tags"] = flat["user.tags"].map(json.dumps)
    for training, scored in (nested, flat), (flat, nested):
        data = make_dataset(training)
        assert {"user.plan", "user.geo.lat", "user.tags: red"} <= data.schema.blocks.keys()
        assert_parsed_as_in_training(data, scored)
        assert make_dataset(training, drop=("user",)).schema.source_names == ["x"]
        assert_parsed_as_in_training(data, nested.to_dict("records")[4], slice(4, 5))


def test_a_missing_source_is_reported_by_its_own_name():
    table = make_table(point=draw_vectors(2), **{"z.1": np.arange(ROW_COUNT) % 7})
    with pytest.raises(ValueError, match=r"missing: 'z.1', 'point'\.$"):
        make_dataset(table).schema.parse_table(table[["x"]].assign(z=1.5))


def test_malformed_cells_give_missing_parts_and_are_reported():
    data = make_dataset(make_table(point=draw_vectors(2)))
    cells = ["[1, 2", "[1, 2, 3]", '{"a": 1}', "word", "[" * 5000, None, "[]", "[1, null]"]
    parsed = data.schema.parse_table(pd.DataFrame({"x": 0.0, "point": cells}))
    assert parsed.unparsed["point"].tolist() == cells[:5]
    assert np.isnan(parsed.rows.matrix[:-1, 1:]).all()
    np.testing.assert_array_equal(parsed.rows.matrix[-1], [0, 1, np.nan])


def test_numeric_lists_of_varying_length_are_summarized():
    lists = [items[: index % 5] for index, items in enumerate(draw_vectors(4))]
    orders = [[{"price": price} for price in items] for items in lists]
    data = make_dataset(make_table(paid=lists, orders=orders))
    for name in "paid", "orders[].price":
        assert data.get_values(f"{name}: item count")[:5].tolist() == [0, 1, 2, 3, 4]
        assert data.get_values(f"{name}: mean")[3] == pytest.approx(np.mean(lists[3]))
        assert data.get_values(f"{name}: last")[3] == lists[3][-1]


def test_rare_codes_are_hashed_features_of_their_own():
    codes = [f"{letter}{number}.1" for letter in "ABCDEFGHIJKL" for number in range(50)]
    data = make_dataset(make_table(dx=list(map(",".join, draw_lists(codes, 2, 6)))))
    [vocabulary] = data.schema.vocabularies.values()
    assert data.schema.width < 20 and len(vocabulary.word_hashes) > 200
    assert vocabulary.tokenize_text("a1.1 b2.1") == ["a1.1", "b2.1"]


@pytest.mark.parametrize(
    ("name", "template"),
    [("seen", "ann{}@example.org"), ("seen", "usr{}"), ("members", "{}"), ("seen", "7700900{}")],
)
def test_identifiers_are_not_stored_readably(name, template):
    ids = [template.format(number) for number in range(4710, 4740)]
    lists = draw_lists(ids)
    objects = [{"scores": dict.fromkeys(items[:1], 2.5), "plan": len(items)} for items in lists]
    data = make_dataset(make_table(**{name: lists}, by_key=objects))
    assert {f"{name}: codes", "by_key.plan"} <= data.schema.blocks.keys()
    stored = pickle.dumps(data.schema) + repr(data.decisions).encode()
    assert not [id_ for id_ in ids if id_.encode() in stored]


def test_options_name_a_part_or_the_whole_column():
    times = pd.date_range("2024-01-01", periods=ROW_COUNT).astype(str)
    users = [user | {"at": time} for user, time in zip(draw_users(), times, strict=True)]
    table = make_table(user=users, point=draw_vectors(2))
    data = make_dataset(
        table,
        time="user.at",
        drop=("user.tags",),
        types={"user.seats": "category"},
        increasing=("point",),
    )
    assert data.time_column == "user.at"
    assert data.monotone == {"point[0]": 1, "point[1]": 1}
    assert data.decisions["user.seats"].type == "category"
    assert data.dropped_columns.keys() == {"user.tags", "user.email"}
    data = make_dataset(table, drop=("user", "point"), keep=("user.plan",))
    assert data.schema.source_names == ["x", "user.plan"]
    assert_parsed_as_in_training(data, table.to_dict("records")[4], slice(4, 5))


def test_a_declared_type_prevents_or_forces_the_expansion():
    table = make_table(tags=list(map(" ".join, draw_lists(CODES))), dx=draw_lists(CODES))
    data = make_dataset(table, types={"tags": "codes", "dx": "text"})
    assert {"tags: E10.0", "dx"} <= data.schema.blocks.keys()
    assert_parsed_as_in_training(data, table)
    with pytest.raises(InputError, match="'tags'"):
        make_dataset(table, types={"tags": "object"})


@pytest.mark.filterwarnings("ignore:Left out")
def test_a_pickled_model_explains_its_parts_without_autoimb(tmp_path):
    table = make_table(user=draw_users(), point=draw_vectors(2), dx=draw_lists(CODES))
    table["y"] = [int(point[1] + x / 2 > 1) for point, x in zip(table.point, table.x, strict=True)]
    X = table.drop(columns="y")
    model = AutoImbClassifier(trials=1, models=["linear"], n_jobs=1).fit(X, table.y).model_
    record = X.to_dict("records")[int(model.predict_proba(X)[:, 1].argmax())]
    (tmp_path / "input.pkl").write_bytes(pickle.dumps((model, record)))
    script = (
        "import pickle, sys; sys.modules['autoimb'] = None; "
        "model, record = pickle.load(open('input.pkl', 'rb')); "
        "print(model.reasons(record, 1).iloc[0, 0])"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output.startswith(f"point[1] = {record['point'][1]} (+")


def test_a_part_that_leaks_is_left_out_alone():
    table = make_table()
    table["event"] = [{"closed": y, "size": x} for y, x in zip(table.y, table.x**2, strict=True)]
    data = make_dataset(table)
    assert list(data.decisions) == ["x", "event", "event.closed", "event.size"]
    assert list(data.dropped_columns) == ["event.closed"]


def test_a_lookup_is_joined_by_a_part_and_expanded():
    shops = pd.DataFrame({"shop_id": [f"s{i}" for i in range(30)], "at": draw_vectors(2)[:30]})
    table = make_table(order=[{"shop_id": f"s{index % 30}"} for index in range(ROW_COUNT)])
    data = make_related_dataset(table, {"shops": shops})
    assert "shops.at[1]" in data.schema.blocks
    assert set(data.schema.required_inputs) == {"x", "order"}
    related = data.schema.prepare_related({"shops": shops})
    assert_parsed_as_in_training(data, data.schema.join_lookups(table, related))
