"""Formatting numbers for display."""

import numpy as np


def format_number(value: float, digits: int = 4) -> str:
    """Rounds to `digits` significant digits, but keeps the whole integer part."""
    if abs(value) >= 10 ** (digits - 1):
        return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.0f}"  # A year has no comma.
    return np.format_float_positional(value, digits, fractional=False, trim="-")
