"""What the functions of `np.linalg` share: checking operands, and going through stacks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from lantern.compiler.ir.types import FLOAT, part_dtype
from lantern.compiler.library.numpy.operands import dtype_of, operand
from lantern.compiler.stage.rules import declare

LARGEST_COMPILED = 32  # rows: beyond this LAPACK's blocked code is faster
# A pivot this small beside the matrix may be exactly zero in LAPACK's order of operations, so LAPACK has to decide.
DOUBTFUL_PIVOT = 1e-9


@declare()
def result_dtype(*operands: Any) -> np.dtype:
    dtypes = [dtype_of(operand(x)) for x in operands]
    return np.result_type(*(dtype if dtype.kind in "fc" else FLOAT for dtype in dtypes))


@declare()
def real_dtype(dtype: np.dtype) -> np.dtype:
    return part_dtype(dtype)


@declare(compiled=True)
def widened(a: Any, *others: Any) -> Any:
    """In double precision, and complex if any of them is."""
    return np.asarray(a, np.promote_types(result_dtype(a, *others), np.float64))


@declare()
def named(cls: type, *fields: Any) -> Any:
    return tuple.__new__(cls, fields)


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
    a = widened(a)
    check_matrices(a)
    return a


@declare(compiled=True)
def square_matrices(a: Any) -> Any:
    a = widened(a)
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
def adjoint(a: Any) -> Any:
    return a.conj().mT


@declare(compiled=True)
def symmetric(a: Any) -> Any:
    """The symmetric or Hermitian matrices that the lower triangles stand for."""
    above = heights(a.shape[-1])
    whole = np.where(above <= 0, a, adjoint(a))
    return np.where(above == 0, a.real, whole) if np.iscomplexobj(a) else whole


@declare(compiled=True)
def upper_half(a: Any) -> Any:
    """The upper triangular `u` for which `u + adjoint(u)` is the symmetric `a`."""
    return a * (0.5 + 0.5 * np.sign(heights(a.shape[-1])))
