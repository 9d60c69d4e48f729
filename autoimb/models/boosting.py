"""Gradient boosting: XGBoost, and the optional LightGBM and CatBoost."""

import zlib
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xgboost

from autoimb.dataset.training import TrainingData
from autoimb.hyperparameters import Params
from autoimb.models.base import CompactClassifier, CompactEstimator, CompactRegressor
from autoimb.runtime.arrays import Array
from autoimb.runtime.predictors.estimators import XGBoostPredictor
from autoimb.utils.sampling import undersample_majority_strata

_HISTOGRAM_BINS = 128  # Half the libraries' default: faster, and no worse on the benchmark.
_BINNING_SAMPLE_BOUNDS = 2000, 8000  # Rows from which a large table's bin edges are computed.
# Doubling a rate of 0.07 halves the time, and raises the loss by about 1%.
_SCREENING_RATE, _MAX_SCREENING_RATE, _MAX_SCREENING_ROUNDS = 0.14, 0.3, 100
_MAX_EXTRA_DEPTH = 3  # Tree levels that `scale_capacity` may add.
_TIME_FACTOR_PER_LEVEL = 1.3  # The approximate factor on fit time of each added level.


@dataclass(eq=False, repr=False)
class _BaseXGBoost(CompactEstimator):
    """Calls `xgboost.train`, since XGBoost's estimators are 20% slower on a small table."""

    rounds: int = 100
    rate: float = 0.1
    depth: int = 5
    l2: float = 1.0
    min_child_weight: float = 1.0
    row_share: float = 0.8
    column_share: float = 0.6
    monotone_constraints: tuple[int, ...] = ()
    random_state: int | None = None

    def _fit_predictor(self, data: TrainingData) -> XGBoostPredictor:
        params = build_xgboost_params(data.n_classes) | {
            "max_depth": self.depth,
            "eta": self.rate,
            "lambda": self.l2,
            "min_child_weight": self.min_child_weight,
            "subsample": self.row_share,
            "colsample_bynode": self.column_share,
            "max_bin": _HISTOGRAM_BINS,
            "seed": self.random_state or 0,
        }
        if self.monotone_constraints:
            params["monotone_constraints"] = self.monotone_constraints
        booster = xgboost.train(params, _build_dmatrix(data), self.rounds)
        predictor = XGBoostPredictor(zlib.compress(booster.save_raw("ubj"), 1))
        predictor.booster = booster  # Avoids deserializing it in this process.
        return predictor


def _build_dmatrix(data: TrainingData) -> xgboost.DMatrix:
    """Computes a large table's bin edges on a sample in which about half the rows are rare.

    Quantiles of all rows would put a column's top 1%, and every split point in it, in one bin.
    """
    if len(data.y) <= _BINNING_SAMPLE_BOUNDS[1]:
        return xgboost.DMatrix(data.X, data.y, weight=data.sample_weight, nthread=1)
    n_rare = len(data.y) - np.bincount(data.strata).max()
    size = int(np.clip(2 * n_rare or len(data.y), *_BINNING_SAMPLE_BOUNDS))
    rows = undersample_majority_strata(data.strata, size, np.random.default_rng(0))[0]
    make_matrix = partial(xgboost.QuantileDMatrix, max_bin=_HISTOGRAM_BINS, nthread=1)
    return make_matrix(data.X, data.y, weight=data.sample_weight, ref=make_matrix(data.X[rows]))


class XGBoostClassifier(CompactClassifier, _BaseXGBoost): ...


class XGBoostRegressor(CompactRegressor, _BaseXGBoost): ...


def set_monotone_constraints(estimator: Any, signs: Array) -> Any:
    return estimator.set_params(monotone_constraints=tuple(signs.tolist()))


def scale_capacity(params: Params, factor: float) -> Params:
    """Deeper trees and more rounds, at a lower rate such that `rounds * rate` still increases."""
    extra_depth = 0
    if "depth" in params:
        extra_depth = min(_MAX_EXTRA_DEPTH, round(np.log(factor) / np.log(4)))
        params = params | {"depth": params["depth"] + extra_depth}
    round_factor = factor / _TIME_FACTOR_PER_LEVEL**extra_depth
    rounds = round(params["rounds"] * round_factor)
    return params | {"rounds": rounds, "rate": params["rate"] / round_factor**0.5}


def reduce_for_screening(params: Params) -> tuple[Params, float]:
    """Fewer rounds at a higher rate, with the same `rounds * rate`."""
    factor = max(1, _SCREENING_RATE / params["rate"], params["rounds"] / _MAX_SCREENING_ROUNDS)
    factor = min(factor, _MAX_SCREENING_RATE / params["rate"])
    reduced = {"rounds": round(params["rounds"] / factor), "rate": params["rate"] * factor}
    return params | reduced, factor


def build_xgboost_params(n_classes: int) -> dict[str, Any]:
    """The objective for the task, with one thread and no logging."""
    common = {"nthread": 1, "verbosity": 0}
    if n_classes > 2:
        return common | {"objective": "multi:softprob", "num_class": n_classes}
    return common | {"objective": "binary:logistic" if n_classes else "reg:squarederror"}


def build_lightgbm(params: Params, data: TrainingData, seed: int) -> Any:
    import lightgbm

    return (lightgbm.LGBMClassifier if data.n_classes else lightgbm.LGBMRegressor)(
        n_estimators=params["rounds"],
        learning_rate=params["rate"],
        num_leaves=params["leaves"],
        reg_lambda=params["l2"],
        min_child_samples=params["min_leaf"],
        colsample_bytree=params["column_share"],
        max_bin=_HISTOGRAM_BINS,
        n_jobs=1,
        random_state=seed,
        force_col_wise=True,  # The default times both layouts, which is not deterministic.
        verbose=-1,
    )


def build_catboost(params: Params, data: TrainingData, seed: int) -> Any:
    import catboost

    return (catboost.CatBoostClassifier if data.n_classes else catboost.CatBoostRegressor)(
        iterations=params["rounds"],
        learning_rate=params["rate"],
        depth=params["depth"],
        l2_leaf_reg=params["l2"],
        cat_features=list(data.X.select_dtypes("category")),
        border_count=_HISTOGRAM_BINS,
        thread_count=1,
        random_seed=seed,
        allow_writing_files=False,
        verbose=False,
    )
