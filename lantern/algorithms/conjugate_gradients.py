"""Solves a symmetric system that is known only by its products."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

Operator = Callable[[np.ndarray], np.ndarray]
# After preconditioning, curvature is near one. Far below that it is rounding, along columns that are collinear.
LEAST_CURVATURE = 1e-13


def conjugate_gradients(
    multiply: Operator, precondition: Operator, right: np.ndarray, tol: float, max_iter: int
) -> tuple[np.ndarray, int, bool]:
    """The solution, the number of products, and whether the preconditioned residual shrank by `tol`.

    It stops where the curvature is not positive, with a result that still points along `right`.
    """
    solution, residual = np.zeros(right.shape), right.copy()
    direction = precondition(residual)
    size = np.sum(residual * direction)
    goal, products = tol**2 * size, 0
    while size > goal and products < max_iter:
        product = multiply(direction)
        curvature = np.sum(direction * product)
        if not curvature > LEAST_CURVATURE * size:
            return (solution if products else direction), products + 1, True
        solution += size / curvature * direction
        residual -= size / curvature * product
        improved = precondition(residual)
        previous, size = size, np.sum(residual * improved)
        direction = improved + size / previous * direction
        products += 1
    return solution, products, bool(size <= goal)
