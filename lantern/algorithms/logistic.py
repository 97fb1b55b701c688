"""Logistic regression, binary and multinomial."""

from __future__ import annotations

import warnings
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.special import log_expit, log_softmax
from sklearn.utils._param_validation import Interval, StrOptions

from lantern.algorithms import parts
from lantern.algorithms.checks import row_weights
from lantern.algorithms.classifiers import LinearClassifier
from lantern.algorithms.dispatch import on_workers, row_by_row
from lantern.algorithms.fitting import COUNT, NOT_NEGATIVE, canonical, require, warn_unless_converged
from lantern.algorithms.losses import coupled, elastic_net, separable
from lantern.algorithms.newton import Tolerance, minimise


@separable
def binary_loss(scores: np.ndarray, signs: np.ndarray, weights: np.ndarray) -> Any:
    return -np.sum(weights * log_expit(signs * scores))


@coupled
def multinomial_loss(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Any:
    is_label = labels[:, None] == np.arange(scores.shape[1])
    return -np.sum(weights[:, None] * is_label * log_softmax(scores, axis=1))


class LogisticRegression(LinearClassifier):
    """Binary or multinomial logistic regression.

    It minimises `C` times the log loss, plus `l1_ratio * |w|_1 + (1 - l1_ratio) * |w|**2 / 2`. One Newton solver serves
    every penalty, and needs no scaling of the columns; `max_iter` counts its steps. `solver` may be `"lbfgs"` or
    `"newton-cg"`, with the same effect. `dual`, `intercept_scaling`, `verbose` and `n_jobs` must keep their defaults.
    """

    _parameter_constraints = {
        "penalty": [StrOptions({"deprecated", "l1", "l2", "elasticnet"}), None],
        "C": [Interval(Real, 0, None, closed="right")],
        "l1_ratio": [Interval(Real, 0, 1, closed="both")],
        "tol": [NOT_NEGATIVE],
        "fit_intercept": ["boolean"],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "random_state": ["random_state"],
        "max_iter": [COUNT],
        "warm_start": ["boolean"],
    }

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    @on_workers
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Set `classes_`, `coef_` and `intercept_`, and return the estimator. `y` needs at least two classes."""
        require(self, "one Newton solver serves every penalty", solver=("lbfgs", "newton-cg"), dual=(False,))
        require(self, "its intercept has no penalty", intercept_scaling=(1,))
        require(self, "lantern.set_num_threads sets its threads", n_jobs=(None,))
        x, labels = self._labelled(X, y)
        weights = row_weights(sample_weight, x)
        weights = weights * parts.looked_up(self._class_weights(labels, weights), labels)
        total = parts.total(weights)
        l2, l1 = self._strengths()
        penalty = elastic_net(x.shape[1], l2 / total, l1 / total, fit_intercept=self.fit_intercept)
        is_binary = len(self.classes_) == 2
        loss, targets = (binary_loss, 2.0 * labels - 1) if is_binary else (multinomial_loss, labels)
        start = self._start(x.shape[1])
        tolerance = Tolerance(gradient=float(self.tol))
        found = minimise(loss, canonical(x), targets, weights / total, start, penalty, tolerance, int(self.max_iter))
        warn_unless_converged(self, found.has_converged, found.iterations)
        if not is_binary:  # the loss does not depend on what the intercepts share
            found.coefficients[:, -1] -= found.coefficients[:, -1].mean()
        self._keep(found.coefficients, x)
        self.n_iter_ = np.array([found.iterations], np.int32)
        return self

    @row_by_row
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`, without its underflow."""
        scores = self.decision_function(X)
        return log_expit(np.column_stack([-scores, scores])) if scores.ndim == 1 else log_softmax(scores, axis=1)

    @row_by_row
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probabilities, shaped (rows, classes), in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def _strengths(self) -> tuple[float, float]:
        """Those of the L2 and L1 penalties, beside the sum of the losses."""
        if self.penalty != "deprecated":
            message = "'penalty' is deprecated in scikit-learn. Use l1_ratio, or C=np.inf for no penalty."
            warnings.warn(message, FutureWarning, stacklevel=4)
        if self.penalty is None:
            return 0.0, 0.0
        ratio = {"l1": 1.0, "l2": 0.0}.get(self.penalty, self.l1_ratio)
        if self.l1_ratio not in (0, ratio):
            raise ValueError(f"Inconsistent values: penalty={self.penalty} with l1_ratio={self.l1_ratio}.")
        return (1 - ratio) / self.C, ratio / self.C

    def _start(self, columns: int) -> np.ndarray:
        rows = 1 if len(self.classes_) == 2 else len(self.classes_)
        start = np.zeros((rows, columns + 1))
        if self.warm_start and hasattr(self, "coef_"):
            if self.coef_.shape != (rows, columns):
                raise ValueError(f"warm_start needs coef_ of shape {(rows, columns)}, but it has {self.coef_.shape}")
            start[:, :-1], start[:, -1] = self.coef_, self.intercept_ * self.fit_intercept
        return start[0] if rows == 1 else start
