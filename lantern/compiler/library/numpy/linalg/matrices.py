"""What the functions of `np.linalg` share: checking operands, going through stacks, and handing work to LAPACK."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from lantern.compiler.boundary.actions import only_result
from lantern.compiler.ir.types import FLOAT
from lantern.compiler.library.numpy.creation import zeros
from lantern.compiler.library.numpy.operands import dtype_of, operand
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.decisions import current_decisions
from lantern.compiler.stage.outputs import fill_from_python
from lantern.compiler.stage.rules import declare

LARGEST_COMPILED = 32  # rows: beyond this LAPACK's blocked code repays the call through Python
# A pivot this small beside the matrix may be exactly zero in LAPACK's order of operations, so LAPACK has to decide.
DOUBTFUL_PIVOT = 1e-9


@declare()
def result_dtype(*operands: Any) -> np.dtype:
    return np.dtype(np.float32) if all(dtype_of(operand(x)) == np.float32 for x in operands) else FLOAT


@declare()
def named(cls: type, *fields: Any) -> Any:
    return tuple.__new__(cls, fields)


@declare()
def largest_compiled() -> int:
    """An exported program has no LAPACK to turn to."""
    return LARGEST_COMPILED if current_decisions().free_inputs is None else sys.maxsize


@declare()
def from_numpy(function: Callable[..., Any], arrays: tuple[Any, ...], *shapes: Any, **options: Any) -> Any:
    """The float64 arrays of these shapes that a function returns at run time. They have no derivative."""
    configured = partial(function, **{name: static(value, f"`{name}`") for name, value in options.items()})
    outputs = tuple(zeros(shape, FLOAT) for shape in shapes)
    failures = (np.linalg.LinAlgError,)
    if len(outputs) == 1:
        fill_from_python(function.__name__, partial(only_result, configured), arrays, outputs, raises=failures)
        return outputs[0]
    fill_from_python(function.__name__, configured, arrays, outputs, raises=failures)
    return outputs


@declare(compiled=True)
def check_matrices(a: Any) -> None:
    if a.ndim < 2:
        raise LinAlgError(f"{a.ndim}-dimensional array given. Array must be at least two-dimensional")


@declare(compiled=True)
def check_square(a: Any) -> None:
    check_matrices(a)
    if a.shape[-1] != a.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")


@declare(compiled=True)
def matrices(a: Any) -> Any:
    a = np.asarray(a, np.float64)
    check_matrices(a)
    return a


@declare(compiled=True)
def square_matrices(a: Any) -> Any:
    a = np.asarray(a, np.float64)
    check_square(a)
    return a


@declare(compiled=True)
def for_each_matrix(visit: Callable[..., None], stack: Any, *others: Any) -> None:
    """The other arrays have the same leading axes as the stack."""
    if stack.ndim == 2:
        visit(stack, *others)
    else:
        for index in range(len(stack)):
            for_each_matrix(visit, stack[index], *_parts_at(index, others))


@declare(compiled=True)
def _parts_at(index: int, arrays: Any) -> Any:
    return (arrays[0][index], *_parts_at(index, arrays[1:])) if arrays else ()


@declare(compiled=True)
def diagonal(a: Any) -> Any:
    return np.diagonal(a, 0, -2, -1)


@declare(compiled=True)
def heights(n: int) -> Any:
    """For each element of a square matrix, how far it is above the diagonal."""
    return np.arange(n) - np.arange(n)[:, None]


@declare(compiled=True)
def symmetric(a: Any) -> Any:
    """The symmetric matrices that the lower triangles stand for."""
    return np.where(heights(a.shape[-1]) <= 0, a, a.mT)


@declare(compiled=True)
def upper_half(a: Any) -> Any:
    """The upper triangular `u` for which `u + u.mT` is the symmetric `a`."""
    return a * (0.5 + 0.5 * np.sign(heights(a.shape[-1])))
