"""The passes over a dense or sparse design matrix that linear models are made of. None of them copies a dense one.

The last axis of `coefficients` runs over the columns of `x`, and a first one, if any, over classes or targets.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse

Matrix = Any  # an array or a `csr_array`
BLOCK_ELEMENTS = 1 << 17


def times(x: Matrix, coefficients: np.ndarray) -> np.ndarray:
    """A float32 `x` meets float32 coefficients, since NumPy would otherwise convert it."""
    return (x @ coefficients.T.astype(x.dtype, copy=False)).astype(np.float64, copy=False)


def transpose_times(x: Matrix, rows: np.ndarray) -> np.ndarray:
    return (x.T @ rows.astype(x.dtype, copy=False)).T.astype(np.float64, copy=False)


def scores_of(x: Matrix, coefficients: np.ndarray) -> np.ndarray:
    """With an intercept after the coefficients of the columns."""
    return coefficients[..., -1] + times(x, coefficients[..., :-1])


def column_means(x: Matrix, weights: np.ndarray) -> np.ndarray:
    """Here and below, the `weights` of the rows add up to one."""
    if scipy.sparse.issparse(x) or x.dtype == np.float64:
        return x.T @ weights
    return (weights[:, None] * x).sum(axis=0)


def shifted(x: Matrix, origin: np.ndarray) -> tuple[Any, np.ndarray]:
    """A matrix and a row whose difference is `x - origin`, with as much subtracted as keeps a sparse `x` as sparse.

    That is the columns with no gaps. One with a gap has a variance of at least its squared mean over the number of
    rows, so subtracting its mean after a product loses few digits.
    """
    if not scipy.sparse.issparse(x):
        return x - origin, np.zeros_like(origin)
    taken = np.where(np.bincount(x.indices, minlength=x.shape[1]) == x.shape[0], origin, 0.0)
    return scipy.sparse.csr_array((x.data - taken[x.indices], x.indices, x.indptr), shape=x.shape), origin - taken


def column_variances(x: Matrix, weights: np.ndarray, means: np.ndarray) -> np.ndarray:
    """That of a constant column is exactly zero."""
    if scipy.sparse.issparse(x):
        x, rest = shifted(x, means)
        variances = x.power(2).T @ weights - rest**2
    else:
        variances, rest = (weights[:, None] * (x - means) ** 2).sum(axis=0), np.zeros_like(means)
    return variances * _exceed_rounding(variances, means, rest)


def covariance(x: Matrix, weights: np.ndarray, means: np.ndarray) -> np.ndarray:
    """The row and column of a constant column are exactly zero."""
    if scipy.sparse.issparse(x):
        x, rest = shifted(x, means)
        total = sparse_gram(x, weights) - np.outer(rest, rest)
    else:
        # Centring before the product keeps the digits of a column far from zero, and a block of it fits the cache.
        total, rest = np.zeros((len(means), len(means))), np.zeros_like(means)
        rows = max(256, BLOCK_ELEMENTS // len(means))
        for first in range(0, len(x), rows):
            block = (x[first : first + rows] - means) * np.sqrt(weights[first : first + rows])[:, None]
            total += block.T @ block
    varies = _exceed_rounding(np.diag(total), means, rest)
    return total * np.outer(varies, varies)


def sparse_gram(x: Matrix, weights: np.ndarray) -> np.ndarray:
    """The dense `x.T @ (weights[:, None] * x)`, as a sum over rows. No row may store a column twice."""
    half = np.zeros((x.shape[1], x.shape[1]))
    for row in range(x.shape[0]):
        entries = slice(x.indptr[row], x.indptr[row + 1])
        columns, values = x.indices[entries], x.data[entries]
        for first in range(len(columns)):
            line, scale = half[columns[first]], weights[row] * values[first]
            for second in range(first, len(columns)):
                line[columns[second]] += scale * values[second]
    return half + half.T - np.diag(np.diag(half))


def reciprocal(values: np.ndarray) -> np.ndarray:
    """Zero where there is none, which leaves alone a coefficient that nothing depends on."""
    return np.where(values > 0, 1 / values, 0.0)


def _exceed_rounding(variances: np.ndarray, means: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """The `rest` of a mean is subtracted after squaring, which leaves half the digits."""
    return variances > 1e-22 * means**2 + 1e-11 * rest**2
