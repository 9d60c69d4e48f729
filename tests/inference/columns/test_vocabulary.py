import uuid

import numpy as np
import pandas as pd
import pytest
from support import make_dataset, make_loans

TABLE = make_loans(600)
rng = np.random.default_rng(0)
WORDS = ["".join(rng.choice(list("aeioustrnl"), 3 + k % 5)) for k in range(300)]
HAN = [chr(0x4E00 + k) for k in range(80)]
UNIQUE_VALUES = {
    "titles": ("text", [f"{a} {b}".title() for a, b in rng.choice(WORDS, (600, 2))]),
    "addresses": ("text", [f"{k} {word} Rd" for k, word in enumerate(rng.choice(WORDS[:20], 600))]),
    "Chinese": ("text", ["".join(cell) for cell in rng.choice(HAN, (600, 12))]),
    "short Chinese": ("text", ["".join(cell) for cell in rng.choice(HAN, (600, 3))]),
    "mail": ("text", [f"{a}@{b}.org" for a, b in rng.choice(WORDS, (600, 2))]),
    "serials": ("id", [f"INV-{k}" for k in range(600)]),
    "named serials": ("id", [f"{kind} {k}" for k, kind in enumerate(["order", "refund"] * 300)]),
    "UUIDs": ("id", [str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(600)]),
    "letters": ("id", ["".join(cell) for cell in rng.choice(list("ABCDEFGH"), (600, 8))]),
}


@pytest.mark.parametrize("kind", UNIQUE_VALUES)
def test_natural_language_is_text_and_codes_are_ids(kind):
    type_, values = UNIQUE_VALUES[kind]
    assert make_dataset(TABLE.assign(x=values)).decisions["x"].type == type_


def test_repeated_names_get_a_vocabulary_unless_declared():
    table = TABLE.assign(x=rng.choice(WORDS, 600))
    assert make_dataset(table).schema.columns[-1].vocabulary
    assert not make_dataset(table, types={"x": "category"}).schema.columns[-1].vocabulary


def test_singleton_level_is_known_but_stored_as_a_hash():
    table = TABLE.assign(x=[f"s{k % 40}" for k in range(599)] + ["Ada Smith"])
    column = make_dataset(table).schema.columns[-1]
    codes = column.parse_cells(pd.Series(["ada  smith", "s1", "new"]), ".")[0][:, 0]
    assert list(codes == column.unknown_code) == [False, False, True]
    assert "ada smith" not in column.levels


def test_recoding_token_is_a_leak_but_a_predictive_token_is_not():
    notes = np.array([" ".join(words) for words in rng.choice(WORDS, (600, 6))], object)
    bad = (TABLE.y == "bad").to_numpy()
    data = make_dataset(TABLE.assign(x=notes + np.where(bad, " lost", " kept")))
    assert "leak" in data.dropped_columns["x"]
    data = make_dataset(
        TABLE.assign(x=notes + np.where(bad & (TABLE.index % 3 == 0), " lost", " kept"))
    )
    assert not data.dropped_columns
    assert not data.leakage_warnings
