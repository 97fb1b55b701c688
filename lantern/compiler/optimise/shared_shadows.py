"""Takes back the regions that share more than they show.

A shadow that is found through a buffer's header crosses a region's edge unseen, along with its buffer. Threads would
race on it, and a replay could neither rewind it nor pass its adjoint on. So such a parallel loop runs in order, and
such a checkpoint saves its values like any other code.
"""

from __future__ import annotations

from lantern.compiler.analysis.aliases import Aliases
from lantern.compiler.ir.nodes import TRUE, Program, free_values, walk
from lantern.compiler.ir.types import INT, Tensor
from lantern.compiler.ops.control import PLAIN_LOOP, loop
from lantern.compiler.ops.regions import checkpoint, dissolve, parallel
from lantern.compiler.ops.shadows import shadow


def open_regions_that_share_shadows(program: Program) -> None:
    regions = [op for op in walk(program.body) if op.primitive in (parallel, checkpoint)]
    if not regions:
        return
    aliases = Aliases(program)
    for op in regions:
        (body,) = op.blocks
        outside, lookups = free_values(body), [inner for inner in walk(body) if inner.primitive is shadow]
        if op.primitive is checkpoint:  # a differentiation inside it is replayed whole
            lookups = [inner for inner in lookups if inner.operands[1] in outside]
        shadowed = aliases.behind(inner.operands[0] for inner in lookups)
        in_order = op.primitive is parallel and parallel.attrs(op).in_order
        if not in_order and shadowed.isdisjoint(aliases.behind(outside + body.outputs)):
            continue
        if op.primitive is checkpoint:
            dissolve(op, body)
        else:
            op.primitive, op.operands, op.attrs, body.outputs = loop, [*op.operands, TRUE], PLAIN_LOOP, [TRUE]
            op.add_result(Tensor(INT))
