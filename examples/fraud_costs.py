"""A false negative costs 200 and a false positive 5. These costs determine the threshold."""

from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split

from autoimb import AutoImbClassifier

X, y = make_classification(
    12_000, 10, n_informative=5, weights=[0.98], flip_y=0.005, random_state=0
)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.6, stratify=y, random_state=0)

for name, costs in {"best F1": {}, "least cost": {"cost_fn": 200, "cost_fp": 5}}.items():
    model = AutoImbClassifier(trials=4, **costs).fit(X_train, y_train)
    is_flagged = model.predict(X_test) == 1
    false_negatives = sum(~is_flagged & (y_test == 1))
    false_positives = sum(is_flagged & (y_test == 0))
    print(
        f"{name}: threshold {model.summary_['threshold']:.3f}, "
        f"{false_negatives} false negatives, {false_positives} false positives, "
        f"cost {200 * false_negatives + 5 * false_positives:,}"
    )
