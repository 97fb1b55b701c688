"""Once all differentiation is done, the operations that only steer it mean nothing."""

from __future__ import annotations

from lantern.compiler.ir.nodes import Block, Program, walk
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.regions import checkpoint, custom_adjoint, dissolve, no_derivative, values_of


def dissolve_hints(program: Program) -> None:
    for op in list(walk(program.body)):
        if op.primitive in (checkpoint, custom_adjoint):
            dissolve(op, op.blocks[0] if op.primitive is checkpoint else Block(outputs=values_of(op)))
        elif op.primitive is no_derivative:
            op.primitive, op.operands, op.attrs = ew.stop_gradient, op.operands[:1], None
        elif op.primitive is ew.straight_through and op.operands[0].rank == op.result.rank:
            op.primitive, op.operands = ew.stop_gradient, op.operands[:1]  # so that the carrier is not computed
