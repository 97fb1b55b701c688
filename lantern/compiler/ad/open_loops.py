"""Rewrites loops that cannot know what they will save as recursive functions, whose frames then hold it.

A loop of unknown length becomes a function that runs a chunk of iterations and calls itself for the rest. Chunks
grow, so a short loop stays cheap and a long one pays for one frame in 256 iterations. A loop that holds a call
needs a frame for each iteration. Where the function is in halves, a record stands for each frame.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lantern.compiler.ad.halves import calls_in_halves, is_scalar_code
from lantern.compiler.ad.replays import blocks_to_reverse
from lantern.compiler.ir.builder import Builder, append, current, located, region
from lantern.compiler.ir.nodes import ZERO, Block, Op, Value, constant, fresh_like, substitute, types_of
from lantern.compiler.ir.types import BOOL, INT, Tensor
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import (
    FunctionAttrs,
    LoopAttrs,
    LoopKind,
    call,
    define,
    if_,
    is_counted,
    is_eager,
    loop,
)

FIRST_CHUNK, LARGEST_CHUNK = 4, 256


def rewrite_open_loops(
    block: Block, has_backward_step: Callable[[Op], bool], has_tape: bool, is_frequent: bool = False
) -> bool:
    """Returns whether the block now holds a call that needs a continuation. An eager loop saves nothing, and stays."""
    ops, block.ops, unbounded = block.ops, [], False
    with Builder(block):
        for op in ops:
            if not has_backward_step(op):
                append(op)
                continue
            is_open = op.primitive is loop and not is_counted(op) and not is_eager(op)
            in_halves = is_open and has_tape and is_frequent and is_scalar_code(op.blocks[0], has_backward_step)
            repeats = _repeats_its_body(op) or (is_frequent and op.primitive is if_)
            holds_call = any(
                [rewrite_open_loops(inner, has_backward_step, has_tape, repeats) for inner in blocks_to_reverse(op)]
            )
            with located(op.location):
                if op.primitive is loop and holds_call and not is_eager(op):
                    _frame_each_iteration(op)
                elif is_open:
                    _frame_each_chunk(op, in_halves)
                else:
                    append(op)
            unbounded |= (op.primitive is call and not calls_in_halves(op)) or (holds_call and op.primitive is if_)
    return unbounded


def _repeats_its_body(op: Op) -> bool:
    return op.primitive is loop or (op.primitive is define and define.attrs(op).in_halves)


def holds_call(op: Op, has_backward_step: Callable[[Op], bool]) -> bool:
    if op.primitive is call:
        return has_backward_step(op) and not calls_in_halves(op)
    blocks = op.blocks if op.primitive in (if_, loop) and not is_eager(op) else []
    return any(holds_call(inner, has_backward_step) for block in blocks for inner in block.ops)


def _frame_each_iteration(op: Op) -> None:
    (body,), (limit, *initial) = op.blocks, op.operands
    (index, *carried), go = body.params, Value(Tensor(BOOL), "go")
    function = define.declare("iterate", Block([index, go, *carried]), types_of(op.results))
    with Builder(function.blocks[0]):
        proceed = ew.bitwise_and(go, ew.less(index, limit))
        with region() as again:
            again.block.ops += body.ops
            again.block.outputs = call(function.result, ew.add(index, 1), *body.outputs)
        current().block.outputs = if_(proceed, again.block, Block([], [], [index, *carried]), types_of(op.results))
    _call_in_place_of(op, function, [ZERO, *initial])


def _frame_each_chunk(op: Op, in_halves: bool) -> None:
    (body,), (limit, *initial) = op.blocks, op.operands
    done, size, go = Value(Tensor(INT), "done"), Value(Tensor(INT), "chunk"), Value(Tensor(BOOL), "go")
    index, *carried = body.params
    entering = fresh_like(carried)
    attrs = FunctionAttrs(in_halves=in_halves)
    function = define.declare("iterate", Block([done, size, go, *entering]), types_of(op.results), attrs)
    with Builder(function.blocks[0]):
        with region([Value(Tensor(INT), "i"), Value(Tensor(BOOL), "go"), *carried]) as chunk:
            substitute(body, {index: ew.add(done, chunk.block.params[0])})
            chunk.block.ops += body.ops
            chunk.block.outputs = [body.outputs[0], *body.outputs]
        rows = ew.maximum(ew.minimum(size, ew.subtract(limit, done)), 0)
        count, go, *leaving = loop(rows, go, [go, *entering], chunk.block, LoopAttrs(LoopKind.CHUNK))
        done = ew.add(done, count)
        proceed = ew.bitwise_and(go, ew.less(done, limit))
        with region() as again:
            again.block.outputs = call(
                function.result, done, ew.minimum(ew.multiply(size, 4), LARGEST_CHUNK), go, *leaving
            )
        current().block.outputs = if_(proceed, again.block, Block([], [], [done, *leaving]), types_of(op.results))
    _call_in_place_of(op, function, [ZERO, constant(FIRST_CHUNK), *initial])


def _call_in_place_of(op: Op, function: Op, arguments: Sequence[Value]) -> None:
    append(function)
    op.primitive, op.operands, op.blocks, op.attrs = call, [function.result, *arguments], [], None
    append(op)
