import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
import pytest
import sqlalchemy as sa
from support import (
    FAST_FIT_FLAGS,
    call_cli,
    find_free_port,
    get_cli_error,
    make_loans,
    run_cli,
    run_predict_cli,
)

from autoimb.errors import InputError
from autoimb.io.source import DataSource, redact_url
from autoimb.io.table import ReadOptions, TableReader

LOANS = make_loans(300).assign(account=[f"A{number:04}" for number in range(300)])
PAYMENTS = pd.DataFrame({"account": LOANS.account.repeat(1 + LOANS.late), "amount": 9.5})
PASSWORD = "s3cr3t-w0rd"


@pytest.fixture(scope="module")
def postgresql_url():
    """A server of its own on loopback. PostgreSQL refuses to run as root."""
    pytest.importorskip("psycopg")
    candidates = [shutil.which("initdb"), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    if not (initdb := next(filter(None, candidates), None)):
        pytest.skip("needs PostgreSQL")
    user, port = "postgres" if os.geteuid() == 0 else None, find_free_port()
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "password").write_text(PASSWORD)
        if user:
            shutil.chown(directory, user)

        def run_program(name, *arguments):
            command = [Path(initdb).with_name(name), "-D", "data", *arguments]
            subprocess.run(command, user=user, cwd=directory, check=True, stdout=subprocess.DEVNULL)

        run_program("initdb", "-U", "ann", "--pwfile=password", "-A", "md5", "-E", "UTF8", "-N")
        run_program("pg_ctl", "-w", "-o", f"-p {port} -h 127.0.0.1 -k ''", "-l", "log", "start")
        try:
            yield f"postgresql://ann:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run_program("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def url(request):
    is_sqlite = request.param == "sqlite"
    url = (
        "sqlite:///my shop.db?timeout=30"
        if is_sqlite
        else request.getfixturevalue("postgresql_url")
    )
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        LOANS.to_sql("loans", connection, index=False, if_exists="replace")
        PAYMENTS.to_sql("Payments", connection, index=False, if_exists="replace")
    return url


def read_frame(url, query):
    return TableReader(DataSource(url, query), ReadOptions([])).read_table().frame


def test_query_or_table_name_selects_the_rows(url):
    frame = read_frame(url, "-- rented\nSELECT * FROM loans WHERE home LIKE 're%' AND y <> ':x';")
    assert frame.to_dict("list") == LOANS[LOANS.home == "rent"].to_dict("list")
    assert len(read_frame(url, "payments")) == len(PAYMENTS)
    with pytest.raises(InputError, match=r"has the tables .*'loans'"):
        read_frame(url, None)
    with pytest.raises(InputError, match="absent"):
        read_frame(url, "SELECT absent FROM loans")


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM loans",
        "SELECT 1; COMMIT; DELETE FROM loans",
        "WITH kept AS (SELECT 1) DELETE FROM loans RETURNING *",
        "SELECT * INTO copied FROM loans",
    ],
)
def test_a_query_cannot_write(url, query):
    with pytest.raises(InputError):
        read_frame(url, query)
    assert len(read_frame(url, "loans")) == 300


def test_a_mistyped_sqlite_path_creates_no_file():
    assert "unable to open" in get_cli_error("inspect", "sqlite:///absent.db", "--target", "y")
    assert not list(Path().iterdir())


def test_fit_and_predict_read_a_database_and_store_no_password(url):
    related = "--related", f"payments={url}"
    training = "--query", "SELECT * FROM loans WHERE account < 'A0250'", "--target", "y"
    test = "--test", url, "--query", "test=SELECT * FROM loans WHERE account >= 'A0250'"
    fitted = run_cli("fit", url, *training, *test, *related, *FAST_FIT_FLAGS, "--out", "run")
    assert "50 rows" in fitted.output
    stored = [path.read_bytes() for path in Path("run").rglob("*") if path.is_file()]
    assert not any(PASSWORD.encode() in content for content in [*stored, fitted.output_bytes])
    PAYMENTS.to_csv("payments.csv", index=False)
    expected = run_predict_cli("run", LOANS, "--related", "payments.csv")
    assert run_predict_cli("run", url, "--query", "loans", *related).equals(expected)


@pytest.mark.slow
def test_postgresql_types_are_converted(postgresql_url):
    columns = """12.50::numeric AS amount, '2024-03-16 10:00+02'::timestamptz AS at,
        ARRAY[1, 2] AS list, '{"a": 1}'::jsonb AS object, md5('')::uuid AS id, NULL AS empty"""
    row = read_frame(postgresql_url, f"SELECT {columns}").loc[1]
    assert (row["amount"], row["at"]) == (12.5, pd.Timestamp("2024-03-16 08:00Z"))
    assert (row["list"], row["object"]) == ("[1, 2]", '{"a": 1}')
    assert row["id"] == "d41d8cd9-8f00-b204-e980-0998ecf8427e"


@pytest.mark.parametrize(
    "template",
    [
        "postgresql://ann:{}@127.0.0.1:PORT/shop",
        "postgresql://ann:a@{}@127.0.0.1:PORT/shop",
        "postgresql://ann:a/b?{}@127.0.0.1:PORT/shop",
        "postgresql://127.0.0.1:PORT/shop?user=ann&password={}",
        "postgresql:/ann:{}@127.0.0.1:PORT/shop",
        "postgresql://ann:{}/shop",
        "postgresql://ann:{}?a=b@127.0.0.1:PORT/shop",
        "postgresql://127.0.0.1:PORT/shop?password=a@{}",
        "host=db password={}",
        "unknown://ann:{}@127.0.0.1:PORT/shop",
        "mysql://ann:{}@127.0.0.1:PORT/shop",
    ],
)
def test_errors_quote_no_password(template):
    url = template.format(PASSWORD).replace("PORT", str(find_free_port()))
    for arguments in [url], [url, url], ["-", "--related", url]:
        result = call_cli("inspect", *arguments, "--target", "y")
        assert result.exit_code == 2
        assert PASSWORD not in result.output


def test_redacted_url_keeps_the_host_and_database():
    assert (
        redact_url("postgresql://ann:x@db:5432/shop?sslmode=require") == "postgresql://db:5432/shop"
    )
