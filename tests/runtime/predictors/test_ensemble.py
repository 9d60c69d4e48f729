import subprocess
import sys

import numpy as np
import pytest
from support import make_loans, run_fit_cli, save_csv

from autoimb.persistence.model_file import load_model

FORK_SCRIPT = """
import multiprocessing, pickle, sys, pandas
stored, rows = open(sys.argv[1], "rb").read(), pandas.read_csv(sys.argv[2])
model = pickle.loads(stored)
expected = model.predict_proba(rows)

def check_predictions(reload):
    return ((pickle.loads(stored) if reload else model).predict_proba(rows) == expected).all()

with multiprocessing.get_context("fork").Pool(2) as pool:
    print(*pool.map_async(check_predictions, [False, True]).get(60))
"""


def test_scores_do_not_depend_on_batch_size(binary_run):
    model = load_model(binary_run)
    rows = model.schema.transform_table(make_loans(20_000, seed=1))[0]
    expected = np.concatenate(
        [model.ensemble(rows[batch]) for batch in np.array_split(range(20_000), 7)]
    )
    np.testing.assert_allclose(model.ensemble(rows), expected, atol=1e-6)


@pytest.mark.skipif(sys.platform != "linux", reason="Requires the fork start method")
@pytest.mark.parametrize(
    "model", ["xgboost", "lightgbm", "sklearn.ensemble:HistGradientBoostingClassifier"]
)
def test_process_can_fork_after_predicting(model):
    run_fit_cli(make_loans(600), "--trials", 1, "--folds", 2, "--models", model, "--no-tracking")
    script = [sys.executable, "-c", FORK_SCRIPT]
    output = subprocess.check_output(
        [*script, "run/model.pkl", save_csv(make_loans(500))], text=True
    )
    assert output.split() == ["True", "True"]
