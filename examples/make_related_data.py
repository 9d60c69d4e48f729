"""Writes the synthetic tables of a shop and of a fleet of pumps to the working directory."""

import numpy as np
import pandas as pd

START_DATE = pd.Timestamp("2025-01-01")
COMPLAINTS = ["I want a refund for this", "still waiting for my refund", "please cancel my account"]
QUESTIONS = ["where is my parcel", "how do I change my address", "my password does not work"]


def to_timestamps(days):
    return START_DATE + pd.to_timedelta(np.round(days * 86_400), "s")


def make_shop(customer_count=900, day_count=400, seed=0):
    """In the weeks before leaving, a customer orders less, spends less and complains."""
    rng = np.random.default_rng(seed)
    ids = np.array([f"C{number:05}" for number in range(customer_count)])
    plans = rng.choice(["basic", "plus"], customer_count)
    first_days = rng.uniform(-150, day_count - 40, customer_count)
    lifetimes = 40 + rng.exponential(np.where(plans == "plus", 600, 300))

    def draw_events(daily_rates):
        owners = np.repeat(np.arange(customer_count), rng.poisson(daily_rates * lifetimes))
        days_left = rng.random(len(owners)) * lifetimes[owners]
        days = (first_days + lifetimes)[owners] - days_left
        events = pd.DataFrame(
            {"customer_id": ids[owners], "day": days, "is_leaving": days_left < 35}
        )
        return events[events.day.between(0, day_count)].sort_values("day", ignore_index=True)

    orders = draw_events(rng.lognormal(-1.5, 0.4, customer_count))
    orders = orders[~orders.is_leaving | (rng.random(len(orders)) < 0.7)].assign(
        ordered_at=lambda rows: to_timestamps(rows.day),
        channel=lambda rows: rng.choice(["web", "app", "phone"], len(rows)),
        amount=lambda rows: rng.lognormal(3.6 - 0.4 * rows.is_leaving, 0.5).round(2),
    )
    tickets = draw_events(0.05)
    is_complaint = rng.random(len(tickets)) < np.where(tickets.is_leaving, 0.8, 0.05)
    texts = (rng.choice(choices, len(tickets)) for choices in (COMPLAINTS, QUESTIONS))
    tickets = tickets.assign(
        opened_at=to_timestamps(tickets.day),
        topic=np.where(is_complaint, "refund", rng.choice(["login", "delivery"], len(tickets))),
        message=np.where(is_complaint, *texts) + " #" + tickets.index.astype(str),
    )
    customers = pd.DataFrame({"customer_id": ids, "plan": plans})
    customers["signed_up"] = to_timestamps(first_days).date
    hidden = ["day", "is_leaving"]
    return {
        "orders": orders.drop(columns=hidden).reset_index(drop=True),
        "tickets": tickets.drop(columns=hidden),
        "customers": customers,
    }


def make_fleet(pump_count=60, day_count=300, seed=0):
    """A pump's vibration rises for two weeks before it fails. It is read twice a day."""
    rng, readings, logs = np.random.default_rng(seed), [], []
    for pump in (f"P{number:03}" for number in range(pump_count)):
        failure_days = np.cumsum(30 + rng.exponential(110, day_count // 30 + 1))
        days = np.arange(0, day_count, 0.5)
        wear = (1 - (failure_days[np.searchsorted(failure_days, days)] - days) / 14).clip(0)
        vibration = rng.normal(4, 0.8) + 1.5 * wear + rng.normal(0, 0.6, len(days))
        values = {"vibration": vibration, "temperature": rng.normal(60, 3, len(days))}
        readings.append(pd.DataFrame({"pump_id": pump, "read_at": to_timestamps(days)} | values))
        events = {"failure": failure_days[failure_days < day_count]}
        events["inspection"] = np.arange(rng.uniform(0, 20), day_count, 20)
        for event, times in events.items():
            logs.append(pd.DataFrame({"pump_id": pump, "at": to_timestamps(times), "event": event}))
    return {
        "readings": pd.concat(readings).round({"vibration": 2, "temperature": 1}),
        "service": pd.concat(logs).sort_values("at"),
    }


if __name__ == "__main__":
    tables = make_shop() | make_fleet()
    tables["today"] = tables["customers"][["customer_id"]].assign(cutoff="2026-02-05")
    recent = tables["orders"].query("ordered_at >= '2026-01-06'").customer_id
    tables["today"] = tables["today"][tables["today"].customer_id.isin(recent)]
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    print(f"Wrote {', '.join(f'{name}.csv' for name in tables)}")
