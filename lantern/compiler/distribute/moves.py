"""Where each worker's part lies, and the ways to move elements between workers.

Every move is an `all_reduce` in which the workers that lack an element give a neutral one. So moves need no
derivatives of their own.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from lantern._runtime import Kind, Layout
from lantern.compiler.boundary import actions
from lantern.compiler.distribute.divisions import (
    NO_FACTORS,
    Bounds,
    Counted,
    Dealt,
    Division,
    Factors,
    Merged,
    Sliced,
    Split,
)
from lantern.compiler.ir.builder import region
from lantern.compiler.ir.nodes import ONE, TRUE, ZERO, Constant, Value, constant, literal
from lantern.compiler.ir.types import Tensor
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import if_
from lantern.compiler.ops.exchanges import Workers, all_reduce
from lantern.compiler.ops.host import Message, check
from lantern.compiler.ops.memory import new, read, write
from lantern.compiler.ops.reductions import identity_of, total
from lantern.compiler.ops.sizes import shape_of, sized
from lantern.compiler.ops.views import Walk, Window, iota, product, reshape, spread, view, window_of
from lantern.compiler.stage.outputs import number_layout
from lantern.errors import Location


class Extent(NamedTuple):
    first: Value  # means nothing unless the worker's elements are one run
    length: Value
    total: Value


def run_along(x: Value, axis: int, start: Value, length: Value) -> Value:
    starts = [start if n == axis else ZERO for n in range(x.rank)]
    return Window(starts, with_item(shape_of(x), axis, length), [Walk(n, n, ONE) for n in range(x.rank)]).of(x)


def with_item(items: Sequence[Value], position: int, item: Value) -> list[Value]:
    return [*items[:position], item, *items[position + 1 :]]


def filled(number: Value, sizes: Sequence[Value]) -> Value:
    return spread(number, sizes) if sizes else number


def _merging(dtype: np.dtype) -> ew.Elementwise:
    """Neighbours both hold a pointer of a sparse matrix, so integers cannot be added."""
    return ew.add if dtype.kind == "f" else ew.maximum


def neutral(dtype: np.dtype) -> Value:
    return constant(-0.0, dtype) if dtype.kind == "f" else identity_of(ew.maximum, dtype)


def refuse_unless(condition: Value, where: Location, make: Callable[..., BaseException], *numbers: Value) -> None:
    layout = Layout(Kind.SEQUENCE, tuple, children=[number_layout(int, at) for at in range(len(numbers))])
    check(condition, *numbers, message=Message("CompileError", layout, partial(actions.spread, make), (where,)))


class Mover:
    """`value_of` gives what has become of a value that defines a division."""

    def __init__(self, workers: Workers, value_of: Callable[[Value], Value], has_derivatives: bool) -> None:
        self.workers, self.value_of, self.has_derivatives = workers, value_of, has_derivatives
        self.counted: dict[Value, Extent] = {}

    def is_first(self) -> Value:
        return ew.equal(self.workers.rank, 0) if self.workers.count > 1 else TRUE

    # Where the parts lie.

    def count(self, anchor: Value, length: Value) -> Extent:
        """Tells every worker of the others' lengths, for the division `Counted(anchor)`."""
        ranks = iota(constant(self.workers.count))
        own = ew.select(ew.equal(ranks, self.workers.rank), length, 0)
        lengths = self.combined(own, ew.add, "count what each has")
        first = total(ew.select(ew.less(ranks, self.workers.rank), lengths, 0))
        self.counted[anchor] = Extent(first, length, total(lengths))
        return self.counted[anchor]

    def extent(self, division: Division) -> Extent:
        match division:
            case Dealt():
                dealing = self.workers.dealings[division.dealing]
                return Extent(dealing.first, dealing.length, constant(dealing.total))
            case Counted():
                return self.counted[division.anchor]
        first, length, whole = self.extent(division.rows)
        if isinstance(division, Bounds):
            return Extent(first, ew.add(length, 1), ew.add(whole, 1))
        if isinstance(division, Merged):
            inner, others = self._product(division.inner), self._product(division.outer * division.inner)
            return Extent(ew.multiply(first, inner), ew.multiply(length, others), ew.multiply(whole, others))
        start, stop = (self._sliced_before(division, row) for row in (first, ew.add(first, length)))
        return Extent(start, ew.subtract(stop, start), self.value_of(division.size))

    def _product(self, factors: Factors) -> Value:
        return product([*map(self.value_of, factors.values), constant(factors.number)])

    def _sliced_before(self, division: Sliced, row: Value) -> Value:
        past = ew.maximum(ew.subtract(row, self.value_of(division.start)), 0)
        steps = ew.floor_divide(ew.add(past, division.step - 1), division.step)
        return ew.minimum(steps, self.value_of(division.size))

    def start_of_slice(self, division: Sliced) -> Value:
        """Among the worker's own rows."""
        first, length, _ = self.extent(division)
        row = ew.add(self.value_of(division.start), ew.multiply(first, division.step))
        return ew.select(ew.greater(length, 0), ew.subtract(row, self.extent(division.rows).first), 0)

    def _runs(self, division: Division) -> tuple[Value, Division] | None:
        """If the worker's elements are several runs: their number, and the division of each."""
        if not isinstance(division, Merged) or division.outer == NO_FACTORS:
            return None
        return self._product(division.outer), Merged(division.rows, NO_FACTORS, division.inner)

    def locate(self, division: Division, position: Value) -> tuple[Value, Value]:
        """Whether the worker holds that position, and where."""
        if runs := self._runs(division):
            _, length, period = self.extent(runs[1])
            is_held, place = self.locate(runs[1], ew.remainder(position, period))
            return is_held, ew.add(ew.multiply(ew.floor_divide(position, period), length), place)
        first, length, _ = self.extent(division)
        place = ew.subtract(position, first)
        return ew.bitwise_and(ew.greater_equal(place, 0), ew.less(place, length)), place

    def position_of(self, division: Division, place: Value) -> Value:
        """Undoes `locate`."""
        if (runs := self._runs(division)) is None:
            return ew.add(place, self.extent(division).first)
        first, length, period = self.extent(runs[1])
        return ew.add(ew.multiply(ew.floor_divide(place, length), period), ew.add(ew.remainder(place, length), first))

    # Moves.

    def combined(self, x: Value, combine: ew.Elementwise, purpose: str) -> Value:
        return x if self.workers.count == 1 else all_reduce(x, combine=combine, purpose=purpose)

    def merged(self, x: Value, purpose: str) -> Value:
        """Of tensors that are `neutral` wherever the worker lacks the element."""
        return self.combined(x, _merging(x.dtype), purpose)

    def first_term(self, x: Value, combine: ew.Elementwise) -> Value:
        """What a worker starts from, so that `reduced` counts a whole value once."""
        return ew.select(self.is_first(), x, constant(-0.0, x.dtype)) if combine is ew.add else x

    def reduced(self, x: Value, combine: ew.Elementwise, ties: Value | None = None) -> Value:
        """Equal extremes share the derivative if `ties` says how many each worker has. Otherwise the first has it."""
        if combine is ew.add:
            return self.combined(x, combine, "add up their sums")
        if x.dtype.kind != "f" or not self.has_derivatives or self.workers.count == 1:
            return self.combined(x, combine, f"find a {combine.name}")
        found = self.combined(ew.stop_gradient(x), combine, f"find a {combine.name}")
        wins = ew.equal(x, found)
        if ties is None:
            winner = self.combined(ew.select(wins, self.workers.rank, self.workers.count), ew.minimum, "settle ties")
            weight = ew.cast(ew.equal(winner, self.workers.rank), dtype=x.dtype)
        else:
            ties = ew.select(wins, ties, 0)
            weight = ew.divide(ties, ew.maximum(self.combined(ties, ew.add, "count ties"), 1))
        carrier = self.combined(ew.multiply(ew.select(wins, x, 0), weight), ew.add, f"follow a {combine.name}")
        return ew.straight_through(found, carrier)

    def from_holder(self, is_holder: Value, make: Callable[[], Value], sizes: Sequence[Value], purpose: str) -> Value:
        """Gives every worker the tensor or scalar that only one can make."""
        with region() as held:
            made = make()
            held.block.outputs = [made]
        with region() as lacking:
            lacking.block.outputs = [filled(neutral(made.dtype), sizes)]
        (own,) = if_(is_holder, held.block, lacking.block, [Tensor(made.dtype, tuple(map(literal, sizes)))])
        return self.merged(sized(own, *sizes) if None in own.shape else own, purpose)

    def broadcast(self, x: Value, is_source: Value, purpose: str) -> Value:
        """The workers need not even agree on its sizes."""
        if isinstance(x, Constant) or self.workers.count == 1:
            return x
        sizes = [
            size if literal(size) is not None else self.broadcast(size, is_source, purpose) for size in shape_of(x)
        ]
        return self.from_holder(is_source, lambda: x, sizes, purpose)

    def hand_on(self, array: Value, is_source: Value, purpose: str) -> None:
        if self.workers.count > 1:
            write(array, self.from_holder(is_source, lambda: read(array), shape_of(array), purpose))

    def part(self, x: Value, split: Split) -> Value:
        """The worker's own, of a whole tensor."""
        first, length, _ = self.extent(split.division)
        if (runs := self._runs(split.division)) is None:
            return run_along(x, split.axis, first, length)
        apart = _unmerged(x, split.axis, runs[0], self.extent(runs[1]).total)
        return reshape(self.part(apart, Split(split.axis + 1, runs[1])), *with_item(shape_of(x), split.axis, length))

    def gather(self, x: Value, split: Split, where: Location) -> Value:
        first, length, count = self.extent(split.division)
        sizes = with_item(shape_of(x), split.axis, count)
        if repeated := [axis for axis in _repeated_axes(x) if axis != split.axis]:
            kept = [axis for axis in range(x.rank) if axis not in repeated]
            walks = [Walk(axis, along, ONE) for axis, along in enumerate(kept)]
            once = Window([ZERO] * x.rank, [shape_of(x)[axis] for axis in kept], walks).of(x)
            return spread(self.gather(once, split.along(kept.index(split.axis)), where), sizes, kept)
        if runs := self._runs(split.division):
            apart = _unmerged(x, split.axis, runs[0], self.extent(runs[1]).length)
            return reshape(self.gather(apart, Split(split.axis + 1, runs[1]), where), *sizes)
        self.require_small(sizes, x.dtype, where)
        whole = new(spread(neutral(x.dtype), sizes))
        write(run_along(whole, split.axis, first, length), x)
        return self.merged(read(whole), "gather all the rows")

    def require_small(self, sizes: Sequence[Value], dtype: np.dtype, where: Location) -> None:
        if self.workers.count > 1:
            size, most = product([*sizes, constant(dtype.itemsize)]), self.workers.most_gathered
            refuse_unless(ew.less_equal(size, most), where, actions.too_large_to_gather, size, most)


def _unmerged(x: Value, axis: int, runs: Value, length: Value) -> Value:
    sizes = shape_of(x)
    return reshape(x, *sizes[:axis], runs, length, *sizes[axis + 1 :])


def _repeated_axes(x: Value) -> list[int]:
    """Those that are known not to be empty."""
    op = (loaded.operands[0] if (loaded := x.made_by(read)) else x).made_by(view)
    return [axis for axis in window_of(op).repeated_axes() if x.shape[axis]] if op else []
