"""Embeds the runtime package in a pickle as source, because bytecode is tied to one Python.

`pickle.load` executes this file on its own, so it imports no other module of the package.
"""

import hashlib
import importlib.machinery
import importlib.metadata
import io
import pickle
import platform
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

FORMAT = 3  # The file format version of model.pkl and the run directory.
_ROOT = __name__.partition(".")[0]  # `autoimb`, or the name of a loaded model's own package.
# The expression that `pickle.load` evaluates.
_LOAD = "exec(sources['runtime.serialization.bootstrap'], scope) or "
_LOAD += "scope['restore_model'](sources, *stored)"
# Tolerances under other library versions: relative to each feature, and to an output's maximum.
_FEATURE_TOLERANCE, _OUTPUT_TOLERANCE = 1e-9, 1e-4


def get_installed_version(library: str) -> str | None:
    if library == "python":
        return platform.python_version()
    try:
        return importlib.metadata.version(library)
    except importlib.metadata.PackageNotFoundError:
        return None


def pack_model(state: dict[str, Any], table: dict[str, list[Any]], results: Any) -> tuple[Any, ...]:
    """The value of `Model.__reduce__`, which needs only builtins to be unpickled.

    `results` are those of `Model.run_self_check` for `table`.
    """
    stream, modules = io.BytesIO(), set()

    class ModuleRecorder(pickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            modules.add(type(value).__module__)
            return NotImplemented

    ModuleRecorder(stream, protocol=5).dump(state)
    sources = getattr(sys.modules[_ROOT], "SOURCES", None) or _read_sources(modules)
    expected = table, *([array.tolist() for array in arrays] for arrays in results)
    stored = _ROOT, stream.getvalue(), state["versions"], expected
    return eval, (_LOAD, {"format": FORMAT, "sources": sources, "scope": {}, "stored": stored})


def _read_sources(used_modules: set[str]) -> dict[str, str]:
    """By module name below the root: all of `runtime`, and the legacy classes that are in use."""
    root = Path(__file__).parents[2]
    paths = {path for path in root.glob("runtime/**/*.py") if path.name != "__init__.py"}
    paths |= {
        Path(sys.modules[m].__file__ or "") for m in used_modules if m.startswith(f"{_ROOT}.")
    }
    return {
        ".".join(path.relative_to(root).with_suffix("").parts): path.read_text(encoding="utf-8")
        for path in sorted(paths)
    }


def restore_model(
    sources: dict[str, str], package: str, state: bytes, versions: dict[str, str], expected: Any
) -> Any:
    """Builds the model from its embedded classes. `package` is their root's name in `state`."""

    def build_model() -> Any:
        root = _import_sources(sources)

        class RenamingUnpickler(pickle.Unpickler):
            def find_class(self, module: str, name: str) -> Any:
                if module.startswith(f"{package}."):
                    module = root + module.removeprefix(package)
                return super().find_class(module, name)

        fields = RenamingUnpickler(io.BytesIO(state)).load()
        return sys.modules[f"{root}.runtime.model"].Model(**fields)

    return build_verified(build_model, versions, lambda model: verify_model(model, *expected))


def build_verified(build_model: Any, versions: dict[str, str], verify: Any) -> Any:
    """Calls `build_model`, and `verify` on the result if a library's version has changed."""
    installed = {library: get_installed_version(library) for library in versions}
    if installed == versions:
        return build_model()
    try:
        verify(model := build_model())
    except Exception as error:
        required, found = (
            ", ".join(f"{name} {version or 'missing'}" for name, version in group.items())
            for group in (versions, installed)
        )
        raise RuntimeError(
            f"This model needs {required}, and does not predict the same with {found}. "
            "Install the requirements.txt that came with it."
        ) from error
    return model


def verify_model(model: Any, table: Any, features: list[Any], outputs: list[Any]) -> None:
    """Asserts that the probe `table` gives the `features` and `outputs` that it gave at export."""
    import numpy as np

    actual_features, actual_outputs = model.run_self_check(table)
    for actual, expected in zip(actual_features, features, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=_FEATURE_TOLERANCE)
    for actual, expected in zip(actual_outputs, outputs, strict=True):
        tolerance = _OUTPUT_TOLERANCE * np.abs(expected).max()
        np.testing.assert_allclose(actual, expected, atol=tolerance)


def _import_sources(sources: dict[str, str]) -> str:
    """Imports them under a root named by their hash, so that releases can share a process."""
    root = "autoimb_runtime_" + hashlib.sha256(repr(sources).encode()).hexdigest()[:12]
    importer = _SourceImporter(root, sources)
    sys.meta_path.append(importer)
    try:
        for name in sources:
            importlib.import_module(f"{root}.{name}")
    finally:
        sys.meta_path.remove(importer)
    return root


class _SourceImporter:
    """A finder and loader for `sources`. Every other name below `root` is an empty package."""

    def __init__(self, root: str, sources: dict[str, str]) -> None:
        self.root, self.sources = root, sources

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        root, _, relative_name = name.partition(".")
        if root != self.root:
            return None
        loader: Any = self
        is_package = relative_name not in self.sources
        return importlib.machinery.ModuleSpec(name, loader, is_package=is_package)

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ == self.root:
            vars(module)["SOURCES"] = self.sources  # For pickling the model again.
        source = self.sources.get(module.__name__.partition(".")[2], "")
        exec(compile(source, f"<{module.__name__}>", "exec"), vars(module))
