"""History features against a reference implementation, and updates of the event log."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autoimb.runtime.parsing.columns import NumericColumn
from autoimb.runtime.temporal.aggregates import OutcomeEncoder
from autoimb.runtime.temporal.events import EventLog, EventTable, hash_rows
from autoimb.runtime.temporal.history import EventHistory, GroupingKey
from autoimb.runtime.temporal.history_checks import check_scored_events, check_update
from autoimb.runtime.temporal.timeline import Timeline
from autoimb.runtime.temporal.windows import FixedPointScaler
from autoimb.temporal.feature_specs import HistoryFeatureBuilder

WINDOWS, PRIOR, PERIOD = np.array([2.0, 5.0, 12.0]), 0.2, 9
ID = st.sampled_from([1.0, 2.0, 3.0, np.nan])
ROWS = st.lists(
    st.tuples(
        st.integers(0, 30),
        ID,
        ID,
        st.sampled_from([-3.0, 0.0, 1.0, 2.5, 40.0, np.nan]),
        st.sampled_from([0.0, 1.0, np.nan]),
    ),
    min_size=1,
    max_size=25,
).map(lambda rows: np.array(rows, float))


def make_events(rows):
    """Each row is a time, two entities, an amount and a label."""
    values = rows[:, 3:].astype(np.float32)
    hashes = hash_rows(rows[:, :4])[:, None]
    return EventTable(rows[:, 0], rows[:, 1:3], values[:, :1], values[:, 1], hashes)


def make_history(rows, delay=0, max_idle_time=1000):
    timeline = Timeline(NumericColumn("t"), 1.0)
    builder = HistoryFeatureBuilder(timeline, WINDOWS, ["amount"], "fraud", {0: "rate of fraud"})
    keys = [
        GroupingKey((), WINDOWS, builder.build_global_features(WINDOWS, with_events=True)),
        GroupingKey(
            (0,), WINDOWS, builder.build_entity_features("card", WINDOWS, [0], labels=True)
        ),
        GroupingKey(
            (1,), WINDOWS, builder.build_entity_features("shop", WINDOWS, [0], labels=False)
        ),
        GroupingKey((0, 1), WINDOWS[-1:], builder.build_pair_features("card", "shop", WINDOWS)),
    ]
    scales = FixedPointScaler(*np.array([1000.0, 1.0, 0.0, 1.0])[:, None, None])
    outcomes = OutcomeEncoder([(1, 1)], [], None, np.array([[PRIOR]]), majority_label=0)
    log = EventLog.from_events(make_events(rows).drop_duplicates().sort_by_time())
    return EventHistory(
        timeline, keys, WINDOWS, scales, outcomes, delay, PERIOD, max_idle_time, log
    )


def compute_reference(rows, row, key, feature, delay, freeze_time):
    now, amount = row[0], np.arcsinh(row[3])
    if np.isnan([row[1 + k] for k in key.entities]).any():
        return np.nan
    group_rows = [r for r in rows if all(r[1 + k] == row[1 + k] for k in key.entities)]

    def select_window(end, length):
        return [r for r in group_rows if end - length <= r[0] < end]

    def get_amounts(length):
        return np.array([r[3] for r in select_window(now, length) if not np.isnan(r[3])])

    def compute_mean(values):
        return np.mean(values) if len(values) else np.nan

    def find_time(events, aggregate):
        return aggregate([r[0] for r in events], default=np.nan)

    length, longest = key.windows[feature.window], key.windows[-1]
    values, z = get_amounts(length), np.arcsinh(get_amounts(length))
    spread = np.sqrt(compute_mean((z - compute_mean(z)) ** 2) + 0.1 / max(len(z), 1))
    oldest = min(now - delay - WINDOWS[-1], freeze_time - delay)
    end = max([oldest, *(r[0] + 1 for r in rows if r[0] < freeze_time - delay and r[4] in (0, 1))])
    labeled = [r for r in select_window(end, WINDOWS[feature.window]) if r[4] in (0, 1)]
    rare = [r for r in labeled if r[4]]
    return {
        "count": len(select_window(now, length)),
        "since_last": now - find_time(select_window(now, longest), max),
        "since_first": now - find_time(select_window(now, longest), min),
        "sum": values.sum(),
        "mean": compute_mean(values),
        "deviation": amount - np.arcsinh(compute_mean(values)),
        "trend": np.arcsinh(compute_mean(values)) - np.arcsinh(compute_mean(get_amounts(longest))),
        "spread": spread,
        "scaled_deviation": (amount - compute_mean(z)) / spread,
        "label_count": len(labeled),
        "rate": (len(rare) + 3 * PRIOR) / (len(labeled) + 3),
        "since_last_rare": now - find_time(rare, max),
        "since_first_rare": now - find_time(rare, min),
        "since_rare_at_last_label": find_time(labeled, max) - find_time(rare, max),
        "label_age": min(now - delay - end, PERIOD),
    }[feature.statistic]


@settings(max_examples=60)
@given(ROWS, st.integers(0, 4), st.integers(1, 8))
def test_features_equal_the_reference_implementation(rows, delay, period):
    history, freeze_time = make_history(rows, delay), rows[:, 0] // period * period
    expected = [
        [
            compute_reference(rows, row, key, f, delay, until)
            for key in history.keys
            for f in key.features
        ]
        for row, until in zip(rows, freeze_time, strict=True)
    ]
    actual = history.compute_features(make_events(rows), freeze_time)
    np.testing.assert_allclose(actual, expected, rtol=2e-3, atol=2e-3)


@settings(max_examples=100)
@given(ROWS, ROWS, st.integers(0, 4), st.sampled_from([2, 1000]))
def test_later_and_simultaneous_events_do_not_leak(rows, later, delay, max_idle_time):
    later[:, 0] += rows[:, 0].max()
    both = np.vstack([later, rows])
    before = make_history(rows, delay, max_idle_time).compute_features(make_events(rows))
    after = make_history(both, delay, max_idle_time).compute_features(make_events(both))
    np.testing.assert_array_equal(after[len(later) :], before)


@settings(max_examples=60)
@given(ROWS, st.integers(1, 6))
def test_labels_are_used_only_after_the_label_delay(rows, delay):
    last = np.flatnonzero(rows[:, 0] == rows[:, 0].max())
    changed = rows.copy()
    changed[rows[:, 0] >= rows[:, 0].max() - delay, 4] = 1
    first, second = (
        make_history(r, delay).compute_features(make_events(r))[last] for r in (rows, changed)
    )
    np.testing.assert_array_equal(first, second)


@settings(max_examples=60)
@given(ROWS, ROWS, st.sampled_from([2, 1000]), st.booleans())
def test_incremental_updates_equal_batch_features(past, new, max_idle_time, compact):
    past[0, 4] = 0
    new = new[np.argsort(new[:, 0])]
    new[:, 0] += 31 + np.arange(len(new))
    new[:, 4] = np.nan
    history = make_history(past, 1, max_idle_time)
    for row, expected in zip(new, history.compute_features(make_events(new)), strict=True):
        np.testing.assert_array_equal(history.compute_features(make_events(row[None]))[0], expected)
        history = history.apply_update(make_events(row[None]), compact)


def test_features_do_not_depend_on_batch_size():
    rng = np.random.default_rng(0)
    rows = rng.integers([2000, 50, 50, 9, 2], size=(40_000, 5)).astype(float)
    history, events = make_history(rows), make_events(rows)
    np.testing.assert_array_equal(
        history.compute_features(events)[:500], history.compute_features(events[:500])
    )


def test_known_event_updates_its_label_and_duplicates_in_a_batch_are_kept():
    history = make_history(np.array([[0, 1, 1, 5, 0.0]]))
    twice = np.array([[3, 1, 1, 5, np.nan]] * 2)
    history = history.apply_update(make_events(twice)).apply_update(make_events(twice))
    assert (len(history.log), history.label_end) == (3, 0)
    twice[:, 4] = 1
    history = history.apply_update(make_events(np.vstack([twice, twice[:1]])))
    assert history.log.events.labels.tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("is_labeled", [True, False])
def test_the_log_stays_bounded(is_labeled):
    history, sizes = make_history(np.array([[0, 1, 1, 5, 0.0]])), []
    for day in range(1, 120):
        rows = np.tile([day, 1, 1, 0, 0 if is_labeled else np.nan], (200, 1))
        history = history.apply_update(make_events(rows))
        sizes.append(len(pickle.dumps(history)))
    assert max(sizes[60:]) <= 1.1 * max(sizes[:60])


def make_daily_rows(start, end, label=0.0):
    return np.array([[time, 1, 1, 5, label] for time in range(start, end)], float)


def test_missed_events_are_reported_and_windows_keep_their_length():
    history = replace(make_history(make_daily_rows(0, 30)), max_idle_time=1)
    fresh, stale = (make_events(make_daily_rows(time, time + 1, np.nan)) for time in (30, 500))
    count = history.feature_names.index("card's 12-unit count")
    rate = history.feature_names.index("card's 12-unit rate of fraud")
    assert history.compute_features(fresh)[0, count] == 12
    assert history.compute_features(stale)[0, [count, rate]] == pytest.approx([0, PRIOR])
    assert not list(check_scored_events(history, fresh))
    codes = [warning.code for warning in check_scored_events(history, stale)]
    assert codes == ["stale_history", "stale_labels"]


def test_a_misdated_event_is_reported_and_evicts_no_events():
    before = replace(make_history(make_daily_rows(0, 30)), max_idle_time=1)
    misdated, next_event = (make_events(make_daily_rows(time, time + 1)) for time in (9000, 30))
    after = before.apply_update(misdated, compact=True)
    assert (after.end, after.label_end) == (29, 29)
    np.testing.assert_array_equal(
        after.compute_features(next_event), before.compute_features(next_event)
    )
    assert next(check_update(before, after, misdated)).code == "misdated_events"


def test_many_events_with_a_wrong_year_evict_no_events():
    history = replace(make_history(np.tile(make_daily_rows(0, 30), (5, 1))), max_idle_time=1)
    assert history.apply_update(make_events(make_daily_rows(9000, 9040)), compact=True).end == 29


def test_rare_labels_and_unlabeled_events_commute():
    before, rows = make_history(make_daily_rows(0, 30)), make_daily_rows(30, 90, np.nan)
    rare = make_events(rows[4::5]).replace_labels(np.ones(12))
    first = before.apply_update(make_events(rows)).apply_update(rare)
    second = before.apply_update(rare).apply_update(make_events(rows))
    np.testing.assert_array_equal(first.log.events.labels, second.log.events.labels)


def test_history_end_advances_once_events_resume_after_a_gap():
    history = replace(make_history(make_daily_rows(0, 30)), max_idle_time=1)
    assert history.apply_update(make_events(make_daily_rows(9000, 9040)), compact=True).end == 9039


def test_update_with_only_rare_labels_equals_a_fully_labeled_update():
    before, rows = make_history(make_daily_rows(0, 30)), make_daily_rows(30, 90)
    rows[4::5, 4] = 1
    only_rare = make_events(rows).replace_labels(np.where(rows[:, 4], 1, np.nan))
    after, next_event = before.apply_update(only_rare), make_events(make_daily_rows(90, 91))
    expected = before.apply_update(make_events(rows)).compute_features(next_event)
    np.testing.assert_array_equal(after.compute_features(next_event), expected)
    assert next(check_update(before, after, only_rare)).code == "imputed_labels"


def test_biased_labels_without_unlabeled_events_are_not_reported_as_imputed():
    before, events = make_history(make_daily_rows(0, 30)), make_events(make_daily_rows(30, 60, 1))
    warnings = check_update(before, before.apply_update(events), events)
    assert [warning.code for warning in warnings] == ["biased_labels"]


def test_update_and_its_check_merge_the_log_once(monkeypatch):
    before, events = make_history(make_daily_rows(0, 30)), make_events(make_daily_rows(30, 60, 1))
    after = before.apply_update(events)
    monkeypatch.setattr(EventTable, "find_events", None)
    assert list(check_update(before, after, events))
