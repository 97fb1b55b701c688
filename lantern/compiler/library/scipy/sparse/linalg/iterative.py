"""`cg`, and the linear operators that it takes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from lantern._runtime import Kind, Layout
from lantern.compiler.library.numpy.matrices import plain_array
from lantern.compiler.library.scipy.limits import refuse_use
from lantern.compiler.library.slopes import (
    derivative_order,
    detached,
    start_from,
    variation_under_symmetric,
    with_slope,
)
from lantern.compiler.library.transforms.gradients import stop_gradient
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.iteration import items
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.steps import Fetched
from lantern.compiler.stage.values import Composite, stands_for

_TIGHTEST = 1e-10  # the relative residual to which a derivative's systems are solved, or less if the user asks
_ROUNDINGS = 16  # but no less than so many


@dataclass(eq=False)
class Operator(Composite):
    shape: Any
    function: Any
    dtype: Any

    real_type = stands_for(linalg.LinearOperator)


@declare(linalg.LinearOperator, split="none")
def _operator(
    shape: Any, matvec: Any, rmatvec: Any = None, matmat: Any = None, dtype: Any = None, rmatmat: Any = None
) -> Operator:
    return Operator(tuple(items(shape, "a shape")), matvec, dtype)


@declare(instances=type(linalg.LinearOperator((1, 1), np.copy, dtype=float)))
def _imported(fetched: Fetched) -> Operator:
    inputs = current_inputs()
    inputs.expect(fetched, Layout(Kind.INSTANCE, type(fetched.object)))
    names = "shape", "_CustomLinearOperator__matvec_impl", "dtype"
    return Operator(*(inputs.bring(inputs.attribute(fetched, name)) for name in names))


declare(attribute=(Operator, "shape"))(lambda x: x.shape)


@declare()
def _parts(x: Operator) -> tuple[Any, Any]:
    return x.function, x.dtype


@declare(attribute=(Operator, "dtype"), compiled=True)
def _dtype(x: Any) -> Any:
    dtype = _parts(x)[1]
    return np.asarray(x.matvec(np.zeros(x.shape[1], np.int8))).dtype if dtype is None else np.dtype(dtype)


@declare(method=(Operator, "matvec", "dot", "__matmul__", "__call__"), compiled=True, split="arrays")
def _apply(x: Any, vector: Any) -> Any:
    vector = np.asarray(vector)
    if vector.ndim != 1:
        refuse_use("sparse.linalg.LinearOperator", "a matrix to act on", "apply it to each column")
    if len(vector) != x.shape[1]:
        raise ValueError("dimension mismatch")
    return np.asarray(_parts(x)[0](vector)).reshape(x.shape[0])


@declare(linalg.aslinearoperator, compiled=True, split="arrays")
def _as_operator(A: Any) -> Any:
    if isinstance(A, linalg.LinearOperator):
        return A
    matrix = A if sparse.issparse(A) else np.atleast_2d(plain_array(A))
    return _operator(matrix.shape, lambda vector: matrix @ vector, dtype=matrix.dtype)


@declare(split="none")
def _fixed(x: Any) -> Any:
    return stop_gradient(x) if derivative_order() else x


@declare(compiled=True)
def _constant_map(matrix: Any, dtype: Any) -> Any:
    """What it does to a vector, with no derivative."""
    operator = None if matrix is None else _as_operator(_fixed(matrix))
    return lambda vector: vector if operator is None else detached(operator.matvec(vector)).astype(dtype, copy=False)


@declare(compiled=True)
def _iterate(apply: Any, precondition: Any, b: Any, x: Any, tolerance: Any, most: Any, callback: Any) -> Any:
    """Improves `x` in place. Gives SciPy's `info`."""
    residual = b - apply(x) if x.any() else b.copy()
    direction, previous = np.zeros_like(b), b.dtype.type(1)
    for _ in range(most):
        if np.linalg.norm(residual) < tolerance:
            return 0
        preconditioned = precondition(residual)
        overlap = residual @ preconditioned
        direction = preconditioned + overlap / previous * direction
        image = apply(direction)
        step = overlap / (direction @ image)
        x += step * direction
        residual -= step * image
        previous = overlap
        if callback is not None:
            callback(x)
    return most


@declare(linalg.cg, compiled=True, split="arrays")
def _cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: Any = 1e-05,
    atol: Any = 0.0,
    maxiter: Any = None,
    M: Any = None,
    callback: Any = None,
) -> Any:
    operator, b = _as_operator(A), np.asarray(plain_array(b))
    side = operator.shape[0]
    if (
        operator.shape[1] != side
        or b.shape not in ((side,), (side, 1))
        or (M is not None and M.shape != operator.shape)
    ):
        raise ValueError(f"a matrix of shape {operator.shape} does not fit the right-hand side or the preconditioner")
    if atol is None or atol < 0:
        raise ValueError("`atol` must be a number that is not negative")
    dtype = np.promote_types(*(each if each.kind == "f" else np.float64 for each in (operator.dtype, b.dtype)))
    b = b.astype(dtype).ravel()
    apply, precondition, sides = _constant_map(A, dtype), _constant_map(M, dtype), detached(b)
    if x0 is None or isinstance(x0, str):
        found = np.zeros(side, dtype) if x0 is None else precondition(sides).copy()
    else:
        found = detached(np.asarray(x0, dtype)).flatten()
    if len(found) != side:
        raise ValueError(f"a matrix of shape {operator.shape} does not fit `x0`")
    size, info = float(np.linalg.norm(sides)), 0
    if size == 0:
        found[:] = sides
    else:
        most = side * 10 if maxiter is None else maxiter
        info = _iterate(apply, precondition, sides, found, max(atol, rtol * size), most, callback)
    if not derivative_order():
        return found, info
    share = max(min(rtol, _TIGHTEST), _ROUNDINGS * float(np.finfo(dtype).eps))

    def solved(sides: Any, start: Any) -> Any:
        """NaN if it does not converge. Scaling keeps the squares of a small adjoint in range."""
        scale, x = np.max(np.abs(sides), initial=0), start.copy()
        if scale == 0 or not np.isfinite(scale):
            return np.full_like(x, 0 * scale)
        x /= scale
        tolerance = share * np.linalg.norm(sides / scale)
        has_failed = _iterate(apply, precondition, sides / scale, x, tolerance, 10 * side + 100, None)
        # On a singular system, the residual that the steps keep can shrink while the true one does not.
        has_failed = has_failed or np.linalg.norm(sides / scale - apply(x)) > tolerance / np.sqrt(share)
        return x * (scale * dtype.type(np.nan) if has_failed else scale)

    exact = solved(sides, found)
    x = start_from(exact)
    for _ in range(derivative_order()):
        residual = (b - operator.matvec(x)).astype(dtype)
        x = with_slope(exact, x + variation_under_symmetric(lambda y: solved(y, np.zeros_like(y)), residual))
    return with_slope(found, x), info
