from pathlib import Path

import pandas as pd
from support import get_cli_error, make_grades, make_loans, make_losses, run_cli, save_csv


def test_compare_classification_on_two_datasets(ready_store):
    import mlflow

    paths = save_csv(make_loans(1500, rare_share=0.04), "a.csv"), save_csv(make_grades(), "b.csv")
    flags = "--target y --models linear --resamplers under,smote --folds 5 --out out --experiment c"
    output = run_cli("compare", *paths, *flags.split()).stdout
    table = pd.read_csv("out/compare.csv")
    assert list(table) == ["data", "model", "strategy", "metric", "mean", "std"]
    means = table[table.data == "a"].set_index(["metric", "strategy"])["mean"]
    assert list(means["f1"].index) == [
        "none",
        "threshold_prior",
        "threshold_tuned",
        "class_weight",
        "under",
        "smote",
    ]
    assert means["roc_auc", "threshold_tuned"] == means["roc_auc", "none"]
    assert means["f1", "threshold_tuned"] > means["f1", "threshold_prior"]
    assert "Resampling did not come out ahead" in output
    page = Path("out/report.html").read_text(encoding="utf-8")
    rows = {
        name: [row for row in page.split("<tr>") if row.startswith(f"<td>{name}<")]
        for name in ("none", "under")
    }
    assert "t-SNE" in page
    assert not any("worse" in row for row in rows["none"])
    assert any("worse" in row for row in rows["under"])
    client = mlflow.MlflowClient(f"sqlite:///{Path('mlflow.db').absolute()}")
    assert len(client.search_runs([client.get_experiment_by_name("c").experiment_id])) == 13


def test_compare_regression_with_custom_baseline():
    flags = "--target y --models mars --folds 3 --baseline smoter --out out --no-tracking"
    assert "against smoter" in run_cli("compare", save_csv(make_losses(300)), *flags.split()).stdout
    table = pd.read_csv("out/compare.csv")
    assert set(table.metric) == {"f1", "precision", "recall"}
    assert set(table.strategy) == {"none", "under", "over", "noise", "smoter", "smogn"}


def test_compare_rejects_mixed_tasks():
    assert "Compare them separately" in get_cli_error(
        "compare", save_csv(make_loans(), "a.csv"), save_csv(make_losses()), "--target", "y"
    )
