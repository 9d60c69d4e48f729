"""Entity codes: their encoding, their nesting, and the sample that is held out as new entities."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from autoimb.inference.target.parsing import Target
from autoimb.runtime.arrays import Array
from autoimb.runtime.parsing import cells
from autoimb.runtime.parsing.keys import make_exact_key

MIN_ENTITIES = 20  # Fewer values are a category, and too few for grouped folds.
_ROWS_PER_MISMATCH = 50  # Nesting tolerates one mismatch in this many rows.
# The target is constant within entities if at least this many mismatches are expected by chance,
# and the ratio of observed to expected ones is at most this.
_MIN_EXPECTED_MISMATCHES, _MAX_MISMATCH_RATIO = 15, 0.05
_MIN_RARE_ROWS = 40  # Fewer cannot be split into a score for new entities and one for known ones.
# Held-out entities lie within one fold, so they are scored as new; the others are split by row.
# Their share covers this many rare rows and entities, within these bounds.
_HELD_OUT_RARE_ROWS, _HELD_OUT_ENTITIES, _HELD_OUT_SHARE_BOUNDS = 300, 200, (0.25, 0.5)


@dataclass(frozen=True)
class Entity:
    """An id that is a feature, so that known and new entities are scored separately."""

    name: str
    codes: Array
    primary_scope: str  # The entities of the main score: "new", "known" or "all".


def _count_rare_rows(target: Target) -> int:
    """The rows outside the largest stratum; all rows for a target with no rare range."""
    return int(len(target.y) - np.bincount(target.strata).max()) or len(target.y)


def can_score_new_and_known(target: Target) -> bool:
    return _count_rare_rows(target) >= _MIN_RARE_ROWS


def sample_held_out_mask(codes: Array, target: Target, rng: np.random.Generator) -> Array:
    """Whether each row's entity is held out: a systematic sample, ordered by rare row count."""
    entity_count = codes.max() + 1
    share = max(_HELD_OUT_RARE_ROWS / _count_rare_rows(target), _HELD_OUT_ENTITIES / entity_count)
    share = np.clip(share, *_HELD_OUT_SHARE_BOUNDS)
    rare_counts = np.bincount(codes, target.strata != target.majority_stratum)
    ranks = np.argsort(np.argsort(rare_counts + rng.random(entity_count))) + rng.random() / share
    return (np.floor((ranks + 1) * share) > np.floor(ranks * share))[codes]


def encode_entities(values: pd.Series) -> Array:
    """An integer code for each entity. Each row with a missing id gets its own code."""
    if values.dtype.kind not in "fiu":
        indices, distinct = cells.deduplicate_cells(values)
        values = pd.Series([make_exact_key(value) or None for value in distinct]).take(indices)
    codes = pd.factorize(values)[0]
    is_missing = codes < 0
    codes[is_missing] = codes.max() + 1 + np.arange(is_missing.sum())
    return pd.factorize(codes)[0]


def is_recurring_id(values: pd.Series) -> bool:
    """Whether an id repeats, and has enough distinct values for grouped folds."""
    return MIN_ENTITIES <= values.nunique() < values.count()


def is_nested_in(inner: Array, outer: Array) -> bool:
    """Whether each inner entity lies within one outer entity, except for a few rows."""
    return count_mismatches(inner, outer) <= len(inner) / _ROWS_PER_MISMATCH


def count_mismatches(codes: Array, values: Array) -> int:
    """The rows whose value differs from that of their entity's last row."""
    last_values = np.empty(codes.max() + 1, values.dtype)
    last_values[codes] = values
    return int(np.count_nonzero(last_values[codes] != values))


def find_coarsest_entity(ids: dict[str, Array]) -> str:
    """The outermost id that the finest one is nested in, as orders are in their customers."""
    coarsest, *coarser = sorted(ids, key=lambda name: -ids[name].max())
    for name in coarser:
        if is_nested_in(ids[coarsest], ids[name]):
            coarsest = name
    return coarsest


def has_constant_target(codes: Array, target: Target) -> bool:
    """Whether each entity's rows share one target, so that its id could only be memorized."""
    shares = np.unique(target.y, return_counts=True)[1] / len(codes)
    expected = (len(codes) - codes.max() - 1) * (1 - shares @ shares)
    observed = count_mismatches(codes, target.y)
    return bool(expected >= _MIN_EXPECTED_MISMATCHES and observed <= _MAX_MISMATCH_RATIO * expected)
