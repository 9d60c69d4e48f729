"""Where a table is read from. `--help` imports this module, so it has no heavy imports."""

import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO

STANDARD_INPUT = "-"
_URL_PATTERN = r"[A-Za-z][\w+]+://"
# The parameters, the user with the password, a password after which the host is missing, and one
# in a connection string. A password may contain any character, so its URL is not parsed.
_CREDENTIAL_PATTERNS = (
    r"(://(?:.*@)?[^:@/?;]*(?::\d+)?(?:/[^@?;]*)?)[?;]\w+=.*",
    r"(:/+).*@",
    r"(://[^/:]*):(?!\d+\b)[^/]*",
    r"(?i)\b(password=|pwd=).*",
)


def is_url(location: str) -> bool:
    return bool(re.match(_URL_PATTERN, location))


def redact_url(text: str) -> str:
    """Removes a URL's user, password and parameters, any of which may be a credential."""
    for pattern in _CREDENTIAL_PATTERNS:
        text = re.sub(pattern, r"\1", text, flags=re.DOTALL)
    return text


@dataclass(frozen=True)
class DataSource:
    location: str = field(repr=False)  # A path, `STANDARD_INPUT` or a URL, perhaps with a password.
    query: str | None = None  # SQL, or the name of a table, a sheet or a member of an archive.
    encoding: str | None = None  # This and `decimal` override inference.
    decimal: str | None = None
    default_table: str | None = None  # The database table to read if there is no `query`.

    def __str__(self) -> str:
        if self.location == STANDARD_INPUT:
            return "standard input"
        return redact_url(self.location) if self.is_url else self.location

    @property
    def is_url(self) -> bool:
        return is_url(self.location)

    @property
    def path(self) -> Path | None:
        return None if self.is_url or self.location == STANDARD_INPUT else Path(self.location)

    @property
    def name(self) -> str:
        """The name of the file or database, without its directory."""
        return (self.path.absolute() if self.path else Path(str(self))).name

    @property
    def stem(self) -> str:
        return self.name.partition(".")[0]

    @property
    def local_path(self) -> Path:
        """A path that can be read repeatedly, which for a pipe is that of a temporary copy."""
        path = self.path
        is_pipe = not path or (path.exists() and not (path.is_file() or path.is_dir()))
        return path if path and not is_pipe else Path(self._copy.name)

    @cached_property
    def _copy(self) -> IO[bytes]:
        with self.path.open("rb") if self.path else nullcontext(sys.stdin.buffer) as stream:
            return copy_to_temporary_file(stream)


@dataclass(frozen=True)
class Inputs:
    """The table that a command works on, its related tables by name, and `fit`'s test rows."""

    data: DataSource
    related: Mapping[str, DataSource] = field(default_factory=dict)
    test: DataSource | None = None
    max_rows: int | None = None  # The user's limit, beyond which `data` is sampled.

    @property
    def paths(self) -> list[Path]:
        return [source.path for source in (self.data, *self.related.values()) if source.path]


def copy_to_temporary_file(stream: IO[bytes]) -> IO[bytes]:
    """The file is deleted once the result is no longer referenced."""
    with tempfile.NamedTemporaryFile(prefix="autoimb-", delete=False) as copy:
        weakref.finalize(copy, Path(copy.name).unlink, missing_ok=True)
        shutil.copyfileobj(stream, copy)
    return copy
