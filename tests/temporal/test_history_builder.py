from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from support import make_dataset, make_payments

from autoimb.diagnostics import Parameter
from autoimb.errors import InputError
from autoimb.runtime.temporal.events import EventLog
from autoimb.validation.folds import make_folds

LOG = make_payments()
OPTIONS = {"time": "at", "entity": ("card", "shop_id")}


def get_history_features(data):
    return pd.DataFrame(
        data.matrix[:, data.blocks.history], columns=data.schema.history.feature_names
    )


def get_codes(data):
    return [diagnostic.code for diagnostic in data.diagnostics]


def test_entities_are_inferred_with_auto_and_suggested_without():
    log = LOG.assign(channel=np.resize(["web", "till", "app"], len(LOG)), holder="H" + LOG.card)
    data = make_dataset(log, time="at", entity=("auto",))
    assert data.schema.event_columns.entities == ["card", "shop_id"]
    alone = make_dataset(log, time="at")
    assert alone.schema.history is None
    assert get_codes(alone)[-1] == "unused_entities"
    assert Parameter("entity", ["card", "shop_id"]) in alone.diagnostics[-1].hint


def test_auto_falls_back_to_a_small_category_and_then_to_global_features():
    log = LOG[["at", "amount", "y"]]
    machines = log.assign(press=np.resize(["a", "b", "c"], len(log)))
    data = make_dataset(machines, time="at", entity=("auto",))
    assert data.schema.event_columns.entities == ["press"]
    data = make_dataset(log, time="at", entity=("auto",))
    assert len(data.schema.history.keys) == 1
    assert get_codes(data)[0] == "no_entities"


def test_feature_names_are_descriptive_and_unique():
    names = make_dataset(LOG, **OPTIONS).schema.history.feature_names
    assert "amount against this card's 30-day mean" in names
    assert "shop_id's 30-day rate of y = bad" in names
    assert "card's 30-day count with this shop_id" in names
    assert len(set(names)) == len(names)


def test_features_are_invariant_to_row_order():
    order = np.random.default_rng(0).permutation(len(LOG))
    expected = get_history_features(make_dataset(LOG, **OPTIONS)).to_numpy()[order]
    np.testing.assert_allclose(
        get_history_features(make_dataset(LOG.iloc[order], **OPTIONS)), expected, atol=1e-3
    )


def test_features_are_independent_of_other_entities_in_the_batch():
    schema, new = make_dataset(LOG[:6000], time="at", entity=("card",)).schema, LOG[6000:]
    is_own = (new.card == "K4007").to_numpy()
    alone, together = (schema.transform_table(rows).rows.matrix for rows in (new[is_own], new))
    np.testing.assert_array_equal(alone, together[is_own])


def test_sentinel_times_in_training_erase_no_history():
    times = LOG["at"].astype(str).mask(LOG.index % 200 == 0, "9999-12-31 00:00:00")
    data = make_dataset(LOG.assign(at=times), **OPTIONS)
    expected = make_dataset(LOG, **OPTIONS).schema.history.longest_window
    assert data.schema.history.longest_window == expected
    assert len(data.schema.history.log) > len(LOG) / 2
    assert get_codes(data)[0] == "time_outliers"
    assert data.diagnostics[0].column == "at"


def test_history_includes_unlabeled_rows_and_excludes_undated_rows():
    log = LOG.assign(
        y=LOG.y.mask(LOG.index % 3 == 0), at=LOG["at"].astype(str).mask(LOG.index == 1, "soon")
    )
    data, column = make_dataset(log, **OPTIONS), "card's 30-day count"
    expected = get_history_features(make_dataset(LOG.drop(1), **OPTIONS))[column]
    assert list(get_history_features(data)[column]) == list(expected[LOG.index.drop(1) % 3 > 0])


def test_features_exclude_labels_within_the_period_or_the_label_delay():
    data = make_dataset(LOG, **OPTIONS, label_delay="3d")
    split = make_folds(data, None, 0).splits[-2]
    start = data.times[split.valid].min()
    assert 3 <= start - data.times[split.train].max() < 3.1
    is_unknown = (data.times >= start - 3) & (np.arange(len(LOG)) % 9 == 0)
    other = make_dataset(LOG.assign(y=LOG.y.mask(is_unknown, "bad")), **OPTIONS, label_delay="3d")
    rows = np.append(split.train, split.valid)
    np.testing.assert_array_equal(other.matrix[rows], data.matrix[rows])


def test_validation_features_match_those_of_an_exported_model():
    data = make_dataset(LOG, **OPTIONS, label_delay="2d")
    valid = make_folds(data, None, 0).splits[-1].valid
    events = data.schema.parse_table(LOG).events.replace_labels(data.target.y)
    is_known = data.times < data.times[valid].min() - 2
    history = data.schema.history
    past = events.replace_labels(np.where(is_known, data.target.y, np.nan))[: valid.min()]
    past_history = replace(history, log=EventLog.from_events(past))
    actual = data.schema.replace_history(past_history).transform_table(LOG.iloc[valid]).rows.matrix
    np.testing.assert_array_equal(actual, data.matrix[valid])


def test_backfilled_labels_are_withheld():
    log = LOG.assign(y=LOG.card.str.endswith("7"))
    for delay in (None, "7d"):
        data = make_dataset(log, **OPTIONS, label_delay=delay)
        assert not [
            name for name in data.schema.history.feature_names if "card's 30-day rate" in name
        ]
        assert get_codes(data)[-1] == "backfilled_labels"
        assert data.group_column == "card"
    kept = make_dataset(log, **OPTIONS, keep=("card",))
    assert "card's 30-day rate of y = True" in kept.schema.history.feature_names


@pytest.mark.parametrize(
    ("target", "name"),
    [
        (LOG.amount * np.where(LOG.y == "bad", 30, 1) + LOG.index % 50, "mean of y"),
        (LOG.y.mask(LOG.index % 40 == 0, "refund"), "rate of y = refund"),
    ],
)
def test_regression_and_multiclass_get_label_features(target, name):
    data = make_dataset(LOG.assign(y=target), **OPTIONS)
    assert get_history_features(data)[f"card's 30-day {name}"].std() > 0


@pytest.mark.parametrize(
    ("column", "name", "expected"),
    [
        ([f"p-{k}" for k in range(len(LOG))], "payment", "payment"),
        (np.arange(len(LOG)), "payment_id", "payment_id"),
        ([f"p-{k}" for k in range(len(LOG))], "订单号", "订单号"),
        (np.arange(len(LOG)), "Unnamed: 0", None),
    ],
)
def test_event_id_is_an_id_column_but_not_a_row_index(column, name, expected):
    assert make_dataset(LOG.assign(**{name: column}), **OPTIONS).schema.event_columns.id == expected


@pytest.mark.parametrize("delay", ["36h", "1.5 days", "1.5D", "2160min", timedelta(hours=36)])
def test_label_delay_formats_are_equivalent(delay):
    assert make_dataset(LOG[:600], time="at", label_delay=delay).timing.label_delay == 1.5


def test_times_may_be_numbers_with_many_ties():
    log = LOG[["amount", "y"]].assign(at=LOG.index // 500)
    data = make_dataset(log, time="at", entity=("auto",), label_delay=1)
    counts = get_history_features(data)["at: the whole log's 1-unit count"]
    assert list(counts) == [0] * 500 + [500] * (len(LOG) - 500)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"entity": ("card",)}, "`time` must be set .* `entity`"),
        ({"label_delay": "7d"}, "`time` must be set .* `label_delay`"),
        (OPTIONS | {"entity": ("crad",)}, "Did you mean 'card'"),
        (OPTIONS | {"entity": ("at",)}, "is the time"),
        (OPTIONS | {"entity": ("n",)}, "no value occurs twice"),
        (OPTIONS | {"label_delay": "7"}, "needs a unit, as 7d"),
        (OPTIONS | {"label_delay": "1m"}, "30min, 12h"),
        (OPTIONS | {"label_delay": "-1d"}, "30min, 12h"),
        (OPTIONS | {"label_delay": "99999999999w"}, "30min, 12h"),
        (OPTIONS | {"label_delay": "90d"}, "leaves no training rows"),
        (OPTIONS | {"time": "n", "label_delay": "7d"}, "plain number"),
        (OPTIONS | {"folds": [([0], [1])]}, "`folds` must be a number"),
    ],
)
def test_invalid_history_options_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        make_folds(make_dataset(LOG.assign(n=LOG.index), **options), None, 0)
