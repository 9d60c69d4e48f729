"""Results go to stdout, progress and diagnostics to stderr. Redirected output is plain text."""

import json
import shlex
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import click
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Table

from autoimb.cli.flags import format_flag
from autoimb.diagnostics import Diagnostic

_REDIRECTED_WIDTH = 200  # Wide enough that tables in a log are not wrapped.
# The intervals between progress updates. In a log each update is a new line, so they are rarer.
_TERMINAL_REFRESH_SECONDS, _LOG_REFRESH_SECONDS = 0.15, 10


def _make_console(stderr: bool) -> Console:
    # Markup is disabled, because a column may be named [red].
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _REDIRECTED_WIDTH
    return console


stdout_console, stderr_console = _make_console(stderr=False), _make_console(stderr=True)


def print_stdout(*lines: str, style: str | None = None) -> None:
    for line in lines:
        stdout_console.print(line, style=style, soft_wrap=not stdout_console.is_terminal)


def print_stderr(*lines: str, style: str | None = None) -> None:
    for line in lines:
        stderr_console.print(line, style=style, soft_wrap=not stderr_console.is_terminal)


def print_diagnostics(diagnostics: Iterable[Diagnostic]) -> None:
    print_stderr(*(f"Note: {d.format(format_flag)}" for d in diagnostics), style="yellow")


def print_commands(commands: Iterable[Iterable[object]]) -> None:
    """Each is a list of autoimb's arguments."""
    print_stdout("Next:")
    for arguments in commands:
        line = f"  autoimb {shlex.join(map(str, arguments))}"
        stdout_console.print(line, style="cyan", soft_wrap=True)


def print_json(value: object) -> None:
    """A diagnostic in `value` becomes its redacted text, since JSON output is often stored."""
    click.echo(json.dumps(value, indent=2, default=lambda d: d.format(format_flag, redact=True)))


def print_table(
    title: str, header: list[str], rows: Iterable[list[str]], text_columns: int = 1
) -> None:
    """The first `text_columns` columns are left-aligned, and the others right-aligned."""
    borders = box.SIMPLE_HEAD if stdout_console.is_terminal else None
    table = Table(box=borders, pad_edge=False, show_edge=False)
    for index, name in enumerate(map(_escape_unprintable, header)):
        table.add_column(name, justify="left" if index < text_columns else "right")
    for row in rows:
        table.add_row(*map(_escape_unprintable, row))
    print_stdout("", title, style="bold")
    stdout_console.print(table)


def _escape_unprintable(text: str) -> str:
    return text if text.isprintable() else repr(text)


@contextmanager
def open_progress_bar() -> Iterator[Callable[..., None]]:
    """Yields `show_progress`, which draws a bar on a terminal, or else prints periodic lines."""
    bar = Progress(
        BarColumn(bar_width=24),
        TextColumn("{task.description}", markup=False),
        console=stderr_console,
        transient=True,
        auto_refresh=False,  # It would start a thread.
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task_id, last_refresh_time = bar.add_task("", total=None), time.monotonic()
    interval = _TERMINAL_REFRESH_SECONDS if stderr_console.is_terminal else _LOG_REFRESH_SECONDS

    def show_progress(text: str, fraction: float | None = None) -> None:
        nonlocal last_refresh_time
        if time.monotonic() < last_refresh_time + interval:
            return
        last_refresh_time, total = time.monotonic(), None if fraction is None else 1
        if stderr_console.is_terminal:
            bar.start()
            bar.update(task_id, description=text, completed=fraction, total=total, refresh=True)
        else:
            print_stderr(text)

    try:
        yield show_progress
    finally:
        if bar.live.is_started:
            bar.stop()
