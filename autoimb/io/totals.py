"""Detection of a totals row at the end of a table."""

from typing import Any

import numpy as np

from autoimb.runtime.arrays import Array

_TOTAL_RTOL = 1e-5  # Allows for a rounded total.


def is_close_to_total(total: Any, sum_: Any) -> Any:
    return np.isclose(total, sum_, _TOTAL_RTOL, 0)


def is_column_total(total: float, values: Array, max_chance_terms: int) -> bool:
    """Whether `total` is the sum of the finite `values`.

    A sum of at most `max_chance_terms` nonzero values may match by chance, and does not count.
    """
    terms = np.nan_to_num(values, posinf=0, neginf=0)
    has_enough_terms = np.count_nonzero(terms) > max_chance_terms
    return bool(has_enough_terms and is_close_to_total(total, terms.sum()))
