"""Square systems: `solve`, `inv`, determinants and `matrix_power`, by Gaussian elimination with partial pivoting."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from lantern.compiler.library.numpy.linalg.matrices import (
    DOUBTFUL_PIVOT,
    check_square,
    diagonal,
    for_each_matrix,
    from_numpy,
    heights,
    largest_compiled,
    named,
    result_dtype,
    square_matrices,
)
from lantern.compiler.library.slopes import derivative_order, detached, start_from, variation, with_slope
from lantern.compiler.stage.rules import declare

SlogdetResult = type(np.linalg.slogdet(np.eye(0)))

# A determinant's higher derivatives are differences of products of the inverse, which cancel by about this factor.
WORST_CONDITION = 1e4


@declare(compiled=True)
def _eliminate(rows: Any, sign: Any) -> None:
    """Turn `[a | b]` into the pivots on the diagonal and the solution. `sign` stays zero if a pivot is in doubt."""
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
        for k in range(j, width):
            rows[j, k], rows[best, k] = rows[best, k], rows[j, k]
        for i in range(j + 1, n):
            factor = rows[i, j] / pivot
            for k in range(j + 1, width):
                rows[i, k] -= factor * rows[j, k]
    for j in range(n - 1, -1, -1):
        for k in range(n, width):
            rows[j, k] /= rows[j, j]
            for i in range(j):
                rows[i, k] -= rows[i, j] * rows[j, k]
    sign[0] = parity


@declare(compiled=True)
def _eliminated(a: Any, b: Any) -> Any:
    """The solutions, the pivots and the determinants' signs, which are zero where LAPACK has to be asked."""
    n = a.shape[-1]
    rows, signs = np.empty((*a.shape[:-1], n + b.shape[-1])), np.zeros((*a.shape[:-2], 1))
    if n <= largest_compiled():
        rows[..., :n], rows[..., n:] = a, b
        for_each_matrix(_eliminate, rows, signs)
    return rows[..., n:], diagonal(rows), signs[..., 0]


@declare(compiled=True)
def _plain_solution(a: Any, b: Any) -> Any:
    solution, _, signs = _eliminated(a, b)
    return solution.copy() if np.all(signs) else from_numpy(np.linalg.solve, (a, b), solution.shape)


def _inverse_or_nan(a: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        is_singular = np.linalg.slogdet(a).sign[..., None, None] == 0
    return np.where(is_singular, np.nan, np.linalg.inv(np.where(is_singular, np.eye(a.shape[-1]), a)))


@declare(compiled=True)
def plain_inverse(a: Any) -> Any:
    """Of detached matrices, and NaN for singular ones."""
    inverse, _, signs = _eliminated(a, np.eye(a.shape[-1]))
    return inverse.copy() if np.all(signs) else from_numpy(_inverse_or_nan, (a,), a.shape)


@declare(np.linalg.inv, compiled=True, split="arrays")
def inv(a: Any) -> Any:
    dtype, a = result_dtype(a), square_matrices(a)
    found = _plain_solution(detached(a), np.eye(a.shape[-1]))
    inverse = start_from(found)
    for _ in range(derivative_order()):
        inverse = with_slope(found, inverse - found @ variation(a @ inverse))
    return np.asarray(inverse, dtype)


@declare(np.linalg.solve, compiled=True, split="arrays")
def _solve(a: Any, b: Any) -> Any:
    dtype, a, b = result_dtype(a, b), square_matrices(a), np.asarray(b, np.float64)
    if b.ndim == 0:
        raise ValueError("solve: Input operand 1 does not have enough dimensions")
    columns = b[:, None] if b.ndim == 1 else b
    n, count = columns.shape[-2:]
    if n != a.shape[-1]:
        raise ValueError(f"solve: matrices of shape {a.shape} do not fit a right-hand side of shape {b.shape}")
    if columns.ndim > 2:
        a = a + np.zeros((*columns.shape[:-2], 1, 1))
    if derivative_order():
        sides = np.empty((*a.shape[:-1], count + n))
        sides[..., :count], sides[..., count:] = detached(columns), np.eye(n)
        both = _plain_solution(detached(a), sides)
        found, inverse = both[..., :count], both[..., count:]
        x = start_from(found)
        for _ in range(derivative_order()):
            x = with_slope(found, x + inverse @ variation(columns - a @ x))
    else:
        x = _plain_solution(a, columns)
    return np.array(x[..., 0] if b.ndim == 1 else x, dtype)


@declare(compiled=True)
def _plain_log_determinant(a: Any) -> Any:
    _, pivots, signs = _eliminated(a, np.empty((a.shape[-1], 0)))
    if np.all(signs):
        return signs, np.asarray(np.sum(np.log(np.abs(pivots)), -1))
    return from_numpy(np.linalg.slogdet, (a,), signs.shape, signs.shape)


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
    signs, logs = _plain_log_determinant(detached(a))
    if derivative_order():
        logs = with_slope(logs[()], _change_of_log_determinant(a, plain_inverse(detached(a))))
    return named(SlogdetResult, np.array(signs, dtype)[()], np.array(logs, dtype)[()])


def _singular_frames(a: np.ndarray) -> tuple[Any, ...]:
    u, s, vh = np.linalg.svd(a)
    return u, s, vh, np.sign(np.linalg.det(u @ vh))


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
        u, s, vh, sign = from_numpy(_singular_frames, (fixed,), a.shape, len(a), a.shape, ())
        carrier[0] = sign * _determinant_without_division(np.eye(len(a)) * s + u.T @ variation(a) @ vh.T)


@declare(np.linalg.det, compiled=True, split="arrays")
def _det(a: Any) -> Any:
    dtype, a = result_dtype(a), square_matrices(a)
    signs, logs = _plain_log_determinant(detached(a))
    determinants = signs * np.exp(logs)
    if derivative_order():
        carriers = np.zeros((*a.shape[:-2], 1))
        inverses = plain_inverse(detached(a))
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
    power, n = a, n - 1
    while n:
        if n & 1:
            power = power @ a
        n >>= 1
        if n:
            a = a @ a
    return power
