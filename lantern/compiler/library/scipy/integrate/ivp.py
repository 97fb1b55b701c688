"""`solve_ivp` with an embedded Runge-Kutta pair, which controls its steps as Hairer, Nørsett and Wanner describe.

A derivative holds the sizes of the steps fixed, and so solves the equations of sensitivity on the same steps. The
error's own slope, which the choice of steps would add, can be many times the solution's. Where SciPy's steps do not
suit those equations, the derivative comes from a second solve, by the method behind `odeint`.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from scipy import integrate
from scipy.integrate._ivp.ivp import MESSAGES, OdeResult

from lantern.compiler.boundary.actions import with_keywords
from lantern.compiler.library.numpy.operands import setting
from lantern.compiler.library.scipy.integrate.jumps import may_jump
from lantern.compiler.library.scipy.integrate.odeint import states_at
from lantern.compiler.library.scipy.integrate.runge_kutta import LEAST_RTOL, attempt, growth, mean_size, tableau
from lantern.compiler.library.scipy.limits import in_any_order, refuse_use
from lantern.compiler.library.slopes import derivative_order, detached, with_slope
from lantern.compiler.library.transforms.gradients import stop_gradient
from lantern.compiler.library.transforms.pullbacks import call_without_effects
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.outputs import throw
from lantern.compiler.stage.real_only import admit_complex
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Deferred

_LOOSEST_RTOL, _LOOSEST_ATOL = 1e-6, 1e-9  # for a derivative, whose error can be hundreds of times the solution's
_LONG_SHARE = 0.01  # of the span, for a step that is too long to take blindly
_FINISHED, _STUCK = MESSAGES[0], integrate.OdeSolver.TOO_SMALL_STEP
_FIELDS = "t", "y", "sol", "t_events", "y_events", "nfev", "njev", "nlu", "status", "message", "success"

admit_complex(integrate.solve_ivp)


@declare(split="none")
def _result(*fields: Any) -> Deferred:
    return Deferred(OdeResult, partial(with_keywords, OdeResult, _FIELDS), fields)


@declare(method=(OdeResult, "__getitem__"))
def _field(result: Deferred, name: Any) -> Any:
    if static(name, "a field's name") not in _FIELDS:
        throw(KeyError, "{}", name)
    return result.arguments[_FIELDS.index(name)]


for _name in _FIELDS:
    declare(attribute=(OdeResult, _name))(lambda result, name=_name: _field(result, name))


@declare(compiled=True)
def _first_step(rate_at: Any, t: Any, y: Any, rate: Any, span: Any, scale: Any, order: int) -> Any:
    size, speed, direction = mean_size(y / scale), mean_size(rate / scale), np.sign(span)
    probe = np.minimum(np.float64(1e-6) if size < 1e-5 or speed < 1e-5 else 0.01 * size / speed, abs(span))
    change = mean_size((rate_at(t + probe * direction, y + probe * direction * rate) - rate) / scale) / probe
    if speed <= 1e-15 and change <= 1e-15:
        step = np.maximum(1e-6, probe * 1e-3)
    else:
        step = (0.01 / max(speed, change)) ** (1 / order)
    return min(100 * probe, step, abs(span))


@declare(compiled=True)
def _march(rate_at: Any, method: Any, t: Any, end: Any, y: Any, rate: Any, step: Any, limits: Any, keep: Any) -> Any:
    """Hands each step to `keep`. Returns the number of calls, and whether the end was reached."""
    nodes, weights, errors, polynomials, order = tableau(method)
    nodes, weights, errors, polynomials = np.array(nodes), np.array(weights), np.array(errors), np.array(polynomials)
    (atol, rtol, longest), direction, count, was_rejected = limits, np.sign(end - t), 0, False
    while t != end:
        shortest = 10 * abs(np.nextafter(t, direction * np.inf) - t)
        if not was_rejected:
            step = longest if step > longest else shortest if step < shortest else step
        step = stop_gradient(step)
        if not step >= shortest:
            return count, False
        t_after = end if direction * (t + direction * step - end) > 0 else t + direction * step
        h = t_after - t
        y_after, rate_after, rates = attempt(rate_at, nodes, weights, t, y, rate, h)
        count += len(nodes) - 1
        error = mean_size(errors @ rates * h / (atol + np.maximum(np.abs(y), np.abs(y_after)) * rtol))
        step, was_rejected = abs(h) * growth(error, order, was_rejected), not error < 1
        if error < 1:
            keep(t, y, t_after, y_after, polynomials, rates)
            t, y, rate = t_after, y_after, rate_after
    return count, True


@declare(compiled=True)
def _check_times(times: Any, start: Any, end: Any) -> None:
    if times.ndim != 1:
        raise ValueError("`t_eval` must have one axis")
    if np.any(times < min(start, end)) or np.any(times > max(start, end)):
        raise ValueError("`t_eval` must lie within `t_span`")
    if start != end and np.any(np.diff(times) * np.sign(end - start) <= 0):
        raise ValueError("`t_eval` must run from the start of `t_span` towards its end")


@declare(compiled=True)
def _limits(n: int, atol: Any, rtol: Any, max_step: Any) -> Any:
    atol = np.asarray(atol, np.float64)[()]
    if max_step <= 0 or np.any(atol < 0) or (atol.ndim > 0 and atol.shape != (n,)):
        raise ValueError("`max_step` must be positive, and `atol` must be one tolerance or one for each component")
    return atol, np.maximum(rtol, LEAST_RTOL), np.float64(max_step)


@declare(compiled=True)
def _solve(rate_at: Any, method: Any, start: Any, end: Any, y: Any, first_step: Any, limits: Any, keep: Any) -> Any:
    rate, span, (atol, rtol, longest) = rate_at(start, y), np.float64(end - start), limits
    if first_step is not None and not 0 < first_step <= abs(span):
        raise ValueError("`first_step` must be positive, and no longer than `t_span`")
    if span == 0 or len(y) == 0:
        keep(np.float64(start), y, np.float64(end), y, np.zeros((1, 1)), np.zeros((1, len(y)), y.dtype))
        return 1, True
    if first_step is None:
        step = min(_first_step(rate_at, start, y, rate, span, atol + np.abs(y) * rtol, tableau(method)[-1]), longest)
    else:
        step = np.float64(first_step)
    count, has_ended = _march(rate_at, method, np.float64(start), np.float64(end), y, rate, step, limits, keep)
    return count + (2 if first_step is None else 1), has_ended


@declare(compiled=True)
def _at_each_step(solve: Any, start: Any, y0: Any) -> Any:
    times, states = [np.float64(start)], [y0.copy()]

    def keep(t: Any, y: Any, t_after: Any, y_after: Any, polynomials: Any, rates: Any) -> None:
        times.append(t_after)
        states.append(y_after)

    outcome = solve(keep)
    return np.array(times), np.stack(states), outcome


@declare(compiled=True)
def _at_given_times(solve: Any, start: Any, end: Any, y0: Any, times: Any) -> Any:
    direction, states, done = np.sign(end - start), np.zeros((len(times), len(y0)), y0.dtype), 0
    progress = direction * times

    def keep(t: Any, y: Any, t_after: Any, y_after: Any, polynomials: Any, rates: Any) -> None:
        nonlocal done
        reached = int(np.searchsorted(progress, direction * t_after, "right")) if start != end else 0
        for i in range(done, reached):
            share, weights = (times[i] - t) / (t_after - t), np.zeros(len(rates))
            for power in range(len(polynomials) - 1, -1, -1):
                weights = (weights + polynomials[power]) * share
            states[i] = y + (t_after - t) * (weights @ rates)
        done = reached

    outcome = solve(keep)
    return times[:done].copy(), states[:done], outcome


@declare(compiled=True)
def _as_real(y: Any) -> Any:
    return np.concatenate((y.real, y.imag)) if np.iscomplexobj(y) else y


@declare(compiled=True)
def _as_state(parts: Any, like: Any) -> Any:
    n = len(like)
    return parts[..., :n] + 1j * parts[..., n:] if np.iscomplexobj(like) else parts.copy()


@declare(compiled=True)
def _on_reals(rate_at: Any, y0: Any) -> Any:
    return lambda t, parts: _as_real(np.broadcast_to(rate_at(t, _as_state(parts, y0)), y0.shape).copy())


@declare(compiled=True)
def _solved_for_slopes(rate_at: Any, start: Any, y0: Any, times: Any, limits: Any) -> Any:
    atol, rtol = [
        detached(np.tile(np.minimum(given, loosest) + np.zeros(len(y0)), 1 + np.iscomplexobj(y0)))
        for given, loosest in ((limits[0], _LOOSEST_ATOL), (limits[1], _LOOSEST_RTOL))
    ]
    found = states_at(_on_reals(rate_at, y0), _as_real(y0), np.append(start, times), atol, rtol, limits[2])
    return _as_state(found[1:], y0)


@declare(compiled=True, split="arrays")
def _as_rate(found: Any, y: Any) -> Any:
    if np.iscomplexobj(np.asarray(found)) and not np.iscomplexobj(y):
        refuse_use("integrate.solve_ivp", "a complex rate and a real `y0`", "make `y0` complex")
    return np.asarray(found, y.dtype)


@declare(integrate.solve_ivp, compiled=True, split="arrays")
def _solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: Any = False,
    events: Any = None,
    vectorized: Any = False,
    args: Any = None,
    *,
    first_step: Any = None,
    max_step: Any = np.inf,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
) -> Any:
    if dense_output:
        refuse_use("integrate.solve_ivp", "`dense_output`", "give the times as `t_eval`")
    if events is not None:
        refuse_use("integrate.solve_ivp", "`events`", "look for the event in the solution at `t_eval`")
    (start, end), y0, method = t_span, np.asarray(y0), setting(method, "`method`")
    y0 = np.asarray(y0, np.result_type(y0.dtype, np.float64))
    start, end = float(start), float(end)
    if y0.ndim != 1 or not np.all(np.isfinite(y0)):
        raise ValueError("`y0` must be a vector of finite numbers")
    limits = _limits(len(y0), atol, rtol, max_step)

    def rate_at(t: Any, y: Any) -> Any:
        rest = () if args is None else args
        if setting(vectorized, "`vectorized`"):
            return _as_rate(fun(t, y[:, None], *rest), y).flatten()
        return _as_rate(fun(t, y, *rest), y)

    has_rested = np.zeros(1, bool)  # a component at rest does not limit the steps, though its derivatives move

    def solve(keep: Any) -> Any:
        def watch(t: Any, y: Any, t_after: Any, y_after: Any, polynomials: Any, rates: Any) -> None:
            if derivative_order() and abs(t_after - t) > _LONG_SHARE * abs(end - start):
                has_rested[0] |= np.any(np.abs(y_after - y) <= limits[0])
            keep(t, y, t_after, y_after, polynomials, rates)

        return _solve(rate_at, method, start, end, y0, first_step, limits, watch)

    if t_eval is None:
        times, states, (count, has_ended) = _at_each_step(solve, start, y0)
    else:
        _check_times(t_eval := np.asarray(t_eval), start, end)
        times, states, (count, has_ended) = _at_given_times(solve, start, end, y0, t_eval)
    if derivative_order() and has_ended and len(y0):
        is_loose = np.any(limits[1] > _LOOSEST_RTOL)
        if is_loose or has_rested[0] or may_jump(_on_reals(rate_at, y0), start, _as_real(y0)):
            states = with_slope(states, call_without_effects(_solved_for_slopes, rate_at, start, y0, times, limits))
    status, message = (0, _FINISHED) if has_ended else (-1, _STUCK)
    return _result(times, in_any_order(states.T.copy()), None, None, None, count, 0, 0, status, message, has_ended)
