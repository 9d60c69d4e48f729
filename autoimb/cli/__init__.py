"""The command line. Each command defers its heavy imports, so that `--help` is fast."""

import io
import re
import shlex
import sys
from importlib import import_module
from typing import Any

import click

from autoimb import __version__
from autoimb.cli.flags import format_flag
from autoimb.errors import AutoImbError, InputError
from autoimb.io.source import redact_url

# Modules of this package, in the order of `--help`.
_COMMANDS = "fit inspect label predict evaluate monitor threshold update refit compare report ui"


class _InputClickException(click.ClickException):
    exit_code = 2


class _CommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        # On Windows, redirected output defaults to a code page that lacks most characters.
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                encoding = None if stream.isatty() else "utf-8"
                stream.reconfigure(encoding=encoding, errors="backslashreplace")
        return super().main(*args, **kwargs)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # The report shows the command line, in which a URI may hold a password or a token.
        redacted = (re.sub(r"(?s)://.*", "://...", argument) for argument in args)
        ctx.meta["command"] = shlex.join(["autoimb", *redacted])
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:  # It may quote a mistyped URL.
            raise click.UsageError(redact_url(error.format_message()), error.ctx) from None
        except BrokenPipeError:
            raise
        except InputError as error:
            raise _InputClickException(error.diagnostic.format(format_flag)) from error
        except AutoImbError as error:
            raise click.ClickException(error.diagnostic.format(format_flag)) from error
        except MemoryError as error:
            message = "Out of memory. Raise the limit, or use fewer --jobs, columns or rows."
            raise _InputClickException(message) from error
        except ConnectionError as error:
            raise click.ClickException(f"Stopped: {error}.") from error
        except OSError as error:  # The readers have converted their own errors to InputError.
            message = f"Cannot write {error.filename or 'the output'}: {error.strerror}."
            raise _InputClickException(message) from error


@click.group(
    cls=_CommandGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="autoimb")
def main() -> None:
    """AutoML for tables in which the cases that matter are rare.

    Start with: autoimb fit data.csv --target y
    """


for name in _COMMANDS.split():
    main.add_command(import_module(f"autoimb.cli.{name}").command)
