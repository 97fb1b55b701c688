"""Finds the functions whose derivative needs no continuation: they hold no recursion and no `while` loop."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from lantern.compiler.ad.replays import blocks_to_reverse
from lantern.compiler.ir.nodes import Block, Op, blocks_of, free_values
from lantern.compiler.ops.control import call, define, if_, is_counted, is_subroutine, loop
from lantern.compiler.ops.subroutines import definition_called_by

_IN_SAME_REGION = (if_, loop, define)


def gather_bounded_subroutines(region: Block, has_backward_step: Callable[[Op], bool]) -> None:
    """Marks them `is_bounded`, and moves them to the start, where the whole backward pass can see their twins.

    A region that is replayed keeps its own, since all that it reads must be in plain sight.
    """
    bounded: dict[Op, None] = {}
    for op in list(_ops_in(region)):
        if is_subroutine(op):
            is_closed = all(x.op in bounded for x in free_values(op.blocks[0]))
            is_bounded = is_closed and not any(map(_is_open, filter(has_backward_step, _ops_in(op.blocks[0]))))
            op.attrs = define.attrs(op)._replace(is_bounded=is_bounded)
            bounded.update(dict.fromkeys([op] * is_bounded))
        elif op.primitive not in _IN_SAME_REGION and has_backward_step(op):
            for replayed in blocks_to_reverse(op):
                gather_bounded_subroutines(replayed, has_backward_step)
    if bounded:
        for block in list(blocks_of(region)):
            block.ops = [op for op in block.ops if op not in bounded]
        region.ops[:0] = bounded


def is_bounded_call(op: Op) -> bool:
    function = definition_called_by(op)
    return function is not None and define.attrs(function).is_bounded


def _ops_in(block: Block) -> Iterator[Op]:
    """Each after those inside it, so that a function comes after all that it calls."""
    for op in block.ops:
        for inner in op.blocks if op.primitive in _IN_SAME_REGION else ():
            yield from _ops_in(inner)
        yield op


def _is_open(op: Op) -> bool:
    return (op.primitive is call and not is_bounded_call(op)) or (op.primitive is loop and not is_counted(op))
