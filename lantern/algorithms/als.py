"""Alternating least squares, for explicit ratings with a row for each user and a column for each item."""

from __future__ import annotations

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted

import lantern
from lantern.algorithms import parts
from lantern.algorithms.arguments import matrix_like_training, plain, training_matrix
from lantern.algorithms.design import Matrix
from lantern.algorithms.dispatch import on_workers, row_by_row
from lantern.algorithms.fitting import NOT_NEGATIVE, warn_unless_converged
from lantern.algorithms.mixins import Transformer


def best_users(ratings: Matrix, items: np.ndarray, alpha: float) -> np.ndarray:
    users, ridge = np.empty((ratings.shape[0], items.shape[1])), alpha * np.eye(items.shape[1])
    targets = ratings @ items
    for user in lantern.prange(len(users)):
        rated = items[ratings.indices[ratings.indptr[user] : ratings.indptr[user + 1]]]
        users[user] = np.linalg.solve(rated.T @ rated + ridge, targets[user])
    return users


def best_items(ratings: Matrix, users: np.ndarray, alpha: float) -> tuple[np.ndarray, float]:
    """Also the objective that they reach."""
    grams = np.zeros((ratings.shape[1], users.shape[1], users.shape[1]))
    for user in range(len(users)):
        square = np.outer(users[user], users[user])
        for item in ratings.indices[ratings.indptr[user] : ratings.indptr[user + 1]]:
            grams[item] += square
    targets = ratings.T @ users
    items = np.linalg.solve(grams + alpha * np.eye(users.shape[1]), targets[:, :, None])[:, :, 0]
    return items, ratings.data @ ratings.data - np.sum(items * targets) + alpha * np.sum(users**2)


def rebalanced(items: np.ndarray, users: np.ndarray) -> np.ndarray:
    """The items of the factors that have the same product and the least penalty. Alternation nears them only slowly."""
    squares, turn = np.linalg.eigh(users.T @ users)
    loadings = items @ (turn * np.sqrt(np.maximum(squares, 0.0)))
    loadings = loadings @ np.linalg.eigh(loadings.T @ loadings)[1][:, ::-1]
    values = np.linalg.norm(loadings, axis=0)
    return loadings * np.where(values > 0, 1 / np.sqrt(values), 0.0)


@lantern.diff
def alternate(
    ratings: Matrix, items: np.ndarray, alpha: float, max_iter: int, tol: float
) -> tuple[np.ndarray, int, bool]:
    """The items' factors, the number of iterations, and whether the last gained less than `tol` of the objective."""
    last = np.inf
    for iteration in range(1, max_iter + 1):
        users = best_users(ratings, items, alpha)
        items, objective = best_items(ratings, users, alpha)
        items = rebalanced(items, users)
        if last - objective <= tol * objective:
            return items, iteration, True
        last = objective
    return items, max_iter, False


compiled_users = lantern.diff(best_users)


def observed(x: Matrix) -> Any:
    """Every element of a dense matrix is observed, and so its zeros are stored."""
    if scipy.sparse.issparse(x):
        return x
    rows, columns = x.shape
    pattern = np.tile(np.arange(columns), rows), np.arange(rows + 1) * columns
    return plain(scipy.sparse.csr_array((x.ravel(), *pattern), shape=x.shape))


class ALS(Transformer, BaseEstimator):
    """Alternating least squares, which factors a matrix of ratings with a row for each user and a column for each item.

    The product `users @ components_` fits the stored entries of a sparse matrix, even those that are zero, or all
    entries of a dense one. It minimises the sum of their squared errors, plus `alpha` times the sum of the squares of
    both factors. There are no bias terms.
    """

    _parameter_constraints = {
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "alpha": [Interval(Real, 0, None, closed="neither")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [NOT_NEGATIVE],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_components: int = 10,
        *,
        alpha: float = 1.0,
        max_iter: int = 200,
        tol: float = 1e-4,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    @on_workers
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn `components_`, shaped (n_components, items), from the ratings, and return the estimator."""
        self._validate_params()
        x, dtype = training_matrix(self, X)
        ratings = parts.like(x, own := observed(parts.own(x)))
        size, count = parts.combined(x, np.array([np.abs(own.data).sum(), own.nnz]))
        # At this size, `alpha` weighs about as much in the first step as it does at the optimum.
        size = np.sqrt(size / max(count, 1) / self.n_components)
        start = size * np.abs(check_random_state(self.random_state).standard_normal((x.shape[1], self.n_components)))
        items, self.n_iter_, converged = alternate(
            ratings, start, float(self.alpha), int(self.max_iter), float(self.tol)
        )
        warn_unless_converged(self, converged or self.tol == 0, self.n_iter_)
        self.components_, self._n_features_out = items.T.astype(dtype, order="C"), self.n_components
        return self

    @row_by_row
    def transform(self, X: Any) -> np.ndarray:
        """The factors of the users who gave these ratings, whether or not `fit` saw them."""
        x, dtype = matrix_like_training(self, X)
        return compiled_users(observed(x), plain(self.components_.T), float(self.alpha)).astype(dtype, copy=False)

    @row_by_row
    def inverse_transform(self, X: Any) -> np.ndarray:
        """The rating of every item that is predicted for users with these factors."""
        check_is_fitted(self)
        return check_array(X, dtype=[np.float64, np.float32]) @ self.components_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
