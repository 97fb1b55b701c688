"""`x.shape = ...` for an array that has just been made. Any other may have names that staging cannot find."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.stage.calls import call
from lantern.compiler.stage.objects import set_attribute
from lantern.compiler.stage.scopes import Scope
from lantern.compiler.stage.values import Choice, NDArray

_MAKERS = (
    *(np.zeros, np.ones, np.empty, np.full, np.zeros_like, np.ones_like, np.empty_like, np.full_like),
    *(np.arange, np.linspace, np.copy),
)
_CONVERTERS = np.array, np.asarray, np.atleast_2d  # which may give back the array that they are given


def call_noting_novelty(function: Any, /, *arguments: Any, **keywords: Any) -> tuple[Any, bool]:
    """The result, and whether it is known to be a new array object."""
    made, given = call(function, *arguments, **keywords), [*arguments, *keywords.values()]
    if not isinstance(made, NDArray) or any(isinstance(x, Choice) for x in given):
        return made, False
    arrays = [x for x in given if isinstance(x, NDArray)]
    if any(function is each for each in _CONVERTERS):
        is_copy = function is np.array and "copy" not in keywords
        return made, is_copy or all(made.value.rank != x.value.rank for x in arrays)
    return made, any(function is each for each in _MAKERS)


def set_shape(scope: Scope, name: str, is_new: bool, shape: Any) -> None:
    x = scope[name]
    if is_new and _can_take_any_shape(x):
        scope[name] = call(np.reshape, x, shape)
    else:
        set_attribute(x, "shape", shape)


def _can_take_any_shape(x: NDArray) -> bool:
    """NumPy raises if the new shape would need a copy."""
    return (x.value.layout.contiguous and x.has_numpy_layout) or sum(size != 1 for size in x.value.shape) < 2
