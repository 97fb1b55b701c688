"""`pinv` and `lstsq`. Their derivatives hold the number of singular values that are kept fixed."""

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
_TINY = float(np.finfo(np.float64).tiny)
_NEGLIGIBLE = 1e-14  # a singular value beside the largest


@declare(compiled=True)
def _refined_pseudoinverse(a: Any, found: Any) -> Any:
    """`core` equals `a`, but its row and column spaces stay still as `a` moves, so it is inverted as if regular."""
    rows = adjoint(a) @ adjoint(found)
    core, inverse = adjoint(found) @ (adjoint(a) @ (a @ rows)), start_from(found)
    for _ in range(derivative_order()):
        inverse = with_slope(found, inverse - variation(inverse @ core) @ found)
    return with_slope(found, rows @ (inverse @ adjoint(found)) @ adjoint(a))


@declare(compiled=True)
def _projected(a: Any, s: Any, vh: Any, is_kept: Any) -> Any:
    """The rows of a tall matrix, within the span of its kept vectors.

    In the basis of all the vectors, the projector `p` commutes with the Gram matrix, and `p @ p = p`. Only values on
    either side of the cutoff need to differ.
    """
    largest = np.max(s, -1, keepdims=True, initial=_TINY)
    turned, squares, kept = a @ adjoint(vh), (s / largest) ** 2, 1.0 * is_kept
    gram = adjoint(turned / largest[..., None]) @ (turned / largest[..., None])
    is_across = is_kept[..., None] != is_kept[..., None, :]
    across = np.where(is_across, 1 / (squares[..., None] - squares[..., None, :]), 0)
    within, found = kept[..., None] + kept[..., None, :] - 1, np.eye(s.shape[-1], dtype=a.dtype) * kept[..., None]
    p = start_from(found)
    for _ in range(derivative_order()):
        p = with_slope(found, p - variation(gram @ p - p @ gram) * across - variation(p @ p - p) * within)
    return turned @ p @ vh


@declare(compiled=True)
def _kept_part(a: Any, u: Any, s: Any, vh: Any, is_kept: Any) -> Any:
    """The matrix that is inverted. It differs from `a` if the cutoff drops more than rounding errors."""
    if not np.any(~is_kept & (s > _NEGLIGIBLE * np.max(s, -1, keepdims=True, initial=0.0))):
        return a
    is_tall = a.shape[-2] >= a.shape[-1]
    found = _projected(a if is_tall else adjoint(a), s, vh if is_tall else adjoint(u), is_kept)
    return found if is_tall else adjoint(found).copy()


@declare(compiled=True)
def _truncated_inverse(u: Any, s: Any, vh: Any, is_kept: Any) -> Any:
    return adjoint(vh) @ (np.where(is_kept, 1 / s, 0)[..., None] * adjoint(u))


@declare(np.linalg.pinv, compiled=True, split="arrays")
def _pinv(a: Any, rcond: Any = None) -> Any:
    given, wide = np.asarray(a), matrices(a)
    cutoff, (u, s, vh) = np.asarray(1e-15 if rcond is None else rcond), plain_svd(wide, False)
    is_kept = s > cutoff[..., None] * np.max(s, -1, keepdims=True, initial=0.0)
    inverse = _truncated_inverse(u, s, vh, is_kept)
    if derivative_order():
        inverse = _refined_pseudoinverse(wide if rcond is None else _kept_part(wide, u, s, vh, is_kept), inverse)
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
        is_kept = np.arange(len(s)) < rank
        kept = a if rcond is None else _kept_part(a, u, s, vh, is_kept)
        x = with_slope(x, _refined_pseudoinverse(kept, _truncated_inverse(u, s, vh, is_kept)) @ columns)
        values = with_slope(values, refined_singular_values(a, u, s, vh))
        residuals = with_slope(residuals, np.sum(squared_magnitude(columns - a @ x), 0))
    residuals = residuals[: count if rank == n and m > n else 0]
    x = x[:, 0] if b.ndim == 1 else x
    real = real_dtype(dtype)
    return np.array(x, dtype), np.array(residuals, real), np.int32(rank), np.asarray(values, real)
