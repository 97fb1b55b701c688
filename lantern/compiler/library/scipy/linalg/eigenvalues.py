"""The twins of NumPy's `eig` and `eigvals`. The values are always complex."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from lantern.compiler.library.numpy.linalg.eigenvalues import eigenpairs, is_real_spectrum
from lantern.compiler.library.numpy.operands import setting
from lantern.compiler.library.scipy.limits import refuse_use
from lantern.compiler.library.scipy.linalg.operands import delivered, lapack_dtype, matrix, square
from lantern.compiler.stage.real_only import admit_complex
from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def _decomposed(function: str, a: Any, b: Any, vectors: bool, check_finite: Any, homogeneous: Any) -> Any:
    if b is not None:
        refuse_use(f"linalg.{function}", "`b`", "give it `np.linalg.solve(b, a)`, or use `eigh`")
    a = square(matrix(function, a, check_finite))
    dtype = lapack_dtype(a)
    found, complex_dtype = eigenpairs(np.asarray(a, dtype), vectors), np.promote_types(dtype, np.complex64)
    w = np.asarray(found[0], complex_dtype)
    values = np.stack([w, np.ones_like(w)]) if setting(homogeneous, "`homogeneous_eigvals`") else w
    if not vectors:
        return values
    if is_real_spectrum(a, w):
        return values, delivered(found[1].real.copy(), dtype)
    return values, delivered(found[1], complex_dtype)


@declare(linalg.eig, compiled=True, split="arrays")
def _eig(
    a: Any,
    b: Any = None,
    left: Any = False,
    right: Any = True,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
    homogeneous_eigvals: Any = False,
) -> Any:
    if setting(left, "`left`"):
        refuse_use("linalg.eig", "`left=True`", "take the left vectors from the rows of the right ones' inverse")
    return _decomposed("eig", a, b, bool(setting(right, "`right`")), check_finite, homogeneous_eigvals)


@declare(linalg.eigvals, compiled=True, split="arrays")
def _eigvals(
    a: Any, b: Any = None, overwrite_a: Any = False, check_finite: Any = True, homogeneous_eigvals: Any = False
) -> Any:
    return _decomposed("eigvals", a, b, False, check_finite, homogeneous_eigvals)


admit_complex(linalg.eig, linalg.eigvals)
