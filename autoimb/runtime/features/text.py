"""The text encoder of one training fold, stored as arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from .matrix import FeatureMatrix


@dataclass
class TextEncoder:
    """TF-IDF with sublinear TF. Each column's word and character block has L2 norm 1."""

    key: str  # The cache key, equal for identical encoders.
    idf: dict[int, list[Array]]  # By column: word IDF, then character IDF. 0 if unused.

    def transform(self, rows: FeatureMatrix) -> Any:
        return self.transform_counts({column: rows.get_ngram_counts(column) for column in self.idf})

    def transform_counts(self, counts: dict[int, list[Any]]) -> Any:
        """Modifies `counts` in place."""
        from scipy import sparse

        blocks = []
        for column, block_idfs in self.idf.items():
            for block, idf in zip(counts[column], block_idfs, strict=True):
                block.data = (1 + np.log(block.data)) * idf.astype(np.float32)[block.indices]
                block.eliminate_zeros()
                # The extra 0 keeps the start of an empty last row in range.
                squares = np.append(np.square(block.data, dtype=float), 0)
                squares = np.add.reduceat(squares, block.indptr[:-1])
                block.data /= np.repeat(np.sqrt(squares), np.diff(block.indptr))
                blocks.append(block)
        return sparse.hstack(blocks, "csr") if len(blocks) > 1 else blocks[0]
