"""How `scipy.linalg` checks its operands, and which dtype it answers in."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.numpy.linalg.matrices import heights
from lantern.compiler.library.numpy.operands import dtype_of, operand
from lantern.compiler.library.scipy.limits import in_any_order, refuse_use
from lantern.compiler.stage.rules import declare


@declare()
def lapack_dtype(*operands: Any) -> np.dtype:
    """Narrow integers count as float32."""
    return np.result_type(*(np.promote_types(dtype_of(operand(x)), np.float32) for x in operands))


@declare(compiled=True)
def inexact(x: Any) -> Any:
    x = np.asarray(x)
    return x if x.dtype.kind in "fc" else x.astype(np.float64)


@declare(compiled=True)
def checked(a: Any, check_finite: Any) -> Any:
    a = np.asarray(a)
    if check_finite and not np.all(np.isfinite(a)):
        raise ValueError("array must not contain infs or NaNs")
    return a


@declare(compiled=True)
def unstacked(function: str, a: Any) -> Any:
    a = np.asarray(a)
    if a.ndim > 2:
        refuse_use(f"linalg.{function}", "a stack of matrices", "loop over the matrices")
    return a


@declare(compiled=True)
def matrix(function: str, a: Any, check_finite: Any) -> Any:
    a = checked(unstacked(function, a), check_finite)
    if a.ndim != 2:
        raise ValueError("expected a matrix")
    return a


@declare(compiled=True)
def square(a: Any) -> Any:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(f"expected a square matrix, not an array of shape {a.shape}")
    return a


@declare(compiled=True)
def right_side(function: str, b: Any, rows: int, check_finite: Any) -> Any:
    b = checked(unstacked(function, b), check_finite)
    if b.shape[0] != rows:
        raise ValueError(f"a right-hand side of shape {b.shape} does not fit {rows} equations")
    return b


@declare(compiled=True)
def triangle(a: Any, lower: Any) -> Any:
    above = heights(a.shape[-1])
    return np.where(above <= 0 if lower else above >= 0, a, 0)


@declare(compiled=True)
def delivered(x: Any, dtype: Any) -> Any:
    return in_any_order(np.asarray(x, dtype))
