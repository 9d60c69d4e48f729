"""Streams the rows of a query through SQLAlchemy, in a read-only transaction."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from autoimb.diagnostics import Parameter, format_names
from autoimb.errors import InputError
from autoimb.io.compression import DataFile
from autoimb.io.raw import RawTable, iter_row_batches
from autoimb.io.source import DataSource

_FETCH_ROWS = 10_000
_READ_ONLY_STATEMENTS = {
    "sqlite": "PRAGMA query_only = ON",
    "postgresql": "SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY",
    "mysql": "SET SESSION TRANSACTION READ ONLY",
    "mariadb": "SET SESSION TRANSACTION READ ONLY",
}
# Other databases have only this check, and the rollback of the transaction.
_SELECT_PATTERN = r"(?is)(\s|\(|--[^\n]*\n|/\*.*?\*/)*+(select|with|values|table)\b"
_TABLE_NAME_PATTERN = r"[\w$-]+(\.[\w$-]+)?"
_CREDENTIAL_KEY = r"(?i)pass|pwd|token|secret|key|user|odbc_connect"
_MAX_ERROR_CHARS = 400


def read_sqlite_file(file: DataFile, names: Collection[str]) -> RawTable:
    return read_database(file.source, file)


def read_database(source: DataSource, file: DataFile | None = None) -> RawTable:
    rows = _iter_header_and_rows(source, file)
    header = list(next(rows))
    return RawTable(header, iter_row_batches(rows, len(header)))


def _iter_header_and_rows(source: DataSource, file: DataFile | None) -> Iterator[Any]:
    url = sa.URL.create("sqlite", database=str(file.path)) if file else _parse_url(source)
    with _wrap_errors(source, url), _create_engine(url).connect() as connection:
        if statement := _READ_ONLY_STATEMENTS.get(connection.dialect.name):
            connection.exec_driver_sql(statement)
            connection.commit()
        query = _resolve_query(source, file.query if file else source.query, connection)
        # `no_parameters` leaves the `%` of a LIKE pattern as it is.
        connection.execution_options(stream_results=True, no_parameters=True)
        with connection.exec_driver_sql(query) as result:
            yield result.keys()
            yield from chain.from_iterable(result.partitions(_FETCH_ROWS))


def _parse_url(source: DataSource) -> sa.URL:
    hint = "Write it as dialect://user:password@host/database, with %40 for an @ in the password."
    error = InputError("invalid_url", t"{source} is not a valid database URL.", hint)
    try:
        url = sa.make_url(re.sub(r"^postgres://", "postgresql://", source.location))
    except sa.exc.ArgumentError, ValueError:
        raise error from None  # The cause may quote the password.
    # A raw @ in a password or in a parameter would send part of it to DNS as the host.
    has_parameters = re.search(r"/.*\?\w+=", f"{url.username}:{url.password}")
    if has_parameters or (url.host and "@" in f"{url.host}{url.database}"):
        raise error
    return url


def _create_engine(url: sa.URL) -> sa.Engine:
    options: dict[str, Any] = {}
    if url.get_backend_name() == "sqlite":
        if "uri" not in url.query:  # Otherwise a mistyped path would create a database.
            url = url.set(database=Path(url.database or "").absolute().as_uri())
        url = url.update_query_dict({"mode": "ro", "uri": "true"})
        options["check_same_thread"] = False  # The batches are prefetched in another thread.
    return sa.create_engine(url, poolclass=sa.NullPool, connect_args=options)


def _resolve_query(source: DataSource, query: str | None, connection: sa.Connection) -> str:
    """The user's SQL, or a query for the table that is named, or for the only one."""
    query = (query or "").strip().rstrip(";")
    if query and not re.fullmatch(_TABLE_NAME_PATTERN, query):
        if not re.match(_SELECT_PATTERN, query):
            message = t"{Parameter('query')} must be a SELECT statement or the name of a table."
            raise InputError("invalid_query", message)
        return query
    schema, _, name = (query or source.default_table or "").rpartition(".")
    inspector = sa.inspect(connection)
    tables = inspector.get_table_names(schema or None) + inspector.get_view_names(schema or None)
    found = [name] if name in tables else [t for t in tables if t.casefold() == name.casefold()]
    if not (found := found or (tables if len(tables) == 1 and not query else [])):
        listed = f"has the tables {format_names(tables)}" if tables else "has no tables"
        message = t"{source} {listed}." + (t" None is named {name!r}." if name else t"")
        hint = t"Select the rows, as in {Parameter('query', 'SELECT * FROM customers')}."
        raise InputError("ambiguous_table", message, hint)
    table = sa.table(found[0], schema=schema or None)
    return f"SELECT * FROM {connection.dialect.identifier_preparer.format_table(table)}"


@contextmanager
def _wrap_errors(source: DataSource, url: sa.URL) -> Iterator[None]:
    try:
        yield
    except sa.exc.NoSuchModuleError:
        message = t"{source} is not a URL that SQLAlchemy knows."
        hint = "Install the dialect's package or, if it is a file, download it."
        raise InputError("unknown_dialect", message, hint) from None
    except ImportError as error:
        is_postgresql = url.get_backend_name() == "postgresql" and error.name == "psycopg"
        package = "autoimb's postgresql extra (psycopg)" if is_postgresql else error.name
        message = t"Reading {source} needs a driver."
        raise InputError("missing_driver", message, t"Install {package}.") from None
    except sa.exc.SQLAlchemyError as error:
        cause = " ".join(str(getattr(error, "orig", error)).split())
        secrets = [v for k, v in url.normalized_query.items() if re.search(_CREDENTIAL_KEY, k)]
        for secret in filter(None, [url.password, url.username, *chain(*secrets)]):
            cause = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", cause)
        message = t"{source} cannot be read: {cause[:_MAX_ERROR_CHARS]}"
        raise InputError("database_error", message) from None
