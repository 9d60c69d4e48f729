"""Progress and results in a notebook's cell."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape

import pandas as pd

from autoimb.reporting.html import load_template
from autoimb.results import Summary
from autoimb.runtime.display import render_html
from autoimb.runtime.model import Model

_REFRESH_SECONDS = 0.5
_MAX_DISPLAYED_TRIALS = 5


@contextmanager
def open_progress_bar() -> Iterator[Callable[[str, float], None]]:
    """A no-op outside a kernel. The bar is cleared on exit, so that repeated fits add no output."""
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    if not getattr(shell, "kernel", None):
        yield lambda text, share: None
        return
    from IPython.display import display

    handle, last_refresh = display({"text/plain": "Starting"}, raw=True, display_id=True), 0.0

    def show_progress(text: str, share: float) -> None:
        nonlocal last_refresh
        if time.monotonic() > last_refresh + _REFRESH_SECONDS:
            last_refresh = time.monotonic()
            bar = f'<progress value="{min(share, 1):.3f}"></progress> {escape(text)}'
            handle.update({"text/plain": text, "text/html": bar}, raw=True)

    try:
        yield show_progress
    finally:
        handle.update({"text/plain": ""}, raw=True)


def render_results(summary: Summary, leaderboard: pd.DataFrame, model: Model) -> str:
    best = leaderboard[leaderboard["state"] == "complete"][:_MAX_DISPLAYED_TRIALS]
    trials, model_html = best.to_dict("records"), render_html(model.card, model.schema)
    return load_template("notebook.html").render(run=summary, trials=trials, model=model_html)
