"""Summaries of the columns of a dense or sparse matrix."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.utils.validation import check_array

import lantern
from lantern.algorithms.checks import checked
from lantern.algorithms.design import Matrix, column_means, covariance
from lantern.algorithms.dispatch import on_workers
from lantern.algorithms.fitting import ACCEPTED, canonical


class Description(NamedTuple):
    """What `describe` returns.

    `count` is the number of rows. Each other field has an element for each column, defined as in
    `scipy.stats.describe`.
    """

    count: int  # type: ignore[assignment]
    nonzero: np.ndarray
    min: np.ndarray
    max: np.ndarray
    mean: np.ndarray
    variance: np.ndarray  # over `count - 1`
    std: np.ndarray
    skewness: np.ndarray
    kurtosis: np.ndarray  # beyond that of a normal distribution


@on_workers
def describe(x: Any) -> Description:
    """The extremes and moments of each column of a dense or sparse matrix, as a `Description`.

    The zeros that a sparse matrix does not store count too. A constant column has NaN for its skewness and kurtosis.
    """
    return summarise(canonical(checked(check_array, x, input_name="x", **ACCEPTED)))


@on_workers
def correlations(x: Any) -> np.ndarray:
    """The dense matrix of Pearson's coefficients for each pair of columns, with NaN where one of them is constant."""
    return correlate(canonical(checked(check_array, x, input_name="x", ensure_min_samples=2, **ACCEPTED)))


@lantern.diff
def summarise(x: Matrix) -> Description:
    rows, columns = x.shape
    if scipy.sparse.issparse(x):
        nonzero = np.bincount(x.indices, x.data != 0, columns).astype(np.int64)
        least, most = _sparse_extremes(x)
    else:
        nonzero = (x != 0).sum(axis=0)
        least, most = x.min(axis=0).astype(np.float64), x.max(axis=0).astype(np.float64)
    means = np.clip(column_means(x, np.full(rows, 1 / rows)), least, most)  # exact for a constant column
    second, third, fourth = [_central_moment(x, means, order) for order in (2, 3, 4)]
    variances = second * rows / (rows - 1)
    skewness, kurtosis = third / second**1.5, fourth / second**2 - 3
    return Description(rows, nonzero, least, most, means, variances, np.sqrt(variances), skewness, kurtosis)


@lantern.diff
def correlate(x: Matrix) -> np.ndarray:
    weights = np.full(x.shape[0], 1 / x.shape[0])
    covariances = covariance(x, weights, column_means(x, weights))
    deviations = np.sqrt(np.diag(covariances))
    return np.clip(covariances / np.outer(deviations, deviations), -1, 1)


def _sparse_extremes(x: Matrix) -> tuple[np.ndarray, np.ndarray]:
    has_gaps = np.bincount(x.indices, minlength=x.shape[1]) < x.shape[0]
    least, most = np.where(has_gaps, 0.0, np.inf), np.where(has_gaps, 0.0, -np.inf)
    np.minimum.at(least, x.indices, x.data)
    np.maximum.at(most, x.indices, x.data)
    return least, most


def _central_moment(x: Matrix, means: np.ndarray, order: int) -> np.ndarray:
    rows, columns = x.shape
    if not scipy.sparse.issparse(x):
        return ((x - means) ** order).sum(axis=0) / rows
    gaps = rows - np.bincount(x.indices, minlength=columns)
    return (np.bincount(x.indices, (x.data - means[x.indices]) ** order, columns) + gaps * (-means) ** order) / rows
