"""A warning about a model's input rows."""

from typing import NamedTuple


class InputWarning(NamedTuple):
    """The arguments of autoimb's `Diagnostic`, which a stand-alone model cannot import."""

    code: str
    message: str
    hint: str = ""
    column: str | None = None

    def __str__(self) -> str:
        return f"{self.message} {self.hint}".strip()
