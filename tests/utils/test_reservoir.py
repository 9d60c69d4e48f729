import numpy as np
import pytest

from autoimb.utils.reservoir import Strata, StratifiedReservoir
from autoimb.utils.sampling import select_representative_rows


def draw_sample(strata, capacity, priorities=None, cells=None):
    reservoir = StratifiedReservoir(np.take, np.concatenate)
    for rows in np.array_split(np.arange(len(strata)), 50):
        optional = (None if values is None else values[rows] for values in (priorities, cells))
        reservoir.add_batch(rows, Strata(1 + strata[rows], *optional), capacity)
    return reservoir.get_sample()


def test_a_stream_within_the_capacity_is_kept_whole():
    rows, indices, weights = draw_sample(np.arange(1000) % 3, 1000)
    assert list(rows) == list(indices) == list(range(1000))
    assert weights is None


@pytest.mark.parametrize("order", [1, -1])
def test_small_strata_are_whole_and_the_others_uniform(order):
    strata = np.repeat([0, 1, 2], [90_000, 9700, 300])[::order]
    rows, _, weights = draw_sample(strata, 4300)
    assert list(np.bincount(strata[rows])) == [2000, 2000, 300]
    np.testing.assert_allclose(np.bincount(strata[rows], weights), [90_000, 9700, 300])
    assert np.average(rows, weights=weights) == pytest.approx(50_000, rel=0.03)
    representative = strata[rows[select_representative_rows(weights)]]
    assert np.mean(representative == 0) == pytest.approx(0.9, abs=0.02)


def test_rows_of_equal_priority_stay_together_and_cell_counts_are_exact():
    rng = np.random.default_rng(0)
    entities, cells = rng.integers(2000, size=20_000), rng.integers(3, size=20_000)
    rows, _, weights = draw_sample(np.zeros(20_000, int), 3000, rng.random(2000)[entities], cells)
    assert 2900 < len(rows) <= 3000
    assert np.isin(entities, entities[rows]).sum() == len(rows)
    np.testing.assert_allclose(np.bincount(cells[rows], weights), np.bincount(cells))
