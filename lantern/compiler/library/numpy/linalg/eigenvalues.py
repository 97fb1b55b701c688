"""Eigenvalues of general matrices. NumPy's results are real if the matrices and all their values are."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from lantern.compiler.library.numpy.linalg.lapack import lapack, require_success
from lantern.compiler.library.numpy.linalg.matrices import diagonal, named, result_dtype, square_matrices
from lantern.compiler.library.numpy.linalg.spectra import coupling, phase_keeping
from lantern.compiler.library.numpy.linalg.systems import plain_inverse
from lantern.compiler.library.numpy.parts import squared_magnitude
from lantern.compiler.library.slopes import derivative_order, detached, start_from, variation, with_slope
from lantern.compiler.stage.rules import declare

EigResult = type(np.linalg.eig(np.eye(1)))


@declare(compiled=True)
def plain_eigenpairs(a: Any, vectors: bool) -> Any:
    if not np.all(np.isfinite(a)):
        raise LinAlgError("Array must not contain infs or NaNs")
    found = lapack("geev", a, vectors=vectors)
    require_success(found[-1], "Eigenvalues did not converge")
    return found[:-1]


@declare(compiled=True)
def refined_pairs(a: Any, found_w: Any, found_v: Any, inverse: Any) -> Any:
    """The equation is `a @ v = v * w`. LAPACK scales a vector to unit length, with its largest element real."""
    w, v = start_from(found_w), start_from(found_v)
    for _ in range(derivative_order()):
        residual = inverse @ variation(a @ v - v * w[..., None, :])
        w = with_slope(found_w, w + diagonal(residual))
        v = with_slope(found_v, v + found_v @ (residual * coupling(found_w, -1.0)))
    sizes = np.where(found_v.imag == 0, np.abs(found_v.real), 0)
    is_largest = sizes == np.max(sizes, -2, keepdims=True, initial=0.0)
    anchors = np.sum(np.where(is_largest & (np.cumsum(is_largest, -2) == 1), v, 0), -2, keepdims=True)
    lengths = np.sqrt(np.sum(squared_magnitude(v), -2, keepdims=True))
    return w, with_slope(found_v, v * (phase_keeping(anchors) / lengths))


@declare(compiled=True)
def eigenpairs(a: Any, vectors: bool) -> Any:
    """The complex values, and the vectors if they are wanted or there is a derivative."""
    if not derivative_order():
        return plain_eigenpairs(a, vectors)
    w, v = plain_eigenpairs(a, True)
    w, v = np.asarray(w, np.complex128), np.asarray(v, np.complex128)
    return refined_pairs(a, w, v, plain_inverse(v))


@declare(compiled=True)
def is_real_spectrum(a: Any, w: Any) -> Any:
    return not np.iscomplexobj(a) and np.all(detached(w).imag == 0)


@declare(np.linalg.eig, compiled=True, split="arrays")
def _eig(a: Any) -> Any:
    dtype, a = result_dtype(a), square_matrices(a)
    w, v = eigenpairs(a, True)
    if is_real_spectrum(a, w):
        return named(EigResult, np.array(w.real, dtype), np.array(v.real, dtype))
    dtype = np.promote_types(dtype, np.complex64)
    return named(EigResult, np.asarray(w, dtype), np.asarray(v, dtype))


@declare(np.linalg.eigvals, compiled=True, split="arrays")
def _eigvals(a: Any) -> Any:
    dtype, a = result_dtype(a), square_matrices(a)
    w = eigenpairs(a, False)[0]
    return np.array(w.real, dtype) if is_real_spectrum(a, w) else np.asarray(w, np.promote_types(dtype, np.complex64))
