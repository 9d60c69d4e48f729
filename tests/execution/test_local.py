import pytest
from faulty_work import (
    allocate_excess_memory,
    count_rows,
    kill_worker,
    raise_error,
    wait_past_timeout,
)
from support import make_cv_context, make_loans, run_fit_cli

from autoimb.execution.executor import TaskFailure
from autoimb.execution.local import LocalExecutor


def wait_for_result(executor, work, timeout):
    executor.submit_task("key", timeout, work)
    while not (finished := executor.collect_results()):
        pass
    return finished[0][1]


@pytest.mark.parametrize(
    ("work", "timeout", "reason"),
    [
        (raise_error, 60, "injected failure"),
        (kill_worker, 60, "crashed"),
        (wait_past_timeout, 1, "timed out"),
        (allocate_excess_memory, 60, "MemoryError"),
    ],
)
def test_executor_recovers_from_a_failed_task(work, timeout, reason, start_method):
    with LocalExecutor(make_cv_context(make_loans(100)), n_jobs=1) as executor:
        failure = wait_for_result(executor, work, timeout)
        assert isinstance(failure, TaskFailure)
        assert reason in failure.reason
        assert wait_for_result(executor, count_rows, 60) == 100


@pytest.mark.slow
def test_model_is_independent_of_the_start_method(monkeypatch):
    flags = ["--models", "linear,xgboost", "--trials", 4, "--no-tracking"]
    forked = run_fit_cli(make_loans(), *flags, out="forked")
    monkeypatch.setenv("AUTOIMB_START_METHOD", "loky")
    spawned = run_fit_cli(make_loans(), *flags, out="spawned")
    assert (spawned["members"], spawned["estimate"]) == (forked["members"], forked["estimate"])
