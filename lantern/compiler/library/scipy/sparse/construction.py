"""The functions that build sparse matrices: from diagonals, from blocks, and from parts of others."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
from scipy import sparse

from lantern.compiler.library.numpy.matrices import is_scalar, plain_array
from lantern.compiler.library.scipy.sparse.conversions import (
    as_format,
    checked_shape,
    construct,
    from_diagonals,
)
from lantern.compiler.library.scipy.sparse.entries import (
    Entries,
    canonical,
    changed,
    checked_coordinates,
    dropped_marks,
    kept,
    with_values,
)
from lantern.compiler.library.scipy.sparse.objects import ARRAYS, class_like, fitting_dtype, made
from lantern.compiler.library.scipy.sparse.tidying import present_entries
from lantern.compiler.library.slopes import derivative_order
from lantern.compiler.stage.rules import declare

_UNSET = inspect.signature(sparse.diags).parameters["dtype"].default


@declare(compiled=True, split="arrays")
def _from_listed_diagonals(cls: Any, diagonals: Any, offsets: Any, shape: Any, format: Any, dtype: Any) -> Any:
    if is_scalar(offsets):
        if len(diagonals) and not is_scalar(diagonals[0]):
            raise ValueError("Different number of diagonals and offsets.")
        lines = [np.atleast_1d(np.asarray(diagonals))]
    else:
        lines = [np.atleast_1d(np.asarray(each)) for each in diagonals]
    offsets = np.atleast_1d(np.asarray(offsets)).astype(np.int64)
    if len(lines) != len(offsets):
        raise ValueError("Different number of diagonals and offsets.")
    side = len(lines[0]) + abs(int(offsets[0]))
    height, width = (side, side) if shape is None else checked_shape(cls, shape)
    natural = np.concatenate([each[:0] for each in lines]).dtype
    if dtype is None or dtype is _UNSET:
        dtype = np.float64 if dtype is _UNSET and natural.kind != "f" else natural
    lengths = np.minimum(height + offsets, width - offsets)
    data = np.zeros((len(offsets), max(0, int(np.max(lengths + np.maximum(offsets, 0))))), dtype)
    for n, line in enumerate(lines):
        first, length = max(0, int(offsets[n])), min(int(lengths[n]), height, width)
        if length < 0:
            raise ValueError(f"Offset {offsets[n]} (index {n}) out of bounds")
        data[n, first : first + length] = line[:length]
    return as_format(from_diagonals(cls, data, offsets, (height, width)), format)


@declare(sparse.diags_array, compiled=True)
def _diags_array(
    diagonals: Any, /, *, offsets: Any = 0, shape: Any = None, format: Any = None, dtype: Any = _UNSET
) -> Any:
    return _from_listed_diagonals(sparse.dia_array, diagonals, offsets, shape, format, dtype)


@declare(sparse.diags, compiled=True)
def _diags(diagonals: Any, offsets: Any = 0, shape: Any = None, format: Any = None, dtype: Any = _UNSET) -> Any:
    return _from_listed_diagonals(sparse.dia_matrix, diagonals, offsets, shape, format, dtype)


@declare(sparse.spdiags, compiled=True, split="arrays")
def _spdiags(data: Any, diags: Any, m: Any = None, n: Any = None, format: Any = None) -> Any:
    data = plain_array(data)
    shape = (len(data[0]),) * 2 if m is None and n is None else m if n is None else (m, n)
    return as_format(from_diagonals(sparse.dia_matrix, np.asarray(data), diags, shape), format)


@declare(compiled=True)
def _eye(cls: Any, m: Any, n: Any, k: Any, dtype: Any, format: Any) -> Any:
    shape = int(m), int(m if n is None else n)
    return as_format(from_diagonals(cls, np.ones((1, max(0, min(shape[0] + k, shape[1]))), dtype), k, shape), format)


@declare(sparse.eye_array, compiled=True)
def _eye_array(m: Any, n: Any = None, *, k: Any = 0, dtype: Any = float, format: Any = None) -> Any:
    return _eye(sparse.dia_array, m, n, k, dtype, format)


@declare(sparse.eye, compiled=True)
def _eye_matrix(m: Any, n: Any = None, k: Any = 0, dtype: Any = float, format: Any = None) -> Any:
    return _eye(sparse.dia_matrix, m, n, k, dtype, format)


@declare(sparse.identity, compiled=True)
def _identity(n: Any, dtype: Any = "d", format: Any = None) -> Any:
    return _eye(sparse.dia_matrix, n, n, 0, dtype, format)


@declare(compiled=True, split="arrays")
def listed(x: Any) -> Any:
    """The entries of a sparse or dense matrix in the format "coo", alike for all under one derivative."""
    e = checked_coordinates(present_entries(x if sparse.issparse(x) else construct(sparse.coo_matrix, x)))
    return changed(e, dropped=dropped_marks(e), is_canonical=False)


@declare(compiled=True)
def joined(parts: Any, corners: Any, shape: Any) -> Any:
    """Entries in the format "coo", each with its first row and column in the whole."""
    rows, columns = np.concatenate([e.rows for e in parts]), np.concatenate([e.columns for e in parts])
    dtype, counts = fitting_dtype(rows.dtype, shape), np.array([len(e.values) for e in parts], np.int64)
    corners = np.array(corners, np.int64).reshape(-1, 2)
    rows, columns = rows + np.repeat(corners[:, 0], counts), columns + np.repeat(corners[:, 1], counts)
    values = np.concatenate([e.values for e in parts])
    dropped = np.concatenate([e.dropped for e in parts]) if derivative_order() else None
    return Entries(values, rows.astype(dtype), columns.astype(dtype), shape, "coo", False, dropped)


@declare(compiled=True)
def _kind_of(blocks: Any) -> Any:
    return sparse.coo_array if any([isinstance(x, ARRAYS) for x in blocks]) else sparse.coo_matrix


@declare(compiled=True)
def _finished(kind: Any, e: Any, blocks: Any, format: Any, dtype: Any) -> Any:
    """Blocks that all have one compressed format give that."""
    e = e if dtype is None else changed(e, values=e.values.astype(dtype))
    for shared in "csr", "csc":
        if format in (None, shared) and all([sparse.issparse(x) and x.format == shared for x in blocks]):
            return made(class_like(kind, shared), e)
    return as_format(made(kind, e), format)


@declare(compiled=True)
def _stacked(blocks: Any, axis: int, format: Any, dtype: Any) -> Any:
    if len(blocks) == 0:
        raise ValueError("there are no blocks to stack")
    parts, corners, length = [listed(x) for x in blocks], [], 0
    breadth = parts[0].shape[1 - axis]
    for e in parts:
        if e.shape[1 - axis] != breadth:
            raise ValueError(f"blocks of {breadth} and {e.shape[1 - axis]} do not fit along axis {1 - axis}")
        corners.append((0, length) if axis else (length, 0))
        length += e.shape[axis]
    e = joined(parts, corners, (breadth, length) if axis else (length, breadth))
    return _finished(_kind_of(blocks), e, blocks, format, dtype)


declare(sparse.vstack, compiled=True)(lambda blocks, format=None, dtype=None: _stacked(blocks, 0, format, dtype))
declare(sparse.hstack, compiled=True)(lambda blocks, format=None, dtype=None: _stacked(blocks, 1, format, dtype))


@declare(compiled=True)
def _from_blocks(blocks: Any, format: Any, dtype: Any, kind: Any) -> Any:
    heights, widths = [0] * len(blocks), [0] * len(blocks[0])
    if any([len(row) != len(widths) for row in blocks]):
        raise ValueError("blocks must be 2-D")
    given = [(i, j, listed(x)) for i, row in enumerate(blocks) for j, x in enumerate(row) if x is not None]
    for i, j, e in given:
        if heights[i] not in (0, e.shape[0]) or widths[j] not in (0, e.shape[1]):
            raise ValueError(f"the block at ({i}, {j}) has the shape {e.shape}, which does not fit its neighbours")
        heights[i], widths[j] = e.shape
    corners = [(sum(heights[:i]), sum(widths[:j])) for i, j, _ in given]
    e, flat = (
        joined([e for _, _, e in given], corners, (sum(heights), sum(widths))),
        [x for row in blocks for x in row],
    )
    return _finished(_kind_of(flat) if kind is None else kind, e, flat, format, dtype)


declare(sparse.bmat, compiled=True)(lambda blocks, format=None, dtype=None: _from_blocks(blocks, format, dtype, None))


@declare(sparse.block_array, compiled=True)
def _block_array(blocks: Any, *, format: Any = None, dtype: Any = None) -> Any:
    return _from_blocks(blocks, format, dtype, sparse.coo_array)


@declare(compiled=True, split="arrays")
def _every_element(x: Any) -> Any:
    dense = np.atleast_2d(x)
    rows, columns = np.divmod(np.arange(dense.size), max(dense.shape[1], 1))
    dtype = fitting_dtype(np.int32, dense.shape)
    e = Entries(dense.flatten(), rows.astype(dtype), columns.astype(dtype), dense.shape, "coo")
    return changed(e, dropped=dropped_marks(e))


@declare(sparse.block_diag, compiled=True)
def _block_diag(mats: Any, format: Any = None, dtype: Any = None) -> Any:
    parts, corners = [_every_element(x) if type(x) is np.ndarray else listed(x) for x in mats], []
    height = width = 0
    for e in parts:
        corners.append((height, width))
        height, width = height + e.shape[0], width + e.shape[1]
    return _finished(_kind_of(mats), joined(parts, corners, (height, width)), [None], format, dtype)


@declare(sparse.kron, compiled=True, split="arrays")
def _kron(A: Any, B: Any, format: Any = None) -> Any:
    a, b = listed(A), listed(B)
    shape = a.shape[0] * b.shape[0], a.shape[1] * b.shape[1]
    dtype = fitting_dtype(a.rows.dtype, shape)
    rows = (a.rows[:, None] * np.int64(b.shape[0]) + b.rows).astype(dtype).flatten()
    columns = (a.columns[:, None] * np.int64(b.shape[1]) + b.columns).astype(dtype).flatten()
    dropped = (a.dropped[:, None] | b.dropped).flatten() if derivative_order() else None
    e = Entries(a.values, rows, columns, shape, "coo", False, dropped)
    return as_format(made(_kind_of((A, B)), with_values(e, (a.values[:, None] * b.values).flatten())), format)


@declare(sparse.kronsum, compiled=True, split="arrays")
def _kronsum(A: Any, B: Any, format: Any = None) -> Any:
    kind = _kind_of((A, B))
    a, b = construct(kind, A), construct(kind, B)
    if a.shape[0] != a.shape[1] or b.shape[0] != b.shape[1]:
        raise ValueError("the matrices of a Kronecker sum must be square")
    cls, dtype = class_like(kind, "dia"), np.promote_types(a.dtype, b.dtype)
    ones_for_a, ones_for_b = _eye(cls, a.shape[0], None, 0, dtype, None), _eye(cls, b.shape[0], None, 0, dtype, None)
    return as_format(_kron(ones_for_b, a, "coo") + _kron(b, ones_for_a, "coo"), format)


@declare(compiled=True)
def _triangle(x: Any, is_kept: Any, format: Any) -> Any:
    e = listed(x)
    return as_format(made(_kind_of((x,)), kept(e, is_kept(e.columns.astype(np.int64) - e.rows))), format)


declare(sparse.tril, compiled=True)(lambda A, k=0, format=None: _triangle(A, lambda offsets: offsets <= k, format))
declare(sparse.triu, compiled=True)(lambda A, k=0, format=None: _triangle(A, lambda offsets: offsets >= k, format))


@declare(sparse.find, compiled=True, split="arrays")
def _find(A: Any) -> Any:
    e = canonical(listed(A))
    return e.rows[e.values != 0], e.columns[e.values != 0], e.values[e.values != 0]
