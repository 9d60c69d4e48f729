"""Importing, describing and pickling a user's estimator, sampler, scorer or splitter."""

import importlib.metadata
import io
import os
import pickle
import pkgutil
import re
import site
import sys
import sysconfig
import types
import zlib
from contextlib import ExitStack
from pathlib import Path
from typing import Any, override

from autoimb.errors import InputError


def resolve_object(value: Any) -> Any:
    """Imports a `package.module:Name` string and instantiates a class; returns others unchanged."""
    if isinstance(value, str) and ":" in value:
        sys.path.append(os.getcwd())  # Last, so that it shadows no installed module.
        try:
            value = pkgutil.resolve_name(value)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError("import_failed", t"{value!r} cannot be imported: {error}.") from error
        finally:
            sys.path.remove(os.getcwd())
    try:
        return value() if isinstance(value, type) else value
    except TypeError as error:
        message = t"{value.__name__} needs arguments: {error}."
        raise InputError("missing_arguments", message, "Pass an instance.") from error


def describe_object(value: Any) -> str:
    """A representation that is stable across processes, for comparing a resumed run's options."""
    if isinstance(value, str):
        return value
    if isinstance(value, tuple | list):
        return f"({', '.join(map(describe_object, value))})"
    if hasattr(value, "get_params") and not isinstance(value, type):
        params = value.get_params(deep=False)  # scikit-learn truncates a long repr.
        arguments = (f"{name}={describe_object(param)}" for name, param in params.items())
        return f"{type(value).__name__}({', '.join(arguments)})"
    return " ".join(re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value)).split())


def serialize_object(value: Any) -> tuple[bytes, tuple[str, ...], tuple[int, int] | None]:
    """The fields of a `PickledObject`. Code that is not installed is pickled by value."""
    import cloudpickle

    class ModuleRecorder(cloudpickle.Pickler):
        @override
        def reducer_override(self, obj: Any) -> Any:
            owner = obj if isinstance(obj, type | types.FunctionType) else type(obj)
            # A base class may be an optional dependency, as scikit-learn is of LightGBM.
            names = [base.__module__ for base in getattr(owner, "__mro__", [owner])]
            names += [obj.__name__] if isinstance(obj, types.ModuleType) else []
            modules.update((name or "builtins").partition(".")[0] for name in names)
            return super().reducer_override(obj)

    modules: set[str] = set()
    local_modules: set[str] = set()
    while True:  # Until a fixed point, since code pickled by value references further modules.
        with ExitStack() as stack:
            for module in (sys.modules[name] for name in local_modules):
                try:  # Raises unless the caller registered `module`, in which case that is kept.
                    cloudpickle.unregister_pickle_by_value(module)
                except ValueError:
                    stack.callback(cloudpickle.unregister_pickle_by_value, module)
                cloudpickle.register_pickle_by_value(module)
            ModuleRecorder(stream := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
        if local_modules == (local_modules := set(filter(_is_local_module, modules))):
            break
    packages = modules - local_modules - sys.stdlib_module_names - {"__main__"}
    python_version = sys.version_info[:2] if "cloudpickle" in packages else None
    return zlib.compress(stream.getvalue(), 1), tuple(sorted(packages)), python_version


def _is_local_module(name: str) -> bool:
    path = getattr(sys.modules.get(name), "__file__", None)
    if not path or name in ("__main__", "autoimb"):
        return False
    prefixes = *site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")
    return not (path.startswith(prefixes) or "site-packages" in path or _is_installed_file(path))


def _is_installed_file(module_path: str) -> bool:
    """Whether an adjacent distribution's RECORD lists it, as after `pip install --target`."""
    path = Path(module_path)
    root = path.parents[1] if path.stem == "__init__" else path.parent
    relative_path = path.relative_to(root).as_posix()
    return any(
        # Without a RECORD, `files` lists the sources of an editable installation.
        distribution.read_text("RECORD") and relative_path in map(str, distribution.files or [])
        for distribution in importlib.metadata.distributions(path=[str(root)])
    )
