import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from imblearn.pipeline import make_pipeline
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score

from autoimb import SMOGN, GaussianNoise, InputError, SmoteR
from autoimb.samplers import smogn

SAMPLERS = [SMOGN, SmoteR, GaussianNoise]


@st.composite
def draw_table(draw):
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    rows = draw(st.integers(2, 150))
    columns = {
        "amount": rng.normal(size=rows) * draw(st.sampled_from([1e-9, 1, 1e12])),
        "count": rng.poisson(2, rows),
        "constant": np.ones(rows),
        "kind": rng.choice(list("abc"), rows),
        "shop": pd.Categorical(rng.integers(60, size=rows)),
    }
    names = draw(st.lists(st.sampled_from(list(columns)), min_size=1, unique=True))
    targets = [
        rng.lognormal(size=rows),
        rng.standard_t(2, rows),
        rng.poisson(0.2, rows),
        rng.random(rows),
    ]
    return pd.DataFrame(columns)[names], pd.Series(draw(st.sampled_from(targets)), name="y")


@settings(max_examples=120)
@given(draw_table(), st.sampled_from(SAMPLERS), st.integers(1, 9), st.floats(0.2, 1))
def test_output_is_finite_balanced_and_reproducible_and_input_is_unchanged(
    table, sampler_class, k, threshold
):
    X, y = table
    before = X.copy(), y.copy()
    sampler = sampler_class(k_neighbors=k, rel_threshold=threshold, random_state=3)
    new_X, new_y = sampler.fit_resample(X, y)
    assert np.isfinite(new_X.select_dtypes("number")).all(axis=None)
    assert np.isfinite(new_y).all()
    for name in {"kind", "shop"} & set(X):
        assert set(new_X[name]) <= set(X[name])
        assert new_X[name].dtype == X[name].dtype
    bins = 1 + np.count_nonzero(np.diff(sampler.relevance_(np.sort(y)) >= threshold))
    assert len(new_X) == len(new_y) == bins * max(1, round(len(y) / bins))
    assert X.equals(before[0])
    assert y.equals(before[1])
    repeated = sampler.fit_resample(X, y)
    assert repeated[0].equals(new_X)
    assert repeated[1].equals(new_y)


def make_skewed_data(rows=1000):
    X = np.random.default_rng(0).normal(size=(rows, 3))
    return X, np.exp(X[:, 0])


@pytest.mark.parametrize("sampler_class", SAMPLERS)
def test_resampling_balances_rare_rows_and_preserves_the_correlation(sampler_class):
    sampler = sampler_class(random_state=0)
    X, y = sampler.fit_resample(*make_skewed_data())
    assert np.mean(sampler.relevance_(y) >= 0.8) == pytest.approx(0.5, abs=0.02)
    assert np.corrcoef(X[:, 0], np.log(y))[0, 1] > 0.99


@pytest.mark.parametrize("sampler_class", SAMPLERS)
def test_sampler_works_in_a_pipeline(sampler_class):
    X, y = make_skewed_data()
    assert (
        cross_val_score(make_pipeline(sampler_class(rare="high"), Ridge()), X, np.log(y)).min()
        > 0.99
    )


def test_neighbor_and_safe_distances_match_brute_force_heom():
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(90, 3))
    codes = np.c_[rng.integers(3, size=90), rng.integers(70, size=90)]
    rows = np.arange(90)
    target_bin = smogn.TargetBin(numbers, codes, np.zeros(90), rows, rng)
    _, distances, safe_distances = target_bin._find_neighbors(rows, k=4)
    scaled = numbers / np.ptp(numbers, axis=0)
    mismatches = (codes[:, None] != codes).sum(axis=2)
    squares = np.square(scaled[:, None] - scaled).sum(axis=2) + mismatches
    ordered = np.sort(np.sqrt(squares), axis=1)[:, 1:]
    assert distances == pytest.approx(ordered[:, :4], abs=1e-3)
    assert safe_distances == pytest.approx(np.median(ordered, axis=1) / 2, abs=1e-3)


def test_bin_larger_than_the_neighbor_pool(monkeypatch):
    monkeypatch.setattr(smogn, "MAX_POOL_ROWS", 40)
    X, y = SMOGN(random_state=0).fit_resample(*make_skewed_data(3000))
    assert len(y) == 3000
    assert np.corrcoef(X[:, 0], np.log(y))[0, 1] > 0.98


def test_missing_values_and_categorical_levels_are_preserved():
    X, y = make_skewed_data()
    X[:, 1], X[::5, 2] = X[:, 1].round(), np.nan
    new_X, _ = SMOGN(categorical=[1], random_state=0).fit_resample(X, y)
    assert set(new_X[:, 1]) <= set(X[:, 1])
    assert np.isnan(new_X[:, 2]).mean() == pytest.approx(0.2, abs=0.08)


def test_error_names_the_invalid_parameter():
    with pytest.raises(InputError, match="ratio") as raised:
        SMOGN(ratio=2).fit_resample(*make_skewed_data())
    assert raised.value.diagnostic.code == "invalid_sampler_input"
