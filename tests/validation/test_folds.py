import numpy as np
import pandas as pd
import pytest
from support import make_dataset, make_loans, make_losses

from autoimb.errors import InputError
from autoimb.validation.folds import make_folds


@pytest.mark.parametrize("table", [make_loans(500), make_losses(500)], ids=["binary", "regression"])
def test_folds_are_stratified_and_partition_the_rows(table):
    data = make_dataset(table)
    folds = make_folds(data, None, seed=0)
    assert np.ptp([data.target.strata[split.valid].sum() for split in folds.splits]) <= 2
    assert sorted(np.concatenate([split.valid for split in folds.splits])) == list(range(500))
    assert not any(np.isin(split.valid, split.train).any() for split in folds.splits)


def test_fold_count_is_limited_by_the_rare_class():
    data = make_dataset(make_loans(300, rare_share=0.01))
    assert make_folds(data, None, seed=0).n_folds == 3
    with pytest.raises(InputError, match="3 rows of class 'bad', too few for 5 folds") as error:
        make_folds(data, 5, seed=0)
    diagnostic = error.value.diagnostic
    assert (diagnostic.code, diagnostic.column) == ("too_many_folds", "y")
    assert diagnostic.parameter == "folds"


def test_a_group_stays_in_one_fold_and_is_one_bootstrap_cluster():
    data = make_dataset(make_loans(600).assign(shop=np.arange(600) % 40), group="shop")
    folds = make_folds(data, None, seed=0, sample_size=300)
    assert not any(
        np.isin(data.groups[s.valid], data.groups[s.get_train_rows(1)]).any() for s in folds.splits
    )
    assert folds.clusters.max() == 39


def test_forward_folds_validate_only_on_later_rows():
    days = np.random.default_rng(0).choice(pd.date_range("2020-01-01", periods=50), 600)
    data = make_dataset(make_loans(600).assign(day=days), time="day")
    folds = make_folds(data, None, seed=0)
    assert all(data.times[s.train].max() < data.times[s.valid].min() for s in folds.splits)
    assert folds.clusters.max() < 30


def test_subsample_keeps_the_rare_rows_and_upweights_the_majority():
    data = make_dataset(make_loans(5000, rare_share=0.02))
    folds = make_folds(data, None, seed=0, sample_size=1000)
    y = data.target.y[folds.oof_rows]
    assert (len(y), y.sum()) == (1000, 100)
    assert np.average(y, weights=folds.weights) == pytest.approx(0.02)


def test_group_and_time_validate_on_later_rows_of_unseen_groups():
    panel = make_loans(600).assign(shop=np.arange(600) % 40, month=np.arange(600) // 40)
    data = make_dataset(panel, group="shop", time="month")
    splits = make_folds(data, None, seed=0).splits
    for split in splits:
        assert data.times[split.train].max() < data.times[split.valid].min()
        assert not np.isin(data.groups[split.valid], data.groups[split.train]).any()
        assert len(np.unique(data.groups[split.train])) > 20
    assert len(np.unique(np.concatenate([data.groups[split.valid] for split in splits]))) == 40


def test_an_outlier_date_does_not_inflate_model_ages():
    days = pd.Series(pd.date_range("2020-01-01", periods=600)).astype(str)
    data = make_dataset(
        make_loans(600).assign(day=days.mask(days.index == 7, "9999-12-31")), time="day"
    )
    assert make_folds(data, None, seed=0).model_ages.max() < 80
