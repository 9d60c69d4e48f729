"""Events with hashed ids, and a log that deduplicates them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Array, find_indices

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # Knuth's constant for multiplicative hashing.
_MAX_OUTLIERS = 20  # Up to this many events after a gap do not show that the log has resumed.
_FIELDS = "times", "entities", "numbers", "labels", "hashes"


def hash_rows(values: Array) -> Array:
    """A 64-bit hash of each row of a float matrix."""
    canonical: Array = np.where(np.isnan(values), np.inf, values) + 0.0  # -0.0 becomes 0.0.
    bits: Array = canonical.view(np.uint64)
    bits += np.arange(1, values.shape[1] + 1, dtype=np.uint64) * _HASH_MULTIPLIER
    for _ in range(3):
        bits ^= bits >> np.uint64(32)
        bits *= _HASH_MULTIPLIER
    return (bits ^ (bits >> np.uint64(32))).sum(axis=1)


@dataclass(frozen=True, eq=False)
class EventTable:
    """Events by column. NaN marks a missing time, entity, number or label."""

    times: Array  # In ticks.
    entities: Array  # A column of hashed ids for each entity.
    numbers: Array
    labels: Array  # The class index, or the numeric target.
    hashes: Array  # Column 0 hashes the values. Optional column 1 hashes the event id, or is 0.
    _cache: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: Any) -> "EventTable":
        return EventTable(*(getattr(self, name)[rows] for name in _FIELDS))

    def __reduce__(self) -> tuple[Any, ...]:
        return EventTable, tuple(getattr(self, name) for name in _FIELDS)

    @staticmethod
    def concatenate_tables(parts: Sequence["EventTable"]) -> "EventTable":
        columns: list[Any] = [np.concatenate([getattr(p, name) for p in parts]) for name in _FIELDS]
        return EventTable(*columns)

    def replace_labels(self, labels: Array) -> "EventTable":
        return replace(self, labels=labels.astype(np.float32))

    def get_or_compute(self, key: Any, compute: Callable[[], Any]) -> Any:
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    def sort_by_time(self) -> "EventTable":
        is_sorted = (self.times[1:] >= self.times[:-1]).all()
        return self if is_sorted else self[np.argsort(self.times, kind="stable")]

    def drop_duplicates(self) -> "EventTable":
        """Keeps one event per id. Equal rows without an id are kept, and get distinct hashes."""
        if len(self) < 2:
            return self
        order: Array = np.argsort(self.hashes[:, 0], kind="stable")
        sorted_hashes, hashes = self.hashes[order, 0], self.hashes.copy()
        occurrence_indices: Array = np.arange(len(self)) - sorted_hashes.searchsorted(sorted_hashes)
        hashes[order, 0] += occurrence_indices.astype(np.uint64) * _HASH_MULTIPLIER
        rehashed = replace(self, hashes=hashes)
        if hashes.shape[1] == 1:
            return rehashed
        keys: Array = np.where(hashes[:, 1], hashes[:, 1], hashes[:, 0])
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        return rehashed.update_labels(first[inverse], self.labels)[np.sort(first)]

    def find_events(self, others: "EventTable") -> Array:
        """The index of each of `others`, or -1. Matches by id if both have one, else by values."""
        if not len(self):
            return np.full(len(others), -1)
        indices = self._find_by_hash(others, 0)
        if self.hashes.shape[1] > 1 and (has_id := others.hashes[:, 1] != 0).any():
            indices[has_id & (self.hashes[indices, 1] != 0)] = -1
            by_id = self._find_by_hash(others, 1)
            indices = np.where(has_id & (by_id >= 0), by_id, indices)
        return indices

    def _find_by_hash(self, others: "EventTable", column: int) -> Array:
        hashes = self.hashes[:, column]
        order = self.get_or_compute(("hash order", column), hashes.argsort)
        sorted_hashes = self.get_or_compute(("sorted hashes", column), lambda: hashes[order])
        indices = find_indices(sorted_hashes, others.hashes[:, column])
        return np.where(indices < 0, -1, order[indices])

    def find_unlabeled(self, start: float, end: float) -> Array:
        """The indices of the unlabeled events in [start, end]. `times` must be sorted."""
        first, stop = self.times.searchsorted(start), self.times.searchsorted(end, "right")
        return first + np.flatnonzero(np.isnan(self.labels[first:stop]))

    def update_labels(self, rows: Array, labels: Array) -> "EventTable":
        """A NaN in `labels` does not overwrite a known label."""
        is_changed: Array = ~np.isnan(labels) & (self.labels[rows] != labels)
        if not is_changed.any():
            return self
        updated = self.labels.copy()
        updated[rows[is_changed]] = labels[is_changed]
        return replace(self, labels=updated)


@dataclass(frozen=True)
class EventLog:
    """Two tables sorted by time. New events join `recent`, so the indexes of `base` stay valid."""

    base: EventTable
    recent: EventTable

    def __len__(self) -> int:
        return len(self.base) + len(self.recent)

    @classmethod
    def from_events(cls, events: EventTable) -> "EventLog":
        return cls(events, events[np.zeros(len(events), bool)])

    @property
    def events(self) -> EventTable:
        return EventTable.concatenate_tables([self.base, self.recent]).sort_by_time()

    def find_end(self, max_gap: float, implausible_gap: float) -> float:
        """The time of the latest event that is probably not misdated.

        Misdated are up to `_MAX_OUTLIERS` events after a gap of over `max_gap`, or any minority
        after `implausible_gap`. If their dates are correct, more follow and the end advances.
        """

        def find_gap_starts(times: Array) -> Array:
            return times[np.diff(times, append=np.inf) > max_gap]

        find_in_base = partial(find_gap_starts, self.base.times)
        base_starts = self.base.get_or_compute(("gaps", max_gap), find_in_base)
        starts: Array = np.union1d(base_starts, find_gap_starts(self.recent.times))
        gaps, later_counts = np.full(len(starts), np.inf), np.zeros(len(starts), int)
        for times in (self.base.times, self.recent.times):
            indices: Array = times.searchsorted(starts, "right")
            later_counts += len(times) - indices
            has_next: Array = indices < len(times)
            part_gaps: Array = times[indices[has_next]] - starts[has_next]
            gaps[has_next] = np.minimum(gaps[has_next], part_gaps)
        limits: Array = np.where(later_counts <= _MAX_OUTLIERS, max_gap, implausible_gap)
        is_end: Array = (gaps > limits) & (later_counts < len(self) / 2)
        return float(starts[is_end.argmax()])

    def find_last_label_time(self, end: float) -> float:
        """The time of the latest labeled event up to `end`."""

        def find_time(part: EventTable) -> float:
            times = part.get_or_compute("label times", lambda: part.times[~np.isnan(part.labels)])
            count = times.searchsorted(end, "right")
            return times[count - 1] if count else -np.inf

        return max(find_time(self.base), find_time(self.recent))

    def count_unlabeled(self, start: float, end: float) -> int:
        return sum(len(part.find_unlabeled(start, end)) for part in (self.base, self.recent))

    def fill_labels(self, start: float, end: float, label: float) -> "EventLog":
        """Assigns `label` to the unlabeled events in [start, end]."""
        parts = [(part, part.find_unlabeled(start, end)) for part in (self.base, self.recent)]
        return EventLog(*(p.update_labels(rows, np.full(len(rows), label)) for p, rows in parts))

    def merge_events(self, events: EventTable) -> "EventLog":
        """A known event only updates its label, and one without a time is skipped.

        The result is cached on `events`, since an update and its checks both need it.
        """
        return events.get_or_compute(self, partial(self._build_merged_log, events))

    def _build_merged_log(self, events: EventTable) -> "EventLog":
        new, parts = events[~np.isnan(events.times)].drop_duplicates(), []
        for part in (self.base, self.recent):
            rows = part.find_events(new)
            if (is_known := rows >= 0).any():
                part, new = part.update_labels(rows[is_known], new.labels[is_known]), new[~is_known]
            parts.append(part)
        if len(new):
            parts[1] = EventTable.concatenate_tables([parts[1], new]).sort_by_time()
        return EventLog(*parts)
