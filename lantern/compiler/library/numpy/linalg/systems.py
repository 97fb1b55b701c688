"""Square systems: `solve`, `inv`, determinants and `matrix_power`, by Gaussian elimination with partial pivoting."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from lantern.compiler.library.numpy.linalg.lapack import by_factors, by_triangle, has_lapack, lapack, require_success
from lantern.compiler.library.numpy.linalg.matrices import (
    DOUBTFUL_PIVOT,
    LARGEST_COMPILED,
    adjoint,
    check_square,
    diagonal,
    for_each_matrix,
    heights,
    named,
    real_dtype,
    result_dtype,
    square_matrices,
    widened,
)
from lantern.compiler.library.slopes import derivative_order, detached, start_from, variation, with_slope
from lantern.compiler.stage.rules import declare

SlogdetResult = type(np.linalg.slogdet(np.eye(0)))

# A determinant's higher derivatives are differences of products of the inverse, which cancel by about this factor.
WORST_CONDITION = 1e4
_LARGEST_INVERTED = 4  # rows


@declare(compiled=True)
def _eliminate(rows: Any, swaps: Any, sign: Any) -> None:
    """Turn `[a | b]` into the factors and the solution. `sign` stays zero if a pivot is in doubt."""
    n, width = rows.shape
    least, parity = DOUBTFUL_PIVOT * np.max(np.abs(rows[:, :n]), initial=0.0), 1.0
    for j in range(n):
        best = j
        for i in range(j + 1, n):
            if abs(rows[i, j]) > abs(rows[best, j]):
                best = i
        pivot = rows[best, j]
        if not abs(pivot) > least:
            return
        if (best != j) != (pivot < 0):
            parity = -parity
        swaps[j] = best
        for k in range(width):
            rows[j, k], rows[best, k] = rows[best, k], rows[j, k]
        for i in range(j + 1, n):
            rows[i, j] = factor = rows[i, j] / pivot
            for k in range(j + 1, width):
                rows[i, k] -= factor * rows[j, k]
    for j in range(n - 1, -1, -1):
        for k in range(n, width):
            rows[j, k] /= rows[j, j]
            for i in range(j):
                rows[i, k] -= rows[i, j] * rows[j, k]
    sign[0] = parity


@declare(compiled=True)
def _factored(a: Any, b: Any, must_be_regular: bool) -> Any:
    """Of detached matrices: the solutions, the factors, the exchanges, and the determinants' signs and logarithms."""
    stack, n = a.shape[:-2], a.shape[-1]
    if not np.iscomplexobj(a) and n <= LARGEST_COMPILED:
        rows, swaps, signs = np.empty((*stack, n, n + b.shape[-1])), np.empty((*stack, n)), np.zeros((*stack, 1))
        rows[..., :n], rows[..., n:] = a, b
        for_each_matrix(_eliminate, rows, swaps, signs)
        if np.all(signs):
            logs = np.asarray(np.sum(np.log(np.abs(diagonal(rows))), -1))
            return rows[..., n:].copy(), rows[..., :n].copy(), swaps, signs[..., 0].copy(), logs
    found = lapack("gesv", a, np.broadcast_to(b, (*stack, n, b.shape[-1])))
    if must_be_regular:
        require_success(found[-1], "Singular matrix")
    return found[:-1]


@declare(compiled=True)
def plain_inverse(a: Any) -> Any:
    """Of detached matrices, and NaN for singular ones."""
    return _factored(a, np.eye(a.shape[-1]), False)[0]


@declare()
def _is_tiny(n: Any) -> bool:
    return isinstance(n, int) and n <= _LARGEST_INVERTED


@declare(compiled=True)
def _prefers_inverse(a: Any) -> bool:
    """To substituting in a derivative. A product is inline if it is tiny, and on a GPU it is what threads can share."""
    return _is_tiny(a.shape[-1]) or not has_lapack()


@declare(compiled=True)
def division_by(triangle: Any, upper: bool) -> Any:
    """The function `b -> solve(triangle, b)`, for a constant triangular matrix."""
    if _prefers_inverse(triangle):
        inverse = plain_inverse(triangle)
        return lambda b: inverse @ b
    return lambda b: by_triangle(triangle, b, upper)


@declare(np.linalg.inv, compiled=True, split="arrays")
def inv(a: Any) -> Any:
    dtype, a = result_dtype(a), square_matrices(a)
    found = _factored(detached(a), np.eye(a.shape[-1]), True)[0]
    inverse = start_from(found)
    for _ in range(derivative_order()):
        inverse = with_slope(found, inverse - found @ variation(a @ inverse))
    return np.asarray(inverse, dtype)


@declare(compiled=True)
def _solution_and_division(a: Any, b: Any) -> Any:
    n, count = b.shape[-2:]
    if derivative_order() and _prefers_inverse(a):
        sides = np.empty((*a.shape[:-1], count + n), a.dtype)
        sides[..., :count], sides[..., count:] = b, np.eye(n)
        both = _factored(a, sides, True)[0]
        return both[..., :count], lambda b: both[..., count:] @ b
    found, factors, swaps, _, _ = _factored(a, b, True)
    return found, lambda b: by_factors(factors, swaps, b)


@declare(np.linalg.solve, compiled=True, split="arrays")
def _solve(a: Any, b: Any) -> Any:
    dtype, a, b = result_dtype(a, b), square_matrices(widened(a, b)), widened(b, a)
    if b.ndim == 0:
        raise ValueError("solve: Input operand 1 does not have enough dimensions")
    columns = b[:, None] if b.ndim == 1 else b
    if columns.shape[-2] != a.shape[-1]:
        raise ValueError(f"solve: matrices of shape {a.shape} do not fit a right-hand side of shape {b.shape}")
    if columns.ndim > 2:
        a = a + np.zeros((*columns.shape[:-2], 1, 1))
    found, divided = _solution_and_division(detached(a), detached(columns))
    x = start_from(found)
    for _ in range(derivative_order()):
        x = with_slope(found, x + divided(variation(columns - a @ x)))
    return np.array(x[..., 0] if b.ndim == 1 else x, dtype)


@declare(compiled=True)
def _plain_log_determinant(a: Any, with_inverse: Any) -> Any:
    """The inverse has no columns unless it is wanted, and is NaN for a singular matrix."""
    n = a.shape[-1]
    inverse, _, _, signs, logs = _factored(detached(a), np.eye(n) if with_inverse else np.empty((n, 0)), False)
    return signs, logs, inverse


@declare(compiled=True)
def _change_of_log_determinant(a: Any, inverse: Any) -> Any:
    """The series for `log det (1 + inverse @ change)`, as far as derivatives can see."""
    term = change = variation(a)
    total = np.sum(inverse.mT * term, (-2, -1))
    for power in range(2, derivative_order() + 1):
        term = -term @ inverse @ change
        total = total + np.sum(inverse.mT * term, (-2, -1)) / power
    return variation(total)


@declare(np.linalg.slogdet, compiled=True, split="arrays")
def _slogdet(a: Any) -> Any:
    dtype, a = result_dtype(a), square_matrices(a)
    signs, logs, inverses = _plain_log_determinant(a, derivative_order())
    if derivative_order():
        change = _change_of_log_determinant(a, inverses)
        logs = with_slope(logs[()], change.real)
        if np.iscomplexobj(a):
            signs = with_slope(signs[()], signs * np.exp(1j * change.imag))
    return named(SlogdetResult, np.array(signs, dtype)[()], np.array(logs, real_dtype(dtype))[()])


@declare(compiled=True)
def _determinant_without_division(a: Any) -> Any:
    """Bird's algorithm. It cancels badly in general, but not on a diagonal matrix with no negative element."""
    n, x = len(a), a.copy()
    if derivative_order() == 1:  # the other elements only count in pairs
        return np.prod(diagonal(a))
    above = heights(n) > 0
    for _ in range(n - 1):
        x = (np.eye(n) * np.sum(above * diagonal(x), 1) - above * x) @ a
    return x[0, 0]


@declare(compiled=True)
def _carry_determinant(a: Any, inverse: Any, determinant: Any, carrier: Any) -> None:
    fixed = detached(a)
    condition = np.max(np.abs(fixed), initial=0.0) * np.max(np.abs(inverse), initial=0.0)
    is_regular = determinant[0] != 0 and condition < (np.inf if derivative_order() == 1 else WORST_CONDITION)
    if is_regular or not np.all(np.isfinite(fixed)):
        carrier[0] = determinant[0] * np.exp(_change_of_log_determinant(a, inverse))
    else:
        s, u, vh, info = lapack("gesdd", fixed, vectors=True, full=True)
        require_success(info, "SVD did not converge")
        sign = lapack("getrf", u @ vh)[2]
        carrier[0] = sign * _determinant_without_division(np.eye(len(a)) * s + adjoint(u) @ variation(a) @ adjoint(vh))


@declare(np.linalg.det, compiled=True, split="arrays")
def _det(a: Any) -> Any:
    dtype, a = result_dtype(a), square_matrices(a)
    signs, logs, inverses = _plain_log_determinant(a, derivative_order())
    determinants = signs * np.exp(logs)
    if derivative_order():
        carriers = np.zeros((*a.shape[:-2], 1), a.dtype)
        for_each_matrix(_carry_determinant, a, inverses, np.asarray(determinants)[..., None], carriers)
        determinants = with_slope(determinants, carriers[..., 0])
    return determinants.astype(dtype)


@declare(np.linalg.matrix_power, compiled=True, split="arrays")
def _matrix_power(a: Any, n: Any) -> Any:
    a = np.asarray(a)
    check_square(a)
    n = operator.index(n)
    if n == 0:
        return np.zeros_like(a) + np.eye(a.shape[-1], dtype=a.dtype)
    return _positive_power(a, n) if n > 0 else _positive_power(inv(a), -n)


@declare(compiled=True)
def _positive_power(a: Any, n: int) -> Any:
    """The first power is `a` itself, as in NumPy."""
    return times_power(a, a, n - 1)


@declare(compiled=True)
def times_power(product: Any, a: Any, n: int) -> Any:
    """`product` times `a` to the power `n`, by repeated squaring."""
    while n:
        if n & 1:
            product = product @ a
        n >>= 1
        if n:
            a = a @ a
    return product
