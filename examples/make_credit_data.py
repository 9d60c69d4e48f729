"""Writes made-up loan applications of two periods, each with a holdout."""

import numpy as np
import pandas as pd
from scipy.special import expit


def make_applications(row_count, seed, inflation=1.0):
    """`inflation` scales the incomes, as a later period's would."""
    rng = np.random.default_rng(seed)
    region = rng.choice(["north", "south", "coast"], row_count, p=[0.5, 0.35, 0.15])
    income = rng.lognormal(10.7 - 0.3 * (region == "coast"), 0.45)
    table = pd.DataFrame(
        {
            "income": (income * inflation).round(-2),
            "debt_ratio": rng.beta(2.5, 5, row_count).round(2),
            "late_payments": rng.poisson(0.5, row_count),
            "years_in_job": np.where(
                rng.random(row_count) < 0.1, np.nan, rng.geometric(0.15, row_count) - 1
            ),
            "home": rng.choice(["own", "mortgage", "rent"], row_count),
            "region": region,
        }
    )
    log_odds = -4.6 - 1.3 * (np.log(income) - 10.7) + 9 * np.square(table.debt_ratio)
    log_odds += 0.8 * table.late_payments + 0.6 * (table.home == "rent")
    log_odds += np.where(table.years_in_job.isna(), 0.9, np.exp(-table.years_in_job / 2))
    return table.assign(default=np.where(rng.random(row_count) < expit(log_odds), "bad", "good"))


if __name__ == "__main__":
    earlier, later = make_applications(8000, 0), make_applications(6000, 2, 1.3)
    tables = {
        "loans": earlier,
        "holdout": make_applications(3000, 1),
        "latest_loans": pd.concat([earlier[-2000:], later]),
        "latest_holdout": make_applications(3000, 3, 1.3),
    }
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    print(f"Wrote {', '.join(f'{name}.csv' for name in tables)}")
