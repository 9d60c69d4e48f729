"""Opens a source's file through its compression or zip archive."""

import bz2
import gzip
import io
import lzma
import re
import shutil
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO, Any

from autoimb.diagnostics import Parameter, format_names
from autoimb.errors import InputError
from autoimb.io.source import DataSource, copy_to_temporary_file

DECOMPRESSION_ERRORS = EOFError, zlib.error, zipfile.BadZipFile, lzma.LZMAError, zstd.ZstdError
_SIGNATURE_BYTES = 512  # Enough for the signature of any format.
_OPENERS: dict[bytes, Callable[[Path], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,
}
ZIP_SIGNATURE = rb"PK\x03\x04"
# Members that are no tables: an operating system's or Spark's markers, and documentation.
_NON_DATA_MEMBER = re.compile(
    r"(?i)/$|(^|/)(\.|__MACOSX/|_SUCCESS|_(common_)?metadata|(readme|licen[cs]e)(\.\w+)?$)"
    r"|\.(md|pdf|html?|docx?|names)$"
)
# A part of one table is numbered or in a partition, unlike train.parquet and test.parquet.
_PARQUET_PART = re.compile(r"(=.*/|(^|/)(part|data)?[-_.]?\d).*\.parquet$")


@dataclass(frozen=True)
class DataFile:
    """The uncompressed content of a source."""

    source: DataSource
    decompress: Callable[[], IO[bytes]] | None = None
    is_queried_member: bool = False  # Whether the source's query has selected it in an archive.

    def __str__(self) -> str:
        return str(self.source)

    @property
    def query(self) -> str | None:
        return None if self.is_queried_member else self.source.query

    def open(self) -> IO[bytes]:
        return self.decompress() if self.decompress else self.source.local_path.open("rb")

    def open_text(self, encoding: str) -> io.TextIOWrapper:
        return io.TextIOWrapper(self.open(), encoding, newline="")

    def iter_lines(self, encoding: str) -> Iterator[str]:
        with self.open_text(encoding) as stream:
            yield from stream

    def has_signature(self, pattern: bytes) -> bool:
        return bool(re.match(pattern, self._head, re.DOTALL))

    @property
    def path(self) -> Path:
        """For a reader that seeks. A compressed file is extracted, until `self` is released."""
        return Path(self._copy.name) if self.decompress else self.source.local_path

    @cached_property
    def _head(self) -> bytes:
        with self.open() as stream:
            return stream.read(_SIGNATURE_BYTES)

    @cached_property
    def _copy(self) -> IO[bytes]:
        with self.open() as stream:
            return copy_to_temporary_file(stream)


@dataclass(frozen=True)
class DataDirectory:
    path: Path  # If it was extracted from an archive, it is deleted once `self` is released.


def open_file(source: DataSource) -> DataFile | DataDirectory:
    file, path = DataFile(source), source.local_path
    if path.is_dir():
        return DataDirectory(path)
    if not file.has_signature(ZIP_SIGNATURE):
        return _add_decompression(file)
    with zipfile.ZipFile(path) as archive:
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):  # An office document.
            return file
        if any(member.flag_bits & 1 for member in archive.infolist()):
            raise InputError("encrypted_archive", t"{source} is encrypted.", "Extract it.")
        names = [name for name in archive.namelist() if not _NON_DATA_MEMBER.search(name)]
        if len(names) > 1 and not source.query and all(map(_PARQUET_PART.search, names)):
            directory = DataDirectory(Path(tempfile.mkdtemp(prefix="autoimb-")))
            weakref.finalize(directory, shutil.rmtree, directory.path, ignore_errors=True)
            archive.extractall(directory.path, names)
            return directory
    name = _select_member(source, names)
    is_queried = source.query in (name, PurePosixPath(name).name)
    return _add_decompression(
        DataFile(source, lambda: zipfile.ZipFile(path).open(name), is_queried)
    )


def _add_decompression(file: DataFile) -> DataFile:
    openers = (opener for signature, opener in _OPENERS.items() if file.has_signature(signature))
    open_compressed = next(openers, None)
    return replace(file, decompress=lambda: open_compressed(file.path)) if open_compressed else file


def _select_member(source: DataSource, names: list[str]) -> str:
    if len(names) == 1:
        return names[0]
    if not names:
        raise InputError("empty_file", t"{source} is a zip archive with no data file.")
    if len(found := [n for n in names if source.query in (n, PurePosixPath(n).name)]) == 1:
        return found[0]
    message = t"{source} is a zip archive of several files: {format_names(names)}."
    raise InputError("ambiguous_table", message, t"Name one, as in {Parameter('query', names[0])}.")
