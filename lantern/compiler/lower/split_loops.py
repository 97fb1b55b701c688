"""Shares the iterations of large element loops among threads. No sum is split, so no result depends on the threads."""

from __future__ import annotations

from lantern.compiler.analysis.dependence import Dependences, Loop
from lantern.compiler.ir.builder import Builder, append, located, region
from lantern.compiler.ir.nodes import TRUE, Block, Effect, Op, Program, Value, copy_block, substitute, walk
from lantern.compiler.ir.types import INT, Tensor
from lantern.compiler.lower.work import LEAST_FOR_THREADS, estimate_work
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import define, if_, is_element_loop, is_in_lanes, loop
from lantern.compiler.ops.element_loops import split
from lantern.compiler.ops.memory import read, write
from lantern.compiler.ops.regions import is_prange
from lantern.compiler.ops.tables import get, put

# A loop that runs this many loops deep, or in a function, is likely to be short, and a call would be most of its time.
# So the first few such loops also keep a copy in place.
DEEP, MOST_COPIES = 2, 24


def split_loops(program: Program) -> None:
    _Splitter(program).split_in(program.body, 0)


class _Splitter:
    def __init__(self, program: Program) -> None:
        self.dependences, self.copies = Dependences(program), 0

    def split_in(self, block: Block, depth: int) -> None:
        ops, block.ops = block.ops, []
        with Builder(block):
            for op in ops:
                if is_element_loop(op):
                    with located(op.location):
                        self.split_or_keep(op, depth)
                    continue
                for inner in op.blocks if not is_prange(op) else ():
                    self.split_in(inner, depth + (DEEP if op.primitive is define else op.primitive is loop))
                append(op)

    def split_or_keep(self, op: Op, depth: int) -> None:
        (body,), integers = op.blocks, self.dependences.integers
        if len(body.params) > 1 or not _needs_no_runtime(body):
            append(op)
            return
        work = estimate_work(op)
        if integers.most(integers.form(work)) < LEAST_FOR_THREADS or not self.has_independent_iterations(op):
            append(op)
            return
        is_large = ew.greater_equal(work, LEAST_FOR_THREADS)
        if depth < DEEP or is_large is TRUE or self.copies == MOST_COPIES:
            _split(op, body, is_large)
            return
        self.copies += 1
        with region() as large:
            _split(op, copy_block(body), TRUE)
        if_(is_large, large.block, Block(ops=[op]))

    def has_independent_iterations(self, op: Op) -> bool:
        analysed = Loop(op)
        return is_in_lanes(op) or not any(self.dependences.carried(analysed, self.dependences.accesses_in(analysed)))


def _split(op: Op, body: Block, is_large: Value) -> None:
    first, length, step = (Value(Tensor(INT), name) for name in ("first", "length", "i"))
    with region([first, length]) as part:
        with region([step]) as shifted:
            substitute(body, {body.params[0]: ew.add(first, step)})
            shifted.block.ops += body.ops
            shifted.block.outputs = body.outputs
        loop(length, TRUE, [], shifted.block, loop.attrs(op))
    append(Op(split, [op.operands[0], is_large], blocks=[part.block]))


def _needs_no_runtime(body: Block) -> bool:
    """The context of a part cannot allocate or fail."""
    return all(
        op.primitive.effect is Effect.NONE or op.primitive in (read, write, get, put, if_) or is_element_loop(op)
        for op in walk(body)
    )
