"""The first trials of a search: one ordered list, of which a table gets the entries that apply."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Flag, auto
from itertools import cycle
from typing import Any

import numpy as np

from autoimb.dataset.blocks import FeatureBlocks
from autoimb.hyperparameters import Params, TrialConfig
from autoimb.inference.target.parsing import Target
from autoimb.models.catalog import MODELS
from autoimb.samplers.catalog import get_resamplers
from autoimb.trials.space import SearchSpace

_LARGE_TABLE_ROWS = 8000  # Above this, deeper trees and stronger penalties win.
_HIGH_CLASS_COUNT = 6  # From this, boosting is too slow to run first: it grows a tree per class.
_FASTEST_MODELS = ("linear", "sparse_linear")


class Trait(Flag):
    """A property of a table that decides whether a configuration is worth an early trial."""

    SMALL = auto()
    LARGE = auto()
    CLASSES = auto()
    NUMERIC_TARGET = auto()
    FEW_OUTPUTS = auto()
    TEXT = auto()
    SPARSE = auto()  # N-grams, or levels that only a sparse matrix can hold.
    MOSTLY_DENSE = auto()  # Few or no columns are sparse, so encoding them may not pay.
    WIDE = auto()
    HISTORY = auto()
    TIME = auto()


_ANY_TABLE = Trait(0)


@dataclass(frozen=True)
class _Entry:
    requires: Trait
    config: TrialConfig


def _make_entry(
    requires: Trait,
    model: str,
    *values: Any,
    resampler: str = "none",
    is_core: bool = False,
    **params: Any,
) -> _Entry:
    """`values` are the first parameters of the model's space, in their order in `MODELS`.

    A parameter that the table's search space lacks is dropped, and so is a resulting duplicate.
    """
    params = dict(zip(MODELS[model].space, values, strict=False)) | params
    return _Entry(requires, TrialConfig(model, resampler, params, is_core=is_core))


_SMALL, _LARGE, _CLASSES, _NUMERIC = Trait.SMALL, Trait.LARGE, Trait.CLASSES, Trait.NUMERIC_TARGET
_BOOSTABLE = Trait.LARGE | Trait.FEW_OUTPUTS
# rounds, rate, depth, l2, min_child_weight, row_share, column_share
_SMALL_XGBOOST = "xgboost", 130, 0.06, 5, 3, 1, 0.7, 0.3
_LARGE_XGBOOST = "xgboost", 160, 0.07, 6, 10, 2, 0.8, 0.35
_DEEP_XGBOOST = "xgboost", 160, 0.09, 9, 3, 1, 0.8, 0.5
_FAST_XGBOOST = "xgboost", 80, 0.1, 5, 6, 1, 0.9, 0.45
_FAST_MLP = "mlp", 48, 2, 10, 0.008, 8, "bins"  # units, layers, epochs, rate, l2, features
_BINNED_KERNEL = "kernel", 0.15, 1, 0.5, 256, "bins"  # l2, steps, exponent, centers, features
_SMOTE: dict[str, Any] = {"resampler": "smote", "ratio": 0.3}

# Roughly in order of what each added to an ensemble per second, on about 60 tables. Resampled
# entries come earlier than that, so that a short search can report whether resampling helps.
# A forest's positional values are trees, min_leaf and column_share; an SVM's are C and gamma.
_ENTRIES = [
    _make_entry(Trait.TEXT, *_FAST_MLP, power=0.0),
    _make_entry(Trait.TEXT, "sparse_linear", l2=3.5, contrast=0.6, level_pairs=True),
    _make_entry(_SMALL | Trait.FEW_OUTPUTS, *_SMALL_XGBOOST, pairs=True, class_weight=0.3),
    _make_entry(_BOOSTABLE, *_LARGE_XGBOOST, top_numbers=24),
    _make_entry(_LARGE | Trait.MOSTLY_DENSE, "linear", 2, "splines", codes=False),
    _make_entry(_LARGE, *_FAST_MLP, power=0.5),
    _make_entry(_BOOSTABLE, *_DEEP_XGBOOST, top_numbers=24),
    _make_entry(_BOOSTABLE, *_LARGE_XGBOOST, top_numbers=24, pairs=True),
    _make_entry(_BOOSTABLE, *_LARGE_XGBOOST, top_numbers=64),
    _make_entry(Trait.HISTORY, *_LARGE_XGBOOST, top_numbers=24, drift=True),
    _make_entry(_LARGE | _CLASSES, "mlp", 96, 2, 16, 0.012, 1, "bins"),
    _make_entry(Trait.WIDE, "linear", l2=100, select=False),
    _make_entry(_ANY_TABLE, "linear", 1.3, "splines", class_weight=0.3, power=0.5, is_core=True),
    _make_entry(_ANY_TABLE, *_BINNED_KERNEL, logistic=True, pairs=True, power=0.5, is_core=True),
    _make_entry(Trait.TIME, "linear", 30, "splines", trend=True),
    _make_entry(_CLASSES, "linear", 110, "ranks", pairs=True, class_weight=0.6, is_core=True),
    _make_entry(_CLASSES, "extra_trees", 64, 3, 0.45, class_weight=0.5, is_core=True),
    _make_entry(_NUMERIC, "mlp", 96, 2, 20, 0.01, 1, "bins", power=0.5, is_core=True),
    _make_entry(_NUMERIC, "extra_trees", 36, 2, 0.5, pairs=True, power=0.5, is_core=True),
    _make_entry(_SMALL, "mlp", 45, 2, 19, 0.03, 0.27, "bins", pairs=True, class_weight=0.3),
    _make_entry(_CLASSES, *_FAST_XGBOOST, top_numbers=64, **_SMOTE),
    _make_entry(_NUMERIC, *_FAST_XGBOOST, top_numbers=64, resampler="smogn", ratio=0.3),
    _make_entry(_ANY_TABLE, "kernel", 0.15, 2, 0.5, 400, "ranks", class_weight=0.3, power=0.5),
    _make_entry(Trait.SPARSE, "sparse_linear", l2=3.5, contrast=0.0, level_pairs=True),
    _make_entry(Trait.SPARSE | Trait.FEW_OUTPUTS, *_LARGE_XGBOOST, level_pairs=True),
    _make_entry(_LARGE | Trait.SPARSE, "extra_trees", 48, 4, 0.35, level_pairs=True),
    _make_entry(Trait.WIDE, "xgboost", 80, 0.1, 3, 5, 1, 0.8, 0.3, select=False),
    _make_entry(_LARGE, "xgboost", 120, 0.1, 3, 10, 2, 0.8, 0.35, power=0.5),
    _make_entry(_LARGE, "mlp", 96, 2, 16, 0.012, 3, "ranks", top_numbers=24),
    _make_entry(_BOOSTABLE, *_LARGE_XGBOOST, top_numbers=24, codes=False),
    _make_entry(_LARGE, "linear", 30, "splines"),
    _make_entry(_SMALL, "svm", 1, 0.5, "scaled", class_weight=0.7, relevance_weight=2, power=0.5),
    _make_entry(_SMALL | _CLASSES, "extra_trees", 64, 1, 0.3),
    _make_entry(_SMALL | _NUMERIC, "linear", 10, "bins", power=0.5),
    _make_entry(_SMALL | _NUMERIC, "xgboost", 150, 0.05, 3, 0.5, 0.15, 1, 0.47, power=0.0),
    _make_entry(_SMALL | _NUMERIC, "mars", terms=7, power=0.5, relevance_weight=2),
    _make_entry(_SMALL, "kernel", 0.15, 1, 0.25, 400, "scaled", logistic=True, power=0.0),
    _make_entry(_SMALL, "svm", 16, 0.66, "ranks", class_weight=0.3, power=0.5),
    _make_entry(_SMALL, "xgboost", 120, 0.12, 5, 0.3, 0.25, 0.75, 0.65, class_weight=0.6),
    _make_entry(_ANY_TABLE, "kernel", 0.15, 3, 0.4, 400, "scaled", rotate=True, power=0.5),
    _make_entry(_SMALL, "mlp", 64, 2, 40, 0.008, 0.3, "scaled"),
    _make_entry(_SMALL | _CLASSES, "svm", 1.4, 1.4, "ranks"),
    _make_entry(_SMALL | _CLASSES, "extra_trees", 48, 1, 0.6, pairs=True),
    _make_entry(_CLASSES, "linear", 10, "bins", **_SMOTE),
    _make_entry(_NUMERIC, "linear", 0.9, pairs=True, power=0.5, resampler="smoter", ratio=0.3),
    _make_entry(_SMALL | _NUMERIC, "mars"),
    _make_entry(_LARGE, *_FAST_XGBOOST, top_numbers=24, resampler="under", ratio=0.3),
    _make_entry(_LARGE, *_FAST_MLP, resampler="over", ratio=0.3),
    _make_entry(_LARGE | _CLASSES, "kernel", 0.5, 2, logistic=True, top_numbers=24, **_SMOTE),
    _make_entry(_LARGE | _NUMERIC, *_FAST_MLP, resampler="noise", ratio=0.3),
    _make_entry(_ANY_TABLE, "forest", 40, 3, 0.25, top_numbers=24, class_weight=0.5, power=0.5),
    # l2, bins, smoothness, sparsity
    _make_entry(_ANY_TABLE, "scorecard", 4, 12, 0.7, 0.4, class_weight=0.6),
    _make_entry(_ANY_TABLE, "scorecard", 1.5, 16, 0.3, 0.7, class_weight=0.3),
    _make_entry(_ANY_TABLE, "scorecard", 12, 12, 0.6, 0.1, class_weight=1.0),
    _make_entry(_ANY_TABLE, "scorecard", 4, 10, 0.9, 0.7, resampler="over", ratio=0.3),
]


def _detect_traits(space: SearchSpace, target: Target, blocks: FeatureBlocks) -> Trait:
    is_large = len(target.y) > _LARGE_TABLE_ROWS
    conditions = {
        Trait.LARGE if is_large else Trait.SMALL: True,
        Trait.CLASSES if target.labels else Trait.NUMERIC_TARGET: True,
        Trait.FEW_OUTPUTS: len(target.class_names) < _HIGH_CLASS_COUNT,
        Trait.TEXT: len(blocks.texts) > 0,
        Trait.SPARSE: blocks.is_sparse,
        Trait.MOSTLY_DENSE: blocks.is_mostly_dense,
        Trait.WIDE: blocks.is_wide,
        Trait.HISTORY: len(blocks.history) > 0,
        Trait.TIME: "features__trend" in space.shared_parameters,
    }
    return Trait(sum(trait.value for trait, holds in conditions.items() if holds))


def _iter_resampler_settings(space: SearchSpace) -> Iterator[tuple[str, Params]]:
    """Each allowed resampler at its defaults, and then again and again with random settings."""
    yield from ((name, {}) for name in space.resamplers)
    rng = np.random.default_rng(0)
    for name, entry in cycle(space.resamplers.items()):
        ranges = entry.space.items()
        yield (
            name,
            {f"resampler__{key}": values.get_quantile(rng.random()) for key, values in ranges},
        )


def build_portfolio(
    space: SearchSpace, target: Target, blocks: FeatureBlocks, fastest_first: bool = False
) -> list[TrialConfig]:
    """The table's configurations, restricted to `space`, with at least one for each model."""
    traits = _detect_traits(space, target, blocks)
    entries = (entry for entry in _ENTRIES if entry.requires in traits)
    configs = [entry.config for entry in entries if entry.config.model in space.models]
    unlisted = [name for name in space.models if all(c.model != name for c in configs)]
    configs += map(TrialConfig, unlisted)
    # Trees cannot extrapolate a trend. A user's model might.
    configs += [TrialConfig(n, params={"trend": True}) for n in unlisted if n not in MODELS]
    non_trees = [c for c in configs if "features" in space.models[c.model].space]
    for option, candidates in (("trend", non_trees), ("drift", configs)):
        is_tried = any(config.params.get(option) for config in configs)
        # `space` may lack the model of the entry that tries the option.
        if candidates and not is_tried and f"features__{option}" in space.shared_parameters:
            params = candidates[0].params | {option: True}
            configs.insert(1, replace(candidates[0], params=params, is_core=False))
    if fastest_first:  # Yields a first model quickly on any table.
        configs.insert(0, next((c for c in configs if c.model in _FASTEST_MODELS), configs[0]))
    substitutes = _iter_resampler_settings(space)
    for index, config in enumerate(configs):
        if config.resampler not in space.resamplers:
            resampler, params = next(substitutes)
            config = replace(config, resampler=resampler, params=config.params | params)
        configs[index] = space.normalize_config(config)
    # Each of the user's resamplers gets an early trial, since a short search might never draw it.
    names = [name for name in space.resamplers if name not in get_resamplers(target.task)]
    variants = (replace(configs[0], resampler=name, is_core=False) for name in names)
    configs[1:1] = map(space.normalize_config, variants)
    return [config for index, config in enumerate(configs) if config not in configs[:index]]
