"""Warnings, reasons and error messages as values, which each front end formats."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from string.templatelib import Interpolation, Template, convert
from typing import Any

_MAX_NAME_CHARACTERS = 80  # A name may be a long cell of the user's data.
_MAX_CHOICES = 20  # Listed when no known name is close.
_PYTHON_NAMES = {"jobs": "n_jobs", "seed": "random_state"}  # These follow scikit-learn.


@dataclass(frozen=True)
class Parameter:
    """A user option, by its field name in `options.py`, and optionally a value to suggest."""

    name: str
    value: Any = field(default=None, hash=False)


@dataclass(frozen=True)
class Sensitive:
    """`text` quotes the user's cells, so stored outputs get `substitute` instead."""

    text: str
    substitute: str


type ParameterFormatter = Callable[[Parameter], str]
type Text = str | Template
type _Part = str | Parameter | Sensitive


def format_keyword(parameter: Parameter) -> str:
    """The Python form: `n_jobs`, or `drop=['id']`."""
    if parameter.name == "task" and parameter.value:
        return "AutoImbRegressor" if parameter.value == "regression" else "AutoImbClassifier"
    name = _PYTHON_NAMES.get(parameter.name, parameter.name)
    return f"`{name}`" if parameter.value is None else f"`{name}={parameter.value!r}`"


@dataclass(frozen=True, init=False)
class Diagnostic:
    """`message` states a fact and `hint` the remedy; a report shows only the message.

    Both may be template strings, in which a `Parameter`, a `Sensitive` or another diagnostic's
    message stays a value until `format` is called. `str()` gives the Python form, redacted.
    """

    code: str
    message: tuple[_Part, ...]
    hint: tuple[_Part, ...]
    column: str | None
    values: tuple[Any, ...] = field(compare=False)  # Those that `message` interpolates.

    def __init__(
        self, code: str, message: Text, hint: Text = "", column: str | None = None
    ) -> None:
        parts = {"message": tuple(_split_parts(message)), "hint": tuple(_split_parts(hint))}
        values = message.values if isinstance(message, Template) else ()
        vars(self).update(parts, code=code, column=column, values=values)

    @property
    def parameter(self) -> str | None:
        """The first user option that it names."""
        return next((p.name for p in self.message + self.hint if isinstance(p, Parameter)), None)

    def add_prefix(self, prefix: str) -> Diagnostic:
        """A copy whose message starts with `prefix`, such as the name of a table or model."""
        hint = Template(*map(Interpolation, self.hint))
        return Diagnostic(self.code, t"{prefix}{self}", hint, self.column)

    def format(
        self,
        format_parameter: ParameterFormatter = format_keyword,
        redact: bool = False,
        with_hint: bool = True,
    ) -> str:
        def format_part(part: _Part) -> str:
            if isinstance(part, Sensitive):
                return part.substitute if redact else part.text
            return part if isinstance(part, str) else format_parameter(part)

        parts = (*self.message, " ", *self.hint) if self.hint and with_hint else self.message
        return "".join(map(format_part, parts))

    def __str__(self) -> str:
        return self.format(redact=True)


def _split_parts(text: Text) -> Iterator[_Part]:
    for item in [text] if isinstance(text, str) else text:
        if isinstance(item, str):
            yield from filter(None, [item])
        elif isinstance(item.value, Parameter | Sensitive):
            yield item.value
        elif isinstance(item.value, Diagnostic):
            yield from item.value.message
        elif isinstance(item.value, Template):
            yield from _split_parts(item.value)
        else:
            yield format(convert(item.value, item.conversion), item.format_spec)


def format_names(names: Iterable[object], limit: int = 8) -> str:
    """`'a', 'b' and 3 more`."""
    quoted = [repr(str(name)[:_MAX_NAME_CHARACTERS]) for name in names]
    rest = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


def suggest_name(name: str, known: Iterable[str]) -> str:
    """A sentence with the nearest known name, or else with the choices."""
    folded = {choice.casefold(): choice for choice in known}
    if close := get_close_matches(name.casefold(), folded, n=1):
        return f"Did you mean {folded[close[0]]!r}?"
    return f"Choose from {format_names(folded.values(), limit=_MAX_CHOICES)}."
