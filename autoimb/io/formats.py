"""Recognizes a source's format by its content, and calls its reader."""

import pkgutil
from collections.abc import Callable, Collection

from autoimb.diagnostics import Parameter
from autoimb.errors import InputError
from autoimb.io.compression import ZIP_SIGNATURE, DataFile, open_file
from autoimb.io.raw import RawTable
from autoimb.io.source import DataSource

# By signature, the module and function of the reader, which is imported only if it is needed.
_READERS = {
    rb"PAR1[\x00-\x08\x0e-\x1f]": "arrow_files:read_parquet_file",  # Text may start with PAR1.
    rb"ARROW1\x00|\xff{4}": "arrow_files:read_feather",
    ZIP_SIGNATURE: "excel:read_workbook",
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01": "statistical:read_stata",
    rb"\$FL[23]@\(#\)": "statistical:read_spss",
    rb"\x00{12}\xc2\xea\x81\x60": "statistical:read_sas",
    rb"HEADER RECORD\*{7}LIB": "statistical:read_sas_transport",
    rb"SQLite format 3\x00": "database:read_sqlite_file",
}
_UNSUPPORTED_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an xls or encrypted Excel file",
    rb".{257}ustar(\x0000|  \x00)": "a tar archive",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive",
    rb"RD[AX][23]\n|X\n\x00\x00": "an R data file",
    rb"\x80[\x04\x05]\x95": "a Python pickle",
    rb"\x89HDF": "an HDF5 file",
    rb"Obj\x01": "an Avro file",
    rb"%PDF-": "a PDF document",
    rb"\s*<(\?xml|!DOCTYPE|!doctype|html)\b": "an XML or HTML document",
}


def open_source(source: DataSource, names: Collection[str]) -> RawTable:
    """`names` are the expected columns, by which a header or a sheet is located."""
    if source.is_url:
        return _import_reader("database:read_database")(source)
    if not isinstance(file := open_file(source), DataFile):
        _reject_query(source, source.query)
        return _import_reader("arrow_files:read_parquet_directory")(source, file)
    for signature, description in _UNSUPPORTED_FORMATS.items():
        if file.has_signature(signature):
            message = t"{source} is {description}, which autoimb does not read."
            raise InputError("unsupported_format", message, "Save the table as CSV or Parquet.")
    readers = (reader for signature, reader in _READERS.items() if file.has_signature(signature))
    if not (reader := next(readers, "text:read_text")).startswith(("excel", "database")):
        _reject_query(source, file.query)
    return _import_reader(reader)(file, names)


def _reject_query(source: DataSource, query: str | None) -> None:
    if query:
        message = (
            t"{Parameter('query')} is for a database, workbook or zip, but {source} is one table."
        )
        raise InputError("unused_query", message)


def _import_reader(name: str) -> Callable[..., RawTable]:
    return pkgutil.resolve_name(f"autoimb.io.{name}")
