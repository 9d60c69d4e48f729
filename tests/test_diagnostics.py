import pickle

from autoimb.cli.flags import format_flag
from autoimb.diagnostics import Diagnostic, Parameter, Sensitive
from autoimb.errors import InputError

DIAGNOSTIC = Diagnostic(
    "example",
    t"Column {'a {b}'!r} has {1234:,} cells such as {Sensitive("'Ann'", 'one in row 3')}.",
    t"Use {Parameter('drop', ['a'])}.",
    column="a {b}",
)


def test_each_front_end_formats_its_own_parameter_names():
    assert DIAGNOSTIC.format().endswith("such as 'Ann'. Use `drop=['a']`.")
    assert DIAGNOSTIC.format(format_flag).endswith("such as 'Ann'. Use --drop 'a'.")
    assert DIAGNOSTIC.parameter == "drop"
    assert DIAGNOSTIC.values[:2] == ("a {b}", 1234)


def test_the_stored_form_has_no_cell_and_no_hint():
    expected = "Column 'a {b}' has 1,234 cells such as one in row 3."
    assert DIAGNOSTIC.format(redact=True, with_hint=False) == expected


def test_a_prefixed_diagnostic_stays_redacted_and_keeps_its_parameter():
    prefixed = DIAGNOSTIC.add_prefix("new.csv: ")
    assert str(prefixed) == f"new.csv: {DIAGNOSTIC}"
    assert prefixed.format(format_flag).endswith("--drop 'a'.")


def test_an_error_survives_pickling():
    assert pickle.loads(pickle.dumps(InputError(DIAGNOSTIC))).diagnostic == DIAGNOSTIC
