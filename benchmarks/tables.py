"""Synthetic business tables, with skewed amounts, categories, missing values and label noise."""

import numpy as np
import pandas as pd


def make_business_table(
    row_count: int,
    column_count: int = 15,
    rare_share: float | None = 0.05,
    model_seed: int = 0,
    seed: int = 0,
) -> pd.DataFrame:
    """`model_seed` fixes the data-generating model, and `seed` the rows that are drawn from it.

    The target is numeric if `rare_share` is None.
    """
    model_rng, rng = np.random.default_rng(model_seed), np.random.default_rng([model_seed, seed, 1])
    common_factor = rng.normal(size=row_count)
    columns, effects = {}, []
    for index in range(column_count):
        latent = 0.4 * common_factor + rng.normal(size=row_count)
        if index % 3 == 2:
            level_count = int(model_rng.choice([3, 5, 12, 60, 400]))
            frequencies = 1 / np.arange(1, level_count + 1)
            codes = rng.choice(level_count, row_count, p=frequencies / frequencies.sum())
            levels = [f"k{code}" for code in range(level_count)]
            columns[f"kind{index}"] = pd.Categorical.from_codes(codes, levels)
            effects.append(model_rng.normal(size=level_count)[codes])
            continue
        responses = (latent, np.abs(latent), np.tanh(2 * latent), latent > model_rng.normal())
        effects.append(responses[model_rng.integers(4)] * 1.0)
        observed = (np.exp(latent + 5).round(2), (10 * latent + 50).round(), latent.round(3))
        is_missing = rng.random(row_count) < model_rng.choice([0, 0, 0.1, 0.3])
        columns[f"x{index}"] = np.where(is_missing, np.nan, observed[model_rng.integers(3)])
    coefficients = model_rng.normal(size=column_count)
    coefficients *= model_rng.random(column_count) < min(0.7, 15 / column_count)
    risk = sum(weight * effect for weight, effect in zip(coefficients, effects, strict=True))
    for first, second in model_rng.integers(column_count, size=(3, 2)):
        risk = risk + 0.6 * model_rng.normal() * effects[first] * effects[second]
    noise = model_rng.uniform(0.2, 0.45) * rng.logistic(size=row_count)
    risk, table = (risk - risk.mean()) / risk.std() + noise, pd.DataFrame(columns)
    if rare_share is None:
        return table.assign(target=(1000 * np.exp(0.5 * risk)).round(2))
    return table.assign(target=(risk > np.quantile(risk, 1 - rare_share)).astype(int))


def make_complaints(
    row_count: int, token_count: int = 50, level_count: int = 50_000
) -> pd.DataFrame:
    """A text of `token_count` Zipf-distributed tokens, a numeric code, two amounts; 3% positive."""
    rng, vocabulary_size = np.random.default_rng(35), 40_000
    letters, ranks = np.array(list("abcdefghijklmnopqrstuvwxyz")), np.arange(vocabulary_size)
    vocabulary = np.array(["".join(rng.choice(letters, 2 + rank % 8)) for rank in ranks], object)
    frequencies = 1 / (ranks + 1)
    tokens = rng.choice(ranks, (row_count, token_count), p=frequencies / frequencies.sum())
    token_effects = rng.normal(0, 1.5, vocabulary_size)
    token_effects *= (rng.random(vocabulary_size) < 0.05) & (ranks > 50)
    codes, amounts = rng.integers(level_count, size=row_count), rng.normal(size=(row_count, 2))
    risk = token_effects[tokens].sum(axis=1) + 5 * (rng.random(level_count) < 0.03)[codes]
    risk += amounts[:, 0] + rng.logistic(0, 0.5, row_count)
    return (
        pd.DataFrame(amounts.round(3))
        .add_prefix("amount")
        .assign(
            note=list(map(" ".join, vocabulary[tokens])),
            outlet=rng.choice(10**7, level_count, replace=False)[codes],
            target=(risk > np.quantile(risk, 0.97)).astype(int),
        )
    )


def make_payments(row_count: int, seed: int = 40) -> pd.DataFrame:
    """180 days of payments, with one card per 10 rows and one terminal per 100."""
    rng, card_count, terminal_count = np.random.default_rng(seed), row_count // 10, row_count // 100
    seconds = np.sort(rng.integers(180 * 86_400, size=row_count))
    cards, terminals = (rng.integers(n, size=row_count) for n in (card_count, terminal_count))
    is_stolen = rng.random(row_count) < 0.005
    compromise_days = rng.uniform(0, 5000, terminal_count)
    is_compromised = np.abs(seconds / 86_400 - compromise_days[terminals]) < 15
    median_amounts = rng.lognormal(3.5, 1, card_count)
    amounts = median_amounts[cards] * rng.lognormal(0, 0.3, row_count) * (1 + 4 * is_stolen)
    return pd.DataFrame(
        {
            "at": pd.Timestamp("2026-01-01") + pd.to_timedelta(seconds, "s"),
            "card": "C" + pd.Series(cards).astype(str),
            "terminal": terminals,
            "amount": amounts.round(2),
            "target": (is_stolen | is_compromised).astype(int),
        }
    )
