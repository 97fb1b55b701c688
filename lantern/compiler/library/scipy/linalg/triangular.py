"""Triangular systems, and Cholesky's factorisation."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from scipy import linalg

from lantern.compiler.library.numpy.linalg.matrices import heights, widened
from lantern.compiler.library.numpy.operands import setting
from lantern.compiler.library.scipy.linalg.operands import (
    checked,
    delivered,
    lapack_dtype,
    matrix,
    right_side,
    square,
    triangle,
    unstacked,
)
from lantern.compiler.library.slopes import derivative_order, detached, start_from, variation, with_slope
from lantern.compiler.stage.real_only import admit_complex
from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def _substituted(a: Any, b: Any, lower: bool) -> Any:
    n, x = len(a), np.array(b, np.float64)
    for step in range(n):
        i = step if lower else n - 1 - step
        known = slice(0, i) if lower else slice(i + 1, n)
        x[i] = (x[i] - a[i, known] @ x[known]) / a[i, i]
    return x


@declare(compiled=True)
def substitute(a: Any, b: Any, lower: bool) -> Any:
    """Solves with one triangle of `a`. Differentiating the loop with respect to `a` would save `x` at each row."""
    a = np.asarray(a, np.float64)
    fixed = detached(a)
    found = _substituted(fixed, detached(b), lower)
    x = start_from(found)
    for _ in range(derivative_order()):
        x = with_slope(found, x + _substituted(fixed, variation(b - triangle(a, lower) @ x), lower))
    return x


@declare(compiled=True)
def with_unit_diagonal(a: Any) -> Any:
    return np.where(heights(len(a)) == 0, 1, a)


@declare(linalg.solve_triangular, compiled=True, split="arrays")
def _solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: Any = False,
    unit_diagonal: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
) -> Any:
    a = square(matrix("solve_triangular", a, check_finite))
    b = right_side("solve_triangular", b, len(a), check_finite)
    dtype, lower = lapack_dtype(a, b), bool(setting(lower, "`lower`"))
    if setting(unit_diagonal, "`unit_diagonal`"):
        a = with_unit_diagonal(a)
    elif b.size > 0 and np.any(np.diagonal(a) == 0):
        raise LinAlgError("singular matrix: its diagonal has a zero")
    if setting(trans, "`trans`") in (1, 2, "T", "C"):
        a, lower = a.T, not lower
    elif trans not in (0, "N"):
        raise ValueError(f"`trans` cannot be {trans!r}")
    return delivered(substitute(a, b, lower), dtype)


@declare(linalg.cholesky, compiled=True, split="arrays")
def _cholesky(a: Any, lower: Any = False, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    a = square(np.atleast_2d(checked(a, check_finite)))
    root = np.linalg.cholesky(widened(a), upper=not setting(lower, "`lower`"))
    return delivered(root, lapack_dtype(a))


@declare(linalg.cho_factor, compiled=True, split="arrays")
def _cho_factor(a: Any, lower: Any = False, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    """The other triangle keeps what `a` has there."""
    a = np.atleast_2d(unstacked("cho_factor", a))
    root, above = _cholesky(a, lower, check_finite=check_finite), heights(len(a))
    return delivered(np.where(above > 0 if lower else above < 0, a, root), root.dtype), lower


@declare(linalg.cho_solve, compiled=True, split="arrays")
def _cho_solve(c_and_lower: Any, b: Any, overwrite_b: Any = False, check_finite: Any = True) -> Any:
    c, lower = c_and_lower
    c = square(matrix("cho_solve", c, check_finite))
    b = right_side("cho_solve", b, len(c), check_finite)
    root = c if lower else c.T
    return delivered(substitute(root.T, substitute(root, b, True), False), lapack_dtype(c, b))


admit_complex(linalg.cholesky)
