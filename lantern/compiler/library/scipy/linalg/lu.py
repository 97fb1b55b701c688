"""LU factors. A program can see the pivots, which hang on rounding where they tie, so the values are LAPACK's."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from lantern.compiler.library.numpy.linalg.lapack import lapack
from lantern.compiler.library.numpy.linalg.matrices import heights
from lantern.compiler.library.numpy.linalg.systems import division_by
from lantern.compiler.library.numpy.operands import setting
from lantern.compiler.library.scipy.linalg.operands import delivered, lapack_dtype, matrix, right_side, square
from lantern.compiler.library.scipy.linalg.triangular import substitute, with_unit_diagonal
from lantern.compiler.library.slopes import derivative_order, start_from, variation, with_slope
from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def _refined(a: Any, found: Any) -> Any:
    """Both factors in one matrix, for rows that are in the order of their pivots."""
    k = min(a.shape)
    found_l, found_u = np.tril(found[:k, :k], -1) + np.eye(k), np.triu(found[:k])
    # Only rows below the square are divided by its last pivot, which may otherwise be zero.
    is_spare = (heights(k) == 0) & (np.arange(k) == len(a) - 1)
    by_l, by_u = division_by(found_l, False), division_by(np.where(is_spare, 1, found_u[:, :k]).T, False)
    both = start_from(found)
    for _ in range(derivative_order()):
        residual = variation(a - (np.tril(both[:, :k], -1) + np.eye(len(a), k)) @ np.triu(both[:k]))
        within = by_l(residual[:k])
        turn = np.tril(by_u(within[:, :k].T).T, -1)
        step_u, step = np.triu(within - turn @ found_u), np.zeros(a.shape, found.dtype)
        step[:k, :k] = found_l @ turn
        step[:k] += step_u
        step[k:, :k] = by_u((residual[k:, :k] - found[k:, :k] @ step_u[:, :k]).T).T
        both = with_slope(found, both + step)
    return both


@declare(compiled=True)
def _order_after(swaps: Any, count: int) -> Any:
    order = np.arange(count)
    for i in range(len(swaps)):
        order[i], order[swaps[i]] = order[swaps[i]], order[i]
    return order


@declare(compiled=True)
def _factors(a: Any) -> Any:
    both, swaps, _, _, _ = lapack("getrf", np.asarray(a, lapack_dtype(a)))
    swaps = swaps.astype(np.int32)
    if derivative_order():
        both = _refined(np.asarray(a, np.float64)[_order_after(swaps, len(a))], np.asarray(both, np.float64))
    return both, swaps


@declare(linalg.lu_factor, compiled=True, split="arrays")
def _lu_factor(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    a = matrix("lu_factor", a, check_finite)
    both, swaps = _factors(a)
    return delivered(both, lapack_dtype(a)), swaps


@declare(linalg.lu, compiled=True, split="arrays")
def _lu(
    a: Any, permute_l: Any = False, overwrite_a: Any = False, check_finite: Any = True, p_indices: Any = False
) -> Any:
    a = matrix("lu", a, check_finite)
    dtype, m, k, (both, swaps) = lapack_dtype(a), len(a), min(a.shape), _factors(a)
    left, right, places = np.tril(both[:, :k], -1) + np.eye(m, k), np.triu(both[:k]), np.empty(m, np.int32)
    places[_order_after(swaps, m)] = np.arange(m)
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
