import numpy as np
import pandas as pd
import pytest
from support import make_dataset, make_payments


def make_panel(horizon, has_churn=False):
    """Weekly snapshots, labeled with any claim in the next `horizon` weeks."""
    rng, week_count, customer_count = np.random.default_rng(0), 40, 300
    claims = rng.random((week_count + horizon, customer_count)) < 0.02
    table = pd.DataFrame(
        {
            "kunde": np.tile(np.arange(customer_count), week_count),
            "week": np.repeat(np.arange(week_count), customer_count),
            "x": rng.normal(size=week_count * customer_count),
            "y": np.ravel([claims[k : k + horizon].any(axis=0) for k in range(week_count)]),
        }
    )
    has_churned = (claims.cumsum(axis=0) - claims)[:week_count].ravel() > 0
    return table[~has_churned] if has_churn else table


@pytest.mark.parametrize("has_churn", [False, True])
@pytest.mark.parametrize("horizon", [3, 8])
def test_label_delay_is_inferred_from_overlapping_labels(horizon, has_churn):
    data = make_dataset(make_panel(horizon, has_churn), time="week")
    assert horizon <= data.timing.label_delay <= 1.25 * horizon + 2
    assert "inferred_label_delay" in [diagnostic.code for diagnostic in data.diagnostics]
    assert data.decisions["kunde"].reason.code == "overlapping_labels"
    assert "kunde" in data.dropped_columns
    assert data.schema.feature_names == ["week", "x"]


def test_snapshots_on_varying_days_are_a_panel():
    panel = make_panel(3)
    days = 30 * panel.week + np.random.default_rng(0).integers(20, size=len(panel))
    data = make_dataset(panel.assign(week=days, kunde=panel.kunde.map("K{}".format)), time="week")
    assert 85 <= data.timing.label_delay <= 130


def test_labels_that_do_not_overlap_get_no_delay():
    data = make_dataset(make_panel(1), time="week")
    assert data.timing.label_delay == 0
    assert not data.dropped_columns


def test_irregular_log_is_not_a_panel():
    assert make_dataset(make_payments(), time="at").timing.label_delay == 0


def test_options_override_panel_inference():
    panel = make_panel(8)
    assert make_dataset(panel, time="week", label_delay=0).timing.label_delay == 0
    assert not make_dataset(panel, time="week", keep=("kunde",)).dropped_columns
    assert make_dataset(panel, time="week", drop=("kunde",)).timing.label_delay >= 8
