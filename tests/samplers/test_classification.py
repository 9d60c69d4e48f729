import numpy as np
import pytest
from imblearn.combine import SMOTEENN
from imblearn.over_sampling import SVMSMOTE, RandomOverSampler
from imblearn.under_sampling import ClusterCentroids, TomekLinks

from autoimb.inference.target.parsing import Target
from autoimb.samplers.adapter import SamplerAdapter
from autoimb.samplers.base import MixedTypeSampler
from autoimb.samplers.catalog import CLASSIFICATION_RESAMPLERS

rng = np.random.default_rng(0)
Y = np.repeat([0, 1], [400, 40])
# Three numeric columns, the first with NaNs, and a category with levels 2 and 3 in the minority.
X = np.c_[rng.normal(size=(440, 3)) + Y[:, None], rng.integers(2, size=440) + 2 * Y]
X = X.astype(np.float32)
X[::9, 0] = np.nan


def build_samplers(name):
    entry = CLASSIFICATION_RESAMPLERS[name]
    params = {k: v for k, v in {"ratio": 0.5, "k_neighbors": 5}.items() if k in entry.space}
    return entry.build(params, Target("y", Y), 0)


def run_sampler(sampler, X=X):
    sampler = sampler if isinstance(sampler, MixedTypeSampler) else SamplerAdapter(sampler)
    return *sampler.set_params(categorical=[3]).fit_resample(X, Y), sampler.sample_indices_


@pytest.mark.parametrize(
    ("name", "sizes"),
    [("under", [80, 40]), ("over", [400, 200]), ("smote", [400, 200]), ("borderline", [400, 200])],
)
def test_class_sizes_match_the_ratio(name, sizes):
    assert np.bincount(run_sampler(*build_samplers(name))[1]).tolist() == sizes


@pytest.mark.parametrize(
    "sampler",
    [
        *(
            build_samplers(name)[0]
            for name in ("smote", "adasyn", "borderline", "smote_tomek", "smote_enn")
        ),
        SVMSMOTE(random_state=0),
        SMOTEENN(random_state=0),
        ClusterCentroids(random_state=0),
    ],
    ids=str,
)
def test_synthetic_rows_copy_levels_and_missing_values_from_their_class(sampler):
    X_new, y_new, sources = run_sampler(sampler)
    assert set(X_new[y_new == 1, 3]) == {2, 3}
    assert set(X_new[y_new == 0, 3]) == {0, 1}
    assert not np.isin(X_new[:, 1], X[:, 1]).all()
    np.testing.assert_array_equal(Y[sources], y_new)
    np.testing.assert_array_equal(np.isnan(X_new), np.isnan(X[sources]))


@pytest.mark.parametrize("sampler", [TomekLinks(), RandomOverSampler(random_state=0)], ids=str)
def test_selected_rows_are_unchanged(sampler):
    X_new, _, sources = run_sampler(sampler)
    np.testing.assert_array_equal(X_new, X[sources])


def test_adasyn_supports_well_separated_classes():
    assert (
        run_sampler(*build_samplers("adasyn"), X + 100 * Y[:, None].astype(np.float32))[1].sum()
        == 200
    )


def test_ensemble_partitions_the_majority_and_shares_the_minority():
    partitions = [run_sampler(sampler)[1:] for sampler in build_samplers("under_ensemble")]
    assert [y.sum() for y, _ in partitions] == [40] * 5
    assert sorted(np.concatenate([sources[y == 0] for y, sources in partitions])) == list(
        range(400)
    )
