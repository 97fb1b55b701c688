"""Turns the markers that staging leaves around a differentiated call into a `gradient` with a region.

Staging cannot build the region itself: the call may store what it computes anywhere, and only the finished program
shows which of those values are used afterwards.
"""

from __future__ import annotations

from lantern.ir.nodes import Block, Op, Program, blocks_of, defined_in, substitute, uses_in
from lantern.ops.shadows import begin_gradient, end_gradient, gradient


def delimit_gradients(program: Program) -> None:
    for block in list(blocks_of(program.body)):
        for begin in reversed([op for op in block.ops if op.primitive is begin_gradient]):
            _delimit(block, begin)


def _delimit(block: Block, begin: Op) -> None:
    start = block.ops.index(begin)
    end = next((op for op in block.ops[start:] if op.primitive is end_gradient), None)
    if end is None:  # the call always raises
        del block.ops[start]
        substitute(block, dict(zip(begin.results, begin.operands[1:], strict=True)))
        return
    stop = block.ops.index(end)
    body = Block(begin.results, block.ops[start + 1 : stop])
    after = Block([], block.ops[stop + 1 :], block.outputs)
    used_after = set(uses_in(after))
    leaving = [value for value in defined_in(body) if value in used_after]
    body.outputs = [*end.operands, *leaving]
    op = Op(gradient, begin.operands, begin.attrs, [body], begin.location, end.results)
    for param in body.params:
        param.op = None
    for result in op.results:
        result.op = op
    substitute(after, {value: op.add_result(value.type, value.name) for value in leaving})
    block.ops, block.outputs = [*block.ops[:start], op, *after.ops], after.outputs
