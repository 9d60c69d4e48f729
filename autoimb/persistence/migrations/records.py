"""A model's stored objects as plain records, on which the migrations operate."""

import io
import pickle
from collections.abc import Callable
from typing import Any, Self


class Record:
    """A stored object: its class name, its positional arguments and its fields."""

    class_name: str
    arguments: tuple[Any, ...]
    fields: dict[str, Any]

    def __new__(cls, *arguments: Any) -> Self:
        record = super().__new__(cls)
        record.class_name, record.arguments, record.fields = cls.__name__, arguments, {}
        return record

    def __setstate__(self, fields: dict[str, Any]) -> None:
        self.fields = fields

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]


def make_record(class_name: str, *arguments: Any, **fields: Any) -> Record:
    record = Record(*arguments)
    record.class_name, record.fields = class_name, fields
    return record


def load_records(state: bytes, package: str) -> dict[str, Any]:
    """The fields of a model whose classes are in `package`. None of that code is run."""

    class RecordUnpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            # A model saved by `autoimb threshold` 0.2.0 also references autoimb's own classes.
            if module.startswith((f"{package}.", "autoimb.")):
                return type(name, (Record,), {})
            return super().find_class(module, name)

    return RecordUnpickler(io.BytesIO(state)).load()


def map_records(value: Any, convert: Callable[[Record], Any]) -> Any:
    """A copy of `value` with `convert` applied to each record, from the leaves up."""
    if isinstance(value, Record):
        arguments, fields = map_records((value.arguments, value.fields), convert)
        return convert(make_record(value.class_name, *arguments, **fields))
    if type(value) is dict:
        return {key: map_records(item, convert) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map_records(item, convert) for item in value)
    return value
