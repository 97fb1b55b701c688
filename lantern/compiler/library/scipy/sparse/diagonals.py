"""The format "dia", in which `data[n, j]` is the element of column `j` on the diagonal `offsets[n]`."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.scipy.sparse.entries import Entries, in_format, kept, without_zeros
from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def check_diagonals(data: Any, offsets: Any) -> None:
    if data.ndim != 2 or offsets.ndim != 1 or len(data) != len(offsets):
        raise ValueError("the sparse matrix is malformed: it must have one row of `data` for each offset")


@declare(compiled=True)
def columns_on(offsets: Any, length: Any, shape: Any) -> Any:
    """The first column of diagonals that are stored to this length, and where they stop."""
    first = np.maximum(offsets, 0)
    return first, np.maximum(first, np.minimum(shape[0] + np.int64(1) * offsets, min(length, shape[1])))


@declare(compiled=True)
def entries_of_diagonals(data: Any, offsets: Any, shape: Any, index_dtype: Any) -> Any:
    """In the format "csr", without zeros."""
    check_diagonals(data, offsets)
    order, length = np.argsort(offsets), min(data.shape[1], shape[1])
    columns = np.arange(shape[0])[:, None] + offsets[order]
    is_inside = (columns >= 0) & (columns < length)
    padded = np.concatenate([data[:, :length], np.zeros((len(data), 1), data.dtype)], 1)
    values = padded[order, np.where(is_inside, columns, length)]
    pointers = (np.arange(shape[0] + 1) * len(offsets)).astype(index_dtype)
    columns = np.where(is_inside, columns, 0).astype(index_dtype)
    e = Entries(values.flatten(), pointers, columns.flatten(), shape, "csr", True)
    return without_zeros(kept(e, is_inside.flatten()))


@declare(compiled=True)
def diagonals_of(e: Any) -> Any:
    """The data and the offsets."""
    e = in_format(e, "coo")
    offsets, numbers = np.unique(e.columns - e.rows, return_inverse=True)
    data = np.zeros((len(offsets), int(np.max(e.columns, initial=-1)) + 1), e.values.dtype)
    np.add.at(data, (numbers, e.columns), e.values)
    return data, offsets


@declare(compiled=True)
def transposed_diagonals(data: Any, offsets: Any, shape: Any) -> Any:
    check_diagonals(data, offsets)
    found = np.zeros((len(offsets), shape[0]), data.dtype)
    for n in range(len(offsets)):
        first, stop = columns_on(offsets[n], data.shape[1], shape)
        found[n, first - offsets[n] : stop - offsets[n]] = data[n, first:stop]
    return found, -offsets


@declare(compiled=True)
def diagonals_times(data: Any, offsets: Any, shape: Any, dense: Any) -> Any:
    check_diagonals(data, offsets)
    found = np.zeros((shape[0], dense.shape[1]), np.promote_types(data.dtype, dense.dtype))
    for n in range(len(offsets)):
        first, stop = columns_on(offsets[n], data.shape[1], shape)
        found[first - offsets[n] : stop - offsets[n]] += data[n, first:stop, None] * dense[first:stop]
    return found
