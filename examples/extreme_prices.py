"""Shows a regression's outputs: the expected value, a prediction interval, and the rare label."""

from make_data import make_houses

from autoimb import AutoImbRegressor

train, test = make_houses(2000, seed=0), make_houses(4000, seed=1)
model = AutoImbRegressor(trials=6).fit(train.drop(columns="price"), train["price"])
outputs, price = model.predict_table(test), test["price"]

print(outputs.head())
print(f"expected total over true total: {outputs.expected.sum() / price.sum():.3f}")
print(f"within the range: {price.between(outputs.low, outputs.high).mean():.0%}")
print(f"rare-event F1: {model.score(test, price):.3f}")
