"""Infers whether the decimal mark is a point or a comma."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from autoimb.runtime.parsing.cells import normalize_text, parse_by_decimal_mark, strip_unit

DECIMAL_MARK_PATTERN = r"\d[.,]\d"
MAX_CELLS_PER_COLUMN = 300  # Caps the cells that are parsed to infer the mark.
# The minimum share and count of unambiguous cells that support a mark. Of numbers with three
# decimals, 10% omit a trailing zero and so are unambiguous; typos are rarer.
_MIN_SHARE, _MIN_CELLS = 0.03, 3
_MIN_NUMERIC_SHARE = 0.9  # A column is counted only if this share of its cells parse.


@dataclass(frozen=True)
class DecimalMarkCounts:
    unambiguous: Counter[str]  # Per mark, the cells that parse only with it, such as 2,5.
    ambiguous: list[str]  # The cells that parse with either mark, such as 2,345.

    def has_support(self, mark: str, allow_few: bool) -> bool:
        """Whether `mark` is too frequent for typos; with `allow_few`, a majority suffices."""
        count = self.unambiguous[mark]
        exceeds_typos = count >= max(_MIN_CELLS, _MIN_SHARE * (count + len(self.ambiguous)))
        return exceeds_typos or (allow_few and count >= max(1, len(self.ambiguous)))

    def find_most_frequent(self, allow_few: bool) -> str | None:
        marks = (mark for mark, _ in self.unambiguous.most_common())
        return next((mark for mark in marks if self.has_support(mark, allow_few)), None)


def count_decimal_marks(columns: Iterable[Iterable[object]], unit: str = "") -> DecimalMarkCounts:
    counts = DecimalMarkCounts(Counter(), [])
    for column in columns:
        texts = (cell for cell in column if isinstance(cell, str))
        cells = [c for c in texts if re.search(DECIMAL_MARK_PATTERN, c)][:MAX_CELLS_PER_COLUMN]
        parsed = [(c, parse_by_decimal_mark(strip_unit(normalize_text(c), unit))) for c in cells]
        ambiguous = [cell for cell, marks in parsed if len(marks) > 1]
        unambiguous = [(cell, *marks) for cell, marks in parsed if len(marks) == 1]
        if len(ambiguous) + len(unambiguous) < _MIN_NUMERIC_SHARE * len(cells):
            continue  # A column of lists or versions, such as 1,2,3.
        if len(ambiguous) > len(unambiguous):
            # A column keeps all trailing zeros or none, so next to 45,120 the cell 45,00 is a typo.
            padded = {m[1] for cell in ambiguous if (m := re.search(r"([.,])\d\d0(?!\d)", cell))}
            unambiguous = [
                (c, m) for c, m in unambiguous if m not in padded or re.search(r"[.,]\d{3}\D*$", c)
            ]
        counts.unambiguous.update(mark for _, mark in unambiguous)
        counts.ambiguous.extend(ambiguous)
    return counts
