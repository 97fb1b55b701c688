"""Chooses the arrays whose writes the backward pass undoes, so that it can read their old contents again.

That pays where a loop reads slices with more axes than what it writes, as a factorisation in place does. It then saves
what it overwrites, and not what it reads.
"""

from __future__ import annotations

from lantern.compiler.analysis.buffers import Life, lives_of_buffers
from lantern.compiler.ir.builder import Builder, append, located
from lantern.compiler.ir.nodes import Block, Op, Program, Value, blocks_of, walk
from lantern.compiler.ir.types import known_size
from lantern.compiler.ops.control import call, loop
from lantern.compiler.ops.memory import index_of, read
from lantern.compiler.ops.tiny import TINY_ELEMENTS


class Undoing:
    """Making one puts a read of what is overwritten ahead of each write that will be undone."""

    def __init__(self, program: Program, derivative: Op) -> None:
        self.overwritten: dict[Op, Value] = {}  # by write
        self.rereadable: set[Op] = set()
        (body,) = derivative.blocks
        if not any(op.primitive is loop for op in body.ops):
            return
        writes = set[Op]()
        for life in lives_of_buffers(program).values():
            if life.home is body and life.is_private and (start := _first_large_read(life)) is not None:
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


def _first_large_read(life: Life) -> float | None:
    """When the loop starts that makes it worthwhile, if there is one."""
    ops = life.home.ops
    if any(time >= len(ops) for time, _ in life.reads + life.writes):  # some are in a function
        return None
    reads, writes = (
        [x for x in accesses if ops[int(x[0])].primitive is loop] for accesses in (life.reads, life.writes)
    )
    if not writes:
        return None
    widest = max(_axes(op.operands[1]) for _, op in writes)
    return min((time for time, op in reads if time <= writes[-1][0] and _axes(op.result) > widest), default=None)


def _axes(x: Value) -> int:
    is_small = (size := known_size(x.shape)) is not None and size <= TINY_ELEMENTS
    return 0 if is_small else sum(size != 1 for size in x.shape)
