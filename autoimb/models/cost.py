"""Estimates of a fitted model's prediction time, in nanoseconds per row.

They are computed from the model's size and not measured, so that ensemble selection is
deterministic. The constants roughly match single-core timings; only their ratios matter.
"""

import numpy as np

from autoimb.runtime.features.matrix import FeatureMatrix
from autoimb.runtime.predictors import estimators
from autoimb.runtime.predictors.ensemble import FoldModel
from autoimb.runtime.predictors.forest import ForestPredictor
from autoimb.runtime.predictors.scorecard import ScorecardPredictor

_PARSE_CELL_NS = 15  # Per cell or n-gram.
_MEMBER_OVERHEAD_NS = 400  # Fixed cost per ensemble member, which dominates for single rows.
_INPUT_CELL_NS = 4
_MULTIPLY_ADD_NS = 0.04
# Deep trees miss the CPU cache. The depth is that of a balanced tree of the same stored size.
_BOOSTED_TREE_NS, _BOOSTED_SQUARED_DEPTH_NS, _PACKED_NODE_BYTES = 5, 0.4, 16
_FOREST_LEVEL_NS = 11  # Per level of a balanced tree with the same node count.
_SUPPORT_VECTOR_NS = 2
_DEFAULT_PREDICTOR_NS = 3000  # For any other predictor; the time of a typical boosted model.


def estimate_parsing_cost(rows: FeatureMatrix) -> float:
    """The cost of parsing a row, which is the same for every ensemble."""
    return _PARSE_CELL_NS * rows.cells_per_row


def estimate_prediction_cost(model: FoldModel) -> float:
    costs = (_estimate_predictor_cost(e.predictor, e.n_classes) for e in model.estimators)
    return _MEMBER_OVERHEAD_NS + sum(costs)


def _estimate_predictor_cost(predictor: estimators.Predictor, n_classes: int) -> float:
    match predictor:
        case estimators.MLPPredictor(layers=layers):
            return sum(_INPUT_CELL_NS * len(w) + _MULTIPLY_ADD_NS * w.size for w, _ in layers)
        case estimators.SVMPredictor(centers=centers) | estimators.KernelPredictor(centers=centers):
            return _SUPPORT_VECTOR_NS * len(centers) + _MULTIPLY_ADD_NS * centers.size
        case estimators.XGBoostPredictor():
            trees = predictor.booster.num_boosted_rounds() * (n_classes if n_classes > 2 else 1)
            depth = np.log2(max(2, len(predictor.packed) / trees / _PACKED_NODE_BYTES))
            return trees * (_BOOSTED_TREE_NS + _BOOSTED_SQUARED_DEPTH_NS * float(depth) ** 2)
        case ForestPredictor(sizes=sizes):
            return _FOREST_LEVEL_NS * float(np.log2(sizes).sum())
        case estimators.SparseLinearPredictor() | estimators.MARSPredictor() | ScorecardPredictor():
            return _MEMBER_OVERHEAD_NS
        case _:
            return _DEFAULT_PREDICTOR_NS
