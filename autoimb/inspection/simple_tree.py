"""A small, interpretable decision tree, scored on the same folds as the model."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from autoimb.dataset.dataset import Dataset
from autoimb.inspection.baselines import compute_tuned_outputs
from autoimb.results import SimpleTree, TreeLeaf
from autoimb.runtime.arrays import Array
from autoimb.runtime.formatting import format_number
from autoimb.runtime.parsing.columns import CategoricalColumn, NumericColumn
from autoimb.trials.context import CVContext
from autoimb.utils.sampling import undersample_majority_strata
from autoimb.validation.out_of_fold import OutOfFoldValidation

type _Path = list[_Branch]  # From the root to a node.
_MAX_COLUMNS, _MAX_LEVELS = 8, 8  # The most important columns, and their most frequent levels.
_MAX_FIT_ROWS = 6000  # Each fit undersamples the majority to this size.
# `min_samples_leaf` ensures that no rule identifies an individual row.
_TREE_PARAMS = {"max_leaf_nodes": 8, "max_depth": 4, "min_samples_leaf": 10, "random_state": 0}


class _TreeInput(NamedTuple):
    name: str
    feature: int
    level: str | None = None  # For a category, the input is an indicator of this level.
    code: int = 0


class _Branch(NamedTuple):
    input_index: int
    threshold: float
    is_left: bool  # Whether it takes the values up to `threshold`.
    takes_missing: bool


def fit_simple_tree(
    data: Dataset, context: CVContext, validation: OutOfFoldValidation, ranking: list[str]
) -> SimpleTree | None:
    if not (inputs := _select_inputs(data, ranking)):
        return None
    folds, target, rng = context.folds, data.target, np.random.default_rng(0)
    strata, n_classes = target.strata, len(target.class_names)
    tree = (DecisionTreeClassifier if n_classes else DecisionTreeRegressor)(**_TREE_PARAMS)

    def encode_rows(rows: Array) -> Array:
        X = data.matrix[np.ix_(rows, [i.feature for i in inputs])]
        is_number, codes = [i.level is None for i in inputs], [i.code for i in inputs]
        return np.where(is_number, X, np.equal(X, codes)).astype(np.float32)

    def fit_tree(rows: Array) -> Array:
        """Refit `tree`, and return its training matrix."""
        kept, weights = undersample_majority_strata(strata[rows], _MAX_FIT_ROWS, rng)
        rows = rows[kept]
        weights *= data.weights[rows] * folds.sampling_weights[rows]
        tree.fit(X := encode_rows(rows), target.y[rows], weights)
        return X

    raw = np.zeros((len(folds.oof_rows), max(n_classes, 1)))
    for index, split in enumerate(folds.splits[: folds.n_folds]):
        fit_tree(split.train)
        cells = np.ix_(context.get_oof_indices(index), tree.classes_ if n_classes else [0])
        raw[cells] = tree.tree_.value[tree.apply(encode_rows(split.valid)), 0]
    if n_classes:  # Additive smoothing, since a pure leaf's probability of 0 cannot be calibrated.
        raw = (raw[:, int(n_classes == 2) :] * _MAX_FIT_ROWS + 1 / n_classes) / (_MAX_FIT_ROWS + 1)
    evaluator, outputs = validation.reported_evaluator, compute_tuned_outputs(raw, validation)
    score = evaluator.compute_metrics(*outputs)[evaluator.metric.name]
    has_missing = np.asarray(np.isnan(fit_tree(folds.refit_split.train)).any(axis=0))
    if tree.get_n_leaves() == 1 or not np.isfinite(score):
        return None
    leaves, sizes = [], tree.tree_.weighted_n_node_samples
    for node, path in _iter_leaf_paths(tree.tree_, 0, []):
        values = tree.tree_.value[node, 0]
        output = values.argmax() if n_classes > 2 else -1
        leaf: TreeLeaf = {
            "conditions": _format_conditions(path, inputs, has_missing),
            "share": float(sizes[node] / sizes[0]),
            "label": target.class_names[tree.classes_[output]] if n_classes else None,
            "value": float(values[output]),
        }
        leaves.append(leaf)
    leaves.sort(key=lambda leaf: (leaf["label"] or "", -leaf["value"]))
    return {"score": score, "leaves": leaves}


def _select_inputs(data: Dataset, ranking: list[str]) -> list[_TreeInput]:
    """Select the top-ranked numbers, category levels and history features."""
    blocks, inputs = data.schema.blocks, []
    supported = CategoricalColumn | NumericColumn | None
    names = [name for name in ranking if isinstance(blocks[name].column, supported)]
    for name in names[:_MAX_COLUMNS]:
        column, feature = blocks[name].column, blocks[name].start
        if isinstance(column, CategoricalColumn):
            counts = np.bincount(data.matrix[:, feature].astype(int), minlength=column.code_count)
            levels = sorted(column.levels.items(), key=lambda level: -counts[level[1]])
            inputs += [_TreeInput(name, feature, *level) for level in levels[:_MAX_LEVELS]]
        else:
            inputs.append(_TreeInput(name, feature))
    return inputs


def _iter_leaf_paths(tree: Any, node: int, path: _Path) -> Iterator[tuple[int, _Path]]:
    if tree.children_left[node] < 0:
        yield node, path
        return
    for child, is_left in ((tree.children_left[node], True), (tree.children_right[node], False)):
        takes_missing = bool(tree.missing_go_to_left[node]) == is_left
        branch = _Branch(tree.feature[node], tree.threshold[node], is_left, takes_missing)
        yield from _iter_leaf_paths(tree, child, [*path, branch])


def _format_conditions(path: _Path, inputs: list[_TreeInput], has_missing: Array) -> list[str]:
    conditions, matched = [], {inputs[b.input_index].name for b in path if not b.is_left}
    for index in dict.fromkeys(branch.input_index for branch in path):
        (name, _, level, _), branches = inputs[index], [b for b in path if b.input_index == index]
        if level is not None:
            is_negated = branches[0].is_left
            if not (is_negated and name in matched):  # Matching one level excludes the others.
                conditions.append(f"{name} is {'not ' * is_negated}{level or 'empty'}")
            continue
        low = max((b.threshold for b in branches if not b.is_left), default=-np.inf)
        high = min((b.threshold for b in branches if b.is_left), default=np.inf)
        limits = {"over": low, "at most": high}
        bounds = [f"{text} {format_number(x)}" for text, x in limits.items() if np.isfinite(x)]
        states = [" and ".join(bounds) or "not empty"] if low < np.inf else []
        if has_missing[index] and all(branch.takes_missing for branch in branches):
            states.append("empty")
        conditions.append(f"{name} is {' or '.join(states)}")
    return conditions
