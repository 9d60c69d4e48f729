import pytest
from support import read_summary

from autoimb.cli.terminal import format_flag
from autoimb.reporting.messages import compare_to_estimate, describe_results, describe_search


@pytest.mark.parametrize(
    ("baseline", "ending"),
    [(0.5, "is 0.100 better."), (0.7, "is 0.100 worse."), (0.6, "0.600, as this one does.")],
)
def test_results_state_gain_over_baseline(binary_run, baseline, ending):
    summary = read_summary(binary_run)
    summary["estimate"]["value"], summary["baseline"]["value"] = 0.6, baseline
    assert any(sentence.endswith(ending) for sentence in describe_results(summary))


@pytest.mark.parametrize(
    ("score", "expected"),
    [
        ((0.28, 0.22, 0.34), "worse"),
        ((0.42, 0.41, 0.43), "as expected"),
        ((0.3, 0.1, 0.5), "as expected"),
    ],
)
def test_wide_estimate_interval_does_not_make_large_gap_expected(score, expected):
    estimate = {"value": 0.47, "low": 0.25, "high": 0.69}
    score = dict(zip(estimate, score, strict=True))
    assert compare_to_estimate("recall", score, estimate) == expected


def test_interrupted_search_names_resume_only_in_hint(binary_run):
    summary = read_summary(binary_run)
    summary["search"]["ended"] = "interrupted"
    diagnostic = describe_search(summary)
    assert "--resume" in diagnostic.format(format_flag)
    assert "resume" not in diagnostic.format(format_flag, with_hint=False)
