"""Selects a child table's windows from its event rate and the label's horizon. All are in ticks."""

from dataclasses import replace

import numpy as np
import pandas as pd

from autoimb.runtime.arrays import Array
from autoimb.runtime.related.aggregation import Aggregation, Aggregator
from autoimb.runtime.related.features import UNBOUNDED_WINDOW
from autoimb.runtime.related.joins import Join
from autoimb.runtime.temporal.timeline import Timeline
from autoimb.temporal.time_axis import clip_outliers
from autoimb.temporal.window_sizes import round_duration

_SAMPLE_KEYS, _SAMPLE_EVENTS = 2000, 500_000  # These cap the rows from which gaps are measured.
_SHORT_WINDOW_GAPS = 2  # The shortest window is this many median gaps between a key's rows.
# The longest bounded window is this share of the history that most labeled rows have.
_LONG_WINDOW_SHARE, _HISTORY_QUANTILE = 0.6, 0.75
_MAX_WINDOWS, _MIN_WINDOW_RATIO, _MAX_WINDOW_RANGE = 4, 2.5, 200
_SPARSE_WINDOW_RATIO = 10  # For a table in which a key's rows are far apart.
_GAP_FACTOR = 2  # A gap of this many times the table's longest one means that rows are missing.


def plan_windows(
    join: Join,
    aggregator: Aggregator,
    timeline: Timeline | None,
    codes: Array,
    cutoffs: Array,
    horizon: float,
) -> Aggregation:
    """An aggregation without features. `codes` and `cutoffs` are those of the labeled rows."""
    aggregation = Aggregation(join.name, np.array([UNBOUNDED_WINDOW]), [], join.date_delay)
    if timeline is None or aggregator.child.times is None:
        return aggregation
    keys = np.random.default_rng(0).permutation(np.unique(codes[codes >= 0]))[:_SAMPLE_KEYS]
    rows, sizes = aggregator.select_rows(keys)
    events = pd.DataFrame({"key": np.repeat(keys, sizes), "time": aggregator.times[rows]})
    events = events[:_SAMPLE_EVENTS].sort_values(["key", "time"])
    ages = cutoffs - events.groupby("key")["time"].min().reindex(codes).to_numpy()
    if not (ages > 0).any():
        return aggregation
    times = np.unique(
        clip_outliers(aggregator.times[:: len(aggregator.times) // _SAMPLE_EVENTS + 1])
    )
    times, resolution = times[~np.isnan(times)], join.date_delay + 1
    gaps = events.groupby("key")["time"].diff()
    longest = _LONG_WINDOW_SHARE * float(np.quantile(ages[ages > 0], _HISTORY_QUANTILE))
    shortest = np.fmin(_SHORT_WINDOW_GAPS * gaps[gaps > 0].median(), longest / _MIN_WINDOW_RATIO)
    if not (gaps > 0).any():
        shortest = longest / _SPARSE_WINDOW_RATIO
    shortest = max(min(shortest, horizon or np.inf), longest / _MAX_WINDOW_RANGE)
    count = min(_MAX_WINDOWS, 1 + int(np.log(longest / shortest) / np.log(_MIN_WINDOW_RATIO) + 0.5))
    lengths = [
        round_duration(timeline, x, resolution) for x in np.geomspace(shortest, longest, count)
    ]
    if lengths[0] / _MIN_WINDOW_RATIO < horizon <= lengths[-1]:
        lengths[np.abs(np.log(np.divide(lengths, horizon))).argmin()] = horizon
    return replace(
        aggregation,
        windows=np.unique([*lengths, UNBOUNDED_WINDOW]),
        max_gap=float(_GAP_FACTOR * np.diff(times).max(initial=0) + min(lengths) / 2),
        start=float(times[0]),
    )
