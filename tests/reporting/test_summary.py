from autoimb.cli.terminal import format_flag
from autoimb.diagnostics import Diagnostic, Parameter, Sensitive
from autoimb.persistence.provenance import build_provenance, record_change
from autoimb.results import summarize_diagnostics


def test_stored_diagnostics_are_redacted_and_separate_message_from_hint():
    name, cell = "a. b --c", Sensitive("'secret'", "a value")
    hint = t"Use {Parameter('drop', [name])}."
    diagnostic = Diagnostic("example", t"Column {name!r} has {cell}.", hint, name)
    message = "Column 'a. b --c' has a value."
    assert summarize_diagnostics([diagnostic], format_flag) == {
        "warnings": [f"{message} Use --drop 'a. b --c'."],
        "diagnostics": [
            {"code": "example", "column": name, "parameter": "drop", "message": message}
        ],
    }
    assert "`drop=['a. b --c']`" in summarize_diagnostics([diagnostic])["warnings"][0]


def test_provenance_records_repeated_change_once():
    provenance = build_provenance(None, None)
    for change in ("history updated", "updated", "history updated", "updated"):
        provenance = record_change(provenance, change)
    assert list(provenance["changes"]) == ["history updated", "updated"]
