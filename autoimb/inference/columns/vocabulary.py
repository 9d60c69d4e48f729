"""Distinguishes natural language from ids, and fits the n-gram vocabulary of a text column."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from autoimb.runtime.arrays import Array
from autoimb.runtime.parsing import cells, ngrams

MAX_NGRAMS = 60_000  # For word and character n-grams each, which bounds the model's size.
_MIN_DF = 2  # An n-gram that occurs in one row cannot generalize.
_MAX_SAMPLE_CHARACTERS = 10_000_000  # Caps the text on which the vocabulary is fitted.
_UNSPACED = re.compile(f"[{ngrams.UNSPACED_SCRIPTS}]")
_CHARACTERS_PER_UNSPACED_WORD = 2  # About the mean word length of Chinese.
_MIN_WORD_LETTERS = 3  # Shorter runs of letters are common in codes.
_MIN_DISTINCT_WORDS = 8  # Ids have a few at most, as in INV-17 or `refund 18`.
_MIN_DISTINCT_LENGTHS = 3  # Ids of random letters all have one length.
# Character 4-grams give most of the gain of 2- to 5-grams, at a third of the cost (measured on five
# tables). The shorter ones help on short strings and small corpora, where they are cheap too.
_MAX_SHORT_LENGTH = 40  # The mean character count up to which texts are short.
# The corpus size in characters up to which long texts, and short ones, get 2- to 4-grams.
_SMALL_CORPUS_SIZE, _SMALL_SHORT_CORPUS_SIZE = 600_000, 4_000_000
_MAX_FOUR_GRAM_CORPUS_SIZE = 12_000_000  # Beyond this, long texts get only word n-grams.


def count_words(cell: Any) -> float:
    text = str(cell)
    return len(text.split()) + len(_UNSPACED.findall(text)) // _CHARACTERS_PER_UNSPACED_WORD


def is_natural_language(sample: Sequence[Any]) -> bool:
    """Whether the distinct cells in `sample` consist of words, as titles and addresses do."""
    texts = list(map(cells.normalize_text, sample))
    words = [list(filter(_is_word, ngrams.tokenize_text(text))) for text in texts]
    if sum(map(bool, words)) <= len(texts) / 2 or len(set().union(*words)) < _MIN_DISTINCT_WORDS:
        return False
    has_varied_lengths = len(set(map(len, texts))) >= _MIN_DISTINCT_LENGTHS
    return has_varied_lengths or any(" " in text or not text.isascii() for text in texts)


def _is_word(token: str) -> bool:
    is_long = len(token) >= _MIN_WORD_LETTERS or bool(_UNSPACED.match(token))
    return is_long and not any(map(str.isdigit, token))


def fit_vocabulary(values: Sequence[Any], indices: Array) -> ngrams.Vocabulary:
    """The most frequent n-grams of `values[indices]`. Each fold then selects among them."""
    lengths = np.array([len(str(value)) for value in values])[indices]
    total_length = int(lengths.sum())
    sample_size = len(indices) * _MAX_SAMPLE_CHARACTERS // max(total_length, 1) + 1
    sample = np.random.default_rng(0).permutation(indices)[:sample_size]
    texts = ngrams.TokenizedTexts([cells.make_level_key(values[index]) for index in sample])
    is_unspaced = np.array([bool(_UNSPACED.match(token)) for token in texts.unique_tokens], bool)
    # Where a token is one character, it takes three to span a word and its neighbor.
    max_tokens = 2 + bool(2 * is_unspaced[texts.token_indices].sum() > len(texts.text_indices))
    rows, hashes = texts.hash_word_ngrams(max_tokens)
    words, columns = np.unique(hashes, return_inverse=True)
    word_counts = ngrams.build_count_matrix(rows, columns, (len(sample), len(words)))
    words = _select_most_frequent(words, word_counts.getnnz(axis=0))

    sizes = _choose_ngram_sizes(total_length, total_length / max(1, int(np.count_nonzero(lengths))))
    tokens, hashes = texts.hash_character_ngrams(sizes)
    characters, columns = np.unique(hashes if sizes else hashes[:0], return_inverse=True)
    # A character n-gram's count over all tokens approximates its document frequency.
    token_counts = np.bincount(texts.token_indices)[tokens[: len(columns)]]
    counts = np.bincount(columns, token_counts, len(characters))
    return ngrams.Vocabulary(words, max_tokens, _select_most_frequent(characters, counts), sizes)


def fit_code_vocabulary(values: Sequence[Any], indices: Array) -> ngrams.Vocabulary:
    """As `fit_vocabulary`, for unordered codes that spaces separate. Each is one feature."""
    texts = ngrams.TokenizedTexts(list(map(cells.make_level_key, values)), str.split)
    rows, hashes = texts.hash_word_ngrams(1)
    codes, columns = np.unique(hashes, return_inverse=True)
    counts = np.bincount(columns, np.bincount(indices, minlength=len(values))[rows], len(codes))
    return ngrams.Vocabulary(_select_most_frequent(codes, counts), 1, codes[:0], (), True)


def _choose_ngram_sizes(total_length: float, mean_length: float) -> tuple[int, ...]:
    is_short = mean_length <= _MAX_SHORT_LENGTH
    if total_length <= (_SMALL_SHORT_CORPUS_SIZE if is_short else _SMALL_CORPUS_SIZE):
        return 2, 3, 4
    return (4,) if is_short or total_length <= _MAX_FOUR_GRAM_CORPUS_SIZE else ()


def _select_most_frequent(hashes: Array, counts: Array) -> Array:
    kept = np.argsort(-counts, kind="stable")[:MAX_NGRAMS]
    return np.sort(hashes[kept[counts[kept] >= _MIN_DF]])
