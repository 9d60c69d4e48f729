"""model.pkl and its requirements.txt: writing them, and loading the model."""

import importlib.metadata
import pickle
from dataclasses import replace
from pathlib import Path

from autoimb.errors import InputError
from autoimb.io.csv_writer import to_csv_bytes
from autoimb.persistence.migrations import load_model_state
from autoimb.runtime.model import Model
from autoimb.runtime.predictors.ensemble import Ensemble
from autoimb.runtime.schema import Schema
from autoimb.runtime.serialization.bootstrap import get_installed_version
from autoimb.tracking.registry import fetch_model
from autoimb.tracking.requirements import format_requirements
from autoimb.tracking.settings import resolve_settings

# By import name. This avoids a slow scan of all installed distributions.
_DISTRIBUTIONS = {"sklearn": ["scikit-learn"], "xgboost": ["xgboost", "xgboost-cpu"]}


def serialize_model(model: Model) -> dict[str, bytes]:
    """Records the installed library versions, which may differ from those that fitted `model`."""
    model = replace(model, versions=collect_versions(model.ensemble, model.schema))
    contents = {
        "model.pkl": pickle.dumps(model, protocol=5),
        "requirements.txt": "\n".join([*format_requirements(model.versions), ""]).encode(),
    }
    if (table := getattr(model, "scorecard_", None)) is not None:
        contents["scorecard.csv"] = to_csv_bytes(dict(table.items()))
    return contents


def collect_versions(ensemble: Ensemble, schema: Schema) -> dict[str, str]:
    names = ["python", "numpy", "pandas", "python-dateutil"]
    for package in sorted(ensemble.packages | ({"scipy"} if schema.vocabularies else set())):
        if package in _DISTRIBUTIONS or get_installed_version(package):
            names += _DISTRIBUTIONS.get(package, [package])
        else:
            names += importlib.metadata.packages_distributions().get(package, [])
    return {name: version for name in names if (version := get_installed_version(name))}


def load_model(source: Path | str, tracking_uri: str | None = None) -> Model:
    """`source` is a model.pkl, its directory, or a `models:/` URI."""
    return unpickle_model(read_model_file(source, tracking_uri), source)


def read_model_file(source: Path | str, tracking_uri: str | None) -> bytes:
    if isinstance(source, str) and source.startswith("models:/"):
        return fetch_model(source, resolve_settings(tracking_uri))
    path = Path(source, "model.pkl") if Path(source).is_dir() else Path(source)
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError("unreadable_model", t"{path} cannot be read: {error.strerror}.") from error


def unpickle_model(content: bytes, source: Path | str) -> Model:
    try:
        model = load_model_state(content)
        model.card["task"]  # Raises if the file is a pickle of another object.
    except MemoryError:
        raise
    except RuntimeError as error:
        raise InputError("incompatible_model", str(error)) from error
    except Exception as error:  # Unpickling a wrong file can raise nearly anything.
        message = t"{source} is not a model.pkl from autoimb, or is damaged."
        raise InputError("corrupt_model", message) from error
    return model
