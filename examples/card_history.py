"""Detects fraud from each card's history: fits a model, then scores and adds each new payment."""

from make_data import make_payments
from sklearn.metrics import average_precision_score

from autoimb import AutoImbClassifier

if __name__ == "__main__":
    log = make_payments().drop(columns="dispute")
    train, test = log[log.paid_at < "2026-03-08"], log[log.paid_at >= "2026-03-08"]
    classifier = AutoImbClassifier(
        time="paid_at", entity=["card", "terminal"], label_delay="1d", trials=3
    )
    model = classifier.fit(train.drop(columns="fraud"), train.fraud).model_
    print("Most important features:", *list(classifier.summary_["importance"])[:6], sep="\n  ")

    scores = []
    for payment in test.drop(columns="fraud").to_dict("records"):
        scores.append(model.predict_proba(payment)[0, 1])
        model.update(payment)
    average_precision = average_precision_score(test.fraud == "yes", scores)
    print(f"Average precision on the next days: {average_precision:.2f}")
    model.update(test, test.fraud)  # Adds the delayed labels. No payment is counted twice.
