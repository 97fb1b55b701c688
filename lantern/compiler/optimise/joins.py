"""Changes the form in which values pass through branches, loops and calls."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from lantern.compiler.analysis.flows import Flows
from lantern.compiler.ir.builder import Builder, append, located
from lantern.compiler.ir.nodes import Block, Constant, Op, Value, replaced, undefined
from lantern.compiler.ir.types import Function, Type
from lantern.compiler.ops.control import call, define, if_, loop, signature
from lantern.compiler.ops.regions import checkpoint

# Where a value arrives: a result, a parameter or a signature's entry, with the type that it has there.
Target = tuple[Hashable, Type]


class JoinRewriter:
    """A subclass says which values to take apart before a join, and how to put them together after it."""

    def __init__(self, flows: Flows) -> None:
        self.flows = flows
        self.joined: dict[Value, Value] = {}

    def parts(self, target: Hashable, type: Type) -> list[Type] | None:
        """The types that stand for this one, or None to leave it."""
        raise NotImplementedError

    def split(self, source: Value, type: Type) -> list[Value]:
        raise NotImplementedError

    def join(self, parts: list[Value], type: Type) -> Value:
        raise NotImplementedError

    def rewrite(self, block: Block, targets: Sequence[Target] = (), params: Sequence[Target] = ()) -> None:
        with Builder(Block()) as builder:
            if params:
                block.params = self._receive(block.params, params)
            for op in block.ops:
                with located(op.location):
                    self._rewrite_op(op)
            block.outputs = replaced(block.outputs, self.joined)
            if targets:
                block.outputs = self._send(block.outputs, targets)
        block.ops = builder.block.ops

    def _rewrite_op(self, op: Op) -> None:
        op.operands = replaced(op.operands, self.joined)
        results: Sequence[Target] = [(result, result.type) for result in op.results]
        if op.primitive in (if_, checkpoint):
            for block in op.blocks:
                self.rewrite(block, results)
        elif op.primitive is loop:
            op.operands[1:] = self._send(op.operands[1:], results)
            self.rewrite(op.blocks[0], results, results)
        elif op.primitive is call:
            op.operands[1:] = self._send(op.operands[1:], self._entries(op.operands[0], False, op.operands[1:]))
            results = self._entries(op.operands[0], True, op.results)
        elif op.primitive is define:
            (body,), declared = op.blocks, signature(op.result)
            leaving = list(zip(self.flows.entries(op.result, True, len(body.outputs)), declared.results, strict=True))
            entering = self._entries(op.result, False, body.params)
            for value in op.result, *body.params:
                value.type = self._function_type(value, value.type)
            self.rewrite(body, leaving, entering)
        else:
            for block in op.blocks:
                self.rewrite(block)
        append(op)
        if op.primitive in (if_, checkpoint, loop, call):
            op.results = self._receive(op.results, results)

    def _entries(self, function: Value, is_result: bool, values: Sequence[Value]) -> list[Target]:
        entries = self.flows.entries(function, is_result, len(values))
        return [(entry, value.type) for entry, value in zip(entries, values, strict=True)]

    def _send(self, sources: Sequence[Value], targets: Sequence[Target]) -> list[Value]:
        sent: list[Value] = []
        for source, (target, type) in zip(sources, targets, strict=True):
            if (parts := self.parts(target, type)) is None:
                sent.append(source)
            else:
                is_unused = isinstance(source, Constant) and source.literal is None
                sent += map(undefined, parts) if is_unused else self.split(source, type)
        return sent

    def _receive(self, values: Sequence[Value], targets: Sequence[Target]) -> list[Value]:
        received: list[Value] = []
        for value, (target, type) in zip(values, targets, strict=True):
            if (parts := self.parts(target, type)) is None:
                received.append(value)
            else:
                arrived = [Value(part, value.name, value.op) for part in parts]
                received += arrived
                self.joined[value] = self.join(arrived, type)
        return received

    def _function_type(self, function: Hashable, type: Type) -> Type:
        if not isinstance(type, Function):
            return type

        def changed(types: tuple[Type, ...], is_result: bool) -> tuple[Type, ...]:
            pairs = zip(self.flows.entries(function, is_result, len(types)), types, strict=True)
            return tuple(part for entry, t in pairs for part in self.parts(entry, t) or [self._function_type(entry, t)])

        return Function(changed(type.params, False), changed(type.results, True))
