"""The file that a command writes, whose extension selects its format."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from autoimb.errors import InputError
from autoimb.utils import files

if TYPE_CHECKING:
    from autoimb.io.writers import BatchWriter

_PARQUET_SUFFIXES = ".parquet", ".pq"
# A CSV file with one of these names would mislead its reader.
_OTHER_SUFFIXES = ".xlsx .xls .json .jsonl .feather .dta .sav .gz .zip .bz2 .xz .zst"


def is_parquet(out: Path | None) -> bool:
    return bool(out and out.suffix.lower() in _PARQUET_SUFFIXES)


def require_table_output(out: Path, inputs: list[Path], force: bool) -> None:
    if out.suffix.lower() in _OTHER_SUFFIXES.split():
        hint = t"Use --out {out.with_suffix('.csv')} or {out.with_suffix('.parquet')}."
        raise InputError("unsupported_output_format", "The output is plain CSV or Parquet.", hint)
    files.require_writable(out, inputs, force)


def require_html_output(out: Path, inputs: list[Path], force: bool) -> None:
    if out.suffix.lower() not in (".html", ".htm"):
        hint = t"Use --out {out.with_suffix('.html')}."
        raise InputError("unsupported_output_format", "The output is HTML.", hint)
    files.require_writable(out, inputs, force)


@contextmanager
def open_table_output(out: Path | None) -> Iterator[BatchWriter]:
    """Without `out`, writes CSV to standard output."""
    from autoimb.io.writers import open_csv_writer, open_parquet_writer

    with (
        files.open_atomic(out) if out else nullcontext(sys.stdout.buffer) as stream,
        (open_parquet_writer if is_parquet(out) else open_csv_writer)(stream) as write_batch,
    ):
        yield write_batch
