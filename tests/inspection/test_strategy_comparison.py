import numpy as np
import pandas as pd
import pytest
from scipy import stats

from autoimb.inspection.strategies import StrategyResult
from autoimb.inspection.strategy_comparison import (
    aggregate_scores,
    build_score_records,
    compute_corrected_p_value,
    format_conclusions,
)


def test_p_value_is_corrected_for_overlapping_folds():
    gains = np.random.default_rng(0).normal(0.01, 0.01, 10)
    t_statistic = stats.ttest_1samp(gains, 0).statistic
    assert compute_corrected_p_value(gains, 10) == pytest.approx(
        2 * stats.t.sf(t_statistic / np.sqrt(1 + 10 / 9), 9)
    )


def test_no_difference_is_not_significant():
    assert compute_corrected_p_value(np.zeros(10), 10) == 1


def test_failing_on_the_hardest_case_does_not_raise_the_mean():
    def make_result(model, strategy, f1):
        return StrategyResult(model, strategy, [{"f1": f1}] * 3 if f1 else [])

    results = [make_result("linear", "none", 0.2), make_result("linear", "smote", None)]
    results += [make_result("forest", "none", 0.8), make_result("forest", "smote", 0.7)]
    results += [make_result("svm", "none", None), make_result("svm", "smote", 0.9)]
    totals = aggregate_scores(pd.DataFrame(build_score_records("data", results, ["f1"], "none", 3)))
    assert totals["smote"]["f1"]["mean"] == pytest.approx(0.7)
    assert (totals["smote"]["f1"]["cases"], totals["smote"]["f1"]["losses"]) == (1, 1)
    assert "the original data" in format_conclusions(totals, "none", "binary")[0]
