"""Loss and time of XGBoost and LightGBM, at like settings on autoimb's encoded features.

    python benchmarks/boosting_libraries.py DATA/*/*.csv

Prints LightGBM's figures over XGBoost's on one fold, as geometric means over the tables.
"""

import sys
import time
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from referee import load_split

from autoimb.dataset.builder import prepare_dataset
from autoimb.features.encoder import FeatureOptions, FoldEncoder
from autoimb.io.table import Table
from autoimb.models.boosting import build_xgboost_params
from autoimb.options import Options

ROUNDS, RATE, L2, BINS, MAX_ROWS = 150, 0.07, 10, 128, 20_000


def fit_xgboost(X, y, class_count):
    params = {"max_depth": 6, "eta": RATE, "lambda": L2, "min_child_weight": 2, "max_bin": BINS}
    params |= {"subsample": 0.8, "colsample_bynode": 0.4} | build_xgboost_params(class_count)
    matrix = xgboost.QuantileDMatrix(X, y, max_bin=BINS, nthread=1)
    return xgboost.train(params, matrix, ROUNDS).inplace_predict


def fit_lightgbm(X, y, class_count):
    params = {"num_leaves": 31, "eta": RATE, "lambda_l2": L2, "feature_fraction": 0.5}
    params |= {"max_bin": BINS - 1, "num_threads": 1, "force_col_wise": True, "verbose": -1}
    params["objective"] = {0: "l2", 2: "binary"}.get(class_count, "multiclass")
    params["num_class"] = class_count if class_count > 2 else 1
    booster = lightgbm.train(params, lightgbm.Dataset(X, y), ROUNDS)
    return lambda rows: booster.predict(rows, num_threads=1)


def measure_table(path):
    table = load_split(path, 0)[0]
    table = table.sample(min(len(table), MAX_ROWS), random_state=0)
    options = Options(task="regression" if path.parent.name == "regression" else "classification")
    data = prepare_dataset(Table(table.drop(columns="target")), table["target"], options)
    y, class_count = data.target.y, len(data.target.class_names)
    train, valid = np.split(np.arange(len(y)), [2 * len(y) // 3])
    fold = FoldEncoder("", data.features[train], data.blocks, y[train], class_count, train)
    encoder, features = fold.fit(FeatureOptions())
    X = encoder.build_model_input("trees", features)
    X_valid = encoder.build_model_input("trees", encoder.transform(data.features[valid]))
    expected = np.eye(class_count)[y[valid]] if class_count > 2 else y[valid]
    figures = []
    for fit_booster in (fit_xgboost, fit_lightgbm):
        start_time = time.process_time()
        predict = fit_booster(X, y[train], class_count)
        fit_time = time.process_time()
        loss = np.square(predict(X_valid) - expected).mean()
        figures.append([loss, fit_time - start_time, time.process_time() - fit_time])
    return np.log(figures[1]) - np.log(figures[0])


if __name__ == "__main__":
    columns = ["squared error", "fit time", "prediction time"]
    log_ratios = pd.DataFrame([measure_table(Path(path)) for path in sys.argv[1:]], columns=columns)
    print(
        pd.DataFrame({"ratio": np.exp(log_ratios.mean()), "log error": log_ratios.sem()}).round(3)
    )
