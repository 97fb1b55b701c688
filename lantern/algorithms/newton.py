"""Minimises a loss of the scores `x @ w + b`, plus a penalty, by Newton's method with conjugate gradients.

The intercept `b` is the last of the `coefficients`.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

import lantern
from lantern.algorithms.design import Matrix, scores_of
from lantern.algorithms.losses import Loss, Penalty
from lantern.algorithms.newton_steps import hessian_product, measure_columns, orthant_step, standardising

SHORTEST_STEP = 1e-12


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
    columns = measure_columns(x, weights, penalty)
    means, variances, _ = columns
    resolution = float(np.finfo(x.dtype).eps)
    # Along collinear columns, slope and curvature are both rounding errors. This keeps their ratio small.
    least_ridge = resolution**0.75 * np.append(variances + np.abs(means) * np.sqrt(variances), 0.0)
    evaluate = lantern.value_and_grad(_objective, has_aux=True)

    coefficients, step, orthant = start.copy(), np.zeros(start.shape), np.sign(start)
    slope, value, first_value, first_size, iteration = np.zeros(start.shape), np.inf, 0.0, 0.0, 0
    damping = 0.1
    while True:
        length = 1.0
        while True:
            trial = coefficients + length * step
            trial = np.where((penalty.l1 > 0) & (trial * orthant < 0), 0.0, trial)
            (smooth, scores), gradient = evaluate(trial, loss, x, targets, weights, penalty.l2)
            new_value, move = float(smooth + np.sum(penalty.l1 * np.abs(trial))), trial - coefficients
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
        bend, curvature = loss.hessian(loss.value, scores, targets, weights)
        standardiser = functools.partial(standardising, columns, curvature, penalty)
        moves = np.where(penalty.l1 > 0, np.abs(orthant), penalty.is_fitted)
        size = float(np.sum(slope * standardiser(moves)(slope)) * curvature)
        if iteration == 0:
            first_value, first_size = value, size
        # Loose solves far from the minimum save passes, and tight ones near it make convergence superlinear.
        looseness = min(0.3, (size / first_size) ** 0.25) if first_size > 0 else 0.3
        # An L1 penalty can slope where the loss is flat. Damping bounds the step, and fades while full ones succeed.
        damping = damping / 4 if length == 1 else min(damping * 4, 1.0)
        ridge = least_ridge + (penalty.l1 > 0) * damping * np.append(variances, 1.0)
        multiply = hessian_product(x, bend, penalty.l2 + curvature * ridge)
        step = orthant_step(multiply, standardiser, slope, looseness, coefficients, moves, orthant * (penalty.l1 > 0))
        iteration += 1


minimise = lantern.diff(newton)


def _objective(
    coefficients: np.ndarray, loss: Loss, x: Matrix, targets: Any, weights: np.ndarray, l2: np.ndarray
) -> tuple[Any, np.ndarray]:
    """Its smooth part, and the scores."""
    ridge = np.sum(l2 * coefficients**2) / 2
    scores = scores_of(x, coefficients)
    return ridge + loss.value(scores, targets, weights), scores


def _least_subgradient(gradient: np.ndarray, coefficients: np.ndarray, l1: np.ndarray) -> np.ndarray:
    return gradient + np.where(coefficients == 0, -np.clip(gradient, -l1, l1), l1 * np.sign(coefficients))


def _is_progress(value: float, new_value: float, slope: float, new_slope: float) -> bool:
    """Armijo's rule, or where rounding may hide the decrease, its form in the slopes at both ends of the step."""
    is_level = new_value <= value + 1e-6 * abs(value) and slope < 0 and new_slope <= -0.5 * slope
    return bool(np.isfinite(new_value) and (new_value <= value + 1e-4 * min(slope, 0.0) or is_level))
