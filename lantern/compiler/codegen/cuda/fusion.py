"""Merges loops only where that costs them none of their threads."""

from __future__ import annotations

from lantern.compiler.ir.nodes import Block, Op, Program, literal, walk
from lantern.compiler.lower.fuse_loops import fuse_loops
from lantern.compiler.ops.control import loop

LONGEST_ROW = 4096  # iterations for one block of threads


def fuse_kernels(program: Program) -> None:
    fuse_loops(program, is_worthwhile=_keep_their_threads, runs_in_order=False)


def _keep_their_threads(a: Op, b: Op) -> bool:
    """Unless the inner loops merge too, each iteration of the outer one gets just one block of threads."""
    inner = [[op.operands[0] for op in walk(each.blocks[0]) if op.primitive is loop] for each in (a, b)]
    return inner[0] == inner[1] or all(_is_a_row(each.blocks[0]) for each in (a, b))


def _is_a_row(block: Block, room: int = LONGEST_ROW) -> bool:
    """A length that is not known is taken to fit, if it is the only one."""
    counts = [(op, literal(op.operands[0])) for op in block.ops if op.primitive is loop]
    return all(
        room > 0 and (count or 0) <= room and _is_a_row(op.blocks[0], room // count if count else 0)
        for op, count in counts
    )
