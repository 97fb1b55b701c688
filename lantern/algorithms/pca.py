"""Principal components."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np
import scipy.sparse
import sklearn.decomposition
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.extmath import svd_flip
from sklearn.utils.validation import check_is_fitted

import lantern
from lantern.algorithms import parts, svd
from lantern.algorithms.arguments import matrix_like_training, plain, training_matrix
from lantern.algorithms.design import Matrix, shifted
from lantern.algorithms.dispatch import on_workers, row_by_row
from lantern.algorithms.fitting import require
from lantern.algorithms.mixins import Transformer
from lantern.algorithms.rows import centred, scatter

MOST_ITERATIONS = 2000
LEAST_TOLERANCE = 1e-10
WIDEST_COVARIANCE = 1000


@lantern.diff
def principal_axes(x: Matrix, decompose: Callable[..., Any], *settings: Any) -> tuple[Any, ...]:
    """The mean, the sum of squares about it, and all that a function of `svd` gives."""
    x, offset, mean = centred(x)
    return mean, scatter(x, offset), *decompose(x, offset, *settings)


def axes_of_parts(x: Matrix) -> tuple[Any, ...]:
    """As `principal_axes` by SVD. A worker's triangular factor has the same values and axes as its centred rows."""
    mean = parts.total(x) / x.shape[0]
    factors = parts.stacked(x, np.linalg.qr(parts.own(x) - mean, mode="r")).collect()
    return mean, np.sum(factors**2), *svd.by_svd(factors, np.zeros_like(mean))


@lantern.diff
def project(x: Matrix, mean: np.ndarray, axes: np.ndarray) -> np.ndarray:
    x, offset = shifted(x, mean)
    return x @ axes.T - axes @ offset


class PCA(Transformer, BaseEstimator):
    """Principal component analysis, with scikit-learn's parameters. A sparse `X` stays sparse.

    The solver `"arpack"` reaches ARPACK's result by LOBPCG. `n_components="mle"` is not supported.
    """

    _parameter_constraints = sklearn.decomposition.PCA._parameter_constraints

    def __init__(
        self,
        n_components: Any = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state

    @on_workers
    def fit(self, X: Any, y: Any = None) -> Self:
        """Set `components_`, `mean_`, `explained_variance_` and the like, and return the estimator. `y` is ignored."""
        self._validate_params()
        require(self, "every power iteration is normalised by QR", power_iteration_normalizer=("auto", "QR"))
        if self.n_components == "mle":
            raise ValueError("PCA does not support n_components='mle'. Give a number, or a share of the variance.")
        x, dtype = training_matrix(self, X)
        rank, solver = min(x.shape), self._choose_solver(x)
        count = self._count_components(x, solver)
        mean, total, values, axes = self._decompose(x, solver, count)
        with np.errstate(invalid="ignore"):  # constant data has no variance to share
            variances, ratios = values**2 / (x.shape[0] - 1), values**2 / total
        if not isinstance(count, Integral):
            count = min(int(np.searchsorted(np.cumsum(ratios), count, side="right")) + 1, rank)
        # The sum of the small values, where they are known, has more digits than the total less the large ones.
        rest = np.sum(values[count:] ** 2) if len(values) >= rank else max(total - np.sum(values[:count] ** 2), 0.0)
        self.noise_variance_ = float(rest / (x.shape[0] - 1) / (rank - count)) if count < rank else 0.0
        self.n_samples_, self.n_components_, self._n_features_out = x.shape[0], count, count
        self.mean_ = mean.astype(dtype)
        self.components_ = svd_flip(None, axes[:count].astype(dtype, order="C"), u_based_decision=False)[1]
        self.singular_values_ = values[:count].astype(dtype)
        self.explained_variance_ = variances[:count].astype(dtype)
        self.explained_variance_ratio_ = ratios[:count].astype(dtype)
        return self

    @row_by_row
    def transform(self, X: Any) -> np.ndarray:
        """The coordinates of the centred rows along the components, shaped (rows, n_components)."""
        x, dtype = matrix_like_training(self, X)
        axes = self.components_ / self._scales()[:, None]
        return project(x, plain(self.mean_), plain(axes)).astype(dtype, copy=False)

    @row_by_row
    def inverse_transform(self, X: Any) -> np.ndarray:
        """The rows that these coordinates stand for, in the original columns."""
        check_is_fitted(self)
        return check_array(X, dtype=[np.float64, np.float32]) * self._scales() @ self.components_ + self.mean_

    def get_covariance(self) -> np.ndarray:
        """The covariance of the probabilistic model: that of the components, plus equal noise in every direction."""
        axes = self.components_ * self._scales()[:, None]
        signal = np.maximum(self.explained_variance_ - self.noise_variance_, 0)
        return axes.T * signal @ axes + self.noise_variance_ * np.eye(axes.shape[1], dtype=axes.dtype)

    def get_precision(self) -> np.ndarray:
        """The inverse of `get_covariance()`."""
        return np.linalg.inv(self.get_covariance())

    @row_by_row
    def score_samples(self, X: Any) -> np.ndarray:
        """The log-likelihood of each row under the probabilistic model. `X` must be dense."""
        if scipy.sparse.issparse(X):
            raise TypeError("The likelihood of sparse rows needs them dense. Use X.toarray().")
        x, dtype = matrix_like_training(self, X)
        variances, axes = np.linalg.eigh(self.get_covariance().astype(float))
        if variances[0] <= 0:
            return np.full(x.shape[0], -np.inf, dtype)
        standard = project(x, plain(self.mean_), plain((axes / np.sqrt(variances)).T))
        return (-(np.sum(standard**2, axis=1) + np.sum(np.log(2 * np.pi * variances))) / 2).astype(dtype)

    @on_workers
    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(parts.mean(self.score_samples(X)))

    def _scales(self) -> np.ndarray:
        spreads = np.sqrt(self.explained_variance_)
        return np.maximum(spreads, np.finfo(spreads.dtype).eps) if self.whiten else np.ones_like(spreads)

    def _choose_solver(self, x: Matrix) -> str:
        (rows, columns), sparse = x.shape, parts.is_sparse(x)
        if sparse and self.svd_solver == "full":
            raise TypeError("svd_solver='full' would make the sparse input dense. Use any other solver.")
        if self.svd_solver != "auto":
            return self.svd_solver
        if columns <= WIDEST_COVARIANCE and (sparse or rows >= 10 * columns):
            return "covariance_eigh"
        if sparse:
            return "arpack"
        few = isinstance(self.n_components, Integral) and 1 <= int(self.n_components) < 0.8 * min(x.shape)
        return "randomized" if few and max(x.shape) > 500 else "full"

    def _count_components(self, x: Matrix, solver: str) -> Any:
        """A number of components, or the share of the variance that they must explain."""
        rank, least = min(x.shape), int(solver in ("arpack", "randomized"))
        if self.n_components is None:  # ARPACK cannot find the last
            by_arpack = self.svd_solver == "arpack" or (self.svd_solver == "auto" and parts.is_sparse(x))
            return max(rank - by_arpack, 1)
        if not least <= self.n_components <= rank:
            raise ValueError(
                f"n_components={self.n_components} must be between {least} and min(n_samples, n_features)={rank} "
                f"with svd_solver={solver!r}"
            )
        return self.n_components

    def _decompose(self, x: Matrix, solver: str, count: int) -> tuple[Any, ...]:
        if solver == "full" and parts.is_split(x):
            return axes_of_parts(x)
        if solver in ("full", "covariance_eigh"):
            return principal_axes(x, svd.by_svd if solver == "full" else svd.by_gram_matrix)
        state = check_random_state(self.random_state)
        if solver == "randomized":
            powers = svd.usual_powers(count, x.shape) if self.iterated_power == "auto" else int(self.iterated_power)
            sketch = state.normal(size=(x.shape[1], count + self.n_oversamples))
            return principal_axes(x, svd.by_sketch, sketch, powers)[:-1]
        start, tol = state.normal(size=(x.shape[1], count)), max(float(self.tol), LEAST_TOLERANCE)
        *found, converged = principal_axes(x, svd.by_iteration, start, tol, MOST_ITERATIONS)
        if not converged:
            message = f"The components did not converge in {MOST_ITERATIONS} iterations. Increase tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return tuple(found)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.svd_solver != "full"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
