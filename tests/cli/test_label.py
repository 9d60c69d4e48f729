import shlex
from pathlib import Path

import pandas as pd
import pytest
from support import get_cli_error, make_churn_rows, make_shop, read_summary, run_cli, save_csv

ORDERS = make_shop(200)["orders"]
LABEL = shlex.split("label orders.csv --entity customer_id --time ordered_at --out rows.csv")
CHURN = shlex.split("--horizon 30d --positive none --active 30d")


def label_orders(orders, *flags):
    save_csv(orders, "orders.csv")
    result = run_cli(*LABEL, *flags, "--force")
    return pd.read_csv("rows.csv").sort_values(["cutoff", "customer_id"], ignore_index=True), result


def test_labels_equal_a_direct_computation_and_the_printed_command_runs():
    rows, result = label_orders(ORDERS, *CHURN, "--start", "2025-03-02")
    expected = make_churn_rows(ORDERS).astype({"cutoff": str})
    assert rows.to_numpy().tolist() == expected.to_numpy().tolist()
    run_cli(
        *shlex.split(result.stdout.splitlines()[-1])[1:],
        "--trials",
        1,
        "--no-tracking",
        "--out",
        "run",
    )
    assert read_summary("run")["time"]["label_delay"] == 30


@pytest.mark.parametrize("date", ["9999-12-31", "2027-01-05"])
def test_default_cutoffs_use_the_end_of_the_log_despite_a_misdated_event(date):
    orders = ORDERS.astype({"ordered_at": str})
    orders.loc[0, "ordered_at"] = date
    rows = label_orders(orders, *CHURN)[0]
    assert rows.cutoff.max() == str((ORDERS.ordered_at.max() - pd.Timedelta(days=30)).date())


def test_horizon_includes_its_start_and_not_its_end():
    log = pd.DataFrame({"customer_id": list("aabbccd"), "ordered_at": [0, 10, 0, 15, 0, 14, 20]})
    flags = "--horizon", 5, "--positive", "any", "--start", 10, "--every", 100
    assert label_orders(log, *flags)[0].target.tolist() == [1, 0, 1]


def test_offsets_and_escaped_ids_survive_into_the_fit():
    orders = ORDERS.assign(
        customer_id="@" + ORDERS.customer_id,
        ordered_at=ORDERS.ordered_at.dt.tz_localize("Asia/Tokyo"),
    )
    rows, result = label_orders(orders, *CHURN, "--start", "2025-03-02")
    assert (rows.cutoff[0], rows.customer_id[0][:2]) == ("2025-03-02 00:00:00+09:00", "'@")
    assert rows.target.tolist() == make_churn_rows(ORDERS).y.tolist()
    inspected = run_cli("inspect", *shlex.split(result.stdout.splitlines()[-1])[2:])
    assert "100.0%" in inspected.stdout


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--horizon 900d", "whole horizon"),
        ("--horizon 30", "--horizon needs a unit"),
        ("--horizon 0d", "above 0"),
        ("--horizon 30d --every 1s", "cutoffs"),
        ("--horizon 30d --start soon", "--start must be a date"),
        ("--horizon 30d --where amount<0", "nothing to learn"),
        ("--horizon 30d --where price>0", "not a column"),
    ],
)
def test_bad_input_gets_a_clear_error_and_writes_nothing(flags, expected):
    save_csv(ORDERS, "orders.csv")
    assert expected in get_cli_error(*LABEL, "--positive", "any", *flags.split())
    assert not Path("rows.csv").exists()
