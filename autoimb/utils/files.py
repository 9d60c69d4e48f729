"""Atomic file writes, locks, and validation of an output path."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import BinaryIO

from autoimb.diagnostics import Parameter
from autoimb.errors import InputError

OTHER_OUT_HINT = t"Choose another {Parameter('out')}."
PARTIAL_FILE_PATTERN = ".*.part"  # What `open_atomic` leaves if its process is killed.
_LOCK_TIMEOUT_SECONDS = 2  # The child processes of a killed command briefly keep its lock.


@contextmanager
def open_atomic(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """Opens a temporary file that replaces `path` if the block ends without an error."""
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with temporary_path.open("wb") as stream:
            yield stream
            if durable:  # fsync survives a power failure, but blocks on the disk.
                stream.flush()
                os.fsync(stream.fileno())
        temporary_path.replace(path)
    except OSError as error:
        # Report `path`: the error names either no file or the temporary one.
        if error.errno and error.filename in (None, str(temporary_path)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomic(path: Path, content: bytes, durable: bool = True) -> None:
    with open_atomic(path, durable) as stream:
        stream.write(content)


def lock_output(lock_path: Path, out: Path, holder: str) -> AbstractContextManager[object]:
    """An exclusive lock, which the operating system releases if this process is killed."""
    from filelock import FileLock, Timeout  # Imports asyncio, which `predict` does not need.

    try:
        return FileLock(lock_path).acquire(timeout=_LOCK_TIMEOUT_SECONDS)
    except Timeout as error:
        message = t"Another {holder} is running in {out}."
        raise InputError("output_locked", message, OTHER_OUT_HINT) from error


def require_writable(out: Path, inputs: list[Path], force: bool) -> None:
    hint = OTHER_OUT_HINT
    if any(path.is_dir() and out.resolve().is_relative_to(path.resolve()) for path in inputs):
        raise InputError("output_in_input", t"{out} is inside an input directory.", hint)
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise InputError("output_is_input", t"{out} is an input of this command.", hint)
    if out.exists() and not out.is_file():
        raise InputError("output_not_file", t"{out} is not a regular file.", hint)
    if out.exists() and not force:
        hint = t"Choose another {Parameter('out')}, or add {Parameter('force')}."
        raise InputError("output_exists", t"{out} already exists.", hint)
