"""`pinv` and `lstsq`. Their derivatives are those along matrices of the same rank."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from lantern.compiler.library.numpy.linalg.lapack import lapack, require_success
from lantern.compiler.library.numpy.linalg.matrices import adjoint, matrices, real_dtype, result_dtype, widened
from lantern.compiler.library.numpy.linalg.spectra import plain_svd, refined_singular_values
from lantern.compiler.library.numpy.parts import squared_magnitude
from lantern.compiler.library.slopes import derivative_order, start_from, variation, with_slope
from lantern.compiler.stage.rules import declare

EPSILON = float(np.finfo(np.float64).eps)


@declare(compiled=True)
def _refined_pseudoinverse(a: Any, found: Any) -> Any:
    """`core` equals `a`, but its row and column spaces stay still as `a` moves, so it is inverted as if regular."""
    rows = adjoint(a) @ adjoint(found)
    core, inverse = adjoint(found) @ (adjoint(a) @ (a @ rows)), start_from(found)
    for _ in range(derivative_order()):
        inverse = with_slope(found, inverse - variation(inverse @ core) @ found)
    return with_slope(found, rows @ (inverse @ adjoint(found)) @ adjoint(a))


@declare(compiled=True)
def _truncated_inverse(u: Any, s: Any, vh: Any, is_kept: Any) -> Any:
    return adjoint(vh) @ (np.where(is_kept, 1 / s, 0)[..., None] * adjoint(u))


@declare(np.linalg.pinv, compiled=True, split="arrays")
def _pinv(a: Any, rcond: Any = None) -> Any:
    given, wide = np.asarray(a), matrices(a)
    cutoff, (u, s, vh) = np.asarray(1e-15 if rcond is None else rcond), plain_svd(wide, False)
    found = _truncated_inverse(u, s, vh, s > cutoff[..., None] * np.max(s, -1, keepdims=True, initial=0.0))
    inverse = _refined_pseudoinverse(wide, found) if derivative_order() else found
    # NumPy keeps the dtype of an empty array, even an integer one.
    return np.asarray(inverse, given.dtype if given.dtype.kind != "f" and not given.size else result_dtype(a))


@declare(np.linalg.lstsq, compiled=True, split="arrays")
def _lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    dtype, a, b = result_dtype(a, b), matrices(widened(a, b)), widened(b, a)
    columns = b[:, None] if b.ndim == 1 else b
    if a.ndim != 2 or columns.ndim != 2:
        raise LinAlgError("Array must be two-dimensional")
    (m, n), count = a.shape, columns.shape[1]
    if len(columns) != m:
        raise LinAlgError("Incompatible dimensions")
    cutoff = np.full(1, EPSILON * max(m, n) if rcond is None else rcond, np.float64)
    x, residuals, rank, values, info = lapack("gelsd", a, columns, cutoff)
    require_success(info, "SVD did not converge in Linear Least Squares")
    if derivative_order():
        u, s, vh = plain_svd(a, False)
        x = with_slope(x, _refined_pseudoinverse(a, _truncated_inverse(u, s, vh, np.arange(len(s)) < rank)) @ columns)
        values = with_slope(values, refined_singular_values(a, u, s, vh))
        residuals = with_slope(residuals, np.sum(squared_magnitude(columns - a @ x), 0))
    residuals = residuals[: count if rank == n and m > n else 0]
    x = x[:, 0] if b.ndim == 1 else x
    real = real_dtype(dtype)
    return np.array(x, dtype), np.array(residuals, real), np.int32(rank), np.asarray(values, real)
