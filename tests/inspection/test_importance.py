import numpy as np
import pandas as pd
from support import read_summary

from autoimb import AutoImbClassifier


def test_informative_columns_rank_first(binary_run):
    assert list(read_summary(binary_run)["importance"])[2:] == ["home", "late"]


def test_informative_column_ranks_first_in_a_wide_table():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 11_000)), np.arange(200) % 4 == 0
    X[:, 77] += 2 * y
    model = AutoImbClassifier(trials=1, models="linear", folds=2).fit(pd.DataFrame(X), y)
    assert next(iter(model.summary_["importance"])) == "77"
