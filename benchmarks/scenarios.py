"""Synthetic scenarios that draw training and test rows from one known data-generating model."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy.special import expit

START = pd.Timestamp("2025-01-01")


@dataclass(frozen=True)
class Sample:
    X: pd.DataFrame
    labels: np.ndarray  # For classification.
    amounts: np.ndarray  # For regression.


@dataclass(frozen=True)
class Scenario:
    training: Sample
    draw_test_batch: Callable[[], Sample]  # Each call returns an independent batch.
    options: dict = field(default_factory=dict)
    related: dict | None = None  # These tables cover both the training and the test rows.
    max_rows: int | None = None  # If set, the training rows are sampled from a file.
    earlier: Sample | None = None  # If set, it is searched, and `training` is only refitted.


def draw_targets(rng, X, log_odds, log_shift=0.0):
    log_odds = np.asarray(log_odds)
    labels = (rng.random(len(X)) < expit(log_odds)).astype(int)
    amounts = 500 * np.exp(0.3 * log_odds + log_shift + rng.normal(0, 0.2, len(X)))
    return Sample(X, labels, amounts.round(2))


def draw_numbers(rng, row_count, column_count=4):
    return pd.DataFrame(rng.normal(size=(row_count, column_count)).round(3)).add_prefix("x")


def to_timestamps(days):
    return START + pd.to_timedelta(np.round(days * 86_400), "s")


def make_independent(rng, row_count=2500, intercept=-3.6, column_count=4):
    def draw_sample(row_count):
        X = draw_numbers(rng, row_count, column_count)
        X["plan"] = rng.choice(["a", "b", "c"], row_count)
        log_odds = intercept + 1.4 * X.x0 + 0.8 * X.x1 * X.x2 + (X.plan == "a")
        return draw_targets(rng, X, log_odds)

    return Scenario(draw_sample(row_count), lambda: draw_sample(4000))


def make_few_positives(rng):
    """The training set has about 25 positive rows."""
    return make_independent(rng, row_count=600, intercept=-4.8)


def make_screened(rng):
    """A time budget in which most configurations are only screened, on about 50 positive rows."""
    scenario = make_independent(rng, row_count=6000, intercept=-4.8, column_count=10)
    return replace(scenario, options={"time_budget": 5})


def make_refit(rng):
    """The search saw rows in which rare ones were more frequent, and `x0` had another origin."""
    earlier = make_independent(rng, row_count=1500, intercept=-2.8).training
    earlier = replace(earlier, X=earlier.X.assign(x0=earlier.X.x0 + 1))
    return replace(make_independent(rng), earlier=earlier)


def make_scorecard(rng):
    """Integer points tie many scores."""
    return replace(make_independent(rng), options={"models": "scorecard"})


def make_tied(rng):
    """Three categorical columns allow only 24 distinct rows, so most scores are tied."""
    effects = [rng.permutation(np.linspace(0, 1.8, size)) for size in (4, 3, 2)]

    def draw_sample(row_count):
        codes = [rng.integers(len(effect), size=row_count) for effect in effects]
        X = pd.DataFrame({f"c{k}": np.array(list("abcd"))[code] for k, code in enumerate(codes)})
        log_odds = -5.4 + sum(effect[code] for effect, code in zip(effects, codes, strict=True))
        return draw_targets(rng, X, log_odds)

    return Scenario(draw_sample(3000), lambda: draw_sample(4000))


def make_entities(rng, entity_count=220, intercept=-3.6):
    """Entities of 1 to 60 consecutive rows, with no id hint in the name. Test ids are unseen."""

    def draw_sample(entity_count):
        sizes = np.exp(rng.uniform(0, np.log(60), entity_count)).astype(int)
        entity_indices = np.repeat(np.arange(entity_count), sizes)
        entity_ids = np.array([f"{key:010x}" for key in rng.integers(2**40, size=entity_count)])
        X = draw_numbers(rng, len(entity_indices)).assign(
            source=entity_ids[entity_indices],
            age=rng.normal(50, 12, entity_count).round(1)[entity_indices],
        )
        log_odds = (
            intercept + 1.4 * X.x0 + 0.6 * X.x1 + rng.normal(0, 1.3, entity_count)[entity_indices]
        )
        return draw_targets(rng, X, log_odds)

    return Scenario(draw_sample(entity_count), lambda: draw_sample(400))


def make_sampled(rng):
    """A tenth of the rows are held, among them all of about 600 positive ones."""
    return replace(make_independent(rng, row_count=50_000, intercept=-6), max_rows=5000)


def make_sampled_entities(rng):
    """About a third of the entities are held, each whole."""
    return replace(make_entities(rng, entity_count=4000, intercept=-6.5), max_rows=20_000)


def make_panel(rng, customer_count=400, month_count=18, horizon=3):
    """Monthly snapshots, labeled with the claims of `horizon` months. `label_delay` is not set."""
    features = draw_numbers(rng, customer_count, 3)
    log_odds = -4.2 + 1.1 * features.x0 + rng.normal(0, 0.5, customer_count)

    def draw_sample(first_month, length):
        claims = rng.random((length + horizon, customer_count)) < expit(log_odds).to_numpy()
        costs = 100 * np.exp(0.3 * log_odds.to_numpy() + rng.normal(0, 0.5, claims.shape))
        snapshots = [
            (features + rng.normal(0, 0.3, features.shape))
            .round(3)
            .assign(
                customer=[f"c{k}" for k in range(customer_count)],
                month=START + pd.DateOffset(months=first_month + index),
            )
            for index in range(length)
        ]
        windows = [slice(index, index + horizon) for index in range(length)]
        return Sample(
            pd.concat(snapshots, ignore_index=True),
            np.concatenate([claims[window].any(axis=0) for window in windows]).astype(int),
            np.concatenate([costs[window].sum(axis=0) for window in windows]).round(2),
        )

    return Scenario(
        draw_sample(0, month_count),
        lambda: draw_sample(month_count + horizon, 2),
        {"time": "month"},
    )


def make_event_log(rng, card_count=150, shop_count=60):
    """Risk rises with an amount above the card's mean, and while a shop is compromised."""
    mean_log_amounts = rng.normal(3.5, 1, card_count)
    compromise_days = rng.uniform(-10, 400, shop_count)

    def draw_sample(start, end):
        days = np.sort(rng.uniform(start, end, 100 * (end - start)))
        cards, shops = (rng.integers(count, size=len(days)) for count in (card_count, shop_count))
        z_scores = rng.normal(0, 1, len(days))
        X = pd.DataFrame(
            {
                "paid_at": to_timestamps(days),
                "card": [f"c{k}" for k in cards],
                "shop": [f"s{k}" for k in shops],
                "amount": np.exp(mean_log_amounts[cards] + 0.4 * z_scores).round(2),
            }
        )
        is_compromised = np.abs(days - compromise_days[shops]) < 12
        return draw_targets(rng, X, -4.2 + 1.7 * z_scores + 2 * is_compromised)

    options = {"time": "paid_at", "entity": ["card", "shop"], "label_delay": "1d"}
    return Scenario(draw_sample(0, 50), lambda: draw_sample(50, 60), options)


def make_related(rng, customer_count=300, batch_count=10):
    """Monthly rows with no feature of their own. Events reveal a hidden state, and so the risk."""
    month_count, test_months = 12, 3
    batches, tables = [], []
    for batch in range(batch_count + 1):  # Each has its own customers. The first is for training.
        shape = month_count + test_months, customer_count
        states = rng.normal(size=shape)
        for month in range(1, len(states)):
            states[month] = 0.6 * states[month - 1] + 0.8 * states[month]
        months, customers = np.indices(shape).reshape(2, -1)
        ids = pd.Series(customers + batch * customer_count).map("c{}".format)
        owners = np.repeat(np.arange(states.size), rng.poisson(4 * np.exp(-0.3 * states.ravel())))
        event_states = states.ravel()[owners]
        is_complaint = rng.logistic(event_states) > 2
        events = {
            "customer_id": ids.to_numpy()[owners],
            "at": to_timestamps(30 * (months[owners] + rng.random(len(owners)))),
            "amount": rng.lognormal(3 - 0.4 * event_states, 0.6).round(2),
            "kind": np.where(is_complaint, "complaint", rng.choice(["web", "shop"], len(owners))),
        }
        tables.append(pd.DataFrame(events))
        X = pd.DataFrame({"customer_id": ids, "cutoff": to_timestamps(30.0 * (months + 1))})
        rows = months > month_count if batch else months < month_count
        batches.append(draw_targets(rng, X[rows], -3.6 + 1.7 * states.ravel()[rows]))
    options = {"time": "cutoff", "label_delay": "30d"}
    return Scenario(batches[0], batches.pop, options, {"events": pd.concat(tables)})


def make_time_series(rng, compute_log_odds, compute_log_shift):
    def draw_sample(row_count, start, end):
        times = np.sort(rng.uniform(start, end, row_count))
        X = draw_numbers(rng, row_count).assign(day=to_timestamps((700 * times).round()))
        return draw_targets(rng, X, compute_log_odds(X, times), compute_log_shift(times))

    return Scenario(draw_sample(4000, 0, 1), lambda: draw_sample(4000, 1, 1.12), {"time": "day"})


def make_drift(rng):
    """The base rate and two coefficients change linearly over time."""
    trend = rng.choice([-0.6, 0.6])

    def compute_log_odds(X, times):
        return -3.4 + trend * (times - 0.5) + (1.7 - 0.6 * times) * X.x0 + 0.8 * times * X.x1

    return make_time_series(rng, compute_log_odds, lambda times: 0.0)


def make_level_shift(rng):
    """The base rate and the amounts shift once, at 30% to 75% of the training period."""
    shift_time, sign = rng.uniform(0.3, 0.75), rng.choice([-1, 1])

    def compute_log_odds(X, times):
        return -3.2 + sign * (times > shift_time) - sign / 2 + 1.5 * X.x0 + 0.6 * X.x1

    return make_time_series(rng, compute_log_odds, lambda times: 0.2 * sign * (times > shift_time))


SCENARIOS = {
    "independent": make_independent,
    "tied": make_tied,
    "few_positives": make_few_positives,
    "screened": make_screened,
    "refit": make_refit,
    "scorecard": make_scorecard,
    "entities": make_entities,
    "sampled": make_sampled,
    "sampled_entities": make_sampled_entities,
    "panel": make_panel,
    "event_log": make_event_log,
    "related": make_related,
    "drift": make_drift,
    "level_shift": make_level_shift,
}
