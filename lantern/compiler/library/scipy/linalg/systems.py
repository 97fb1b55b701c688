"""The twins of NumPy's `solve`, `inv`, `det`, `norm`, `pinv` and `lstsq`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from scipy import linalg

from lantern.compiler.library.numpy.linalg.matrices import adjoint, heights, symmetric, widened
from lantern.compiler.library.numpy.operands import setting
from lantern.compiler.library.scipy.limits import refuse_use
from lantern.compiler.library.scipy.linalg.operands import (
    checked,
    delivered,
    inexact,
    lapack_dtype,
    matrix,
    right_side,
    square,
    triangle,
)
from lantern.compiler.library.slopes import detached
from lantern.compiler.stage.real_only import admit_complex
from lantern.compiler.stage.rules import declare

_GENERAL = (None, "general", "gen", "banded")
_DEFINITE = ("pos", "positive definite")
_SYMMETRIC = ("sym", "symmetric", "her", "hermitian", *_DEFINITE)
_TRIANGULAR = ("lower triangular", "upper triangular")
_NARROW = ("diagonal", "tridiagonal")
_INVERTIBLE = (None, "general", "gen", "pos", "sym", "her", *_TRIANGULAR)
_SAFE_TO_SQUARE = 1e140


@declare(compiled=True)
def _as_assumed(a: Any, structure: Any, lower: Any) -> Any:
    """The matrices that SciPy sees, since it reads only the part that the structure calls for."""
    a = widened(a)
    if structure in _GENERAL:
        return a
    if structure in _TRIANGULAR:
        return triangle(a, structure == "lower triangular")
    if structure in _NARROW:
        return np.where(np.abs(heights(a.shape[-1])) <= _NARROW.index(structure), a, 0)
    if np.iscomplexobj(a) and structure in ("sym", "symmetric"):
        return np.where(heights(a.shape[-1]) * (1 if lower else -1) <= 0, a, a.mT)
    whole = symmetric(a if lower else adjoint(a))
    if structure in _DEFINITE:
        np.linalg.cholesky(detached(whole))  # for its error
    return whole


@declare(linalg.solve, compiled=True, split="arrays")
def _solve(
    a: Any,
    b: Any,
    lower: Any = False,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
    assume_a: Any = None,
    transposed: Any = False,
) -> Any:
    if setting(assume_a, "`assume_a`") not in _GENERAL + _SYMMETRIC + _TRIANGULAR + _NARROW:
        raise ValueError(f"{assume_a} is not a recognized matrix structure")
    a, b = square(np.atleast_2d(checked(a, check_finite))), np.atleast_1d(checked(b, check_finite))
    common, columns = np.result_type(a, b), widened(b[:, None] if b.ndim == 1 else b)
    dtype = common if common.kind in "fc" else np.float64
    if common.kind == "c" and setting(transposed, "`transposed`"):
        refuse_use("linalg.solve", "`transposed=True` on complex numbers", "give it `a.T`")
    if a.size != 1:
        a = _as_assumed(a, assume_a, lower)
        x = np.linalg.solve(a.mT if transposed else a, columns)
    elif np.all(a != 0):
        x = columns / a
    else:
        raise LinAlgError("Singular matrix")
    return delivered(x[..., 0] if b.ndim == 1 else x, dtype)


@declare(linalg.inv, compiled=True, split="arrays")
def _inv(
    a: Any, overwrite_a: Any = False, check_finite: Any = True, *, assume_a: Any = None, lower: Any = False
) -> Any:
    if setting(assume_a, "`assume_a`") not in _INVERTIBLE:
        refuse_use("linalg.inv", f"`assume_a={assume_a!r}`", "leave it out")
    a = square(checked(a, check_finite))
    return delivered(np.linalg.inv(_as_assumed(a, assume_a, lower)), lapack_dtype(a))


@declare(linalg.det, compiled=True, split="arrays")
def _det(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    return np.linalg.det(widened(square(checked(a, check_finite))))


@declare(compiled=True)
def _length(x: Any) -> Any:
    """Unlike NumPy's, it neither overflows nor underflows on the way."""
    x = np.asarray(x, np.float64)
    top = np.max(np.abs(detached(x)))
    unit = top if _SAFE_TO_SQUARE < top < np.inf or 0 < top < 1 / _SAFE_TO_SQUARE else np.float64(1)
    return np.linalg.norm(x / unit) * unit


@declare(linalg.norm, compiled=True, split="arrays")
def _norm(a: Any, ord: Any = None, axis: Any = None, keepdims: Any = False, check_finite: Any = True) -> Any:
    """What SciPy takes from BLAS or LAPACK is a Python float."""
    a = checked(a, check_finite)
    if a.dtype.kind == "f" and axis is None and not setting(keepdims, "`keepdims`"):
        if a.ndim == 1 and ord in (None, 2) and a.size > 0:
            return float(_length(a).astype(a.dtype))
        if a.ndim == 2 and ord in (1, np.inf) and min(a.shape) > 1:
            return float(np.linalg.norm(a, ord))
    return np.linalg.norm(a, ord, axis, keepdims)


@declare(linalg.pinv, compiled=True, split="arrays")
def _pinv(a: Any, *, atol: Any = None, rtol: Any = None, return_rank: Any = False, check_finite: Any = True) -> Any:
    a = matrix("pinv", a, check_finite)
    dtype, wide = lapack_dtype(a), np.asarray(a, np.float64)
    cutoff = np.float64(max(a.shape) * float(np.finfo(dtype).eps) if rtol is None else rtol)
    if cutoff < 0 or (atol is not None and atol < 0):
        raise ValueError("`atol` and `rtol` must not be negative")
    if atol is None and not setting(return_rank, "`return_rank`"):
        return delivered(np.linalg.pinv(wide, cutoff), dtype)
    values = np.linalg.svdvals(detached(wide))
    largest = np.max(values, initial=0.0)
    if atol is not None and largest > 0:
        cutoff += atol / largest
    inverse = delivered(np.linalg.pinv(wide, cutoff), dtype)
    return (inverse, np.sum(values > cutoff * largest)) if return_rank else inverse


@declare(linalg.lstsq, compiled=True, split="arrays")
def _lstsq(
    a: Any,
    b: Any,
    cond: Any = None,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
    lapack_driver: Any = None,
) -> Any:
    if setting(lapack_driver, "`lapack_driver`") not in (None, "gelsd", "gelss"):
        refuse_use("linalg.lstsq", f"`lapack_driver={lapack_driver!r}`", "leave it out")
    a = matrix("lstsq", a, check_finite)
    b = right_side("lstsq", b, len(a), check_finite)
    dtype = lapack_dtype(a, b)
    cutoff = float(np.finfo(dtype).eps if cond is None else cond)
    x, residues, rank, values = np.linalg.lstsq(inexact(a), inexact(b), cutoff)
    residues = np.asarray(residues, dtype)
    residue = residues[0] if b.ndim == 1 and len(residues) else residues
    return delivered(x, dtype), residue, int(rank), np.asarray(values, dtype)


admit_complex(linalg.det, linalg.inv, linalg.solve)
