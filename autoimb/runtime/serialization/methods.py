"""Bound methods that can be pickled for a process that has not loaded the model's code."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


def make_picklable(function: Method) -> Method:
    """A decorator that lets cloudpickle send `model.predict` to Spark or Dask workers.

    A plain bound method would reference the embedded package before the model has imported it.
    """
    return cast(Method, _MethodDescriptor(function))


class _MethodDescriptor:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if model is None:
            return self.function
        bound = _BoundMethod(self.function, model)
        vars(bound).update(__name__=self.function.__name__, __doc__=self.function.__doc__)
        return bound


class _BoundMethod(partial[Any]):
    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.args[0], self.func.__name__)
