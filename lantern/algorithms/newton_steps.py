"""The linear system of one Newton step: its products, its preconditioner and its solution."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lantern.algorithms.conjugate_gradients import Operator, conjugate_gradients
from lantern.algorithms.design import Matrix, reciprocal, scores_of, transpose_times
from lantern.algorithms.losses import Penalty

MOST_SOLVES = 10  # for one step


def hessian_product(x: Matrix, bend: Operator, l2: np.ndarray) -> Operator:
    """`bend` is the Hessian with respect to the scores, which spares each product a pass to compute them again."""

    def multiply(direction: np.ndarray) -> np.ndarray:
        bent = bend(scores_of(x, direction))
        return np.concatenate([transpose_times(x, bent), bent.sum(axis=0, keepdims=True).T], axis=-1) + l2 * direction

    return multiply


def standardising(
    means: np.ndarray, variances: np.ndarray, curvature: float, penalty: Penalty, moves: np.ndarray
) -> Operator:
    """The preconditioner that stands for centring and scaling the columns, as far as the intercept is free to."""
    intercept_scale = penalty.is_fitted[-1:] * reciprocal(curvature + penalty.l2[-1:])
    centring = curvature * intercept_scale * moves[..., -1:]
    spreads = variances + (1 - centring) * means**2 * (centring < 1 - 1e-15)
    scales = moves[..., :-1] * reciprocal(curvature * spreads + penalty.l2[:-1])

    def precondition(residual: np.ndarray) -> np.ndarray:
        slopes = scales * (residual[..., :-1] - centring * means * residual[..., -1:])
        shift = centring * np.sum(slopes * means, axis=-1, keepdims=True)
        return np.concatenate([slopes, moves[..., -1:] * intercept_scale * residual[..., -1:] - shift], axis=-1)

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
