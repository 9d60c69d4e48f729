"""A run's state/ directory: locking it, and checking that a resumed fit matches it."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from autoimb import __version__
from autoimb.diagnostics import Parameter
from autoimb.errors import InputError
from autoimb.persistence.run_directory import require_empty_directory
from autoimb.utils import files
from autoimb.utils.files import OTHER_OUT_HINT, PARTIAL_FILE_PATTERN

_MIN_FREE_BYTES = 5_000_000  # About the size of the smallest run.
_RESUME = Parameter("resume")


def read_state(out: Path | None) -> dict[str, Any] | None:
    """The state of an earlier fit in `out`; None if it was killed before writing one."""
    if out is None:
        raise InputError("resume_needs_out", t"{_RESUME} needs the run's {Parameter('out')}.")
    if (path := out / "state" / "run.json").exists():
        return json.loads(path.read_text(encoding="utf-8"))
    if (out / "summary.json").exists():
        message = t"{out} has no state/ directory, so it cannot be resumed."
        raise InputError("not_resumable", message, OTHER_OUT_HINT)
    if not path.parent.is_dir():
        require_empty_directory(out)
    return None


def require_same_run(state: dict[str, Any], data_hash: str, options: dict[str, Any]) -> None:
    hint = t"Start a new run with another {Parameter('out')}."
    if state["version"] != __version__:
        message = t"That search was started with autoimb {state['version']}."
        raise InputError("resume_version_changed", message, hint)
    for name, value in options.items():
        if (stored := state["options"].get(name)) != value:
            change = t"{Parameter(name)} was {stored!r} and is now {value!r}"
            message = t"{_RESUME} needs the same options, but {change}."
            raise InputError("resume_options_changed", message, hint)
    if state["data_hash"] != data_hash:
        message = t"{_RESUME} needs the same data and splits, but they have changed."
        hint = t"{hint} A sampled table needs the same {Parameter('max_rows')}."
        raise InputError("resume_data_changed", message, hint)


def create_state(data_hash: str, options: dict[str, Any], plan: dict[str, Any]) -> dict[str, Any]:
    identity = {"id": uuid.uuid4().hex, "version": __version__}
    return identity | {"data_hash": data_hash, "options": options, "plan": plan}


@contextmanager
def lock_state_directory(run_directory: Path, state: dict[str, Any]) -> Iterator[Path]:
    """Yields `run_directory`/state under an exclusive lock, with `state` stored in it."""
    directory = run_directory / "state"
    directory.mkdir(parents=True, exist_ok=True)
    with files.lock_output(directory / "lock", run_directory, "fit"):
        stored = read_state(run_directory) if (directory / "run.json").exists() else None
        if stored and stored["id"] != state["id"]:
            message = t"Another fit has just used {run_directory}."
            raise InputError("output_not_empty", message, OTHER_OUT_HINT)
        for partial_file in [
            *run_directory.glob(PARTIAL_FILE_PATTERN),
            *directory.glob(PARTIAL_FILE_PATTERN),
        ]:
            partial_file.unlink()
        if shutil.disk_usage(directory).free < _MIN_FREE_BYTES:
            raise InputError("disk_full", t"The disk of {run_directory} is full.", OTHER_OUT_HINT)
        files.write_atomic(directory / "run.json", json.dumps(state).encode())
        yield directory
