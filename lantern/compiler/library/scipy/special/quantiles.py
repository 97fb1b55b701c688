"""The inverses of the incomplete gamma and beta functions.

The logarithm of a tail is concave in `u`, which is `log x` or `logit x`, so Newton's method converges from any start.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from lantern.compiler.library.scipy.special.scalars import element_of
from lantern.compiler.library.scipy.special.tails import near_beta_tail, near_gamma_tail
from lantern.compiler.library.slopes import derivative_order, detached, start_from, variation, with_slope
from lantern.compiler.stage.rules import declare

_MOST_STEPS = 200
_CLOSE = 1e-12


@declare(compiled=True)
def _gamma_at(u: Any, a: Any) -> Any:
    return near_gamma_tail(a, np.exp(u), u)


@declare(compiled=True)
def beta_at(u: Any, a: Any, b: Any) -> Any:
    return near_beta_tail(a, b, special.expit(u), special.expit(-u), special.log_expit(u), special.log_expit(-u))


@declare(compiled=True)
def _log_tail(near: Any, upper: Any) -> Any:
    """With the reciprocal of its slope."""
    log_density, log_ratio, is_upper = near
    log_tail = log_density + log_ratio
    if is_upper != upper:
        log_tail = np.log(-np.expm1(log_tail))
        log_ratio = log_tail - log_density
    return log_tail, detached(-np.exp(log_ratio) if upper else np.exp(log_ratio))


@declare(compiled=True)
def search(near_tail_at: Any, parameters: Any, start: Any, log_p: Any, upper: Any) -> Any:
    """On detached numbers. A step may at most double the way from the start, or it could leap out of range."""
    u, run = start, np.float64(0)
    for _ in range(_MOST_STEPS):
        log_tail, run = _log_tail(near_tail_at(u, *parameters), upper)
        step, reach = (log_p - log_tail) * run, 2 + abs(u - start)
        u += np.minimum(np.maximum(step, -reach), reach)
        if not (abs(log_p - log_tail) > _CLOSE * (1 - log_p) and abs(step) > 4e-16 * abs(u)):
            break
    return u, run


@declare(compiled=True)
def _quantile(near_tail_at: Any, parameters: Any, start: Any, p: Any, upper: Any) -> Any:
    log_p, upper = np.log1p(-p) if p > 0.5 else np.log(p), upper != bool(p > 0.5)
    found, run = search(near_tail_at, [detached(x) for x in parameters], detached(start), detached(log_p), upper)
    u = start_from(found)
    for _ in range(derivative_order()):
        u = with_slope(found, u + variation(log_p - _log_tail(near_tail_at(u, *parameters), upper)[0]) * run)
    return u


@declare(compiled=True)
def _gamma_quantile(a: Any, p: Any, upper: bool) -> Any:
    if 0 < a < np.inf and 0 < p < 1:
        return np.exp(_quantile(_gamma_at, (a,), np.log(a), p, upper))
    if a >= 0 and (p == 0 or p == 1):
        return np.float64(np.inf if (p == 1) != upper else 0.0)
    return np.float64(np.nan)


@declare(compiled=True)
def _beta_quantile(a: Any, b: Any, p: Any, upper: bool) -> Any:
    if a > 0 and b > 0 and a + b < np.inf and 0 < p < 1:
        return special.expit(_quantile(beta_at, (a, b), np.log(a / b), p, upper))
    if a > 0 and b > 0 and (p == 0 or p == 1):
        return np.float64((p == 1) != upper)
    is_power = (a == 1 and b == np.inf) or (a == np.inf and b == 1)  # the only limit that SciPy takes
    return np.float64(a > b) if is_power and 0 < p < 1 else np.float64(np.nan)


@element_of(special.gammaincinv)
def _gammaincinv(a: Any, p: Any) -> Any:
    return _gamma_quantile(a, p, False)


@element_of(special.gammainccinv)
def _gammainccinv(a: Any, p: Any) -> Any:
    return _gamma_quantile(a, p, True)


@element_of(special.betaincinv)
def _betaincinv(a: Any, b: Any, p: Any) -> Any:
    return _beta_quantile(a, b, p, False)


@element_of(special.betainccinv)
def _betainccinv(a: Any, b: Any, p: Any) -> Any:
    return _beta_quantile(a, b, p, True)
