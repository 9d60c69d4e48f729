"""Makes labeled rows from an event log: one for each cutoff and each entity that is known by it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from autoimb.diagnostics import Parameter
from autoimb.errors import InputError
from autoimb.runtime.arrays import Array
from autoimb.runtime.related.features import UNBOUNDED_WINDOW
from autoimb.runtime.temporal.timeline import Timeline
from autoimb.runtime.temporal.windows import EventIndex, TimeWindows
from autoimb.temporal.time_axis import clip_outliers

MAX_CANDIDATE_ROWS = 200_000_000  # Cutoffs times entities, each of which is looked up in the log.
MAX_CUTOFFS = 100_000
# So few events at either end, beyond this many times the longest other gap, are misdated.
_MAX_MISDATED_EVENTS, _MAX_MISDATED_SHARE, _GAP_FACTOR = 20, 0.01, 2


@dataclass(frozen=True)
class LabelRule:
    """Durations and times are in ticks."""

    horizon: float
    every: float
    active: float | None
    start: float | None
    is_any_positive: bool  # If False, the positive class is having no matching event.


class LabeledRows(NamedTuple):
    cutoff: float
    entities: Array
    targets: Array


def find_time_range(times: Array, horizon: float) -> tuple[float, float]:
    """The first and last times, without a few misdated events beyond an unusually long gap.

    The gap would otherwise be labeled as if no entity had an event in it.
    """
    ordered = np.sort(clip_outliers(times[~np.isnan(times)]))
    count = min(_MAX_MISDATED_EVENTS, int(_MAX_MISDATED_SHARE * len(ordered)))
    gaps = np.diff(ordered)
    max_gap = max(horizon, _GAP_FACTOR * gaps[count : len(gaps) - count].max(initial=0))
    breaks = np.flatnonzero(gaps > max_gap)
    first = breaks[breaks < count].max(initial=-1) + 1
    last = breaks[breaks >= len(gaps) - count].min(initial=len(gaps))
    return float(ordered[first]), float(ordered[last])


def plan_cutoffs(
    rule: LabelRule, timeline: Timeline, first: float, last: float, entity_count: int
) -> Array:
    """By default they end as late as possible, and start after one horizon or activity window."""
    if (start := rule.start) is None:
        unit = min(rule.every, float(timeline.to_ticks(1.0))) if timeline.is_date else 1.0
        final = (last - rule.horizon) // unit * unit
        start = (
            final
            - max(0, (final - first - (rule.active or rule.horizon)) // rule.every) * rule.every
        )
    count = int((last - rule.horizon - start) // rule.every) + 1
    if count < 1 or start + (count - 1) * rule.every <= first:
        span = " to ".join(map(timeline.format_timestamp, (first, last)))
        message = t"No cutoff has both earlier events and a whole horizon: the log spans {span}."
        hint = t"Use a shorter {Parameter('horizon')}, or another {Parameter('start')}."
        raise InputError("no_cutoffs", message, hint)
    if count > MAX_CUTOFFS or count * entity_count > MAX_CANDIDATE_ROWS:
        message = (
            t"There are {count:,} cutoffs for {entity_count:,} entities. The limits are "
            t"{MAX_CUTOFFS:,} cutoffs and {MAX_CANDIDATE_ROWS:,} pairs."
        )
        hint = t"Use a longer {Parameter('every')}, or a later {Parameter('start')}."
        raise InputError("too_many_cutoffs", message, hint)
    return start + rule.every * np.arange(count)


def iter_labeled_rows(
    rule: LabelRule, cutoffs: Array, entities: Array, times: Array, is_matching: Array
) -> Iterator[LabeledRows]:
    """`entities` has each event's code. An event without a code or a time is ignored."""
    order = np.argsort(times, kind="stable")
    entities, times, is_matching = entities[order], times[order], is_matching[order]
    amounts = [np.ones(len(times), bool), is_matching]
    index = EventIndex(entities, times, amounts, (entities >= 0) & ~np.isnan(times))

    def count_events(codes: Array, amount: int, start: float, end: float) -> Array:
        windows = TimeWindows(
            [index], codes, np.full((1, len(codes)), start), np.full(len(codes), end)
        )
        return windows.compute_totals(slice(amount, amount + 1))[0, 0]

    all_codes = np.arange(entities.max() + 1)
    for cutoff in cutoffs.tolist():
        start = cutoff - (rule.active or UNBOUNDED_WINDOW)
        codes = all_codes[count_events(all_codes, 0, start, cutoff) > 0]
        has_events = count_events(codes, 1, cutoff, cutoff + rule.horizon) > 0
        yield LabeledRows(cutoff, codes, (has_events == rule.is_any_positive).astype(int))
