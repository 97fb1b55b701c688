"""The distributions in their standard form, inside their supports. `upper` says which tail is meant."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from lantern.compiler.library.scipy.special import student
from lantern.compiler.library.scipy.special.gammas import LOG_ROOT_TAU
from lantern.compiler.stage.rules import declare

Formula = Callable[..., Any]


@dataclass(frozen=True)
class Continuous:
    log_density: Formula  # (x, *shapes)
    tail: Formula  # (x, upper, *shapes)
    quantile: Formula  # (q, upper, *shapes)
    log_tail: Formula | None = None
    low: float = -np.inf
    high: float = np.inf


@dataclass(frozen=True)
class Discrete:
    """Its support starts at zero."""

    log_mass: Formula  # (k, *shapes)
    tail: Formula  # (k, upper, *shapes)
    high: Formula  # (*shapes): the end of the support, or NaN if the shapes are not valid


@declare(compiled=True)
def _mirrored(x: Any, upper: bool) -> Any:
    return -x if upper else x


@declare(compiled=True)
def _gamma_density(x: Any, a: Any) -> Any:
    return special.xlogy(a - 1, x) - x - special.gammaln(a)


@declare(compiled=True)
def _gamma_tail(x: Any, upper: bool, a: Any) -> Any:
    return special.gammaincc(a, x) if upper else special.gammainc(a, x)


@declare(compiled=True)
def _gamma_quantile(q: Any, upper: bool, a: Any) -> Any:
    return special.gammainccinv(a, q) if upper else special.gammaincinv(a, q)


@declare(compiled=True)
def _beta_tail(x: Any, upper: bool, a: Any, b: Any) -> Any:
    return special.betaincc(a, b, x) if upper else special.betainc(a, b, x)


@declare(compiled=True)
def _laplace_tail(x: Any, upper: bool) -> Any:
    x = _mirrored(x, upper)
    return np.where(x > 0, 1 - np.exp(-x) / 2, np.exp(x) / 2)


@declare(compiled=True)
def _cauchy_quantile(q: Any, upper: bool) -> Any:
    outer = np.where(q > 0.5, 1 / np.tan(np.pi * (1 - q)), -1 / np.tan(np.pi * q))
    return _mirrored(np.where(np.abs(q - 0.5) < 0.25, np.tan(np.pi * (q - 0.5)), outer), upper)


@declare(compiled=True)
def _binomial_mass(k: Any, n: Any, p: Any) -> Any:
    n = np.floor(n)
    return special.xlogy(k, p) + special.xlog1py(n - k, -p) - np.log1p(n) - special.betaln(k + 1, n - k + 1)


# By the class of SciPy's object.
FAMILIES: dict[type, Continuous | Discrete] = {
    type(stats.norm): Continuous(
        lambda x: -x * x / 2 - LOG_ROOT_TAU,
        lambda x, upper: special.ndtr(_mirrored(x, upper)),
        lambda q, upper: _mirrored(special.ndtri(q), upper),
        lambda x, upper: special.log_ndtr(_mirrored(x, upper)),
    ),
    type(stats.lognorm): Continuous(
        lambda x, s: np.where(x == 0, -np.inf, -((np.log(x) / s) ** 2) / 2 - np.log(s * x) - LOG_ROOT_TAU),
        lambda x, upper, s: special.ndtr(_mirrored(np.log(x) / s, upper)),
        lambda q, upper, s: np.exp(s * _mirrored(special.ndtri(q), upper)),
        lambda x, upper, s: special.log_ndtr(_mirrored(np.log(x) / s, upper)),
        low=0.0,
    ),
    type(stats.expon): Continuous(
        lambda x: -x,
        lambda x, upper: np.exp(-x) if upper else -np.expm1(-x),
        lambda q, upper: -np.log(q) if upper else -np.log1p(-q),
        lambda x, upper: -x if upper else np.where(x < 1, np.log(-np.expm1(-x)), np.log1p(-np.exp(-x))),
        low=0.0,
    ),
    type(stats.uniform): Continuous(
        lambda x: 0 * x,
        lambda x, upper: 1 - x if upper else x,
        lambda q, upper: 1 - q if upper else q,
        low=0.0,
        high=1.0,
    ),
    type(stats.laplace): Continuous(
        lambda x: np.log(np.exp(-np.abs(x)) / 2),  # which underflows where SciPy's does
        _laplace_tail,
        lambda q, upper: _mirrored(np.where(q > 0.5, -np.log(2 - 2 * q), np.log(2 * q)), upper),
    ),
    type(stats.logistic): Continuous(
        lambda x: special.log_expit(x) + special.log_expit(-x),
        lambda x, upper: special.expit(_mirrored(x, upper)),
        lambda q, upper: _mirrored(special.logit(q), upper),
        lambda x, upper: special.log_expit(_mirrored(x, upper)),
    ),
    type(stats.cauchy): Continuous(
        lambda x: -2 * np.log(np.hypot(1, x)) - np.log(np.pi),
        lambda x, upper: np.arctan2(1, -_mirrored(x, upper)) / np.pi,
        _cauchy_quantile,
    ),
    type(stats.gamma): Continuous(_gamma_density, _gamma_tail, _gamma_quantile, low=0.0),
    type(stats.chi2): Continuous(
        lambda x, df: _gamma_density(x / 2, df / 2) - np.log(2),
        lambda x, upper, df: _gamma_tail(x / 2, upper, df / 2),
        lambda q, upper, df: 2 * _gamma_quantile(q, upper, df / 2),
        low=0.0,
    ),
    type(stats.beta): Continuous(
        lambda x, a, b: special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b),
        _beta_tail,
        lambda q, upper, a, b: special.betainccinv(a, b, q) if upper else special.betaincinv(a, b, q),
        low=0.0,
        high=1.0,
    ),
    type(stats.t): Continuous(
        student.log_density,
        lambda x, upper, df: special.stdtr(df, _mirrored(x, upper)),
        lambda q, upper, df: _mirrored(special.stdtrit(df, q), upper),
    ),
    type(stats.poisson): Discrete(
        lambda k, mu: special.xlogy(k, mu) - special.gammaln(k + 1) - mu,
        lambda k, upper, mu: _gamma_tail(mu, not upper, k + 1),
        lambda mu: np.where(mu >= 0, np.inf, np.nan),
    ),
    type(stats.binom): Discrete(
        _binomial_mass,
        lambda k, upper, n, p: _beta_tail(p, not upper, k + 1, np.floor(n) - k),
        lambda n, p: np.where((n >= 0) & (n == np.floor(n)) & (p >= 0) & (p <= 1), n, np.nan),
    ),
}
for _family in FAMILIES.values():
    for _formula in filter(callable, vars(_family).values()):
        declare(compiled=True)(_formula)
