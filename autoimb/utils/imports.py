"""Faster imports of large libraries."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def suppress_gc() -> Iterator[None]:
    """Pauses garbage collection, which would rescan the long-lived objects that imports create."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
