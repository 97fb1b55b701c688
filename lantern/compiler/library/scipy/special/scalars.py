"""Ufuncs that branch or loop, and so are written for one element."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from lantern.compiler.library.numpy.operands import laid_out_like, operand, promotion_type
from lantern.compiler.library.scipy.limits import refuse_use
from lantern.compiler.stage.outputs import natively
from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def each(function: Any, *operands: Any) -> Any:
    """The function takes an `np.float64` from each operand, so that no division raises."""
    shape = np.broadcast_shapes(*[np.shape(x) for x in operands])
    if not shape:
        return np.float64(function(*[np.float64(x) for x in operands]))
    columns = [np.broadcast_to(np.asarray(x, np.float64), shape).flatten() for x in operands]
    found = np.empty(len(columns[0]))
    for index in range(len(found)):
        found[index] = function(*[column[index] for column in columns])
    return found.reshape(shape)


@declare()
def loop_dtype(ufunc: np.ufunc, *operands: Any) -> np.dtype:
    return natively(ufunc.resolve_dtypes, (*(promotion_type(operand(x)) for x in operands), None))[-1]


def element_of(ufunc: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Declares a compiled function of numbers, and the ufunc that applies it to each element."""

    def define(function: Callable[..., Any]) -> Callable[..., Any]:
        def apply(*operands: Any) -> Any:
            if len(operands) != count:
                refuse_use(name, "that number of arguments", "pass only its operands, and assign the result")
            found = each(function, *operands).astype(loop_dtype(ufunc, *operands))
            return laid_out_like(found, *operands) if np.ndim(found) > 1 else found

        if isinstance(ufunc, np.ufunc):
            count, name = ufunc.nin, f"special.{ufunc.__name__}"
            declare(ufunc, compiled=True, split="arrays", folds=True)(apply)
        return declare(compiled=True)(function)

    return define
