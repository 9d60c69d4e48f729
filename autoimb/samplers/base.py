"""The base class of samplers that support missing values and categorical columns."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from autoimb.diagnostics import format_names
from autoimb.errors import InputError
from autoimb.runtime.arrays import Array


class ResampleResult(NamedTuple):
    sample_indices: Array  # For each row, the input row that it is or was generated from.
    numbers: Array  # The numeric columns.
    level_indices: Array  # For each categorical cell, the input row whose level it copies.
    y: Array

    @classmethod
    def from_indices(cls, numbers: Array, codes: Array, y: Array, rows: Array) -> Self:
        """Selects `rows` of the input, unchanged."""
        level_indices = np.broadcast_to(rows[:, None], (len(rows), codes.shape[1]))
        return cls(rows, numbers[rows], level_indices, y[rows])

    @classmethod
    def concatenate_parts(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class MixedTypeSampler(BaseEstimator):
    """After `fit_resample`, `sample_indices_` and `level_indices_` are as in `ResampleResult`."""

    categorical: Sequence[Any]

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Returns X and y in their input types: the retained rows, then the synthetic ones."""
        is_float_array = isinstance(X, np.ndarray) and X.dtype.kind == "f"
        X_new, y_new = (self._resample_array if is_float_array else self._resample_frame)(X, y)
        return X_new, pd.Series(y_new, name=y.name) if isinstance(y, pd.Series) else y_new

    def _resample_rows(self, numbers: Array, codes: Array, y: Array) -> ResampleResult:
        """`numbers` holds the numeric columns, and `codes` the categorical ones as integers."""
        raise NotImplementedError

    def _run_resampling(self, numbers: Array, codes: Array, y: Any) -> ResampleResult:
        if np.isinf(numbers).any():
            hint = "Replace them with a number or NaN."
            raise InputError("infinite_values", "X contains infinite values.", hint)
        result = self._resample_rows(numbers, codes, np.asarray(y))
        self.sample_indices_, self.level_indices_ = result.sample_indices, result.level_indices
        return result

    def _resample_array(self, X: Array, y: Any) -> tuple[Array, Array]:
        is_category = self._mark_categorical(pd.RangeIndex(X.shape[1]), np.zeros(X.shape[1], bool))
        levels = X[:, is_category]
        result = self._run_resampling(X[:, ~is_category], _encode_levels(levels.T, len(X)), y)
        X_new = np.empty((len(result.y), X.shape[1]), X.dtype)
        X_new[:, ~is_category] = result.numbers
        X_new[:, is_category] = np.take_along_axis(levels, result.level_indices, axis=0)
        return X_new, result.y

    def _resample_frame(self, X: Any, y: Any) -> tuple[Any, Array]:
        frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, copy=False).infer_objects()
        is_non_numeric = np.array([dtype.kind not in "fiu" for dtype in frame.dtypes], bool)
        is_category = self._mark_categorical(frame.columns, is_non_numeric)
        numbers = frame.iloc[:, ~is_category].to_numpy(float, na_value=np.nan)
        levels = [frame.iloc[:, index] for index in np.flatnonzero(is_category)]
        result = self._run_resampling(numbers, _encode_levels(levels, len(frame)), y)
        columns = dict(zip(np.flatnonzero(~is_category), result.numbers.T, strict=True))
        for index, rows in zip(np.flatnonzero(is_category), result.level_indices.T, strict=True):
            columns[index] = frame.iloc[rows, index].reset_index(drop=True)
        table = pd.DataFrame(dict(sorted(columns.items())), copy=False)
        table.columns = frame.columns
        return table if isinstance(X, pd.DataFrame) else table.to_numpy(), result.y

    def _mark_categorical(self, names: pd.Index, is_category: Array) -> Array:
        for column in self.categorical:
            if column in names:
                is_category[names == column] = True
            elif isinstance(column, int) and 0 <= column < len(names):
                is_category[column] = True
            else:
                message = t"`categorical` contains {column!r}, not one of {format_names(names)}."
                raise InputError("unknown_column", message, column=str(column))
        return is_category


def _encode_levels(columns: Any, n_rows: int) -> Array:
    """Integer codes for each column, with -1 for a missing value."""
    codes = [pd.factorize(column)[0] for column in columns]
    return np.array(codes, np.int32).reshape(len(codes), n_rows).T.copy()
