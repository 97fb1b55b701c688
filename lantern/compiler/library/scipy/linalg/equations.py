"""Matrix equations. SciPy solves each at run time, and the derivatives are those of the equation."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from lantern.compiler.library.numpy.linalg.matrices import adjoint, result_dtype, widened
from lantern.compiler.library.scipy.limits import refuse_use
from lantern.compiler.library.scipy.linalg.delegation import from_scipy
from lantern.compiler.library.scipy.linalg.operands import delivered, inexact, lapack_dtype, unstacked
from lantern.compiler.library.scipy.linalg.sylvester import refined, refined_in_discrete_time
from lantern.compiler.library.slopes import derivative_order, detached
from lantern.compiler.stage.real_only import admit_complex
from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def _wide(a: Any) -> Any:
    return np.atleast_2d(widened(a))


@declare(compiled=True)
def _wide_dtype(*operands: Any) -> Any:
    return np.promote_types(result_dtype(*operands), np.float64)


@declare(compiled=True)
def _common_dtype(function: str, coefficients: Any, q: Any) -> Any:
    """Given both kinds, SciPy takes a real Schur form for triangular, and its answer does not solve the equation."""
    dtype = _wide_dtype(*coefficients, q)
    if dtype.kind == "c" and not all(np.iscomplexobj(each) for each in coefficients):
        refuse_use(f"linalg.{function}", "real coefficients beside complex operands", "convert them with `astype`")
    return dtype


def _sqrtm(a: np.ndarray) -> tuple[Any, ...]:
    root = linalg.sqrtm(a)
    return root, np.iscomplexobj(root)


@declare(linalg.sqrtm, compiled=True, split="arrays")
def _square_root(A: Any) -> Any:
    a = inexact(unstacked("sqrtm", A))
    if a.ndim < 2:
        refuse_use("linalg.sqrtm", "fewer than two axes", "use `np.sqrt`")
    root, is_complex = from_scipy(_sqrtm, (detached(a),), np.complex128, a.shape, ())
    if derivative_order():
        root = refined(root, lambda x: x @ x - a, root, root)
    if np.iscomplexobj(a) or is_complex != 0:
        return delivered(root, np.promote_types(a.dtype, np.complex64))
    return delivered(root.real.copy(), a.dtype)


@declare(linalg.solve_sylvester, compiled=True, split="arrays")
def _solve_sylvester(a: Any, b: Any, q: Any) -> Any:
    a, b, q = [unstacked("solve_sylvester", each) for each in (a, b, q)]
    dtype = _common_dtype("solve_sylvester", (a, b), q)
    x = from_scipy(linalg.solve_sylvester, (detached(a), detached(b), detached(q)), dtype, q.shape)
    if derivative_order():
        x = refined(x, lambda x: a @ x + x @ b - q, _wide(a), _wide(b))
    return delivered(x, lapack_dtype(inexact(a), inexact(b), q))


@declare(linalg.solve_continuous_lyapunov, compiled=True, split="arrays")
def _solve_continuous_lyapunov(a: Any, q: Any) -> Any:
    a, q = [np.atleast_2d(unstacked("solve_continuous_lyapunov", each)) for each in (a, q)]
    dtype = _common_dtype("solve_continuous_lyapunov", (a,), q)
    x = from_scipy(linalg.solve_continuous_lyapunov, (detached(a), detached(q)), dtype, a.shape)
    if derivative_order():
        x = refined(x, lambda x: a @ x + x @ adjoint(a) - q, _wide(a), adjoint(_wide(a)))
    return delivered(x, lapack_dtype(inexact(a), q))


@declare(linalg.solve_discrete_lyapunov, compiled=True, split="arrays")
def _solve_discrete_lyapunov(a: Any, q: Any, method: Any = None) -> Any:
    a, q = [unstacked("solve_discrete_lyapunov", each) for each in (a, q)]
    dtype = _common_dtype("solve_discrete_lyapunov", (a,), q)
    x = from_scipy(linalg.solve_discrete_lyapunov, (detached(a), detached(q)), dtype, q.shape, method=method)
    if derivative_order():
        a = _wide(a)
        x = refined_in_discrete_time(_wide(x), lambda x: a @ x @ adjoint(a) - x + q, a).reshape(q.shape)
    return delivered(x, x.dtype)


def _solve_riccati(*operands: np.ndarray, solver: Any, balanced: bool) -> np.ndarray:
    return solver(*operands[:4], None, *operands[4:], balanced=balanced)


@declare(compiled=True)
def _riccati(function: str, solver: Any, operands: Any, e: Any, s: Any, balanced: Any) -> Any:
    """The solution, and the operands. SciPy takes only Hermitian weights, so their derivatives are Hermitian too."""
    if e is not None:
        refuse_use(f"linalg.{function}", "`e`", "multiply `a` and `b` by its inverse, and solve for `e.T @ x @ e`")
    a, b, q, r = [_wide(unstacked(function, each)) for each in operands]
    cross = np.zeros(b.shape) if s is None else _wide(unstacked(function, s))
    given = detached(a), detached(b), detached(q), detached(r), detached(cross)
    dtype = _wide_dtype(*given)
    found = from_scipy(_solve_riccati, given[: 4 if s is None else 5], dtype, a.shape, solver=solver, balanced=balanced)
    return found, a, b, (q + adjoint(q)) / 2, (r + adjoint(r)) / 2, cross


@declare(linalg.solve_continuous_are, compiled=True, split="arrays")
def _solve_continuous_are(a: Any, b: Any, q: Any, r: Any, e: Any = None, s: Any = None, balanced: Any = True) -> Any:
    x, a, b, q, r, s = _riccati("solve_continuous_are", linalg.solve_continuous_are, (a, b, q, r), e, s, balanced)
    if derivative_order():
        inverse = np.linalg.inv(r)
        closed = a - b @ inverse @ (adjoint(b) @ x + adjoint(s))

        def residual(x: Any) -> Any:
            return adjoint(a) @ x + x @ a - (x @ b + s) @ inverse @ (adjoint(b) @ x + adjoint(s)) + q

        x = refined(x, residual, adjoint(closed), closed)
    return delivered(x, x.dtype)


@declare(linalg.solve_discrete_are, compiled=True, split="arrays")
def _solve_discrete_are(a: Any, b: Any, q: Any, r: Any, e: Any = None, s: Any = None, balanced: Any = True) -> Any:
    x, a, b, q, r, s = _riccati("solve_discrete_are", linalg.solve_discrete_are, (a, b, q, r), e, s, balanced)

    def gain(x: Any) -> Any:
        return np.linalg.solve(r + adjoint(b) @ x @ b, adjoint(b) @ x @ a + adjoint(s))

    if derivative_order():
        closed = a - b @ gain(x)
        x = refined_in_discrete_time(
            x, lambda x: adjoint(a) @ x @ a - x - (adjoint(a) @ x @ b + s) @ gain(x) + q, adjoint(closed)
        )
    return delivered(x, x.dtype)


admit_complex(linalg.sqrtm, linalg.solve_sylvester, linalg.solve_continuous_lyapunov, linalg.solve_discrete_lyapunov)
admit_complex(linalg.solve_continuous_are, linalg.solve_discrete_are)
