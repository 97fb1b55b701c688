"""Records the *switches* of a function: its comparisons and roundings of floats, at which alone its value can jump.

A switch has a *side*, which is its outcome, and a *gap*, which passes smoothly through zero where the side changes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lantern.compiler.ir.builder import Builder, current, located, region
from lantern.compiler.ir.nodes import (
    ONE,
    ZERO,
    Block,
    Op,
    Value,
    blocks_of,
    constant,
    literal,
    splice,
    substitute,
    walk,
)
from lantern.compiler.ir.types import FLOAT, INT
from lantern.compiler.library.transforms.pullbacks import call_without_effects
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops import host
from lantern.compiler.ops.control import repeat
from lantern.compiler.ops.memory import alloc, read, write
from lantern.compiler.ops.sizes import dim, shape_of
from lantern.compiler.ops.views import product, reshape
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.containers import current_journal
from lantern.compiler.stage.raising import Catcher, catchers
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import number

SIDE, GAP = 0, 1  # the columns of a record
_EQUALITIES = ew.equal, ew.not_equal  # as in `x == x.max()`
_COMPARISONS = *_EQUALITIES, ew.less, ew.less_equal, ew.greater, ew.greater_equal
_ROUNDINGS = ew.floor, ew.ceil, ew.trunc, ew.rint, ew.floor_divide, ew.remainder, ew.fmod


def _is_switch(op: Op) -> bool:
    if op.primitive is ew.cast:
        return op.operands[0].dtype.kind == "f" and op.result.dtype.kind in "iu"
    if op.primitive not in (*_COMPARISONS, *_ROUNDINGS, ew.sign, ew.copysign, ew.arctan2):
        return False
    if op.primitive in _EQUALITIES and len({x for x in op.operands if literal(x) is None}) < 2:
        return False
    return all(x.dtype.kind == "f" and literal(x) not in (math.inf, -math.inf) for x in op.operands)


def _switches_in(block: Block) -> set[Op]:
    """But for those that only decide on an error."""
    needed, found = {x for inner in blocks_of(block) for x in inner.outputs}, set()
    for op in reversed(list(walk(block))):
        if op.primitive is not host.check and (not isinstance(op.primitive, ew.Elementwise) or op.result in needed):
            needed.update(op.operands)
            if _is_switch(op):
                found.add(op)
    return found


def _side_and_gap(op: Op) -> tuple[Value, Value]:
    first, last = op.operands[0], op.operands[-1]
    if op.primitive in _COMPARISONS:
        return op.result, ew.subtract(first, last)
    if op.primitive is ew.sign:
        return op.result, first
    if op.primitive in (ew.copysign, ew.arctan2):
        gap = last if op.primitive is ew.copysign else first
        return ew.copysign(1, gap), gap
    if op.primitive is ew.rint:
        return op.result, ew.subtract(ew.subtract(first, ew.floor(first)), 0.5)
    x, side = first if len(op.operands) == 1 else ew.divide(first, last), op.result
    if op.primitive in (ew.remainder, ew.fmod):
        side = ew.rint(ew.divide(ew.subtract(first, op.result), last))
    return side, ew.subtract(x, ew.rint(x))


def _result_on(side: Value, op: Op) -> Value:
    first, last = op.operands[0], op.operands[-1]
    if op.primitive in (ew.remainder, ew.fmod):
        return ew.subtract(first, ew.multiply(side, last))
    if op.primitive is ew.arctan2:
        return ew.arctan2(ew.copysign(first, side), last)
    return ew.copysign(first, side) if op.primitive is ew.copysign else side


def _each_element(values: Sequence[Value], count: Value, visit: Callable[..., None]) -> None:
    """`visit` is given the element's position, the number of switches that have run before it, and its values."""
    size = product(shape_of(values[0]))
    flat = [ew.cast(reshape(x, size) if x.rank else x, dtype=FLOAT) for x in values]

    def step(i: Value) -> Any:
        done = read(count, ZERO)
        visit(i, done, *(read(x, i) if x.rank else x for x in flat))
        write(count, ew.add(done, 1), ZERO)

    repeat(size, step)


def _last_row(record: Value) -> Value:
    """It is spare, and stands for all the switches for which there is no room."""
    return ew.subtract(dim(record, axis=0), 1)


def _note(op: Op, record: Value, count: Value) -> Value:
    def visit(i: Value, done: Value, side: Value, gap: Value) -> None:
        row = ew.minimum(done, _last_row(record))
        write(record, side, row, constant(SIDE))
        write(record, gap, row, constant(GAP))

    _each_element(_side_and_gap(op), count, visit)
    return op.result


def _hold(op: Op, record: Value, count: Value) -> Value:
    side = _side_and_gap(op)[0]
    sides = alloc(product(shape_of(side)), dtype=FLOAT, zeroed=True)

    def visit(i: Value, done: Value, own: Value) -> None:
        held = read(record, ew.minimum(done, _last_row(record)), constant(SIDE))
        write(sides, ew.select(ew.less(done, _last_row(record)), held, own), i)

    _each_element([side], count, visit)
    chosen = reshape(read(sides), *shape_of(side)) if side.rank else read(sides, ZERO)
    return _result_on(ew.cast(chosen, dtype=side.dtype), op)


@declare(split="none")
def _watched(f: Any, x: Any, record: Any, holds: bool) -> Any:
    """The result, and the number of switches that ran. They fill the record, or are held to it.

    If the function has none, this gives None and emits nothing.
    """
    # Under a catcher, even one that catches nothing, no call is shared. So all operations are in this block.
    catcher = Catcher((), current_journal().mark(), cleans_up=False, is_probe=True)
    with region() as body, catchers.replaced((*catchers(), catcher)):
        count = alloc(ONE, dtype=INT, zeroed=True)
        result = call(np.array, call(f, x))
    if not (switches := _switches_in(body.block)):
        return None
    for block, op in [(inner, op) for inner in blocks_of(body.block) for op in inner.ops if op in switches]:
        with located(op.location), Builder(Block()) as added:
            outcome = (_hold if holds else _note)(op, record.value, count)
        if holds:
            substitute(body.block, {op.result: outcome})
        splice(block, op, [op, *added.block.ops])
    current().block.ops += body.block.ops  # and not what its builder knows, which may have been replaced
    return result, number(read(count, ZERO), int)


@declare(compiled=True)
def _recorded(f: Any, x: Any, room: Any) -> Any:
    record = np.zeros((room + 1, 2))
    return record, _watched(f, x, record, False)


@declare(compiled=True)
def has_switches(f: Any, x: Any) -> bool:
    """It is known at compile time."""
    return call_without_effects(_recorded, f, x, 0)[1] is not None


@declare(compiled=True)
def first_switches(f: Any, x: Any, room: Any) -> Any:
    """The record, in the order in which they ran, and how many it would need room for."""
    record, (_, count) = call_without_effects(_recorded, f, x, room)
    return record[: min(count, room)], count


@declare(compiled=True)
def with_switches_held(f: Any, x: Any, record: Any) -> Any:
    """`f(x)`, if its first switches stayed on the sides in the record."""
    return call_without_effects(_watched, f, x, np.concatenate((record, np.zeros((1, 2)))), True)[0]
