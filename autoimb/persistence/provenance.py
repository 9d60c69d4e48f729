"""When and how a run was created, and from which file."""

import hashlib
from datetime import UTC, datetime
from pathlib import Path

from autoimb.io.source import DataSource
from autoimb.results import Provenance

_TIME_FORMAT = "%Y-%m-%d %H:%M UTC"


def build_provenance(source: DataSource | None, command: str | None) -> Provenance:
    created = datetime.now(UTC).strftime(_TIME_FORMAT)
    digest = _compute_sha256(source.local_path) if source and not source.is_url else None
    return {"created": created, "command": command, "data_sha256": digest, "changes": {}}


def record_change(provenance: Provenance | None, change: str) -> Provenance | None:
    """A repeated `change` keeps only its latest time."""
    entry = {change: datetime.now(UTC).strftime(_TIME_FORMAT)}
    return provenance and {**provenance, "changes": provenance["changes"] | entry}


def _compute_sha256(path: Path) -> str:
    """Hashes a file, or a directory's files in the order of their names."""
    digest = hashlib.sha256()
    for file in sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]:
        with file.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()
