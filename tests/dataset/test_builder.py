import numpy as np
import pytest
from support import make_dataset, make_payments, make_tickets

from autoimb.errors import InputError

LOG = make_payments(10).assign(weight=1.0)


def test_dropping_an_entity_keeps_the_texts_aligned():
    log = LOG.assign(note=np.resize(make_tickets().note, len(LOG)))
    data = make_dataset(log, time="at", entity=("card",))
    assert "card" not in data.schema.blocks
    parsed = data.schema.parse_table(log).rows
    assert list(data.features.ngram_counts) == list(parsed.ngram_counts)
    np.testing.assert_array_equal(data.matrix[:, : data.schema.width], parsed.matrix)


def test_rows_with_zero_weight_are_excluded():
    data = make_dataset(LOG.assign(weight=LOG.index % 3), weight="weight", time="at")
    np.testing.assert_array_equal(data.row_numbers, LOG.index[LOG.index % 3 > 0])
    assert len(data.times) == len(data.weights) == len(data.matrix)
    assert data.weights.mean() == pytest.approx(1)
    assert data.input_row_count == len(LOG)
    assert data.diagnostics[0].code == "unusable_rows"


@pytest.mark.parametrize(
    ("weights", "options", "code"),
    [
        (1, {"drop": ("card",), "keep": ("Card",)}, "conflicting_options"),
        (1, {"types": {"y": "text"}}, "invalid_target_type"),
        (1, {"increasing": ("card",)}, "non_numeric_monotone"),
        (1, {"time": "card"}, "invalid_time_column"),
        (-1, {"weight": "weight"}, "invalid_weight"),
        ((LOG.y == "good") * 1, {"weight": "weight"}, "missing_class"),
        (1, {"folds": [([0, 1], [1, 2])]}, "overlapping_splits"),
        (1, {"folds": [([0], [len(LOG)])]}, "splitter_failed"),
    ],
)
def test_invalid_options_are_rejected(weights, options, code):
    with pytest.raises(InputError) as raised:
        make_dataset(LOG.assign(weight=weights), **options)
    assert raised.value.diagnostic.code == code
