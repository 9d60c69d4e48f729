"""The feature encoders of one training fold, and the model inputs that they build."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Array
from ..predictors.estimators import SparseLinearPredictor
from .categorical import CategoryEncoder, EncodedCategories
from .matrix import FeatureMatrix
from .numeric import NumberEncoder
from .text import TextEncoder

# The encodings that a model can request. `trees` keeps NaN, `native` keeps NaN and categorical
# dtypes, and `sparse` is a CSR matrix with a column for each n-gram and level. The others are dense
# and imputed: z-scores, their quantile transform, or z-scores plus linear splines or bins.
# `codes` has only the z-scores with NaN, and each category's level code.
INPUT_KINDS = ("trees", "native", "sparse", "scaled", "ranks", "splines", "bins", "codes")
_SPARSE_NUMBERS_NORM = 0.7  # The L2 norm of the numeric block. Each other block has norm 1.


class EncodedFeatures(NamedTuple):
    """Encoded rows, from which each kind of model input is assembled."""

    numbers: Array  # Standardized, and NaN where missing.
    categories: EncodedCategories
    ngrams: Any  # A CSR matrix, or None without text.
    scores: Array  # The outputs of the `LinearScore` models.


@dataclass
class LinearScore:
    """A sparse linear model whose outputs are features for the models that need dense input."""

    key: str  # The cache key, equal for identical models.
    uses_text: bool  # If False, its inputs are the levels and their pairs.
    model: SparseLinearPredictor


@dataclass
class FeatureEncoder:
    key: str  # Equal for identical encoders, so that an ensemble encodes each fold once.
    numbers: NumberEncoder
    categories: CategoryEncoder
    text: TextEncoder | None = None
    scores: tuple[LinearScore, ...] = ()
    level_pairs: bool = False  # Whether the model input includes pairs of levels.

    def deduplicate_components(self, parts: dict[str, Any]) -> "FeatureEncoder":
        """Interns this encoder and its components in `parts`, by key, and returns the result."""

        def intern_component(part: Any) -> Any:
            return part and parts.setdefault(part.key, part)

        self.categories, self.text = intern_component(self.categories), intern_component(self.text)
        self.scores = tuple(map(intern_component, self.scores))
        return intern_component(self)

    def transform(
        self, rows: FeatureMatrix, cache: dict[str, Any] | None = None
    ) -> EncodedFeatures:
        """Encoders that share a `cache` for the same `rows` run each common component once."""
        outputs = {} if cache is None else cache

        def get_or_compute(key: str, compute: Callable[..., Any], *arguments: Any) -> Any:
            if key not in outputs:
                outputs[key] = compute(*arguments)
            return outputs[key]

        def compute_score(part: LinearScore) -> Array:
            X = ngrams if part.uses_text else self.categories.build_sparse_matrix(levels, True)
            return part.model(X)

        levels = get_or_compute(self.categories.key, self.categories.transform, rows.matrix)
        ngrams = get_or_compute(self.text.key, self.text.transform, rows) if self.text else None
        scores = [get_or_compute(part.key, compute_score, part) for part in self.scores]
        numbers = get_or_compute(self.key, self.numbers.transform, rows.matrix)
        return EncodedFeatures(numbers, levels, ngrams, np.hstack([numbers[:, :0], *scores]))

    def build_model_input(self, kind: str, rows: EncodedFeatures) -> Any:
        """A float32 array, for `native` a DataFrame, or for `sparse` a CSR matrix."""
        levels = rows.categories
        if kind == "sparse":
            return self._build_sparse_input(rows)
        if kind == "native":
            numbers = pd.DataFrame(np.c_[rows.numbers, rows.scores]).add_prefix("number_")
            categories = pd.DataFrame(self.categories.to_categoricals(levels))
            return pd.concat([numbers, categories], axis=1)
        if kind == "codes":
            codes = levels.indices - self.categories.offsets
            return np.concatenate([rows.numbers, codes], axis=1, dtype=np.float32)
        if kind == "trees":
            blocks, splines = [rows.numbers, levels.target_encodings], list[Array]()
        else:
            blocks, splines = self.numbers.build_dense_blocks(kind, rows.numbers)
            blocks += self.categories.build_dense_blocks(levels)
        blocks += [levels.statistics, *splines, rows.scores]
        blocks += [levels.pair_statistics] * self.level_pairs
        return np.ascontiguousarray(np.concatenate(blocks, axis=1, dtype=np.float32))

    def _build_sparse_input(self, rows: EncodedFeatures) -> Any:
        from scipy import sparse

        ranks, _ = self.numbers.build_dense_blocks("ranks", rows.numbers)
        numbers = np.concatenate(ranks, axis=1, dtype=np.float32)
        numbers *= _SPARSE_NUMBERS_NORM / np.sqrt(max(numbers.shape[1], 1))
        levels = self.categories.build_sparse_matrix(rows.categories, self.level_pairs)
        blocks = [sparse.csr_matrix(numbers), levels]
        return sparse.hstack(blocks if rows.ngrams is None else [*blocks, rows.ngrams], "csr")
