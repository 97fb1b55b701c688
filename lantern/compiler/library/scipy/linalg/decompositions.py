"""The twins of NumPy's `eigh`, `svd` and `qr`."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from lantern.compiler.library.numpy.linalg.matrices import from_numpy, symmetric
from lantern.compiler.library.numpy.operands import setting
from lantern.compiler.library.scipy.limits import refuse_use
from lantern.compiler.library.scipy.linalg.operands import delivered, lapack_dtype, matrix, square
from lantern.compiler.library.scipy.linalg.triangular import substitute
from lantern.compiler.library.slopes import derivative_order, detached, with_slope
from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def _whole(a: Any, lower: Any) -> Any:
    return symmetric(np.asarray(a if lower else a.T, np.float64))


@declare(compiled=True)
def _eigenpairs(a: Any, b: Any, lower: Any) -> Any:
    if b is None:
        return np.linalg.eigh(_whole(a, lower))
    root = np.linalg.cholesky(_whole(b, lower))
    w, v = np.linalg.eigh(substitute(root, substitute(root, _whole(a, lower), True).T, True))
    return w, substitute(root.T, v, False)


@declare(linalg.eigh, compiled=True, split="arrays")
def _eigh(
    a: Any,
    b: Any = None,
    *,
    lower: Any = True,
    eigvals_only: Any = False,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
    subset_by_index: Any = None,
    driver: Any = None,
) -> Any:
    """SciPy's routine gives its vectors other signs than NumPy's, so the values are its own."""
    a = square(matrix("eigh", a, check_finite))
    b = None if b is None else matrix("eigh", b, check_finite)
    given = (detached(a),) if b is None else (detached(a), detached(b))
    first, last = (0, len(a) - 1) if subset_by_index is None else subset_by_index
    subset, count = None if subset_by_index is None else (first, last), last + 1 - first
    options = {"lower": lower, "check_finite": False, "subset_by_index": subset, "driver": driver}
    dtype = lapack_dtype(*given)
    if setting(eigvals_only, "`eigvals_only`"):
        w = from_numpy(linalg.eigvalsh, given, count, **options)
        if derivative_order():
            w = with_slope(w, _eigenpairs(a, b, lower)[0][first : last + 1])
        return delivered(w, dtype)
    w, v = from_numpy(linalg.eigh, given, count, (len(a), count), **options)
    if derivative_order():
        values, vectors = _eigenpairs(a, b, lower)
        vectors = vectors[:, first : last + 1]
        signs = np.where(np.sum(v * vectors, 0) < 0, -1.0, 1.0)
        w, v = with_slope(w, values[first : last + 1]), with_slope(v, vectors * signs)
    return delivered(w, dtype), delivered(v, dtype)


@declare(linalg.eigvalsh, compiled=True, split="arrays")
def _eigvalsh(
    a: Any,
    b: Any = None,
    *,
    lower: Any = True,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
    subset_by_index: Any = None,
    driver: Any = None,
) -> Any:
    return _eigh(
        a, b, lower=lower, eigvals_only=True, check_finite=check_finite, subset_by_index=subset_by_index, driver=driver
    )


@declare(linalg.svdvals, compiled=True, split="arrays")
def _svdvals(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    a = matrix("svdvals", a, check_finite)
    return delivered(np.linalg.svdvals(a), lapack_dtype(a))


@declare(linalg.svd, compiled=True, split="arrays")
def _svd(
    a: Any,
    full_matrices: Any = True,
    compute_uv: Any = True,
    overwrite_a: Any = False,
    check_finite: Any = True,
    lapack_driver: Any = "gesdd",
) -> Any:
    if setting(lapack_driver, "`lapack_driver`") != "gesdd":
        refuse_use("linalg.svd", f"`lapack_driver={lapack_driver!r}`", "leave it out")
    a = matrix("svd", a, check_finite)
    if not setting(compute_uv, "`compute_uv`"):
        return _svdvals(a, check_finite=False)
    dtype, (u, s, vh) = lapack_dtype(a), np.linalg.svd(a, full_matrices)
    return delivered(u, dtype), delivered(s, dtype), delivered(vh, dtype)


@declare(linalg.qr, compiled=True, split="arrays")
def _qr(
    a: Any,
    overwrite_a: Any = False,
    lwork: Any = None,
    mode: Any = "full",
    pivoting: Any = False,
    check_finite: Any = True,
) -> Any:
    if setting(pivoting, "`pivoting`"):
        refuse_use("linalg.qr", "`pivoting=True`", "put the columns in order first")
    if setting(mode, "`mode`") == "raw":
        refuse_use("linalg.qr", "`mode='raw'`", "use the mode 'full', 'economic' or 'r'")
    if mode not in ("full", "qr", "economic", "r"):
        raise ValueError(f"unknown mode {mode!r}")
    a = matrix("qr", a, check_finite)
    dtype = lapack_dtype(a)
    if mode == "r":
        r = np.zeros(a.shape)
        r[: min(a.shape)] = np.linalg.qr(a, "r")
        return (delivered(r, dtype),)
    q, r = np.linalg.qr(a, "reduced" if mode == "economic" else "complete")
    return delivered(q, dtype), delivered(r, dtype)
