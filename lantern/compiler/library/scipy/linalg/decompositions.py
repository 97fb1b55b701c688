"""The twins of NumPy's `eigh`, `svd` and `qr`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from scipy import linalg

from lantern.compiler.library.numpy.linalg.lapack import lapack, require_success
from lantern.compiler.library.numpy.linalg.matrices import real_dtype, symmetric
from lantern.compiler.library.numpy.linalg.spectra import refined_eigenpairs
from lantern.compiler.library.numpy.operands import setting
from lantern.compiler.library.scipy.limits import refuse_use
from lantern.compiler.library.scipy.linalg.operands import delivered, lapack_dtype, matrix, square
from lantern.compiler.library.slopes import derivative_order, detached, with_slope
from lantern.compiler.stage.real_only import admit_complex
from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def _whole(a: Any, lower: Any) -> Any:
    return symmetric(np.asarray(a if lower else a.T, np.float64))


@declare(compiled=True)
def _routine(driver: Any, has_b: bool, has_subset: bool) -> str:
    if setting(driver, "`driver`") is None:
        return "syevr" if not has_b else "sygvx" if has_subset else "sygvd"
    if driver not in (("gv", "gvd", "gvx") if has_b else ("ev", "evd", "evr", "evx")):
        raise ValueError(f"{driver!r} is no driver for a problem {'with' if has_b else 'without'} `b`")
    if has_subset and driver not in ("evr", "evx", "gvx"):
        raise ValueError(f'"{driver}" cannot compute subsets of eigenvalues')
    return "sy" + driver


@declare(compiled=True)
def _plain_eigenpairs(routine: str, a: Any, b: Any, lower: bool, subset: Any, vectors: bool) -> Any:
    found = lapack(routine, a, b, subset=subset, upper=not lower, vectors=vectors)
    if b is not None and found[-1] > len(a):
        raise LinAlgError(f"The leading minor of order {int(found[-1]) - len(a)} of B is not positive definite.")
    require_success(found[-1], "Eigenvalues did not converge")
    return found[:-1]


@declare(compiled=True)
def _refined(a: Any, b: Any, lower: bool, w: Any, v: Any) -> Any:
    weights = None if b is None else _whole(b, lower)
    return refined_eigenpairs(_whole(a, lower), weights, np.asarray(w, np.float64), np.asarray(v, np.float64))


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
    """SciPy's routine gives its vectors other signs than NumPy's."""
    a, subset = square(matrix("eigh", a, check_finite)), None
    b = None if b is None else matrix("eigh", b, check_finite)
    if b is not None and b.shape != a.shape:
        raise ValueError(f"wrong b dimensions {b.shape}, should be {a.shape}")
    if subset_by_index is not None:
        first, last = subset_by_index
        subset = int(first), int(last)
        if not 0 <= subset[0] <= subset[1] < len(a):
            raise ValueError(f"Requested eigenvalue indices are not valid. Valid range is [0, {len(a) - 1}]")
    lower, has_vectors = bool(setting(lower, "`lower`")), not setting(eigvals_only, "`eigvals_only`")
    routine, dtype = _routine(driver, b is not None, subset is not None), lapack_dtype(a, a if b is None else b)
    a = np.asarray(a, dtype)
    if not derivative_order():
        found = _plain_eigenpairs(routine, a, b, lower, subset, has_vectors)
    elif subset is None:
        found = _refined(a, b, lower, *_plain_eigenpairs(routine, a, b, lower, None, True))
    else:  # the derivatives of a vector need all the others
        w, v = _plain_eigenpairs(routine, a, b, lower, subset, True)
        values, vectors = _refined(a, b, lower, *_plain_eigenpairs(routine, a, b, lower, None, True))
        chosen = slice(subset[0], subset[1] + 1)
        signs = np.sign(np.sum(v * detached(vectors[:, chosen]), 0))
        found = with_slope(w, values[chosen]), with_slope(v, vectors[:, chosen] * signs)
    return (delivered(found[0], dtype), delivered(found[1], dtype)) if has_vectors else delivered(found[0], dtype)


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
    return delivered(np.linalg.svdvals(a), real_dtype(lapack_dtype(a)))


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
    return delivered(u, dtype), delivered(s, real_dtype(dtype)), delivered(vh, dtype)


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
        r = np.zeros(a.shape, dtype)
        r[: min(a.shape)] = np.linalg.qr(a, "r")
        return (delivered(r, dtype),)
    q, r = np.linalg.qr(a, "reduced" if mode == "economic" else "complete")
    return delivered(q, dtype), delivered(r, dtype)


admit_complex(linalg.qr, linalg.svd, linalg.svdvals)
