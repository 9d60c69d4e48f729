"""A stratified sample of a stream, in bounded memory (Cohen and Kaplan's bottom-k sketch)."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from autoimb.runtime.arrays import Array
from autoimb.utils.sampling import compute_stratum_cap

_OVERFLOW_FACTOR = 1.25  # Rows are evicted once they exceed the capacity by this factor.
COUNTED_STRATUM = 0  # Only its count is needed, so once rows are evicted it keeps few.
_COUNTED_SHARE = 0.01  # Of the capacity.


class Strata(NamedTuple):
    codes: Array
    priorities: Array | None = None  # Uniform in [0, 1). NaN or None stands for a random one.
    substrata: Array | None = (
        None  # They subdivide the strata. The weights make their counts exact.
    )


class Sample[T](NamedTuple):
    rows: T
    indices: Array  # Of the rows in the stream, ascending.
    weights: Array | None  # The rows of the stream that each stands for; None if all were kept.


class _Part[T](NamedTuple):
    rows: T
    indices: Array
    strata: Array
    substrata: Array
    priorities: Array


class StratifiedReservoir[T]:
    """Keeps all rows of the small strata, and in the others those of the lowest priority.

    Rows with equal priorities, such as the hash of their entity, are kept or evicted together.
    """

    def __init__(
        self, select: Callable[[T, Array], T], concatenate: Callable[[Sequence[T]], T]
    ) -> None:
        self._select, self._concatenate = select, concatenate
        self._parts: list[_Part[T]] = []
        self._thresholds = np.empty(0)  # By stratum, the priority from which rows are evicted.
        self._substratum_counts = np.empty(0, int)
        self._row_count = self._held_count = self._capacity = 0
        self._rng = np.random.default_rng(0)

    def add_batch(self, rows: T, design: Strata, capacity: int) -> None:
        strata, priorities, substrata = design
        random = self._rng.random(len(strata))
        substrata = strata if substrata is None else substrata
        priorities = (
            random if priorities is None else np.where(np.isnan(priorities), random, priorities)
        )
        counts = np.bincount(substrata, minlength=len(self._substratum_counts))
        counts[: len(self._substratum_counts)] += self._substratum_counts
        new_strata_count = max(0, strata.max(initial=0) + 1 - len(self._thresholds))
        self._thresholds = np.append(self._thresholds, np.ones(new_strata_count))
        indices = np.arange(self._row_count, self._row_count + len(strata))
        self._parts.append(
            part := self._filter_part(_Part(rows, indices, strata, substrata, priorities))
        )
        self._substratum_counts, self._capacity = counts, capacity
        self._row_count += len(strata)
        self._held_count += len(part.indices)
        if self._held_count > _OVERFLOW_FACTOR * capacity:
            self._evict_rows()

    def get_sample(self) -> Sample[T]:
        if self._held_count > self._capacity:
            self._evict_rows()
        rows, indices, _, substrata, _ = self._merge_parts()
        if len(indices) == self._row_count:
            return Sample(rows, indices, None)
        return Sample(
            rows, indices, self._substratum_counts[substrata] / np.bincount(substrata)[substrata]
        )

    def _evict_rows(self) -> None:
        strata = np.concatenate([part.strata for part in self._parts])
        priorities = np.concatenate([part.priorities for part in self._parts])
        counts = np.bincount(strata)
        counted_cap = min(int(counts[COUNTED_STRATUM]), 1 + int(_COUNTED_SHARE * self._capacity))
        others = np.append(np.delete(counts, COUNTED_STRATUM), 0)
        caps = np.full(len(counts), compute_stratum_cap(others, self._capacity - counted_cap))
        caps[COUNTED_STRATUM] = counted_cap
        for stratum in np.flatnonzero(counts > caps):
            cap = caps[stratum]
            self._thresholds[stratum] = np.partition(priorities[strata == stratum], cap)[cap]
        for index, part in enumerate(self._parts):  # One by one, so that each frees its memory.
            self._parts[index] = self._filter_part(part)
        self._held_count = len(self._merge_parts().indices)

    def _filter_part(self, part: _Part[T]) -> _Part[T]:
        if (is_kept := part.priorities < self._thresholds[part.strata]).all():
            return part
        kept = np.flatnonzero(is_kept)
        return _Part(self._select(part.rows, kept), *(values[kept] for values in part[1:]))

    def _merge_parts(self) -> _Part[T]:
        rows, *arrays = zip(*self._parts, strict=True)
        self._parts = [_Part(self._concatenate(rows), *map(np.concatenate, arrays))]
        return self._parts[0]
