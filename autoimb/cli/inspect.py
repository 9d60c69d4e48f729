"""`autoimb inspect`: what a fit would infer about a table."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import click

from autoimb.cli import flags, sources
from autoimb.cli.flags import format_flag
from autoimb.options import Options
from autoimb.utils.imports import suppress_gc

_MAX_LISTED_PARTS = 5  # An embedding would otherwise fill the screen. `--json` lists all.


@click.command("inspect", short_help="Show what fit would infer about a table.")
@sources.data_argument
@flags.target_options
@flags.column_options
@sources.input_options
@sources.max_rows_option
@flags.make_json_flag("{rows, task, columns, ...}")
def command(data: str, target: str, as_json: bool, **params: Any) -> None:
    """Show the inferred task, column types and other decisions, each with its reason.

    Nothing is trained or written. The flags that override a decision work on fit too.

    Example: autoimb inspect customers.csv --target churned --type postcode=category
    """
    options = Options.from_mapping(params)
    with suppress_gc():
        from autoimb.cli import terminal
        from autoimb.commands.inspect import inspect_table
        from autoimb.reporting import messages

    decisions, setup, diagnostics = inspect_table(
        sources.build_inputs(params, data), target, options, format_flag
    )
    if as_json:
        terminal.print_json(decisions)
        return
    size, task, *_, validation = messages.describe_setup(setup)
    reason = f"That is the task because {decisions['why'].format(format_flag)}."
    history = messages.describe_history_features(setup)
    terminal.print_stdout(size, task, reason, *history, validation)
    rows = [
        [name, info["type"] or "", "yes" if info["used"] else "no", "; ".join(_iter_details(info))]
        for name, info in _abbreviate_parts(decisions["columns"])
    ]
    terminal.print_table("Columns", ["column", "type", "used", "why"], rows, text_columns=4)
    overrides = "--type COL=TYPE, --keep COL, --drop COL, --task, --positive"
    if related := decisions["related"]:
        header = ["table", "kind", "joined by", "rows that match", "time", "features", "windows"]
        terminal.print_table(
            "Related tables", header, map(_format_join, related.items()), len(header)
        )
        rows = [
            [f"{name}.{column}", role]
            for name, table in related.items()
            for column, role in table["columns"].items()
            if f"{name}.{column}" not in decisions["columns"]
        ]
        terminal.print_table("Their columns", ["column", "role"], rows, text_columns=2)
        overrides += ", --related-key NAME=COL, --related-time NAME=COL"
    terminal.print_stdout("", f"To override a decision: {overrides}.")
    terminal.print_diagnostics(diagnostics)


def _abbreviate_parts(columns: dict[str, dict[str, Any]]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Replaces a long run of one column's parts with equal decisions by one line."""
    for info, run in groupby(columns, columns.get):
        names = list(run)
        if "part_of" in columns[names[0]] and len(names) > _MAX_LISTED_PARTS:
            omitted_count = len(names) - _MAX_LISTED_PARTS + 1
            names = [*names[: _MAX_LISTED_PARTS - 1], f"and {omitted_count:,} more"]
        yield from ((name, info or {}) for name in names)


def _format_join(item: tuple[str, dict[str, Any]]) -> list[str]:
    name, table = item
    parent = f"{table['parent']}." if table["parent"] else ""
    join, share = f"{table['key']} = {parent}{table['parent_key']}", f"{table['match_share']:.1%}"
    features = f"{table['features']:,}" if table["kind"] == "child" else ""
    return [
        name,
        table["kind"],
        join,
        share,
        table["time"] or "none",
        features,
        ", ".join(table["windows"]),
    ]


def _iter_details(column: dict[str, Any]) -> Iterator[str]:
    details = {
        f"{column.get('levels', 0):,} levels": "levels" in column,
        f"in {column.get('unit')}": column.get("unit"),
        "decimal comma": column.get("decimal") == ",",
        "day first": column.get("day_first"),
        "month first": column.get("day_first") is False,
        f"time zone: {column.get('zone')}": column.get("zone"),
        "a possible leak": "suspect" in column,
    }
    yield column["why"].format(format_flag)
    yield from filter(details.get, details)
