"""Steps on the rows of a matrix, for compiled code, where a dense matrix and a CSR one need different text."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse

from lantern.algorithms.design import Matrix, shifted


def add_row(total: np.ndarray, x: Matrix, row: int, scale: float) -> None:
    if scipy.sparse.issparse(x):
        for entry in range(x.indptr[row], x.indptr[row + 1]):
            total[x.indices[entry]] += scale * x.data[entry]
    else:
        total += scale * x[row]


def element(x: Matrix, row: int, column: int, absent: Any) -> Any:
    """`x[row, column]`, or `absent` if that is not stored. The indices of a sparse `x` must be sorted."""
    if not scipy.sparse.issparse(x):
        return x[row, column]
    start, stop = x.indptr[row], x.indptr[row + 1]
    entry = start + np.searchsorted(x.indices[start:stop], column)
    return x.data[entry] if entry < stop and x.indices[entry] == column else absent


def stored(x: Matrix) -> np.ndarray:
    """The stored values, row after row."""
    return x.data if scipy.sparse.issparse(x) else x.ravel()


def centred(x: Matrix) -> tuple[Any, np.ndarray, np.ndarray]:
    """The mean of the rows, after a matrix and a row whose difference is `x` less that mean."""
    mean = x.sum(axis=0) / x.shape[0]
    x, _ = shifted(x, mean)
    return x, x.sum(axis=0) / x.shape[0], mean


def scatter(x: Matrix, offset: np.ndarray) -> float:
    """The sum of the squares of `x - offset`, where `offset` is the mean of the rows."""
    return stored(x) @ stored(x) - x.shape[0] * (offset @ offset)
