import gzip
import time
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from support import make_loans

from autoimb import limits
from autoimb.dataset.builder import prepare_dataset
from autoimb.errors import InputError
from autoimb.io import delimited
from autoimb.io.source import DataSource
from autoimb.io.table import ReadOptions, TableReader, resolve_column
from autoimb.options import Options

CLEAN = make_loans(200)


def read_table(path, options, **overrides):
    return TableReader(DataSource(str(path), **overrides), options).read_table()


def format_csv(table=CLEAN, **options):
    return table.to_csv(index=False, **options)


def read_content(content, names=("y",), **options):
    """`content` is text, bytes or a writer. The format must be detected despite the suffix."""
    path = Path("data.xlsx")
    if callable(content):
        content(path.name)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, ReadOptions(names, text_columns=["y"], **options))


def load_dataset(content, **options):
    table = read_content(content, **options)
    target = resolve_column("y", table.frame.columns, "The target")
    return prepare_dataset(table, table.frame.pop(target), Options())


def write_workbook_with_cover(path):
    with pd.ExcelWriter(path) as writer:
        pd.DataFrame({"About": ["An export"]}).to_excel(writer, sheet_name="cover", index=False)
        CLEAN.to_excel(writer, sheet_name="rows", index=False, startrow=3)


def write_workbook_with_hidden_sheet(path):
    with pd.ExcelWriter(path) as writer:
        CLEAN[:50].to_excel(writer, sheet_name="old", index=False)
        CLEAN.to_excel(writer, sheet_name="rows", index=False)
        writer.sheets["old"].sheet_state, writer.book.active = "hidden", 1


def write_parquet_directory(path):
    Path(path).unlink(missing_ok=True)
    Path(path).mkdir()
    Path(path, "_SUCCESS").touch()
    for part in range(20):
        CLEAN[10 * part : 10 * part + 10].to_parquet(f"{path}/part-{part}.parquet")


ATTRIBUTES = "".join(f"@attribute {name} real [0, 1]\n" for name in CLEAN)
EQUIVALENT_FILES = {
    "semicolons and decimal commas": format_csv(sep=";", decimal=","),
    "decimal commas in quotes": format_csv(decimal=","),
    "pipes": format_csv(sep="|"),
    "byte order mark": format_csv(lineterminator="\r\n").encode("utf-8-sig"),
    "UTF-16": format_csv(sep="\t").encode("utf-16"),
    "Windows-1252": format_csv().encode("cp1252"),
    "old Mac line ends": format_csv(lineterminator="\r"),
    "gzip": gzip.compress(format_csv().encode()),
    "titles and empty rows": f"Loans, by y\nTarget:,y\n\n,,,,\n{format_csv()},,,,\n \n",
    "Excel's separator line": "sep=;\n" + format_csv(sep=";"),
    "padded": format_csv().replace(",", " , "),
    "padded and quoted": format_csv(quoting=1).replace(",", ", "),
    "a delimiter after each row": format_csv().replace("d\n", "d,\n"),
    "two files joined": format_csv(CLEAN[:90]) + format_csv(CLEAN[90:]),
    "money": format_csv(CLEAN.assign(income=CLEAN.income.map("€ {:,.2f}".format))),
    "a totals row": format_csv() + f"Summe,{CLEAN.debt.sum():.2f},{CLEAN.late.sum()},,\n",
    "full-width digits": format_csv().replace("1", "\uff11"),
    "Parquet": CLEAN.to_parquet,
    "a Parquet directory": write_parquet_directory,
    "xlsx": write_workbook_with_cover,
    "xlsx with a hidden sheet": write_workbook_with_hidden_sheet,
    "spaces": format_csv(sep=" ").replace(" ", "   "),
    "spaces and quotes": format_csv(sep=" ", quoting=2),
    "ARFF": "% Loans\n@RELATION loans\n"
    + ATTRIBUTES
    + "@DATA\n% rows\n"
    + format_csv(header=False, quoting=2, quotechar="'"),
    "KEEL": f"@relation l\n{ATTRIBUTES}@inputs income\n@outputs y\n@data\n"
    + format_csv(header=False).replace(",", ", "),
}


@pytest.mark.parametrize("file_format", EQUIVALENT_FILES)
def test_all_formats_give_same_dataset(file_format):
    expected, actual = load_dataset(format_csv()), load_dataset(EQUIVALENT_FILES[file_format])
    np.testing.assert_array_equal(actual.matrix, expected.matrix)
    assert actual.schema.columns == expected.schema.columns
    assert actual.fingerprint == expected.fingerprint


LINES = format_csv().splitlines()
RAGGED = [*LINES[:3], LINES[3] + ",1", *LINES[4:8], "1,2", *LINES[8:]]
UNCLOSED_QUOTE = [*LINES[:50], '1,2,3,own,"good', *LINES[50:]]
MERGED_ROWS = [*LINES[:9], '1,"2,3,own,good', *LINES[9:12], '1,2",3,own,bad']
WIDE = [",".join(["y", *map("c{}".format, range(50_000))]), "1," * 50_000 + "1"]
# (error code, pattern in the message): file content
INVALID_FILES = {
    ("empty_file", "is empty"): "\n\n",
    ("no_rows", "no rows"): format_csv(CLEAN.head(0)),
    ("no_header", "no header"): format_csv(header=False),
    ("ragged_rows", "line 4 has 6 cells, line 9 has 2 cells"): "\n".join(RAGGED),
    ("ragged_rows", "line 9 has 1 cell"): f"@relation l\n{ATTRIBUTES}@data\n% rows\n1\n",
    ("ragged_rows", "line 202 has 2 cells"): format_csv(sep=" ") + "1 2\n",
    ("unclosed_quote", "not closed"): "\n".join(UNCLOSED_QUOTE),
    ("unclosed_quote", "before '2,3,own,good' is not"): "\n".join(MERGED_ROWS),
    ("unknown_column", "Did you mean 'yy'"): format_csv(CLEAN.rename(columns={"y": "yy"})),
    ("corrupt_file", "truncated"): gzip.compress(format_csv().encode())[:-200],
    ("binary_file|unknown_encoding", "not text|not UTF-8"): bytes(range(256)) * 20,
    ("cell_too_large", "over 1,000,000 bytes"): format_csv(
        CLEAN.assign(home=["x" * 1_100_000, *CLEAN.home[1:]])
    ),
    ("too_many_columns", "the limit is 50,000"): "\n".join(WIDE),
    ("sparse_arff", "sparse ARFF"): f"@relation l\n{ATTRIBUTES}@data\n{{0 1.5, 4 bad}}\n",
    ("no_parquet_files", "no Parquet files"): lambda path: Path(path).mkdir(),
    ("ambiguous_decimal_mark", "`decimal="): format_csv(
        CLEAN[["late", "y"]].assign(debt="1.234"), sep=";"
    ),
}


@pytest.mark.parametrize(("code", "pattern"), INVALID_FILES)
def test_invalid_file_error_names_cause(code, pattern):
    with pytest.raises(InputError, match=pattern) as raised:
        load_dataset(INVALID_FILES[code, pattern])
    assert raised.value.diagnostic.code in code.split("|")


@pytest.mark.parametrize("row_count", [4, 200])
@pytest.mark.parametrize("title", ["", "Loans\n", "Loans, y\n\n", "Report; y\nMay, 2020\n"])
@pytest.mark.parametrize(("delimiter", "decimal"), [",.", ";,", "\t,", "|,"])
@pytest.mark.parametrize("tags", ["a|b", "a; b"])
def test_delimiter_is_detected_despite_titles_and_cells(row_count, title, delimiter, decimal, tags):
    expected = CLEAN[["income", "debt", "late", "y"]].assign(tags=tags)[:row_count]
    frame = read_content(title + format_csv(expected, sep=delimiter, decimal=decimal)).frame
    assert list(frame) == list(expected)
    assert list(frame.debt) == list(expected.debt)
    assert list(frame.tags) == list(expected.tags)


@pytest.mark.parametrize(("delimiter", "decimal"), [",.", ";,"])
def test_delimiter_is_detected_without_matching_names(delimiter, decimal):
    expected = CLEAN.assign(tags="a|b")[:6]
    content = "Loans\n" + format_csv(expected, sep=delimiter, decimal=decimal)
    assert list(read_content(content, names=[]).frame) == list(expected)


@pytest.mark.parametrize(
    "cell", ['"' * 20_000, ',"' * 10_000, ",'a" * 7000, '", ' * 7000], ids=range(4)
)
def test_long_quoted_line_is_read_quickly(cell):
    content = format_csv(CLEAN.assign(home=[cell, *CLEAN.home[1:]]))
    start_time = time.process_time()
    frame = read_content(content).frame
    assert time.process_time() - start_time < 2
    assert frame.shape == CLEAN.shape
    assert frame.home[1] == cell.strip()


def test_training_decimal_mark_applies_only_to_ambiguous_file():
    def read_first_value(content, decimal):
        return load_dataset(
            format_csv(CLEAN[["late", "y"]].assign(debt=content), sep=";"), training_decimal=decimal
        ).matrix[0, 1]

    assert read_first_value(["1.234", "2.000"] * 100, ",") == 1234
    assert read_first_value(["1.234", "2.000"] * 100, ".") == 1.234
    assert read_first_value(["1.234", "2.5"] * 100, ",") == 1.234


def test_file_exceeding_memory_is_rejected(monkeypatch):
    monkeypatch.setattr(limits, "get_available_memory", lambda: 1000)
    with pytest.raises(InputError, match="memory"):
        load_dataset(format_csv())


def test_batches_concatenate_to_table_with_multiline_cells(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 5000)
    make_loans(3000).assign(home='two\nlines, "quoted"').to_csv("data.csv", index=False)
    reader = TableReader(DataSource("data.csv"), ReadOptions(["y"]))
    batches = [table.frame for table in reader.iter_tables()]
    assert len(batches) > 5
    pd.testing.assert_frame_equal(
        pd.concat(batches), read_table(Path("data.csv"), ReadOptions(["y"])).frame
    )
    assert set(pd.concat(batches).home) == {'two\nlines, "quoted"'}


def test_cp1252_is_detected_beyond_first_block():
    table = make_loans(60_000).replace("café", "cafe")
    table.loc[59_990:, "home"] = "château"
    assert "château" in load_dataset(format_csv(table).encode("cp1252")).schema.columns[3].levels


def test_list_column_does_not_affect_decimal_mark():
    table = CLEAN[["late", "y"]].assign(debt=["1,234", "950"] * 100, choices=["1,2", "1,2,3"] * 100)
    assert load_dataset(format_csv(table)).matrix[0, 1] == 1234


def test_multiline_address_is_not_unclosed_quote():
    table = CLEAN[["late", "home", "debt", "y"]].replace(
        "own", "Flat 2, 10 High St, Soho\nLondon, UK"
    )
    assert len(load_dataset(format_csv(table)).matrix) == 200


def test_outlying_workbook_cell_counts_toward_memory_limit(monkeypatch):
    def write_outlying_cell(path):
        with pd.ExcelWriter(path) as writer:
            CLEAN.to_excel(writer, index=False)
            writer.sheets["Sheet1"].cell(5, 16_000, "x")

    monkeypatch.setattr(limits, "get_available_memory", lambda: 10**7)
    with pytest.raises(InputError, match="memory"):
        load_dataset(write_outlying_cell)


@pytest.mark.parametrize("delimiter", [",", ";"])
@pytest.mark.parametrize("row_count", [4, 200])
def test_typos_do_not_change_decimal_mark(delimiter, row_count):
    typo_count = row_count // 10 + 1
    table = pd.DataFrame(
        {"pay": ["45,00"] * typo_count + ["45,120"] * (row_count - typo_count), "y": 1}
    )
    table.to_csv("data.csv", sep=delimiter, index=False)
    assert read_table(Path("data.csv"), ReadOptions(["pay"], training_decimal=".")).decimal == "."


@pytest.mark.parametrize("symbol", ["€", "£", "°", "ñ", "中"])
def test_valid_utf8_is_read_as_utf8(symbol):
    table = CLEAN.assign(home=[f"{symbol}{number % 9}.50" for number in range(200)])
    Path("data.csv").write_text(format_csv(table), encoding="utf-8")
    assert list(read_table(Path("data.csv"), ReadOptions(["y"])).frame.home) == list(table.home)


def test_partition_key_becomes_column():
    CLEAN.to_parquet("parts", partition_cols=["home"])
    frame = read_table(Path("parts"), ReadOptions(["y"])).frame
    assert sorted(zip(frame.home, frame.income, strict=True)) == sorted(
        zip(CLEAN.home, CLEAN.income, strict=True)
    )


def test_parquet_ids_and_null_rows_are_preserved():
    key = uuid.UUID(int=7)
    columns = {"n": pa.array([2**62 + 1, None]), "u": pa.array([key.bytes, None], pa.uuid())}
    pyarrow.parquet.write_table(pa.table(columns), "t.parquet")
    frame = read_table(Path("t.parquet"), ReadOptions(["n"])).frame
    assert (frame.n[1], frame.u[1], len(frame)) == (2**62 + 1, str(key), 2)


def test_single_column_file_has_one_cell_per_line():
    notes = ["a; b | c", "one, two", "note", "", "", "x y"]
    Path("data.csv").write_text('note\na; b | c\none, two\nnote\n""\n\n"x y"\n\n')
    assert list(read_table(Path("data.csv"), ReadOptions(["note"])).frame.note) == notes


def test_last_row_is_kept_unless_it_is_labeled_column_sum():
    table = CLEAN[["home", "debt", "late"]].assign(home=[*CLEAN.home[1:], "Total"])
    table.to_csv("data.csv", index=False)
    assert len(read_table(Path("data.csv"), ReadOptions(["home"])).frame) == 200
    Path("data.csv").write_text("side,a\nN,1\nS,1\nN,1\nS,1\nN,4\n")
    assert len(read_table(Path("data.csv"), ReadOptions(["side"])).frame) == 5


def test_nominal_arff_attributes_are_categorical():
    rows = "".join(f"{k % 3},{k * 7 % 10}.5,{'Aa' if k % 5 else 'AA'}\n" for k in range(90))
    head = "@relation r\n@attribute a {0,1,2}\n@attribute b real\n@attribute y {AA,Aa}\n@data\n"
    data = load_dataset(head + rows)
    assert (data.schema.columns[0].role, data.target.class_names) == ("category", ["Aa", "AA"])
