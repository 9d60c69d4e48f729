"""Features from earlier events, computed by the same code for training, batches and single rows."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..formatting import format_number
from ..threads import choose_thread_count
from .aggregates import (
    LABELED_INDEX,
    EventStatistics,
    LabelStatistics,
    OutcomeEncoder,
    format_statistic,
)
from .events import EventLog, EventTable, hash_rows
from .timeline import Timeline
from .windows import EventIndex, FixedPointScaler, TimeWindows

MAX_RECENT_EVENTS = 4096  # Reindexed on each call. Beyond this count they move to `log.base`.
_MAX_FILTERED_ROWS = 16  # Up to this row count, only the queried groups' recent events are indexed.
_BLOCK_ROWS, _MAX_THREADS = 16_384, 8  # A block's totals fit in the CPU cache.
_LATENESS_FRACTION = 0.25  # The fraction of the longest window that is retained for late events.
_GAP_FRACTION = 0.1  # A gap under this fraction of the longest window hardly changes a feature.
_IMPLAUSIBLE_GAP_WINDOWS = 3  # A gap of over this many times the longest window suggests a typo.
_BIASED_LABEL_RATIO = 3  # An update is biased above this multiple of the training rare-label rate.


class HistoryFeature(NamedTuple):
    name: str  # Shown to the user.
    statistic: str  # An attribute of `EventStatistics` or `LabelStatistics`.
    column: int = 0  # The index of the number or outcome that is aggregated.
    window: int = -1  # An index into the window lengths; -1 is the longest.

    @property
    def uses_labels(self) -> bool:
        return hasattr(LabelStatistics, self.statistic)

    @property
    def increases_with_value(self) -> bool:
        """Only these statistics depend on the row's own number."""
        return self.statistic in ("deviation", "scaled_deviation")


@dataclass(frozen=True)
class GroupingKey:
    """Groups events by one entity, by a pair of entities or, with none, as a single group."""

    entities: tuple[int, ...]
    windows: Array  # Lengths in ticks, ascending.
    features: list[HistoryFeature]

    def compute_group_ids(self, events: EventTable) -> Array:
        """NaN where an entity's id is missing."""
        ids = events.entities[:, self.entities]
        if len(self.entities) < 2:
            return ids.sum(axis=1)
        return np.where(np.isnan(ids).any(axis=1), np.nan, hash_rows(ids) >> np.uint64(12))


@dataclass(frozen=True)
class EventHistory:
    """A log of recent events, and the features that are computed from it. Times are in ticks."""

    timeline: Timeline
    keys: list[GroupingKey]  # The key without entities comes first.
    label_windows: Array  # The window lengths of the label statistics, ascending.
    scales: FixedPointScaler
    outcomes: OutcomeEncoder
    delay: float  # The time from an event until its label is known.
    period: float  # The longest validation period, during which no new label was visible.
    max_idle_time: float  # A longer time without events counts as a gap in the log.
    log: EventLog
    # For each entity column, the shares in validation of missing ids and of ids with no history.
    missing_shares: tuple[float, ...] = ()
    unknown_shares: tuple[float, ...] = ()
    # The latest time span with only rare cases labeled. Its other events get `majority_label`.
    rare_only_span: tuple[float, float] | None = None

    @property
    def all_features(self) -> list[HistoryFeature]:
        return [feature for key in self.keys for feature in key.features]

    @property
    def feature_names(self) -> list[str]:
        return [feature.name for feature in self.all_features]

    @property
    def longest_window(self) -> float:
        return float(self.label_windows[-1])

    @property
    def max_gap(self) -> float:
        """A longer time without events indicates missing or misdated events."""
        return self.max_idle_time + _GAP_FRACTION * self.longest_window

    @property
    def max_lateness(self) -> float:
        """How long before `end` an event may be dated and still have complete windows."""
        return self.delay + _LATENESS_FRACTION * self.longest_window

    @cached_property
    def end(self) -> float:
        """The time of the latest event that is probably not misdated."""
        implausible_gap = self.max_gap + _IMPLAUSIBLE_GAP_WINDOWS * self.longest_window
        return self.log.find_end(self.max_gap, implausible_gap)

    @cached_property
    def label_end(self) -> float:
        """The time of the latest labeled event up to `end`."""
        return self.log.find_last_label_time(self.end)

    def compute_features(self, events: EventTable, freeze_times: Array | None = None) -> Array:
        """Aggregates the log and the earlier of `events`, whose own labels are ignored.

        `freeze_times` has, for each event, the time after which no label arrives. An event without
        a time is placed one tick after `end`.
        """
        unlabeled = events.replace_labels(np.full(len(events), np.nan))
        history = replace(self, log=self.log.merge_events(unlabeled))
        times = np.where(np.isnan(events.times), self.end + 1, events.times)
        features = np.empty((len(events), len(self.all_features)), np.float32, order="F")
        history.write_features(features, replace(events, times=times), freeze_times)
        return features

    def write_features(self, out: Array, events: EventTable, freeze_times: Array | None) -> None:
        """Aggregates only the log. The caller allocates `out`, since it may take gigabytes."""
        start, recent_amounts = 0, self._encode_events(self.log.recent)
        for key in self.keys:
            ids = key.compute_group_ids(events)
            indexes = self._build_indexes(key, recent_amounts, ids)
            if not key.entities:
                label_times = self._compute_label_times(indexes, events.times, freeze_times)
            query = ids, events.times, events.numbers, *label_times
            columns = out[:, start : start + len(key.features)]
            _write_in_blocks(columns, partial(self._compute_values, key, indexes, query), ids)
            start += len(key.features)
            del indexes  # Frees their memory before the next key's indexes are built.

    def merge_events(self, events: EventTable) -> "EventHistory":
        """A copy with `events` added and no event evicted."""
        return replace(self, log=EventLog.from_events(self.log.merge_events(events).events))

    def apply_update(self, events: EventTable, compact: bool = False) -> "EventHistory":
        """A copy with `events` added. Compaction evicts the events that no window can reach."""
        history = replace(self, log=self.log.merge_events(events))
        span, majority_label = self.rare_only_span, self.outcomes.majority_label
        if self.has_biased_labels(events) and not np.isnan(majority_label):
            times = events.times[~np.isnan(events.times + events.labels)]
            start = min(times.min(), self.label_end)
            if span and start <= span[1]:
                start = min(start, span[0])
            span = start, min(times.max(), history.end)
            history = replace(history, rare_only_span=span)
        if span and (events.times <= span[1]).any():
            history = replace(history, log=history.log.fill_labels(*span, majority_label))
        if not compact and len(history.log.recent) <= MAX_RECENT_EVENTS:
            return history
        stored = history.log.events
        ends = np.where(np.isnan(stored.labels), history.end, history.label_end)
        is_needed = stored.times >= ends - self.longest_window - self.max_lateness
        return replace(history, log=EventLog.from_events(stored[is_needed]))

    def has_biased_labels(self, events: EventTable) -> bool:
        """Whether the rate of rare labels in `events` is far above that in training."""
        labels = events.labels[~np.isnan(events.times + events.labels)].astype(float)
        prior = self.outcomes.priors[0, 0]
        limit = min(_BIASED_LABEL_RATIO * prior, (1 + prior) / 2)
        return bool(len(labels) and self.outcomes.encode_labels(labels)[0].mean() > limit)

    def format_values(self, name: str, values: Array, numbers: Array) -> list[str]:
        """The `values` of feature `name` in the user's units. `numbers` are those of their rows."""
        _, statistic, column, _ = self.all_features[self.feature_names.index(name)]
        scales, target_scales = self.scales, self.outcomes.scales
        if statistic == "deviation":
            means = scales.from_z_scores(scales.to_z_scores(numbers.T) - values)[column]
            pairs = zip(numbers[:, column], means, strict=True)
            texts = [f"{format_number(x)} against {format_number(mean, 3)}" for x, mean in pairs]
        elif statistic == "rate" and target_scales and column == len(self.outcomes.priors) - 1:
            texts = list(map(format_number, target_scales.from_z_scores(values[None])[0]))
        else:
            return format_statistic(statistic, values, self.timeline.is_date)
        return np.where(np.isnan(values), "none", texts).tolist()

    def _encode_events(self, events: EventTable) -> list[Array]:
        """The integer amounts that windows sum, in the order that `aggregates` defines."""
        labels = events.labels.astype(float)
        counts = np.ones(len(events), bool), ~np.isnan(labels)
        numbers = self.scales.quantize_values(events.numbers.T.astype(float))
        return [*counts, *self.outcomes.encode_labels(labels), *chain(*numbers)]

    def _build_indexes(
        self, key: GroupingKey, recent_amounts: list[Array], query_ids: Array
    ) -> list[EventIndex]:
        """An index of `log.recent` and a cached one of `log.base`, each unless it is empty."""
        base, recent, indexes = self.log.base, self.log.recent, []
        amount_count = 1 if len(key.entities) > 1 else None  # Pairs of entities are only counted.

        def build_base_index() -> EventIndex:
            ids, amounts = key.compute_group_ids(base), self._encode_events(base)
            return EventIndex(ids, base.times, amounts[:amount_count], ~np.isnan(ids))

        if len(recent):
            ids = key.compute_group_ids(recent)
            is_filtered = len(query_ids) <= _MAX_FILTERED_ROWS
            included = (ids == query_ids[:, None]).any(axis=0) if is_filtered else ~np.isnan(ids)
            indexes.append(EventIndex(ids, recent.times, recent_amounts[:amount_count], included))
        if 2 * len(query_ids) > len(base) > 0:
            # For a query about as long as the log, a cache would cost memory and save little time.
            indexes.append(build_base_index())
        elif len(base):
            indexes.append(base.get_or_compute(key.entities, build_base_index))
        return indexes

    def _compute_label_times(
        self, indexes: list[EventIndex], times: Array, freeze_times: Array | None
    ) -> tuple[Array, Array]:
        """The end of each row's label windows, and the label age beyond `delay`.

        The windows end with the latest known label, but at most one longest window ago. Stale
        labels therefore leave the windows, and the rates revert to the prior.
        """
        expected_end = times - self.delay
        cutoff = (times if freeze_times is None else np.minimum(times, freeze_times)) - self.delay
        oldest = np.minimum(expected_end - self.longest_window, cutoff)
        windows = TimeWindows(indexes, np.zeros(len(times)), oldest[None], cutoff)
        end = np.fmax(windows.find_event_time(LABELED_INDEX, last=True) + 1, oldest)
        return end, np.minimum(expected_end - end, self.period)

    def _build_event_statistics(
        self, indexes: list[EventIndex], lengths: Array, ids: Array, times: Array, numbers: Array
    ) -> EventStatistics:
        windows = TimeWindows(indexes, ids, times - lengths[:, None], times)
        return EventStatistics(windows, self.timeline.tick, times, numbers, self.scales)

    def _compute_values(
        self, key: GroupingKey, indexes: list[EventIndex], query: tuple[Array, ...], rows: Any
    ) -> Array:
        """The features of `key` for `rows` of the `query` arrays. Shape: (features, rows)."""
        ids, times, numbers, label_end, label_age = (array[rows] for array in query)
        group_ids, numbers = np.where(np.isnan(ids), -1, ids), numbers.T.astype(float)
        events = self._build_event_statistics(indexes, key.windows, group_ids, times, numbers)
        if any(feature.uses_labels for feature in key.features):
            starts = label_end - self.label_windows[:, None]
            windows = TimeWindows(indexes, group_ids, starts, label_end)
            labels = LabelStatistics(windows, self.timeline.tick, times, label_age, self.outcomes)
        values = np.empty((len(key.features), len(ids)), np.float32)
        for row, feature in zip(values, key.features, strict=True):
            statistic = getattr(labels if feature.uses_labels else events, feature.statistic)
            row[:] = statistic[feature.column, feature.window]
        values[:, np.isnan(ids)] = np.nan
        return values


def _write_in_blocks(out: Array, compute_values: Callable[[Any], Array], ids: Array) -> None:
    if len(ids) <= _BLOCK_ROWS:
        out[:] = compute_values(slice(None)).T
        return
    row_major = np.empty(out.shape, np.float32)  # Scattered writes need contiguous rows.

    def compute_block(rows: Array) -> None:
        row_major[rows] = compute_values(rows).T

    def copy_block(start: int) -> None:
        out[start : start + _BLOCK_ROWS] = row_major[start : start + _BLOCK_ROWS]

    # Queries that are sorted as the index is make the binary searches access memory sequentially.
    order = np.argsort(ids) if ids.any() else np.arange(len(ids))
    with ThreadPoolExecutor(choose_thread_count(_MAX_THREADS)) as pool:
        list(pool.map(compute_block, np.array_split(order, len(ids) // _BLOCK_ROWS)))
        list(pool.map(copy_block, range(0, len(ids), _BLOCK_ROWS)))
