import pickle

import numpy as np
import pandas as pd
import pytest
from support import make_dataset, make_loans, run_fit_cli, run_predict_cli

from autoimb.inference.columns.levels import fit_category
from autoimb.runtime.parsing.keys import hash_ids

DISTINCT_IDS = {
    "hexadecimal": [f"{1000 + index}e9{index:02}" for index in range(64)],
    "letter case": [
        "".join(c.upper() if index >> bit & 1 else c for bit, c in enumerate("abcdef"))
        for index in range(64)
    ],
    "leading zeros": [f"{index // 2 + 1:0{3 + index % 2}}" for index in range(64)],
    "18 digits": [str(10**17 + index) for index in range(64)],
}


@pytest.mark.parametrize("id_format", DISTINCT_IDS)
def test_distinct_ids_stay_distinct_through_a_file(id_format):
    ids = DISTINCT_IDS[id_format]
    table = make_loans(640).assign(customer_id=ids * 10)
    run_fit_cli(table, "--models", "linear", "--trials", 1, "--no-tracking")
    with open("run/model.pkl", "rb") as file:
        column = pickle.load(file).schema.columns[-1]
    assert len(np.unique(column.parse_cells(ids, ".")[0])) == len(ids)
    assert len(np.unique(hash_ids(ids, column.matching))) == len(ids)
    assert run_predict_cli("run", table).proba_bad.nunique() > 600


@pytest.mark.parametrize("id_format", ["hexadecimal", "letter case"])
def test_category_codes_stay_distinct(id_format):
    data = make_dataset(make_loans(6400).assign(product=DISTINCT_IDS[id_format] * 100))
    assert len(np.unique(data.get_values("product"))) == 64


def test_unseen_id_variant_matches_only_if_ids_are_case_insensitive():
    def match_ids(training_ids, new_ids):
        column = fit_category(pd.Series(training_ids, name="id"), list, True, False)[0]
        return (column.parse_cells(new_ids, ".")[0][:, 0] != column.unknown_code).tolist()

    assert match_ids(["c1", "c2", "7"], [" C1", "007", 7.0, "c3"]) == [True, True, True, False]
    assert match_ids(["ab", "aB"], ["ab", "aB", "AB"]) == [True, True, False]


@pytest.mark.parametrize(
    ("name", "value_format", "count"),
    [
        ("contact", "secret{}@example.org", 5),
        ("agent", "Secret Name{}", 5),
        ("source", "secret_{}", 40),
        ("source", "Secret Name{}", 12),
        ("source", "Ann <secret{}@example.org>", 5),
        ("source", "+44 20 7946 0{:03}", 5),
    ],
)
def test_stored_files_contain_no_identifier_or_quoted_cell(name, value_format, count, tmp_path):
    suffixes = (
        range(count)
        if "+" in value_format
        else [chr(97 + k % 26) * (1 + k // 26) for k in range(count)]
    )
    values = [value_format.format(suffix) for suffix in suffixes]
    table = make_loans(800)
    table[name] = np.resize(values, 800)
    table.loc[table[name] == values[0], "y"] = "bad"
    table["debt"] = table.debt.astype(object).mask(table.index == 5, "ask secret")
    table.to_csv("test.csv", index=False)
    run_fit_cli(table, "--models", "linear", "--trials", 1, "--no-tracking", "--test", "test.csv")
    for path in (tmp_path / "run").rglob("*.*"):
        content = path.read_bytes().lower()
        assert b"secret" not in content, path.name
        assert b"20 7946" not in content, path.name


def test_declared_category_keeps_unhashed_levels():
    table = make_loans(800).assign(source=np.resize([f"s_{k}" for k in range(40)], 800))
    assert "s_7" in make_dataset(table, types={"source": "category"}).schema.columns[-1].levels
