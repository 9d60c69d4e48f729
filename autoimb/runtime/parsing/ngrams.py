"""Hashed word and character n-grams of text in any script."""

import hashlib
import re
import string
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array, find_indices

# Scripts that put no space between words: Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han.
UNSPACED_SCRIPTS = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003134f"
MAX_CHARACTERS = 10_000  # Cells are truncated to this, which bounds a row's time and memory.
_MAX_WORD_CHARACTERS = 30  # A longer word, such as a URL, is truncated for character n-grams.
_BATCH_CHARACTERS = 4_000_000  # Tokenized at once. Python's strings then take about 50 MB.
_HASH_MULTIPLIER = np.uint32(0x9E3779B1)  # Knuth's constant for multiplicative hashing.
_KEY_BYTES = 6  # A float holds 48 bits exactly.
_DIGITS = string.digits.encode()
_ZEROED_DIGITS = str.maketrans(string.digits, "0" * 10)


@cache
def _compile_token_pattern() -> re.Pattern[str]:
    """A word, or one character of punctuation or of an unspaced script."""
    # `\w` lacks combining marks, and would cut Hindi or Arabic words at their vowels.
    marks = "".join(c for c in map(chr, range(0x300, 0x2100)) if unicodedata.category(c)[0] == "M")
    letter = rf"[^\W_{UNSPACED_SCRIPTS}]"
    return re.compile(rf"{letter}+(?:[{marks}']+{letter}*)*|\S")


def tokenize_text(text: str) -> list[str]:
    """`text` must be normalized."""
    return _compile_token_pattern().findall(text[:MAX_CHARACTERS].replace("\u2019", "'"))


def _encode_utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def hash_tokens(texts: Iterable[str]) -> Array:
    return np.fromiter(map(zlib.crc32, map(_encode_utf8, texts)), np.uint32)


def hash_text(text: str) -> int:
    """A 48-bit hash, for which collisions are unlikely among millions of cells."""
    return int.from_bytes(hashlib.blake2b(_encode_utf8(text), digest_size=_KEY_BYTES).digest())


def compute_statistics(text: str) -> tuple[float, float, float]:
    """The word count, the character count and the share of digits."""
    if not text:
        return np.nan, np.nan, np.nan
    raw = _encode_utf8(text)
    return text.count(" ") + 1, len(text), 1 - len(raw.translate(None, _DIGITS)) / len(raw)


def _extract_character_ngrams(word: str, sizes: Sequence[int]) -> list[str]:
    padded = f" {word[:_MAX_WORD_CHARACTERS]} "
    ngrams = [padded[i : i + size] for size in sizes for i in range(len(padded) - size + 1)]
    shape = padded.translate(_ZEROED_DIGITS)  # One feature for all numbers of the same format.
    return ngrams if shape == padded else [*ngrams, f"\0{shape}"]


class TokenizedTexts:
    """The concatenated tokens of several texts."""

    def __init__(
        self, texts: Sequence[str], tokenize: Callable[[str], list[str]] = tokenize_text
    ) -> None:
        by_text = list(map(tokenize, texts))
        sizes = list(map(len, by_text))
        self.text_indices = np.repeat(np.arange(len(texts), dtype=np.int32), sizes)
        self.token_indices, self.unique_tokens = pd.factorize(np.array([*chain(*by_text)], object))

    def hash_word_ngrams(self, max_size: int) -> tuple[Array, Array]:
        """The text index and the hash of each n-gram occurrence."""
        rows, ngrams = [self.text_indices], [hash_tokens(self.unique_tokens)[self.token_indices]]
        rolling_hash = ngrams[0]
        for shift in range(1, max_size):
            rolling_hash = rolling_hash[:-1] * _HASH_MULTIPLIER + ngrams[0][shift:]
            within_text = self.text_indices[:-shift] == self.text_indices[shift:]
            rows.append(self.text_indices[shift:][within_text])
            ngrams.append(rolling_hash[within_text])
        return np.concatenate(rows), np.concatenate(ngrams)

    def hash_character_ngrams(self, sizes: Sequence[int]) -> tuple[Array, Array]:
        """The index in `unique_tokens` and the hash of each n-gram of each distinct token."""
        by_word = [_extract_character_ngrams(word, sizes) for word in self.unique_tokens]
        token_indices = np.repeat(np.arange(len(by_word)), list(map(len, by_word)))
        return token_indices, hash_tokens(chain(*by_word))


def build_count_matrix(rows: Array, columns: Array, shape: tuple[int, int]) -> Any:
    """Counts each (row, column) pair in a CSR matrix. Pairs with a negative column are skipped."""
    from scipy import sparse

    known = columns >= 0
    cells = rows[known].astype(np.int32), columns[known].astype(np.int32)
    return sparse.csr_matrix((np.ones(len(cells[0]), np.float32), cells), shape)


def _count_known_hashes(rows: Array, hashes: Array, vocabulary: Array, row_count: int) -> Any:
    return build_count_matrix(rows, find_indices(vocabulary, hashes), (row_count, len(vocabulary)))


@dataclass(eq=False)
class Vocabulary:
    """The sorted hashes of the candidate n-grams. An n-gram's index is its column."""

    word_hashes: Array
    max_ngram_size: int  # The most tokens in a word n-gram.
    character_hashes: Array
    sizes: tuple[int, ...]  # The character n-gram lengths, applied as in scikit-learn's `char_wb`.
    has_codes: bool = False  # Whether only spaces separate tokens, so that E10.1 is one.

    def tokenize_text(self, text: str) -> list[str]:
        return text.split() if self.has_codes else tokenize_text(text)

    def count_ngrams(self, texts: Sequence[str]) -> list[Any]:
        """A matrix of word n-gram counts and, if there are any, one of character n-grams."""
        from scipy import sparse

        size = max(1, len(texts) * _BATCH_CHARACTERS // (sum(map(len, texts)) + 1))
        batches = [self._count_batch(texts[i : i + size]) for i in range(0, len(texts), size)]
        if len(batches) == 1:
            return batches[0]
        return [sparse.vstack(parts, "csr") for parts in zip(*batches, strict=True)]

    def _count_batch(self, texts: Sequence[str]) -> list[Any]:
        tokenized, text_count = TokenizedTexts(texts, self.tokenize_text), len(texts)
        rows, ngrams = tokenized.hash_word_ngrams(self.max_ngram_size)
        word_counts = _count_known_hashes(rows, ngrams, self.word_hashes, text_count)
        if not len(self.character_hashes):
            return [word_counts]
        shape = text_count, len(tokenized.unique_tokens)
        token_counts = build_count_matrix(tokenized.text_indices, tokenized.token_indices, shape)
        rows, ngrams = tokenized.hash_character_ngrams(self.sizes)
        by_token = _count_known_hashes(rows, ngrams, self.character_hashes, shape[1])
        return [word_counts, token_counts @ by_token]


@dataclass
class NgramCounts:
    """N-gram counts of a column's distinct texts. A row refers to one by its `hash_text`."""

    keys: Array  # Sorted.
    counts: list[Any]  # The matrices of `Vocabulary.count_ngrams`, with a row for each key.

    @classmethod
    def from_texts(cls, texts: Iterable[str], vocabulary: Vocabulary) -> "NgramCounts":
        by_key = {hash_text(text): text for text in texts}
        keys = sorted(by_key)
        return cls(np.array(keys, float), vocabulary.count_ngrams([by_key[k] for k in keys]))

    @property
    def nonzero_count(self) -> int:
        return sum(counts.nnz for counts in self.counts)

    def merge_counts(self, other: "NgramCounts") -> "NgramCounts":
        from scipy import sparse

        keys, rows = np.unique(np.r_[self.keys, other.keys], return_index=True)
        pairs = zip(self.counts, other.counts, strict=True)
        return NgramCounts(keys, [sparse.vstack(pair, "csr")[rows] for pair in pairs])

    def __reduce__(self) -> tuple[Any, ...]:
        """Stores plain arrays, which do not depend on SciPy's version."""
        arrays = [(c.data, c.indices, c.indptr, c.shape) for c in self.counts]
        return _restore_documents, (self.keys, arrays)  # Stored files contain this name.

    def lookup_counts(self, keys: Array) -> list[Any]:
        indices = np.searchsorted(self.keys, keys)
        return [counts[indices] for counts in self.counts]


def _restore_documents(keys: Array, arrays: list[tuple[Any, ...]]) -> NgramCounts:
    from scipy import sparse

    return NgramCounts(keys, [sparse.csr_matrix(parts[:3], parts[3]) for parts in arrays])
