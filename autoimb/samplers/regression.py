"""SMOGN and related samplers (Branco, Torgo and Ribeiro 2017), also usable in a pipeline.

The sorted target is split into bins where relevance crosses `rel_threshold`. `ratio` interpolates,
on a log scale, between the original bin sizes and balanced ones.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from autoimb.errors import InputError
from autoimb.metrics.relevance import fit_relevance
from autoimb.runtime.arrays import Array
from autoimb.samplers.base import MixedTypeSampler, ResampleResult
from autoimb.samplers.smogn import TargetBin

_PARAMETERS_DOC = """

    Parameters
    ----------
    rel_threshold : float, default=0.8
        The minimum relevance of a rare value.
    ratio : float, default=1.0
        From 0 (sizes unchanged) to 1 (rare and non-rare bins of equal size).
    k_neighbors : int, default=5
        The number of nearest neighbors from which SmoteR and SMOGN draw the second parent.
    noise : float, default=0.02
        Gaussian noise, as a share of each column's standard deviation; for SMOGN its upper limit.
    rare : {"high", "low", "both"}, default=None
        Which extremes are rare. By default, the sides on which the box plot has outliers.
    relevance : dict of {value: relevance}, default=None
        Control points of the relevance function, in place of the box plot's.
    categorical : sequence of str or int, default=()
        Names or indices of numeric columns to treat as categorical. Non-numeric ones always are.
    random_state : int or RandomState, default=None
        Controls the random sampling.

    Attributes
    ----------
    relevance_ : callable
        The relevance of target values, from 0 to 1.
    sample_indices_ : ndarray
        For each returned row, the index of the input row that it is or was generated from.
    """


@dataclass(eq=False, repr=False, kw_only=True)
class _RelevanceSampler(MixedTypeSampler):
    _method: ClassVar[str]  # The sampler's name in the catalog.

    rel_threshold: float = 0.8
    ratio: float = 1.0
    k_neighbors: int = 5
    noise: float = 0.02
    rare: str | None = None
    relevance: Mapping[float, float] | None = None
    categorical: Sequence[Any] = ()
    random_state: Any = None

    def fit(self, X: Any, y: Any) -> Self:
        """Checks the input and sets `relevance_`."""
        checks = {
            "rel_threshold must be above 0 and at most 1": 0 < self.rel_threshold <= 1,
            "ratio must be from 0 to 1": 0 <= self.ratio <= 1,
            "k_neighbors must be at least 1": self.k_neighbors >= 1,
            "noise must not be negative": self.noise >= 0,
            "rare must be 'high', 'low' or 'both'": self.rare in (None, "high", "low", "both"),
            "y must hold one number for each row of X": np.shape(y) == np.shape(X)[:1] != (0,),
            "y must be finite": np.isfinite(np.asarray(y, float)).all(),
        }
        if violations := [requirement for requirement, is_met in checks.items() if not is_met]:
            raise InputError("invalid_sampler_input", t"{violations[0]}.")
        self.relevance_ = fit_relevance(np.asarray(y, float), self.rare, self.relevance)
        return self

    def _resample_rows(self, numbers: Array, codes: Array, y: Array) -> ResampleResult:
        y = y.astype(float)
        order = np.argsort(y, kind="stable")
        is_rare = (self.fit(numbers, y).relevance_(y) >= self.rel_threshold)[order]
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        starts = np.append(0, np.flatnonzero(np.diff(is_rare)) + 1)
        sizes = self._compute_bin_sizes(np.diff(starts, append=len(y)), is_rare[starts])
        kept, synthetic = [], []
        for rows, size in zip(np.split(order, starts[1:]), sizes, strict=True):
            kept.append(rows if size >= len(rows) else rng.choice(rows, size, replace=False))
            if size <= len(rows):
                continue
            per_row, remainder = divmod(size - len(rows), len(rows))
            extra = rng.choice(len(rows), remainder, replace=False)
            base_rows = np.r_[np.arange(len(rows)).repeat(per_row), extra]
            if self._method == "over" or len(rows) == 1:
                synthetic.append(ResampleResult.from_indices(numbers, codes, y, rows[base_rows]))
            else:
                target_bin = TargetBin(numbers, codes, y, rows, rng)
                params = self._method, self.k_neighbors, self.noise
                synthetic.append(target_bin.generate_samples(np.sort(base_rows), *params))
        original = ResampleResult.from_indices(numbers, codes, y, np.sort(np.concatenate(kept)))
        return ResampleResult.concatenate_parts([original, *synthetic])

    def _compute_bin_sizes(self, sizes: Array, is_rare: Array) -> Array:
        if len(sizes) == 1:
            return sizes
        if self._method == "under":
            bin_size = sizes[is_rare].sum() / np.count_nonzero(~is_rare)
            balanced = np.where(is_rare, sizes, np.minimum(sizes, bin_size))
        elif self._method == "over":
            bin_size = sizes[~is_rare].sum() / np.count_nonzero(is_rare)
            balanced = np.where(is_rare, np.maximum(sizes, bin_size), sizes)
        else:
            balanced = np.full(len(sizes), round(sizes.sum() / len(sizes)))
        return np.round(sizes * (balanced / sizes) ** self.ratio).astype(int).clip(1)


class SMOGN(_RelevanceSampler):
    __doc__ = f"SmoteR between close rare neighbors, otherwise Gaussian noise.{_PARAMETERS_DOC}"
    _method = "smogn"


class SmoteR(_RelevanceSampler):
    __doc__ = f"Interpolates between rare neighbors, and undersamples the rest.{_PARAMETERS_DOC}"
    _method = "smoter"


class GaussianNoise(_RelevanceSampler):
    __doc__ = f"Adds noisy copies of the rare rows, and undersamples the rest.{_PARAMETERS_DOC}"
    _method = "noise"


class RelevanceUnderSampler(_RelevanceSampler):
    _method = "under"


class RelevanceOverSampler(_RelevanceSampler):
    _method = "over"
