"""The distributions and links of generalised linear models. A mean outside a family's range has a loss of NaN."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, log_ndtr, logit, ndtr, ndtri, xlogy

Elementwise = Callable[[np.ndarray], np.ndarray]


class Link(NamedTuple):
    """The logarithms have formulas of their own, since a mean rounds to 0 or 1 long before they overflow."""

    score: Elementwise  # of a mean, and the others of a score
    mean: Elementwise
    log_mean: Elementwise
    log_complement: Elementwise  # log(1 - mean)


def _power_link(score: Elementwise, mean: Elementwise, power: float) -> Link:
    return Link(score, mean, lambda z: np.log(z) / power, lambda z: np.log1p(-mean(z)))


def _cloglog_mean(z: np.ndarray) -> np.ndarray:
    return -np.expm1(-np.exp(z))


LINKS = {
    "identity": _power_link(lambda mean: mean, lambda z: z, 1.0),
    "sqrt": _power_link(np.sqrt, np.square, 0.5),
    "inverse": _power_link(lambda mean: 1 / mean, lambda z: 1 / z, -1.0),
    "inverse_squared": _power_link(lambda mean: 1 / mean**2, lambda z: 1 / np.sqrt(z), -2.0),
    "log": Link(np.log, np.exp, lambda z: z, lambda z: np.log(-np.expm1(z))),
    "logit": Link(logit, expit, lambda z: log_expit(z), lambda z: log_expit(-z)),
    "probit": Link(ndtri, ndtr, lambda z: log_ndtr(z), lambda z: log_ndtr(-z)),
    "cloglog": Link(
        lambda mean: np.log(-np.log1p(-mean)), _cloglog_mean, lambda z: np.log(_cloglog_mean(z)), lambda z: -np.exp(z)
    ),
}


class Family(NamedTuple):
    deviance: Callable[[np.ndarray, np.ndarray, Link], np.ndarray]  # of each row, from `y` and the scores
    admits: Elementwise  # whether a target is in range
    links: tuple[str, ...]  # the first is the canonical one
    has_dispersion: bool


def gaussian(y: np.ndarray, z: np.ndarray, link: Link) -> np.ndarray:
    return (y - link.mean(z)) ** 2


def binomial(y: np.ndarray, z: np.ndarray, link: Link) -> np.ndarray:
    return 2 * (xlogy(y, y) + xlogy(1 - y, 1 - y) - y * link.log_mean(z) - (1 - y) * link.log_complement(z))


def poisson(y: np.ndarray, z: np.ndarray, link: Link) -> np.ndarray:
    return 2 * (xlogy(y, y) - y * link.log_mean(z) - y + link.mean(z))


def gamma(y: np.ndarray, z: np.ndarray, link: Link) -> np.ndarray:
    log_ratio = np.log(y) - link.log_mean(z)
    return 2 * (np.expm1(log_ratio) - log_ratio)


def inverse_gaussian(y: np.ndarray, z: np.ndarray, link: Link) -> np.ndarray:
    return (y * np.exp(-link.log_mean(z)) - 1) ** 2 / y


FAMILIES = {
    "gaussian": Family(gaussian, np.isfinite, ("identity", "log", "inverse"), True),
    "binomial": Family(binomial, lambda y: (y >= 0) & (y <= 1), ("logit", "probit", "cloglog", "log"), False),
    "poisson": Family(poisson, lambda y: y >= 0, ("log", "identity", "sqrt"), False),
    "gamma": Family(gamma, lambda y: y > 0, ("inverse", "log", "identity"), True),
    "inverse_gaussian": Family(
        inverse_gaussian, lambda y: y > 0, ("inverse_squared", "inverse", "log", "identity"), True
    ),
}
