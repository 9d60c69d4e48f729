import numpy as np

from autoimb.decision.quantile_mapping import map_log_odds


def test_linear_map_is_recovered_between_the_bin_means():
    rng = np.random.default_rng(0)
    source, values = rng.normal(-3, 2, 5000), np.linspace(-2, 1, 20)
    mapped = map_log_odds(values, source, 1.3 * source + 1, weights=np.ones(5000), rng=rng)
    np.testing.assert_allclose(mapped, 1.3 * values + 1, atol=1e-3)


def test_mapped_scores_reproduce_the_ties_of_the_target():
    rng = np.random.default_rng(0)
    levels, new_levels = rng.integers(4, size=(2, 3000))
    source, target = np.array([-4, -3, -2.2, -2.1]), np.array([-4.5, -3, -1, -1])
    mapped = map_log_odds(
        source[new_levels], source[levels], target[levels], weights=np.ones(3000), rng=rng
    )
    assert set(mapped) == set(target)
    assert np.mean(mapped == target[new_levels]) > 0.99


def test_ties_of_memorized_training_rows_do_not_collapse_new_scores():
    rng = np.random.default_rng(0)
    memorized, values = np.where(rng.random(1000) < 0.06, 7.1, -8.4), rng.normal(-3, 2, 200)
    mapped = map_log_odds(values, memorized, memorized, weights=np.ones(1000), rng=rng)
    np.testing.assert_allclose(mapped, values, atol=0.05)
