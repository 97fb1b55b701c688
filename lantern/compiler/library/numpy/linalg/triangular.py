"""Factorisations with a triangular factor: `cholesky` and `qr`."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.numpy.linalg.matrices import (
    DOUBTFUL_PIVOT,
    for_each_matrix,
    from_numpy,
    largest_compiled,
    matrices,
    named,
    result_dtype,
    square_matrices,
    symmetric,
    upper_half,
)
from lantern.compiler.library.numpy.linalg.systems import plain_inverse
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


@declare(np.linalg.cholesky, compiled=True, split="arrays")
def _cholesky(a: Any, /, *, upper: Any = False) -> Any:
    dtype, a = result_dtype(a), square_matrices(a)
    a = a.mT if setting(upper, "`upper`") else a
    fixed, found, is_done = detached(a), np.zeros(a.shape), np.zeros((*a.shape[:-2], 1), bool)
    if a.shape[-1] <= largest_compiled():
        for_each_matrix(_factor, fixed, found, is_done)
    if not np.all(is_done):
        found = from_numpy(np.linalg.cholesky, (fixed,), a.shape)
    root = start_from(found)
    if derivative_order():
        whole, inverse = symmetric(a), plain_inverse(found)
        for _ in range(derivative_order()):
            residual = inverse @ variation(whole - root @ root.mT) @ inverse.mT
            root = with_slope(found, root + found @ upper_half(residual).mT)
    return np.array(root.mT if upper else root, dtype, order="C")


@declare(compiled=True)
def completed(basis: Any, found: Any) -> Any:
    """Square orthogonal matrices, given the derivatives of their first columns.

    One further column is determined by those. Several can turn among themselves in a way that only LAPACK knows, so a
    derivative that depends on them is NaN.
    """
    count = basis.shape[-1]
    first, rest = found[..., :count], found[..., count:]
    others, scale = start_from(rest), 1.0 if rest.shape[-1] == 1 else np.nan
    for _ in range(derivative_order()):
        step = first @ variation(basis.mT @ others) + rest * variation(np.sum(others * others, -2, keepdims=True)) / 2
        others = with_slope(rest, others - scale * step)
    whole = np.empty(found.shape)
    whole[..., :count], whole[..., count:] = basis, others
    return whole


@declare()
def _refuse_mode(mode: Any) -> None:
    refuse(f"`np.linalg.qr` with `mode={mode!r}` is not supported", "use the mode 'reduced', 'complete' or 'r'")


@declare(compiled=True)
def _refined_qr(a: Any, found_q: Any, found_r: Any) -> Any:
    """For matrices with no more columns than rows."""
    q, r, inverse = start_from(found_q), start_from(found_r), plain_inverse(found_r)
    for _ in range(derivative_order()):
        residual = variation(a - q @ r) @ inverse
        within = found_q.mT @ residual
        triangle = upper_half(within + within.mT + variation(q.mT @ q))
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
    stack, (m, n) = a.shape[:-2], a.shape[-2:]
    k = min(m, n)
    inner, how = (m, mode) if mode == "complete" else (k, "reduced")
    q, r = from_numpy(np.linalg.qr, (detached(a),), (*stack, m, inner), (*stack, inner, n), mode=how)
    if derivative_order():
        basis, triangle = _refined_qr(a[..., :k], q[..., :k], r[..., :k, :k])
        carrier = np.zeros(r.shape)
        carrier[..., :k, :k], carrier[..., :k, k:] = triangle, basis.mT @ a[..., k:]
        q, r = completed(basis, q) if mode == "complete" else basis, with_slope(r, carrier)
    return np.asarray(r, dtype) if mode == "r" else named(QRResult, np.asarray(q, dtype), np.asarray(r, dtype))
