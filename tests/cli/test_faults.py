"""Signals, kills and full disks, with the command in a subprocess."""

import os
import resource
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from support import (
    AUTOIMB_COMMAND,
    FAST_FIT_FLAGS,
    get_cli_error,
    make_loans,
    read_summary,
    read_trial_files,
    run_cli,
    run_fit_cli,
    run_predict_cli,
    save_csv,
    spawn_process,
    wait_until,
)

BASE_ARGUMENTS = ["fit", "data.csv", "--target", "y", "--out", "run"]
FIT_ARGUMENTS = [*BASE_ARGUMENTS, "--models", "linear,tree", "--no-tracking"]
ENDLESS_FIT_COMMAND = [*AUTOIMB_COMMAND, *FIT_ARGUMENTS, "--trials", 100_000, "--jobs", 2]


@pytest.fixture(autouse=True)
def training_file(temporary_working_directory):
    save_csv(make_loans(1500))


def list_workers(fit):
    children = psutil.Process(fit.pid).children()
    return [child for child in children if "resource_tracker" not in " ".join(child.cmdline())]


def has_exited(processes):
    try:
        return all(p.status() == psutil.STATUS_ZOMBIE for p in processes if p.is_running())
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM])
def test_interrupted_search_exports_best_model(stop_signal, start_method):
    with spawn_process(*ENDLESS_FIT_COMMAND) as fit:
        wait_until(lambda: len(read_trial_files()) >= 3)
        os.killpg(fit.pid, stop_signal)
        assert fit.wait(60) == 0
    assert read_summary("run")["search"]["ended"] == "interrupted"
    assert len(run_predict_cli("run", make_loans(9))) == 9


def test_second_signal_exits_immediately(start_method):
    with spawn_process(*ENDLESS_FIT_COMMAND, stderr=subprocess.PIPE) as fit:
        wait_until(read_trial_files)
        fit.send_signal(signal.SIGINT)
        assert any(b"Stopping" in line for line in fit.stderr)
        fit.send_signal(signal.SIGINT)
        assert fit.wait(60) == 130
    assert not Path("run/summary.json").exists()


def test_sigkill_leaves_no_workers_and_loses_no_trials(start_method):
    with spawn_process(*ENDLESS_FIT_COMMAND) as fit:
        wait_until(lambda: len(read_trial_files()) >= 12)
        assert "Another fit is running" in get_cli_error(*FIT_ARGUMENTS, "--resume")
        workers, children = list_workers(fit), psutil.Process(fit.pid).children(recursive=True)
        fit.kill()
        wait_until(lambda: has_exited(children), timeout_seconds=10)
    finished = read_trial_files()
    run_cli(*FIT_ARGUMENTS, "--resume", "--trials", len(finished) + 4)
    assert len(workers) == 2
    assert finished.items() < read_trial_files().items()
    assert read_summary("run")["trials"] == len(finished) + 4


def test_killed_worker_fails_at_most_one_trial(start_method):
    with spawn_process(*AUTOIMB_COMMAND, *FIT_ARGUMENTS, "--trials", 25, "--jobs", 2) as fit:
        wait_until(lambda: len(read_trial_files()) >= 3)
        list_workers(fit)[0].kill()
        assert fit.wait(120) == 0
    assert read_summary("run")["trials"] == 25
    assert read_summary("run")["search"]["failed"] <= 1


def test_resume_repeats_no_trial_and_rejects_changes():
    run_cli(*FIT_ARGUMENTS, "--trials", 3)
    assert "--resume" in get_cli_error(*FIT_ARGUMENTS)
    run_cli(*FIT_ARGUMENTS, "--resume", "--trials", 20, "--jobs", 1)
    lines = [line.split(",")[3:] for line in Path("run/leaderboard.csv").read_text().splitlines()]
    assert len(lines) == 21
    before = Path("run/model.pkl").read_bytes()
    assert "seed was 0 and is now 1" in get_cli_error(*FIT_ARGUMENTS, "--resume", "--seed", 1)
    save_csv(make_loans(1500, seed=1))
    assert "same data" in get_cli_error(*FIT_ARGUMENTS, "--resume")
    assert Path("run/model.pkl").read_bytes() == before


def test_failed_write_leaves_finished_run_intact():
    run_fit_cli(make_loans(1500), *FAST_FIT_FLAGS)
    before = {path: path.read_bytes() for path in Path("run").iterdir() if path.is_file()}

    def limit_file_size():
        # Python ignores SIGXFSZ, so a write past the limit fails as on a full disk.
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    resume_arguments = [*BASE_ARGUMENTS, "--resume", *FAST_FIT_FLAGS]
    process = subprocess.run(
        [*AUTOIMB_COMMAND, *resume_arguments],
        capture_output=True,
        text=True,
        preexec_fn=limit_file_size,
    )
    assert process.returncode == 2
    assert "Cannot write run/" in process.stderr
    assert "Traceback" not in process.stderr
    assert {path: path.read_bytes() for path in Path("run").iterdir() if path.is_file()} == before


def test_read_only_directory_is_rejected_before_search():
    # Permissions do not restrict root, but /proc is read-only for root too.
    directory = Path("/proc") if os.geteuid() == 0 else Path("locked")
    directory.mkdir(0o500, exist_ok=True)
    assert "Cannot write to" in get_cli_error(
        "fit", "data.csv", "--target", "y", "--out", directory / "run"
    )


def test_output_is_utf_8_under_legacy_code_page():
    """Simulates redirected output on Windows."""
    table = make_loans().rename(columns={"debt": "долг"}).replace({"bad": "悪い"})
    env = os.environ | {"PYTHONIOENCODING": "cp1252"}
    fit = [
        *AUTOIMB_COMMAND,
        "fit",
        save_csv(table),
        "--target",
        "y",
        "--out",
        "run",
        *FAST_FIT_FLAGS,
    ]
    assert "悪い" in subprocess.check_output(fit, env=env, stderr=subprocess.STDOUT).decode()
    rows = subprocess.check_output(
        [*AUTOIMB_COMMAND, "predict", "run", "data.csv"], env=env
    ).decode()
    assert "proba_悪い" in rows.splitlines()[0]
