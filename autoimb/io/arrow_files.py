"""Reads Parquet, as a file or a partitioned directory, and Feather."""

import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow import fs

from autoimb.errors import InputError
from autoimb.io.compression import DataDirectory, DataFile
from autoimb.io.raw import RawTable, choose_batch_size, convert_column, make_batch
from autoimb.io.source import DataSource

_READ_BUFFER_BYTES = 1 << 20  # Without a buffer, Arrow holds a whole row group.
type Partitions = dict[Path, dict[str, object]]  # Each file's partition keys.


def read_parquet_file(file: DataFile, names: Collection[str]) -> RawTable:
    return _read_parquet({file.path: {}}, file)


def read_parquet_directory(source: DataSource, directory: DataDirectory) -> RawTable:
    """A Hive partition key, as in `plan=basic/`, becomes a column."""
    return _read_parquet(_list_partitions(source, directory.path), directory)


def read_feather(file: DataFile, names: Collection[str]) -> RawTable:
    is_stream = not file.has_signature(b"ARROW1")
    open_reader = pa.ipc.open_stream if is_stream else pa.ipc.open_file
    with pa.OSFile(str(file.path)) as stream:
        header = _list_columns(open_reader(stream).schema.names)

    def iter_batches() -> Iterator[pa.Table]:
        with pa.OSFile(str(file.path)) as stream:
            reader, size = open_reader(stream), choose_batch_size(len(header))
            stored = (
                reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
            )
            for batch in stored:
                for start in range(0, len(batch), size):
                    yield _convert_batch(batch.slice(start, size), header, {})

    return RawTable(header, iter_batches())


def _read_parquet(partitions: Partitions, owner: object) -> RawTable:
    """The batches keep a reference to `owner`, which deletes the files if they are temporary."""
    names, row_count = [], 0
    for footer in map(pq.read_metadata, partitions):
        names += footer.schema.to_arrow_schema().names
        row_count += footer.num_rows
    header = _list_columns([*names, *(name for keys in partitions.values() for name in keys)])

    def iter_batches(owner: object) -> Iterator[pa.Table]:
        for path, keys in partitions.items():
            # Spark's INT96 timestamps overflow as nanoseconds, as 9999-12-31 does.
            with pq.ParquetFile(
                path,
                buffer_size=_READ_BUFFER_BYTES,
                pre_buffer=False,
                coerce_int96_timestamp_unit="us",
            ) as file:
                for batch in file.iter_batches(choose_batch_size(len(header))):
                    yield _convert_batch(batch, header, keys)

    return RawTable(header, iter_batches(owner), estimated_row_count=row_count)


def _list_columns(names: Iterable[str]) -> list[str]:
    """Polars stores a partition key in the files too, and pandas stores an unnamed index."""
    return [name for name in dict.fromkeys(names) if not name.startswith("__index_level_")]


def _convert_batch(batch: pa.RecordBatch, header: list[str], keys: dict[str, object]) -> pa.Table:
    stored = {f.name: (column, f) for f, column in zip(batch.schema, batch.columns, strict=True)}
    return make_batch(
        convert_column(*stored[name]) if name in stored else pa.repeat(keys.get(name), len(batch))
        for name in header
    )


def _list_partitions(source: DataSource, directory: Path) -> Partitions:
    """In natural sort order: part-2 before part-10."""
    if (directory / "_delta_log").exists() or (directory / ".hoodie").exists():
        message = t"{source} is a Delta Lake or Hudi table, whose files include deleted rows."
        raise InputError("versioned_table", message, "Export it as plain Parquet.")
    # Unlike `ds.dataset`, this does not require a key to have the type that it has in the files.
    options = ds.FileSystemFactoryOptions(str(directory.absolute()), exclude_invalid_files=True)
    options.partitioning_factory = ds.HivePartitioning.discover()
    factory = ds.FileSystemDatasetFactory(
        fs.LocalFileSystem(),
        fs.FileSelector(str(directory.absolute()), recursive=True),
        ds.ParquetFileFormat(),
        options,
    )
    dataset = factory.finish(factory.inspect(fragments=0))
    keys = {
        Path(f.path): ds.get_partition_keys(f.partition_expression) for f in dataset.get_fragments()
    }
    if not keys:
        message = t"{source} is a directory with no Parquet files."
        raise InputError("no_parquet_files", message, "Give the path of the data file.")
    for file in directory.rglob("[!._]*.parquet"):
        is_hidden = any(part[0] in "._" for part in file.relative_to(directory).parts)
        if file.is_file() and file.absolute() not in keys and not is_hidden:
            raise InputError("corrupt_file", t"{file} is corrupt or truncated.")
    for name in {name for file in keys for name in re.findall(r"([^/\\=]+)=0\d", str(file))}:
        for file, values in keys.items():  # As integers, the keys 01234 and 1234 would be one.
            text = re.search(rf"{re.escape(name)}=(\d+)[/\\]", str(file))
            values |= {name: text[1]} if text and isinstance(values.get(name), int) else {}
    order = sorted(keys, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))
    return {file: keys[file] for file in order}
