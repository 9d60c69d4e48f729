"""AutoML for tables in which the cases that matter are rare."""

import logging
from importlib import import_module
from typing import TYPE_CHECKING, Any

from autoimb.errors import InputError, RegistrationError

if TYPE_CHECKING:
    from autoimb.estimators import AutoImbClassifier, AutoImbRegressor
    from autoimb.samplers.regression import SMOGN, GaussianNoise, SmoteR

__version__ = "0.3.0"
__all__ = [
    "SMOGN",
    "AutoImbClassifier",
    "AutoImbRegressor",
    "GaussianNoise",
    "InputError",
    "RegistrationError",
    "SmoteR",
]

logging.getLogger(__name__).addHandler(logging.NullHandler())


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `autoimb --help` does not import scikit-learn.
    if name not in __all__:
        raise AttributeError(f"module 'autoimb' has no attribute {name!r}")
    module = "estimators" if name.startswith("AutoImb") else "samplers.regression"
    return getattr(import_module(f"autoimb.{module}"), name)
