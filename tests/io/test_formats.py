import bz2
import gc
import gzip
import json
import lzma
import sqlite3
import tempfile
import zipfile
from compression import zstd
from contextlib import closing
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest
from support import make_loans

from autoimb.dataset.builder import prepare_dataset
from autoimb.errors import InputError
from autoimb.io import delimited, raw
from autoimb.io.source import DataSource
from autoimb.io.table import ReadOptions, TableReader
from autoimb.options import Options

CLEAN = make_loans(200)
RECORDS = CLEAN.to_dict("records")


def read_table(path="data", names=("y",), **overrides):
    return TableReader(DataSource(path, **overrides), ReadOptions(names, ["y"])).read_table()


def read_content(content, **overrides):
    Path("data").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(**overrides)


def compute_fingerprint(table):
    return prepare_dataset(table, table.frame.pop("y"), Options()).fingerprint


def write_sqlite(path):
    with closing(sqlite3.connect(path)) as connection:
        CLEAN.to_sql("loans", connection, index=False)


def write_labeled_spss(path):
    labels = {"y": {0: "good", 1: "bad"}}
    pyreadstat.write_sav(
        CLEAN.assign(y=1.0 * (CLEAN.y == "bad")), path, variable_value_labels=labels
    )


def write_json(document):
    return lambda path: Path(path).write_text(json.dumps(document, indent=1))


WRITERS = {
    "csv": lambda path: CLEAN.to_csv(path, index=False),
    "json lines": lambda path: CLEAN.to_json(path, orient="records", lines=True),
    **{
        f"json {orient}": lambda path, orient=orient: CLEAN.to_json(path, orient=orient)
        for orient in ("records", "columns", "index", "split")
    },
    "json envelope": write_json({"links": [{"next": 1}], "result": {"count": 2, "rows": RECORDS}}),
    "json arrays": write_json([list(CLEAN), *CLEAN.to_numpy().tolist()]),
    "json included": write_json({"data": RECORDS, "included": [{"id": k} for k in range(300)]}),
    "json fields": write_json(
        {"fields": [{"name": n} for n in CLEAN], "rows": CLEAN.to_numpy().tolist()}
    ),
    "json documents": lambda path: Path(path).write_text(
        "\n".join(json.dumps(r, indent=1) for r in RECORDS)
    ),
    "json lists": write_json(CLEAN.to_dict("list")),
    "feather": CLEAN.to_feather,
    "polars ipc": pl.from_pandas(CLEAN).write_ipc,
    "ipc stream": pl.from_pandas(CLEAN).write_ipc_stream,
    "parquet": CLEAN.to_parquet,
    "stata 114": lambda path: CLEAN.to_stata(path, write_index=False),
    "stata 118": lambda path: CLEAN.astype({"home": "category"}).to_stata(
        path, write_index=False, version=118
    ),
    "spss": write_labeled_spss,
    "sas transport": lambda path: pyreadstat.write_xport(CLEAN, path),
    "sqlite": write_sqlite,
    "xlsx": lambda path: Path(path).write_bytes(to_workbook({"rows": CLEAN})),
}


def to_workbook(sheets):
    with pd.ExcelWriter("book.xlsx") as writer:
        for name, table in sheets.items():
            table.to_excel(writer, sheet_name=name, index=False)
    return Path("book.xlsx").read_bytes()


def to_zip(members):
    with zipfile.ZipFile("archive.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return Path("archive.zip").read_bytes()


COMPRESSORS = [
    gzip.compress,
    bz2.compress,
    lzma.compress,
    zstd.compress,
    lambda content: to_zip({"licenses.gz": gzip.compress(content)}),
    lambda content: to_zip({"d/table": content, "README.txt": "a", "__MACOSX/._table": "\0"}),
]


@pytest.mark.parametrize("file_format", WRITERS)
def test_each_format_gives_the_same_dataset_under_any_compression(file_format, monkeypatch):
    Path("temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", "temporary")
    expected = compute_fingerprint(read_content(CLEAN.to_csv(index=False)))
    WRITERS[file_format]("plain")
    plain = read_table("plain")
    assert compute_fingerprint(plain) == expected
    for compress in COMPRESSORS:
        frame = read_content(compress(Path("plain").read_bytes())).frame
        pd.testing.assert_frame_equal(frame.drop(columns="y"), plain.frame)
    gc.collect()
    assert not list(Path("temporary").glob("autoimb-*"))


def test_nested_objects_are_flattened_and_late_keys_kept(monkeypatch):
    monkeypatch.setattr(raw, "choose_batch_size", lambda *args, **kwargs: 2)
    records = [
        {"y": 1, "user": None, "code": 1},
        {"y": 0, "user": {"id": 2**62 + 1, "home": {"city": "Graz"}}, "code": 2},
        {"y": 0, "code": "V57", "tags": ["a", "b"]},
    ]
    frame = read_content("\n\n".join(map(json.dumps, records))).frame
    assert list(frame) == ["y", "code", "user.id", "user.home.city", "tags"]
    assert list(frame.code) == ["1", "2", "V57"]
    assert (frame["user.id"][2], frame["user.home.city"][2]) == (2**62 + 1, "Graz")
    assert frame.tags[3] == '["a", "b"]'


@pytest.mark.parametrize("name", ["PAR1", "ARROW1", "BZh9", "[id]", "{x}", "PK"])
def test_text_that_starts_like_a_signature_is_text(name):
    table = CLEAN.rename(columns={"income": name})
    assert list(read_content(table.to_csv(index=False)).frame) == list(table)


@pytest.mark.parametrize(
    ("content", "code", "pattern"),
    [
        ('{"y": 1}\n{"y": 2}\n{"y": ', "invalid_json", "Line 3 "),
        ('[{"y": 1},\n{"y": 2', "invalid_json", "Line 2 "),
        ("[]", "no_rows", "no rows"),
        ("[[1, 2], [3, 4]]", "no_header", "names the columns"),
        (b"\x80\x05\x95" + bytes(40), "unsupported_format", "pickle"),
        (b"<?xml version='1.0'?>", "unsupported_format", "XML"),
        (b"<stata_dta>" + bytes(99), "corrupt_file", "cannot be read"),
        (lzma.compress(CLEAN.to_csv().encode())[:-99], "corrupt_file", "truncated"),
        (CLEAN.to_parquet()[:-99], "corrupt_file", "truncated"),
    ],
    ids=range(9),
)
def test_unreadable_file_error_names_cause(content, code, pattern):
    with pytest.raises(InputError, match=pattern) as raised:
        read_content(content)
    assert raised.value.diagnostic.code == code


def test_query_selects_a_member_of_an_archive():
    content = to_zip({"a/train.csv": CLEAN.to_csv(), "a/test.csv": CLEAN[:20].to_csv()})
    with pytest.raises(InputError, match=r"several files: 'a/train\.csv', 'a/test\.csv'"):
        read_content(content)
    assert len(read_content(content, query="test.csv").frame) == 20
    with pytest.raises(InputError, match="is for a database"):
        read_content(CLEAN.to_csv(), query="SELECT * FROM data WHERE late > 1")


def test_one_record_is_one_row_and_objects_of_ids_stay_cells():
    record = {"user": {"y": 1}, "items": [{"a": 1}, {"a": 2}]}
    Path("data").write_text(json.dumps(record))
    assert list(read_table(names=["user.y", "user.plan"]).frame) == ["user.y", "items", "user.plan"]
    frame = read_content(json.dumps([{"y": 1, "scores": {f"u{k}": k}} for k in range(40)])).frame
    assert (list(frame), frame.scores[1]) == (["y", "scores"], '{"u0": 0}')


def test_pivot_sheet_does_not_describe_the_data_sheet():
    pivot = pd.crosstab(CLEAN.y, CLEAN.home).reset_index()
    assert len(read_content(to_workbook({"rows": CLEAN, "pivot": pivot})).frame) == 200


def test_stata_scales_stay_numbers_and_months_become_dates():
    table = pd.DataFrame(
        {"y": [1, 3, 5], "month": pd.to_datetime(["2020-01-01", "2020-03-01", None])}
    )
    labels = {"y": {1: "poor", 5: "excellent"}}
    table.to_stata("data", write_index=False, convert_dates={"month": "tm"}, value_labels=labels)
    assert read_table().frame.to_dict("list") == table.to_dict("list")


def test_partition_keys_keep_leading_zeros():
    CLEAN.assign(zip=["01234", "1234"] * 100).to_parquet("data", partition_cols=["zip"])
    assert set(read_table().frame.zip) == {"01234", "1234"}


def test_zipped_partitions_are_one_table():
    with pytest.raises(InputError, match="several files"):
        read_content(to_zip(dict.fromkeys(["train.parquet", "test.parquet"], CLEAN.to_parquet())))
    parts = {
        f"t/home={key}/0.parquet": p.to_parquet(index=False) for key, p in CLEAN.groupby("home")
    }
    assert len(read_content(to_zip(parts | {"t/_SUCCESS": ""})).frame) == 200


@pytest.mark.parametrize("names", [["y"], []])
def test_data_sheet_wins_over_its_description(names):
    fields = pd.DataFrame({"field": CLEAN.columns, "meaning": "text"})
    Path("data").write_bytes(to_workbook({"fields": fields, "rows": CLEAN}))
    table = read_table(names=names)
    assert (len(table.frame), table.diagnostics[0].code) == (200, "guessed_sheet")
    assert len(read_table(names=[], query="Fields").frame) == 5


@pytest.mark.parametrize("member", ["xl/worksheets/sheet1.xml", "xl/styles.xml", "xl/workbook.xml"])
def test_broken_workbook_is_an_input_error(member):
    to_workbook({"rows": CLEAN})
    with zipfile.ZipFile("book.xlsx") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with pytest.raises(InputError, match="Save it as an ordinary Excel workbook"):
        read_content(to_zip(members | {member: members[member][:-200]}))


@pytest.mark.parametrize("key", ["late", "home", "is_late"])
def test_polars_partitions_have_their_key_once(key):
    table = CLEAN.assign(is_late=CLEAN.late > 1)
    pl.from_pandas(table).write_parquet("data", partition_by=key)
    actual, expected = (
        t.sort_values("income").to_dict("list") for t in (read_table().frame, table)
    )
    assert actual == expected


def test_spark_timestamps_and_pandas_periods_keep_their_dates():
    far = pa.table({"y": [datetime(9999, 12, 31)]})
    pyarrow.parquet.write_table(
        far, "data", use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert read_table().frame.y[1].year == 9999
    pd.DataFrame({"y": pd.PeriodIndex(["2024-03", None], freq="M")}).to_parquet("data")
    assert list(read_table().frame.y) == [pd.Timestamp("2024-03-01"), pd.NaT]


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        ("Łódź Kraków Gdańsk Wrocław", "cp1250"),
        ("Plzeň Třebíč Přerov Budějovice", "cp1250"),
        ("Москва Казань", "cp1251"),
        ("España León niño", "cp1252"),
        ("Tromsø Bodø Malmö", "cp1252"),
        ("£3 €4 ½", "cp1252"),
    ],
)
def test_legacy_encoding_is_guessed_with_a_note(words, encoding):
    expected = CLEAN.assign(home=np.resize(words.split(), 200))
    table = read_content(expected.to_csv().encode(encoding))
    assert list(table.frame.home) == list(expected.home)
    assert f"read as Windows-{encoding[2:]}." in str(table.diagnostics[0])


def test_declared_encoding_applies_to_files_that_are_not_utf8():
    text = CLEAN.assign(home="Poznań").to_csv()
    for encoding in "cp1250", "utf-8":
        table = read_content(text.encode(encoding), encoding="cp1250")
        assert (table.frame.home[1], table.diagnostics) == ("Poznań", ())
    assert read_content(text.encode("utf-16-le")).frame.home[1] == "Poznań"
    with pytest.raises(InputError, match="not utf-8 text"):
        read_content(text.encode("cp1250"), encoding="utf-8")


@pytest.mark.parametrize("separator", [",", ", "])
def test_quotes_inside_a_quoted_cell_are_kept(separator):
    rows = [['"He said, ""hi"""', '"a, b"', "1"], ["plain", '"c"', "0"]]
    text = "".join(separator.join(row) + "\n" for row in [["note", "z", "y"], *rows])
    frame = read_content(text).frame
    assert (frame.note[1], frame.z[1]) == ('He said, "hi"', "a, b")


@pytest.mark.parametrize(("offset", "row_count"), [(0, 3000), (500, 3001)])
def test_totals_row_is_dropped_from_a_file_of_many_batches(monkeypatch, offset, row_count):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 5000)
    table = make_loans(3000)[["home", "debt", "late", "y"]]
    totals = f"Total,{table.debt.sum() + offset:.2f},{table.late.sum() + offset},\n"
    assert len(read_content(table.to_csv(index=False) + totals).frame) == row_count
