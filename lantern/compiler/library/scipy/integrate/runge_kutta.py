"""One step of an embedded Runge-Kutta pair, and the size of the next."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import integrate

from lantern.compiler.library.scipy.limits import refuse_use
from lantern.compiler.stage.rules import declare

LEAST_RTOL = 100 * float(np.finfo(np.float64).eps)
_SAFETY, _MOST_SHRINKING, _MOST_GROWTH = 0.9, np.float64(0.2), np.float64(10)
_PAIRS = {"RK45": integrate.RK45, "RK23": integrate.RK23}


@declare()
def tableau(method: Any) -> Any:
    """The nodes, weights, error weights, interpolant and order. The step's end is one more stage."""
    pair = _PAIRS.get(method, method)
    if pair not in _PAIRS.values():
        refuse_use("integrate.solve_ivp", f"`method={method!r}`", "use 'RK45' or 'RK23'")
    weights = np.zeros((pair.n_stages + 1,) * 2)
    weights[:-1, : pair.A.shape[1]], weights[-1, :-1] = pair.A, pair.B
    tables = np.append(pair.C, 1), weights, pair.E, pair.P.T
    return *(_nested_tuples(table.tolist()) for table in tables), pair.error_estimator_order + 1


def _nested_tuples(x: Any) -> Any:
    return tuple(map(_nested_tuples, x)) if isinstance(x, list) else x


@declare(compiled=True)
def mean_size(x: Any) -> Any:
    return np.linalg.norm(x) / np.sqrt(len(x))


@declare(compiled=True)
def attempt(rate_at: Any, nodes: Any, weights: Any, t: Any, y: Any, rate: Any, h: Any) -> Any:
    """The state and the rate after the step, and the rates at all its stages."""
    rates, y_after, rate_after = np.zeros((len(nodes), len(y)), y.dtype), y, rate
    rates[0] = rate
    for stage in range(1, len(nodes)):
        y_after = y + weights[stage] @ rates * h
        rates[stage] = rate_after = rate_at(t + nodes[stage] * h, y_after)
    return y_after, rate_after, rates


@declare(compiled=True)
def growth(error: Any, order: int, was_rejected: Any) -> Any:
    """The next step beside this one, whose error is in units of the tolerance."""
    factor = _SAFETY * error ** (-1 / order)
    if error < 1:
        return min(np.float64(1) if was_rejected else _MOST_GROWTH, factor)
    return max(_MOST_SHRINKING, factor)
