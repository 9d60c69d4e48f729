import numpy as np
import pandas as pd
import pytest
from support import make_churn_rows, make_related_dataset, make_shop

from autoimb.errors import InputError

TABLES = make_shop(300)
ROWS = make_churn_rows(TABLES["orders"])
ORDERS, CUSTOMERS = TABLES["orders"], TABLES["customers"]
TIMED = {"time": "cutoff", "label_delay": "30d"}


def get_joins(data):
    fields = "kind", "key", "parent", "parent_key", "time"
    return {name: tuple(map(table.get, fields)) for name, table in data.related_tables.items()}


def get_error(rows, tables, **options):
    with pytest.raises(InputError) as raised:
        make_related_dataset(rows, tables, **options)
    return raised.value.diagnostic


def get_feature(data, name):
    return data.matrix[:, data.schema.feature_names.index(name)]


def test_keys_times_and_kinds_are_inferred():
    data = make_related_dataset(ROWS, TABLES, **TIMED)
    assert get_joins(data) == {
        "orders": ("child", "customer_id", None, "customer_id", "ordered_at"),
        "tickets": ("child", "customer_id", None, "customer_id", "opened_at"),
        "customers": ("lookup", "customer_id", None, "customer_id", None),
    }
    assert {"customers.plan", "customers.signed_up"} <= set(data.schema.blocks)
    assert "customer_id" not in data.schema.blocks
    assert data.schema.required_inputs == ["cutoff", "customer_id"]
    assert "tickets: count with topic = refund, last 30 days" in data.schema.blocks
    assert 'tickets: count with "cancel" in message, last 30 days' in data.schema.blocks


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.rename(columns={"customer_id": "Customer ID"}),
        lambda t: t.rename(columns={"customer_id": "buyer"}),
        lambda t: t.assign(customer_id=t.customer_id.str.lower() + " "),
        lambda t: t.assign(ordered_at=t.ordered_at.dt.strftime("%d/%m/%Y %H:%M:%S")),
        lambda t: t.assign(ordered_at=t.ordered_at.dt.as_unit("s").astype(int)),
        lambda t: t.assign(shipped=t.ordered_at + pd.Timedelta(days=2)).iloc[:, ::-1],
        lambda t: t.merge(CUSTOMERS[["customer_id", "signed_up"]]),
        lambda t: t.assign(launch=t.ordered_at.min() - pd.to_timedelta(t.index % 900, "D")),
        lambda t: t.assign(mileage_at_service=20_000 + t.index % 9000),
        lambda t: t.assign(created=t.ordered_at.dt.as_unit("ms").astype(int)).drop(
            columns="ordered_at"
        ),
        lambda t: t.rename(columns={"ordered_at": "gebucht_am"}),
        lambda t: t.assign(id=range(len(t))).sample(frac=1, random_state=0),
    ],
)
def test_a_table_as_users_have_it_gives_the_same_features(change):
    expected, actual = (
        make_related_dataset(ROWS, {"orders": table}, **TIMED) for table in (ORDERS, change(ORDERS))
    )
    name = "orders: sum of amount, last 30 days"
    np.testing.assert_allclose(get_feature(actual, name), get_feature(expected, name), atol=0.01)


def test_keys_of_different_types_match():
    rows = ROWS.assign(customer_id=ROWS.customer_id.str[1:].astype(int))
    customers = CUSTOMERS.rename(columns={"customer_id": "id"}).assign(id=lambda t: t.id.str[1:])
    orders = ORDERS.assign(customer_id=ORDERS.customer_id.str[1:].astype(float))
    data = make_related_dataset(rows, {"customers": customers, "orders": orders}, **TIMED)
    assert [table["match_share"] for table in data.related_tables.values()] == [1, 1]


@pytest.mark.parametrize("has_customer", [False, True])
def test_items_take_the_key_and_time_of_their_order_and_the_price_of_their_product(has_customer):
    orders = ORDERS.assign(order_id=range(len(ORDERS)))
    items = orders[["order_id", *["customer_id"] * has_customer]].loc[orders.index.repeat(2)]
    items["product_id"] = np.arange(len(items)) % 7
    products = pd.DataFrame({"id": range(7), "price": [1, 2, 3, 5, 8, 13, 21]})
    data = make_related_dataset(
        ROWS, {"products": products, "items": items, "orders": orders}, **TIMED
    )
    assert get_joins(data)["items"] == ("child", "order_id", "orders", "order_id", None)
    assert get_joins(data)["products"] == ("lookup", "id", "items", "product_id", None)
    lines = (
        items[["order_id", "product_id"]]
        .merge(orders)
        .merge(products, left_on="product_id", right_on="id")
    )
    row = ROWS.iloc[-1]
    ages = row.cutoff - lines.ordered_at[lines.customer_id == row.customer_id]
    expected = lines.price[ages.index[ages.between(pd.Timedelta(0), pd.Timedelta(days=30))]].sum()
    assert get_feature(data, "items: sum of products.price, last 30 days")[-1] == expected > 0


def test_a_link_table_takes_the_time_of_its_lookup():
    orders = ORDERS.assign(order_id=range(len(ORDERS)))
    tables = {
        "links": orders[["customer_id", "order_id"]],
        "orders": orders.drop(columns="customer_id"),
    }
    linked, direct = (make_related_dataset(ROWS, t, **TIMED) for t in (tables, {"orders": ORDERS}))
    np.testing.assert_array_equal(
        get_feature(linked, "links: count, last 30 days"),
        get_feature(direct, "orders: count, last 30 days"),
    )


def test_a_composite_key_and_a_lookup_of_a_lookup():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"store_id": rng.integers(9, size=400), "sku": rng.integers(8, size=400)})
    stock = rows.drop_duplicates().assign(units=lambda t: 10 * t.store_id + t.sku)
    stock["supplier_id"] = stock.units % 3
    suppliers = pd.DataFrame({"supplier_id": range(3), "days": [4, 7, 9]})
    data = make_related_dataset(
        rows.assign(y=rng.random(400) < 0.2), {"stock": stock, "suppliers": suppliers}
    )
    units = 10 * rows.store_id + rows.sku
    np.testing.assert_array_equal(data.get_values("stock.units"), units)
    np.testing.assert_array_equal(data.get_values("suppliers.days"), suppliers.days[units % 3])


def test_a_closing_date_in_a_lookup_is_left_out_unless_it_is_kept():
    last_orders = ORDERS.groupby("customer_id").ordered_at.max()
    tables = {"customers": CUSTOMERS.assign(last_order=CUSTOMERS.customer_id.map(last_orders))}
    data = make_related_dataset(ROWS, tables, **TIMED)
    assert "after the row's 'cutoff'" in data.dropped_columns["customers.last_order"]
    assert "last_order" not in data.schema.related.joins[0].required_columns
    kept = make_related_dataset(ROWS, tables, keep=("customers.last_order",), **TIMED)
    assert "customers.last_order" in kept.schema.blocks


def test_one_later_event_for_each_key_is_not_a_lookup():
    churned = ROWS[ROWS.y == 1].drop_duplicates("customer_id", keep="last")
    closures = churned[["customer_id"]].assign(at=churned.cutoff + pd.Timedelta(days=3), fee=9)
    data = make_related_dataset(ROWS, {"closures": closures, "orders": ORDERS}, **TIMED)
    assert get_joins(data)["closures"] == ("child", "customer_id", None, "customer_id", "at")


def test_a_child_that_exists_for_one_outcome_only_is_a_leak():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"loan_id": range(500), "x": rng.random(500), "y": rng.random(500) < 0.2})
    letters = rows.loc[rows.index[rows.y].repeat(3), ["loan_id"]].assign(
        fee=lambda t: rng.random(len(t))
    )
    data = make_related_dataset(rows, {"letters": letters})
    assert "a leak" in data.dropped_columns["letters: count"]
    assert data.schema.feature_names == ["x"]


def test_copies_in_a_lookup_count_once_and_conflicts_make_it_a_child():
    customers = CUSTOMERS[["customer_id", "plan"]]
    copies, conflicts = (
        pd.concat([customers, t]) for t in (customers[:9], customers[:9].assign(plan="x"))
    )
    for table, kind in (copies, "lookup"), (conflicts, "child"):
        data = make_related_dataset(ROWS, {"customers": table}, **TIMED)
        assert (data.related_tables["customers"]["kind"], len(data.matrix)) == (kind, len(ROWS))


def test_options_name_a_childs_columns():
    orders = ORDERS.assign(store=np.arange(len(ORDERS)) % 20)
    options = {"drop": ("orders.amount",), "types": {"orders.store": "category"}}
    names = " ".join(
        make_related_dataset(ROWS, {"orders": orders}, **options, **TIMED).schema.blocks
    )
    assert "store = 3" in names
    assert "amount" not in names


def test_levels_that_may_identify_people_are_not_stored():
    agents = np.resize(["Ann Lee", "Bo Chen", "Cy Diaz"], len(ORDERS))
    data = make_related_dataset(ROWS, {"orders": ORDERS.assign(agent=agents)}, **TIMED)
    assert "ann lee" not in repr(data.schema.related).lower()
    assert "orders: distinct values of agent, last 30 days" in data.schema.blocks


def test_numeric_times_work():
    def to_days(times):
        return (times - pd.Timestamp("2025-01-01")).dt.total_seconds() / 86_400

    orders = ORDERS.assign(day=to_days(ORDERS.ordered_at)).drop(columns="ordered_at")
    orders = orders.assign(week=orders.day // 7, response_time=orders.index % 9)
    data = make_related_dataset(
        ROWS.assign(cutoff=to_days(ROWS.cutoff)), {"orders": orders}, time="cutoff", label_delay=30
    )
    expected = make_related_dataset(ROWS, {"orders": ORDERS}, **TIMED)
    np.testing.assert_array_equal(
        get_feature(data, "orders: count, last 30 units"),
        get_feature(expected, "orders: count, last 30 days"),
    )


@pytest.mark.parametrize(
    ("tables", "options", "code"),
    [
        ({"orders": ORDERS}, {}, "related_needs_time"),
        ({"orders": ORDERS.assign(customer_id="Z" + ORDERS.customer_id)}, TIMED, "unmatched_keys"),
        ({"orders": ORDERS.assign(ordered_at="soon")}, TIMED, "unreadable_related_times"),
        (
            {"orders": ORDERS},
            TIMED | {"related_time": {"orders": "channel"}},
            "unreadable_related_times",
        ),
        ({"orders": ORDERS}, TIMED | {"related_key": {"orders": "client"}}, "unknown_column"),
        ({"orders": ORDERS}, TIMED | {"related_key": {"order": "id"}}, "unknown_related_table"),
        ({"orders": ORDERS}, TIMED | {"drop": ("orders: cuont",)}, "unknown_column"),
        ({"orders": ORDERS[:0]}, TIMED, "empty_related_table"),
        (
            {name: pd.DataFrame({"a_id": range(9), "b_id": range(9)}) for name in "ab"},
            TIMED,
            "no_related_key",
        ),
        (
            {
                "orders": ORDERS.assign(shop_id=1),
                "staff": pd.DataFrame({"shop_id": 1, "x": range(9)}),
            },
            TIMED,
            "many_to_many_join",
        ),
    ],
)
def test_bad_input_gets_a_clear_error(tables, options, code):
    assert get_error(ROWS, tables, **options).code == code


def test_rows_with_unreadable_times_are_reported_and_never_count():
    is_broken = np.arange(len(ORDERS)) % 10 == 0
    broken = ORDERS.assign(ordered_at=ORDERS.ordered_at.astype(str).mask(is_broken, "unknown"))
    data, expected = (
        make_related_dataset(ROWS, {"orders": t}, **TIMED) for t in (broken, ORDERS[~is_broken])
    )
    assert "orders.ordered_at" in [diagnostic.column for diagnostic in data.diagnostics]
    name = "orders: count, last 30 days"
    np.testing.assert_array_equal(get_feature(data, name), get_feature(expected, name))


def test_a_foreign_key_wins_over_the_tables_own_id():
    numbers = ROWS.customer_id.str[1:].astype(int)
    rows, rng = ROWS.drop(columns="customer_id").assign(id=numbers), np.random.default_rng(0)
    notes = pd.DataFrame({"id": range(290), "customer_id": rng.integers(150, size=290), "x": 1})
    assert (
        make_related_dataset(rows, {"notes": notes}).related_tables["notes"]["key"] == "customer_id"
    )


def test_an_order_id_wins_over_a_shared_code():
    orders = ORDERS.assign(order_id=range(len(ORDERS)))
    reviews = orders[["order_id"]].assign(
        country_code="DE", at=orders.ordered_at + pd.Timedelta(days=5)
    )
    data = make_related_dataset(
        ROWS.assign(country_code="DE"), {"reviews": reviews, "orders": orders}, **TIMED
    )
    assert get_joins(data)["reviews"] == ("child", "order_id", "orders", "order_id", "at")


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_a_date_without_a_time_counts_once_its_day_has_ended(zone):
    orders = {"orders": ORDERS.assign(ordered_at=ORDERS.ordered_at.dt.strftime("%Y-%m-%d"))}
    noon = ROWS.assign(cutoff=(ROWS.cutoff + pd.Timedelta(hours=12)).dt.tz_localize(zone))
    data, expected = (
        make_related_dataset(*pair, **TIMED)
        for pair in [(noon, orders), (ROWS, {"orders": ORDERS})]
    )
    name = "orders: count, all time"
    np.testing.assert_array_equal(get_feature(data, name), get_feature(expected, name))
    assert get_feature(data, "orders: time since the last row").min() == 1.5


def test_a_dated_lookup_neither_moves_nor_drops_its_parents_rows():
    orders = ORDERS.assign(product_id=np.arange(len(ORDERS)) % 4)
    products = pd.DataFrame({"product_id": range(3), "price": [1, 2, 99]})
    products["updated_at"] = pd.to_datetime(["2024-01-01", "2024-01-01", "2026-06-01"])
    data, expected = (
        make_related_dataset(ROWS, {"orders": orders} | extra, **TIMED)
        for extra in ({"products": products}, {})
    )
    name = "orders: count, last 30 days"
    np.testing.assert_array_equal(get_feature(data, name), get_feature(expected, name))
    assert np.nanmax(get_feature(data, "orders: maximum of products.price, all time")) == 2


def test_a_childs_copy_of_the_target_is_not_used():
    data = make_related_dataset(ROWS, {"past": ROWS}, related_key={"past": "customer_id"}, **TIMED)
    assert data.related_tables["past"]["columns"]["y"] == "unused"
    assert "related_target" in [diagnostic.code for diagnostic in data.diagnostics]
