import re

import numpy as np
import pandas as pd
import pytest
from support import make_dataset, make_loans, make_losses

from autoimb.errors import InputError

TABLE, AMOUNTS = make_loans(800), make_losses(800)
BAD = TABLE.y == "bad"
CLAIMS = AMOUNTS.assign(y=AMOUNTS.y.where(np.arange(800) % 5 < 3, 0))
DAYS = pd.Series(pd.date_range("2022-01-01", periods=800))
rng = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("table", "name", "values", "code"),
    [
        (TABLE, "n", np.arange(800), "row_number"),
        (TABLE, "ClientId", rng.permutation(10**6)[:800], "named_id"),
        (TABLE, "code", [f"A{number}" for number in range(800)], "unique_id"),
        (TABLE, "blank", "N/A", "empty_column"),
        (TABLE, "country", "NL", "constant_column"),
        (TABLE, "status", BAD.map({True: "closed", False: "open"}), "recoding_leak"),
        (TABLE, "written_off", TABLE.income.where(BAD, 0), "missingness_leak"),
        (TABLE, "refund", TABLE.income.where(BAD & (TABLE.index % 25 > 0), 0), "missingness_leak"),
        (TABLE, "closed_on", DAYS.where(BAD), "missingness_leak"),
        (AMOUNTS, "log_y", np.log(AMOUNTS.y), "recoding_leak"),
        (AMOUNTS, "gross", (AMOUNTS.y * 1.19).round().mask(AMOUNTS.index == 3, 1), "recoding_leak"),
        (CLAIMS, "claimed", CLAIMS.y > 0, "recoding_leak"),
        (CLAIMS, "claims", (CLAIMS.y > 0) * (1 + TABLE.late), "missingness_leak"),
        (TABLE, "long", [str(1234567890123456789 + number) for number in range(800)], "unique_id"),
        (AMOUNTS, "band", pd.qcut(AMOUNTS.y, 4, labels=list("dcab")).astype(str), "recoding_leak"),
    ],
)
def test_ids_constants_and_leaks_are_dropped_with_a_reason(table, name, values, code):
    data = make_dataset(table.assign(**{name: values}))
    assert list(data.dropped_columns) == [name]
    assert data.decisions[name].reason.code == code


@pytest.mark.parametrize(
    ("values", "role"),
    [
        (rng.permutation(np.arange(20_000, 200_000))[:800], "number"),
        ([*map(str, rng.normal(size=790)), *["unknown"] * 10], "number"),
        (rng.choice(["1", "2", "3+"], 800), "category"),
        (rng.choice([*map(str, range(400, 460)), "V45", "V57", "V58", "E849"], 800), "category"),
        ([f"s{number % 700}" for number in range(800)], "category"),
        (BAD * 3 + rng.normal(size=800), "number"),
        (rng.integers(1_600_000_000, 1_700_000_000, 800), "number"),
        (pd.to_timedelta(rng.integers(10**7, size=800), "s"), "number"),
        (pd.to_timedelta(rng.integers(10**7, size=800), "s").astype(str), "number"),
    ],
    ids=[
        "salaries",
        "an unparsed token",
        "numbers with a plus",
        "diagnoses",
        "many levels",
        "a strong predictor",
        "byte counts",
        "durations",
        "durations as text",
    ],
)
def test_legitimate_predictors_are_kept_without_warnings(values, role):
    data = make_dataset(TABLE.assign(extra=values))
    assert (data.dropped_columns, data.leakage_warnings, data.groups) == ({}, {}, None)
    assert data.schema.columns[-1].role == role


def test_keep_and_drop_override_inference():
    data = make_dataset(TABLE.assign(copy=BAD), keep=("copy",), drop=("Debt",))
    assert data.dropped_columns == {"debt": "dropped on request"}
    with pytest.raises(InputError, match="Did you mean 'debt'"):
        make_dataset(TABLE, drop=("dept",))


def test_partial_leak_is_kept_with_a_warning():
    data = make_dataset(TABLE.assign(seized=(BAD & (rng.random(800) < 0.4)).astype(int)))
    assert (list(data.leakage_warnings), data.dropped_columns) == (["seized"], {})
    assert data.decisions["seized"].leakage_warning.code == "partial_leak"


@pytest.mark.parametrize(
    ("table", "values"),
    [
        (TABLE, BAD + rng.uniform(0, 0.9, 800)),
        (TABLE, BAD ^ (np.arange(800) % 200 == 0)),
        (AMOUNTS, AMOUNTS.y * rng.normal(0.97, 0.01, 800)),
        (
            TABLE.assign(y=5000 * TABLE.late.clip(0, 4) + TABLE.income / 10).drop(columns="late"),
            TABLE.late.clip(0, 4),
        ),
    ],
    ids=["a sensor", "an alarm", "last year's amount", "a pay scale"],
)
def test_strong_predictor_is_kept_with_its_statistic(table, values):
    data = make_dataset(table.assign(strong=values))
    assert (list(data.leakage_warnings), data.dropped_columns) == (["strong"], {})
    warning = data.decisions["strong"].leakage_warning
    assert (warning.code, warning.column) == ("suspected_leak", "strong")
    assert re.fullmatch(r"Column 'strong' alone predicts the target .* [01]\.\d{3}", str(warning))


@pytest.mark.parametrize("name", ["patient_nbr", "who"])
def test_repeated_id_groups_the_folds(name):
    people = TABLE.head(200).assign(**{name: [f"p{number}" for number in range(200)]})
    data = make_dataset(
        pd.concat([people.assign(debt=people.debt + visit / 9) for visit in range(3)])
    )
    assert (data.group_column, data.groups.max(), data.id_columns) == (name, 199, [name])


def test_code_with_an_id_name_does_not_group_the_folds():
    codes = {"source_id": 8, "product_id": 60, "device": 25}
    table = TABLE.assign(**{name: rng.integers(count, size=800) for name, count in codes.items()})
    assert make_dataset(table).dropped_columns == {}


def test_weights_are_validated():
    assert len(make_dataset(TABLE.assign(w=[0, 1, 2, 3] * 200), weight="w").matrix) == 600
    with pytest.raises(InputError, match="row 1 of 'w'"):
        make_dataset(TABLE.assign(w=[1, -1] * 400), weight="w")


def test_dropped_id_remains_an_id_column():
    data = make_dataset(TABLE.assign(loan_id=np.arange(800)), drop=("loan_id", "debt"))
    assert data.id_columns == ["loan_id"]


def test_single_token_in_text_is_detected_as_a_leak():
    filler = [" ".join(rng.choice(list("abcdefghijklmnop"), 6)) for _ in range(800)]
    notes = pd.Series(filler) + np.where(BAD, " defaulted", rng.choice([" x", " y", " z"], 800))
    assert "leak" in make_dataset(TABLE.assign(note=notes)).dropped_columns["note"]


def test_numeric_column_tolerates_several_unparsed_tokens():
    remarks = ["<0.5", ">200", "ND", "pending", "hemolyzed"] * 5
    data = make_dataset(TABLE.assign(crp=[*remarks, *map(str, rng.lognormal(size=775))]))
    assert data.schema.columns[-1].role == "number"
    assert "'ND'" in data.diagnostics[0].format()
    assert "'ND'" not in str(data.diagnostics[0])
    assert list(data.matrix[:2, -1]) == [0.45, 200.5]


def test_two_digit_leading_year_is_rejected():
    with pytest.raises(InputError, match="year may come first"):
        make_dataset(TABLE.assign(day=DAYS.dt.strftime("%y-%m-%d")))


@pytest.mark.parametrize(
    ("clean", "formatted"),
    [
        (TABLE.debt, TABLE.debt.map("{} kg".format)),
        (DAYS, DAYS.dt.strftime("%Y%m%d").astype(int)),
        (DAYS, (DAYS - pd.Timestamp("1899-12-30")).dt.days),
        (TABLE.home, TABLE.home.str.upper() + "."),
    ],
    ids=["a unit", "a date as digits", "a spreadsheet's date", "a trailing period"],
)
def test_alternative_formats_give_equal_features(clean, formatted):
    expected, actual = (
        make_dataset(TABLE.assign(due_date=values)) for values in (clean, formatted)
    )
    np.testing.assert_array_equal(actual.matrix, expected.matrix)


def test_unlabeled_totals_row_is_excluded():
    data = make_dataset(pd.concat([AMOUNTS, pd.DataFrame({"y": [AMOUNTS.y.sum()]})]))
    assert len(data.matrix) == 800
    assert (data.diagnostics[0].code, data.diagnostics[0].values) == ("unlabeled_rows", (1,))


def test_categorical_dtype_makes_integers_a_category():
    assert make_dataset(TABLE.astype({"late": "category"})).schema.columns[2].role == "category"


def test_entity_attributes_and_crossed_ids_remain_features():
    people = TABLE.head(200).assign(
        customer_id=np.arange(200), salary=rng.integers(20_000, 90_000, 200)
    )
    visits = pd.concat([people.assign(debt=people.debt + visit / 9) for visit in range(4)])
    data = make_dataset(visits.assign(employee_id=rng.integers(25, size=800)))
    assert (data.group_column, list(data.dropped_columns)) == ("customer_id", ["customer_id"])


def test_list_cells_can_be_declared_a_category():
    tags = [[number % 30] for number in range(800)]
    data = make_dataset(TABLE.assign(tags=tags), types={"tags": "category"})
    assert data.schema.columns[-1].role == "category"


def test_date_difference_leak_drops_the_later_column():
    due = DAYS.sample(frac=1, random_state=0, ignore_index=True)
    delay = np.where(BAD, rng.integers(1, 40, 800), rng.integers(-20, 1, 800))
    table = TABLE.assign(due=due, paid=due + pd.to_timedelta(delay, unit="D"))
    assert make_dataset(table).dropped_columns == {
        "paid": "a leak: its difference from 'due' recodes the target"
    }
    assert make_dataset(table, keep=("paid",)).dropped_columns == {}
    assert make_dataset(table.assign(y=TABLE.y.to_numpy()[::-1])).dropped_columns == {}


def test_crossed_id_with_constant_target_is_a_leak():
    outcome = [f"o{code}" for code in 20 * BAD + rng.integers(20, size=800)]
    data = make_dataset(TABLE.assign(branch=np.arange(800) % 50, outcome=outcome), group="branch")
    assert "leak" in data.dropped_columns["outcome"]


def test_date_order_is_inferred_from_the_whole_column():
    timestamps = pd.Series(pd.date_range("2024-01-01", periods=60_000, freq="20s"))
    data = make_dataset(make_loans(60_000).assign(seen=timestamps.dt.strftime("%m/%d/%Y %H:%M:%S")))
    assert data.schema.columns[-1].day_first is False


def test_column_decimal_mark_applies_to_a_single_row():
    table = TABLE.assign(dose=rng.choice(["2,5", "2,345", "0,75"], 800))
    row = table.head(1).assign(dose="2,345")
    assert make_dataset(table).schema.transform_table(row)[0].matrix[0, -1] == 2.345


@pytest.mark.parametrize(
    ("levels", "exact_code_count"),
    [(["a", "A"], 1), (["1.1", "1.10"], 1), (["", "NA", "ZA"], 1), (["01", "1", "x"], 1)],
)
def test_variants_stay_distinct_if_the_target_differs(levels, exact_code_count):
    risky = rng.random(800) < np.where(BAD, 0.6, 0.1)
    usual = rng.choice([levels[0], *levels[2:], "7"], 800)
    column = make_dataset(TABLE.assign(code=np.where(risky, levels[1], usual))).schema.columns[-1]
    codes = column.parse_cells(pd.Series(levels), ".")[0][:, 0]
    assert len(set(codes)) == len(levels)
    assert len(column.exact_codes) == exact_code_count


def test_variants_merge_with_a_diagnostic_if_the_target_does_not_differ():
    mixed_case = TABLE.assign(home=TABLE.home.mask(TABLE.index % 7 == 0, TABLE.home.str.upper()))
    data = make_dataset(mixed_case)
    np.testing.assert_array_equal(data.matrix, make_dataset(TABLE).matrix)
    diagnostic = data.diagnostics[0]
    assert (diagnostic.code, diagnostic.column) == ("merged_variants", "home")
    assert "is read as" in diagnostic.format()
    assert "types={'home': 'category'}" in str(diagnostic)
    for declared in (
        make_dataset(mixed_case, types={"home": "category"}),
        make_dataset(mixed_case.astype({"home": "category"})),
    ):
        assert len(np.unique(declared.matrix[:, 3])) == 6
        assert not declared.diagnostics


def test_unseen_variant_maps_to_the_most_frequent_match():
    code = np.where(BAD & (TABLE.late > 0), "ab", np.where(TABLE.late > 2, "x", "AB"))
    column = make_dataset(TABLE.assign(code=code)).schema.columns[-1]
    upper, lower, unseen = column.parse_cells(pd.Series(["AB", "ab", " Ab"]), ".")[0][:, 0]
    assert unseen == upper != lower


@pytest.mark.parametrize(
    ("values", "type_", "first"),
    [
        (1_704_067_200 + 3600 * np.arange(800), "date", 19723),
        (1_704_067_200_000 + 3_600_000 * np.arange(800), "date", 19723),
        (np.arange(800) + 5, "number", 5),
        (["a b", "a b c"] * 400, "text", 2),
    ],
)
def test_declared_type_overrides_inference(values, type_, first):
    data = make_dataset(TABLE.assign(extra=values), types={"Extra": type_})
    assert (data.schema.columns[-1].role, data.matrix[0, 4]) == (type_, first)


def test_declared_type_is_validated():
    assert make_dataset(TABLE, types={"debt": "id"}).id_columns == ["debt"]
    with pytest.raises(InputError, match="'home' has no numbers"):
        make_dataset(TABLE, types={"home": "number"})
    with pytest.raises(InputError, match="Did you mean 'category'"):
        make_dataset(TABLE, types={"home": "categorical"})


def test_numeric_time_column_is_a_feature():
    data = make_dataset(TABLE.assign(week=np.arange(800)), time="week")
    assert not data.dropped_columns
    assert list(data.timestamp_mask) == [False] * 4 + [True]


@pytest.mark.parametrize(
    ("dates", "expected"),
    [
        ({"x": pd.to_datetime(rng.integers(18_000, size=800), unit="D", origin="1950")}, None),
        ({"DateOfBirth": DAYS}, None),
        ({"expires": DAYS + pd.Timedelta(days=20_000)}, None),
        ({"joined": rng.permutation(DAYS) + np.timedelta64(9, "D"), "paid": DAYS}, "paid"),
    ],
)
def test_time_hint_requires_an_event_date(dates, expected):
    diagnostics = make_dataset(TABLE.assign(**dates)).diagnostics
    suggested = [diagnostic.column for diagnostic in diagnostics if diagnostic.parameter == "time"]
    assert suggested == ([expected] if expected else [])


@pytest.mark.parametrize(
    ("template", "scale"),
    [("{}ms", 1), ("SEK {}.00", 1), ("Rs. {}.00", 1), ("PT{}S", 1 / 3600), ("0h 0m {}s", 1 / 3600)],
)
def test_measurements_with_units_are_not_ids(template, scale):
    values = rng.permutation(50_000)[:800]
    data = make_dataset(TABLE.assign(took=[template.format(value) for value in values]))
    assert data.matrix[:, 4] == pytest.approx(values * scale)


def test_dense_timestamps_and_a_sparse_index_are_not_ids():
    seconds = 1_700_000_000 + rng.integers(1, 4, 800).cumsum()
    assert not make_dataset(
        TABLE.assign(zeit=seconds, price_index=rng.permutation(10**6)[:800])
    ).dropped_columns


def test_codes_beyond_float_precision_stay_distinct():
    codes = [f"123456789012345678{digit}" for digit in rng.integers(3, size=800)]
    assert len(np.unique(make_dataset(TABLE.assign(code=codes)).matrix[:, 4])) == 3
