"""Differences, integrals and interpolation of sampled functions, and convolutions and polynomials."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.ir.nodes import ONE, ZERO
from lantern.compiler.library.numpy.indexing import get_item
from lantern.compiler.library.numpy.operands import as_array, axes_of, axis_of
from lantern.compiler.library.numpy.rows import common_dtype, flattened, shaped
from lantern.compiler.library.python.arithmetic import as_int
from lantern.compiler.library.slopes import derivative_order
from lantern.compiler.library.targets import prefers_whole_arrays
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.sizes import dim
from lantern.compiler.ops.views import Walk, Window
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.outputs import natively, throw
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray


@declare()
def _cut(a: NDArray, axis: int, start: Any, stop: Any) -> Any:
    return get_item(a, (*[slice(None)] * axis, slice(start, stop)))


@declare()
def _along(vector: NDArray, axis: int, rank: int) -> Any:
    """A view that broadcasts along the other axes of an array of that rank."""
    return get_item(vector, (slice(None), *[None] * (rank - axis - 1)))


@declare(compiled=True)
def _border(values: Any, a: Any, axis: int) -> Any:
    return np.full((*a.shape[:axis], 1, *a.shape[axis + 1 :]), values) if np.ndim(values) == 0 else values


@declare(compiled=True)
def _bordered(a: Any, axis: int, before: Any, after: Any) -> Any:
    a = a if before is ... else np.concatenate((_border(before, a, axis), a), axis)
    return a if after is ... else np.concatenate((a, _border(after, a, axis)), axis)


@declare(np.diff)
def _diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = ..., append: Any = ...) -> Any:
    if static(n, "the order of a difference") == 0:
        return a
    a = as_array(a)
    if n < 0 or not a.value.rank:
        throw(ValueError, "diff needs an order that is not negative, and an input that is at least one dimensional")
    axis = axis_of(axis, a.value.rank)
    a = call(_bordered, a, axis, prepend, append)
    for _ in natively(range, n):
        change = np.not_equal if a.value.dtype == bool else np.subtract
        a = call(change, _cut(a, axis, 1, None), _cut(a, axis, None, -1))
    return a


@declare(compiled=True)
def _slope_at_start(f: Any, axis: int, order: int, first: Any, second: Any) -> Any:
    """`first` and `second` are the first two steps."""
    slope = (_cut(f, axis, 1, 2) - _cut(f, axis, None, 1)) / first
    if order == 1:
        return slope
    return slope + (slope - (_cut(f, axis, 2, 3) - _cut(f, axis, 1, 2)) / second) * (first / (first + second))


@declare(compiled=True)
def _slopes(f: Any, axis: int, spacing: Any, order: int) -> Any:
    """Second order inside, and `order` at the two ends."""
    if np.ndim(spacing) > 1 or (np.ndim(spacing) == 1 and len(spacing) != f.shape[axis]):
        raise ValueError("distances must be scalars, or match the length of the corresponding dimension")
    if f.shape[axis] <= order:
        raise ValueError(
            "Shape of array too small to calculate a numerical gradient: it needs edge_order + 1 elements."
        )
    before, centre, after = _cut(f, axis, None, -2), _cut(f, axis, 1, -1), _cut(f, axis, 2, None)
    if np.ndim(spacing) == 0:
        first = second = last_but_one = last = spacing
        inside = (after - before) / (2.0 * spacing)
    else:
        steps = np.diff(_as_real(spacing))
        first, second, last_but_one, last = steps[0], steps[order - 1], steps[-order], steps[-1]
        left, right = _along(steps[:-1], axis, f.ndim), _along(steps[1:], axis, f.ndim)
        # With even steps the centre has no weight, and NumPy does not let it spoil the result. It is still needed
        # for the derivative with respect to the coordinates.
        centre = np.where(np.all(steps == first) & ~np.isfinite(centre), 0, centre)
        inside = ((after - centre) * (left / right) + (centre - before) * (right / left)) / (left + right)
    found = np.empty_like(f)
    _cut(found, axis, 1, -1)[...] = inside
    _cut(found, axis, None, 1)[...] = _slope_at_start(f, axis, order, first, second)
    _cut(found, axis, -1, None)[...] = _slope_at_start(np.flip(f, axis), axis, order, -1.0 * last, -1.0 * last_but_one)
    return found


@declare(compiled=True)
def _as_real(x: Any) -> Any:
    x = np.asarray(x)
    return x.astype(np.float64) if x.dtype.kind in ("i", "u") else x


@declare(np.gradient)
def _gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    if static(edge_order, "`edge_order`") not in (1, 2):
        throw(ValueError, "'edge_order' greater than 2 not supported")
    f = call(_as_real, as_array(f))
    axes = axes_of(axis, f.value.rank)
    spacings = varargs or (1.0,)
    if len(spacings) == 1 and call(np.ndim, spacings[0]) == 0:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        throw(TypeError, "invalid number of arguments")
    found = tuple(call(_slopes, f, each, spacing, edge_order) for each, spacing in zip(axes, spacings, strict=True))
    return found[0] if len(found) == 1 else found


@declare(np.trapezoid, compiled=True, split="arrays")
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    y = np.asarray(y)
    if not -y.ndim <= axis < y.ndim:
        raise IndexError("the axis is out of range")
    along = axis_of(axis, y.ndim)
    if x is not None:
        dx = _along(np.diff(x), along, y.ndim) if np.ndim(x) == 1 else np.diff(x, axis=axis)
    return np.sum(dx * (_cut(y, along, 1, None) + _cut(y, along, None, -1)) / 2.0, axis)


@declare(compiled=True)
def _interpolated(x: Any, knots: Any, values: Any, left: Any, right: Any) -> Any:
    """At a knot, the derivative is that of the piece to its right."""
    if np.isnan(x):
        return x if len(knots) > 1 else values[0]
    if x > knots[-1]:
        return values[-1] if right is None else np.float64(right)
    if x < knots[0]:
        return values[0] if left is None else np.float64(left)
    piece = np.searchsorted(knots, x, "right") - 1
    if piece == len(knots) - 1:
        return values[piece]
    low, high = values[piece], values[piece + 1]
    slope = (high - low) / (knots[piece + 1] - knots[piece])
    found = slope * (x - knots[piece]) + low
    if not np.isnan(found):
        return found
    # Infinite values or knots get here, and may yet have an answer from the other end.
    return low if x == knots[piece] or low == high else slope * (x - knots[piece + 1]) + high


@declare(np.interp, compiled=True, split="arrays")
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    x, knots, values = np.asarray(x, np.float64), np.asarray(xp, np.float64), np.asarray(fp, np.float64)
    if knots.ndim != 1 or knots.shape != values.shape:
        raise ValueError("fp and xp must have one axis, and the same length.")
    if len(knots) == 0:
        raise ValueError("array of sample points is empty")
    if period is not None:
        if period == 0:
            raise ValueError("period must be a non-zero value")
        x, knots, left, right = np.asarray(x % abs(period)), knots % abs(period), None, None
        order = np.argsort(knots)
        around = np.concatenate((order[-1:], order, order[:1]))
        knots, values = knots[around], values[around]
        knots[0] -= abs(period)
        knots[-1] += abs(period)
    if x.ndim == 0:
        return _interpolated(x[()], knots, values, left, right)
    points, found = flattened(x), np.empty(x.size)
    for index in range(len(points)):
        found[index] = _interpolated(points[index], knots, values, left, right)
    return shaped(found, x.shape)


@declare()
def _shifts(signal: Any, count: Any) -> Any:
    """A view whose row `k` starts at `signal[k]`. The last row ends where the signal does."""
    length = ew.add(ew.subtract(dim(signal.value, axis=0), as_int(count)), 1)
    return NDArray(Window([ZERO], [as_int(count), length], [Walk(0, 0, ONE), Walk(1, 0, ONE)]).of(signal.value), False)


@declare()
def _mode_name(mode: Any) -> str:
    size = natively(np.correlate, [0] * 3, [0] * 2, static(mode, "`mode`")).size
    return {2: "valid", 3: "same", 4: "full"}[size]


@declare(compiled=True)
def _weighted_shifts(signal: Any, taps: Any, dtype: Any) -> Any:
    shifts = _shifts(signal, len(taps))
    if dtype.kind == "f" and signal.dtype == dtype and not (derivative_order() or prefers_whole_arrays()):
        # An adjoint of this product, or a GPU, would store the whole matrix.
        return taps.astype(dtype) @ shifts
    return np.sum(shifts * taps[:, None], 0, dtype)


@declare(compiled=True)
def _slide(signal: Any, taps: Any, mode: Any) -> Any:
    """The correlation with `taps`, which are no longer than the signal."""
    dtype, count = common_dtype(signal, taps), len(taps)
    if mode == "valid":
        return _weighted_shifts(signal, taps, dtype)
    before = count // 2 if mode == "same" else count - 1
    size = len(signal) + (count - 1) * (1 if mode == "same" else 2)
    padded = np.zeros(size, signal.dtype)
    padded[before : before + len(signal)] = signal
    if not prefers_whole_arrays() and np.all(np.isfinite(taps)):
        return _weighted_shifts(padded, taps, dtype)
    is_inside = np.zeros(size, bool)
    is_inside[before : before + len(signal)] = True
    # The padding is masked, since zero times an infinite tap is not zero.
    return np.sum(np.where(_shifts(is_inside, count), _shifts(padded, count) * taps[:, None], False), 0, dtype)


@declare(compiled=True)
def _longer_first(a: Any, v: Any) -> Any:
    if a.ndim != 1 or v.ndim != 1 or a.size == 0 or v.size == 0:
        raise ValueError("both arrays must have one axis, and cannot be empty")
    dtype = common_dtype(a, v)
    a, v = np.asarray(a, dtype), np.asarray(v, dtype)
    return (v, a) if len(v) > len(a) else (a, v)


@declare(np.correlate, compiled=True, split="arrays")
def _correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    a, v = np.asarray(a), np.asarray(v)
    signal, taps = _longer_first(a, v.conj())
    found = _slide(signal, taps, _mode_name(mode))
    return found[::-1].copy() if len(v) > len(a) else found


@declare(np.convolve, compiled=True, split="arrays")
def _convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    signal, taps = _longer_first(np.array(a, copy=None, ndmin=1), np.array(v, copy=None, ndmin=1))
    return _slide(signal, taps[::-1], _mode_name(mode))


@declare(np.polyval, compiled=True, split="arrays")
def _polyval(p: Any, x: Any) -> Any:
    p, x = np.asarray(p), np.asarray(x)
    if len(p) == 0:
        return np.zeros_like(x)
    found = np.zeros_like(x) * x + p[0]
    for coefficient in p[1:]:
        found = found * x + coefficient
    return found


@declare(np.ediff1d, compiled=True, split="arrays")
def _ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    flat = flattened(ary)
    if to_begin is None and to_end is None:
        return flat[1:] - flat[:-1]
    before, after = flat[:0] if to_begin is None else to_begin, flat[:0] if to_end is None else to_end
    return np.concatenate((flattened(before), flat[1:] - flat[:-1], flattened(after)), dtype=flat.dtype)


@declare(np.unwrap, compiled=True, split="arrays")
def _unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * np.pi) -> Any:
    p = np.asarray(p)
    steps, half = np.diff(p, axis=axis), period / 2
    made = np.array(p, common_dtype(p, period))
    # A step of exactly half a period keeps its sign.
    wrapped = (steps + half) % period - half
    wrapped = np.where((wrapped == -half) & (steps > 0), half, wrapped)
    jumps = np.where(np.abs(steps) < (half if discont is None else discont), 0, wrapped - steps)
    np.moveaxis(made, axis, 0)[1:] = np.moveaxis(p, axis, 0)[1:] + np.moveaxis(np.cumsum(jumps, axis), axis, 0)
    return made
