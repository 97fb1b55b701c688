"""What a derivative needs at its edges.

Differentiation sees one worker's program, and so treats each worker's copy of a whole value as a variable of its own.
The adjoint of a copy is then *partial*: the true one is the sum over the workers. That is right everywhere inside, with
`all_reduce` as its own adjoint. So only the objective must be counted once, and the gradients summed at the end.
Tangents need nothing, since they are whole where their values are.
"""

from __future__ import annotations

import functools
from dataclasses import replace

from lantern.compiler.distribute.emitter import Emitter
from lantern.compiler.distribute.joins import Joins
from lantern.compiler.ir.builder import current, region
from lantern.compiler.ir.nodes import Op, Value, defined_in
from lantern.compiler.ir.types import Array
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.exchanges import all_reduce
from lantern.compiler.ops.memory import new, read
from lantern.compiler.ops.regions import custom_adjoint, level_of
from lantern.compiler.ops.rules import emit_like
from lantern.errors import CompileError

_LINEAR = (ew.add, ew.subtract, ew.negative, ew.cast)


def emit_gradient(e: Emitter, op: Op, joins: Joins) -> None:
    (body,), operands = op.blocks, e.passed(op.operands, joins.operands)
    is_shared = e.mover.workers.count > 1 and e.known.involves_splits(op)
    if is_shared and level_of(op).tables:
        problem = "a gradient over split rows cannot be taken with respect to a run-time list or a recursive record"
        raise CompileError(problem, "keep the parameters in arrays, tuples and dicts", [op.location])
    inner = replace(e, has_partial_adjoints=is_shared)
    with region(e.params_for(body)) as builder:
        e.values.update(zip(body.params, builder.block.params, strict=True))
        inner.visit_block(body)
        y, *leaving = inner.passed(body.outputs, joins.outputs[0])
        builder.block.outputs = [_share_of(y, e) if is_shared else y, *leaving]
    results = e.append_like(op, operands, [builder.block])
    for n, leaf in enumerate(body.params):
        if is_shared and not e.known.split_of(leaf):
            summed = e.mover.combined(read(results[n]), ew.add, "add up their gradients")
            results[n] = new(summed) if isinstance(leaf.type, Array) else summed
    e.receive(op.results, results)


def _share_of(objective: Value, e: Emitter) -> Value:
    """A term for each worker. One that is a worker's own sum spares the backward pass an exchange."""
    inside = set(defined_in(current().block))

    @functools.cache
    def share(y: Value) -> Value:
        op = y.op if y in inside and y.dtype.kind == "f" else None
        if op and op.primitive is all_reduce and all_reduce.attrs(op).combine is ew.add:
            return op.operands[0]
        if op and op.primitive in _LINEAR:
            return emit_like(op, *map(share, op.operands))
        if op and op.primitive in (ew.multiply, ew.divide) and op.operands[1] not in inside:
            return emit_like(op, share(op.operands[0]), op.operands[1])
        if op and op.primitive is ew.multiply and op.operands[0] not in inside:
            return emit_like(op, op.operands[0], share(op.operands[1]))
        return e.mover.first_term(y, ew.add)

    return share(objective)


def emit_custom_adjoint(e: Emitter, op: Op, joins: Joins) -> None:
    """A rule may exchange, and need not be linear, so every worker must give it the same adjoints."""
    (rule,), operands = op.blocks, e.passed(op.operands, joins.operands)
    is_symmetric = custom_adjoint.attrs(op).forward_refusal is None
    must_sum = e.has_partial_adjoints and not is_symmetric

    def complete(old: Value, adjoint: Value) -> Value:
        return (
            e.mover.combined(adjoint, ew.add, "sum an adjoint") if must_sum and not e.known.split_of(old) else adjoint
        )

    def partial(old: Value, adjoint: Value) -> Value:
        return e.mover.first_term(adjoint, ew.add) if must_sum and not e.known.split_of(old) else adjoint

    with region(e.params_for(rule)) as builder:
        e.receive(rule.params, list(map(complete, rule.params, builder.block.params)))
        e.visit_block(rule)
        builder.block.outputs = list(map(partial, op.operands, e.passed(rule.outputs, joins.outputs[0])))
    results = e.append_like(op, operands, [builder.block])
    if is_symmetric and e.known.involves_splits(op):
        # It is linear, and serves for tangents too. An average leaves those alone, and makes adjoints equal.
        averages = (ew.divide(e.mover.combined(x, ew.add, "sum an adjoint"), e.mover.workers.count) for x in results)
        results = list(map(ew.straight_through, results, averages))
    e.receive(op.results, results)
