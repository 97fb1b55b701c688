"""Survival analysis of right-censored durations. Rows are only ever summed by their time, and never sorted."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtri
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

import lantern
from lantern.algorithms import parts
from lantern.algorithms.checks import checked, labels_among, validated
from lantern.algorithms.dispatch import on_workers, row_by_row
from lantern.algorithms.fitting import (
    ACCEPTED,
    COUNT,
    NOT_NEGATIVE,
    LinearModel,
    canonical,
    warn_if_unbounded,
    warn_unless_converged,
)
from lantern.algorithms.losses import coupled, elastic_net
from lantern.algorithms.newton import Tolerance, minimise


class Outcomes(NamedTuple):
    positions: np.ndarray  # of each row's duration among the distinct ones
    events: np.ndarray  # 1 for each row that ended in one, and 0 if it was censored
    deaths: np.ndarray  # the events at each distinct duration
    # Efron's likelihood has a term for each event, in which a part of the events at that time has left the risk set.
    term_positions: np.ndarray
    term_parts: np.ndarray


def from_then_on(totals: np.ndarray) -> np.ndarray:
    return np.cumsum(totals[::-1])[::-1]


def risk_set_peaks(scores: np.ndarray, positions: np.ndarray, count: int) -> np.ndarray:
    """The largest score at each time or later. Hazards are taken over its own, so that no risk set underflows."""
    peaks = np.full(count, -np.inf)
    np.maximum.at(peaks, positions, scores)
    return np.maximum.accumulate(peaks[::-1])[::-1]


def over_risk_sets(totals: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """Like `from_then_on`, for totals that are each in the unit of their time's peak."""
    found, factors = totals.copy(), np.exp(np.diff(peaks))
    for time in range(len(totals) - 2, -1, -1):
        found[time] += factors[time] * found[time + 1]
    return found


@coupled
def efron_loss(scores: np.ndarray, outcomes: Outcomes, weights: np.ndarray) -> Any:
    """The negated mean of the log partial likelihood. The `weights` are all equal."""
    positions, events, deaths, term_positions, term_parts = outcomes
    peaks = risk_set_peaks(lantern.stop_gradient(scores), positions, len(deaths))
    relative = scores - peaks[positions]
    hazards = np.exp(relative)
    at_risk = over_risk_sets(np.bincount(positions, hazards, len(deaths)), peaks)
    tied = np.bincount(positions, hazards * events, len(deaths))
    terms = np.log(at_risk[term_positions] - term_parts * tied[term_positions])
    return (terms.sum() - relative @ events) * weights.mean()


compiled_loss = lantern.diff(efron_loss.value)


class SurvivalCurve(NamedTuple):
    """What `kaplan_meier` returns. Each field has an element for each of the distinct durations, `times`.

    `survival` is the chance of outliving that time, and `lower` and `upper` are its bounds by the exponential Greenwood
    formula. `at_risk` and `events` are counts of rows.
    """

    times: np.ndarray
    survival: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    at_risk: np.ndarray
    events: np.ndarray


@lantern.diff
def product_limit(times: np.ndarray, positions: np.ndarray, events: np.ndarray, quantile: float) -> SurvivalCurve:
    deaths = np.bincount(positions, events, len(times))
    at_risk = from_then_on(np.bincount(positions, minlength=len(times)))
    survival = np.cumprod(1 - deaths / at_risk)
    # Greenwood's variance, taken to log(-log(survival)), keeps the bounds between 0 and 1.
    error = np.sqrt(np.cumsum(deaths / (at_risk * (at_risk - deaths)))) / -np.log(survival)
    power = np.exp(quantile * np.where((survival > 0) & (survival < 1), error, 0.0))
    return SurvivalCurve(times, survival, survival**power, survival ** (1 / power), at_risk, deaths.astype(np.int64))


@on_workers
def kaplan_meier(durations: Any, events: Any, *, confidence: float = 0.95) -> SurvivalCurve:
    """Estimate the chance of outliving each distinct duration, as a `SurvivalCurve` with bounds at this `confidence`.

    `events` is true where a duration ended in an event, and false where it was censored.
    """
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must lie between 0 and 1, got {confidence}")
    durations, events = checked(_checked, durations, events)
    times = parts.distinct(durations)
    return product_limit(times, labels_among(times, durations), events, float(ndtri((1 + confidence) / 2)))


class CoxRegression(LinearModel):
    """Cox's proportional hazards, with Efron's handling of ties.

    It adds `alpha * |w|**2 / 2` to the mean loss. There are no strata, weights or standard errors.
    """

    _parameter_constraints = {"alpha": [NOT_NEGATIVE], "max_iter": [COUNT], "tol": [NOT_NEGATIVE]}

    def __init__(self, *, alpha: float = 0, max_iter: int = 100, tol: float = 1e-12) -> None:
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol

    @on_workers
    def fit(self, X: Any, durations: Any, events: Any) -> Self:
        """Set `coef_`, `log_likelihood_`, `times_` and `baseline_cumulative_hazard_`, and return the estimator.

        `events` is true where a duration ended in an event, and false where it was censored.
        """
        self._validate_params()
        x = validated(self, X, **ACCEPTED)
        self.times_, outcomes = _tabulated(x, durations, events)
        rows, columns = x.shape
        if not outcomes.deaths.any():
            raise ValueError("CoxRegression needs at least one event, but every duration is censored.")
        # The loss does not depend on the intercept, so the solver is free to use it to centre the columns.
        penalty = elastic_net(columns, self.alpha, fit_intercept=True)
        weights, start, tolerance = parts.full(x, 1 / rows), np.zeros(columns + 1), Tolerance(decrease=float(self.tol))
        found = minimise(efron_loss, canonical(x), outcomes, weights, start, penalty, tolerance, int(self.max_iter))
        self.coef_, self.n_iter_ = found.coefficients[:-1], found.iterations
        self.log_likelihood_ = (self.alpha * (self.coef_ @ self.coef_) / 2 - found.value) * rows
        scores = parts.like(x, parts.own(x) @ self.coef_.astype(x.dtype))
        self.intercept_ = -float(parts.mean(scores))
        logarithms = np.full(len(self.times_), -np.inf)
        np.logaddexp.at(logarithms, parts.own(outcomes.positions), parts.own(scores) + self.intercept_)
        at_risk = np.logaddexp.accumulate(parts.combined(x, logarithms, np.logaddexp)[::-1])[::-1]
        self.baseline_cumulative_hazard_ = np.cumsum(outcomes.deaths * np.exp(-at_risk))
        warn_unless_converged(self, found.has_converged, found.iterations)
        if self.alpha == 0:
            warn_if_unbounded(x, found, self.tol)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The logarithm of each row's hazard, over that of the mean row that was fitted."""
        return self._scores(X)

    @row_by_row
    def predict_survival_function(self, X: Any) -> np.ndarray:
        """For each row, the chance of outliving each of `times_`."""
        return np.exp(-np.outer(np.exp(self._scores(X)), self.baseline_cumulative_hazard_))

    @on_workers
    def score(self, X: Any, durations: Any, events: Any) -> float:
        """The mean of the log partial likelihood."""
        scores = self._scores(X)
        loss = compiled_loss if parts.is_split(scores) else efron_loss.value
        return -float(loss(scores, _tabulated(scores, durations, events)[1], parts.full(scores, 1 / len(scores))))


def _checked(durations: Any, events: Any) -> tuple[np.ndarray, np.ndarray]:
    durations, events = (
        np.array(column_or_1d(check_array(given, ensure_2d=False, dtype=np.float64, input_name=name)))
        for name, given in (("durations", durations), ("events", events))
    )
    check_consistent_length(durations, events)
    if not np.all((events == 0) | (events == 1)):
        raise ValueError("events must be booleans, or 0 and 1")
    return durations, events


def _tabulated(x: Any, durations: Any, events: Any) -> tuple[np.ndarray, Outcomes]:
    durations, events = checked(_checked, durations, events)
    check_consistent_length(x, durations)
    durations, events = (parts.like(x, parts.share_of(each, x)) for each in (durations, events))
    times = parts.distinct(durations)
    positions = labels_among(times, durations)
    deaths = parts.totals_by(positions, events, len(times)).astype(np.int64)
    terms = np.repeat(np.arange(len(times)), deaths)
    earlier = np.arange(len(terms)) - (np.cumsum(deaths) - deaths)[terms]
    return times, Outcomes(positions, events, deaths, terms, earlier / deaths[terms])
