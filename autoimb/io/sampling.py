"""Reads a table whole or, if it has too many rows, as a weighted sample."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from autoimb import limits
from autoimb.io.raw import concatenate_batches
from autoimb.io.table import Table, TableReader
from autoimb.utils.reservoir import Strata, StratifiedReservoir


def read_sample(
    reader: TableReader, max_rows: float, stratify: Callable[[pa.Table], Strata] | None = None
) -> Table:
    """At most `max_rows` rows, and no more than fit in memory. By default a uniform sample."""
    reservoir = StratifiedReservoir(pa.Table.take, concatenate_batches)
    available, byte_count = limits.get_available_memory(), 0
    for batch in reader.iter_batches():
        byte_count += batch.nbytes
        capacity = limits.estimate_row_capacity(
            byte_count / reader.row_count, len(reader.names), available
        )
        strata = stratify(batch) if stratify else Strata(np.ones(len(batch), int))
        reservoir.add_batch(batch, strata, int(min(max_rows, capacity)))
    rows, indices, weights = reservoir.get_sample()
    del reservoir
    table = reader.convert_batch(rows, None if weights is None else pd.Index(indices + 1))
    return replace(table, sampling_weights=weights)
