import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autoimb.runtime.related import aggregation as aggregation_module
from autoimb.runtime.related.aggregation import Aggregation, Aggregator
from autoimb.runtime.related.features import UNBOUNDED_WINDOW, Level, Quantity, RelatedFeature
from autoimb.runtime.related.joins import ChildRows

WINDOWS = np.array([3, 10, UNBOUNDED_WINDOW])
SCALE = 2.0**20, 2.0, 0.5, 1.5
REFUND, WORD = Level("type", "refund"), Level("type", "late", is_word=True)
SOURCES = {
    None: "count count_share since_last since_first mean_gap gap_ratio",
    REFUND: "level_count share last_share since_level",
    WORD: "level_count share",
    "type": "distinct",
} | dict.fromkeys(
    [Quantity("amount", level, SCALE) for level in (None, REFUND)],
    "value_count sum sum_share mean spread minimum maximum last last_deviation trend slope",
)
UNBOUNDED_ONLY = "since_last since_first mean_gap gap_ratio last last_share since_level"
FEATURES = [
    RelatedFeature(f"{statistic} {window} {source}", statistic, window, source)
    for source, statistics in SOURCES.items()
    for statistic in statistics.split()
    for window in ([-1] if statistic in UNBOUNDED_ONLY.split() else range(3))
    if not (window == 2 and statistic in ("count_share", "sum_share", "slope"))
]
events_strategy = st.lists(
    st.tuples(
        st.integers(-1, 2),
        st.one_of(st.integers(0, 25).map(float), st.just(np.nan)),
        st.one_of(st.integers(-20, 99).map(float), st.just(np.nan)),
        st.sampled_from(["refund", "Refund ", "sale", "late sale", None]),
    ),
    max_size=30,
).map(lambda rows: pd.DataFrame(rows, columns=["key", "time", "amount", "type"]))
queries_strategy = st.lists(
    st.tuples(st.integers(-1, 3), st.integers(0, 26)), min_size=1, max_size=4
)


def compute_aggregates(events, queries):
    columns = {"amount": events.amount.astype(float), "type": events.type}
    child = ChildRows(None, events.key.to_numpy(int), events.time.to_numpy(float), columns)
    out, (codes, times) = np.empty((len(queries), len(FEATURES)), np.float32), np.array(queries).T
    plan = Aggregation("orders", WINDOWS, FEATURES)
    Aggregator(child).write_features(out, plan, codes, times.astype(float), 1.0)
    return out


def to_z_score(value):
    return (np.arcsinh(value / SCALE[1]) - SCALE[2]) / SCALE[3]


def compute_ratio(numerator, denominator):
    return numerator / denominator if denominator else np.nan


def compute_mean(values):
    return compute_ratio(sum(values), len(values))


def compute_naively(events, key, now, feature):
    """`events` is a list of rows."""
    _, statistic, window, source = feature
    level = feature.level

    def has_level(row):
        text = row.type.strip().lower() if isinstance(row.type, str) else ""
        return level.key in text.split() if level.is_word else text == level.key

    def select_rows(window):
        rows = [e for e in events if e.key == key >= 0 and now - WINDOWS[window] <= e.time < now]
        if isinstance(source, Quantity):
            return [e for e in rows if not np.isnan(e.amount) and (not level or has_level(e))]
        return rows

    rows, earlier = select_rows(window), select_rows(-1)
    times, values = [e.time for e in rows], [e.amount for e in rows]
    latest = [e for e in earlier if e.time == max(other.time for other in earlier)]
    z_scores, last = to_z_score(np.array(values)), compute_mean([e.amount for e in latest])
    ages = np.subtract(times, compute_mean(times)) / WINDOWS[window]
    since_last, since_first = now - max(times, default=np.nan), now - min(times, default=np.nan)
    formulas = {
        "count": lambda: len(rows),
        "value_count": lambda: len(rows),
        "count_share": lambda: compute_ratio(len(rows), len(select_rows(window + 1))),
        "since_last": lambda: since_last,
        "since_first": lambda: since_first,
        "mean_gap": lambda: compute_ratio(since_first, len(rows)),
        "gap_ratio": lambda: since_last * len(rows) / since_first,
        "distinct": lambda: len({e.type.strip().lower() for e in rows if isinstance(e.type, str)}),
        "level_count": lambda: sum(map(has_level, rows)),
        "share": lambda: compute_mean(list(map(has_level, rows))),
        "last_share": lambda: compute_mean(list(map(has_level, latest))),
        "since_level": lambda: now - max((e.time for e in rows if has_level(e)), default=np.nan),
        "sum": lambda: sum(values),
        "sum_share": lambda: compute_ratio(
            sum(values), sum(e.amount for e in select_rows(window + 1))
        ),
        "mean": lambda: compute_mean(values),
        "spread": lambda: np.sqrt(
            compute_ratio(sum((z_scores - compute_mean(z_scores)) ** 2) + 0.1, len(rows))
        ),
        "minimum": lambda: min(values, default=np.nan),
        "maximum": lambda: max(values, default=np.nan),
        "last": lambda: last,
        "last_deviation": lambda: to_z_score(last) - to_z_score(compute_mean(values)),
        "trend": lambda: (
            to_z_score(compute_mean(values)) - to_z_score(compute_mean([e.amount for e in earlier]))
        ),
        "slope": lambda: ages @ z_scores / (ages @ ages + 0.02) if len(rows) > 1 else np.nan,
    }
    return formulas[statistic]()


@settings(max_examples=60)
@given(events_strategy, queries_strategy)
def test_every_aggregate_equals_a_naive_loop(events, queries):
    rows = list(events.itertuples())
    for (key, now), actual in zip(queries, compute_aggregates(events, queries), strict=True):
        expected = {f.name: compute_naively(rows, key, now, f) for f in FEATURES}
        actual = dict(zip(expected, actual, strict=True))
        assert actual == pytest.approx(expected, rel=1e-5, abs=2e-3, nan_ok=True)


@settings(max_examples=60)
@given(events_strategy, queries_strategy, st.randoms())
def test_a_row_depends_only_on_its_own_earlier_events(events, queries, random):
    together = compute_aggregates(events.sample(frac=1, random_state=random.randrange(99)), queries)
    for (key, now), expected in zip(queries, together, strict=True):
        own = events[(events.key == key) & (events.time < now)]
        np.testing.assert_array_equal(compute_aggregates(own, [(key, now)])[0], expected)


def test_partitions_and_large_times_change_nothing(monkeypatch):
    rng = np.random.default_rng(0)
    events = pd.DataFrame(
        {"key": rng.integers(40, size=3000), "time": rng.integers(200, size=3000)}
    )
    events = events.assign(
        amount=rng.integers(99, size=3000), type=rng.choice(["refund", "x"], 3000)
    )
    queries = np.c_[rng.integers(41, size=500), rng.integers(200, size=500)]
    expected, offset = compute_aggregates(events, queries), 10**14
    monkeypatch.setattr(aggregation_module, "_PARTITION_SIZE", 400)
    monkeypatch.setattr(aggregation_module, "_MAX_INDEXED_VALUES", 1)
    actual = compute_aggregates(
        events.assign(time=events.time + offset), queries + np.array([0, offset])
    )
    np.testing.assert_array_equal(actual, expected)
