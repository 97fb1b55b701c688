"""Matrix equations. SciPy solves each at run time, and the derivatives are those of the equation."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from lantern.compiler.library.scipy.limits import refuse_if, refuse_use
from lantern.compiler.library.scipy.linalg.delegation import from_scipy
from lantern.compiler.library.scipy.linalg.operands import delivered, inexact, lapack_dtype, unstacked
from lantern.compiler.library.scipy.linalg.sylvester import refined, refined_in_discrete_time
from lantern.compiler.library.slopes import derivative_order, detached
from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def _wide(a: Any) -> Any:
    return np.atleast_2d(np.asarray(a, np.float64))


def _sqrtm(a: np.ndarray) -> tuple[Any, ...]:
    root = linalg.sqrtm(a)
    return root.real, np.iscomplexobj(root)


@declare(linalg.sqrtm, compiled=True, split="arrays")
def _square_root(A: Any) -> Any:
    a = inexact(unstacked("sqrtm", A))
    if a.ndim < 2:
        refuse_use("linalg.sqrtm", "fewer than two axes", "use `np.sqrt`")
    root, is_complex = from_scipy(_sqrtm, (detached(a),), a.shape, ())
    remedy = "give it a matrix with no negative eigenvalue; if rounding made one, add a small multiple of the identity"
    refuse_if(is_complex != 0, "the square root of this matrix is complex, which is not supported", remedy)
    if derivative_order():
        root = refined(root, lambda x: x @ x - a, root, root)
    return delivered(root, a.dtype)


@declare(linalg.solve_sylvester, compiled=True, split="arrays")
def _solve_sylvester(a: Any, b: Any, q: Any) -> Any:
    a, b, q = [unstacked("solve_sylvester", each) for each in (a, b, q)]
    x = from_scipy(linalg.solve_sylvester, (detached(a), detached(b), detached(q)), q.shape)
    if derivative_order():
        x = refined(x, lambda x: a @ x + x @ b - q, _wide(a), _wide(b))
    return delivered(x, lapack_dtype(inexact(a), inexact(b), q))


@declare(linalg.solve_continuous_lyapunov, compiled=True, split="arrays")
def _solve_continuous_lyapunov(a: Any, q: Any) -> Any:
    a, q = [np.atleast_2d(unstacked("solve_continuous_lyapunov", each)) for each in (a, q)]
    x = from_scipy(linalg.solve_continuous_lyapunov, (detached(a), detached(q)), a.shape)
    if derivative_order():
        x = refined(x, lambda x: a @ x + x @ a.T - q, _wide(a), _wide(a).T)
    return delivered(x, lapack_dtype(inexact(a), q))


@declare(linalg.solve_discrete_lyapunov, compiled=True, split="arrays")
def _solve_discrete_lyapunov(a: Any, q: Any, method: Any = None) -> Any:
    a, q = [unstacked("solve_discrete_lyapunov", each) for each in (a, q)]
    x = from_scipy(linalg.solve_discrete_lyapunov, (detached(a), detached(q)), q.shape, method=method)
    if derivative_order():
        a = _wide(a)
        x = refined_in_discrete_time(_wide(x), lambda x: a @ x @ a.T - x + q, a).reshape(q.shape)
    return delivered(x, np.float64)


def _solve_riccati(*operands: np.ndarray, solver: Any, balanced: bool) -> np.ndarray:
    return solver(*operands[:4], None, *operands[4:], balanced=balanced)


@declare(compiled=True)
def _riccati(function: str, solver: Any, operands: Any, e: Any, s: Any, balanced: Any) -> Any:
    """The solution, and the operands. SciPy takes only symmetric weights, so their derivatives are symmetric too."""
    if e is not None:
        refuse_use(f"linalg.{function}", "`e`", "multiply `a` and `b` by its inverse, and solve for `e.T @ x @ e`")
    a, b, q, r = [_wide(unstacked(function, each)) for each in operands]
    cross = np.zeros(b.shape) if s is None else _wide(unstacked(function, s))
    given = detached(a), detached(b), detached(q), detached(r), detached(cross)
    found = from_scipy(_solve_riccati, given[: 4 if s is None else 5], a.shape, solver=solver, balanced=balanced)
    return found, a, b, (q + q.T) / 2, (r + r.T) / 2, cross


@declare(linalg.solve_continuous_are, compiled=True, split="arrays")
def _solve_continuous_are(a: Any, b: Any, q: Any, r: Any, e: Any = None, s: Any = None, balanced: Any = True) -> Any:
    x, a, b, q, r, s = _riccati("solve_continuous_are", linalg.solve_continuous_are, (a, b, q, r), e, s, balanced)
    if derivative_order():
        inverse = np.linalg.inv(r)
        closed = a - b @ inverse @ (b.T @ x + s.T)
        x = refined(x, lambda x: a.T @ x + x @ a - (x @ b + s) @ inverse @ (b.T @ x + s.T) + q, closed.T, closed)
    return delivered(x, np.float64)


@declare(linalg.solve_discrete_are, compiled=True, split="arrays")
def _solve_discrete_are(a: Any, b: Any, q: Any, r: Any, e: Any = None, s: Any = None, balanced: Any = True) -> Any:
    x, a, b, q, r, s = _riccati("solve_discrete_are", linalg.solve_discrete_are, (a, b, q, r), e, s, balanced)

    def gain(x: Any) -> Any:
        return np.linalg.solve(r + b.T @ x @ b, b.T @ x @ a + s.T)

    if derivative_order():
        closed = a - b @ gain(x)
        x = refined_in_discrete_time(x, lambda x: a.T @ x @ a - x - (a.T @ x @ b + s) @ gain(x) + q, closed.T)
    return delivered(x, np.float64)
