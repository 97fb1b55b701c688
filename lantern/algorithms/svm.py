"""The linear support vector classifier."""

from __future__ import annotations

from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

import lantern
from lantern.algorithms import parts
from lantern.algorithms.checks import row_weights
from lantern.algorithms.classifiers import LinearClassifier
from lantern.algorithms.design import Matrix, scores_of
from lantern.algorithms.dispatch import on_workers
from lantern.algorithms.fitting import COUNT, NOT_NEGATIVE, canonical, require, warn_unless_converged
from lantern.algorithms.losses import Penalty, separable
from lantern.algorithms.newton import Minimum, Tolerance, minimise, newton

NARROWEST_BEND = 1e-2


@separable
def squared_hinge(scores: np.ndarray, signs: np.ndarray, weights: np.ndarray) -> Any:
    return np.sum(weights * np.maximum(1 - signs * scores, 0) ** 2)


@separable
def rounded_hinge(scores: np.ndarray, targets: tuple[np.ndarray, np.ndarray, float], weights: np.ndarray) -> Any:
    """The hinge's augmented Lagrangian, which has the hinge's minimum once the multipliers are right."""
    signs, multipliers, bend = targets
    shortfalls = 1 - signs * scores
    best = np.clip(multipliers + shortfalls / bend, 0, 1)
    return np.sum(weights * (best * shortfalls + bend / 2 * (multipliers**2 - (best - multipliers) ** 2)))


@lantern.diff
def minimise_hinge(
    x: Matrix, signs: np.ndarray, weights: np.ndarray, penalty: Penalty, tol: float, max_iter: int
) -> Minimum:
    """The method of multipliers. It ends when the weighted margins are within `tol` of what they require."""
    coefficients, multipliers, bend, iterations = np.zeros(len(penalty.l2)), np.zeros(len(signs)), 1.0, 0
    while True:
        targets, tolerance = (signs, multipliers, bend), Tolerance(decrease=tol**2)
        found = newton(rounded_hinge, x, targets, weights, coefficients, penalty, tolerance, max_iter - iterations)
        coefficients, iterations = found.coefficients, iterations + max(found.iterations, 1)
        updated = np.clip(multipliers + (1 - signs * scores_of(x, coefficients)) / bend, 0, 1)
        is_settled = bend * np.max(np.abs(updated - multipliers) * (weights > 0)) <= tol
        if is_settled or iterations >= max_iter:
            has_converged = bool(is_settled and found.has_converged)
            return Minimum(coefficients, found.value, iterations, has_converged, found.last_step)
        multipliers, bend = updated, max(bend / 2, NARROWEST_BEND)


class LinearSVC(LinearClassifier):
    """A linear support vector machine, which fits each class against the rest by the hinge loss or its square.

    As in liblinear, `intercept_ / intercept_scaling` is penalised like a coefficient. It solves the primal problem, so
    `dual=True` is refused, as are `multi_class="crammer_singer"` and `verbose`.
    """

    _parameter_constraints = {
        "penalty": [StrOptions({"l1", "l2"})],
        "loss": [StrOptions({"hinge", "squared_hinge"})],
        "tol": [NOT_NEGATIVE],
        "C": [Interval(Real, 0, None, closed="neither")],
        "fit_intercept": ["boolean"],
        "intercept_scaling": [Interval(Real, 0, None, closed="neither")],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "random_state": ["random_state"],
        "max_iter": [COUNT],
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter

    @on_workers
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Set `classes_`, `coef_` and `intercept_`, and return the estimator. `y` needs at least two classes."""
        require(self, "it solves the primal problem", dual=("auto", False))
        require(self, "it fits one class against the rest", multi_class=("ovr",))
        if (self.penalty, self.loss) == ("l1", "hinge"):
            raise ValueError("The combination of penalty='l1' and loss='hinge' is not supported")
        x, labels = self._labelled(X, y)
        weights = row_weights(sample_weight, x)
        class_weights, rows = self._class_weights(labels, weights), canonical(x)
        if len(self.classes_) == 2:
            fits = [self._separate(rows, labels == 1, weights * parts.looked_up(class_weights, labels))]
        else:  # as in liblinear, the weight of a class does not apply while it is among the rest
            factors = np.where(np.eye(len(class_weights), dtype=bool), class_weights, 1.0)
            fits = [
                self._separate(rows, labels == label, weights * parts.looked_up(each, labels))
                for label, each in enumerate(factors)
            ]
        self.n_iter_ = max(each.iterations for each in fits)
        warn_unless_converged(self, all(each.has_converged for each in fits), self.n_iter_)
        self._keep(np.array([each.coefficients for each in fits]), x)
        return self

    def _separate(self, x: Matrix, is_positive: np.ndarray, weights: np.ndarray) -> Minimum:
        total, ones = parts.total(weights), np.ones(x.shape[1])
        scales, strength = np.append(ones, 1 / self.intercept_scaling), 1 / (self.C * total)
        l2, l1 = (strength, 0.0) if self.penalty == "l2" else (0.0, strength)
        penalty = Penalty(l2 * scales**2, l1 * scales, np.append(ones, float(self.fit_intercept)))
        signs, tol, max_iter = 2.0 * is_positive - 1, float(self.tol), int(self.max_iter)
        if self.loss == "hinge":
            return minimise_hinge(x, signs, weights / total, penalty, tol, max_iter)
        start = np.zeros(len(scales))
        return minimise(squared_hinge, x, signs, weights / total, start, penalty, Tolerance(gradient=tol), max_iter)
