"""Warnings about events that are scored with a history, or added to it."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..arrays import Array, find_indices
from ..input_warning import InputWarning
from .events import EventLog, EventTable
from .history import EventHistory

_STALE_PERIODS = 2  # Labels are stale once they are this many validation periods old.
_MIN_DISTINCT_IDS = 20  # Fewer ids may all be new by chance.
_MIN_BIASED_LABELS = 10  # Fewer labels may all be rare by chance.


def check_scored_events(history: EventHistory, events: EventTable) -> Iterator[InputWarning]:
    """Reports events and labels that the features of `events` need but the log lacks."""
    yield from _check_missing_times(history, events)
    times, format_time = events.times[~np.isnan(events.times)], history.timeline.format_timestamp
    if not len(times):
        return
    later = times[times > history.end]
    if len(later) and later.min() - history.end > history.max_gap:
        gap = f"from {format_time(history.end)} to {format_time(later.min())}"
        message = f"The history is stale: it has no event {gap}."
        yield InputWarning("stale_history", message, "Add any missing events with update.")
    if np.median(times) - history.delay - history.label_end > _STALE_PERIODS * history.period:
        max_age = history.timeline.format_duration(history.period)
        message = (
            f"The labels are stale: the latest is dated {format_time(history.label_end)}, and the "
            f"model was validated with a label age of up to {max_age}. Recall may be lower."
        )
        yield InputWarning("stale_labels", message, "Add newer labels with update.")
    if times.min() < history.end - history.max_lateness:
        message = (
            f"Some rows are dated well before {format_time(history.end)}, where the history ends. "
            "The model no longer holds all the events in their windows."
        )
        yield InputWarning("truncated_history", message)


def check_update(
    before: EventHistory, after: EventHistory, events: EventTable
) -> Iterator[InputWarning]:
    """`after` is `before.apply_update(events)`."""
    yield from _check_missing_times(before, events)
    if (is_misdated := events.times > after.end).any():
        name, format_time = after.timeline.column.name, after.timeline.format_timestamp
        message = (
            f"Events dated long after the rest of the history: {is_misdated.sum():,}, up to "
            f"{format_time(events.times[is_misdated].max())}. They are kept, but its end stays at "
            f"{format_time(after.end)} until more follow."
        )
        yield InputWarning("misdated_events", message, f"Check their {name!r}.", name)
    if not before.has_biased_labels(events):
        return
    # `merge_events` returns the log that it cached during `apply_update`.
    if (span := after.rare_only_span) and before.log.merge_events(events).count_unlabeled(*span):
        message = (
            "These labels are mostly of rare cases, so the unlabeled events up to the last of "
            "them are imputed with the majority class."
        )
        yield InputWarning("imputed_labels", message, "To correct that, add labels with update.")
    elif (count := np.count_nonzero(~np.isnan(events.labels))) >= _MIN_BIASED_LABELS:
        message = f"Far more of these {count:,} labels are rare than in training."
        hint = "If the other events or their labels are missing, add them with update."
        yield InputWarning("biased_labels", message, hint)


def _check_missing_times(history: EventHistory, events: EventTable) -> Iterator[InputWarning]:
    if np.isnan(events.times).any():
        name, end = history.timeline.column.name, history.timeline.format_timestamp(history.end)
        message = f"Rows with no {name!r} join no history. They are scored as of its end, {end}."
        yield InputWarning("missing_times", message, column=name)


def check_entities(
    history: EventHistory, names: list[str], events: EventTable
) -> Iterator[InputWarning]:
    """At most one warning for each entity column, if its ids are missing or not in the log."""
    shares = zip(names, history.missing_shares, history.unknown_shares, strict=True)
    for index, (name, missing_share, unknown_share) in enumerate(shares if len(events) else []):
        ids, code = events.entities[:, index], None
        if (share := np.isnan(ids).mean()) > 0.5 > 2 * missing_share:
            code, finding = "missing_ids", f"missing, against {missing_share:.0%}"
        elif len(ids) >= _MIN_DISTINCT_IDS and unknown_share < 0.5:
            is_unknown = find_unknown_ids(history.log, index, ids)
            share, distinct_count = is_unknown.mean(), len(np.unique(ids[is_unknown]))
            if share > (1 + unknown_share) / 2 and distinct_count >= _MIN_DISTINCT_IDS:
                code, finding = "unknown_ids", f"not in the history, against {unknown_share:.0%}"
        if code:
            message = f"Column {name!r}: {share:.0%} of its ids are {finding} in validation."
            yield InputWarning(code, message, "Check its format.", name)


def find_unknown_ids(log: EventLog, entity_index: int, ids: Array) -> Array:
    """A mask of the `ids` that are not missing and have no event in `log`."""
    is_unknown = ~np.isnan(ids)
    for part in (log.base, log.recent):
        list_ids = partial(np.unique, part.entities[:, entity_index])
        is_unknown &= find_indices(part.get_or_compute(("ids", entity_index), list_ids), ids) < 0
    return is_unknown
