"""Pooling. cuDNN takes sums over regular windows; loops take the other windows, and all maxima.

It does not say which of equal maxima or of NaNs it chooses, and it cannot choose from one tensor by another.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lantern.compiler.ir.builder import region
from lantern.compiler.ir.nodes import FALSE, ONE, TRUE, ZERO, Op, Value, constant, literal
from lantern.compiler.ir.types import FLOAT, INT, known_size
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import if_, repeat
from lantern.compiler.ops.device import quotient, rounded_up_quotient
from lantern.compiler.ops.element_loops import for_each, only_whole
from lantern.compiler.ops.memory import compute, read, write
from lantern.compiler.ops.reductions import may_drift
from lantern.compiler.ops.routines import Routine
from lantern.compiler.ops.rules import Elements, Index, Lowering
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.tuned import Tuned, is_absent
from lantern.compiler.ops.windows import pool

NOWHERE = -1  # the place of the maximum of a window that lies wholly in the padding
LARGEST_WINDOW = 256  # pixels that cuDNN may add up; a longer float32 sum could drift


class _Run(NamedTuple):
    """Positions along one axis."""

    first: Value
    length: Value
    step: Value = ONE


class _Axis(NamedTuple):
    """Tap `t` of window `w` falls on the pixel `w * stride - padding + t * dilation`, unless the windows adapt."""

    pixels: Value
    windows: Value
    stride: Value
    padding: Value
    dilation: Value
    taps: Value

    @property
    def adapts(self) -> bool:
        return self.taps is ZERO

    def pixels_in(self, window: Value) -> _Run:
        if self.adapts:
            return _share(window, self.windows, self.pixels)
        start = ew.subtract(ew.multiply(window, self.stride), self.padding)
        skipped = rounded_up_quotient(ew.maximum(ew.negative(start), 0), self.dilation)
        stop = ew.minimum(rounded_up_quotient(ew.subtract(self.pixels, start), self.dilation), self.taps)
        return _Run(ew.add(start, ew.multiply(skipped, self.dilation)), ew.subtract(stop, skipped), self.dilation)

    def windows_around(self, pixel: Value) -> _Run:
        """With a dilation, some of them step over it."""
        if self.adapts:
            return _share(pixel, self.pixels, self.windows)
        padded, reach = ew.add(pixel, self.padding), ew.multiply(ew.subtract(self.taps, 1), self.dilation)
        first = rounded_up_quotient(ew.maximum(ew.subtract(padded, reach), 0), self.stride)
        stop = ew.minimum(ew.add(ew.floor_divide(padded, self.stride), 1), self.windows)
        return _Run(first, ew.subtract(stop, first))

    def has_tap_on(self, window: Value, pixel: Value) -> Value:
        offset = ew.subtract(ew.add(pixel, self.padding), ew.multiply(window, self.stride))
        return ew.equal(ZERO if self.dilation is ONE else ew.remainder(offset, self.dilation), 0)

    def for_cudnn(self) -> tuple[Value, list[Value]]:
        """Whether it can take these windows, and their taps, stride and padding."""
        if self.adapts:
            taps = ew.floor_divide(self.pixels, ew.maximum(self.windows, 1))
            return _all(ew.greater(taps, 0), ew.equal(ew.multiply(taps, self.windows), self.pixels)), [taps, taps, ZERO]
        room = ew.subtract(ew.add(self.pixels, ew.multiply(self.padding, 2)), self.taps)
        is_regular = _all(
            ew.equal(self.dilation, 1),
            ew.greater_equal(self.padding, 0),
            ew.less(self.padding, self.taps),
            ew.equal(self.windows, ew.add(ew.floor_divide(room, self.stride), 1)),
        )
        return is_regular, [self.taps, self.stride, self.padding]


def _all(*conditions: Value) -> Value:
    return functools.reduce(ew.bitwise_and, conditions)


def _share(part: Value, parts: Value, whole: Value) -> _Run:
    """What overlaps one of several equal parts."""
    first = quotient(ew.multiply(part, whole), ew.maximum(parts, 1))
    stop = rounded_up_quotient(ew.multiply(ew.add(part, 1), whole), ew.maximum(parts, 1))
    return _Run(first, ew.subtract(stop, first))


def _axes(gathers: bool, values: Sequence[Value], result: Sequence[Value], settings: Sequence[Value]) -> list[_Axis]:
    pixels, windows = (values, result) if gathers else (result, values)
    return list(map(_Axis, pixels[1:3], windows[1:3], settings[0:6:3], settings[1:6:3], settings[2:6:3], settings[6:]))


def _fold(runs: Sequence[_Run], step: Callable[..., list[Value]], initial: list[Value]) -> Sequence[Value]:
    """Emits `step(y, x, *carried)` for each place of a rectangle, row by row."""

    def along(run: _Run, visit: Callable[..., Sequence[Value]], carried: Sequence[Value]) -> Sequence[Value]:
        return repeat(run.length, lambda n, *now: visit(ew.add(run.first, ew.multiply(n, run.step)), *now), carried)

    return along(runs[0], lambda y, *carried: along(runs[1], functools.partial(step, y), carried), initial)


class _Windows:
    """The element at an index of each kind of result."""

    def __init__(self, axes: list[_Axis], values: Value, keys: Value | None) -> None:
        self.axes, self.values, self.keys = axes, values, keys
        self.zero = constant(0, values.dtype)

    def sum_in(self, index: Index) -> Value:
        def step(y: Value, x: Value, so_far: Value) -> list[Value]:
            return [ew.add(so_far, ew.cast(read(self.values, index[0], y, x, index[3]), dtype=so_far.dtype))]

        dtype, most = self.values.dtype, [axis.pixels if axis.adapts else axis.taps for axis in self.axes]
        zero = constant(0, FLOAT if may_drift(dtype, most) else dtype)
        return ew.cast(_fold(list(map(_Axis.pixels_in, self.axes, index[1:])), step, [zero])[0], dtype=dtype)

    def chosen_in(self, index: Index, offer: Callable[[Value, Value], Value], otherwise: Value) -> Value:
        """What is offered at the first of the greatest keys, or at the last NaN."""

        def step(y: Value, x: Value, is_first: Value, best: Value, chosen: Value) -> list[Value]:
            key = read(self.keys, index[0], y, x, index[3])
            wins = ew.bitwise_or(is_first, ew.bitwise_or(ew.greater(key, best), ew.not_equal(key, key)))
            return [FALSE, ew.select(wins, key, best), ew.select(wins, offer(y, x), chosen)]

        return _fold(list(map(_Axis.pixels_in, self.axes, index[1:])), step, [TRUE, self.zero, otherwise])[2]

    def value_chosen_in(self, index: Index) -> Value:
        otherwise = constant(-np.inf, self.zero.dtype) if self.keys is self.values else self.zero
        return self.chosen_in(index, lambda y, x: read(self.values, index[0], y, x, index[3]), otherwise)

    def place(self, y: Value, x: Value) -> Value:
        is_narrow = (known_size(tuple(literal(axis.pixels) for axis in self.axes)) or np.inf) < 2**31
        return ew.cast(ew.add(ew.multiply(y, self.axes[1].pixels), x), dtype=np.dtype(np.int32) if is_narrow else INT)

    def find_choices(self) -> Value:
        """Emits the loops that find the place of each window's maximum."""
        nowhere = self.place(ZERO, constant(NOWHERE))
        shape = tuple(shape_of(self.values))
        return compute(Elements(nowhere.dtype, shape, lambda index: self.chosen_in(index, self.place, nowhere)))

    def sum_around(self, choices: Value | None, index: Index) -> Value:
        """Each pixel gathers from the windows that took it, so that no two threads add to one element."""

        def step(y: Value, x: Value, so_far: Value) -> list[Value]:
            if choices is None:
                is_taken = _all(*map(_Axis.has_tap_on, self.axes, (y, x), index[1:]))
            else:
                is_taken = ew.equal(read(choices, index[0], y, x, index[3]), self.place(index[1], index[2]))
            return [ew.add(so_far, ew.select(is_taken, read(self.values, index[0], y, x, index[3]), self.zero))]

        return _fold(list(map(_Axis.windows_around, self.axes, index[1:])), step, [self.zero])[0]


class _InLoops(Tuned):
    def __init__(self, name: str, gathers: bool) -> None:
        super().__init__(name, 2)
        self.gathers = gathers

    def lower(self, op: Op, lowering: Lowering) -> None:
        tensors, sizes, settings = self.parts(op.operands)
        present = tensors[:1] if is_absent(tensors[1]) else tensors
        arrays = {x: lowering.stored(x).array for x in dict.fromkeys(present)}
        values, keys = arrays[tensors[0]], arrays[tensors[1]] if len(present) == 2 else None
        assert values is not None
        windows = _Windows(_axes(self.gathers, shape_of(values), sizes, settings), values, keys)

        def into(out: Value, add: bool) -> None:
            at: Callable[[Index], Value] = windows.sum_in if keys is None else windows.value_chosen_in
            if not self.gathers:
                at = functools.partial(windows.sum_around, keys and windows.find_choices())
            for_each(sizes, lambda index: write(out, at(index), *index, add=add), independent=False)

        loads = frozenset((array, False) for array in (values, keys) if array is not None)
        lowering.define(op.result, Elements(op.result.dtype, tuple(sizes), only_whole, loads=loads, into=into))


_IN_LOOPS = {True: _InLoops("pool_in_loops", True), False: _InLoops("unpool_in_loops", False)}
_ROUTINES = {True: Routine("pool", 1), False: Routine("unpool", 1)}


def pooling_on_gpu(op: Op) -> Value:
    (values, keys), sizes, settings = pool.parts(op.operands)
    gathers = op.primitive is pool
    if not is_absent(keys):
        return _IN_LOOPS[gathers](*op.operands)
    (fits_down, down), (fits_across, across) = map(_Axis.for_cudnn, _axes(gathers, shape_of(values), sizes, settings))
    ways = [lambda: _ROUTINES[gathers](values, *sizes, *down, *across), lambda: _IN_LOOPS[gathers](*op.operands)]
    is_short = ew.less_equal(ew.multiply(down[0], across[0]), LARGEST_WINDOW) if gathers else TRUE
    if literal(fits := _all(fits_down, fits_across, is_short)) is not None:
        return ways[not literal(fits)]()
    arms = []
    for way in ways:
        with region() as arm:
            arm.block.outputs = [way()]
        arms.append(arm.block)
    return if_(fits, arms[0], arms[1], [op.result.type])[0]
