import numpy as np

from autoimb.inspection.entity_alerts import count_entity_alerts


def test_alerts_are_counted_by_entity_and_episode():
    # Entity 0 has two caught episodes, 1 a missed one after a false alert, and 2 two false alerts.
    is_rare = np.array([1, 1, 1, 0, 1, 1, 0, 1, 0, 0], bool)
    is_flagged = np.array([1, 0, 1, 0, 0, 1, 1, 0, 1, 1], bool)
    entities, times = np.repeat([0, 1, 2], [6, 2, 2]), 10.0 * np.arange(10)
    columns = (values[::-1] for values in (entities, times, is_rare, is_flagged))
    assert count_entity_alerts("pump", *columns) == {
        "column": "pump",
        "entities": 3,
        "affected": 2,
        "caught": 1,
        "lead_time": 10,
        "false_alerts_per_entity": 1,
        "falsely_alerted": 2,
    }
