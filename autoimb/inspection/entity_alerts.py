"""Alerts counted by entity, as maintenance and retention teams count them."""

import numpy as np
import pandas as pd

from autoimb.results import EntityAlerts
from autoimb.runtime.arrays import Array


def count_entity_alerts(
    column: str, entities: Array, times: Array, is_rare: Array, is_flagged: Array
) -> EntityAlerts:
    rows = pd.DataFrame({"entity": entities, "time": times, "rare": is_rare, "flagged": is_flagged})
    rows = rows.sort_values(["entity", "time"], kind="stable")
    episodes = ((rows.entity != rows.entity.shift()) | (rows.rare != rows.rare.shift())).cumsum()
    hits, false_alerts = rows[rows.rare & rows.flagged], rows[~rows.rare & rows.flagged]
    lead_times = rows.time.groupby(episodes).max() - hits.time.groupby(episodes).min()
    lead_time, entity_count = lead_times.median(), rows.entity.nunique()
    return {
        "column": column,
        "entities": entity_count,
        "affected": rows.entity[rows.rare].nunique(),
        "caught": hits.entity.nunique(),
        "lead_time": None if np.isnan(lead_time) else float(lead_time),
        "false_alerts_per_entity": len(false_alerts) / entity_count,
        "falsely_alerted": false_alerts.entity.nunique(),
    }
