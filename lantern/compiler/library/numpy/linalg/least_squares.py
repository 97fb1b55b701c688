"""`pinv` and `lstsq`. Their derivatives are those along matrices of the same rank."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from lantern.compiler.library.numpy.linalg.matrices import from_numpy, matrices, result_dtype
from lantern.compiler.library.numpy.linalg.spectra import svdvals
from lantern.compiler.library.slopes import derivative_order, detached, start_from, variation, with_slope
from lantern.compiler.stage.rules import declare

EPSILON = float(np.finfo(np.float64).eps)


@declare(compiled=True)
def _refined_pseudoinverse(a: Any, found: Any) -> Any:
    """`core` equals `a`, but its row and column spaces stay still as `a` moves, so it is inverted as if regular."""
    rows = a.mT @ found.mT
    core, inverse = found.mT @ (a.mT @ (a @ rows)), start_from(found)
    for _ in range(derivative_order()):
        inverse = with_slope(found, inverse - variation(inverse @ core) @ found)
    return with_slope(found, rows @ (inverse @ found.mT) @ a.mT)


@declare(np.linalg.pinv, compiled=True, split="arrays")
def _pinv(a: Any, rcond: Any = None) -> Any:
    given, wide = np.asarray(a), matrices(a)
    cutoff = np.asarray(1e-15 if rcond is None else rcond)
    found = from_numpy(np.linalg.pinv, (detached(given), cutoff), wide.mT.shape)
    inverse = _refined_pseudoinverse(wide, found) if derivative_order() else found
    # NumPy keeps the dtype of an empty array, even an integer one.
    return np.asarray(inverse, given.dtype if given.dtype.kind != "f" and not given.size else result_dtype(a))


def _fit(a: np.ndarray, b: np.ndarray, cutoff: np.ndarray) -> tuple[Any, ...]:
    x, residuals, rank, _ = np.linalg.lstsq(a, b, float(cutoff))
    return x, residuals if residuals.size else 0, rank


def _truncated_inverse(a: np.ndarray, rank: np.ndarray) -> np.ndarray:
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    kept = int(rank)
    return vh[:kept].T / s[:kept] @ u[:, :kept].T


@declare(np.linalg.lstsq, compiled=True, split="arrays")
def _lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    dtype, a, b = result_dtype(a, b), matrices(a), np.asarray(b, np.float64)
    columns = b[:, None] if b.ndim == 1 else b
    if a.ndim != 2 or columns.ndim != 2:
        raise LinAlgError("Array must be two-dimensional")
    (m, n), count, fixed = a.shape, columns.shape[1], detached(a)
    cutoff = np.asarray(EPSILON * max(m, n) if rcond is None else rcond)
    x, residuals, rank = from_numpy(_fit, (fixed, detached(columns), cutoff), (n, count), count, ())
    if derivative_order():
        x = with_slope(x, _refined_pseudoinverse(a, from_numpy(_truncated_inverse, (fixed, rank), (n, m))) @ columns)
        residuals = with_slope(residuals, np.sum((columns - a @ x) ** 2, 0))
    residuals = residuals[: count if rank == n and m > n else 0]
    x = x[:, 0] if b.ndim == 1 else x
    return np.array(x, dtype), np.array(residuals, dtype), np.int32(rank), np.asarray(svdvals(a), dtype)
