"""`interp1d` and `CubicSpline`, made inside or outside compiled code."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.interpolate import Akima1DInterpolator, CubicHermiteSpline, CubicSpline, PchipInterpolator, PPoly, interp1d

from lantern.compiler.library.numpy.operands import axis_of, setting
from lantern.compiler.library.scipy.interpolate.cubics import as_column, evaluate, in_place_of_axis, spline_through
from lantern.compiler.library.scipy.limits import refuse_if, refuse_use
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Composite

_POLYNOMIALS = PPoly, CubicSpline, CubicHermiteSpline, PchipInterpolator, Akima1DInterpolator


@dataclass(eq=False)
class Interpolant(Composite):
    """One that compiled code has made. It cannot leave, since SciPy's own holds much more."""

    cls: type
    contents: tuple[Any, ...]

    @property
    def python_type(self) -> type:
        return self.cls


@declare(split="none")
def _interpolant(cls: type, *contents: Any) -> Interpolant:
    return Interpolant(cls, contents)


@declare()
def _own_contents(interpolant: Any) -> Any:
    return interpolant.contents if isinstance(interpolant, Interpolant) else None


@declare(attribute=(interp1d, "x", "y", "axis", "bounds_error", "copy"))
def _refuse_attribute(interpolant: Interpolant) -> None:
    """The class does not have these, so they would otherwise seem not to exist."""
    refuse_use("interpolate.interp1d", "a read of its attributes", "keep what you gave it in variables")


@declare(compiled=True, split="arrays")
def _samples(x: Any, y: Any, axis: Any) -> Any:
    x, y = np.array(x), np.array(y)
    if x.ndim != 1 or y.ndim == 0 or y.shape[axis] != len(x):
        raise ValueError("`x` must have one axis, and be as long as `y` is along `axis`")
    return x, np.moveaxis(y, axis, 0), axis_of(axis, y.ndim)


@declare(compiled=True)
def _condition(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    if setting(given, "`bc_type`") == "periodic":
        refuse_use("interpolate.CubicSpline", "`bc_type='periodic'`", "make the spline outside compiled code")
    if given not in ("not-a-knot", "clamped", "natural"):
        raise ValueError(f"{given} is not a boundary condition")
    return None if given == "not-a-knot" else (1 if given == "clamped" else 2, 0.0)


@declare(CubicSpline, compiled=True, split="arrays")
def _cubic_spline(x: Any, y: Any, axis: Any = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None) -> Any:
    x, y, axis = _samples(np.asarray(x, np.float64), np.asarray(y, np.float64), axis)
    if len(x) < 2 or not (np.all(np.isfinite(x)) and np.all(np.isfinite(y)) and np.all(np.diff(x) > 0)):
        raise ValueError("a spline needs two or more finite points, with `x` rising")
    first, last = (bc_type, bc_type) if isinstance(bc_type, str) else bc_type
    coefficients = spline_through(x, y, _condition(first), _condition(last))
    return _interpolant(CubicSpline, coefficients, x, axis, True if extrapolate is None else extrapolate)


@declare(PPoly.__call__, method=(PPoly, "__call__"), compiled=True, split="arrays")
def _call_polynomials(self: Any, x: Any, nu: Any = 0, extrapolate: Any = None) -> Any:
    if type(self) not in _POLYNOMIALS:
        refuse_use("interpolate", "an interpolator of this class", "use one that docs/scipy.md lists")
    coefficients, knots, axis, usual = _own_contents(self) or (self._c, self._x, self.axis, self.extrapolate)
    x, extrapolate = np.asarray(x, np.float64), usual if extrapolate is None else extrapolate
    if nu < 0:
        raise ValueError("the order of a derivative cannot be negative")
    points = x.flatten()
    if extrapolate == "periodic":
        points = knots[0] + (points - knots[0]) % (knots[-1] - knots[0])
    elif not extrapolate:
        points = np.where((points < knots[0]) | (points > knots[-1]), np.nan, points)
    refuse_if(knots[0] > knots[-1], "a `PPoly` with falling breakpoints is not supported", "give them in rising order")
    return in_place_of_axis(evaluate(coefficients, knots, points, nu), x.shape, setting(axis, "`axis`"))


@declare(compiled=True)
def _cubics_for(kind: Any, x: Any, y: Any) -> Any:
    if kind not in ("linear", "cubic", 3):
        refuse_use("interpolate.interp1d", f"`kind={kind!r}`", "use 'linear' or 'cubic', or `np.searchsorted`")
    if len(x) < (1 if kind == "linear" else 4):
        raise ValueError("there are too few points for this kind of interpolation")
    if kind == "linear":
        return None
    if np.any(np.diff(x) <= 0):
        raise ValueError("`x` must rise, with no value repeated")
    return spline_through(x.astype(np.float64), y.astype(np.float64), None, None)


@declare(interp1d, compiled=True, split="arrays")
def _interp1d(
    x: Any,
    y: Any,
    kind: Any = "linear",
    axis: Any = -1,
    copy: Any = True,
    bounds_error: Any = None,
    fill_value: Any = np.nan,
    assume_sorted: Any = False,
) -> Any:
    if not copy:
        refuse_use("interpolate.interp1d", "`copy=False`", "leave it out")
    x, y, axis = _samples(x, y, axis)
    order = np.arange(len(x)) if assume_sorted else np.argsort(x, kind="stable")
    x, y, fills = x[order], np.asarray(y[order], np.result_type(y.dtype, 1.0)), None
    if not isinstance(fill_value, str):
        is_pair = isinstance(fill_value, tuple) and len(fill_value) == 2
        fills = tuple([np.array(each, np.float64) for each in (fill_value if is_pair else (fill_value, fill_value))])
    elif fill_value != "extrapolate" or bounds_error:
        raise ValueError("the only word for `fill_value` is 'extrapolate', which rules out `bounds_error`")
    is_strict = bounds_error is None or bounds_error
    return _interpolant(interp1d, x, y, axis, _cubics_for(setting(kind, "`kind`"), x, y), fills, is_strict)


@declare(compiled=True)
def _contents_of(made: Any) -> Any:
    """Of one from outside."""
    axis, kind = setting(made.axis, "`axis`"), setting(made._kind, "`kind`")
    y, fills = np.moveaxis(made.y, axis, 0), None
    if not setting(made._extrapolate, "`fill_value`"):
        fills = made._fill_value_below.reshape(y.shape[1:]), made._fill_value_above.reshape(y.shape[1:])
    cubics = _cubics_for(setting(made._spline.k, "`kind`") if kind == "spline" else kind, made.x, y)
    return made.x, y, axis, cubics, fills, made.bounds_error


@declare(compiled=True)
def _on_chords(knots: Any, y: Any, points: Any) -> Any:
    high = np.clip(np.searchsorted(knots, points), 1, len(knots) - 1)
    slopes = (y[high] - y[high - 1]) / as_column(knots[high] - knots[high - 1], y.ndim)
    return slopes * as_column(points - knots[high - 1], y.ndim) + y[high - 1]


@declare(interp1d.__call__, method=(interp1d, "__call__"), compiled=True, split="arrays")
def _call_interp1d(self: Any, x: Any) -> Any:
    if type(self) is not interp1d:
        refuse_use("interpolate", "an interpolator of this class", "use one that docs/scipy.md lists")
    (knots, y, axis, cubics, fills, is_strict), x = _own_contents(self) or _contents_of(self), np.asarray(x)
    points = np.asarray(x.flatten(), np.result_type(x.dtype, 1.0))
    if cubics is not None:
        found = evaluate(cubics, knots.astype(np.float64), points.astype(np.float64), 0)
    elif fills is not None and y.ndim == 1 and y.dtype == np.float64 and knots.dtype in (np.float64, np.int64):
        found = np.interp(points, knots, y)  # as in SciPy, which shows at repeated knots and beside NaN
    else:
        found = _on_chords(knots, y, points)
    if fills is not None:
        is_below, is_above = as_column(points < knots[0], y.ndim), as_column(points > knots[-1], y.ndim)
        if is_strict and np.any(is_below | is_above):
            raise ValueError(f"a point is outside the range from {knots[0]} to {knots[-1]}")
        found[...] = np.where(is_below, fills[0], np.where(is_above, fills[1], found))
    return in_place_of_axis(found, x.shape, axis)
