"""Synthetic texts that replace a column's real ones in the stored Shapley background."""

import numpy as np
import pandas as pd

from autoimb.runtime.arrays import Array
from autoimb.runtime.parsing import cells
from autoimb.runtime.parsing.columns import get_vocabulary
from autoimb.runtime.schema import Schema

_TEXT_COUNT = 300  # The row count of the largest background set.
_MAX_SOURCE_ROWS = 2000  # Caps the real texts from which tokens are drawn.
_MAX_TOKENS = 200  # Per text, which bounds the model's size.
_MIN_STRATUM_ROWS = 20  # Tokens drawn from fewer texts could reproduce one of them.


def make_synthetic_texts(
    schema: Schema, frame: pd.DataFrame, strata: Array
) -> dict[str, list[str]]:
    """By column. Each text has a real row's length, and tokens drawn from that row's stratum."""
    rng, synthetic = np.random.default_rng(0), dict[str, list[str]]()
    for name, vocabulary in [(c.name, v) for c in schema.columns if (v := get_vocabulary(c))]:
        rows = rng.permutation(len(frame))[:_MAX_SOURCE_ROWS]
        indices, values = cells.deduplicate_cells(frame[name].iloc[rows])
        tokenized = [vocabulary.tokenize_text(cells.make_level_key(values[i])) for i in indices]
        tokens = np.array([token for row in tokenized for token in row], object)
        token_strata = np.repeat(strata[rows], list(map(len, tokenized)))
        texts = synthetic[name] = []
        for row, stratum in zip(tokenized[:_TEXT_COUNT], strata[rows], strict=False):
            is_large = np.count_nonzero(strata[rows] == stratum) >= _MIN_STRATUM_ROWS
            pool = tokens[token_strata == stratum] if is_large else tokens
            texts.append(" ".join(rng.choice(pool, min(len(row), _MAX_TOKENS))) if row else "")
    return synthetic
