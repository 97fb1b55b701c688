"""The tails of the gamma and beta distributions, from a series or a continued fraction.

The terms are counted first, on detached numbers, and then summed from the last, so a derivative meets only a counted
loop. A *near tail* is the one that is summed: a function that gives it returns the logarithm of the density with
respect to `log x` or `logit x`, that of the tail over this density, and whether it is the upper tail.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from lantern.compiler.library.scipy.limits import refuse_if
from lantern.compiler.library.scipy.special.gammas import LOG_ROOT_TAU, stirling_error
from lantern.compiler.library.scipy.special.scalars import element_of
from lantern.compiler.library.slopes import detached
from lantern.compiler.stage.rules import declare

_NEGLIGIBLE = 1e-18  # less than rounding, since derivatives converge more slowly
_MOST_TERMS = 10**7


@declare(compiled=True)
def _one_more(count: int) -> int:
    problem = "a shape parameter is too large for the incomplete gamma or beta function"
    refuse_if(count >= _MOST_TERMS, problem, "use the normal distribution, which this one is close to")
    return count + 1


@declare(compiled=True)
def _fraction(first: Any, term: Any, *parameters: Any) -> Any:
    """`first + p1 * q1 / (d1 + p2 * q2 / (d2 + ...))`, where `term(m, *parameters)` gives `p`, `q` and `d`.

    At a whole parameter, a `q` is zero. That ends the fraction but not its derivative, so the count passes over it.
    """
    fixed, count, ratio, bound = [detached(x) for x in parameters], 0, 1 / detached(first), np.float64(1)
    while bound > _NEGLIGIBLE:
        count = _one_more(count)
        p, q, d = term(np.float64(count), *fixed)
        following = 1 / (d + p * q * ratio)
        ratio, bound = following, bound * abs(p * following * ratio) * np.maximum(abs(q), 1)
    rest = np.float64(0)
    for m in range(count, 0, -1):
        p, q, d = term(np.float64(m), *parameters)
        rest = p * q / (d + rest)
    return first + rest


@declare(compiled=True)
def _gamma_series(a: Any, x: Any) -> Any:
    count, term, total = 0, np.float64(1), np.float64(1)
    while term > _NEGLIGIBLE:
        count = _one_more(count)
        term *= detached(x) / (detached(a) + count)
    for n in range(count, 0, -1):
        total = 1 + total * x / (a + n)
    return total


@declare(compiled=True)
def _gamma_term(m: Any, a: Any, gap: Any) -> Any:
    return m, a - m, gap + 1 + 2 * m


@declare(compiled=True)
def near_gamma_tail(a: Any, x: Any, log_x: Any) -> Any:
    gap = x - a
    log_ratio = np.log1p(gap / a) if abs(gap) < a / 2 else log_x - np.log(a)
    log_density = a * log_ratio - gap + np.log(a) / 2 - LOG_ROOT_TAU - stirling_error(a)
    if gap < 1:
        return log_density, np.log(_gamma_series(a, x) / a), False
    return log_density, -np.log(_fraction(gap + 1, _gamma_term, a, gap)), True


@declare(compiled=True)
def _beta_term(m: Any, a: Any, b: Any, x: Any, y: Any) -> Any:
    share = x / (a + 2 * m - 1)
    d = m + m * (b - m) * share + (a + m) / (a + 2 * m + 1) * (a * y - b * x + 1 + m * (1 + y))
    return (m - 1 + a) * share * (m - 1 + a + b) * share * m, b - m, d


@declare(compiled=True)
def beta_fraction(a: Any, b: Any, x: Any, y: Any) -> Any:
    """In DiDonato and Morris's form, which does not cancel where `a` is large. `y` is `1 - x`."""
    return _fraction(a / (a + 1) * (a * y - b * x + 1), _beta_term, a, b, x, y)


@declare(compiled=True)
def near_beta_tail(a: Any, b: Any, x: Any, y: Any, log_x: Any, log_y: Any) -> Any:
    gap = b * x - a * y
    log_rise = np.log1p(gap / a) if abs(gap) < a / 2 else log_x + np.log1p(b / a)
    log_fall = np.log1p(-gap / b) if abs(gap) < b / 2 else log_y + np.log1p(a / b)
    errors = stirling_error(a + b) - stirling_error(a) - stirling_error(b)
    log_density = a * log_rise + b * log_fall + (np.log(a) - np.log1p(a / b)) / 2 - LOG_ROOT_TAU + errors
    is_upper = bool(gap + 2 * x > 1)
    return log_density, -np.log(beta_fraction(*((b, a, y, x) if is_upper else (a, b, x, y)))), is_upper


@declare(compiled=True)
def _tail(near: Any, upper: bool) -> Any:
    log_density, log_ratio, is_upper = near
    return np.exp(log_density + log_ratio) if is_upper == upper else -np.expm1(log_density + log_ratio)


@declare(compiled=True)
def _gamma_tail(a: Any, x: Any, upper: bool) -> Any:
    if 0 < a < np.inf and 0 < x < np.inf:
        return _tail(near_gamma_tail(a, x, np.log(x)), upper)
    return np.float64((x > a) != upper) if a >= 0 and x >= 0 and a != x else np.float64(np.nan)


@declare(compiled=True)
def _beta_tail(a: Any, b: Any, x: Any, upper: bool) -> Any:
    if a > 0 and b > 0 and a + b < np.inf and 0 < x < 1:
        return _tail(near_beta_tail(a, b, x, 1 - x, np.log(x), np.log1p(-x)), upper)
    if not (a >= 0 and b >= 0 and 0 <= x <= 1) or (a == b and not 0 < a < np.inf):
        return np.float64(np.nan)
    return np.float64((x == 1 or (x > 0 and a < b)) != upper)


@element_of(special.gammainc)
def _gammainc(a: Any, x: Any) -> Any:
    return _gamma_tail(a, x, False)


@element_of(special.gammaincc)
def _gammaincc(a: Any, x: Any) -> Any:
    return _gamma_tail(a, x, True)


@element_of(special.betainc)
def _betainc(a: Any, b: Any, x: Any) -> Any:
    return _beta_tail(a, b, x, False)


@element_of(special.betaincc)
def _betaincc(a: Any, b: Any, x: Any) -> Any:
    return _beta_tail(a, b, x, True)
