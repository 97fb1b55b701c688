"""LU factors. A program can see the pivots, which hang on rounding where they tie, so the values are SciPy's."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from lantern.compiler.library.numpy.linalg.matrices import from_numpy
from lantern.compiler.library.numpy.operands import setting
from lantern.compiler.library.scipy.linalg.operands import delivered, lapack_dtype, matrix, right_side, square
from lantern.compiler.library.scipy.linalg.triangular import substitute, with_unit_diagonal
from lantern.compiler.library.slopes import derivative_order, detached, with_slope
from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def _eliminated(a: Any) -> Any:
    """Both factors in one matrix, for rows that are in the order of their pivots."""
    rows = np.array(a, np.float64)
    for j in range(min(a.shape)):
        rows[j + 1 :, j] /= rows[j, j]
        rows[j + 1 :, j + 1 :] -= np.outer(rows[j + 1 :, j], rows[j, j + 1 :])
    return rows


@declare(compiled=True)
def _order_after(swaps: Any, count: int) -> Any:
    order = np.arange(count)
    for i in range(len(swaps)):
        order[i], order[swaps[i]] = order[swaps[i]], order[i]
    return order


@declare(linalg.lu_factor, compiled=True, split="arrays")
def _lu_factor(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    a = matrix("lu_factor", a, check_finite)
    both, swaps = from_numpy(linalg.lu_factor, (detached(a),), a.shape, min(a.shape), check_finite=False)
    swaps = swaps.astype(np.int32)
    if derivative_order():
        both = with_slope(both, _eliminated(a[_order_after(swaps, len(a))]))
    return delivered(both, lapack_dtype(a)), swaps


@declare(linalg.lu, compiled=True, split="arrays")
def _lu(
    a: Any, permute_l: Any = False, overwrite_a: Any = False, check_finite: Any = True, p_indices: Any = False
) -> Any:
    a = matrix("lu", a, check_finite)
    dtype, (m, n), k = lapack_dtype(a), a.shape, min(a.shape)
    places, left, right = from_numpy(linalg.lu, (detached(a),), m, (m, k), (k, n), check_finite=False, p_indices=True)
    places = places.astype(np.int32)
    if derivative_order():
        rows = np.empty(a.shape)
        rows[places] = a
        both = _eliminated(rows)
        left, right = with_slope(left, np.tril(both[:, :k], -1)), with_slope(right, np.triu(both[:k]))
    if setting(permute_l, "`permute_l`"):
        return delivered(left[places], dtype), delivered(right, dtype)
    permutation = places if setting(p_indices, "`p_indices`") else np.eye(m, dtype=dtype)[places]
    return permutation, delivered(left, dtype), delivered(right, dtype)


@declare(linalg.lu_solve, compiled=True, split="arrays")
def _lu_solve(lu_and_piv: Any, b: Any, trans: Any = 0, overwrite_b: Any = False, check_finite: Any = True) -> Any:
    both, swaps = lu_and_piv
    both = square(matrix("lu_solve", both, False))
    b = right_side("lu_solve", b, len(both), check_finite)
    if len(swaps) != len(both):
        raise ValueError("there must be a pivot for each row")
    order, left = _order_after(np.asarray(swaps), len(both)), with_unit_diagonal(both)
    if setting(trans, "`trans`") == 0:
        x = substitute(both, substitute(left, b[order], True), False)
    elif trans in (1, 2):
        x = np.empty(b.shape)
        x[order] = substitute(left.T, substitute(both.T, b, True), False)
    else:
        raise ValueError(f"`trans` cannot be {trans!r}")
    return delivered(x, lapack_dtype(both, b))
