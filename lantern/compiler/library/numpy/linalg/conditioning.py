"""How near a matrix is to being singular."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from lantern.compiler.library.numpy.linalg.matrices import check_matrices, real_dtype, result_dtype, square_matrices
from lantern.compiler.library.numpy.operands import setting
from lantern.compiler.library.slopes import detached
from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def _product_of_norms(a: Any, p: Any) -> Any:
    is_singular = np.asarray(np.linalg.slogdet(detached(a)).sign == 0)
    inverse = np.linalg.inv(np.where(is_singular[..., None, None], np.eye(a.shape[-1]), a))
    return np.where(is_singular, np.nan, np.linalg.matrix_norm(a, ord=p) * np.linalg.matrix_norm(inverse, ord=p))


@declare(np.linalg.cond, compiled=True, split="arrays")
def _cond(x: Any, p: Any = None) -> Any:
    x, p = np.asarray(x), setting(p, "`p`")
    check_matrices(x)
    if 0 in x.shape[-2:]:
        raise LinAlgError("cond is not defined on empty arrays")
    if p in (None, 2, -2):
        values = np.linalg.svdvals(x)
        found = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    else:
        found = _product_of_norms(square_matrices(x), p).astype(real_dtype(result_dtype(x)))
    return np.where(np.isnan(found) & ~np.any(np.isnan(x), (-2, -1)), np.inf, found)[()]


@declare(np.linalg.matrix_rank, compiled=True, split="arrays")
def _matrix_rank(A: Any, tol: Any = None, *, rtol: Any = None) -> Any:
    if tol is not None and rtol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    A = np.asarray(A)
    if A.ndim < 2:
        return int(np.any(A))
    values = np.linalg.svdvals(detached(A))
    if tol is None:
        relative = max(A.shape[-2:]) * np.finfo(values.dtype).eps if rtol is None else np.asarray(rtol)
        tol = np.max(values, -1, initial=0) * relative
    return np.sum(values > np.asarray(tol)[..., None], -1)
