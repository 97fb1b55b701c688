"""Generalised linear models."""

from __future__ import annotations

import functools
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_consistent_length, column_or_1d

from lantern.algorithms import parts
from lantern.algorithms.checks import checked, row_weights, validated
from lantern.algorithms.design import Matrix
from lantern.algorithms.dispatch import on_workers, row_by_row
from lantern.algorithms.families import FAMILIES, LINKS
from lantern.algorithms.fitting import (
    ACCEPTED,
    COUNT,
    NOT_NEGATIVE,
    LinearModel,
    canonical,
    warn_if_unbounded,
    warn_unless_converged,
)
from lantern.algorithms.least_squares import Problem, by_conjugate_gradients
from lantern.algorithms.losses import Loss, elastic_net, separable
from lantern.algorithms.newton import Tolerance, minimise


@functools.cache
def half_deviance(family: str, link: str) -> Loss:
    deviance, functions = FAMILIES[family].deviance, LINKS[link]

    @separable
    def loss(scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Any:
        return np.sum(np.where(weights > 0, weights * deviance(y, scores, functions), 0.0)) / 2

    return loss


def _with_targets(scores: np.ndarray, y: Any) -> tuple[np.ndarray, np.ndarray]:
    y = column_or_1d(y)
    check_consistent_length(scores, y)
    return scores, y


class GLM(RegressorMixin, LinearModel):
    """A generalised linear model. It minimises half the mean deviance, plus `alpha * |w|**2 / 2`.

    `family` is `"gaussian"`, `"binomial"`, `"poisson"`, `"gamma"` or `"inverse_gaussian"`. With no `link`, it takes the
    family's canonical one. `max_iter` counts Newton steps.
    """

    _parameter_constraints = {
        "family": [StrOptions(set(FAMILIES))],
        "link": [StrOptions(set(LINKS)), None],
        "alpha": [NOT_NEGATIVE],
        "fit_intercept": ["boolean"],
        "max_iter": [COUNT],
        "tol": [NOT_NEGATIVE],
    }

    def __init__(
        self,
        family: str = "gaussian",
        link: str | None = None,
        *,
        alpha: float = 0,
        fit_intercept: bool = True,
        max_iter: int = 100,
        tol: float = 1e-12,
    ) -> None:
        self.family = family
        self.link = link
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol

    @on_workers
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Set `coef_`, `intercept_`, `deviance_`, `link_` and `n_iter_`, and return the estimator.

        For a binomial `y` of proportions, `sample_weight` is the number of trials.
        """
        self._validate_params()
        links = FAMILIES[self.family].links
        if self.link not in (None, *links):
            raise ValueError(f"The {self.family} family takes the links {', '.join(links)}, and not {self.link}.")
        x, y = validated(self, X, y, y_numeric=True, **ACCEPTED)
        self.link_ = self.link or links[0]
        rows, y, weights = canonical(x), self._in_range(y), row_weights(sample_weight, x)
        shares = weights / parts.total(weights)
        penalty = elastic_net(x.shape[1], self.alpha, fit_intercept=self.fit_intercept)
        loss, start = half_deviance(self.family, self.link_), self._start(rows, y, shares)
        found = minimise(loss, rows, y, shares, start, penalty, Tolerance(decrease=float(self.tol)), int(self.max_iter))
        if not np.isfinite(found.value):
            raise ValueError(
                f"Found no coefficients to start from for the {self.family} family with the {self.link_} link. "
                "Fit an intercept, or use another link."
            )
        warn_unless_converged(self, found.has_converged, found.iterations)
        self.coef_, self.intercept_ = found.coefficients[:-1], float(found.coefficients[-1])
        self.n_iter_ = found.iterations
        self.deviance_ = (2 * found.value - self.alpha * (self.coef_ @ self.coef_)) * parts.total(weights)
        if self.alpha == 0 and (self.family == "binomial" or (self.family, self.link_) == ("poisson", "log")):
            warn_if_unbounded(rows, found, self.tol)
        return self

    @row_by_row
    def predict(self, X: Any) -> np.ndarray:
        """The mean of the response, for each row."""
        scores = self._scores(X)
        return LINKS[self.link_].mean(scores)

    @on_workers
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The part of the deviance that the model explains, which for the gaussian family is R²."""
        scores, y = checked(_with_targets, self._scores(X), y)
        y, weights = self._in_range(y), row_weights(sample_weight, scores)
        constant = parts.full(y, LINKS[self.link_].score(parts.total(y * weights) / parts.total(weights)))
        loss = half_deviance(self.family, self.link_).value
        left, at_first = (parts.combined(y, loss(*map(parts.own, (z, y, weights)))) for z in (scores, constant))
        return float(1 - left / at_first)

    def _in_range(self, y: np.ndarray) -> np.ndarray:
        y = parts.like(y, np.array(parts.own(y), np.float64))
        if not parts.everywhere(FAMILIES[self.family].admits(y)):
            raise ValueError(f"Some value(s) of y are out of the valid range of the {self.family} family.")
        return y

    def _start(self, x: Matrix, y: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Every row gets the mean of `y`, as nearly as the model allows. Many links have no mean at a score of zero."""
        mean = np.clip(parts.dot(shares, y), *parts.extremes(y))  # exact for a constant
        with np.errstate(all="ignore"):
            score = LINKS[self.link_].score(mean)
        if not np.isfinite(score):
            raise ValueError(
                f"The mean of y is {mean:g}, which the {self.family} family with the {self.link_} link cannot fit."
            )
        if self.fit_intercept:
            return np.append(np.zeros(x.shape[1]), score)
        targets = parts.like(y, np.full((1, len(parts.own(y))), score), axis=1)
        constant = Problem(x, targets, shares, np.zeros(1), 0.0)
        return np.append(by_conjugate_gradients(constant, 1e-8, 10 * x.shape[1])[0], 0.0)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "gaussian"
        return tags
