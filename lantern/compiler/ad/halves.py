"""Chooses the functions whose derivative is a forward half and a backward half, and so needs no continuation.

A subroutine of bounded work always is. So is scalar code that would otherwise keep many frames for little work: a
recursion that branches, and a recursion or a loop of unknown length that runs again and again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator

from lantern.compiler.ad.replays import blocks_to_reverse
from lantern.compiler.analysis.reach import close
from lantern.compiler.ir.nodes import Block, Op, blocks_of, free_values
from lantern.compiler.ir.types import is_tensor
from lantern.compiler.ops.control import call, define, if_, is_counted, is_subroutine, loop
from lantern.compiler.ops.memory import read
from lantern.compiler.ops.tiny import is_tiny
from lantern.compiler.ops.views import reshape, view

_IN_SAME_REGION = (if_, loop, define)
_COPYING = (read, view, reshape)


def choose_halves(region: Block, has_backward_step: Callable[[Op], bool], has_tape: bool) -> None:
    """Marks them `in_halves`. A replayed region keeps its own, since all that it reads must be in plain sight."""
    for op in _ops_in(region):
        if op.primitive is define:
            _mark(op, False)
        elif op.primitive not in _IN_SAME_REGION and has_backward_step(op):
            for replayed in blocks_to_reverse(op):
                choose_halves(replayed, has_backward_step, has_tape)
    _gather_bounded_subroutines(region, has_backward_step)
    if has_tape:
        for function in _frequent_functions(region, has_backward_step):
            _mark(function, True)


def calls_in_halves(op: Op) -> bool:
    function = op.operands[0].made_by(define)
    return function is not None and define.attrs(function).in_halves


def is_scalar_code(block: Block, has_backward_step: Callable[[Op], bool]) -> bool:
    """What it saves would lie on the tape. Work on tensors does better in frames, and is enough to pay for one."""
    values = (x for op in _ops_in(block) if has_backward_step(op) and op.primitive not in _COPYING for x in op.results)
    return not any(is_tensor(x.type) and not is_tiny(x.type) for x in values)


def _mark(function: Op, in_halves: bool) -> None:
    function.attrs = define.attrs(function)._replace(in_halves=in_halves)


def _gather_bounded_subroutines(region: Block, has_backward_step: Callable[[Op], bool]) -> None:
    """They move to the start, where the whole backward pass can see their twins."""
    bounded: dict[Op, None] = {}
    for op in filter(is_subroutine, _ops_in(region)):
        is_closed = all(x.op in bounded for x in free_values(op.blocks[0]))
        if is_closed and not any(map(_is_open, filter(has_backward_step, _ops_in(op.blocks[0])))):
            _mark(op, True)
            bounded[op] = None
    if bounded:
        for block in list(blocks_of(region)):
            block.ops = [op for op in block.ops if op not in bounded]
        region.ops[:0] = bounded


def _frequent_functions(region: Block, has_backward_step: Callable[[Op], bool]) -> list[Op]:
    """A function in halves can call only others like it, and only by their names."""
    ops = list(filter(has_backward_step, _ops_in(region)))
    functions = [op for op in ops if op.primitive is define and not define.attrs(op).in_halves]
    if not functions:
        return []
    uses: dict[Op, list[Op | None]] = defaultdict(list)  # None stands for a function that is not known by name
    for function in functions:
        for op in filter(has_backward_step, _ops_in(function.blocks[0])):
            if op.primitive is call and not calls_in_halves(op):
                uses[function].append(op.operands[0].op if op.operands[0].op in functions else None)
    passed = {x.op for op in ops if op.primitive is call for x in op.operands[1:]}
    unfit: set[Hashable] = {None}
    unfit.update(op for op in functions if op in passed or not is_scalar_code(op.blocks[0], has_backward_step))
    close(unfit, [(callee, caller) for caller, callees in uses.items() for callee in callees])
    repeated = (inner for op in ops if op.primitive is loop for inner in _ops_in(op.blocks[0]))
    chosen: set[Hashable] = {op.operands[0].op for op in repeated if op.primitive is call}
    chosen.update(op for op in functions if _most_calls(op.blocks[0], has_backward_step) > 1)
    chosen -= unfit
    close(chosen, [(caller, callee) for caller, callees in uses.items() for callee in callees])
    return [op for op in functions if op in chosen]


def _most_calls(block: Block, has_backward_step: Callable[[Op], bool]) -> int:
    """Along one path, of those that would each need a frame to wait in."""
    count = 0
    for op in filter(has_backward_step, block.ops):
        inner = [_most_calls(each, has_backward_step) for each in op.blocks if op.primitive in (if_, loop)]
        count += _is_open(op) + max(inner, default=0) * (2 if op.primitive is loop else 1)
    return count


def _ops_in(block: Block) -> Iterator[Op]:
    """Each after those inside it, so that a function comes after all that it calls."""
    for op in block.ops:
        for inner in op.blocks if op.primitive in _IN_SAME_REGION else ():
            yield from _ops_in(inner)
        yield op


def _is_open(op: Op) -> bool:
    return (op.primitive is call and not calls_in_halves(op)) or (op.primitive is loop and not is_counted(op))
