"""Writes synthetic tables of customers, houses and card payments to the working directory."""

import numpy as np
import pandas as pd

START_DATE = pd.Timestamp("2026-01-01")


def make_customers(row_count, seed):
    """About one customer in twelve churns. Has an id, currency, dates and missing values."""
    rng = np.random.default_rng(seed)
    tenure, calls = rng.integers(1, 72, row_count), rng.poisson(1.5, row_count)
    plan = rng.choice(["monthly", "yearly", "two-year"], row_count, p=[0.55, 0.3, 0.15])
    bill, usage = rng.normal(65, 20, row_count).clip(15), rng.gamma(3, 8, row_count)
    risk = 0.9 * calls - 0.06 * tenure + 1.8 * (plan == "monthly") + 1.6 * np.log(bill / usage)
    paid_at = START_DATE + pd.to_timedelta(rng.integers(0, 300, row_count), "D")
    return pd.DataFrame(
        {
            "customer_id": [f"C{seed}-{number:05}" for number in range(row_count)],
            "plan": plan,
            "region": rng.choice(["Nord", "Süd", "Ost", "West"], row_count),
            "tenure_months": tenure,
            "support_calls": calls,
            "monthly_bill": [f"${amount:,.2f}" for amount in bill],
            "usage_gb": np.where(rng.random(row_count) < 0.05, np.nan, usage.round(1)),
            "last_payment": paid_at.strftime("%Y-%m-%d"),
            "churned": np.where(risk + rng.logistic(size=row_count) > 6, "yes", "no"),
        }
    )


def make_houses(row_count, seed):
    """The prices are right-skewed."""
    rng = np.random.default_rng(seed)
    area, age = rng.lognormal(4.7, 0.35, row_count), rng.integers(0, 90, row_count)
    premiums = {"suburb": 1, "town": 1.15, "centre": 1.5, "waterfront": 2.3}
    location = rng.choice(list(premiums), row_count, p=[0.5, 0.3, 0.16, 0.04])
    premium = pd.Series(location).map(premiums)
    price = 2600 * area * premium * (1 - age / 250) * rng.lognormal(0, 0.15, row_count)
    return pd.DataFrame(
        {"area_m2": area.round(), "age": age, "place": location, "price": price.round(-3)}
    )


def make_payments(day_count=70, card_count=200, terminal_count=300):
    """Fraud is a stolen card (4 times its usual amount) or a terminal compromised for 20 days."""
    rng, row_count = np.random.default_rng(0), 200 * day_count
    day = np.sort(rng.uniform(0, day_count, row_count))
    card = rng.integers(card_count, size=row_count)
    terminal = rng.integers(terminal_count, size=row_count)
    is_stolen = rng.random(row_count) < 0.01
    compromise_days = rng.uniform(0, 15 * day_count, terminal_count)
    is_fraud = is_stolen | (np.abs(day - compromise_days[terminal]) < 10)
    median_amounts = rng.lognormal(3.5, 1, card_count)
    amount = median_amounts[card] * rng.lognormal(0, 0.2, row_count) * (1 + 3 * is_stolen)
    paid_at = START_DATE + pd.to_timedelta(day, "D")
    return pd.DataFrame(
        {
            "payment_id": [f"P{number:06}" for number in range(row_count)],
            "paid_at": paid_at.strftime("%Y-%m-%d %H:%M:%S"),
            "card": [f"C{number}" for number in card],
            "terminal": [f"T{number}" for number in terminal],
            "amount": [f"${value:,.2f}" for value in amount],
            "channel": rng.choice(["shop", "web", "app", ""], row_count, p=[0.5, 0.3, 0.15, 0.05]),
            "dispute": np.where(is_fraud, rng.choice(["stolen", "not recognised"], row_count), ""),
            "fraud": np.where(is_fraud, "yes", "no"),
        }
    )


if __name__ == "__main__":
    make_customers(4000, seed=0).to_csv("churn.csv", index=False)
    make_customers(2000, seed=1).to_csv("new.csv", index=False)
    make_houses(2000, seed=0).to_csv("houses.csv", index=False)
    log = make_payments()
    log[log.paid_at < "2026-03-05"].to_csv("payments.csv", index=False)
    log[log.paid_at >= "2026-03-05"].to_csv("this-week.csv", index=False)
    print("Wrote churn.csv, new.csv, houses.csv, payments.csv and this-week.csv")
