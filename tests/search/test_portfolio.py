import pandas as pd
import pytest
from support import (
    make_cv_context,
    make_grades,
    make_loans,
    make_losses,
    make_payments,
    make_tickets,
)

from autoimb.search.portfolio import build_portfolio


def test_portfolio_is_restricted_to_the_search_space():
    context = make_cv_context(make_loans(), models=("tree", "svm"), resamplers=("adasyn",))
    configs = build_portfolio(context.space, context.target, context.blocks)
    assert {(c.model, c.resampler) for c in configs} == {("tree", "adasyn"), ("svm", "adasyn")}


def get_portfolio(table, fastest_first=False):
    context = make_cv_context(table)
    return build_portfolio(context.space, context.target, context.blocks, fastest_first)


@pytest.mark.parametrize("is_mostly_dense", [True, False])
def test_first_trial_skips_code_features_only_on_a_mostly_dense_table(is_mostly_dense):
    table = make_loans(9000).assign(**make_tickets(9000)[["area", "y"]])
    first = get_portfolio(table if is_mostly_dense else table[["area", "y"]], True)[0]
    assert (first.model, first.params["features__codes"]) == ("linear", not is_mostly_dense)


@pytest.mark.parametrize("make_table", [make_loans, make_losses, make_grades])
@pytest.mark.parametrize("row_count", [600, 9000])
def test_every_table_has_a_core_and_no_duplicate(make_table, row_count):
    configs = get_portfolio(make_table(row_count))
    assert len({config.model for config in configs if config.is_core}) >= 3
    assert all(configs.count(config) == 1 for config in configs)
    resampled_count = sum(config.resampler != "none" for config in configs[:30])
    assert resampled_count >= (5 if row_count > 8000 else 2)


def test_boosting_is_not_first_with_many_classes():
    table = make_loans().assign(y=lambda table: "c" + pd.qcut(table.debt, 8, False).astype(str))
    assert "xgboost" not in {config.model for config in get_portfolio(table)[:4]}


def test_required_resampler_gets_varied_settings():
    context = make_cv_context(make_losses(), resamplers=("smogn",))
    configs = build_portfolio(context.space, context.target, context.blocks)[:6]
    assert configs[0].params["resampler__rel_threshold"] == 0.8
    assert len({config.params["resampler__rel_threshold"] for config in configs}) == 6


def test_trend_and_drift_are_tried_early_with_any_model():
    context = make_cv_context(make_payments(), time="at", entity=("card",), models=("mlp",))
    configs = build_portfolio(context.space, context.target, context.blocks)[:3]
    assert any(config.params["features__trend"] for config in configs)
    assert any(config.params["features__drift"] for config in configs)
