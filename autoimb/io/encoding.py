"""Chooses the encoding of a text file."""

import codecs
import re
from contextlib import suppress

from autoimb.diagnostics import Diagnostic, Parameter, Sensitive
from autoimb.errors import InputError
from autoimb.io.compression import DataFile

UTF_8 = "utf-8-sig"  # Also reads a file without a byte order mark.
_BLOCK_BYTES, _MAX_SCANNED_BLOCKS = 1 << 20, 1000  # Bounds the delay before the first row.
_DEFAULT_LEGACY_ENCODING = "Windows-1252"
# On a few words chardet confuses the Windows code pages. In 130 samples from seven Western
# vocabularies, a wrong one led Windows-1252 by at most 0.05 in confidence.
_MIN_CONFIDENCE_LEAD = 0.06
_MIN_SAMPLE_BYTES = 200  # chardet's confidence grows with the length, so few words are repeated.
_NON_ASCII_WORD = rb"[A-Za-z]*[\x80-\xff][@-\xff]*"


def choose_encoding(file: DataFile) -> tuple[str, tuple[Diagnostic, ...]]:
    """The encoding of the first block that is not ASCII, and a note if it is a guess."""
    with file.open() as stream:
        for _ in range(_MAX_SCANNED_BLOCKS):
            block = stream.read(_BLOCK_BYTES) + stream.readline(_BLOCK_BYTES)
            if not (block and block.isascii()) or b"\0" in block:
                break
    declared = file.source.encoding
    if b"\0" not in block and not (declared and block.isascii()):
        with suppress(UnicodeDecodeError):  # No other encoding is valid UTF-8 by chance.
            codecs.getincrementaldecoder(UTF_8)().decode(block)
            return UTF_8, ()
    return (declared, ()) if declared else _detect_encoding(file, block)


def _detect_encoding(file: DataFile, block: bytes) -> tuple[str, tuple[Diagnostic, ...]]:
    import chardet

    if b"\0" in block:
        if (encoding := chardet.detect(block)["encoding"] or "").lower().startswith("utf-"):
            return encoding, ()
        message = t"{file} is not text, nor in a format that autoimb reads."
        raise InputError("binary_file", message, "Save it as CSV or Parquet.")
    tokens = list(dict.fromkeys(re.findall(_NON_ASCII_WORD, block)))
    sample = b" ".join(tokens) + b" "
    results = chardet.detect_all(
        sample * (1 + _MIN_SAMPLE_BYTES // len(sample)),
        ignore_threshold=True,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
    )
    scores = {_DEFAULT_LEGACY_ENCODING: 0.0}
    scores |= {result["encoding"]: result["confidence"] for result in results if result["encoding"]}
    scores[_DEFAULT_LEGACY_ENCODING] += _MIN_CONFIDENCE_LEAD
    encoding = max(scores, key=scores.__getitem__)
    example = Sensitive(f", as in {max(tokens[:9], key=len).decode(encoding, 'replace')!r:.40}", "")
    message = t"{file.source.name} is not UTF-8, and is read as {encoding}{example}."
    hint = t"If that is wrong, name its encoding, as in {Parameter('encoding', 'cp1250')}."
    return encoding, (Diagnostic("guessed_encoding", message, hint),)
