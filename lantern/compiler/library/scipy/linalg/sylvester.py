"""Derivatives for the solution of a matrix equation whose Jacobian is `x -> a @ x + x @ b`.

That map is inverted as Bartels and Stewart do, between complex Schur forms. A complex matrix is a pair of real ones.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.numpy.linalg.lapack import lapack, require_success
from lantern.compiler.library.slopes import derivative_order, detached, start_from, variation, with_slope
from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def _form_and_basis(a: Any) -> Any:
    form, basis, info = lapack("gees", np.asarray(a, np.float64))
    require_success(info, "Schur form not found. Possibly ill-conditioned.")
    return (form[..., 0].copy(), form[..., 1].copy()), (basis[..., 0].copy(), basis[..., 1].copy())


@declare(compiled=True)
def _product(p: Any, q: Any) -> Any:
    return p[0] @ q[0] - p[1] @ q[1], p[0] @ q[1] + p[1] @ q[0]


@declare(compiled=True)
def _substitute(r: Any, s: Any, real: Any, imaginary: Any) -> None:
    """Turns `f` into the `y` for which `r @ y + y @ s = f`, where `r` and `s` are upper triangular."""
    m, n = real.shape
    for j in range(n):
        for i in range(m - 1, -1, -1):
            p, q = r[0][i, i] + s[0][j, j], r[1][i, i] + s[1][j, j]
            size = np.hypot(p, q)
            x = (real[i, j] * (p / size) + imaginary[i, j] * (q / size)) / size
            y = (imaginary[i, j] * (p / size) - real[i, j] * (q / size)) / size
            real[i, j], imaginary[i, j] = x, y
            for k in range(i):
                real[k, j] -= r[0][k, i] * x - r[1][k, i] * y
                imaginary[k, j] -= r[0][k, i] * y + r[1][k, i] * x
            for k in range(j + 1, n):
                real[i, k] -= s[0][j, k] * x - s[1][j, k] * y
                imaginary[i, k] -= s[0][j, k] * y + s[1][j, k] * x


@declare(compiled=True)
def refined(found: Any, residual: Any, a: Any, b: Any) -> Any:
    """`found` solves `residual(x) = 0`."""
    (r, u), (s, v), x = _form_and_basis(a), _form_and_basis(b), start_from(found)
    for _ in range(derivative_order()):
        miss = variation(residual(x))
        y = _product((u[0].T @ miss, -u[1].T @ miss), v)
        _substitute(r, s, *y)
        real, imaginary = _product(u, y)
        x = with_slope(found, x - real @ v[0].T - imaginary @ v[1].T)
    return x


@declare(compiled=True)
def refined_in_discrete_time(found: Any, residual: Any, a: Any) -> Any:
    """For the Jacobian `x -> a @ x @ a.T - x`, which Cayley's transform turns into the other."""
    one = np.eye(len(a))
    inverse = np.linalg.inv(detached(a) + one)
    transform = one - 2 * inverse
    return refined(found, lambda x: 2 * inverse @ residual(x) @ inverse.T, transform, transform.T)
