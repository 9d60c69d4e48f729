"""Fits the encoder of every kind of feature on one training fold."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from autoimb.dataset.blocks import FeatureBlocks, FeatureFlag
from autoimb.features.categorical import fit_category_encoder
from autoimb.features.linear_score import fit_oof_scores
from autoimb.features.numeric import fit_number_encoder
from autoimb.features.selection import rank_by_split_gain, rank_features
from autoimb.features.targets import encode_targets
from autoimb.features.text import fit_text_encoder
from autoimb.runtime.arrays import Array
from autoimb.runtime.features.categorical import CategoryEncoder, EncodedCategories
from autoimb.runtime.features.encoder import EncodedFeatures, FeatureEncoder, LinearScore
from autoimb.runtime.features.matrix import FeatureMatrix
from autoimb.runtime.features.numeric import NumberEncoder


@dataclass(frozen=True)
class FeatureOptions:
    """A trial's feature settings. The first seven are the search's `features__` parameters."""

    pairs: bool = False  # Whether to add interactions of two numbers.
    level_pairs: bool = False  # Whether to add those of two levels.
    trend: bool = False  # Whether times may exceed their training range.
    codes: bool = True  # Whether numbers that may be codes are also encoded as categories.
    select: bool = False  # Whether to keep only the significant numbers.
    drift: bool = True  # Whether to use the features in `FeatureBlocks.drift`.
    top_numbers: int | None = None  # The numeric features to keep, by a quick booster's gains.
    max_numeric_features: int | None = None
    linear_scores: bool = True  # Whether to add linear models' scores of the text and the levels.


@dataclass
class FoldEncoder:
    """Fits encoders on one fold's training rows, and caches the components that they share."""

    key: str  # Identifies the fold's rows, and prefixes every cache key.
    rows: FeatureMatrix
    blocks: FeatureBlocks
    y: Array
    n_classes: int  # 0 for regression.
    groups: Array
    clip_quantile: float = 1.0  # Without a trend, times are clipped at this training quantile.
    _cache: dict[str, Any] = field(default_factory=dict, init=False)

    def fit(self, options: FeatureOptions) -> tuple[FeatureEncoder, EncodedFeatures]:
        """The exportable encoder, and the training rows with their cross-fitted features."""
        blocks = self.blocks if options.codes else self._blocks_without_codes
        columns = self._select_numeric_columns(options)
        tag = f"{options.pairs} {options.trend} {zlib.crc32(columns.tobytes())}"  # For cache keys.
        numbers = self._fit_cached(f"numbers {tag}", self._fit_numbers, columns, options)
        z_scores = numbers.transform(self.rows.matrix)
        name = f"levels {len(blocks.codes)}"
        categories, levels = self._fit_cached(
            name, fit_category_encoder, self.rows.matrix, self._targets, self.groups, blocks
        )
        text, ngrams, scores = None, None, []
        if len(blocks.texts):
            text, ngrams = self._fit_cached("text", fit_text_encoder, self.rows, blocks.texts)
            if options.linear_scores and ngrams.nnz:
                scores.append(self._fit_cached("text score", self._fit_linear_score, ngrams, True))
        if options.linear_scores and blocks.has_high_cardinality:
            scores.append(
                self._fit_cached(f"{name} score", self._fit_level_score, categories, levels)
            )
        models = tuple(model for model, _ in scores)
        key = f"{self.key}/{tag} {name} {len(models)} {options.level_pairs}"
        encoder = FeatureEncoder(key, numbers, categories, text, models, options.level_pairs)
        outputs = np.hstack([z_scores[:, :0], *(values for _, values in scores)])
        return encoder, EncodedFeatures(z_scores, levels, ngrams, outputs)

    def _fit_cached(self, name: str, fit: Callable[..., Any], *arguments: Any) -> Any:
        key = f"{self.key}/{name}"
        if key not in self._cache:
            self._cache[key] = fit(key, *arguments)
        return self._cache[key]

    @cached_property
    def _blocks_without_codes(self) -> FeatureBlocks:
        return self.blocks.clear_flags(FeatureFlag.CODE) if len(self.blocks.codes) else self.blocks

    @cached_property
    def _targets(self) -> Array:
        return encode_targets(self.y, self.n_classes)

    @cached_property
    def _feature_ranking(self) -> tuple[Array, int]:
        return rank_features(self.rows.matrix[:, self.blocks.numbers], self._targets)

    def _select_numeric_columns(self, options: FeatureOptions) -> Array:
        columns = self.blocks.numbers
        count = min(len(columns), options.max_numeric_features or len(columns))
        if options.select and count:
            count = min(count, self._feature_ranking[1])
        top_count = options.top_numbers
        if limit := self.blocks.selection_limit:  # A test would keep a column's similar aggregates.
            top_count = min(top_count or limit, count)
        elif count < len(columns):
            columns = np.sort(columns[self._feature_ranking[0][:count]])
        columns = columns if options.trend else np.setdiff1d(columns, self.blocks.trend)
        columns = columns if options.drift else np.setdiff1d(columns, self.blocks.drift)
        if top_count and top_count < len(columns):
            # With a `limit`, ranking is slow, so it is not repeated for the few trend features.
            trend = np.intersect1d(columns, self.blocks.trend if limit else []).astype(int)
            ranked = np.setdiff1d(columns, trend)
            ranked = self._fit_cached(
                f"gains {zlib.crc32(ranked.tobytes())}", self._rank_by_gain, ranked
            )
            columns = np.union1d(ranked[:top_count], trend)
        return columns

    def _rank_by_gain(self, key: str, columns: Array) -> Array:
        strata = self.y if self.n_classes else np.zeros(len(self.y), int)
        return columns[rank_by_split_gain(self.rows.matrix, columns, self._targets, strata)]

    def _fit_numbers(self, key: str, columns: Array, options: FeatureOptions) -> NumberEncoder:
        X, is_monotone = self.rows.matrix, self.blocks.get_monotone_signs(columns) != 0
        encoder = fit_number_encoder(X, self.y, self.n_classes, columns, is_monotone, options.pairs)
        # Without a trend, times are clipped to their training range so that no model extrapolates.
        for index in np.flatnonzero(np.isin(columns, [] if options.trend else self.blocks.times)):
            times = X[:, columns[index]]
            if len(times := times[~np.isnan(times)]):
                encoder.limits[:, index] = np.quantile(times, [0, self.clip_quantile])
        return encoder

    def _fit_level_score(
        self, key: str, categories: CategoryEncoder, levels: EncodedCategories
    ) -> tuple[LinearScore, Array]:
        one_hot = categories.build_sparse_matrix(levels, include_pairs=True)
        return self._fit_linear_score(key, one_hot, is_text=False)

    def _fit_linear_score(self, key: str, X: Any, is_text: bool) -> tuple[LinearScore, Array]:
        targets = self._targets > 0 if self.n_classes else self._targets
        model, scores = fit_oof_scores(X, targets, self.groups, is_text)
        return LinearScore(key, is_text, model), scores
