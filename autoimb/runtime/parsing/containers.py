"""Parsing a cell as a list or a dict, identically for Python objects and their text forms."""

import json
import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from .cells import MISSING_TOKENS

Container: TypeAlias = list[Any] | dict[str, Any]
CONTAINER_TYPES = list, tuple, set, frozenset, np.ndarray, Mapping

_NUMBER = r"[-+]?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"  # 007 is a code.
_NUMBER_PATTERN = re.compile(_NUMBER)
_SPACED_NUMBERS = re.compile(rf"(?:(?:{_NUMBER}|nan|-?inf|True|False)(?:\s+|$))+")
_WKT_POINT = re.compile(rf"(?:SRID=\d+;)?POINT ?\( ?({_NUMBER}) +({_NUMBER}) ?\)", re.IGNORECASE)
_COMPASS_PAIR = re.compile(r"([\d.]+) ?°? ?([NS]),? *([\d.]+) ?°? ?([EW])")
_TOKEN = re.compile(
    r"""\s*(?:(?P<quoted>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
    r"|(?P<open>[\[{]|(?:[A-Za-z_][\w.]*)?\()|(?P<close>[\]})])|(?P<comma>,)|(?P<colon>:)"
    r"|(?P<bare>(?:[^\[\]{}(),:]|:(?=\S))+))",
    re.DOTALL,
)
_ESCAPE = re.compile(r"\\(?:(?:x|u(?=\w{4}))((?<=x)[\da-f]{2}|[\da-fA-F]{4})|(.))", re.DOTALL)
_ESCAPED_CHARACTERS = {"n": "\n", "r": "\r", "t": "\t"}
_LITERALS = {"true": True, "false": False, "none": None, "null": None, "nan": None}
_CLOSING_BRACKETS = {"[": "]", "{": "}", "(": ")"}
_KEY_SEPARATOR = object()  # Stands for a colon among the parsed items.


def parse_container(cell: Any, separators: str = "") -> Container | None:
    """None for a missing cell. Raises ValueError for a malformed one.

    A cell without brackets is a list if there are `separators`, and is split at any of them.
    """
    if isinstance(cell, CONTAINER_TYPES):
        return _normalize_container(cell)
    if is_missing(cell):
        return None
    if not isinstance(cell, str):
        return [cell]
    text = cell.strip()
    if text[0] in "[{" or (text[-1] == ")" and text.startswith(("(", "array("))):
        try:
            return _normalize_container(_parse_literal(text))
        except RecursionError as error:
            raise ValueError("The cell is nested too deeply.") from error
    if point := _WKT_POINT.fullmatch(text):
        return [point[2], point[1]]  # WKT has the longitude first, unlike a written pair.
    if pair := _COMPASS_PAIR.fullmatch(text):
        return ["-" * (pair[2] == "S") + pair[1], "-" * (pair[4] == "W") + pair[3]]
    if not separators:
        raise ValueError("The cell has no brackets.")
    items = re.split(f"[{re.escape(separators)}]", text)
    if len(items) == 1 and _SPACED_NUMBERS.fullmatch(text):
        items = text.split()
    return [stripped for item in items if (stripped := item.strip())]


def is_missing(cell: Any) -> bool:
    if isinstance(cell, str):
        return cell.strip().casefold() in MISSING_TOKENS
    return not isinstance(cell, CONTAINER_TYPES) and bool(pd.isna(cell))


def convert_number(item: Any) -> Any:
    """A plain number's text as a number, whatever the table's decimal mark; or else `item`."""
    if not (isinstance(item, str) and _NUMBER_PATTERN.fullmatch(item)):
        return item
    return int(item) if item.lstrip("+-").isdigit() else float(item)


def _normalize_container(value: Any) -> Container:
    """A list, or a dict whose nested dicts are flattened into dotted keys."""
    if isinstance(value, Mapping):
        return dict(_flatten_object(value, ""))
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    items = value.tolist() if isinstance(value, np.ndarray) else value
    if not isinstance(items, list | tuple):
        raise ValueError("The cell is a scalar.")
    # Arrow converts a map to a list of (key, value) pairs.
    is_map = items and all(map(_is_map_entry, items))
    return _normalize_container(dict(items)) if is_map else list(items)


def _is_map_entry(item: Any) -> bool:
    if not (isinstance(item, list | tuple) and len(item) == 2):
        return False
    return isinstance(convert_number(item[0]), str)


def _flatten_object(value: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, item in value.items():
        if isinstance(item, Mapping):
            yield from _flatten_object(item, f"{prefix}{key}.")
        elif isinstance(item, CONTAINER_TYPES) or not (pd.isna(item) or item == ""):
            yield f"{prefix}{key}", item


def _parse_literal(text: str) -> Any:
    """Accepts JSON, and the text forms of Python, NumPy and PostgreSQL."""
    try:
        return json.loads(text)
    except ValueError:
        pass
    stack: list[tuple[str, list[Any]]] = [("", [])]  # Each open bracket, and its items so far.
    position, has_comma = 0, "," in text
    while position < len(text) and (token := _TOKEN.match(text, position)):
        position, kind = token.end(), str(token.lastgroup)
        value, items = token[kind].strip(), stack[-1][1]
        if kind == "open":
            stack.append((value, []))
        elif kind == "close":
            if _CLOSING_BRACKETS.get(stack[-1][0][-1:]) != value:
                break
            closed = _build_value(*stack.pop(), is_nested=len(stack) > 1)
            stack[-1][1].append(closed)
        elif kind == "quoted":
            items.append(_ESCAPE.sub(_unescape_character, value[1:-1]))
        elif kind == "colon":
            items.append(_KEY_SEPARATOR)
        elif kind == "bare" and value:
            words = value.split() if not has_comma and _SPACED_NUMBERS.fullmatch(value) else [value]
            is_value = bool(items) and items[-1] is _KEY_SEPARATOR
            items += [_parse_word(word, is_value or word[-1] == ".") for word in words]
    else:
        if position == len(text) and len(stack) == 1 and len(stack[0][1]) == 1:
            return stack[0][1][0]
    raise ValueError("The cell's brackets do not match.")


def _parse_word(word: str, may_be_number: bool) -> Any:
    """A list's item stays text, since the code 250.10 differs from 250.1."""
    return _LITERALS.get(word.lower(), convert_number(word) if may_be_number else word)


def _unescape_character(match: re.Match[str]) -> str:
    return chr(int(match[1], 16)) if match[1] else _ESCAPED_CHARACTERS.get(match[2], match[2])


def _build_value(opening: str, items: list[Any], is_nested: bool) -> Any:
    """The value of a bracketed group. `opening` may be a call, such as `Decimal(`."""
    if any(item is _KEY_SEPARATOR for item in items):
        if len(items) % 3 or any(item is not _KEY_SEPARATOR for item in items[1::3]):
            raise ValueError("A key has no value.")
        return dict(zip(map(str, items[::3]), items[2::3], strict=True))
    if opening.startswith("datetime.date"):
        fields = [int(item) for item in items if isinstance(item, str) and item.isdigit()]
        zone = "Z" * any("utc" in str(item).lower() for item in items)
        return datetime(*fields[:7]).isoformat() + zone if len(fields) >= 3 else None  # type: ignore[arg-type]
    if len(opening) > 1:
        return convert_number(items[0]) if items else []
    return {} if opening == "{" and is_nested and not items else items
