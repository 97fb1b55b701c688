"""Matrix products in which a factor is sparse."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from scipy import sparse

from lantern.compiler.library.numpy.linalg.systems import times_power
from lantern.compiler.library.numpy.matrices import is_array_like, is_scalar, plain_array
from lantern.compiler.library.scipy.limits import refuse_use
from lantern.compiler.library.scipy.sparse.arithmetic import compressed_class, scaled
from lantern.compiler.library.scipy.sparse.conversions import entries_in, made_in_any_format
from lantern.compiler.library.scipy.sparse.diagonals import diagonals_times
from lantern.compiler.library.scipy.sparse.entries import (
    in_format,
    times_dense,
    times_sparse,
    to_dense,
    transposed,
    without_zeros,
)
from lantern.compiler.library.scipy.sparse.objects import ALL, MATRICES, class_like, dense_like, entries_of, made
from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def _require_fit(first: Any, second: Any) -> None:
    if first[-1] != second[0]:
        raise ValueError(f"matmul: dimension mismatch between the shapes {first} and {second}")


@declare(compiled=True)
def _times_sparse(x: Any, other: Any) -> Any:
    _require_fit(x.shape, other.shape)
    format = "csc" if x.format == "csc" else "csr"
    right = entries_in(other, format) if other.ndim == 2 else in_format(transposed(entries_in(other, "csr")), format)
    found = times_sparse(entries_in(x, format), right)
    if x.ndim == other.ndim == 1:
        return np.asarray(to_dense(found)[0, 0])
    found = without_zeros(found)
    if x.ndim == other.ndim:
        return made_in_any_format(type(x) if x.format == other.format == "dia" else compressed_class(x), found)
    return made(class_like(type(x), "coo"), found if x.ndim == 1 else transposed(found), 1)


@declare(compiled=True, split="arrays")
def _times_dense(x: Any, dense: Any, is_transposed: bool) -> Any:
    """`x @ dense`, or `x.T @ dense`."""
    if dense.ndim > 2 and x.format == "coo":
        refuse_use("sparse.coo_array", "a factor of more than two axes", "reshape that to two")
    if dense.ndim > 2:
        raise ValueError("a sparse matrix takes a factor of one or two axes")
    _require_fit(x.shape[::-1] if is_transposed else x.shape, dense.shape)
    columns = dense[:, None] if dense.ndim == 1 else dense
    if x.format == "dia":
        x = x.T if is_transposed else x
        found = diagonals_times(x.data, x.offsets, x.shape, columns)
    else:
        e = entries_of(x)
        found = times_dense(transposed(e) if is_transposed and x.ndim == 2 else e, columns)
    found = found[:, 0] if dense.ndim == 1 else found
    return found[0] if x.ndim == 1 else found


@declare(method=(MATRICES, "__mul__"), compiled=True, split="arrays")
def _product(x: Any, other: Any) -> Any:
    if is_scalar(other):
        return scaled(x, other)
    if sparse.issparse(other):
        return _times_sparse(x, other)
    if not is_array_like(other):
        return NotImplemented
    found = _times_dense(x, np.asarray(plain_array(other)), False)
    return dense_like(x, found) if isinstance(other, np.matrix) else found


@declare(method=(MATRICES, "__rmul__"), compiled=True, split="arrays")
def _reflected_product(x: Any, other: Any) -> Any:
    if is_scalar(other):
        return scaled(x, other)
    if not is_array_like(other):
        return NotImplemented
    found = _times_dense(x, np.asarray(plain_array(other)).T, True).T
    return dense_like(x, found) if isinstance(other, np.matrix) else found


@declare(compiled=True)
def _not_scalar(x: Any) -> Any:
    if is_scalar(x):
        raise ValueError("Scalar operands are not allowed, use '*' instead")
    return x


declare(method=(ALL, "__matmul__"), compiled=True, split="arrays")(lambda x, other: _product(x, _not_scalar(other)))
declare(method=(ALL, "__rmatmul__"), compiled=True, split="arrays")(
    lambda x, other: _reflected_product(x, _not_scalar(other))
)
declare(method=(ALL, "dot"), compiled=True)(lambda x, other: _product(x, other))


@declare(method=(MATRICES, "__pow__"), compiled=True)
def matrix_power(x: Any, power: Any) -> Any:
    if x.shape[0] != x.shape[1]:
        raise TypeError("sparse matrix is not square")
    if not isinstance(power, int | np.integer) or power < 0:
        raise ValueError("the exponent must be an integer that is not negative")
    if power == 0:
        return sparse.eye_array(x.shape[0], dtype=x.dtype)
    if power == 1:
        return x.copy()
    square, rest = x @ x, operator.index(power) - 2
    return times_power(square @ x if rest & 1 else square, square, rest >> 1)
