"""The strata by which a large table is sampled: of its rows, or of its entities."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from autoimb import limits
from autoimb.inference.target.parsing import Target
from autoimb.io.table import TableReader
from autoimb.runtime.arrays import Array, find_indices
from autoimb.runtime.parsing.cells import deduplicate_cells, parse_numbers
from autoimb.runtime.parsing.keys import make_exact_key
from autoimb.utils.reservoir import COUNTED_STRATUM, Strata

_MIN_RELEVANCE = 0.7  # Below the rare values' 0.8, since the final sample gives other quartiles.
_WEIGHT_RATIO, _WEIGHT_BINS = 8, 17  # Rows whose weights differ by this ratio are stratified apart.
_HASH_SALT = np.uint64(0x9E3779B97F4A7C15)  # Without it, the id 0 would always be sampled.
_RARE_ENTITIES, _OTHER_ENTITIES = 1, 2  # The strata of whole entities.


@dataclass
class RowDesign:
    """Stratifies by the target's raw value or, given a numeric `target`, by whether it is rare."""

    reader: TableReader
    target_name: str
    weight_name: str | None = None
    target: Target | None = None
    unit: str = ""
    _values: pa.Array = field(default_factory=lambda: pa.array([""]), init=False)

    def stratify_batch(self, batch: pa.Table) -> Strata:
        outcomes = self.encode_outcomes(batch)
        if not self.weight_name:
            return Strata(outcomes)
        weights = parse_numbers(
            self.reader.convert_column(batch, self.weight_name), self.reader.decimal
        )[0]
        bins = np.log(np.fmax(weights, 1e-300)) / np.log(_WEIGHT_RATIO) + _WEIGHT_BINS / 2
        strata = outcomes * _WEIGHT_BINS + bins.clip(0, _WEIGHT_BINS - 1).astype(int)
        return Strata(np.where(outcomes == COUNTED_STRATUM, outcomes, strata))

    def encode_outcomes(self, batch: pa.Table) -> Array:
        """A row with no target gets `COUNTED_STRATUM`."""
        if not (self.target and self.target.relevance):
            return self._encode_values(batch[self.reader.names.index(self.target_name)])
        column = self.reader.convert_column(batch, self.target_name)
        y = parse_numbers(column, self.reader.decimal, self.unit)[0]
        is_known = np.isfinite(y) & ~np.isin(y, self.target.sentinels or [])
        is_rare = self.target.relevance(np.nan_to_num(y)) > _MIN_RELEVANCE
        return np.where(is_known, 1 + is_rare, COUNTED_STRATUM)

    def _encode_values(self, chunks: pa.ChunkedArray) -> Array:
        """Numbers the values as they appear. Those beyond `MAX_CLASSES` share one code."""
        column = chunks.combine_chunks()
        column = (
            column.cast(pa.string()) if pa.types.is_null(column.type) else column
        ).dictionary_encode()
        texts = column.dictionary.cast(pa.string())  # A column's type may differ between batches.
        if remaining_capacity := limits.MAX_CLASSES - len(self._values):
            new = texts.filter(pc.invert(pc.is_in(texts, self._values)))
            self._values = pa.concat_arrays([self._values, new[:remaining_capacity]])
        codes = pc.index_in(texts, self._values).fill_null(limits.MAX_CLASSES).to_numpy()
        return np.r_[codes, COUNTED_STRATUM][
            column.indices.cast(pa.int32()).fill_null(-1).to_numpy()
        ]


@dataclass(frozen=True)
class EntityDesign:
    """Stratifies whole entities by whether they have a rare row."""

    rows: RowDesign
    entity: str
    rare_hashes: Array  # This and the next are sorted results of `hash_ids`.
    oversized_hashes: Array  # Such as a guest's id. These rows, and those with none, are single.

    def stratify_batch(self, batch: pa.Table) -> Strata:
        outcomes = self.rows.encode_outcomes(batch)
        hashes = hash_ids(self.rows.reader.convert_column(batch, self.entity))
        hashes[find_indices(self.oversized_hashes, hashes) >= 0] = np.nan
        kinds = np.where(
            find_indices(self.rare_hashes, hashes) >= 0, _RARE_ENTITIES, _OTHER_ENTITIES
        )
        is_single = np.isnan(hashes)
        strata = np.where(is_single, _OTHER_ENTITIES + 1 + outcomes, kinds)
        return Strata(strata, hashes, 3 * outcomes + np.where(is_single, 0, kinds))


def hash_ids(column: pd.Series) -> Array:
    """Uniform in [0, 1), or NaN for a missing id. A number hashes as its text does."""
    if column.dtype.kind in "fiu":
        numbers = column.to_numpy(float, na_value=np.nan)
        return np.where(np.isnan(numbers), np.nan, _to_uniform(pd.util.hash_array(numbers)))
    indices, values = deduplicate_cells(column)
    keys = np.array(list(map(make_exact_key, values)), object)
    numbers = pd.to_numeric(keys, errors="coerce").astype(float)
    hashes = np.where(np.isnan(numbers), *map(pd.util.hash_array, (keys, numbers)))
    return np.where(keys == "", np.nan, _to_uniform(hashes))[indices]


def _to_uniform(hashes: Array) -> Array:
    return ((hashes ^ _HASH_SALT) >> np.uint64(11)) / 2**53
