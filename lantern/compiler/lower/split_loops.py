"""Shares the iterations of large element loops among threads. No sum is split, so no result depends on the threads."""

from __future__ import annotations

from lantern.compiler.analysis.dependence import Dependences, Loop
from lantern.compiler.ir.builder import Builder, append, located, region
from lantern.compiler.ir.nodes import (
    TRUE,
    Block,
    Effect,
    Op,
    Program,
    Value,
    blocks_of,
    constant,
    defined_in,
    literal,
    substitute,
    walk,
)
from lantern.compiler.ir.types import INT, Tensor
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import if_, is_element_loop, is_in_lanes, loop
from lantern.compiler.ops.element_loops import split
from lantern.compiler.ops.memory import read, write
from lantern.compiler.ops.regions import parallel
from lantern.compiler.ops.tables import get, put

LEAST_WORK = 500_000  # in additions. With less, moving the data between the cores' caches costs more than is saved


def split_loops(program: Program) -> None:
    _split_in(program.body, Dependences(program))


def _split_in(block: Block, dependences: Dependences) -> None:
    ops, block.ops = block.ops, []
    with Builder(block):
        for op in ops:
            if is_element_loop(op):
                with located(op.location):
                    _split_or_keep(op, dependences)
                continue
            for inner in op.blocks if op.primitive is not parallel else ():
                _split_in(inner, dependences)
            append(op)


def _split_or_keep(op: Op, dependences: Dependences) -> None:
    (body,), count = op.blocks, op.operands[0]
    inside = {value for block in blocks_of(body) for value in defined_in(block)}
    work = ew.multiply(count, _work(body, inside))
    is_small = literal(work) is not None and literal(work) < LEAST_WORK
    if (
        is_small
        or len(body.params) > 1
        or not _needs_no_runtime(body)
        or not _has_independent_iterations(Loop(op), dependences)
    ):
        append(op)
        return
    first, length, step = (Value(Tensor(INT), name) for name in ("first", "length", "i"))
    with region([first, length]) as part:
        with region([step]) as shifted:
            substitute(body, {body.params[0]: ew.add(first, step)})
            shifted.block.ops += body.ops
            shifted.block.outputs = body.outputs
        loop(length, TRUE, [], shifted.block, loop.attrs(op))
    append(Op(split, [count, ew.greater_equal(work, LEAST_WORK)], blocks=[part.block]))


def _needs_no_runtime(body: Block) -> bool:
    """The context of a part cannot allocate or fail."""
    return all(
        op.primitive.effect is Effect.NONE or op.primitive in (read, write, get, put, if_) or is_element_loop(op)
        for op in walk(body)
    )


def _work(body: Block, inside: set[Value]) -> Value:
    work = constant(sum(op.primitive.cost if isinstance(op.primitive, ew.Elementwise) else 1 for op in body.ops))
    for op in body.ops:
        if op.primitive is loop and op.operands[0] not in inside:
            work = ew.add(work, ew.multiply(op.operands[0], _work(op.blocks[0], inside)))
    return work


def _has_independent_iterations(loop: Loop, dependences: Dependences) -> bool:
    return is_in_lanes(loop.op) or not any(dependences.carried(loop, dependences.accesses_in(loop)))
