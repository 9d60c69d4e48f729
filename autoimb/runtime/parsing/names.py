"""Column names: making them unique, and matching them despite case and spacing."""

import re
from collections.abc import Iterable

from .cells import normalize_text


def deduplicate_names(names: Iterable[object]) -> list[str]:
    """Makes blank and repeated names unique, as `pandas.read_csv` does."""
    stripped = [str(name).strip() or f"Unnamed: {index}" for index, name in enumerate(names)]
    reserved, unique = set(stripped), dict[str, None]()
    if len(reserved) == len(stripped):
        return stripped
    for name in stripped:
        candidate, suffix = name, 0
        while candidate in unique or (suffix and candidate in reserved):
            suffix += 1
            candidate = f"{name}.{suffix}"
        unique[candidate] = None
    return list(unique)


def _normalize_name(name: str) -> str:
    return re.sub(r"[ _]", "", normalize_text(name))


def find_columns(requested: Iterable[str], names: Iterable[object]) -> dict[str, int]:
    """Each requested column's index in `names`. Falls back to ignoring case, spaces and `_`."""
    exact = {name: index for index, name in enumerate(deduplicate_names(names))}
    requested = list(requested)
    indices = {name: exact[name] for name in requested if name in exact}
    if inexact := {name: _normalize_name(name) for name in requested if name not in exact}:
        unused = {_normalize_name(name): i for name, i in exact.items() if name not in indices}
        indices |= {name: unused[key] for name, key in inexact.items() if key in unused}
    return indices
