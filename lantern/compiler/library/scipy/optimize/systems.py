"""`fsolve`, by Powell's hybrid method with MINPACK's rules for the trust region, so that it finds SciPy's root."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import optimize

from lantern.compiler.library.scipy.limits import refuse_use
from lantern.compiler.library.slopes import derivative_order, detached, start_from, variation, with_slope
from lantern.compiler.library.transforms.pullbacks import call_without_effects, pull_without_effects
from lantern.compiler.stage.rules import declare

_EPS = float(np.finfo(np.float64).eps)
_NEAR = 1e-6  # Newton's step from a point that counts as a root, beside its size


@declare(compiled=True)
def _differences(f: Any, x: Any, height: Any, share: Any) -> Any:
    found = np.empty((len(x), len(x)))
    for j in range(len(x)):
        moved, h = x.copy(), share * abs(x[j]) if x[j] != 0 else share
        moved[j] += h
        found[:, j] = (f(moved) - height) / h
    return found


@declare(compiled=True)
def _newton_step(jacobian: Any, height: Any) -> Any:
    """A zero pivot counts as a tiny one, which gives a long step for the trust region to cut."""
    q, r = np.linalg.qr(jacobian)
    step = height @ q
    for j in range(len(step) - 1, -1, -1):
        pivot = r[j, j] if r[j, j] != 0 else _EPS * np.max(np.abs(r[:, j]))
        step[j] = (step[j] - r[j, j + 1 :] @ step[j + 1 :]) / (pivot if pivot != 0 else _EPS)
    return -step


@declare(compiled=True)
def _dogleg(jacobian: Any, height: Any, scales: Any, radius: Any) -> Any:
    """Where the path through the lowest point of steepest descent, and on to Newton's, leaves the trust region."""
    newton = _newton_step(jacobian, height)
    length = np.linalg.norm(scales * newton)
    if length <= radius:
        return newton
    descent = -(height @ jacobian) / scales
    slope = np.linalg.norm(descent)
    if slope == 0:
        return radius / length * newton
    descent = descent / slope / scales
    lowest = slope / np.linalg.norm(jacobian @ descent) ** 2
    if not lowest < radius:
        return radius * descent
    size, inner, outer = np.linalg.norm(height), lowest / radius, radius / length
    overlap = size / slope * (size / length) * inner
    root = np.sqrt((overlap - outer) ** 2 + (1 - outer**2) * (1 - inner**2))
    share = outer * (1 - inner**2) / (overlap - outer * inner**2 + root)
    return (1 - share) * lowest * descent + share * newton


@declare(compiled=True)
def _search(f: Any, jacobian_at: Any, cost: Any, x: Any, xtol: Any, most_calls: Any, factor: Any) -> Any:
    """The Jacobian takes Broyden's updates, and is found anew after two poor steps. That costs `cost` calls."""
    height, jacobian, scales, radius = f(x), np.zeros((len(x), len(x))), np.ones(len(x)), np.float64(0)
    calls, good, poor, slow_steps, slow_jacobians, is_stale, has_moved = 1, 0, 0, 0, 0, True, False
    while True:
        if is_stale:
            jacobian, calls = jacobian_at(x, height), calls + cost
            columns = np.linalg.norm(jacobian, axis=0)
            scales = np.maximum(scales, columns) if has_moved else np.where(columns == 0, 1, columns)
            if not has_moved:
                radius = factor * np.linalg.norm(scales * x) if np.any(x != 0) else factor
        step = _dogleg(jacobian, height, scales, radius)
        length, size = np.linalg.norm(scales * step), np.linalg.norm(height)
        radius = radius if has_moved else np.fmin(radius, length)
        expected, found, calls = height + jacobian @ step, f(x + step), calls + 1
        gain = 1 - (np.linalg.norm(found) / size) ** 2 if np.linalg.norm(found) < size else np.float64(-1)
        promise = 1 - (np.linalg.norm(expected) / size) ** 2
        ratio = gain / promise if promise > 0 else np.float64(0)
        if ratio < 0.1:
            good, poor, radius = 0, poor + 1, radius / 2
        else:
            good, poor = good + 1, 0
            if ratio >= 0.5 or good > 1:
                radius = 2 * length if abs(ratio - 1) <= 0.1 else np.fmax(radius, 2 * length)
        if ratio >= 1e-4:
            x, height, has_moved = x + step, found, True
        slow_steps = 0 if gain >= 1e-3 else slow_steps + 1
        slow_jacobians = 0 if gain >= 0.1 else slow_jacobians + int(is_stale)
        extent = np.linalg.norm(scales * x)
        if radius <= xtol * extent or np.all(height == 0) or max(radius / 10, length) / 10 <= _EPS * extent:
            return x
        if calls >= most_calls or slow_steps == 10 or slow_jacobians == 5:
            return x
        is_stale = poor == 2
        jacobian = jacobian + np.outer((found - expected) / length, scales * scales * step / length)


@declare(compiled=True)
def _as_root(f: Any, found: Any, xtol: Any) -> Any:
    """With NaN for derivatives if it is not an isolated root."""
    x, n = start_from(found), len(found)
    jacobian, inverse, units = np.empty((n, n)), np.full((n, n), np.nan), np.eye(n)
    for i in range(n):
        jacobian[i] = detached(pull_without_effects(f, (found,), units[i])[0])
    if np.linalg.slogdet(jacobian)[0] != 0:
        inverse = np.linalg.inv(jacobian)
    for _ in range(derivative_order()):
        height = call_without_effects(f, x)
        is_near = np.linalg.norm(inverse @ detached(height)) <= max(xtol, _NEAR) * (1 + np.linalg.norm(found))
        x = with_slope(found, x - (inverse if is_near else inverse * np.nan) @ variation(height))
    return x


@declare(optimize.fsolve, compiled=True, split="arrays")
def _fsolve(
    func: Any,
    x0: Any,
    args: Any = (),
    fprime: Any = None,
    full_output: Any = 0,
    col_deriv: Any = 0,
    xtol: Any = 1.49012e-8,
    maxfev: Any = 0,
    band: Any = None,
    epsfcn: Any = None,
    factor: Any = 100,
    diag: Any = None,
) -> Any:
    if full_output:
        refuse_use("optimize.fsolve", "`full_output`", "leave it out, and test the function at the result")
    if band is not None or diag is not None:
        refuse_use("optimize.fsolve", "`band` or `diag`", "leave them out")
    args, start = args if isinstance(args, tuple) else (args,), detached(np.asarray(x0, np.float64).flatten())
    n, share = len(start), np.sqrt(_EPS if epsfcn is None else max(epsfcn, _EPS))
    if n == 0 or xtol < 0 or maxfev < 0 or factor <= 0:
        raise TypeError("`x0` must not be empty, `factor` must be positive, and `xtol` and `maxfev` not negative")

    def residual(x: Any) -> Any:
        found = np.asarray(func(x.copy(), *args), np.float64).flatten()
        if len(found) != n:
            raise TypeError(f"the function must return {n} numbers, not {len(found)}")
        return found

    def probe(x: Any) -> Any:
        return detached(residual(x))

    def jacobian_at(x: Any, height: Any) -> Any:
        if fprime is None:
            return _differences(probe, x, height, share)
        given = detached(np.asarray(fprime(x.copy(), *args), np.float64).flatten())
        if len(given) != n * n:
            raise TypeError(f"`fprime` must return a matrix of {n} rows and columns")
        return given.reshape(n, n).T.copy() if col_deriv else given.reshape(n, n)

    most_calls = maxfev if maxfev else (200 if fprime is None else 100) * (n + 1)
    found = _search(probe, jacobian_at, n if fprime is None else 0, start, xtol, most_calls, np.float64(factor))
    return _as_root(residual, found, xtol) if derivative_order() else found
