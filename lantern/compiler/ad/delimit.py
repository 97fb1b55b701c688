"""Turns the markers that staging leaves around a transformed call into an operation with a region.

Staging cannot build the region itself: the call may store what it computes anywhere, and only the finished program
shows which of those values are used afterwards.
"""

from __future__ import annotations

from lantern.compiler.ir.nodes import Block, Op, blocks_of, defined_in, substitute, uses_in
from lantern.compiler.ops.regions import DerivativeAttrs, begin, end


def delimit_regions(body: Block) -> None:
    for block in list(blocks_of(body)):
        for opening in reversed([op for op in block.ops if op.primitive is begin]):
            _delimit(block, opening)


def _delimit(block: Block, opening: Op) -> None:
    start = block.ops.index(opening)
    closing = next((op for op in block.ops[start:] if op.primitive is end), None)
    if closing is None:  # the call always raises
        del block.ops[start]
        substitute(block, dict(zip(opening.results, opening.operands[1:], strict=False)))
        return
    stop = block.ops.index(closing)
    body = Block(opening.results, block.ops[start + 1 : stop])
    after = Block([], block.ops[stop + 1 :], block.outputs)
    used_after = set(uses_in(after))
    leaving = [value for value in defined_in(body) if value in used_after]
    body.outputs = [*closing.operands, *leaving]
    primitive, attrs = begin.attrs(opening)
    if isinstance(attrs, DerivativeAttrs):
        attrs = attrs._replace(leaving=len(leaving))
    op = Op(primitive, opening.operands, attrs, [body], opening.location, closing.results)
    for param in body.params:
        param.op = None
    for result in op.results:
        result.op = op
    substitute(after, {value: op.add_result(value.type, value.name) for value in leaving})
    block.ops, block.outputs = [*block.ops[:start], op, *after.ops], after.outputs
