import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import (
    FAST_FIT_FLAGS,
    make_grades,
    make_loans,
    make_losses,
    open_browser_page,
    read_summary,
    run_cli,
    run_fit_cli,
)


def test_slider_updates_counts_without_network_requests(binary_run):
    with open_browser_page() as page:
        request_urls, errors = [], []
        page.on("request", lambda request: request_urls.append(request.url))
        page.on("pageerror", errors.append)
        page.goto((binary_run / "report.html").as_uri())

        def read_counts():
            names = "passed", "false", "missed", "caught"
            return [int(page.inner_text(f"#{name}").replace(",", "")) for name in names]

        assert read_counts() == np.ravel(read_summary(binary_run)["confusion"]).tolist()
        page.focus("#threshold")
        page.keyboard.press("Home")
        assert read_counts()[2:] == [0, 180]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert "Resampling" in page.inner_text(".verdict")
    assert errors == []
    assert all(url.startswith(("file:", "data:")) for url in request_urls)


def test_column_names_and_labels_are_escaped():
    markup = "</script><img src=x onerror=alert(1)>$\\frac$"
    run_fit_cli(
        make_grades().rename(columns={"debt": markup}).replace("late", markup), *FAST_FIT_FLAGS
    )
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert "onerror" in page
    assert "<img src=x" not in page


def test_report_command_adds_tsne_plot(regression_run):
    shutil.copytree(regression_run, "run")
    assert "t-SNE" not in Path("run/report.html").read_text(encoding="utf-8")
    run_cli("report", "run")
    assert "t-SNE" in Path("run/report.html").read_text(encoding="utf-8")


def test_report_has_audit_record_and_no_flags(ready_store):
    table = make_losses(800).assign(
        customer_id=np.arange(800) // 4, copy=lambda t: t.y * 1.01 + t.late
    )
    summary = run_fit_cli(
        table, "--models", "linear", "--trials", 2, "--tracking-uri", "http://me:secret@127.0.0.1:1"
    )
    assert any("--" in warning for warning in summary["warnings"])
    leaks = [record for record in summary["diagnostics"] if record["code"] == "possible_leak"]
    assert [(leak["column"], leak["parameter"]) for leak in leaks] == [("copy", "drop")]
    with open_browser_page() as page:
        page.goto(Path("run/report.html").resolve().as_uri())
        text, record = page.inner_text("body"), page.inner_text("#record")
        assert "are expected to be off by" in page.inner_text(".lead")
    assert hashlib.sha256(Path("data.csv").read_bytes()).hexdigest() in record
    assert "autoimb fit data.csv --target y" in record
    assert "numpy" in record
    assert "secret" not in text
    assert leaks[0]["message"] in text
    assert "--" not in text.replace(record, "")


def test_report_has_feature_effects_and_simple_tree(binary_run):
    summary = read_summary(binary_run)
    effects, tree = summary["effects"], summary["simple_tree"]
    assert (effects["income"], effects["debt"]) == ({"direction": "down"}, {"direction": "up"})
    assert effects["home"]["highest"] == "rent"
    assert 0.5 < tree["score"] < summary["estimate"]["value"]
    assert sum(leaf["share"] for leaf in tree["leaves"]) == pytest.approx(1)
    top_leaf_rule = " ".join(tree["leaves"][0]["conditions"])
    assert "debt is over" in top_leaf_rule
    assert "income is at most" in top_leaf_rule
    assert "more lowers the risk" in (binary_run / "report.html").read_text(encoding="utf-8")


def test_report_starts_with_test_score_if_it_contradicts_estimate():
    test = make_loans(2000, seed=1)
    test.assign(y=test.y.to_numpy()[::-1]).to_csv("test.csv", index=False)
    run_fit_cli(make_loans(), *FAST_FIT_FLAGS, "--test", "test.csv")
    with open_browser_page() as page:
        page.goto(Path("run/report.html").resolve().as_uri())
        (lead,) = page.locator(".lead").all_inner_texts()
    assert lead.startswith("On the test file, F1 is 0.")
    assert "worse than" in lead
