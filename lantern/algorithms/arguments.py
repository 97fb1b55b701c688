"""Input for the algorithms that loop over rows, in the one dense and the one sparse form that they are compiled for."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from lantern.algorithms import parts
from lantern.algorithms.checks import validated
from lantern.algorithms.design import Matrix
from lantern.algorithms.fitting import ACCEPTED, canonical


def plain(x: Matrix, dtype: type = np.float64) -> Matrix:
    """With each row in one piece and of the one dtype, however large it is."""
    if parts.is_split(x):
        return parts.like(x, plain(parts.own(x), dtype))
    if scipy.sparse.issparse(x):
        return canonical(x).astype(dtype, copy=False)
    x = np.ascontiguousarray(x, dtype).view()
    x.flags.writeable = False
    return x


def training_matrix(estimator: BaseEstimator, x: Any) -> tuple[Matrix, np.dtype]:
    """Also the dtype that results must have."""
    x = validated(estimator, x, **ACCEPTED)
    return plain(x), x.dtype


def matrix_like_training(estimator: BaseEstimator, x: Any) -> tuple[Matrix, np.dtype]:
    check_is_fitted(estimator)
    x = validated(estimator, x, reset=False, **ACCEPTED)
    return plain(x), x.dtype


def generator(state: np.random.RandomState) -> np.random.Generator:
    return np.random.default_rng(state.randint(2**31))
