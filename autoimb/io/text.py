"""Decodes a text file, and passes it to the reader of JSON, ARFF or delimited text."""

from collections.abc import Collection
from dataclasses import replace

from autoimb.io.arff import read_arff
from autoimb.io.compression import DataFile
from autoimb.io.delimited import read_delimited
from autoimb.io.encoding import choose_encoding
from autoimb.io.json_records import JSON_START, read_json
from autoimb.io.raw import RawTable

_HEAD_CHARS = 4 << 20  # The start of the file, from which its layout is inferred.


def read_text(file: DataFile, names: Collection[str]) -> RawTable:
    encoding, diagnostics = choose_encoding(file)
    with file.open_text(encoding) as stream:
        head = stream.read(_HEAD_CHARS) + stream.readline(_HEAD_CHARS)
    if JSON_START.match(head):
        return replace(read_json(file, encoding, head, names), diagnostics=diagnostics)
    table = read_arff(file, encoding, head) or read_delimited(file, encoding, head, names)
    row_count = None
    if not file.decompress and (line_count := head.count("\n")):
        row_count = line_count * file.path.stat().st_size / len(head.encode(encoding))
    return replace(table, estimated_row_count=row_count, diagnostics=diagnostics)
