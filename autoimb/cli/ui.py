"""`autoimb ui`: serve MLflow's UI locally."""

import os
import socket
import subprocess
import sys

import click

from autoimb.cli import flags
from autoimb.errors import InputError


@click.command("ui", short_help="Open MLflow's UI on the runs.")
@flags.tracking_uri_option
@flags.make_option("--port", "N", "Default: 5000.", click.IntRange(1, 65535), default=5000)
def command(tracking_uri: str | None, port: int) -> None:
    """Serve MLflow's UI for the configured store, on localhost only.

    Example: autoimb ui --port 5001
    """
    from autoimb.tracking.settings import NO_TELEMETRY_ENVIRONMENT, resolve_settings

    settings = resolve_settings(tracking_uri)
    if settings.uri.startswith(("http:", "https:", "databricks")):
        click.echo(f"The runs are on a server, which has its own UI: {settings.redacted_uri}")
        return
    if (path := settings.sqlite_path) and not path.exists():
        message = t"There are no runs yet: {path} does not exist."
        raise InputError("store_not_found", message, "Run autoimb fit.")
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        hint = "Choose another with --port."
        raise InputError("port_in_use", t"Port {port} is in use.", hint) from error
    click.echo(f"Open http://127.0.0.1:{port} in a moment. Ctrl-C stops the server.", err=True)
    environment = os.environ | NO_TELEMETRY_ENVIRONMENT
    # The URI may hold a password, and any user can read a command line.
    environment["MLFLOW_BACKEND_STORE_URI"] = settings.uri
    environment["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    arguments = [sys.executable, "-m", "mlflow", "server"]
    arguments += ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    if sys.platform == "win32":  # On Windows, `exec` returns to the prompt while the server runs.
        raise SystemExit(subprocess.call(arguments, env=environment))
    os.execve(sys.executable, arguments, environment)
