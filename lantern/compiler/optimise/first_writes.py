"""Leaves out the zeros of a new array whose first writes cover it, and has those writes store instead of add."""

from __future__ import annotations

import math

from lantern.compiler.ir.nodes import ONE, Op, Program, Value, blocks_of, inputs_of, literal
from lantern.compiler.ir.types import Array, known_size
from lantern.compiler.ops.memory import WriteAttrs, alloc, allocates_zeros, write
from lantern.compiler.ops.sizes import dim
from lantern.compiler.ops.views import reshape, root_of, view, window_of

Box = list[range]
MOST_PIECES = 16


def skip_zero_fills(program: Program) -> None:
    for block in blocks_of(program.body):
        untouched: dict[Value, dict[Op, Box | None]] = {}
        for op in block.ops:
            if allocates_zeros(op):
                untouched[op.result] = {}
            elif op.primitive is write and len(op.operands) == 2 and root_of(op.operands[0]) in untouched:
                _note_write(op, untouched)
            elif untouched and op.primitive not in (view, reshape, dim):
                for value in inputs_of(op):
                    if isinstance(value.type, Array):
                        untouched.pop(root_of(value), None)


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


def is_whole(array: Value) -> bool:
    """Whether it has each element of its root exactly once."""
    if (op := array.made_by(view, reshape)) is None:
        return True
    if op.primitive is view:
        window, base = window_of(op), op.operands[0]
        if None in base.shape or not window.only_rearranges(base):
            return False
        if any(array.shape[axis] != 1 for axis in window.repeated_axes()):
            return False
    return is_whole(op.operands[0])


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
