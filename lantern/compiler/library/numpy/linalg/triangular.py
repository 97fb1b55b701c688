"""Factorisations with a triangular factor: `cholesky` and `qr`."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.numpy.linalg.lapack import lapack, require_success
from lantern.compiler.library.numpy.linalg.matrices import (
    DOUBTFUL_PIVOT,
    LARGEST_COMPILED,
    adjoint,
    for_each_matrix,
    matrices,
    named,
    result_dtype,
    square_matrices,
    symmetric,
    upper_half,
)
from lantern.compiler.library.numpy.linalg.systems import division_by
from lantern.compiler.library.numpy.operands import setting
from lantern.compiler.library.slopes import derivative_order, detached, start_from, variation, with_slope
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare

QRResult = type(np.linalg.qr(np.eye(1)))


@declare(compiled=True)
def _factor(a: Any, root: Any, is_done: Any) -> None:
    for i in range(len(a)):
        for j in range(i + 1):
            rest = a[i, j]
            for k in range(j):
                rest -= root[i, k] * root[j, k]
            if j < i:
                root[i, j] = rest / root[j, j]
            elif rest > DOUBTFUL_PIVOT * abs(a[i, i]):
                root[i, i] = np.sqrt(rest)
            else:
                return
    is_done[0] = True


@declare(compiled=True)
def _plain_root(a: Any) -> Any:
    if not np.iscomplexobj(a) and a.shape[-1] <= LARGEST_COMPILED:
        root, is_done = np.zeros(a.shape), np.zeros((*a.shape[:-2], 1), bool)
        for_each_matrix(_factor, a, root, is_done)
        if np.all(is_done):
            return root
    root, info = lapack("potrf", a)
    require_success(info, "Matrix is not positive definite")
    return root


@declare(np.linalg.cholesky, compiled=True, split="arrays")
def _cholesky(a: Any, /, *, upper: Any = False) -> Any:
    dtype, a = result_dtype(a), square_matrices(a)
    a = adjoint(a) if setting(upper, "`upper`") else a
    found = _plain_root(detached(a))
    root = start_from(found)
    if derivative_order():
        whole, divided = symmetric(a), division_by(found, False)
        for _ in range(derivative_order()):
            residual = divided(adjoint(divided(variation(whole - root @ adjoint(root)))))
            root = with_slope(found, root + found @ adjoint(upper_half(residual)))
    return np.array(adjoint(root) if upper else root, dtype, order="C")


@declare(compiled=True)
def completed(basis: Any, found: Any) -> Any:
    """Square unitary matrices, given the derivatives of their first columns.

    One further real column is determined by those. A complex one can turn, and so can several among themselves, in a
    way that only LAPACK knows. A derivative that depends on them is NaN.
    """
    count = basis.shape[-1]
    first, rest = found[..., :count], found[..., count:]
    others, scale = start_from(rest), 1.0 if rest.shape[-1] == 1 and not np.iscomplexobj(found) else np.nan
    for _ in range(derivative_order()):
        stretch = rest * variation(np.sum(others * others, -2, keepdims=True)) / 2
        step = first @ variation(adjoint(basis) @ others) + stretch
        others = with_slope(rest, others - scale * step)
    whole = np.empty(found.shape, found.dtype)
    whole[..., :count], whole[..., count:] = basis, others
    return whole


@declare()
def _refuse_mode(mode: Any) -> None:
    refuse(f"`np.linalg.qr` with `mode={mode!r}` is not supported", "use the mode 'reduced', 'complete' or 'r'")


@declare(compiled=True)
def _refined_qr(a: Any, found_q: Any, found_r: Any) -> Any:
    """For matrices with no more columns than rows."""
    q, r, divided = start_from(found_q), start_from(found_r), division_by(found_r.mT, False)
    for _ in range(derivative_order()):
        residual = divided(variation(a - q @ r).mT).mT
        within = adjoint(found_q) @ residual
        triangle = upper_half(within + adjoint(within) + variation(adjoint(q) @ q))
        q, r = with_slope(found_q, q + residual - found_q @ triangle), with_slope(found_r, r + triangle @ found_r)
    return q, r


@declare(np.linalg.qr, compiled=True, split="arrays")
def _qr(a: Any, mode: Any = "reduced") -> Any:
    """The signs hang on the rounding of elements that should be zero, so the factors are always LAPACK's."""
    if setting(mode, "`mode`") in ("raw", "f", "full", "e", "economic"):
        _refuse_mode(mode)
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"Unrecognized mode '{mode}'")
    dtype, a = result_dtype(a), matrices(a)
    if mode == "r" and not derivative_order():
        return np.asarray(lapack("geqrf", a)[0], dtype)
    k, (r, q, _) = min(a.shape[-2:]), lapack("geqrf", a, vectors=True, full=mode == "complete")
    if derivative_order():
        basis, triangle = _refined_qr(a[..., :k], q[..., :k], r[..., :k, :k])
        carrier = np.zeros(r.shape, r.dtype)
        carrier[..., :k, :k], carrier[..., :k, k:] = triangle, adjoint(basis) @ a[..., k:]
        q, r = completed(basis, q) if mode == "complete" else basis, with_slope(r, carrier)
    return np.asarray(r, dtype) if mode == "r" else named(QRResult, np.asarray(q, dtype), np.asarray(r, dtype))
