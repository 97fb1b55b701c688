"""What must lie alike around an operation with regions, or a call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lantern.compiler.analysis.flows import Flows, Node
from lantern.compiler.ir.nodes import Op, Value
from lantern.compiler.ops.control import call, define, if_, loop
from lantern.compiler.ops.regions import checkpoint, custom_adjoint, gradient, split_leaving, tangent


class Joins(NamedTuple):
    """Each operand and output goes to a node, and must lie as that does. One that goes to None must be whole."""

    operands: Sequence[Node | None]
    outputs: Sequence[Sequence[Node | None]]  # of each block
    twins: Sequence[tuple[Value, Node]] = ()  # the parameters and results that lie as some other node does


def joins_of(op: Op, flows: Flows) -> Joins:
    whole = [None] * len(op.operands)
    if op.primitive in (if_, checkpoint):
        return Joins(whole, [op.results] * len(op.blocks))
    if op.primitive is call:
        function = op.operands[0]
        entering = flows.entries(function, False, len(op.operands) - 1)
        return Joins([None, *entering], [], _paired(op.results, flows.entries(function, True, len(op.results))))
    params, outputs = op.blocks[0].params, op.blocks[0].outputs
    if op.primitive is loop:
        return Joins([None, None, *params[1:]], [[None, *params[1:]]], _paired(op.results[1:], params[1:]))
    if op.primitive is define:
        leaving = flows.entries(op.result, True, len(outputs))
        return Joins([], [leaving], _paired(params, flows.entries(op.result, False, len(params))))
    if op.primitive is gradient:
        gradients, leaving_results = split_leaving(op, op.results)
        return Joins([None, *params], [[None, *leaving_results]], _paired(gradients, params))
    if op.primitive is tangent:
        return Joins([None, *params, *params], [op.results])
    if op.primitive is custom_adjoint and custom_adjoint.attrs(op).forward_refusal:
        inputs = op.operands[: len(outputs)]
        return Joins([*inputs, *op.results], [inputs], _paired(params, op.results))
    return Joins(whole, [[None] * len(block.outputs) for block in op.blocks])


def _paired(values: Sequence[Value], nodes: Sequence[Node]) -> list[tuple[Value, Node]]:
    return list(zip(values, nodes, strict=True))
