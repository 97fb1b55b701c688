"""Copies that repeat, rotate or extend an array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from lantern.compiler.ir.nodes import ONE, Value
from lantern.compiler.library.numpy.axes import along
from lantern.compiler.library.numpy.creation import checked_sizes, unset
from lantern.compiler.library.numpy.operands import (
    ARRAYS,
    array_rule,
    as_array,
    axis_of,
    is_array_like,
    known_rank,
    laid_out_like,
    numbers,
    operand,
    setting,
    tensor,
    unsupported,
)
from lantern.compiler.library.numpy.rows import flattened
from lantern.compiler.library.python.arithmetic import as_int
from lantern.compiler.library.slopes import derivative_order
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.memory import alloc, write
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.views import reshape, spread
from lantern.compiler.stage.calls import call, is_numeric
from lantern.compiler.stage.iteration import items
from lantern.compiler.stage.outputs import natively, require_that
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray, number, python_type

_SHORT_RUN = 4


def _copies(x: Value, counts: Sequence[Value], side_by_side: bool) -> NDArray:
    """Along each axis, so many copies of each element `side_by_side`, or else of the whole."""
    pairs = [(size, count) if side_by_side else (count, size) for size, count in zip(shape_of(x), counts, strict=True)]
    for pair in pairs:
        require_that(ew.invert(ew.multiply_overflows(*pair)), ValueError, "array is too big")
    made = alloc(*(ew.multiply(*pair) for pair in pairs), dtype=x.dtype, zeroed=False)
    split = [size for pair in pairs for size in pair]
    write(reshape(made, *split), spread(x, split, range(0 if side_by_side else 1, len(split), 2)))
    return NDArray(made)


@declare(np.tile)
def _tile(A: Any, reps: Any) -> NDArray:
    counts = checked_sizes(reps)
    array = call(np.array, as_array(A), copy=None, ndmin=len(counts))
    counts = [ONE] * (array.value.rank - len(counts)) + counts
    return laid_out_like(_copies(tensor(array), counts, side_by_side=False), array)


@array_rule
def _repeat_evenly(a: NDArray, count: Any, axis: int) -> NDArray:
    counts = [checked_sizes(count)[0] if each == axis else ONE for each in range(a.value.rank)]
    return _copies(tensor(a), counts, side_by_side=True)


@declare(np.repeat, method=(ARRAYS, "repeat"), compiled=True, split="arrays")
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    source = flattened(a) if axis is None or np.ndim(a) == 0 else np.asarray(a)
    chosen = axis_of(0 if axis is None else axis, source.ndim)
    if np.asarray(repeats).dtype.kind in "fc":
        unsupported("`repeats` is not made of integers", "convert it with `int` or `astype`")
    if np.ndim(repeats) == 0:
        return _repeat_evenly(source, int(repeats), chosen)
    counts = np.broadcast_to(np.asarray(repeats, np.int64), source.shape[chosen])
    if np.any(counts < 0):
        raise ValueError("repeats may not contain negative values.")
    if source.ndim == 1 and not derivative_order():
        return _in_runs(source, counts)
    return np.take(source, _in_runs(np.arange(len(counts)), counts), chosen)


@declare(compiled=True)
def _in_runs(values: Any, counts: Any) -> Any:
    """A short run is written too long, and the next overwrites the excess. So its length need not be predicted."""
    made, start = unset(counts.sum(), values.dtype), np.int64(0)
    for index in range(len(counts)):
        value, count = values[index], counts[index]
        if count <= _SHORT_RUN and start + _SHORT_RUN <= len(made):
            for step in range(_SHORT_RUN):
                made[start + step] = value
        else:
            made[start : start + count] = value
        start += count
    return made


@declare()
def _shifts(shift: Any, axis: Any, rank: int) -> tuple[Any, ...]:
    """Pairs of an axis and a shift."""
    shifts, axes = ([x] if call(np.ndim, x) == 0 else items(x) for x in (shift, axis))
    pairs = natively(np.broadcast, range(len(shifts)), range(len(axes)))
    return tuple((axis_of(axes[a], rank), number(as_int(shifts[s]), int)) for s, a in pairs)


@declare(np.roll, compiled=True, split="arrays")
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = np.asarray(a)
    if axis is None:
        return np.roll(flattened(a), shift, 0).reshape(a.shape)
    rolled = a
    for chosen, places in _shifts(shift, axis, a.ndim):
        size = a.shape[chosen]
        moved = places % max(size, 1)
        source, rolled = rolled, np.empty_like(a)
        rolled[along(chosen, slice(moved, None))] = source[along(chosen, slice(size - moved))]
        rolled[along(chosen, slice(moved))] = source[along(chosen, slice(size - moved, None))]
    return rolled if np.size(shift) and np.size(axis) else np.copy(a)


@declare()
def _pairs(given: Any, rank: int) -> tuple[Any, ...]:
    """A value before and a value after for each axis. An array would not keep constants known."""
    leaves: list[Any] = []

    def numbered(x: Any) -> Any:
        if python_type(x) is dict:
            refuse("`pad` does not support a dict here", "give a pair for each axis")
        if not (is_numeric(x) or (isinstance(x, NDArray) and not x.value.rank)):
            return [numbered(each) for each in items(x if is_array_like(x) else operand(x), "`pad`")]
        leaves.append(x)
        return len(leaves) - 1

    table = natively(np.broadcast_to, numbered(given), (known_rank(rank), 2))
    return tuple((leaves[before], leaves[after]) for before, after in table)


@declare()
def _widths(pad_width: Any, rank: int) -> tuple[Any, ...]:
    return tuple(numbers(checked_sizes(pair)) for pair in _pairs(pad_width, rank))


@declare(np.pad, compiled=True, split="arrays")
def _pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = ...) -> Any:
    array = np.asarray(array)
    widths = _widths(pad_width, array.ndim)
    if setting(mode, "`mode`") not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        unsupported("this `mode` of `pad` is not supported", "use constant, edge, reflect, symmetric or wrap")
    if mode != "constant" and constant_values is not ...:
        raise ValueError(f"unsupported keyword arguments for mode '{mode}': constant_values")
    shape: Any = ()
    inside: Any = ()
    for size, (before, after) in zip(array.shape, widths, strict=True):
        shape, inside = (*shape, before + size + after), (*inside, slice(before, before + size))
    made = np.empty(shape, array.dtype)
    made[inside] = array
    values = _pairs(0 if constant_values is ... else constant_values, array.ndim)
    # Each axis fills its margins across the earlier axes' margins, which is how the corners get their values.
    for axis, (before, after) in enumerate(widths):
        lines = np.moveaxis(made[(*(slice(None),) * (axis + 1), *inside[axis + 1 :])], axis, 0)
        size = array.shape[axis]
        if mode == "constant":
            lines[:before], lines[before + size :] = values[axis]
            continue
        if size == 0 and before + after > 0:
            raise ValueError(f"can't extend empty axis {axis} using modes other than 'constant' or 'empty'")
        for step in range(before + after):
            place = before - 1 - step if step < before else step + size  # outwards
            lines[place] = lines[before + _origin(place - before, size, mode)]
    return laid_out_like(made, array)


@declare(compiled=True)
def _origin(place: Any, size: Any, mode: Any) -> Any:
    """A place nearer to the axis, or on it, whose element appears at this place outside it.

    Far places copy those half as far out, so the adjoint adds up an element's copies in pairs and does not drift.
    """
    repeats_edge = int(mode == "symmetric" or size == 1)
    period = 1 if mode == "edge" else size if mode == "wrap" else 2 * (size - 1 + repeats_edge)
    distance = -1 - place if place < 0 else place - size
    if distance >= period:
        shift = (distance // period + 1) // 2 * period
        return place + shift if place < 0 else place - shift
    if mode == "edge":
        return 0 if place < 0 else size - 1
    phase = place % period
    return phase if phase < size else period - repeats_edge - phase
