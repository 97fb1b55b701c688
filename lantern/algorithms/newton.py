"""Minimises a loss of the scores `x @ w + b`, plus a penalty, by Newton's method with conjugate gradients.

The intercept `b` is the last of the `coefficients`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import lantern
from lantern.algorithms.conjugate_gradients import Operator, conjugate_gradients
from lantern.algorithms.design import Matrix, column_means, column_variances, reciprocal, times, transpose_times

Loss = Callable[[np.ndarray, Any, np.ndarray], Any]  # of the scores, the targets and the weights of the rows
SHORTEST_STEP = 1e-12


class Penalty(NamedTuple):
    """`l2 @ c**2 / 2 + l1 @ abs(c)`, for each row `c` of coefficients."""

    l2: np.ndarray
    l1: np.ndarray
    is_fitted: np.ndarray  # 0 for an intercept that stays as it starts, and otherwise 1


class Tolerance(NamedTuple):
    """Either one ends the search."""

    gradient: float = 0.0  # its largest element
    decrease: float = 0.0  # that the last step promised, as a part of the objective


class Minimum(NamedTuple):
    coefficients: np.ndarray
    value: float
    iterations: int
    has_converged: bool
    last_step: np.ndarray


def elastic_net(columns: int, l2: float, l1: float = 0.0, *, fit_intercept: bool) -> Penalty:
    """It leaves the intercept free."""
    is_column = np.append(np.ones(columns), 0.0)
    return Penalty(l2 * is_column, l1 * is_column, np.append(np.ones(columns), float(fit_intercept)))


def scores_of(x: Matrix, coefficients: np.ndarray) -> np.ndarray:
    return times(x, coefficients[..., :-1]) + coefficients[..., -1]


def newton(
    loss: Loss,
    x: Matrix,
    targets: Any,
    weights: np.ndarray,
    start: np.ndarray,
    penalty: Penalty,
    tolerance: Tolerance,
    max_iter: int,
) -> Minimum:
    """The `weights` add up to one. Under an L1 penalty each step keeps to one orthant, where that is linear."""
    means = column_means(x, weights)
    variances = column_variances(x, weights, means)
    resolution = float(np.finfo(x.dtype).eps) ** 1.5

    coefficients, step, orthant = start.copy(), np.zeros(start.shape), np.sign(start)
    slope, value, first_value, first_size, iteration = np.zeros(start.shape), np.inf, 0.0, 0.0, 0
    while True:
        length = 1.0
        while True:
            trial = coefficients + length * step
            trial = np.where((penalty.l1 > 0) & (trial * orthant < 0), 0.0, trial)
            scores = scores_of(x, trial)
            new_value, pulls = lantern.value_and_grad(loss)(scores, targets, weights)
            new_value = float(new_value + np.sum(penalty.l2 * trial**2 / 2 + penalty.l1 * np.abs(trial)))
            gradient = _pull_back(x, pulls) + penalty.l2 * trial
            move = trial - coefficients
            if _is_progress(value, new_value, np.sum(slope * move), np.sum((gradient + penalty.l1 * orthant) * move)):
                break
            length /= 2
            if length < SHORTEST_STEP or iteration == 0:
                return Minimum(coefficients, value, iteration, False, step)

        promised = -np.sum(slope * step)
        coefficients, value = trial, new_value
        slope = _least_subgradient(gradient, coefficients, penalty.l1) * penalty.is_fitted
        is_flat = iteration > 0 and promised <= tolerance.decrease * value + resolution * first_value
        has_converged = bool(is_flat or np.abs(slope).max() <= tolerance.gradient)
        if has_converged or iteration >= max_iter:
            return Minimum(coefficients, value, iteration, has_converged, step)

        orthant = np.where(coefficients == 0, -np.sign(slope), np.sign(coefficients))
        moves = np.where(penalty.l1 > 0, np.abs(orthant), penalty.is_fitted)
        curvature = _mean_curvature(loss, scores, targets, weights, pulls)
        precondition = _standardiser(means, variances, curvature, penalty, moves)
        size = float(np.sum(slope * precondition(slope)) * curvature)
        if iteration == 0:
            first_value, first_size = value, size
        # Loose solves far from the minimum save passes, and tight ones near it make convergence superlinear.
        looseness = min(0.3, (size / first_size) ** 0.25) if first_size > 0 else 0.3
        multiply = _hessian(loss, x, scores, targets, weights, penalty)
        step = conjugate_gradients(multiply, precondition, -slope, looseness, 20 + 5 * slope.size)[0]
        iteration += 1


minimise = lantern.diff(newton)


def _pull_back(x: Matrix, pulls: np.ndarray) -> np.ndarray:
    """The transpose of `scores_of`."""
    return np.concatenate([transpose_times(x, pulls), pulls.sum(axis=0, keepdims=True).T], axis=-1)


def _hessian(
    loss: Loss, x: Matrix, scores: np.ndarray, targets: Any, weights: np.ndarray, penalty: Penalty
) -> Operator:
    return lambda v: _pull_back(x, lantern.hvp(loss)(scores, scores_of(x, v), targets, weights)) + penalty.l2 * v


def _mean_curvature(loss: Loss, scores: np.ndarray, targets: Any, weights: np.ndarray, pulls: np.ndarray) -> float:
    """Exact for a sum over scores. Ones would not do as the probe, since softmax and Cox are flat along them."""
    probe = np.sign(pulls)
    return float(abs(np.sum(probe * lantern.hvp(loss)(scores, probe, targets, weights))) * len(scores) / scores.size)


def _standardiser(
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


def _least_subgradient(gradient: np.ndarray, coefficients: np.ndarray, l1: np.ndarray) -> np.ndarray:
    return gradient + np.where(coefficients == 0, -np.clip(gradient, -l1, l1), l1 * np.sign(coefficients))


def _is_progress(value: float, new_value: float, slope: float, new_slope: float) -> bool:
    """Armijo's rule, or where rounding may hide the decrease, its form in the slopes at both ends of the step."""
    is_level = new_value <= value + 1e-6 * abs(value) and slope < 0 and new_slope <= -0.5 * slope
    return bool(np.isfinite(new_value) and (new_value <= value + 1e-4 * min(slope, 0.0) or is_level))
