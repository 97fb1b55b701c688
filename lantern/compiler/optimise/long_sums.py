"""Keeps the long sums of a float32 adjoint from drifting, as `+=` would once the total dwarfs its terms.

They arise in two ways: one addition through a view that repeats elements, and many additions from a loop or recursion.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lantern.compiler.analysis.growth import Growths
from lantern.compiler.ir.builder import Builder, append, located, named, region
from lantern.compiler.ir.nodes import (
    ONE,
    TRUE,
    ZERO,
    Block,
    Op,
    Program,
    Value,
    blocks_of,
    insert_before,
    literal,
    splice,
    uses_in,
    walk,
)
from lantern.compiler.ir.types import BOOL, FLOAT, INT
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import define, if_, loop
from lantern.compiler.ops.element_loops import for_each
from lantern.compiler.ops.memory import alloc, is_addition, read, write
from lantern.compiler.ops.reductions import LONGEST_RUNNING_SUM, may_drift, total
from lantern.compiler.ops.rules import Index
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.views import Walk, Window, product, view, window_of


def sum_repeats_first(program: Program) -> None:
    """The terms that a broadcast sends to one element are added up before they are added to it."""
    for block in list(blocks_of(program.body)):
        ops, block.ops = block.ops, []
        with Builder(block):
            for op in ops:
                made = op.operands[0].made_by(view) if is_addition(op) and op.operands[1].rank else None
                with located(op.location):
                    if made is None or not _add_in_two_steps(made.operands[0], window_of(made), op.operands[1]):
                        append(op)


def _add_in_two_steps(base: Value, window: Window, terms: Value) -> bool:
    repeated = window.repeated_axes()
    doubtful = {walk.axis: walk.step for walk in window.walks if walk.step.made_by(ew.select, ew.multiply)}
    if not may_drift(terms.dtype, [window.sizes[axis] for axis in (*repeated, *doubtful)]):
        return False
    kept = [axis for axis in range(terms.rank) if axis not in repeated]
    sums, sizes = total(terms, repeated), [window.sizes[axis] for axis in kept]
    if doubtful:  # only the running program knows whether these axes were stretched from a single element
        moves = [ew.not_equal(doubtful[axis], 0) if axis in doubtful else TRUE for axis in kept]
        distinct = [ew.select(move, size, ew.minimum(size, 1)) for move, size in zip(moves, sizes, strict=True)]
        wide = alloc(*distinct, dtype=FLOAT, zeroed=True)
        walks = [Walk(axis, axis, ew.select(move, 1, 0)) for axis, move in enumerate(moves)]
        write(Window([ZERO] * len(kept), sizes, walks).of(wide), ew.cast(sums, dtype=FLOAT), add=True)
        sums, sizes = ew.cast(read(wide), dtype=terms.dtype), distinct
    walks = [Walk(kept.index(axis), along, _when_moving(step)) for axis, along, step in window.walks]
    write(Window(window.starts, sizes, walks).of(base), sums, add=True)
    return True


def _when_moving(step: Value) -> Value:
    op = step.made_by(ew.select)
    return ONE if op and op.operands[1:] == [ONE, ZERO] else step


class LongSum(NamedTuple):
    made: Op  # the adjoint's array
    end: Op | None  # before which the sum must be whole
    additions: list[Op]
    homes: dict[Op, Block]


def long_sums_in(program: Program) -> list[LongSum]:
    adjoints = (op for op in walk(program.body) if op.primitive is alloc and alloc.attrs(op).holds_adjoint)
    allocs = [op for op in adjoints if op.result.dtype == np.float32]
    if not allocs:
        return []
    growths, found = Growths(program), []
    for made in allocs:
        growth = growths.of(made)
        if additions := [op for op, around in growth.repeated.items() if _is_long(op, around)]:
            found.append(LongSum(made, growth.end, additions, growths.homes))
    return found


def bank_long_sums(program: Program) -> None:
    """Now and then an adjoint's total so far moves to a second array, and only its rounding error stays behind."""
    for made, end, additions, homes in long_sums_in(program):
        last = {homes[op]: op for op in additions}
        with Builder(Block()) as opening, located(made.location):
            bank = _Bank(made.result)
        splice(homes[made], made, [made, *opening.block.ops])
        for block, addition in last.items():
            with Builder(Block()) as counting, located(addition.location):
                bank.count(product(shape_of(addition.operands[1])))
            splice(block, addition, [addition, *counting.block.ops])
        with Builder(Block()) as closing, located(made.location):
            bank.close()
        insert_before(homes[made], end, closing.block.ops)


def _is_long(addition: Op, around: list[Op]) -> bool:
    """Whether one element may get many terms from it."""
    target, _, *place = addition.operands
    place += window_of(made).starts if (made := target.made_by(view)) else []
    terms = 1.0
    for op in around:
        if op.primitive is define and op.result in uses_in(op.blocks[0]):
            return True
        if op.primitive is loop and not any(_moves_with(x, op.blocks[0].params[0]) for x in place):
            terms *= literal(op.operands[0]) or math.inf
    return terms > LONGEST_RUNNING_SUM


def _moves_with(index: Value, counter: Value) -> bool:
    """Whether it is the counter, shifted, reversed or counted from the end."""
    if op := index.made_by(ew.add, ew.subtract):
        first, second = op.operands
        return _moves_with(first, counter) != _moves_with(second, counter)
    op = index.made_by(ew.select)
    return _moves_with(op.operands[2], counter) if op else index is counter


class _Bank:
    """Its memory is not touched unless the sum does turn out long."""

    def __init__(self, array: Value) -> None:
        self.array = array
        self.banked = named(alloc(*shape_of(array), dtype=array.dtype, zeroed=False), f"{array.name}_banked")
        self.is_used = named(alloc(dtype=BOOL, zeroed=True), f"{array.name}_is_banked")
        self.terms = named(alloc(dtype=INT, zeroed=True), f"{array.name}_terms")

    def count(self, added: Value) -> None:
        """A deposit is a pass over the whole array, so small additions to a large one wait longer for it."""
        terms = ew.add(read(self.terms), added)
        write(self.terms, terms)
        enough = ew.add(ew.multiply(added, LONGEST_RUNNING_SUM), ew.multiply(product(shape_of(self.array)), 4))
        with region() as due:
            self.deposit()
        if_(ew.greater(terms, enough), due.block, Block())

    def deposit(self) -> None:
        def move(index: Index) -> None:
            before, recent = ew.select(is_used, read(self.banked, *index), 0), read(self.array, *index)
            after = ew.add(before, recent)
            lost = ew.subtract(recent, ew.subtract(after, before))
            write(self.array, ew.select(ew.less(ew.absolute(after), math.inf), lost, 0), *index)
            write(self.banked, after, *index)

        is_used = read(self.is_used)
        for_each(shape_of(self.array), move)
        write(self.is_used, TRUE)
        write(self.terms, ZERO)

    def close(self) -> None:
        with region() as withdrawal:
            write(self.array, read(self.banked), add=True)
        if_(read(self.is_used), withdrawal.block, Block())
