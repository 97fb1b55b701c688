"""Three solvers for the weighted mean of squared errors, plus `penalties[t] * |w|**2` for each target `t`.

`y` has a row for each target, and the `weights` of the rows of `x` add up to one.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

import lantern
from lantern.algorithms.conjugate_gradients import conjugate_gradients
from lantern.algorithms.design import (
    Matrix,
    column_means,
    column_variances,
    covariance,
    reciprocal,
    times,
    transpose_times,
)

LEAST_EIGENVALUE = 1e-13  # of a matrix of correlations, below which it cannot be told from rounding
REFINEMENTS = 3


class Problem(NamedTuple):
    x: Matrix
    y: np.ndarray
    weights: np.ndarray
    penalties: np.ndarray
    centring: float  # 1 with an intercept, and 0 without


def squared_error(
    w: np.ndarray, x: Matrix, y: np.ndarray, weights: np.ndarray, means: np.ndarray, penalty: float
) -> Any:
    """With `y` centred, the columns' `means` stand for the best intercept."""
    intercept = -(means @ w)
    return (np.sum(weights * (intercept + times(x, w) - y) ** 2) + penalty * (w @ w)) / 2


@lantern.diff
def by_cholesky(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients and intercepts. Collinear columns raise `LinAlgError`, unless the penalty parts them."""
    x, y, weights, penalties, centring = problem
    means, offsets = centring * column_means(x, weights), centring * (y @ weights)
    gram = covariance(x, weights, means)
    coefficients, factor = np.zeros((len(y), len(means))), np.zeros(gram.shape)
    for target in range(len(y)):
        if target == 0 or penalties[target] != penalties[target - 1]:
            factor = np.linalg.cholesky(gram + penalties[target] * np.eye(len(means)))
            if np.any(np.diag(factor) ** 2 < LEAST_EIGENVALUE * np.diag(gram)):
                raise np.linalg.LinAlgError("Matrix is singular up to rounding")
        right = _moments(x, y[target] - offsets[target], weights, means)
        coefficients[target] = scipy.linalg.cho_solve((factor, True), right, check_finite=False)
    return coefficients, offsets - coefficients @ means


@lantern.diff
def by_singular_values(problem: Problem, tol: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The least coefficients, the intercepts, and the singular values. Those below `tol` of the largest count as 0."""
    x, y, weights, penalties, centring = problem
    means, offsets = centring * column_means(x, weights), centring * (y @ weights)
    gram = covariance(x, weights, means)
    # A root that is taken of the correlations keeps the digits of columns whose scales are far apart.
    deviations = np.sqrt(np.diag(gram))
    values, vectors = np.linalg.eigh(gram * np.outer(reciprocal(deviations), reciprocal(deviations)))
    root = (vectors * np.sqrt(np.where(values > LEAST_EIGENVALUE * values[-1], values, 0.0))).T * deviations
    _, singular, directions = np.linalg.svd(root)
    is_kept = singular > max(tol, 1e-15) * singular[0]
    coefficients = np.zeros((len(y), len(means)))
    for target in range(len(y)):
        w, centred = coefficients[target], y[target] - offsets[target]
        scales = is_kept * reciprocal(singular**2 + penalties[target])
        for _ in range(REFINEMENTS):  # each wins back digits that squaring `x` lost
            gradient = lantern.grad(squared_error)(w, x, centred, weights, means, penalties[target])
            w -= (scales * (directions @ gradient)) @ directions
    return coefficients, offsets - coefficients @ means, singular


@lantern.diff
def by_conjugate_gradients(
    problem: Problem, tol: float, max_iter: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """The coefficients, the intercepts, each target's iterations, and whether all have converged."""
    x, y, weights, penalties, centring = problem
    means, offsets = centring * column_means(x, weights), centring * (y @ weights)
    variances = column_variances(x, weights, means)
    coefficients, iterations, have_converged = np.zeros((len(y), len(means))), np.zeros(len(y), np.int64), True
    for target in range(len(y)):
        data = x, y[target] - offsets[target], weights, means, penalties[target]
        coefficients[target], iterations[target], has_converged = _descend(data, variances, tol, max_iter)
        have_converged = have_converged and has_converged
    return coefficients, offsets - coefficients @ means, iterations, have_converged


def _descend(data: tuple[Any, ...], variances: np.ndarray, tol: float, max_iter: int) -> tuple[np.ndarray, int, bool]:
    x, y, weights, means, penalty = data
    # With no penalty, only a uniform scale leads to the least of the solutions that collinear columns allow.
    scales = reciprocal(variances + penalty if penalty > 0 else (variances > 0) * variances.mean())
    origin = np.zeros(len(means))
    tol = max(tol, 16 * float(np.finfo(x.dtype).eps))  # or it would chase rounding errors along collinear columns
    return conjugate_gradients(
        lambda v: lantern.hvp(squared_error)(origin, v, *data),
        lambda residual: scales * residual,
        _moments(x, y, weights, means),
        tol,
        max_iter,
    )


def _moments(x: Matrix, y: np.ndarray, weights: np.ndarray, means: np.ndarray) -> np.ndarray:
    """The right side of the normal equations."""
    weighted = weights * y
    return transpose_times(x, weighted) - means * weighted.sum()
