"""Takes a whole call to the workers that hold its matrices, so that on Spark it is one barrier stage."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from sklearn.base import BaseEstimator

from lantern.algorithms.parts import by_rows, is_split

F = TypeVar("F", bound=Callable[..., Any])
# A pickle would find the decorated function by its name, so the undecorated one travels as its key here.
_UNDECORATED: dict[str, Callable[..., Any]] = {}


def on_workers(function: F) -> F:
    """Each worker runs all of it, on matrices of which it has a part."""
    key = _registered(function)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not (matrices := [x for x in (*args, *kwargs.values()) if is_split(x)]):
            return function(*args, **kwargs)
        attributes = vars(args[0]) if args and isinstance(args[0], BaseEstimator) else {}
        # The rows of an earlier fit may lie on other workers, or on a session that has been stopped.
        set_aside = {name: attributes.pop(name) for name, x in list(attributes.items()) if is_split(x)}
        try:
            return max(matrices, key=lambda x: x.numWorkers)._holders.run(_call, key, *args, **kwargs)
        finally:
            attributes.update(set_aside | attributes)

    return cast(F, call)


def row_by_row(method: F) -> F:
    """For a method whose result has a row for each row of `X`, from that row alone. A worker gives it its own rows."""
    key = _registered(method)

    @functools.wraps(method)
    def call(self: Any, X: Any) -> Any:
        return X._holders.run(_call_by_rows, key, without_rows(self), X) if is_split(X) else method(self, X)

    return cast(F, call)


def without_rows(estimator: Any) -> Any:
    """A copy that lacks the attributes which lie on workers, such as `labels_`."""
    bare = copy.copy(estimator)
    bare.__dict__ = {name: x for name, x in vars(estimator).items() if not is_split(x)}
    return bare


def _registered(function: Callable[..., Any]) -> str:
    _UNDECORATED[key := f"{function.__module__}.{function.__qualname__}"] = function
    return key


def _call(key: str, /, *args: Any, **kwargs: Any) -> Any:
    return _UNDECORATED[key](*args, **kwargs)


def _call_by_rows(key: str, estimator: Any, x: Any) -> Any:
    return by_rows(functools.partial(_UNDECORATED[key], estimator), x)
