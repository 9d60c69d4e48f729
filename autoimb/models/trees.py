"""A decision tree, and forests whose time and size are bounded."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from autoimb.dataset.training import TrainingData
from autoimb.hyperparameters import Params
from autoimb.models.base import CompactClassifier, CompactEstimator, CompactRegressor
from autoimb.runtime.arrays import Array
from autoimb.runtime.predictors.forest import ForestPredictor

MAX_TREE_ROWS = 6000  # For each tree of a forest, which bounds its time and size.
_SCREENING_TREES = 20  # Enough to rank a forest among other models.
_MAX_LEAF_WEIGHT_SHARE = 0.25  # Permits a depth of at least 2.
_PRIOR_SHARE = 0.02  # The class prior's weight in each leaf, since 0 cannot be calibrated.


def _make_tree(data: TrainingData, **params: Any) -> Any:
    return (DecisionTreeClassifier if data.n_classes else DecisionTreeRegressor)(**params)


def build_tree(params: Params, data: TrainingData, seed: int) -> Any:
    tree = _make_tree(data, max_depth=params["depth"], random_state=seed)
    if not data.is_weighted:
        return tree.set_params(min_samples_leaf=params["min_leaf"])
    # `min_samples_leaf` ignores weights, so one heavily weighted row could dominate a leaf.
    share = min(_MAX_LEAF_WEIGHT_SHARE, params["min_leaf"] / len(data.y))
    return tree.set_params(min_weight_fraction_leaf=share)


def scale_capacity(params: Params, factor: float) -> Params:
    """More trees, and more rows per tree."""
    trees, tree_rows = (round(count * factor**0.5) for count in (params["trees"], MAX_TREE_ROWS))
    return params | {"trees": trees, "tree_rows": tree_rows}


def reduce_for_screening(params: Params) -> tuple[Params, float]:
    return params | {"trees": _SCREENING_TREES}, params["trees"] / _SCREENING_TREES


@dataclass(eq=False, repr=False)
class _BaseForest(CompactEstimator):
    """Fits each tree on at most `tree_rows` rows, by undersampling the majority."""

    trees: int = 40
    min_leaf: int = 2
    column_share: float = 0.3
    tree_rows: int = MAX_TREE_ROWS
    extra_trees: bool = False  # Random split thresholds instead of bootstrap samples.
    random_state: int | None = None

    def _fit_predictor(self, data: TrainingData) -> ForestPredictor:
        rng = np.random.default_rng(self.random_state)
        tree_random_state = np.random.RandomState(self.random_state)
        has_missing, trees = bool(np.isnan(data.X).any()), []
        for _ in range(self.trees):
            rows, weights = data.draw_subsample(self.tree_rows, rng)
            if not self.extra_trees:
                bootstrap = rng.integers(len(rows), size=len(rows))
                weights = weights * np.bincount(bootstrap, minlength=len(rows))
            tree = _make_tree(
                data,
                criterion="entropy" if data.n_classes else "squared_error",
                splitter="random" if self.extra_trees else "best",
                max_features=self.column_share,
                min_samples_leaf=self.min_leaf,
                random_state=tree_random_state,
            )
            # The input check is slow, but it is what detects missing values.
            trees.append(tree.fit(data.X[rows], data.y[rows], weights, check_input=has_missing))
        return _pack_trees(trees, data)


class ForestClassifier(CompactClassifier, _BaseForest): ...


class ForestRegressor(CompactRegressor, _BaseForest): ...


def export_tree(estimator: Any, data: TrainingData) -> ForestPredictor:
    return _pack_trees([estimator], data)


def _pack_trees(estimators: list[Any], data: TrainingData) -> ForestPredictor:
    """Converts the documented attributes of each estimator's `tree_` to compact arrays."""

    def concatenate_attribute(name: str) -> Array:
        return np.concatenate([getattr(estimator.tree_, name) for estimator in estimators])

    def to_smallest_dtype(values: Array) -> Array:
        return values.astype(np.min_scalar_type(values.max(initial=0)))

    is_split = concatenate_attribute("children_left") >= 0
    float64_threshold = concatenate_attribute("threshold")[is_split]
    threshold = float64_threshold.astype(np.float32)
    # Rounding a threshold down to float32 preserves its split of float32 inputs.
    threshold = np.where(threshold > float64_threshold, np.nextafter(threshold, -np.inf), threshold)
    leaves = concatenate_attribute("value")[~is_split, 0]
    if data.n_classes:
        prior = np.bincount(data.y, data.sample_weight) / data.sample_weight.sum()
        leaves = ((1 - _PRIOR_SHARE) * leaves + _PRIOR_SHARE * prior)[:, int(data.n_classes == 2) :]
    return ForestPredictor(
        n_features=data.X.shape[1],
        sizes=np.array([estimator.tree_.node_count for estimator in estimators]),
        is_split=is_split,
        right=to_smallest_dtype(concatenate_attribute("children_right")[is_split]),
        feature=to_smallest_dtype(concatenate_attribute("feature")[is_split]),
        threshold=threshold,
        missing_go_left=concatenate_attribute("missing_go_to_left")[is_split],
        leaves=leaves.astype(np.float16),
    )
