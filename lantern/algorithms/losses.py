"""The two parts of a linear model's objective. A model writes only its loss, and Lantern differentiates that."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import lantern
from lantern.algorithms.conjugate_gradients import Operator

Function = Callable[[np.ndarray, Any, np.ndarray], Any]  # of the scores, the targets and the weights of the rows


class Loss(NamedTuple):
    value: Function
    hessian: Callable[..., tuple[Operator, float]]  # its product, and an estimate of the weighted mean curvature


class Penalty(NamedTuple):
    """`l2 @ c**2 / 2 + l1 @ abs(c)`, for each row `c` of coefficients."""

    l2: np.ndarray
    l1: np.ndarray
    is_fitted: np.ndarray  # 0 for an intercept that stays as it starts, and otherwise 1


def elastic_net(columns: int, l2: float, l1: float = 0.0, *, fit_intercept: bool) -> Penalty:
    """It leaves the intercept free."""
    is_column = np.append(np.ones(columns), 0.0)
    return Penalty(l2 * is_column, l1 * is_column, np.append(np.ones(columns), float(fit_intercept)))


def separable(function: Function) -> Loss:
    """For a sum with a term for each score, whose Hessian is diagonal."""
    return Loss(function, _diagonal_hessian)


def coupled(function: Function) -> Loss:
    return Loss(function, _full_hessian)


def _diagonal_hessian(loss: Function, scores: np.ndarray, targets: Any, weights: np.ndarray) -> tuple[Operator, float]:
    diagonal = lantern.hvp(loss)(scores, np.ones_like(scores), targets, weights)
    return lambda direction: diagonal * direction, float(np.abs(diagonal).sum())


def _full_hessian(loss: Function, scores: np.ndarray, targets: Any, weights: np.ndarray) -> tuple[Operator, float]:
    def multiply(direction: np.ndarray) -> np.ndarray:
        return lantern.hvp(loss)(scores, direction, targets, weights)

    probe = np.sign(lantern.grad(loss)(scores, targets, weights))  # softmax and Cox are flat along a vector of ones
    return multiply, float(abs(np.sum(probe * multiply(probe))) * len(scores) / scores.size)
