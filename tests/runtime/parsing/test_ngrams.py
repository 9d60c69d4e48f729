from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoimb.inference.columns.vocabulary import fit_vocabulary
from autoimb.runtime.parsing import ngrams
from autoimb.runtime.parsing.cells import make_level_key


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("don\u2019t pay £20!", "don't pay £ 20 !"),
        ("काम में कमी", "काम में कमी"),
        ("要退款ok", "要 退 款 ok"),
        ("عَرَبِي جدا", "عَرَبِي جدا"),
        ("lib_foo-dev", "lib _ foo - dev"),
    ],
)
def test_text_in_any_script_is_tokenized(cell, expected):
    assert ngrams.tokenize_text(cell) == expected.split()


@given(st.lists(st.text("ab 退1", max_size=12).map(make_level_key), min_size=1, max_size=6))
def test_word_counts_equal_the_reference_implementation(texts):
    vocabulary = fit_vocabulary(texts, np.tile(np.arange(len(texts)), 2))
    for cell, row in zip(texts, vocabulary.count_ngrams(texts)[0], strict=True):
        tokens, sizes = ngrams.tokenize_text(cell), range(1, vocabulary.max_ngram_size + 1)
        counts = Counter(
            tuple(tokens[i : i + n]) for n in sizes for i in range(len(tokens) - n + 1)
        )
        assert sorted(row.data) == sorted(counts.values())


def test_counts_do_not_depend_on_batch_size(monkeypatch):
    texts = [f"call {k % 7} about order {k % 5} again" for k in range(60)]
    vocabulary = fit_vocabulary(texts, np.arange(60))
    expected = vocabulary.count_ngrams(texts)
    monkeypatch.setattr(ngrams, "_BATCH_CHARACTERS", 100)
    actual = vocabulary.count_ngrams(texts)
    assert [(a != b).nnz for a, b in zip(expected, actual, strict=True)] == [0, 0]


def test_an_unseen_word_shares_character_ngrams_with_a_known_one():
    vocabulary = fit_vocabulary(["refunded"], np.zeros(2, int))
    word_counts, character_counts = vocabulary.count_ngrams(["refunding", "zzz", "\ud800"])
    assert word_counts.nnz == 0
    assert list(character_counts.getnnz(axis=1) > 0) == [True, False, False]
