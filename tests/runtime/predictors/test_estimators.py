import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from autoimb.dataset.training import TrainingData
from autoimb.models.base import export_estimator

# At exit, Python clears the surviving modules in reverse order of import. So the predictor outlives
# XGBoost's globals, as it does in a script that has run a fit.
EXIT_SCRIPT = """
import sys, numpy, xgboost, zlib
from autoimb.runtime.predictors.estimators import XGBoostPredictor
X = numpy.eye(4, dtype=numpy.float32)
booster = xgboost.train({}, xgboost.DMatrix(X, X[0]), 1)
numpy.predictor = XGBoostPredictor(zlib.compress(booster.save_raw("ubj")))
sys.retained_modules = numpy, xgboost.core
del booster
print(numpy.predictor(X).shape)
"""


class ThreadCountRegressor:
    """Has the signature of CatBoost's `predict`, and returns the thread count that it receives."""

    def predict(self, X, thread_count=-1):
        return np.full(len(X), thread_count)


def test_pickled_estimator_predicts_on_one_thread():
    X = np.zeros((2, 1))
    data = TrainingData(X, np.zeros(2), np.ones(2), np.zeros(2, int), 0)
    attached = export_estimator(ThreadCountRegressor(), data)
    for predictor in (attached, replace(attached)):
        assert predictor(X).tolist() == [[1], [1]]


@pytest.mark.slow
def test_booster_is_freed_without_error_at_exit():
    result = subprocess.run([sys.executable, "-c", EXIT_SCRIPT], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("(4, 1)\n", "")
