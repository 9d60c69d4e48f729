import numpy as np
import pytest

from autoimb.inference.target.parsing import Target
from autoimb.metrics.registry import METRICS
from autoimb.metrics.relevance import fit_relevance
from autoimb.options import DecisionConstraints
from autoimb.validation.evaluators import make_evaluator
from autoimb.validation.significance import has_lower_loss

Y = np.random.default_rng(0).lognormal(size=4000)
IS_RARE = np.quantile(Y, 0.9) < Y
ROWS = np.arange(4000)


@pytest.mark.parametrize(
    ("is_improved", "clusters", "expected"),
    [
        (IS_RARE, ROWS, True),
        (np.median(Y) > Y, ROWS, False),
        (ROWS < 400, ROWS, True),
        (ROWS < 400, ROWS // 200, False),
    ],
    ids=["rare values", "common values", "many rows", "two clusters"],
)
def test_lower_loss_needs_gains_on_rare_values_in_many_clusters(is_improved, clusters, expected):
    evaluator = make_evaluator(
        Target("y", Y, relevance=fit_relevance(Y)),
        np.ones(4000),
        METRICS["rare_f1"],
        DecisionConstraints(),
    )
    scores, other = (Y + ~is_improved)[:, None], Y[:, None] + 1
    assert has_lower_loss(scores, other, evaluator, clusters) == expected
