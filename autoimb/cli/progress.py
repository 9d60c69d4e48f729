"""A fit's progress on the terminal, and its interruption by a signal."""

import os
import signal

from autoimb.cli import terminal
from autoimb.commands.progress import ProgressReporter
from autoimb.diagnostics import Diagnostic
from autoimb.reporting import messages
from autoimb.results import RunSetup


class TerminalReporter(ProgressReporter):
    stop_requested = False

    def on_start(self, setup: RunSetup, diagnostics: list[Diagnostic]) -> None:
        super().on_start(setup, diagnostics)
        terminal.print_stderr(*messages.describe_setup(setup))
        terminal.print_diagnostics(diagnostics)
        for stop_signal in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop_signal, self._on_signal)

    def is_interrupted(self) -> bool:
        return self.stop_requested

    def _on_signal(self, signal_number: int, frame: object) -> None:
        # `os.write` is reentrant, and the signal may arrive in the middle of a print.
        if self.stop_requested:
            if terminal.stderr_console.is_terminal:
                os.write(2, b"\x1b[?25h\n")  # Restores the cursor.
            os._exit(128 + signal_number)  # The shell's exit status for a signal.
        self.stop_requested = True
        os.write(2, b"\nStopping to export the best model so far. Interrupt again to quit.\n")
