"""Leaves out the zeros of a new array whose first writes cover it, and has those writes store instead of add.

A read that comes before any write gives zeros without looking.
"""

from __future__ import annotations

import math

from lantern.compiler.analysis.integers import Integers
from lantern.compiler.ir.builder import Builder, located
from lantern.compiler.ir.nodes import (
    ONE,
    Block,
    Op,
    Program,
    Value,
    blocks_of,
    constant,
    inputs_of,
    insert_before,
    literal,
    splice,
    substitute,
)
from lantern.compiler.ir.types import Array, known_size
from lantern.compiler.ops.elementwise import subtract
from lantern.compiler.ops.memory import WriteAttrs, alloc, allocates_zeros, read, write
from lantern.compiler.ops.sizes import dim
from lantern.compiler.ops.views import is_whole, reshape, root_of, view, window_of, zeros_like

Box = list[range]
MOST_PIECES = 16
MOST_LEFT, SHORT = 4, 16  # elements that are zeroed one by one; of a vector that is as well zeroed whole


def skip_zero_fills(program: Program) -> None:
    integers, zeros = Integers(program), {}
    for block in blocks_of(program.body):
        untouched: dict[Value, dict[Op, Box | None]] = {}
        for op in list(block.ops):
            if allocates_zeros(op):
                untouched[op.result] = {}
            elif op.primitive is write and len(op.operands) == 2 and root_of(op.operands[0]) in untouched:
                if not untouched[root := root_of(op.operands[0])] and (ends := _ends_left(op.operands[0], integers)):
                    _zero_only(ends, op, block)
                    del untouched[root]
                else:
                    _note_write(op, untouched)
            elif (
                op.primitive is read
                and op.result.rank
                and len(op.operands) == 1
                and untouched.get(op.operands[0]) == {}
            ):
                zeros[op.result] = _zeros_in_place_of(op, block)
            elif untouched and op.primitive not in (view, reshape, dim):
                for value in inputs_of(op):
                    if isinstance(value.type, Array):
                        untouched.pop(root_of(value), None)
    if zeros:
        substitute(program.body, zeros)


def _zeros_in_place_of(op: Op, block: Block) -> Value:
    with Builder(made := Block()), located(op.location):
        found = zeros_like(op.operands[0])
    splice(block, op, made.ops)
    return found


def _note_write(op: Op, untouched: dict[Value, dict[Op, Box | None]]) -> None:
    target = op.operands[0]
    root = root_of(target)
    pieces = untouched.pop(root)
    if not pieces and is_whole(target):
        pieces[op] = None
    else:
        box = _box(target)
        if box is None or len(pieces) == MOST_PIECES or any(_intersect(box, other or []) for other in pieces.values()):
            return
        pieces[op] = box
        if sum(math.prod(map(len, piece or [])) for piece in pieces.values()) != known_size(root.shape):
            untouched[root] = pieces
            return
    assert root.op is not None
    root.op.attrs = alloc.attrs(root.op)._replace(zeroed=False)
    for piece in pieces:
        piece.attrs = WriteAttrs()


def _ends_left(target: Value, integers: Integers) -> tuple[int, int] | None:
    """How many elements a slice leaves at each end of a long vector, if they are few."""
    op = target.made_by(view)
    if op is None or (root := op.operands[0]) is not root_of(target) or not root.rank == target.rank == 1:
        return None
    (start,), (length,), walks = window_of(op)
    assert root.op is not None
    before = integers.form(start)
    after = integers.form(root.op.operands[0]) - before - integers.form(length)
    is_plain = len(walks) == 1 and walks[0].step is ONE and not before.terms and not after.terms
    is_long = (root.shape[0] or SHORT + 1) > SHORT
    fits = min(before.offset, after.offset) >= 0 and before.offset + after.offset <= MOST_LEFT
    return (before.offset, after.offset) if is_plain and is_long and fits else None


def _zero_only(ends: tuple[int, int], first_write: Op, block: Block) -> None:
    root = root_of(first_write.operands[0])
    assert root.op is not None
    with Builder(Block()) as zeros, located(first_write.location):
        for index in *map(constant, range(ends[0])), *(subtract(root.op.operands[0], n + 1) for n in range(ends[1])):
            write(root, constant(0, root.dtype), index)
    insert_before(block, first_write, zeros.block.ops)
    root.op.attrs, first_write.attrs = alloc.attrs(root.op)._replace(zeroed=False), WriteAttrs()


def _box(array: Value) -> Box | None:
    """The part of its root that a plain slice with constant bounds covers."""
    op = array.made_by(view)
    if op is None or op.operands[0] is not root_of(array) or any(literal(x) is None for x in op.operands[1:]):
        return None
    window = window_of(op)
    lengths = {walk.along: literal(window.sizes[walk.axis]) for walk in window.walks if walk.step is ONE}
    if not len(lengths) == len(window.walks) == array.rank or window.repeated_axes():
        return None
    return [range(literal(start), literal(start) + lengths.get(axis, 1)) for axis, start in enumerate(window.starts)]


def _intersect(first: Box, second: Box) -> bool:
    return all(a.start < b.stop and b.start < a.stop for a, b in zip(first, second, strict=True))
