"""Chooses the arrays whose writes the backward pass undoes, so that it can read their old contents again.

That pays where a loop reads far more than it writes, in slices with more axes or in deeper loops, as a factorisation in
place does. It then saves what it overwrites, and not what it reads.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from lantern.compiler.analysis.buffers import Life, lives_in
from lantern.compiler.ir.builder import Builder, append, located
from lantern.compiler.ir.nodes import Block, Op, Program, Value, blocks_of, literal, walk
from lantern.compiler.ir.types import Array, known_size
from lantern.compiler.ops.control import call, loop
from lantern.compiler.ops.memory import index_of, read
from lantern.compiler.ops.tiny import TINY_ELEMENTS


class Undoing:
    """Making one puts a read of what is overwritten ahead of each write that will be undone."""

    def __init__(self, program: Program, derivative: Op) -> None:
        self.overwritten: dict[Op, Value] = {}  # by write
        self.rereadable: set[Op] = set()
        self.arguments: list[Value] = []  # those that must afterwards be as the forward pass left them
        (body,) = derivative.blocks
        if not any(op.primitive is loop for op in body.ops):
            return
        writes, leaves = set[Op](), [x for x in body.params if isinstance(x.type, Array)]
        # On a GPU, saving single elements would break up the kernel of their loop.
        depths = Counter(dict(_loop_depths(body, 0)) if program.device == "cpu" else ())
        for array, life in lives_in(body, () if program.inputs_overlap else leaves).items():
            if life.home is body and life.is_private and (start := _first_large_read(life, depths)) is not None:
                self.arguments += [array] * (array in leaves)
                writes.update(op for time, op in life.writes if time >= start)
                self.rereadable.update(op for time, op in life.reads if start <= time <= life.last_write)
        for block in blocks_of(body) if writes else ():
            ops, block.ops = block.ops, []
            with Builder(block):
                for op in ops:
                    if op in writes:
                        with located(op.location):
                            self.overwritten[op] = read(op.operands[0], *index_of(op))
                    append(op)

    def __contains__(self, op: Op) -> bool:
        """Whether it may make a write that is undone. A loop that does may since have become a call."""
        inside = walk(Block([], [op])) if self.overwritten else ()
        return any(inner in self.overwritten or inner.primitive is call for inner in inside)


def _first_large_read(life: Life, depths: dict[Op, int]) -> float | None:
    """When the loop starts that makes it worthwhile, if there is one."""
    ops = life.home.ops
    if any(time >= len(ops) for time, _ in life.reads + life.writes):  # some are in a function
        return None
    reads, writes = (
        [x for x in accesses if ops[int(x[0])].primitive is loop] for accesses in (life.reads, life.writes)
    )
    if not writes:
        return None
    widest = max(depths[op] + _axes(op.operands[1]) for _, op in writes)
    wider = (time for time, op in reads if depths[op] + _axes(op.result) > widest)
    return min((time for time in wider if time <= writes[-1][0]), default=None)


def _loop_depths(block: Block, depth: int) -> Iterator[tuple[Op, int]]:
    for op in block.ops:
        yield op, depth
        is_long = op.primitive is loop and (literal(op.operands[0]) or TINY_ELEMENTS + 1) > TINY_ELEMENTS
        for inner in op.blocks:
            yield from _loop_depths(inner, depth + is_long)


def _axes(x: Value) -> int:
    is_small = (size := known_size(x.shape)) is not None and size <= TINY_ELEMENTS
    return 0 if is_small else sum(size != 1 for size in x.shape)
