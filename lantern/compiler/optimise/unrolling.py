"""Which loops `simplify` unrolls. Their indices become constants, so tiny arrays dissolve into scalars."""

from __future__ import annotations

from lantern.compiler.ir.nodes import Block, Op, literal, walk
from lantern.compiler.ops.control import if_, is_counted, loop
from lantern.compiler.ops.elementwise import iteration
from lantern.compiler.ops.tiny import TINY_AXIS

MOST_OPERATIONS = 400


def is_worth_unrolling(op: Op) -> bool:
    count = literal(op.operands[0])
    if count is None or count > TINY_AXIS or not is_counted(op):
        return False
    (body,) = op.blocks
    if any(inner.primitive is iteration for inner in body.ops):  # two copies of that index would seem to meet
        return False
    plain = all(not inner.blocks or inner.primitive in (if_, loop) for inner in walk(body))
    return plain and count * _unrolled_size(body) <= MOST_OPERATIONS


def _unrolled_size(block: Block) -> int:
    return sum(1 + _copies(op) * sum(map(_unrolled_size, op.blocks)) for op in block.ops)


def _copies(op: Op) -> int:
    """A limit that is not yet a constant may become one, as in a loop over a triangle."""
    if op.primitive is not loop:
        return 1
    count = literal(op.operands[0])
    return TINY_AXIS // 2 if count is None else count if count <= TINY_AXIS else 1
