"""Connects each related table to the labeled rows, directly or through other tables."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from autoimb.diagnostics import Parameter, Sensitive, format_names
from autoimb.errors import InputError
from autoimb.inference import name_hints
from autoimb.related import key_detection
from autoimb.related.key_detection import KeyMatch
from autoimb.related.sources import Source
from autoimb.related.time_detection import TimeDetector, compute_date_delay
from autoimb.runtime.arrays import Array
from autoimb.runtime.related.joins import Join
from autoimb.runtime.related.keys import take_or_fill

# Columns whose names do not show that they are one key must have this share of either table's keys.
_MIN_SHARED_KEYS = 0.5
_MIN_FOREIGN_KEY_OVERLAP = 0.1  # Less may be a `region_id` among the first customers' ids.
_MAX_KEY_COLUMNS = 3  # Of an inferred composite key.


@dataclass
class _Node:
    """A table that is already connected."""

    match: KeyMatch | None  # None for the labeled rows.
    is_child: bool
    is_below_child: bool  # Whether it is a child, or its columns are joined to one.
    compute_times: Callable[[], Array | None]  # The ticks as of which each of its rows is used.


class JoinPlanner:
    """Grows a tree from the labeled rows by the best join each time, so no cycle can arise."""

    def __init__(self, rows: Source, sources: list[Source], detector: TimeDetector) -> None:
        self.sources, self.detector = sources, detector
        self.nodes = {
            rows: _Node(None, False, False, lambda: detector.cutoffs if detector.cutoff else None)
        }
        self._timed = {source for source in sources if detector.list_time_columns(source)}

    def plan_joins(self) -> list[Join]:
        """The joins, each after its parent, without their value columns."""
        pending, joins = list(self.sources), []
        while pending:
            match = self._find_named_match(pending) or self._find_value_match(pending)
            if not match:
                raise self._build_join_error(pending)
            joins.append(self._add_join(self._extend_key(match)))
            pending.remove(match.source)
        return joins

    def _iter_matches(
        self, pending: list[Source], find_matches: Callable[[Source, Source], Iterator[KeyMatch]]
    ) -> Iterator[KeyMatch]:
        for parent, node in self.nodes.items():
            for match in (match for source in pending for match in find_matches(source, parent)):
                if node.match and match.parent_keys == node.match.keys:  # They are siblings.
                    match = replace(
                        match, parent=node.match.parent, parent_keys=node.match.parent_keys
                    )
                yield match

    def _is_valid(self, match: KeyMatch) -> bool:
        return bool(match.shared_key_count) and (match.is_unique or self._can_be_child(match))

    def _can_be_child(self, match: KeyMatch) -> bool:
        """False for a many-to-many join below a child, which would multiply its rows."""
        parent = self.nodes[match.parent]
        return not parent.is_below_child or (parent.is_child and match.is_parent_unique)

    def _find_named_match(self, pending: list[Source]) -> KeyMatch | None:
        def rank_match(match: KeyMatch) -> tuple[int, ...]:
            is_timed, parent = match.source in self._timed, self.nodes[match.parent]
            # Items that also name their customer must still take their order's time.
            inherits_time = not is_timed and match.parent in self._timed and parent.is_child
            inherits_time = inherits_time and match.is_parent_unique
            # A `country_code` that repeats in both tables is weaker evidence than an id.
            is_id = (
                match.is_unique or match.is_parent_unique or name_hints.is_id_name(match.keys[0])
            )
            return is_id, is_timed, inherits_time, not parent.match, match.shared_key_count

        matches = self._iter_matches(pending, key_detection.iter_named_matches)
        return max(filter(self._is_valid, matches), key=rank_match, default=None)

    def _find_value_match(self, pending: list[Source]) -> KeyMatch | None:
        def is_confirmed(match: KeyMatch) -> bool:
            key_count = min(len(match.index.keys), len(match.parent_index.keys))
            return match.shared_key_count >= _MIN_SHARED_KEYS * key_count and self._is_valid(match)

        def rank_match(match: KeyMatch) -> tuple[bool, float]:
            # A table's own `id` overlaps with any other serial number.
            is_foreign = name_hints.tokenize_name(match.keys[0]) != ["id"]
            return is_foreign and match.overlap >= _MIN_FOREIGN_KEY_OVERLAP, match.overlap

        # A key that is named alike and does not match is an error, and no reason to guess another.
        named = {m.source for m in self._iter_matches(pending, key_detection.iter_named_matches)}
        unnamed = [source for source in pending if source not in named]
        matches = self._iter_matches(unnamed, key_detection.iter_value_matches)
        return max(filter(is_confirmed, matches), key=rank_match, default=None)

    def _extend_key(self, match: KeyMatch) -> KeyMatch:
        """The composite of all shared columns, if only that identifies a row."""
        if match.source.declared_key or match.source in self._timed or match.is_unique:
            return match
        pairs = key_detection.list_shared_columns(match.source, match.parent)
        if not 1 < len(pairs) <= _MAX_KEY_COLUMNS:
            return match
        keys, parent_keys = zip(*pairs, strict=True)
        composite = replace(match, keys=keys, parent_keys=parent_keys)
        is_complete = composite.match_share >= _MIN_SHARED_KEYS * match.match_share
        return composite if composite.is_unique and is_complete else match

    def _add_join(self, match: KeyMatch) -> Join:
        source, parent = match.source, self.nodes[match.parent]
        timeline = self.detector.detect_timeline(match, parent.compute_times)
        # A bare list of keys is counted, so that being in it is a feature.
        has_events = bool(timeline) or source.frame.shape[1] == len(match.keys)
        if timeline and parent.is_child and parent.compute_times() is None:
            has_events = False  # As a lookup, it gives its parent a time.
        is_child = not match.is_unique or (has_events and self._can_be_child(match))

        @cache
        def compute_times() -> Array | None:
            if timeline:
                return timeline.parse_ticks(
                    source.frame[timeline.column.name], source.table.decimal
                )
            if (times := parent.compute_times()) is None:
                return None
            earliest = np.full(len(match.index.keys) + 1, np.nan)
            np.fmin.at(earliest, match.parent_codes, times)
            return take_or_fill(earliest[:-1], match.index.codes, np.nan)

        is_below_child = is_child or parent.is_below_child
        # A child without times spans all time, whatever the cutoffs of the labeled rows.
        is_untimed = is_child and not (timeline or parent.is_below_child)
        self.nodes[source] = _Node(
            match, is_child, is_below_child, (lambda: None) if is_untimed else compute_times
        )
        assert source.name
        return Join(
            source.name,
            list(match.keys),
            match.parent.name,
            list(match.parent_keys),
            match.matching,
            not is_child,
            timeline,
            source.table.decimal,
            match.match_share,
            compute_date_delay(source, timeline),
        )

    def _build_join_error(self, pending: list[Source]) -> InputError:
        hint = t"Name its key with {Parameter('related_key')}."
        matches = list(self._iter_matches(pending, key_detection.iter_named_matches))
        for match in matches:
            source, parent, keys = match.source, match.parent, format_names(match.keys)
            if match.shared_key_count:
                message = (
                    t"{source.title} cannot be joined to {parent.title} by {keys}, which repeats "
                    t"in both. One of them must have one row for each."
                )
                return InputError("many_to_many_join", message, hint)
            examples = [
                format_names(i.keys[:1]) or "none" for i in (match.index, match.parent_index)
            ]
            quoted = Sensitive(f": it has {examples[0]}, and they have {examples[1]}", "")
            message = t"No {keys} of {source.title} matches a row of {parent.title}{quoted}."
            return InputError(
                "unmatched_keys", message, t"Check their format. {hint}", match.keys[0]
            )
        message = (
            t"No key leads from the labeled rows to the related table "
            t"{format_names(source.name for source in pending)}."
        )
        return InputError("no_related_key", message, t"{hint} COL=OTHER joins different names.")
