"""When, within the block that makes it, each new buffer is written, read and passed on."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from lantern.compiler.ir.nodes import Block, Effect, Op, Program, Value
from lantern.compiler.ir.types import Array
from lantern.compiler.ops.control import if_, loop
from lantern.compiler.ops.memory import alloc, new, read, write
from lantern.compiler.ops.sizes import dim
from lantern.compiler.ops.views import reshape, root_of, view


@dataclass
class Life:
    """Times are positions in the `home` block. What a function or another region does may happen at any later time."""

    home: Block
    reads: list[tuple[float, Op]] = field(default_factory=list)
    writes: list[tuple[float, Op]] = field(default_factory=list)
    first_escape: float = math.inf  # from then on it may be reached by another name
    earliest: dict[Op, int] = field(default_factory=dict)  # of each read: its time, or when its function is defined

    @property
    def last_write(self) -> float:
        return max((time for time, _ in self.writes), default=-1)

    @property
    def final_reads(self) -> list[Op]:
        """Those that no write can follow."""
        last = self.last_write
        return [op for op, time in self.earliest.items() if time > last]

    @property
    def is_private(self) -> bool:
        return self.first_escape == math.inf


def lives_of_buffers(program: Program) -> dict[Value, Life]:
    """By the result of each `alloc` and `new`."""
    return lives_in(program.body, [])


def lives_in(outermost: Block, given: Iterable[Value]) -> dict[Value, Life]:
    """Also of some arrays that are there when the block starts."""
    lives = {array: Life(outermost) for array in given}
    path: dict[Block, tuple[int, int]] = {}  # for each open block: the position, and the functions around it

    def note(x: Value, op: Op | None, functions: int) -> None:
        if not isinstance(x.type, Array) or (life := lives.get(root_of(x))) is None:
            return
        position, around = path[life.home]
        time = position if functions == around else math.inf
        if op and op.primitive is read:
            life.reads.append((time, op))
            life.earliest[op] = position
        elif op and op.primitive is write:
            life.writes.append((time, op))
        elif not (op and op.primitive in (view, reshape, dim)):
            life.first_escape = min(life.first_escape, position)
            if op and op.primitive.effect is Effect.WRITES:
                life.writes.append((time, op))

    def visit(block: Block, functions: int) -> None:
        for position, op in enumerate(block.ops):
            path[block] = position, functions
            for x in op.operands:
                note(x, op, functions)
            if op.primitive in (alloc, new):
                lives[op.result] = Life(block)
            for inner in op.blocks:
                visit(inner, functions + (op.primitive not in (if_, loop)))
        path[block] = len(block.ops), functions
        for x in block.outputs:
            note(x, None, functions)

    visit(outermost, 0)
    return lives
