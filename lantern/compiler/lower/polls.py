"""Chooses where loops look for Ctrl-C.

A loop around much work looks at each iteration. A long loop around little is cut into strips, and looks between them,
so that it stays in vector lanes. A cheap innermost loop needs neither: it is as quick as the memory that it reads.
"""

from __future__ import annotations

from lantern.compiler.analysis.dependence import Loop
from lantern.compiler.ir.builder import Builder, append, located, region
from lantern.compiler.ir.nodes import TRUE, Block, Op, Program, fresh_like, literal, substitute, walk
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import LoopAttrs, LoopKind, call, is_chunk, is_element_loop, is_innermost, loop
from lantern.compiler.ops.memory import index_of, read, write
from lantern.compiler.ops.products import gemm, matvec
from lantern.compiler.ops.regions import parallel
from lantern.compiler.ops.tables import get, put
from lantern.compiler.ops.tuned import run_kernel

# In additions.
UNNOTICED_WORK = 1 << 22
WORTH_A_POLL = 1 << 10
CHEAP_ITERATION = 32
STRIP_BITS = 14  # a strip has two to this power of iterations
BRIEF_LOOP = 1000  # iterations; a loop known to be no longer need not look for Ctrl-C


def must_poll(op: Op) -> bool:
    """Whether a loop has to look for Ctrl-C at each iteration."""
    if is_element_loop(op):
        return loop.attrs(op).polls
    count = literal(op.operands[0])
    is_short = loop.attrs(op).is_brief or is_chunk(op) or (count is not None and count <= BRIEF_LOOP)
    return not is_short or any(inner.primitive in (loop, call, parallel, gemm, matvec) for inner in walk(op.blocks[0]))


def place_polls(program: Program) -> None:
    _place_in(program.body)


def _place_in(block: Block) -> None:
    ops, block.ops = block.ops, []
    with Builder(block):
        for op in ops:
            if is_element_loop(op):
                if work_of(op) > UNNOTICED_WORK:
                    _make_attentive(op)
            elif is_innermost(op) and _walks_memory(op) and _is_cheap(op.blocks[0]):
                op.attrs = loop.attrs(op)._replace(is_brief=True)
            else:
                for inner in op.blocks:
                    _place_in(inner)
            append(op)


def _make_attentive(op: Op) -> None:
    (body,) = op.blocks
    each = _work_in(body)
    if each >= WORTH_A_POLL:
        op.attrs = loop.attrs(op)._replace(polls=True)
        _place_in(body)
    elif not _is_cheap(body):
        with located(op.location):
            _cut_into_strips(op)


def _is_cheap(body: Block) -> bool:
    return _work_in(body) <= CHEAP_ITERATION and not any(map(_is_library_call, walk(body)))


def _walks_memory(op: Op) -> bool:
    """Whether each iteration touches another element, so that there are no more of them than fit in memory."""
    (body,) = op.blocks
    varying, moving = Loop(op).varying, {body.params[0]}
    for inner in body.ops:
        sources = [x for x in inner.operands if x in varying]
        if inner.primitive in (ew.add, ew.subtract) and len(sources) == 1 and sources[0] in moving:
            moving.add(inner.result)
        elif inner.primitive in (get, put) and inner.operands[1] in moving:
            return True
        elif inner.primitive in (read, write) and not moving.isdisjoint(index_of(inner)):
            if inner.operands[0].layout.contiguous:
                return True
    return False


def _is_library_call(op: Op) -> bool:
    return isinstance(op.primitive, ew.Elementwise) and op.primitive.cost >= ew.COSTLY


def work_of(op: Op) -> float:
    if op.primitive in (gemm, matvec, run_kernel):
        return float("inf")
    if op.primitive is loop:
        count = literal(op.operands[0])
        return float("inf") if count is None else max(count, 1) * _work_in(op.blocks[0])
    return op.primitive.cost if isinstance(op.primitive, ew.Elementwise) else 1 + sum(map(_work_in, op.blocks))


def _work_in(block: Block) -> float:
    return 1 + sum(map(work_of, block.ops))


def _cut_into_strips(op: Op) -> None:
    """The operation becomes the loop over the strips. Nothing uses the count of an element loop."""
    (body,), count, length = op.blocks, op.operands[0], 1 << STRIP_BITS
    index, step = body.params[0], *fresh_like(body.params[:1])
    with region(fresh_like(body.params)) as outer:
        strip, *carried = outer.block.params
        first = ew.multiply(strip, length)
        with region([step, *body.params[1:]]) as inner:
            substitute(body, {index: ew.add(first, step)})
            inner.block.ops += body.ops
            inner.block.outputs = body.outputs
        _, *results = loop(ew.minimum(ew.subtract(count, first), length), TRUE, carried, inner.block, loop.attrs(op))
        outer.block.outputs = [TRUE, *results]
    op.operands[0] = ew.right_shift(ew.add(count, length - 1), STRIP_BITS)
    op.blocks, op.attrs = [outer.block], LoopAttrs(LoopKind.OVER_ELEMENTS, polls=True)
