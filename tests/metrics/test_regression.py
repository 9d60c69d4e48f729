import numpy as np
import pytest

from autoimb.metrics.regression import compute_rare_metrics
from autoimb.metrics.relevance import fit_relevance
from autoimb.metrics.utility import compute_utility

Y, PREDICTED = np.array([20.0, 20, 12]), np.array([18.0, 15, 20])
TWO_SIDED = fit_relevance(np.arange(21.0), points={0: 1, 10: 0, 20: 1})


def test_utility_of_a_worked_example():
    assert compute_utility(Y, PREDICTED, TWO_SIDED) == pytest.approx([0.7052, 0.3125, -0.1584])


def test_rare_metrics_of_a_worked_example():
    assert compute_rare_metrics(Y, PREDICTED, np.ones(3), TWO_SIDED) == pytest.approx(
        {"precision": 0.6537, "recall": 0.7544, "f1": 0.7005, "rare_f1": 0.5, "sera": 35.656 / 3},
        abs=1e-4,
    )


def test_bump_edge_is_the_midpoint_of_a_flat_segment():
    high = fit_relevance(np.arange(21.0), points={0: 0, 10: 0, 20: 1})
    # The edge is at 5, so the largest admissible error is 30 and the benefit is 0 from 15.
    assert compute_utility(Y[1:2], PREDICTED[1:2], high) == pytest.approx(
        [(1 - 5 / 15) - 0.75 * 5 / 30]
    )


@pytest.mark.parametrize("points", [{0: 1, 10: 0, 20: 0}, {0: 0, 5: 1, 10: 0, 15: 1, 20: 0}])
def test_utility_of_an_exact_prediction_equals_its_relevance(points):
    y = np.linspace(0.25, 19.75, 40)
    relevance = fit_relevance(y, points=points)
    assert compute_utility(y, y, relevance) == pytest.approx(relevance(y))
