"""Student's distribution. Going through `betainc` would lose its derivatives at zero, where that takes a root."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from lantern.compiler.library.scipy.special.gammas import log_beta
from lantern.compiler.library.scipy.special.quantiles import beta_at, search
from lantern.compiler.library.scipy.special.scalars import each, element_of
from lantern.compiler.library.scipy.special.tails import beta_fraction
from lantern.compiler.library.slopes import derivative_order, detached, start_from, variation, with_slope
from lantern.compiler.stage.rules import declare

_AS_GOOD_AS_NORMAL = 1e30


@declare(compiled=True)
def log_density(t: Any, df: Any) -> Any:
    df = np.minimum(df, _AS_GOOD_AS_NORMAL)
    return -(df + 1) / 2 * np.log1p(t * t / df) - np.log(df) / 2 - each(log_beta, df / 2, 0.5)


@element_of(special.stdtr)
def _stdtr(df: Any, t: Any) -> Any:
    if not df > 0 or np.isnan(t):
        return np.float64(np.nan)
    df, square, half = np.minimum(df, _AS_GOOD_AS_NORMAL), t * t, np.float64(0.5)
    if square == np.inf:
        return np.float64(t > 0)
    x, y, is_central = df / (df + square), square / (df + square), square * (df + 2) < 3 * df
    fraction = beta_fraction(*((half, df / 2, y, x) if is_central else (df / 2, half, x, y)))
    part = t * np.exp(log_density(t, df)) / fraction / 2
    return half + part if is_central else np.float64(t > 0) - part


@element_of(special.stdtrit)
def _stdtrit(df: Any, p: Any) -> Any:
    if not (df > 0 and 0 < p < 1):
        return np.float64(np.inf if df > 0 and (p == 0 or p == 1) else np.nan)  # SciPy's is positive at 0 too
    df, tail = np.minimum(df, _AS_GOOD_AS_NORMAL), 1 - p if p > 0.5 else p
    fixed, both, found = detached(df), 2 * detached(tail), np.float64(0)
    if both < 1:
        log_p = np.log1p(-both) if both > 0.5 else np.log(both)
        u, _ = search(beta_at, (fixed / 2, np.float64(0.5)), np.log(fixed), log_p, bool(both > 0.5))
        found = -np.sqrt(fixed) * np.exp(-u / 2)
    t = start_from(found)
    for _ in range(derivative_order()):
        t = with_slope(found, t + variation(tail - _stdtr(df, t)) * np.exp(-log_density(found, fixed)))
    return -t if p > 0.5 else t
