"""Marks the loops of a long block to be compiled as functions of their own.

A C++ compiler takes time that grows faster than the size of a function, so this keeps it linear in the program.
"""

from __future__ import annotations

from lantern.ir.nodes import Program, blocks_of
from lantern.ops.control import loop

MOST_LOOPS_INLINE = 48


def outline_loops(program: Program) -> None:
    for block in blocks_of(program.body):
        loops = [op for op in block.ops if op.primitive is loop]
        for op in loops if len(loops) > MOST_LOOPS_INLINE else ():
            op.attrs = op.attrs | {"outlined": True}
