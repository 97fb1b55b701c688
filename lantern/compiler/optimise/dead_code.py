"""Removes what cannot affect the outcome: operations, writes that nothing reads, and values passed through joins."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import compress
from typing import TypeVar

from lantern.compiler.analysis.aliases import Aliases, Memory
from lantern.compiler.analysis.flows import Node
from lantern.compiler.ir.nodes import Effect, Op, Program, Value, blocks_of
from lantern.compiler.ir.types import Array, Function, Type
from lantern.compiler.ops.control import FOREVER, call, define, if_, loop
from lantern.compiler.ops.regions import checkpoint, custom_adjoint, gradient, level_of, tangent
from lantern.compiler.ops.shadows import shadow
from lantern.compiler.ops.tables import put

T = TypeVar("T")


def remove_dead_code(program: Program) -> None:
    liveness = _Liveness(program)
    for block in list(blocks_of(program.body)):
        block.ops = [op for op in block.ops if op in liveness.live]
        for op in block.ops:
            if op.blocks or op.primitive is call:
                liveness.prune(op)


class _Liveness:
    def __init__(self, program: Program) -> None:
        self.aliases = Aliases(program)
        self.flows = self.aliases.flows
        self.live: set[Op | Node] = set()
        self.sources: dict[Node, list[Node]] = defaultdict(list)
        self.writers: dict[Memory, list[Op]] = defaultdict(list)
        self.parent = {inner: op for op in self.flows.joins for block in op.blocks for inner in block.ops}
        for op in self.flows.joins:
            for source, target in self.flows.edges(op):
                self.sources[target].append(source)
        for op in self.flows.ops:
            if op.primitive.effect is Effect.WRITES:
                self.writers[self.aliases.touched_by(op)].append(op)
        self.pending: list[Op | Node] = [*program.body.outputs, *filter(_must_run, self.flows.ops)]
        self.observe(program.body.params + program.body.outputs)
        # The gradient of an argument's tables is read from their shadows after the program has ended.
        self.observe([op.result for op in self.flows.ops if op.primitive is shadow and shadow.attrs(op).level.tables])
        while self.pending:
            if (item := self.pending.pop()) not in self.live:
                self.live.add(item)
                self.visit(item)

    def observe(self, values: Sequence[Value]) -> None:
        for memory in self.aliases.behind(values):
            self.pending += self.writers.pop(memory, [])

    def visit(self, item: Op | Node) -> None:
        if not isinstance(item, Op):
            self.pending += self.sources.get(item, ())
            if isinstance(item, Value) and item.op is not None:
                self.pending.append(item.op)
            return
        op, effect = item, item.primitive.effect
        if op in self.parent:
            self.pending.append(self.parent[op])
        if op.primitive is loop:
            self.pending += [*op.operands[:2], op.blocks[0].outputs[0]]
        elif op.primitive in (gradient, tangent, custom_adjoint):
            self.pending += op.operands + op.blocks[0].outputs
        else:
            self.pending += op.operands[:1] if op.primitive is call else op.operands
        if effect is Effect.READS:
            self.pending += self.writers.pop(self.aliases.touched_by(op), [])
        elif effect is Effect.ORDERED:
            self.observe(op.operands)
        elif effect is Effect.WRITES and op.primitive is not put:
            self.observe([x for x in op.operands[1:] if isinstance(x.type, Array)])

    def prune(self, op: Op) -> None:
        if op.primitive in (if_, checkpoint):
            kept = [result in self.live for result in op.results]
            op.results = _keep(op.results, kept)
            for block in op.blocks:
                block.outputs = _keep(block.outputs, kept)
        elif op.primitive is loop:
            (body,) = op.blocks
            kept = [True, *(param in self.live for param in body.params[1:])]
            op.operands, op.results = _keep(op.operands, [True, *kept]), _keep(op.results, kept)
            body.params, body.outputs = _keep(body.params, kept), _keep(body.outputs, kept)
        elif op.primitive is call:
            function = op.operands[0]
            op.operands = _keep(op.operands, [True, *self.kept(function, False, op.operands[1:])])
            op.results = _keep(op.results, self.kept(function, True, op.results))
        elif op.primitive is define:
            (body,) = op.blocks
            body.params = _keep(body.params, self.kept(op.result, False, body.params))
            body.outputs = _keep(body.outputs, self.kept(op.result, True, body.outputs))
            for value in op.result, *body.params:
                value.type = self.pruned_type(value, value.type)

    def kept(self, function: Hashable, is_result: bool, items: Sequence[object]) -> list[bool]:
        return [entry in self.live for entry in self.flows.entries(function, is_result, len(items))]

    def pruned_type(self, node: Hashable, type: Type) -> Type:
        if not isinstance(type, Function):
            return type
        params = list(map(self.pruned_type, self.flows.entries(node, False, len(type.params)), type.params))
        results = _keep(type.results, self.kept(node, True, type.results))
        return Function(tuple(_keep(params, self.kept(node, False, params))), tuple(results))


def _must_run(op: Op) -> bool:
    """Calls and open loops may never return. A gradient leaves that of an argument's tables in their shadows."""
    if op.primitive is gradient:
        return bool(level_of(op).tables)
    endless = op.primitive is call or (op.primitive is loop and op.operands[0] is FOREVER)
    return endless or op.primitive.effect is Effect.ORDERED


def _keep(items: Sequence[T], kept: Sequence[bool]) -> list[T]:
    return list(compress(items, kept))
