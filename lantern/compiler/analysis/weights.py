"""The products in which every iteration of a loop applies the same large matrix to a vector."""

from __future__ import annotations

from lantern.compiler.analysis.aliases import Aliases
from lantern.compiler.ir.nodes import Block, Effect, Op, Value, blocks_of, defined_in, walk
from lantern.compiler.ir.types import Array
from lantern.compiler.ops.control import define, loop
from lantern.compiler.ops.memory import read
from lantern.compiler.ops.products import weight_and_vector
from lantern.compiler.ops.views import reshape, view


def products_of_weights(body: Block, aliases: Aliases) -> list[Op]:
    """None, unless an iteration may reach one many times, since only that repays putting a matrix in order."""
    found = {op: factors[0] for op in walk(body) if (factors := weight_and_vector(op))}
    if not found:
        return []
    inside = {x for block in blocks_of(body) for x in defined_in(block)}
    written = aliases.written_in(body).union(
        *(aliases.writes(op) for op in body.ops if op.primitive.effect is Effect.REGIONS)
    )

    def is_fixed(x: Value) -> bool:
        if x not in inside:
            return not isinstance(x.type, Array) or aliases.of(x) not in written
        op = x.made_by(read, view, reshape)
        return op is not None and all(map(is_fixed, op.operands))

    fixed = [op for op, matrix in found.items() if is_fixed(matrix)]
    repeating = [op for op in walk(body) if op.primitive in (loop, define)]
    return fixed if not set(fixed).isdisjoint(walk(Block([], repeating))) else []
