import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from faulty_work import count_rows
from support import (
    AUTOIMB_COMMAND,
    USER_MODULE_SOURCE,
    find_free_port,
    get_cli_error,
    is_port_open,
    kill_process_tree,
    make_cv_context,
    make_loans,
    read_summary,
    read_trial_files,
    run_fit_cli,
    save_csv,
    spawn_process,
    wait_until,
)

from autoimb.execution.cluster import ClusterExecutor

pytestmark = pytest.mark.slow
DASK = Path(sys.executable).with_name("dask")
FIT_COMMAND = [*AUTOIMB_COMMAND, "fit", "data.csv", "--target", "y"]
FLAGS = ["--models", "linear,xgboost", "--trials", "24", "--no-tracking"]


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers, which cannot import from the test's working directory."""
    from distributed import Client

    port = find_free_port()
    address = f"tcp://127.0.0.1:{port}"
    (tmp_path / "cluster").mkdir()
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        scheduler = stack.enter_context(
            spawn_process(DASK, "scheduler", "--port", port, *loopback, cwd="cluster")
        )
        wait_until(lambda: is_port_open(port))
        worker = [DASK, "worker", address, "--nthreads", 1, "--no-nanny", *loopback]
        workers = [stack.enter_context(spawn_process(*worker, cwd="cluster")) for _ in range(2)]
        with Client(address) as client:
            client.wait_for_workers(2, timeout=90)
        yield address, scheduler, workers


def test_cluster_model_matches_the_local_one_after_a_worker_is_killed(cluster):
    address, _, workers = cluster
    local = run_fit_cli(make_loans(1100), *FLAGS, out="local")
    with spawn_process(*FIT_COMMAND, "--out", "run", *FLAGS, "--scheduler", address) as fit:
        wait_until(lambda: len(read_trial_files()) >= 4)
        kill_process_tree(workers[0])
        assert fit.wait(120) == 0
    distributed = read_summary("run")
    for key in ("members", "estimate", "search"):
        assert distributed[key] == local[key]


def test_user_code_runs_on_workers_that_cannot_import_it(cluster):
    Path("mine.py").write_text(USER_MODULE_SOURCE)
    flags = "--target y --trials 3 --no-tracking --no-ensemble --models mine:Shrunk "
    flags += "--metric mine:profit --resamplers mine:sampler"
    for extra in (["--out", "local"], ["--out", "run", "--scheduler", cluster[0]]):
        subprocess.run(
            [*AUTOIMB_COMMAND, "fit", save_csv(make_loans()), *flags.split(), *extra], check=True
        )
    assert read_summary("run")["estimate"] == read_summary("local")["estimate"]
    assert read_summary("run")["warnings"] == []


def test_model_is_exported_after_the_scheduler_is_killed(cluster):
    address, scheduler, _ = cluster
    save_csv(make_loans())
    flags = ["--models", "linear", "--trials", 9999, "--no-ensemble", "--no-tracking"]
    with spawn_process(*FIT_COMMAND, "--out", "run", *flags, "--scheduler", address) as fit:
        wait_until(lambda: len(read_trial_files()) >= 4)
        kill_process_tree(scheduler)
        assert fit.wait(120) == 0
    assert read_summary("run")["search"]["ended"] == "disconnected"


@pytest.fixture
def local_cluster():
    """One thread, with the scheduler and the worker in this process, which saves their start-up."""
    from distributed import Client, LocalCluster

    options = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options) as cluster,
        Client(cluster, set_as_default=False) as other_client,
    ):
        yield cluster, other_client


def test_only_queueing_behind_own_hung_task_counts_as_timeout(local_cluster):
    from distributed import Event

    cluster, other_client = local_cluster
    started, released = Event(client=other_client), Event(client=other_client)

    def hold_thread(_=None):
        started.set()
        released.wait(60)

    with ClusterExecutor(make_cv_context(make_loans(100)), cluster.scheduler_address) as executor:
        other_task = other_client.submit(hold_thread)
        started.wait(60)
        executor.submit_task("queued", 0, count_rows)
        assert not any(executor.collect_results() for _ in range(5))
        executor.running_tasks["queued"].timeout = 60
        released.set()
        assert wait_until(executor.collect_results) == [("queued", 100)]
        assert other_task.result() is None

        released.clear()
        for key, work in (("hung", hold_thread), ("blocked", count_rows)):
            executor.submit_task(key, 0, work)
            [(_, failure)] = wait_until(executor.collect_results)
            assert failure.timed_out
        released.set()


def test_plugins_are_removed_when_client_disconnects(local_cluster):
    cluster, _ = local_cluster
    registries = (
        cluster.scheduler.plugins,
        cluster.scheduler.worker_plugins,
        cluster.workers[0].plugins,
    )
    with ClusterExecutor(make_cv_context(make_loans(100)), cluster.scheduler_address) as executor:
        assert all(executor.plugin_name in plugins for plugins in registries)
        executor.client.close()  # Before `__exit__`, which a killed client never reaches.
        wait_until(lambda: not any(executor.plugin_name in plugins for plugins in registries))


def test_unreachable_scheduler_is_an_input_error():
    address = f"tcp://127.0.0.1:{find_free_port()}"
    assert "No Dask scheduler" in get_cli_error(
        "fit", save_csv(make_loans()), "--target", "y", "--scheduler", address
    )
    assert not Path("autoimb-runs").exists()


def test_worker_settings_are_restored_and_version_mismatch_is_rejected(cluster):
    from distributed import Client

    def get_worker_settings():
        import warnings

        import threadpoolctl

        pools = threadpoolctl.threadpool_info()
        threads = {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}
        return threads, warnings.filters[:]

    def set_thread_limit():
        import threadpoolctl

        import autoimb.execution.cluster  # noqa: F401

        threadpoolctl.threadpool_limits(2)

    def patch_sklearn_version():
        import sklearn

        sklearn.__version__ = "0.24.2"

    flags = ["--trials", 6, "--no-tracking", "--scheduler", cluster[0]]
    with Client(cluster[0]) as client:
        client.run(set_thread_limit)
        before = client.run(get_worker_settings)
        run_fit_cli(make_loans(), "--models", "linear", *flags)
        assert client.run(get_worker_settings) == before
        client.run(patch_sklearn_version, workers=list(before)[:1])
    assert "a worker has sklearn 0.24" in get_cli_error("fit", "data.csv", "--target", "y", *flags)
