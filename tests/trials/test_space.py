import numpy as np
import pytest
from support import (
    get_cli_error,
    make_dataset,
    make_grades,
    make_loans,
    make_losses,
    make_payments,
    run_fit_cli,
    save_csv,
)

from autoimb.hyperparameters import TrialConfig
from autoimb.metrics.registry import METRICS
from autoimb.models.catalog import MODELS
from autoimb.options import Options
from autoimb.persistence.model_file import load_model
from autoimb.trials.context import make_context
from autoimb.validation.folds import make_folds

# The opposite of the signs in the data.
REVERSED_CONSTRAINTS = {"increasing": ("income",), "decreasing": ("debt",)}


def compute_increments(predict, rows, name):
    """The changes in each row's prediction as column `name` increases over a grid."""
    values = np.quantile(rows[name], np.linspace(0, 1, 15)) * np.linspace(0.5, 2, 15)
    return np.diff([predict(rows.assign(**{name: value})) for value in values], axis=0)


@pytest.mark.parametrize(
    ("model", "table", "resampler"),
    [
        (name, table, resampler)
        for task, table, resampler in [
            ("binary", make_loans(), "smote"),
            ("regression", make_losses(), "smogn"),
        ]
        for name, entry in MODELS.items()
        if entry.apply_monotone and task in entry.tasks
    ],
)
@pytest.mark.parametrize("features", ["splines", "ranks"])
def test_monotone_constraints_hold_with_pairs_and_resampling(model, table, resampler, features):
    table = table.assign(
        a=table.index % 37, b=table.index % 41, debt=table.debt.mask(table.index < 9)
    )
    data = make_dataset(table, **REVERSED_CONSTRAINTS)
    options = Options(models=(model,), **REVERSED_CONSTRAINTS)
    context = make_context(data, make_folds(data, 2, 0), options, METRICS["f1"])
    config = context.space.normalize_config(
        TrialConfig(model, resampler, {"pairs": True, "features": features})
    )
    fold = context.fit_split(config, 0)[0]

    def predict(rows):
        encoded = fold.encoder.transform(data.schema.transform_table(rows).rows)
        return fold(fold.encoder.build_model_input(fold.input_kind, encoded))

    assert compute_increments(predict, table, "income").min() >= -1e-6
    assert compute_increments(predict, table.dropna(), "debt").max() <= 1e-6


def test_exported_model_is_monotone_and_the_score_loss_is_reported(tmp_path):
    flags = ["--increasing", "income", "--increasing", "DEBT", "--trials", 5, "--no-tracking"]
    summary = run_fit_cli(make_loans(1500), *flags)
    model = load_model(tmp_path / "run")
    increments = {
        name: compute_increments(
            lambda rows: model.predict_proba(rows)[:, 0], make_loans(200, seed=1), name
        )
        for name in ("income", "debt")
    }
    assert min(values.min() for values in increments.values()) >= -1e-6
    assert increments["debt"].sum(axis=0).mean() > 0.3
    assert summary["unconstrained"]["low"] > summary["estimate"]["value"]
    assert "That costs about" in (tmp_path / "run/report.html").read_text(encoding="utf-8")


def test_history_features_derived_from_a_constrained_column_are_constrained():
    data = make_dataset(make_payments(), time="at", entity=("card",), increasing=("amount",))
    row = make_payments()[-1:]
    before = data.schema.transform_table(row).rows.matrix
    after = data.schema.transform_table(row.assign(amount=9e3)).rows.matrix
    changed = np.flatnonzero(np.nan_to_num(after - before))
    assert len(changed) > 1
    assert set(changed) <= set(data.blocks.increasing)


@pytest.mark.parametrize(
    ("table", "flags", "message"),
    [
        (make_loans(), ["--increasing", "home"], "need a column of numbers"),
        (make_loans(), ["--increasing", "debt", "--decreasing", "debt"], "both name 'debt'"),
        (make_loans(), ["--increasing", "debt", "--models", "svm"], "These can: 'linear'"),
        (make_grades(), ["--decreasing", "debt"], "this one is multiclass"),
    ],
)
def test_unsupported_monotone_constraint_is_rejected(table, flags, message):
    assert message in get_cli_error("fit", save_csv(table), "--target", "y", *flags)
