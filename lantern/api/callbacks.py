"""`pure_callback`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from lantern import patterns, trees

T = TypeVar("T")


def pure_callback(f: Callable[..., Any], like: T, /, *args: Any) -> T:
    """Call `f(*args)` as plain Python from compiled code, for a function that Lantern cannot compile.

    The result must have the structure, dtypes and shapes of `like`, which is an example value. `f` must have no
    effects, and depend only on its arguments. A derivative through it needs `custom_jvp` or `custom_vjp`, and `export`
    refuses it.
    """
    return _conformed(f(*args), like, "the result")


def leaves_from(f: Callable[..., Any], like: Any, *args: Any) -> list[Any]:
    """For compiled code: the numbers and arrays of the result, in order."""
    return _leaves(pure_callback(f, like, *args))


def _leaves(x: Any) -> list[Any]:
    if (parts := trees.parts_of(x)) is None:
        return [] if x is None else [x]
    return [leaf for part in parts.values() for leaf in _leaves(part)]


def _conformed(x: Any, like: Any, name: str) -> Any:
    parts, wanted = trees.parts_of(x), trees.parts_of(like)
    if (patterns.is_sparse(x) or patterns.is_sparse(like)) and not patterns.are_alike(x, like):
        raise ValueError(
            f"in `pure_callback`, {name} and `like` must be sparse matrices of one format, shape and pattern; return"
            " a dense array, or the arrays of the matrix"
        )
    if wanted is not None and parts is not None and parts.keys() == wanted.keys():
        return trees.rebuilt(like, {key: _conformed(parts[key], wanted[key], f"{name}[{key!r}]") for key in wanted})
    if (found := _described(x)) != (expected := _described(like)):
        raise ValueError(f"in `pure_callback`, {name} is {found}, but `like` has {expected}")
    if like is None:
        return None
    return np.array(x, order="C") if isinstance(like, np.ndarray) else type(like)(x)


def _described(x: Any) -> str:
    if (parts := trees.parts_of(x)) is not None:
        return f"a structure with the parts {list(parts)}"
    return "None" if x is None else f"{np.asarray(x).dtype} of shape {np.shape(x)}"
