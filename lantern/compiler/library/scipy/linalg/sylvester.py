"""Derivatives for the solution of a matrix equation whose Jacobian is `x -> a @ x + x @ b`.

That map is inverted as Bartels and Stewart do, between complex Schur forms.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.numpy.linalg.lapack import lapack, require_success
from lantern.compiler.library.numpy.linalg.matrices import adjoint, widened
from lantern.compiler.library.slopes import derivative_order, detached, start_from, variation, with_slope
from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def _form_and_basis(a: Any) -> Any:
    form, basis, info = lapack("gees", widened(a))
    require_success(info, "Schur form not found. Possibly ill-conditioned.")
    return form, basis


@declare(compiled=True)
def _substitute(r: Any, s: Any, y: Any) -> None:
    """Turns `f` into the `y` for which `r @ y + y @ s = f`, where `r` and `s` are upper triangular."""
    m, n = y.shape
    for j in range(n):
        for i in range(m - 1, -1, -1):
            y[i, j] = known = y[i, j] * (1 / (r[i, i] + s[j, j]))
            for k in range(i):
                y[k, j] -= r[k, i] * known
            for k in range(j + 1, n):
                y[i, k] -= s[j, k] * known


@declare(compiled=True)
def refined(found: Any, residual: Any, a: Any, b: Any) -> Any:
    """`found` solves `residual(x) = 0`."""
    (r, u), (s, v), x = _form_and_basis(a), _form_and_basis(b), start_from(found)
    for _ in range(derivative_order()):
        y = adjoint(u) @ variation(residual(x)) @ v
        _substitute(r, s, y)
        step = u @ y @ adjoint(v)
        x = with_slope(found, x - (step if np.iscomplexobj(found) else step.real))
    return x


@declare(compiled=True)
def refined_in_discrete_time(found: Any, residual: Any, a: Any) -> Any:
    """For the Jacobian `x -> a @ x @ adjoint(a) - x`, which Cayley's transform turns into the other."""
    one = np.eye(len(a))
    inverse = np.linalg.inv(detached(a) + one)
    transform = one - 2 * inverse
    return refined(found, lambda x: 2 * inverse @ residual(x) @ adjoint(inverse), transform, adjoint(transform))
