"""Which floating-point errors `np.errstate` says to raise, and how NumPy is made to raise them."""

from __future__ import annotations

import contextvars
import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lantern.compiler.boundary.actions import with_keywords


def _numpys_variable() -> contextvars.ContextVar[Any]:
    """NumPy keeps its modes in a context variable, which is far quicker to read at every call than `np.geterr`."""
    context = contextvars.Context()
    context.run(np.seterr, all="raise")
    (variable,) = context
    return variable


@functools.lru_cache(maxsize=64)
def _set_to_raise(modes: object) -> tuple[str, ...]:
    """NumPy replaces the object that holds the modes, and never changes it."""
    return tuple(error for error, mode in np.geterr().items() if mode == "raise")


def errors_that_raise(unused: None) -> tuple[str, ...]:
    """A step of a plan calls this, and hands it its source."""
    return _set_to_raise(_VARIABLE.get())


def current_modes(unused: None) -> tuple[Any, ...]:
    return tuple(np.geterr().values())


def only_raising(errors: tuple[str, ...]) -> np.errstate:
    modes: dict[str, Any] = dict.fromkeys(errors, "raise")
    return np.errstate(all="ignore", **modes)


def repeat(function: Callable[..., Any], names: tuple[str, ...], errors: tuple[str, ...], *operands: Any) -> None:
    """Has NumPy make a call that compiled code has made, on copies, only to raise what it would raise."""
    with only_raising(errors):
        with_keywords(function, names, *copy.deepcopy(operands))


def convert(dtype: np.dtype, value: Any) -> None:
    np.empty(np.shape(value), dtype)[...] = value


_VARIABLE = _numpys_variable()
