"""Reads the files of every release, by a chain of migrations from each format to the next.

A change to a stored field of `runtime`, or to summary.json, needs a new `FORMAT` and a module here.
"""

import dataclasses
import io
import pickle
import pkgutil
from importlib import import_module
from typing import Any

from autoimb import runtime
from autoimb.persistence.migrations import format_1, format_2, legacy
from autoimb.persistence.migrations.records import Record, load_records, map_records
from autoimb.runtime.model import Model
from autoimb.runtime.serialization import bootstrap

_MIGRATIONS = format_1, format_2  # The one at index i converts format i + 1 to format i + 2.


def migrate_summary(summary: dict[str, Any]) -> Any:
    for migration in _MIGRATIONS[summary["format"] - 1 :]:
        summary = migration.migrate_summary(summary) | {"format": summary["format"] + 1}
    return summary


def load_model_state(content: bytes) -> Model:
    """The model in a model.pkl, as instances of the installed classes."""

    class StateUnpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            # The file is one call of `eval`: see `bootstrap.pack_model`.
            is_eval = (module, name) == ("builtins", "eval")
            return _restore_model if is_eval else super().find_class(module, name)

    return StateUnpickler(io.BytesIO(content)).load()


def _restore_model(expression: str, scope: dict[str, Any]) -> Model:
    # Formats 1 and 2 store no version, and only format 1 has a module named `blend`.
    version = scope.get("format") or (1 if "blend" in scope["sources"] else 2)
    if version > bootstrap.FORMAT:
        raise RuntimeError("This model was made by a later autoimb. Upgrade autoimb.")
    if version == 2 and "zones" in scope["sources"]:  # It would be misread as format 2.
        raise RuntimeError("This model was made by a development version of autoimb. Fit it again.")
    package, content, versions, expected = scope["stored"]

    def build_model() -> Model:
        state = load_records(content, package)
        for migration in _MIGRATIONS[version - 1 :]:
            state = migration.migrate_model(state)
        return Model(**map_records(state, _build_object))

    def verify_model(model: Model) -> None:
        if version == 1:
            format_1.verify_model(model, expected)
        else:
            bootstrap.verify_model(model, *expected)

    return bootstrap.build_verified(build_model, versions, verify_model)


def _build_object(record: Record) -> Any:
    constructor = _CONSTRUCTORS[record.class_name]
    if not record.fields:
        return constructor(*record.arguments)
    # The state also holds the values of cached properties.
    names = {field.name for field in dataclasses.fields(constructor)}
    return constructor(**{name: record[name] for name in names & record.fields.keys()})


# Classes are looked up by name, so they may move between modules.
_RUNTIME_MODULES = pkgutil.walk_packages(runtime.__path__, f"{runtime.__name__}.")
_MODULES = [legacy, *(import_module(module.name) for module in _RUNTIME_MODULES)]
_CONSTRUCTORS = {
    name: value
    for module in _MODULES
    for name, value in vars(module).items()
    if getattr(value, "__module__", None) == module.__name__
}
