"""Sums, maxima and minima along axes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lantern.compiler.ir.nodes import ONE, ZERO, Op, Value, constant, literal
from lantern.compiler.ir.types import BOOL, FLOAT, Tensor, Type, known_size
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.element_loops import element_loop, for_each, only_whole, uniform
from lantern.compiler.ops.memory import alloc, elements_of, read, store, write
from lantern.compiler.ops.rules import Elements, Index, Lowering, Operation, Push, Sweep
from lantern.compiler.ops.sizes import dim, shape_of
from lantern.compiler.ops.views import Walk, Window, spread

LONGEST_RUNNING_SUM = 128  # of float32 terms, as within NumPy's pairwise sum
FEWEST_HALVED = 4096


def kept_axes(op: Op) -> list[int]:
    return [axis for axis in range(op.operands[0].rank) if axis not in reduce.attrs(op).axes]


def identity_of(combine: ew.Elementwise, dtype: np.dtype) -> Value:
    if combine is ew.add:
        return constant(0, dtype)
    if dtype == BOOL:
        return constant(combine is ew.minimum, dtype)
    low, high = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return constant(low if combine is ew.maximum else high, dtype)


def accumulator_for(combine: ew.Elementwise, dtype: np.dtype) -> np.dtype:
    """A running float32 sum would drift far beyond the error of NumPy's pairwise one."""
    return FLOAT if combine is ew.add and dtype.kind == "f" else dtype


def may_drift(dtype: np.dtype, sizes: Sequence[Value]) -> bool:
    """Whether a running sum of as many terms as the sizes' product needs a wider accumulator."""
    count = known_size(tuple(map(literal, sizes)))
    return dtype == np.float32 and (count is None or count > LONGEST_RUNNING_SUM)


class ReduceAttrs(NamedTuple):
    combine: ew.Elementwise  # add, maximum or minimum
    axes: tuple[int, ...]  # in increasing order


class Reduce(Operation[ReduceAttrs]):
    """Combine the elements along `axes`, which are dropped."""

    name = "reduce"

    def infer(self, attrs: ReduceAttrs, x: Value) -> Type:
        assert isinstance(x.type, Tensor) and list(attrs.axes) == sorted(set(attrs.axes))
        return replace(x.type, shape=tuple(size for axis, size in enumerate(x.shape) if axis not in attrs.axes))

    def fold(self, attrs: ReduceAttrs, x: Value) -> Value | None:
        axes = attrs.axes
        if all(x.shape[axis] == 1 for axis in axes) and len(axes) < x.rank:
            kept = [axis for axis in range(x.rank) if axis not in axes]
            walks = [Walk(axis, along, ONE) for axis, along in enumerate(kept)]
            return Window([ZERO] * x.rank, [dim(x, axis=along) for along in kept], walks).of(x)
        return None if axes else x

    def size(self, op: Op, axis: int) -> Value:
        return dim(op.operands[0], axis=kept_axes(op)[axis])

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        if (adjoint := sweep.take(op.result)) is None:
            return
        (x,) = op.operands

        def restored(reduced: Value) -> Value:
            return spread(reduced, shape_of(x), kept_axes(op))

        if self.attrs(op).combine is ew.add:
            sweep.add(x, restored(adjoint))
        else:  # ties share it equally
            chosen = ew.equal(x, restored(op.result))
            ties = total(ew.cast(chosen, dtype=x.dtype), self.attrs(op).axes)
            sweep.add(x, ew.select(chosen, restored(ew.divide(adjoint, ties)), 0))

    def tangent(self, op: Op, push: Push) -> Value:
        (x,), axes = op.operands, self.attrs(op).axes
        if self.attrs(op).combine is ew.add:
            return total(push.tangent_or_zero(x), axes)
        chosen = ew.equal(x, spread(op.result, shape_of(x), kept_axes(op)))
        shared = total(ew.select(chosen, push.tangent_or_zero(x), 0), axes)
        return ew.divide(shared, ew.maximum(total(ew.cast(chosen, dtype=x.dtype), axes), 1))

    def lower(self, op: Op, lowering: Lowering) -> None:
        x, combine, kept = lowering.elements(op.operands[0]), self.attrs(op).combine, kept_axes(op)
        if not kept:
            in_halves = combine is ew.add and _are_many_stored_squares(op.operands[0])
            lowering.replace(op.result, _sum_in_halves(x) if in_halves else _fold_trailing(x, combine, []))
            return
        shape, outer = tuple(x.shape[axis] for axis in kept), kept[-1] + 1

        leading = [size for axis, size in enumerate(x.shape[:outer]) if axis not in kept]
        running = FLOAT if combine is ew.add and may_drift(x.dtype, leading) else x.dtype

        def into(array: Value, add: bool) -> None:
            def visit(index: Index) -> None:
                position = [index[axis] for axis in kept]
                part = ew.cast(_fold_trailing(x, combine, index), dtype=running)
                write(array, combine(read(array, *position), part) if revisits else part, *position)

            if array.dtype != running or (add and combine is not ew.add):
                apart = alloc(*shape, dtype=running, zeroed=False)
                into(apart, False)
                store(_converted(elements_of(apart), array.dtype), array, add)
                return
            revisits = add or outer > len(kept)
            if revisits and not add:
                store(uniform(identity_of(combine, running), shape), array)
            # Axes of one element do not count, so the lanes may lie along an axis that is reduced.
            lanes = max((axis for axis, size in enumerate(x.shape) if literal(size) != 1), default=kept[-1])
            are_apart = outer == len(x.shape) and lanes in kept and array.layout.contiguous
            for_each(x.shape[:outer], visit, independent=are_apart)

        loads = frozenset((array, False) for array, _ in x.loads)
        lowering.define(op.result, Elements(x.dtype, shape, only_whole, loads=loads, into=into))


def _converted(x: Elements, dtype: np.dtype) -> Elements:
    return Elements(dtype, x.shape, lambda index: ew.cast(x.at(index), dtype=dtype))


def _are_many_stored_squares(x: Value) -> bool:
    """They come so quickly that a sum of them waits for each addition."""
    squares = x.made_by(ew.multiply)
    if not squares or x.dtype.kind != "f" or (known_size(x.shape) or 0) < FEWEST_HALVED:
        return False
    first, second = (factor.made_by(read) for factor in squares.operands)
    return first is not None and second is not None and first.operands == second.operands


def _sum_in_halves(x: Elements) -> Value:
    """Two terms are added to each other first, which halves the chain of additions."""
    count, *others = x.shape
    half, odd = ew.right_shift(count, 1), ew.bitwise_and(count, 1)

    def past(start: Value, index: Index) -> Value:
        return x.at([ew.add(start, index[0]), *index[1:]])

    pairs = Elements(x.dtype, (half, *others), lambda index: ew.add(x.at(index), past(half, index)))
    found = _fold_trailing(pairs, ew.add, [])
    if literal(odd) == 0:
        return found
    last = Elements(x.dtype, (odd, *others), lambda index: past(ew.subtract(count, 1), index))
    return ew.add(found, _fold_trailing(last, ew.add, []))


def _fold_trailing(x: Elements, combine: ew.Elementwise, outer: Index) -> Value:
    """Combine, in a register, the elements whose index starts with `outer`."""
    if len(outer) == len(x.shape):
        return x.at(outer)
    wide = np.dtype(np.uint8) if x.dtype == BOOL else accumulator_for(combine, x.dtype)  # which vectors can hold

    def nest(index: Index, so_far: Value) -> Value:
        if len(index) == len(x.shape):
            term = ew.cast(x.at(index), dtype=wide)
            # An extreme tests its first operand for NaN, and the next iteration need not wait for that of the term.
            return combine(term, so_far) if combine is not ew.add else combine(so_far, term)
        in_lanes = combine is ew.add and len(index) == len(x.shape) - 1
        count = x.shape[len(index)]
        return element_loop(count, lambda i, value: [nest([*index, i], value)], [so_far], in_lanes=in_lanes)[0]

    return ew.cast(nest(outer, ew.cast(identity_of(combine, x.dtype), dtype=wide)), dtype=x.dtype)


reduce = Reduce()


def total(x: Value, axes: Sequence[int] | None = None) -> Value:
    return reduce(x, combine=ew.add, axes=tuple(range(x.rank) if axes is None else axes))
