"""Ranking quality after training on 20 positives, against untuned scikit-learn models.

    python benchmarks/few_positives.py DATA/binary/*.csv

Each draw takes 20 positives and at most 600 negatives for training, and tests on all other rows.
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from autoimb import AutoImbClassifier

POSITIVE_COUNT, MAX_NEGATIVE_COUNT, SEEDS, TRIAL_COUNT = 20, 600, (0, 1), 30
MAX_ONE_HOT_LEVELS = 49  # The peers do not get a category with more.
METRICS = {"roc_auc": roc_auc_score, "average_precision": average_precision_score}


def draw_training_mask(y, seed):
    negative_count = min(MAX_NEGATIVE_COUNT, (~y).sum() // 2)
    counts = {True: POSITIVE_COUNT, False: negative_count}
    drawn = [y[y == label].sample(count, random_state=seed) for label, count in counts.items()]
    return y.index.isin(pd.concat(drawn).index)


def evaluate_draw(path, seed):
    X = pd.read_csv(path)
    labels = X.pop("target")
    y = labels == labels.value_counts().idxmin()
    is_train = draw_training_mask(y, seed)
    is_usable = X.nunique().le(MAX_ONE_HOT_LEVELS) | X.dtypes.map(pd.api.types.is_numeric_dtype)
    one_hot = pd.get_dummies(X.loc[:, is_usable])

    def fit_and_predict(estimator, features):
        estimator.fit(features[is_train], y[is_train])
        return estimator.predict_proba(features[~is_train])[:, 1]

    linear = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression(max_iter=1000))
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        scores = {
            "autoimb": fit_and_predict(AutoImbClassifier(trials=TRIAL_COUNT, n_jobs=1), X),
            "logistic": fit_and_predict(linear, one_hot),
            "forest": fit_and_predict(RandomForestClassifier(300, random_state=0), one_hot),
        }
    scores["their mean"] = (scores["logistic"] + scores["forest"]) / 2
    return [
        {"data": path, "system": system, "metric": name, "value": metric(y[~is_train], values)}
        for (system, values), (name, metric) in product(scores.items(), METRICS.items())
    ]


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        draws = pool.map(evaluate_draw, *zip(*product(sys.argv[1:], SEEDS), strict=True))
        results = pd.DataFrame([row for draw in draws for row in draw])
    table = results.pivot_table("value", ["metric", "data"], "system")
    print(table.groupby("metric").mean().round(3))
    lead = table["autoimb"] - table["their mean"]
    print(lead.groupby("metric").agg(["mean", "sem"]).round(4))
