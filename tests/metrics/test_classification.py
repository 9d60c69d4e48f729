import numpy as np
import pytest
from imblearn.metrics import geometric_mean_score
from scipy.stats import binomtest
from sklearn import metrics

from autoimb.metrics import classification
from autoimb.metrics.lift import compute_lift_table


@pytest.mark.parametrize("n_classes", [2, 4])
def test_metrics_match_scikit_learn(n_classes):
    rng = np.random.default_rng(0)
    y, weights = rng.integers(n_classes, size=400), rng.uniform(0.5, 2, 400)
    scores = rng.dirichlet(np.ones(n_classes), 400) + 0.3 * np.eye(n_classes)[y]
    scores = scores.round(1) / 1.4  # Rounding creates ties.
    y_pred, truth = scores.argmax(axis=1), np.eye(n_classes)[y][:, int(n_classes == 2) :]
    scores = scores[:, int(n_classes == 2) :]
    actual = classification.compute_decision_metrics(
        classification.compute_confusion_matrix(y, y_pred, weights, n_classes)
    )
    actual |= classification.compute_ranking_metrics(y, scores, weights)
    true_class_proba = (np.c_[1 - scores, scores] if n_classes == 2 else scores)[np.arange(400), y]
    weighted = {"sample_weight": weights}
    averaged = weighted | {"average": "binary" if n_classes == 2 else "macro"}
    assert actual == pytest.approx(
        {
            "f1": metrics.f1_score(y, y_pred, **averaged),
            "f2": metrics.fbeta_score(y, y_pred, beta=2, **averaged),
            "precision": metrics.precision_score(y, y_pred, **averaged),
            "recall": metrics.recall_score(y, y_pred, **averaged),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, y_pred, **weighted),
            "gmean": geometric_mean_score(y, y_pred, **weighted),
            "mcc": metrics.matthews_corrcoef(y, y_pred, **weighted),
            "roc_auc": metrics.roc_auc_score(truth, scores, **weighted),
            "average_precision": metrics.average_precision_score(truth, scores, **weighted),
            "brier": np.average(np.square(truth - scores).sum(axis=1), weights=weights),
            "log_loss": np.average(-np.log(true_class_proba), weights=weights),
        }
    )


def test_lift_table_values_and_wilson_bounds():
    score = np.linspace(1, 0, 1000)
    top = compute_lift_table(
        (np.arange(1000) < 50).astype(int), score, np.ones(1000), np.ones(1000)
    )
    actual = [[row[name] for name in ("share", "precision", "recall", "lift")] for row in top]
    assert actual[0] == pytest.approx([0.01, 1, 0.2, 20])
    assert actual[2] == pytest.approx([0.1, 0.5, 1, 10])
    bounds = binomtest(50, 100).proportion_ci(method="wilson")
    assert (top[2]["precision_low"], top[2]["precision_high"]) == pytest.approx(bounds, abs=1e-4)
