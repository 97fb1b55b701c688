"""Eigenvalues of Hermitian matrices and singular values, with their vectors.

A program can see the signs of the vectors, so the values are LAPACK's, and only the derivatives are compiled. Vectors
that share a value have no derivative: a gradient that depends on them is infinite or NaN.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.numpy.linalg.lapack import lapack, require_success
from lantern.compiler.library.numpy.linalg.matrices import (
    adjoint,
    diagonal,
    heights,
    matrices,
    named,
    real_dtype,
    result_dtype,
    square_matrices,
    symmetric,
)
from lantern.compiler.library.numpy.linalg.triangular import completed
from lantern.compiler.library.numpy.operands import setting
from lantern.compiler.library.slopes import derivative_order, detached, start_from, variation, with_slope
from lantern.compiler.stage.rules import declare

EighResult = type(np.linalg.eigh(np.eye(1)))
SVDResult = type(np.linalg.svd(np.eye(1)))

ROUNDING = 2e-15  # of a value, relative to the largest
_LEAST_ANCHOR = 1e-8


@declare(compiled=True)
def _reciprocal(x: Any, largest: Any) -> Any:
    """Dividing by mere rounding error would give a derivative that is finite and meaningless."""
    return np.where(np.abs(x) > ROUNDING * largest, 1 / x, np.inf)


@declare(compiled=True)
def _largest(values: Any) -> Any:
    return np.max(np.abs(values), -1, keepdims=True, initial=0.0)[..., None]


@declare(compiled=True)
def coupling(values: Any, sign: float) -> Any:
    """`1 / (values[j] + sign * values[i])` at `[i, j]`, and zero on the diagonal."""
    inverse = _reciprocal(values[..., None, :] + sign * values[..., None], _largest(values))
    return np.where(heights(values.shape[-1]) == 0, 0.0, inverse)


@declare(compiled=True)
def _stretch(found: Any, vectors: Any, weighted: Any) -> Any:
    """The part of the columns' change that takes them away from unit length."""
    return found * variation(np.sum((vectors.conj() * weighted).real, -2, keepdims=True)) / 2


@declare(compiled=True)
def phase_keeping(anchors: Any) -> Any:
    """The factors, equal to one, by which complex vectors must turn for these elements of theirs to stay real.

    Each order of derivative divides by the element. One that is nearly zero would spoil even a result that does not
    depend on the phases, so its vector does not turn.
    """
    fixed = detached(anchors).real
    is_firm = np.abs(fixed) ** derivative_order() > _LEAST_ANCHOR
    return np.exp(-1j * np.angle(np.where(is_firm, anchors, 1) * np.where(is_firm, np.sign(fixed), 1)))


@declare(compiled=True)
def refined_eigenpairs(a: Any, b: Any, found_w: Any, found_v: Any) -> Any:
    """The equation is `a @ v = b @ v * w`, for whole Hermitian matrices. `b` may be None."""
    w, v = start_from(found_w), start_from(found_v)
    for _ in range(derivative_order()):
        weighted = v if b is None else b @ v
        residual = adjoint(found_v) @ variation(a @ v - weighted * w[..., None, :])
        w = with_slope(found_w, w + diagonal(residual).real)
        v = with_slope(found_v, v + found_v @ (residual * coupling(found_w, -1.0)) - _stretch(found_v, v, weighted))
    return w, v


@declare(compiled=True)
def _is_upper(UPLO: Any) -> bool:
    if setting(UPLO, "`UPLO`").upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    return UPLO.upper() == "U"


@declare(compiled=True)
def _eigenpairs(a: Any, upper: bool) -> Any:
    w, v, info = lapack("syevd", a, vectors=True, upper=upper)
    require_success(info, "Eigenvalues did not converge")
    if derivative_order():
        w, moving = refined_eigenpairs(symmetric(adjoint(a) if upper else a), None, w, v)
        if np.iscomplexobj(a):  # LAPACK's reflections leave this row real
            moving = with_slope(v, moving * phase_keeping(moving[..., -1:, :] if upper else moving[..., :1, :]))
        return w, moving
    return w, v


@declare(np.linalg.eigh, compiled=True, split="arrays")
def _eigh(a: Any, UPLO: Any = "L") -> Any:
    upper, dtype = _is_upper(UPLO), result_dtype(a)
    w, v = _eigenpairs(square_matrices(a), upper)
    return named(EighResult, np.asarray(w, real_dtype(dtype)), np.asarray(v, dtype))


@declare(np.linalg.eigvalsh, compiled=True, split="arrays")
def _eigvalsh(a: Any, UPLO: Any = "L") -> Any:
    upper, dtype, a = _is_upper(UPLO), real_dtype(result_dtype(a)), square_matrices(a)
    if derivative_order() and np.all(np.isfinite(symmetric(a.mT if upper else a))):
        return np.asarray(_eigenpairs(a, upper)[0], dtype)
    w, info = lapack("syevd", a, upper=upper)
    require_success(info, "Eigenvalues did not converge")
    return np.asarray(w, dtype)


@declare(compiled=True)
def _refined_svd(a: Any, found_u: Any, found_s: Any, found_v: Any) -> Any:
    """The equations are `a @ v = u * s` and `adjoint(a) @ u = v * s`."""
    u, s, v = start_from(found_u), start_from(found_s), start_from(found_v)
    inverse = _reciprocal(found_s[..., None, :], _largest(found_s))
    # Only the longer vectors have room to leave the space that they span.
    m, n = a.shape[-2:]
    outward_u, outward_v = np.where(m > n, inverse, 0), np.where(n > m, inverse, 0)
    for _ in range(derivative_order()):
        left, right = variation(a @ v - u * s[..., None, :]), variation(adjoint(a) @ u - v * s[..., None, :])
        p, q = adjoint(found_u) @ left, adjoint(found_v) @ right
        together, apart = (p + q) * coupling(found_s, -1.0) / 2, (p - q) * coupling(found_s, 1.0) / 2
        if np.iscomplexobj(a):  # a pair of vectors can also differ in phase
            apart = np.where(heights(p.shape[-1]) == 0, 0.25j * ((p - q).imag * inverse), apart)
        step_u = found_u @ (together + apart) + (left - found_u @ p) * outward_u - _stretch(found_u, u, u)
        step_v = found_v @ (together - apart) + (right - found_v @ q) * outward_v - _stretch(found_v, v, v)
        u, v = with_slope(found_u, u + step_u), with_slope(found_v, v + step_v)
        s = with_slope(found_s, s + diagonal(p + q).real / 2)
    if np.iscomplexobj(a):  # LAPACK's reflections leave the first row of the shorter vectors real
        turn = phase_keeping(v[..., :1, :] if m >= n else u[..., :1, :])
        u, v = with_slope(found_u, u * turn), with_slope(found_v, v * turn)
    return u, s, v


@declare(compiled=True)
def plain_svd(a: Any, is_full: bool) -> Any:
    s, u, vh, info = lapack("gesdd", a, vectors=True, full=is_full)
    require_success(info, "SVD did not converge")
    return u, s, vh


@declare(compiled=True)
def refined_singular_values(a: Any, u: Any, s: Any, vh: Any) -> Any:
    if derivative_order() == 1:
        return with_slope(s, np.sum((u.conj() * (a @ adjoint(vh))).real, -2))
    return _refined_svd(a, u, s, adjoint(vh))[1]


@declare(np.linalg.svdvals, compiled=True, split="arrays")
def svdvals(x: Any, /) -> Any:
    dtype, a = real_dtype(result_dtype(x)), matrices(x)
    if derivative_order() and np.all(np.isfinite(a)):
        return np.asarray(refined_singular_values(a, *plain_svd(a, False)), dtype)
    s, info = lapack("gesdd", a)
    require_success(info, "SVD did not converge")
    return np.asarray(s, dtype)


@declare(compiled=True)
def nuclear_norm(x: Any) -> Any:
    """It is smooth where singular values tie, though they are not: it is the trace of the root of `a.mT @ a`."""
    total = np.sum(svdvals(x), -1)
    if derivative_order() > 1 and np.all(np.isfinite(total)):
        a = matrices(x)
        u, s, vh = plain_svd(a, False)
        largest = _largest(s)
        if np.all(s[..., None] > ROUNDING * largest):
            side = (a @ adjoint(vh) if a.shape[-2] > a.shape[-1] else adjoint(a) @ u) / largest
            found = np.eye(s.shape[-1], dtype=a.dtype) * s[..., None] / largest
            root, spread = start_from(found), largest / (s[..., None] + s[..., None, :])
            for _ in range(derivative_order()):
                root = with_slope(found, root + variation(adjoint(side) @ side - root @ root) * spread)
            total = with_slope(total, np.sum(diagonal(root * largest).real, -1))
    return total


@declare(np.linalg.svd, compiled=True, split="arrays")
def _svd(a: Any, full_matrices: Any = True, compute_uv: Any = True) -> Any:
    if not setting(compute_uv, "`compute_uv`"):
        return svdvals(a)
    dtype, a = result_dtype(a), matrices(a)
    u, s, vh = plain_svd(a, setting(full_matrices, "`full_matrices`"))
    if derivative_order():
        k = s.shape[-1]
        left, s, right = _refined_svd(a, u[..., :k], s, adjoint(vh)[..., :k])
        if full_matrices:
            left, right = completed(left, u), completed(right, adjoint(vh))
        u, vh = left, adjoint(right)
    return named(SVDResult, np.asarray(u, dtype), np.asarray(s, real_dtype(dtype)), np.array(vh, dtype, order="C"))
