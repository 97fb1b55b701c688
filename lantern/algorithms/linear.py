"""Linear regression, plain and with a ridge."""

from __future__ import annotations

import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.linalg import LinAlgWarning
from sklearn.base import MultiOutputMixin
from sklearn.utils._param_validation import Interval

from lantern.algorithms import parts
from lantern.algorithms.checks import row_weights, validated
from lantern.algorithms.design import Matrix
from lantern.algorithms.dispatch import on_workers
from lantern.algorithms.fitting import (
    ACCEPTED,
    NOT_NEGATIVE,
    LinearModel,
    canonical,
    require,
    warn_unless_converged,
)
from lantern.algorithms.least_squares import Problem, by_cholesky, by_conjugate_gradients, by_singular_values
from lantern.algorithms.mixins import Regressor

STEPS_PER_COLUMN = 10
DIRECT_ACCURACY = 1e-10  # for conjugate gradients where scikit-learn would solve directly


def _is_narrow(x: Matrix) -> bool:
    """Whether it pays to form and factor `x.T @ x`."""
    rows, columns = x.shape
    return columns <= (256 if parts.is_sparse(x) else np.clip(rows, 1024, 4096))


class _LeastSquares(MultiOutputMixin, Regressor, LinearModel):
    fit_intercept: bool

    def predict(self, X: Any) -> np.ndarray:
        """`X @ coef_.T + intercept_`."""
        return self._scores(X)

    def _validated(self, x: Any, y: Any) -> tuple[Matrix, np.ndarray]:
        self._validate_params()
        require(self, "it has no bounds on coefficients", positive=(False,))
        return validated(self, x, y, y_numeric=True, multi_output=True, **ACCEPTED)

    def _problem(self, x: Matrix, y: np.ndarray, weights: np.ndarray, alpha: Any) -> Problem:
        own = parts.own(y)
        targets = parts.like(y, np.array(own.T, np.float64, order="C", ndmin=2), axis=1)
        alphas = np.ravel(alpha).astype(np.float64)
        if len(alphas) not in (1, len(targets)):
            raise ValueError(
                f"Number of targets and number of penalties do not correspond: {len(alphas)} != {len(targets)}"
            )
        if not np.all((alphas >= 0) & np.isfinite(alphas)):
            raise ValueError(f"alpha must be finite and not negative, got {alpha}")
        total = parts.total(weights)
        penalties = np.full(len(targets), alphas / total)
        return Problem(canonical(x), targets, weights / total, penalties, float(self.fit_intercept))

    def _keep(self, coefficients: np.ndarray, intercepts: np.ndarray, x: Matrix, y: np.ndarray) -> None:
        which = 0 if y.ndim == 1 else slice(None)
        self.coef_ = coefficients.astype(x.dtype)[which]
        self.intercept_ = intercepts.astype(x.dtype)[which] if self.fit_intercept else 0.0


class LinearRegression(_LeastSquares):
    """Least squares. Of the solutions that collinear columns allow, it gives the one of least norm.

    It factors `X.T @ X` if `X` has few columns, and only then has `rank_` and `singular_`. Otherwise it uses conjugate
    gradients. `positive` and `n_jobs` must keep their defaults.
    """

    _parameter_constraints = {
        "fit_intercept": ["boolean"],
        "copy_X": ["boolean"],
        "tol": [NOT_NEGATIVE],
        "positive": ["boolean"],
    }

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    @on_workers
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Set `coef_` and `intercept_`, and return the estimator. `y` is shaped (rows,) or (rows, targets)."""
        require(self, "lantern.set_num_threads sets its threads", n_jobs=(None,))
        x, y = self._validated(X, y)
        weights = row_weights(sample_weight, x)
        problem = self._problem(x, y, weights, 0.0)
        if _is_narrow(x):
            coefficients, intercepts, singular = by_singular_values(problem, float(self.tol))
            self.singular_ = singular[: min(x.shape)] * np.sqrt(parts.total(weights))
            self.rank_ = int(np.sum(singular > max(self.tol, 1e-15) * singular[0]))
        else:
            tol = float(self.tol if parts.is_sparse(x) else min(self.tol, DIRECT_ACCURACY))
            most = STEPS_PER_COLUMN * x.shape[1]
            coefficients, intercepts, _, has_converged = by_conjugate_gradients(problem, tol, most)
            warn_unless_converged(self, has_converged, most)
            for stale in ("singular_", "rank_"):
                self.__dict__.pop(stale, None)
        self._keep(coefficients, intercepts, x, y)
        return self


class Ridge(_LeastSquares):
    """Least squares plus `alpha * |w|**2`. Each target may have its own `alpha`.

    `solver` is `"cholesky"`, `"cg"`, or `"auto"`, which chooses by the shape of `X`. `positive` is not supported.
    """

    _parameter_constraints = {
        "alpha": [NOT_NEGATIVE, "array-like"],
        "fit_intercept": ["boolean"],
        "copy_X": ["boolean"],
        "max_iter": [Interval(Integral, 1, None, closed="left"), None],
        "tol": [NOT_NEGATIVE],
        "positive": ["boolean"],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state

    @on_workers
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Set `coef_` and `intercept_`, and return the estimator. `y` is shaped (rows,) or (rows, targets)."""
        require(self, "it has two solvers of its own", solver=("auto", "cg", "cholesky"))
        x, y = self._validated(X, y)
        problem = self._problem(x, y, row_weights(sample_weight, x), self.alpha)
        self.solver_ = self.solver if self.solver != "auto" else "cholesky" if _is_narrow(x) else "cg"
        if self.solver_ == "cholesky":
            coefficients, intercepts = self._solve_directly(problem)
            self.n_iter_ = np.ones(len(intercepts), np.int64)
        else:
            stands_in = self.solver == "auto" and not parts.is_sparse(x)
            tol = float(min(self.tol, DIRECT_ACCURACY) if stands_in else self.tol)
            most = int(self.max_iter or STEPS_PER_COLUMN * x.shape[1])
            coefficients, intercepts, self.n_iter_, has_converged = by_conjugate_gradients(problem, tol, most)
            warn_unless_converged(self, has_converged, most)
        self._keep(coefficients, intercepts, x, y)
        if len(coefficients) == 1:  # as scikit-learn does for a ridge, but not for plain least squares
            self.coef_ = self.coef_.ravel()
        return self

    def _solve_directly(self, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
        try:
            return by_cholesky(problem)
        except np.linalg.LinAlgError:
            message = "Ill-conditioned matrix: the columns are collinear. Using the least-squares solution instead."
            warnings.warn(message, LinAlgWarning, stacklevel=4)
            self.solver_ = "svd"
            return by_singular_values(problem, 0.0)[:2]
