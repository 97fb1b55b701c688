"""Roots of functions of one variable.

The search has no derivative. The root gets those of its equation, from further calls that leave no trace.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from scipy import optimize

from lantern.compiler.library.scipy.limits import refuse_if, refuse_use
from lantern.compiler.library.slopes import derivative_order, detached, start_from, variation, with_slope
from lantern.compiler.library.transforms.pullbacks import call_without_effects, pull_without_effects
from lantern.compiler.stage.rules import declare

_LEAST_RTOL = 4 * float(np.finfo(np.float64).eps)
_NUDGE = 1e-4  # from the secant method's first point to its second
_NEAR = 1e-3  # Newton's step from a point that counts as a root, beside its size. A function may be that noisy


@declare(compiled=True)
def _as_root(f: Any, outcome: Any, disp: Any, xtol: Any = None) -> Any:
    """A search that has an `xtol` only looks for a change of sign."""
    found, has_converged = outcome
    if disp and not has_converged:
        raise RuntimeError(f"the search for a root has failed to converge, and stands at {found}")
    x = start_from(found)
    if derivative_order():
        slope = detached(pull_without_effects(f, (found,), 1.0)[0])
        run = 1 / np.float64(slope if has_converged else np.nan)
        for _ in range(derivative_order()):
            height = call_without_effects(f, x)
            if xtol is not None:
                refuse_if(
                    abs(height * run) > 10 * xtol + _NEAR * (abs(found) + _NEAR),
                    "`brentq` has found a jump and not a root, which a derivative cannot follow",
                    "make the function continuous there, as by interpolating",
                )
            x = with_slope(found, x - variation(height) * run)
    return x


@declare(compiled=True)
def _brent(f: Any, a: Any, b: Any, xtol: Any, rtol: Any, maxiter: int) -> Any:
    """Brent's method. `b` is the best point, `a` the one before it, and the root lies between `b` and `c`."""
    fa, fb = f(a), f(b)
    if fa == 0 or fb == 0:
        return a if fa == 0 else b, True
    if (fa < 0) == (fb < 0):
        raise ValueError("f(a) and f(b) must have different signs")
    c, fc, step, earlier_step = a, fa, b - a, b - a
    for _ in range(maxiter):
        if fb != 0 and (fa < 0) != (fb < 0):
            c, fc, step, earlier_step = a, fa, b - a, b - a
        if abs(fc) < abs(fb):
            a, b, c, fa, fb, fc = b, c, b, fb, fc, fb
        least, half = (xtol + rtol * abs(b)) / 2, (c - b) / 2
        if fb == 0 or abs(half) < least:
            return b, True
        if a == c:
            trial = -fb * (b - a) / (fb - fa)
        else:
            to_a, to_c = (fa - fb) / (a - b), (fc - fb) / (c - b)
            trial = -fb * (fc * to_c - fa * to_a) / (to_c * to_a * (fc - fa))
        is_gaining = abs(earlier_step) > least and abs(fb) < abs(fa)
        is_short = 2 * abs(trial) < np.minimum(abs(earlier_step), 3 * abs(half) - least)
        earlier_step, step = (step, trial) if is_gaining and is_short else (half, half)
        a, fa = b, fb
        b += step if abs(step) > least else np.copysign(least, half)
        fb = f(b)
    return b, False


@declare(optimize.brentq, compiled=True)
def _brentq(
    f: Any,
    a: Any,
    b: Any,
    args: Any = (),
    xtol: Any = 2e-12,
    rtol: Any = _LEAST_RTOL,
    maxiter: Any = 100,
    full_output: Any = False,
    disp: Any = True,
) -> Any:
    if full_output:
        refuse_use("optimize.brentq", "`full_output`", "leave it out")
    args, maxiter = args if isinstance(args, tuple) else (args,), operator.index(maxiter)
    if xtol <= 0 or rtol < _LEAST_RTOL or maxiter < 0:
        raise ValueError("`xtol`, `rtol` or `maxiter` is too small")

    def residual(x: Any) -> Any:
        return float(f(float(x), *args))

    def probe(x: Any) -> Any:
        found = np.float64(detached(residual(x)))
        if np.isnan(found):
            raise ValueError(f"the function is NaN at {x}")
        return found

    a, b, xtol, rtol = [np.float64(detached(float(x))) for x in (a, b, xtol, rtol)]
    return float(_as_root(residual, _brent(probe, a, b, xtol, rtol, maxiter), disp, xtol + rtol * max(abs(a), abs(b))))


@declare(compiled=True)
def _tangents(f: Any, slope_at: Any, bend_at: Any, x: Any, is_close: Any, maxiter: int) -> Any:
    """Newton's method, or with a second derivative Halley's, wherever that goes the same way."""
    for _ in range(maxiter):
        height = detached(f(x))
        if height == 0:
            return x, True
        slope = detached(slope_at(x))
        if slope == 0:
            return x, False
        step = height / slope
        if bend_at is not None:
            correction = step * detached(bend_at(x)) / slope / 2
            step = step / (1 - correction) if abs(correction) < 1 else step
        x, before = x - step, x
        if is_close(x, before):
            return x, True
    return x, False


@declare(compiled=True)
def _secants(f: Any, a: Any, b: Any, is_close: Any, maxiter: int) -> Any:
    fa, fb = detached(f(a)), detached(f(b))
    if abs(fb) < abs(fa):
        a, b, fa, fb = b, a, fb, fa
    for _ in range(maxiter):
        if fa == fb:
            return (a + b) / 2, a == b
        near, far, ratio = (a, b, fa / fb) if abs(fb) > abs(fa) else (b, a, fb / fa)
        a, fa, b = b, fb, (near - ratio * far) / (1 - ratio)
        if is_close(b, a):
            return b, True
        fb = detached(f(b))
    return b, False


@declare(optimize.newton, compiled=True, split="arrays")
def _newton(
    func: Any,
    x0: Any,
    fprime: Any = None,
    args: Any = (),
    tol: Any = 1.48e-8,
    maxiter: Any = 50,
    fprime2: Any = None,
    x1: Any = None,
    rtol: Any = 0.0,
    full_output: Any = False,
    disp: Any = True,
) -> Any:
    if full_output:
        refuse_use("optimize.newton", "`full_output`", "leave it out")
    if np.ndim(x0):
        refuse_use("optimize.newton", "an array as `x0`", "loop over its elements")
    x0, maxiter = detached(np.asarray(x0)[()] * 1.0), operator.index(maxiter)
    if tol <= 0 or maxiter < 1:
        raise ValueError("`tol` and `maxiter` must be positive")

    def with_args(function: Any) -> Any:
        return None if function is None else lambda x: function(x, *args)

    def is_close(x: Any, y: Any) -> Any:
        return (abs(x - y) <= tol + rtol * abs(y) and np.isfinite(y)) or x == y

    f = with_args(func)
    if fprime is not None:
        return _as_root(f, _tangents(f, with_args(fprime), with_args(fprime2), x0, is_close, maxiter), disp)
    if x1 is None:
        x1 = x0 * (1 + _NUDGE) + (_NUDGE if x0 >= 0 else -_NUDGE)
    elif x1 == x0:
        raise ValueError("`x1` and `x0` must differ")
    return _as_root(f, _secants(f, x0, detached(x1), is_close, maxiter), disp)
