"""The failures that reach a user as a message and not as a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager

from autoimb.diagnostics import Diagnostic, Text


class AutoImbError(Exception):
    """Takes the arguments of `Diagnostic`, or a diagnostic. `str()` names Python's parameters."""

    def __init__(
        self, code: str | Diagnostic, message: Text = "", hint: Text = "", column: str | None = None
    ) -> None:
        self.diagnostic = Diagnostic(code, message, hint, column) if isinstance(code, str) else code
        super().__init__(self.diagnostic)

    def __str__(self) -> str:
        return self.diagnostic.format()


class InputError(AutoImbError, ValueError):
    """The data or the options need a change that only the user can make."""


class NoModelError(AutoImbError, RuntimeError):
    """The search ended without one fully scored trial."""


class RegistrationError(AutoImbError, RuntimeError):
    """The model was fitted and saved, but could not be added to the registry."""


@contextmanager
def wrap_value_errors(code: str) -> Iterator[None]:
    """For calls into `runtime`, which cannot import InputError."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(code, str(error)) from error
