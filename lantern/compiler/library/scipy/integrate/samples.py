"""Integrals of sampled functions."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import integrate

from lantern.compiler.library.numpy.operands import axis_of
from lantern.compiler.library.scipy.limits import in_any_order
from lantern.compiler.stage.real_only import admit_complex
from lantern.compiler.stage.rules import declare

admit_complex(integrate.trapezoid, integrate.cumulative_trapezoid, integrate.simpson)


@declare(compiled=True)
def _axis_last(y: Any, axis: Any) -> Any:
    if not -y.ndim <= axis < y.ndim:
        raise IndexError("the axis is out of range")
    return np.moveaxis(y, axis_of(axis, y.ndim), -1)


@declare(compiled=True)
def _widths(x: Any, y: Any, axis: Any) -> Any:
    """Along the last axis, where `y` has its samples already."""
    if x.ndim != 1 and x.ndim != y.ndim:
        raise ValueError("`x` must have one axis, or as many as `y`")
    x = x if x.ndim == 1 else _axis_last(x, axis)
    if x.shape[-1] != y.shape[-1]:
        raise ValueError("`x` must be as long as `y` along the axis")
    return x[..., 1:] - x[..., :-1]


@declare(integrate.trapezoid, compiled=True, split="arrays")
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    y = np.asarray(y)
    if x is not None and np.ndim(x) != 1:
        x = np.broadcast_to(np.asarray(x), y.shape)
    return in_any_order(np.asarray(np.trapezoid(y, x, dx, axis)).astype(np.result_type(y.dtype, 1.0)))[()]


@declare(integrate.cumulative_trapezoid, compiled=True, split="arrays")
def _cumulative_trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1, initial: Any = None) -> Any:
    y = _axis_last(np.asarray(y), axis)
    if y.shape[-1] == 0 or (initial is not None and initial != 0):
        raise ValueError("there must be a point along the axis, and `initial` must be None or 0")
    widths = dx if x is None else _widths(np.asarray(x), y, axis)
    found = np.cumsum(widths * (y[..., 1:] + y[..., :-1]) / 2.0, -1)
    if initial is not None:
        found = np.concatenate((np.zeros((*found.shape[:-1], 1), found.dtype), found), -1)
    return in_any_order(np.moveaxis(found, -1, axis_of(axis, y.ndim)).copy())


@declare(compiled=True)
def _ratio(a: Any, b: Any) -> Any:
    """Zero where points coincide, as in SciPy."""
    return np.where(b != 0, a / np.where(b != 0, b, 1), 0)


@declare(compiled=True)
def _parabolas(y: Any, widths: Any, dx: Any) -> Any:
    """Over all whole pairs of intervals."""
    first, middle, last = y[..., :-2:2], y[..., 1:-1:2], y[..., 2::2]
    if widths is None:
        return np.sum(first + 4.0 * middle + last, -1) * (dx / 3.0)
    left, right = widths[..., :-1:2], widths[..., 1::2]
    both = left + right
    ends = first * (2 - _ratio(right, left)) + last * (2 - _ratio(left, right))
    return np.sum(both / 6 * (ends + middle * both * _ratio(both, left * right)), -1)


@declare(compiled=True)
def _last_interval(y: Any, left: Any, right: Any) -> Any:
    """Under the parabola through the last three points."""
    last = _ratio(right * (2 * right + 3 * left), left + right) * y[..., -1]
    middle = _ratio(right * (right + 3 * left), left) * y[..., -2]
    return (last + middle - _ratio(right**3, left * (left + right)) * y[..., -3]) / 6


@declare(integrate.simpson, compiled=True, split="arrays")
def _simpson(y: Any, x: Any = None, *, dx: Any = 1.0, axis: Any = -1) -> Any:
    y = _axis_last(np.asarray(y), axis)
    widths, count = None if x is None else _widths(np.asarray(x), y, axis).astype(np.float64), y.shape[-1]
    if count == 0:
        raise IndexError("there is no point along the axis")
    found = np.array(_parabolas(y, widths, dx))
    if count % 2 == 0:
        right = np.float64(dx) if widths is None else widths[..., -1]
        if count == 2:
            found += right * (y[..., 0] + y[..., 1]) / 2
        else:
            found += _last_interval(y, right if widths is None else widths[..., -2], right)
    return in_any_order(found)[()]
