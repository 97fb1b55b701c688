"""The linear system of one Newton step: its products, its preconditioner and its solution."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse

from lantern.algorithms.conjugate_gradients import Operator, conjugate_gradients
from lantern.algorithms.design import (
    Matrix,
    column_means,
    column_variances,
    covariance,
    reciprocal,
    scores_of,
    transpose_times,
)
from lantern.algorithms.losses import Penalty

MOST_SOLVES = 10  # for one step
WIDEST_WHITENED = 200  # columns. With more, `x.T @ x` costs about as much as the products that it saves
SHRINKAGE = 1e-4  # of their correlations, which collinear columns make singular


class Columns(NamedTuple):
    means: np.ndarray
    variances: np.ndarray
    covariances: np.ndarray  # empty unless it pays


def measure_columns(x: Matrix, weights: np.ndarray, penalty: Penalty) -> Columns:
    """An L1 penalty leaves few columns free, and the correlations of all would say little about those."""
    means = column_means(x, weights)
    if scipy.sparse.issparse(x) or len(means) > WIDEST_WHITENED or penalty.l1.any():
        return Columns(means, column_variances(x, weights, means), np.zeros((0, 0)))
    covariances = covariance(x, weights, means)
    return Columns(means, np.diag(covariances).copy(), covariances)


def hessian_product(x: Matrix, bend: Operator, l2: np.ndarray) -> Operator:
    """`bend` is the Hessian with respect to the scores, which spares each product a pass to compute them again."""

    def multiply(direction: np.ndarray) -> np.ndarray:
        bent = bend(scores_of(x, direction))
        return np.concatenate([transpose_times(x, bent), bent.sum(axis=0, keepdims=True).T], axis=-1) + l2 * direction

    return multiply


def standardising(columns: Columns, curvature: float, penalty: Penalty, moves: np.ndarray) -> Operator:
    """The preconditioner that stands for centring the columns, as far as the intercept is free to, and scaling them.

    Given their covariances, it also removes their correlations.
    """
    means, variances, covariances = columns
    intercept_scale = penalty.is_fitted[-1] * reciprocal(curvature + penalty.l2[-1:])
    centring = curvature * intercept_scale
    offsets = np.sqrt(np.where(centring < 1 - 1e-15, 1 - centring, 0.0)) * means
    scales = np.sqrt(reciprocal(curvature * (variances + offsets**2) + penalty.l2[:-1]))
    whitening = covariances
    if len(covariances):
        scaled = curvature * (covariances + np.outer(offsets, offsets)) * np.outer(scales, scales)
        whitening = np.linalg.inv(scaled + np.diag(penalty.l2[:-1] * scales**2 + SHRINKAGE))

    def precondition(residual: np.ndarray) -> np.ndarray:
        pull = moves[..., -1:] * residual[..., -1:]
        slopes = scales * (residual[..., :-1] - centring * means * pull)
        slopes = moves[..., :-1] * scales * (slopes @ whitening if len(whitening) else slopes)
        shift = centring * np.sum(slopes * means, axis=-1, keepdims=True)
        return np.concatenate([slopes, intercept_scale * pull - moves[..., -1:] * shift], axis=-1)

    return precondition


def orthant_step(
    multiply: Operator,
    standardiser: Callable[[np.ndarray], Operator],
    slope: np.ndarray,
    looseness: float,
    coefficients: np.ndarray,
    moves: np.ndarray,
    signs: np.ndarray,
) -> np.ndarray:
    """Newton's. Coefficients that it takes against their `signs` are pinned at zero, and the others solved again."""
    step, pinned, right = np.zeros(slope.shape), np.zeros(slope.shape), -slope
    for attempt in range(MOST_SOLVES):
        found = pinned + conjugate_gradients(multiply, standardiser(moves), right, looseness, 20 + 5 * slope.size)[0]
        if attempt and not np.sum(found * slope) < 0:
            break
        step = found
        crosses = (coefficients + step) * signs < 0
        if not crosses.any():
            break
        moves, pinned = moves * ~crosses, np.where(crosses, -coefficients, pinned)
        right = -slope - multiply(pinned)
    return step
