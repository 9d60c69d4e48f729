"""Chooses the codes and object keys that may name a part, which is stored readably."""

import re
from collections import Counter

from autoimb.inference import name_hints
from autoimb.inference.entities import id_formats

MAX_PARTS = 4096  # Of one column: the width of the largest common embeddings.
MAX_SPARSE_PARTS = 100  # Each is a dense feature, so further ones are cheaper as n-grams.
_MIN_DENSE_SHARE = 0.1  # An item in a smaller share of the rows is sparse.
_MIN_ROWS, _MIN_SMALL_TABLE_SHARE = 10, 0.05  # A named item has either, and at least two rows.
_MIN_SHARE_AMONG_MANY = 0.01  # Among many items, a rarer one may be a user's name.
_MIN_SERIAL_COUNT = 20  # As `grouping.MIN_ENTITIES`.
# An e-mail or IP address, a long number, or a hexadecimal id such as a UUID.
_IDENTIFIER = re.compile(
    r"\w@\w|\d+(?:\.\d+){3}|\d{6}|\d{3}[ -]\d{3}[ -]\d{3}|(?=[a-f]*\d)[\da-f]{8}", re.IGNORECASE
)
_CONTACT_TOKENS = {"friend", "follower", "recipient", "attendee", "reviewer", "mention"}


def has_identifier_name(column: str) -> bool:
    """Whether a list's name, such as `user_ids` or `members`, says that its items are ids."""
    last = (name_hints.tokenize_name(column.replace("IDs", "Ids")) or [""])[-1].removesuffix("s")
    hints = name_hints.is_id_name, name_hints.is_entity_name, name_hints.is_person_name
    return last in _CONTACT_TOKENS or any(has_hint(last) for has_hint in hints)


def is_identifier(item: str) -> bool:
    return bool(_IDENTIFIER.search(item)) or id_formats.has_contact_details([item])


def select_named_items(
    column: str, counts: Counter[str], row_count: int, are_keys: bool
) -> list[str]:
    """The frequent items that are not identifiers. `counts` has each item's number of rows."""
    if id_formats.has_full_names(column, list(counts)) and not are_keys:
        return []
    min_rows = max(2, min(_MIN_ROWS, _MIN_SMALL_TABLE_SHARE * row_count))
    if len(counts) > MAX_SPARSE_PARTS:
        min_rows = max(min_rows, _MIN_SHARE_AMONG_MANY * row_count)
    frequent = [item for item, count in counts.most_common() if count >= min_rows]
    frequent = [item for item in frequent if not is_identifier(item)]
    dense = [item for item in frequent if counts[item] >= _MIN_DENSE_SHARE * row_count]
    # A key that many rows have is a field's name, and a code that many rows have may be an id.
    suspects = [
        item for item in counts if not are_keys or counts[item] < _MIN_DENSE_SHARE * row_count
    ]
    private = _find_serial_ids(suspects, are_keys)
    if are_keys and id_formats.has_full_names(column, [k.rpartition(".")[2] for k in suspects]):
        private = set(suspects)
    selected = dense[:MAX_PARTS] + frequent[len(dense) :][:MAX_SPARSE_PARTS]
    return sorted(item for item in selected if item not in private)


def _find_serial_ids(items: list[str], allows_plain_numbers: bool) -> set[str]:
    """The items such as `u17` and `u204`, if most differ only in their number."""
    shapes = {item: re.sub(r"\d+", "9", item) for item in items}
    for shape, count in Counter(shapes.values()).most_common(1):
        has_prefix = allows_plain_numbers or any(map(str.isalpha, shape))
        if has_prefix and shape.count("9") == 1 and count >= max(_MIN_SERIAL_COUNT, len(items) / 2):
            return {item for item in items if shapes[item] == shape}
    return set()
