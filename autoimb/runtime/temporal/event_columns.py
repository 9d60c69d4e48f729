"""Extracting events from a parsed table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..arrays import Array
from ..parsing.cells import Cells
from ..parsing.keys import hash_ids
from .events import EventTable, hash_rows
from .timeline import Timeline


@dataclass(frozen=True)
class EventColumns:
    """`time`, `numbers` and `identity_indices` index the matrix, so no cell is parsed twice."""

    timeline: Timeline
    entities: list[str]
    matchings: list[str]  # For each entity, a key of `keys.KEY_FUNCTIONS`.
    id: str | None  # The event id column, which is optional in new tables.
    time: int | None  # None if the time column is not a feature.
    numbers: Array
    identity_indices: Array  # With the time and the entities, they identify an event with no id.
    id_matching: ClassVar[str] = "exact"

    @property
    def required_columns(self) -> list[str]:
        return [self.timeline.column.name, *self.entities]

    def extract_events(
        self, columns: Mapping[str, Cells], matrix: Array, decimal: str
    ) -> EventTable:
        time = self.timeline.column
        parsed = time.parse_cells(columns[time.name], decimal)[0] if self.time is None else matrix
        times = self.timeline.to_ticks(parsed[:, self.time or 0])
        entities = np.empty((len(matrix), len(self.entities)))
        for index, name in enumerate(self.entities):
            entities[:, index] = hash_ids(columns[name], self.matchings[index])
        # Hashed as float32, since readers disagree on the last digits of a fraction.
        values = matrix[:, self.identity_indices].astype(np.float32)
        hashes = [hash_rows(np.column_stack([times, entities, values]))]
        if self.id:
            cells = columns.get(self.id)
            ids = times * np.nan if cells is None else hash_ids(cells, self.id_matching)
            # The hash includes the time, so that ids which restart in each file do not collide.
            hashes.append(hash_rows(np.column_stack([times, ids])) * ~np.isnan(ids))
        numbers = matrix[:, self.numbers].astype(np.float32)
        labels = np.full(len(matrix), np.nan, np.float32)
        return EventTable(times, entities, numbers, labels, np.column_stack(hashes))
