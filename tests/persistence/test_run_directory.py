import multiprocessing
import os
import shutil
import signal
from itertools import count
from pathlib import Path

import pytest
from support import get_cli_error, make_payments, read_summary, run_cli, save_csv, select_days

from autoimb.errors import InputError
from autoimb.persistence.run_directory import create_run_directory, open_run_directory, write_run
from autoimb.tracking.tracker import Tracker

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")  # Idle thread pools.
CONTENTS = {"model.pkl": b"model", "oof.csv": b"scores"}


def run_until_killed(function, owner, method_names, call_number=1):
    """Runs `function` in a fork, with SIGKILL before that call of the methods. True if killed."""
    call_numbers = count(1)

    def add_kill(method):
        def call_method(*args, **kwargs):
            if next(call_numbers) == call_number:
                os.kill(os.getpid(), signal.SIGKILL)
            return method(*args, **kwargs)

        return call_method

    def run_patched():
        for name in method_names:
            setattr(owner, name, add_kill(getattr(owner, name)))
        function()

    process = multiprocessing.get_context("fork").Process(target=run_patched)
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def write_copy():
    with open_run_directory(Path("run"), "") as directory:
        write_run(directory, CONTENTS, {"format": 3})


def list_files(directory="run", pattern="*"):
    return {path.name for path in Path(directory).glob(pattern)}


def test_kill_at_any_file_operation_leaves_finished_or_reusable_directory():
    operations = "mkdir", "touch", "open", "replace", "unlink"
    for call_number in count(1):
        if not run_until_killed(write_copy, Path, operations, call_number):
            break
        if "summary.json" in list_files():
            with pytest.raises(InputError, match="not empty"):
                write_copy()
        else:
            write_copy()
            assert list_files() == {*CONTENTS, "summary.json"}
        assert {name: Path("run", name).read_bytes() for name in CONTENTS} == CONTENTS
        shutil.rmtree("run")
    assert call_number > 10


def test_killed_rewrite_does_not_keep_previous_summary():
    write_copy()
    new_contents = dict.fromkeys(CONTENTS, b"new")
    assert run_until_killed(
        lambda: write_run(Path("run"), new_contents, {"format": 3}), Path, ["replace"], 2
    )
    assert "summary.json" not in list_files()


def test_update_killed_while_registering_can_be_rerun(payments_run):
    events = save_csv(select_days(make_payments(), 40, 42))
    command = "update", payments_run, events, "--out", "run"
    assert run_until_killed(lambda: run_cli(*command, "--register", "m"), Tracker, ["__init__"])
    assert "model.pkl" in list_files()
    assert "not a finished run" in get_cli_error("report", "run")
    run_cli(*command)
    assert read_summary("run")["history"] != read_summary(payments_run)["history"]
    assert list_files(pattern=".*") == set()


def test_users_files_are_never_replaced():
    assert run_until_killed(write_copy, Path, ["replace"], 2)
    Path("run/notes.txt").touch()
    Path("unmarked").mkdir()
    Path("unmarked/model.pkl").touch()
    for name in ("run", "unmarked"):
        before = list_files(name)
        with pytest.raises(InputError, match="not empty"):
            create_run_directory(Path(name), "")
        assert list_files(name) == before


def test_running_command_keeps_its_directory(monkeypatch):
    monkeypatch.setattr("autoimb.utils.files._LOCK_TIMEOUT_SECONDS", 0)
    with open_run_directory(Path("run"), "") as directory:
        write_run(directory, CONTENTS, None)
        with pytest.raises(InputError, match="Another command is running"):
            write_copy()
        assert list_files() >= CONTENTS.keys()
