"""The run directory: creating it, writing its files atomically, and reading them back."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path

import pandas as pd

from autoimb import __version__
from autoimb.diagnostics import Parameter
from autoimb.errors import InputError
from autoimb.persistence.migrations import migrate_summary
from autoimb.persistence.tables import OutOfFold
from autoimb.results import Summary
from autoimb.runtime.serialization.bootstrap import FORMAT
from autoimb.utils import files
from autoimb.utils.files import OTHER_OUT_HINT

_RUNS_DIRECTORY = Path("autoimb-runs")
_MAX_LABEL_CHARACTERS = 40  # Truncates the data's name within a run directory's name.
# The marker exists until a command completes. It is not the lock file, which filelock may delete.
_MARKER_NAME, _LOCK_NAME = ".unfinished", ".autoimb.lock"
# The files that a rerun may delete from a marked directory. Any other, including summary.json,
# means that the directory holds a finished run or the user's own files.
_REPLACEABLE_PATTERNS = (
    "model.pkl",
    "requirements.txt",
    "scorecard.csv",
    "leaderboard.csv",
    "oof.csv",
    "study.log",
    "report.html",
    "compare.csv",
    files.PARTIAL_FILE_PATTERN,
)


def require_empty_directory(out: Path | None) -> None:
    """Also accepts a directory that holds only the output of an unfinished command."""
    if out and out.exists() and not (out.is_dir() and _is_reusable(out)):
        hint = OTHER_OUT_HINT
        if (out / "state").is_dir():
            hint += t" To continue that run, set {Parameter('resume')}."
        raise InputError("output_not_empty", t"{out} already exists and is not empty.", hint)


def _list_contents(directory: Path) -> list[Path]:
    return [path for path in directory.iterdir() if path.name not in (_MARKER_NAME, _LOCK_NAME)]


def _is_reusable(directory: Path) -> bool:
    patterns = _REPLACEABLE_PATTERNS if (directory / _MARKER_NAME).exists() else ()
    return all(any(map(path.match, patterns)) for path in _list_contents(directory))


@contextmanager
def open_run_directory(out: Path | None, label: str) -> Iterator[Path]:
    """Yields an empty, locked directory. Unless the block completes, a rerun may reuse it."""
    require_empty_directory(out)
    with ExitStack() as stack:
        try:
            directory = out or _create_unique_directory(label)
            directory.mkdir(parents=True, exist_ok=True)
            stack.enter_context(files.lock_output(directory / _LOCK_NAME, directory, "command"))
            require_empty_directory(directory)  # The lock's last holder may have finished.
            for path in _list_contents(directory):
                path.unlink()
            (directory / _MARKER_NAME).touch()
        except OSError as error:
            message = t"Cannot write to {out or _RUNS_DIRECTORY}: {error.strerror}."
            raise InputError("output_not_writable", message, OTHER_OUT_HINT) from error
        yield directory
        (directory / _MARKER_NAME).unlink()
    with suppress(OSError):  # filelock has deleted it, or on Windows another process has it open.
        (directory / _LOCK_NAME).unlink()


def create_run_directory(out: Path | None, label: str) -> Path:
    """Creates `out`, or else a uniquely named directory under autoimb-runs/."""
    with open_run_directory(out, label) as directory:
        return directory


def _create_unique_directory(label: str) -> Path:
    _RUNS_DIRECTORY.mkdir(exist_ok=True)
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{label[:_MAX_LABEL_CHARACTERS]}"
    for attempt in count(1):
        directory = _RUNS_DIRECTORY / (stem if attempt == 1 else f"{stem}-{attempt}")
        with suppress(FileExistsError):
            directory.mkdir()
            break
    return directory


def write_run(directory: Path, contents: dict[str, bytes], summary: Summary | None) -> None:
    """No file is renamed to its final name until all are written, and summary.json is last.

    Without `summary`, the run is unfinished until a later call writes one.
    """
    summary_file = {}
    if summary:
        text = json.dumps(summary, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
        summary_file["summary.json"] = text.encode()
    with ExitStack() as stack:
        for name, content in (summary_file | contents).items():
            stream = stack.enter_context(files.open_atomic(directory / name))
            stream.write(content)
            stream.flush()
        if contents:  # A resumed fit's previous summary must not describe the new files.
            (directory / "summary.json").unlink(missing_ok=True)


def read_existing_files(directory: Path, names: Iterable[str]) -> dict[str, bytes]:
    return {name: path.read_bytes() for name in names if (path := directory / name).exists()}


def read_summary(directory: Path) -> Summary:
    if not (path := directory / "summary.json").is_file():
        raise InputError("not_a_run", t"{directory} is not a finished run: it has no summary.json.")
    try:
        summary = migrate_summary(json.loads(path.read_text(encoding="utf-8")))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError("corrupt_run", t"{path} is corrupt, or is not autoimb's.") from error
    if summary["format"] > FORMAT:
        message = t"{directory} was made by a later autoimb than {__version__}."
        raise InputError("newer_format", message, "Upgrade autoimb.")
    return summary


@dataclass(frozen=True)
class StoredRun:
    summary: Summary
    leaderboard: pd.DataFrame
    oof: OutOfFold


def read_run(directory: Path) -> StoredRun:
    summary = read_summary(directory)
    classes, is_grouped = list(summary.get("classes", [])), bool(summary["folds"]["group"])
    try:
        oof = OutOfFold.from_csv((directory / "oof.csv").read_bytes(), classes, is_grouped)
        return StoredRun(summary, pd.read_csv(directory / "leaderboard.csv"), oof)
    except (OSError, ValueError, KeyError) as error:
        message = t"In {directory}, oof.csv or leaderboard.csv is missing or was modified."
        raise InputError("corrupt_run", message) from error
