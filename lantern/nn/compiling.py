"""What layers are written with. All of `lantern.nn` is Python that Lantern compiles, inline in the user's program."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from lantern import trees
from lantern.api.compiled import Compiled
from lantern.compiler.library.numpy.operands import unsupported
from lantern.compiler.library.transforms.parameters import STAGED
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import python_type

F = TypeVar("F", bound=Callable[..., Any])


def entry_point(function: F, name: str | None = None, summary: str | None = None) -> F:
    """For a function or method that users call: outside compiled code, it compiles itself.

    One of a family that a factory makes is given its `name` and `summary`.
    """
    if name:
        function.__name__, function.__qualname__, function.__doc__ = name, name, summary
    outside = Compiled(function)
    declare(outside, compiled=True)(function)
    return cast(F, outside)


@declare(split="none")
def is_certain(condition: Any) -> bool:
    """Whether it is known at compile time to hold."""
    return condition is True


@declare()
def stored_values(x: Any) -> Any:
    """Those of a sparse matrix. Anything else stands for itself."""
    return (STAGED.parts_of(x) or {})["data"] if trees.pattern_names(python_type(x)) else x


def require_dtype(layer: str, x: Any, dtype: np.dtype) -> None:
    """NumPy would promote in silence, and the whole model would then run in float64."""
    if not isinstance(x, np.ndarray):
        raise TypeError(f"{layer} takes an array, not {type(x).__name__}")
    if x.dtype != dtype:
        remedy = f"convert it with `.astype(np.{dtype})`"
        if x.dtype.kind == "f":
            remedy += f", or make the layer with `dtype=np.{x.dtype}`"
        unsupported(f"{layer} has {dtype} weights, but its input is {x.dtype}", remedy)


def require_floats(layer: str, x: Any) -> None:
    if np.asarray(x).dtype.kind != "f":
        unsupported(
            f"{layer} needs floats, but its input is {np.asarray(x).dtype}", "convert it with `.astype(np.float32)`"
        )
