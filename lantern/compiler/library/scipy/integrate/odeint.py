"""`odeint`, by an explicit pair at a tighter tolerance, since LSODA's steps cannot be reproduced.

A derivative holds the sizes of the steps fixed, so the steps must also suit the equations of sensitivity.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import integrate
from scipy.integrate._odepack import error as OdepackError

from lantern.compiler.library.scipy.integrate.jumps import carried_across, look_across, may_jump
from lantern.compiler.library.scipy.integrate.runge_kutta import LEAST_RTOL, attempt, growth, mean_size, tableau
from lantern.compiler.library.scipy.limits import refuse_if, refuse_use
from lantern.compiler.library.slopes import derivative_order, detached, with_slope
from lantern.compiler.library.transforms.pullbacks import call_without_effects, pull_without_effects
from lantern.compiler.stage.rules import declare

_USUAL_TOLERANCE, _LOOSEST_TOLERANCE = 1.49012e-8, 1e-6
_MARGIN = 1e3  # between the tolerance and the error of one step, since those add up
_TINY = float(np.finfo(np.float64).tiny)
_MOST_STEPS, _MORE_FOR_EACH_TIME = 500_000, 100
_FIRST_SHARE = 1e-6  # of the whole span
_JUMP_SHARE = 1e-9  # of it too, for the step across a jump in the rate
# For a derivative: the share of the fastest mode's time scale in a step that follows it closely, and in a stable one.
_CLOSE, _STABLE = 0.15, 2.0
_FEWEST_STEPS, _MOST_CLOSE_STEPS = 100, 20_000


@declare(compiled=True)
def _longest_for_slopes(rate_at: Any, t: Any, y: Any, mode: Any, rounds: int, span: Any) -> Any:
    """A solution at rest would take steps of any length, though its derivatives move.

    Power iteration turns `mode` towards the Jacobian's fastest one. It takes the mean of an even number of gains,
    since those of an oscillation alternate.
    """
    t, y, speed, seed = detached(t), detached(y), np.float64(1), np.cos(np.arange(len(y)) ** 2.0)
    for _ in range(rounds):
        turned = detached(pull_without_effects(lambda state: rate_at(t, state), (y,), mode)[0])
        gain = np.linalg.norm(turned)
        if not 0 < gain < np.inf:
            mode[:] = seed / np.linalg.norm(seed)
            return span / _FEWEST_STEPS
        # A mode that has died out must be able to return when the Jacobian changes.
        mode[:], speed = turned / gain + 1e-6 * seed, speed * gain ** (1 / rounds)
    return min(span / _FEWEST_STEPS, max(_CLOSE / speed, min(span / _MOST_CLOSE_STEPS, _STABLE / speed)))


@declare(compiled=True)
def states_at(rate_at: Any, y: Any, times: Any, atol: Any, rtol: Any, longest: Any, mxstep: int = 0) -> Any:
    """A step ends at each time, even a repeated one, which so gets its derivative."""
    nodes, weights, errors, _, order = tableau("RK45")
    nodes, weights, errors = np.array(nodes), np.array(weights), np.array(errors)
    states, t, span = np.zeros((len(times), len(y))), times[0], detached(abs(times[-1] - times[0]))
    states[0], rate, mode = y, rate_at(t, y), np.ones(len(y))
    done, count, step, was_rejected = 1, 0, _FIRST_SHARE * span, False
    most_steps, peaks = max(_MOST_STEPS + _MORE_FOR_EACH_TIME * len(times), mxstep), np.zeros(len(y))
    while done < len(times):
        refuse_if(
            count >= most_steps,
            "this problem is too stiff or too long for the explicit solver behind `odeint`",
            "raise `mxstep` above the number of steps that it needs, or call SciPy through `lantern.pure_callback`",
        )
        if derivative_order():
            step = min(step, _longest_for_slopes(rate_at, t, y, mode, 2 if count else 8, span))
        shortest, left = detached(4 * (np.nextafter(abs(t), np.inf) - abs(t))), times[done] - t
        step = detached(max(min(step, longest), shortest))
        is_last = abs(left) <= step
        t_after = times[done] if is_last else detached(t + np.sign(left) * step)
        y_after, rate_after, rates = attempt(rate_at, nodes, weights, t, y, rate, t_after - t)
        scale = atol + _TINY + np.maximum(np.abs(y), np.abs(y_after)) * rtol
        error = detached(mean_size(errors @ rates * (t_after - t) / scale))
        # Across a jump in the rate, even the shortest step may need the margin.
        is_accepted = error < (_MARGIN if step <= shortest else 1)
        refuse_if(
            not is_accepted and step <= shortest,
            "`odeint` cannot go on, since the solution or its rate does not stay finite",
            "end the times before that point, or check the function",
        )
        if not (is_accepted and is_last):
            step = detached(abs(t_after - t)) * growth(error, order, was_rejected)
        if derivative_order() and may_jump(rate_at, t, y):
            if is_accepted:
                has_jump, sides, records = look_across(rate_at, t, y, t_after, y_after, peaks, span)
                if has_jump and abs(t_after - t) > max(_JUMP_SHARE * span, 4 * shortest):
                    is_accepted, step = np.False_, detached(abs(t_after - t)) / 2
                elif has_jump:
                    y_after = with_slope(y_after, carried_across(rate_at, t, y, t_after, y_after, sides, records))
                    rate_after = with_slope(rate_after, call_without_effects(rate_at, t_after, y_after))
        count, was_rejected = count + 1, not is_accepted
        if is_accepted:
            t, y, rate = t_after, y_after, rate_after
            if is_last:
                states[done] = y
                done += 1
    return states


@declare(compiled=True, split="arrays")
def _tightened(tolerance: Any, n: int, least: float) -> Any:
    given = np.asarray(_USUAL_TOLERANCE if tolerance is None else tolerance, np.float64)
    if given.ndim > 1 or (given.ndim == 1 and len(given) != n) or np.any(given < 0):
        raise OdepackError("`rtol` and `atol` must each be one tolerance or one for each component, and not negative")
    return detached(np.maximum(np.minimum(given, _LOOSEST_TOLERANCE) / _MARGIN, least))


@declare(integrate.odeint, compiled=True, split="arrays")
def _odeint(
    func: Any,
    y0: Any,
    t: Any,
    args: Any = (),
    Dfun: Any = None,
    col_deriv: Any = 0,
    full_output: Any = 0,
    ml: Any = None,
    mu: Any = None,
    rtol: Any = None,
    atol: Any = None,
    tcrit: Any = None,
    h0: Any = 0.0,
    hmax: Any = 0.0,
    hmin: Any = 0.0,
    ixpr: Any = 0,
    mxstep: Any = 0,
    mxhnil: Any = 0,
    mxordn: Any = 12,
    mxords: Any = 5,
    printmessg: Any = 0,
    tfirst: Any = False,
) -> Any:
    if full_output:
        refuse_use("integrate.odeint", "`full_output`", "leave it out")
    if tcrit is not None:
        refuse_use("integrate.odeint", "`tcrit`", "put those times in `t`, since no step passes over one of them")
    if not isinstance(args, tuple):
        raise OdepackError("`args` must be a tuple")
    y, times = np.atleast_1d(np.array(y0, np.float64)), np.array(t, np.float64)
    if y.ndim != 1 or times.ndim != 1:
        raise ValueError("`y0` and `t` must have one axis")
    if not (np.all(np.diff(times) >= 0) or np.all(np.diff(times) <= 0)):
        raise ValueError("the times must all rise or all fall")
    if len(times) == 0 or len(y) == 0:
        return np.zeros((len(times), len(y)))

    def rate_at(time: Any, state: Any) -> Any:
        found = func(float(time), state.copy(), *args) if tfirst else func(state.copy(), float(time), *args)
        rate = np.atleast_1d(np.array(found, np.float64))
        if rate.ndim != 1 or len(rate) != len(state):
            raise RuntimeError(f"the function must return {len(state)} rates, not an array of shape {rate.shape}")
        return rate

    atol, rtol = _tightened(atol, len(y), 0.0), _tightened(rtol, len(y), LEAST_RTOL)
    return states_at(rate_at, y, times, atol, rtol, np.float64(hmax if hmax > 0 else np.inf), int(mxstep))
