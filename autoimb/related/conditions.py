"""Evaluates a condition on a table's columns. Its text is only parsed, and never run as code.

    condition := term (or term)*
    term      := factor (and factor)*
    factor    := not factor | ( condition ) | COLUMN test
    test      := OPERATOR value | [not] in ( value, ... ) | is [not] null

As in SQL, a comparison with a missing cell is unknown, and so is its negation.
"""

import operator
import re
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from autoimb.diagnostics import Parameter, Sensitive, suggest_name
from autoimb.errors import InputError
from autoimb.inference.columns.types import fit_column, infer_type
from autoimb.io.table import Table, resolve_column
from autoimb.runtime.parsing.cells import make_level_key
from autoimb.runtime.related.aggregation import LevelCodes

_TOKEN = re.compile(
    r"""'(?:[^']|'')*'|"[^"]*"|`[^`]*`|[<>=!]=|<>|&&|\|\||[^\s'"`<>=!(),&|\[\]]+|\S"""
)
_OPERATORS: dict[str, Any] = {"=": operator.eq, "==": operator.eq}
_OPERATORS |= {"!=": operator.ne, "<>": operator.ne}
_OPERATORS |= {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_MAX_NESTING_DEPTH = 100  # Bounds the depth of the recursion.
_WHERE = Parameter("where")


def evaluate_condition(text: str, table: Table) -> np.ndarray:
    """A mask of the rows for which `text` is true."""
    return _Parser(text, table).parse_text().to_numpy(bool, na_value=False)


class _Parser:
    def __init__(self, text: str, table: Table) -> None:
        self.tokens, self.table = _TOKEN.findall(text)[::-1], table
        if sum(token.lower() in ("(", "not") for token in self.tokens) > _MAX_NESTING_DEPTH:
            raise InputError(
                "invalid_condition",
                t"{_WHERE} has over {_MAX_NESTING_DEPTH} brackets or negations.",
            )

    def parse_text(self) -> pd.Series:
        mask = self._parse_condition()
        if self.tokens:
            self._raise_error("'and' or 'or'")
        return mask

    def _accept_token(self, *choices: str) -> str | None:
        return self.tokens.pop() if self.tokens and self.tokens[-1].lower() in choices else None

    def _expect_token(self, *choices: str) -> str:
        return self._accept_token(*choices) or self._raise_error(" or ".join(map(repr, choices)))

    def _raise_error(self, expected: str) -> NoReturn:
        found = repr(self.tokens[-1]) if self.tokens else "its end"
        hint = """Write it as in "amount > 100 and type in ('refund', 'return')"."""
        raise InputError("invalid_condition", t"{_WHERE} needs {expected} at {found}.", hint)

    def _parse_condition(self) -> pd.Series:
        mask = self._parse_term()
        while self._accept_token("or", "|", "||"):
            mask = mask | self._parse_term()
        return mask

    def _parse_term(self) -> pd.Series:
        mask = self._parse_factor()
        while self._accept_token("and", "&", "&&"):
            mask = mask & self._parse_factor()
        return mask

    def _parse_factor(self) -> pd.Series:
        if self._accept_token("not"):
            return ~self._parse_factor()
        if self._accept_token("("):
            mask = self._parse_condition()
            self._expect_token(")")
            return mask
        frame = self.table.frame
        cells = frame[resolve_column(self._parse_word("a column"), frame.columns, _WHERE)]
        if self._accept_token("is"):
            is_negated, codes = bool(self._accept_token("not")), LevelCodes(cells)
            self._expect_token("null", "empty")
            return pd.Series((codes.codes == codes.missing_code) != is_negated, dtype="boolean")
        is_negated = bool(self._accept_token("not"))
        symbol = self._expect_token("in") if is_negated else self._expect_token(*_OPERATORS, "in")
        if symbol in _OPERATORS:
            return self._compare_cells(cells, symbol, [self._parse_word("a value")])
        self._expect_token("(", "[")
        values = [self._parse_word("a value")]
        while self._accept_token(","):
            values.append(self._parse_word("a value"))
        self._expect_token(")", "]")
        return self._compare_cells(cells, "!=" if is_negated else "=", values)

    def _parse_word(self, expected: str) -> str:
        token = self.tokens[-1] if self.tokens else ""
        if len(token) > 1 and token[0] in "'\"`":
            return self.tokens.pop()[1:-1].replace("''", "'")
        if not token or token[0] in "'\"`<>=!(),&|[]":
            self._raise_error(expected)
        return self.tokens.pop()

    def _compare_cells(self, cells: pd.Series, symbol: str, values: list[str]) -> pd.Series:
        compare, decimal = _OPERATORS[symbol], self.table.decimal
        type_ = infer_type(cells, decimal)[0]
        if type_ in ("number", "date"):
            fitted = fit_column(cells, type_, decimal)
            try:
                left, right = fitted.features[:, 0], fitted.column.parse_cells(values, ".")[0][:, 0]
            except ValueError as error:  # The order of day and month is ambiguous.
                raise InputError("invalid_condition", t"{_WHERE}: {error}") from error
            if (is_invalid := np.isnan(right)).any():
                value = t"{values[is_invalid.argmax()]!r}, which is not a {type_}"
                message = t"{_WHERE} compares {cells.name!r} with {value}."
                raise InputError("invalid_condition", message, column=str(cells.name))
            is_missing = np.isnan(left)
        elif compare in (operator.eq, operator.ne):
            codes = LevelCodes(cells)
            left, is_missing = codes.codes, codes.codes == codes.missing_code
            right = pd.Index(codes.keys).get_indexer(list(map(make_level_key, values)))
            if (right < 0).any():
                unknown = values[right.argmin()]
                message = t"{_WHERE}: {cells.name!r} is never {unknown!r}."
                hint = t"{Sensitive(suggest_name(unknown, filter(None, codes.keys)), '')}"
                raise InputError("invalid_condition", message, hint, str(cells.name))
        else:
            message = (
                t"{_WHERE} needs numbers or dates for {symbol!r}, and {cells.name!r} has text."
            )
            raise InputError("invalid_condition", message, column=str(cells.name))
        is_membership = compare in (operator.eq, operator.ne)
        mask = compare(np.isin(left, right), True) if is_membership else compare(left, right[0])
        return pd.Series(pd.arrays.BooleanArray(mask, is_missing))
