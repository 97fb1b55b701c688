"""Passes arrays that nothing writes through joins as tensors, so that they fuse and their adjoints are values.

The adjoint of a tensor at a join costs as much as the tensor is large. So a class of arrays is promoted only if the
program pays that much anyway, by making the array anew on the way to each join.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from lantern.analysis.aliases import Aliases
from lantern.ir.builder import Builder, located
from lantern.ir.nodes import Block, Constant, Op, Program, Value, blocks_of, replaced, undefined
from lantern.ir.types import Array, Function, Tensor, Type, known_size
from lantern.ops.control import call, define, if_, loop
from lantern.ops.memory import new, read
from lantern.ops.regions import checkpoint
from lantern.ops.tables import get, put
from lantern.ops.views import root_of

TINY_ELEMENTS = 16


def promote_arrays(program: Program) -> None:
    _Promoter(program).rewrite(program.body)


class _Promoter:
    def __init__(self, program: Program) -> None:
        self.aliases = Aliases(program)
        self.flows = self.aliases.flows
        kept = set(map(self.aliases.of, _unfit(program)))
        self.kept = kept | self.aliases.written | self.aliases.identified
        self.arrays: dict[Value, Value] = {}

    def promotes(self, target: Hashable, type: Type) -> bool:
        return isinstance(type, Array) and self.aliases.of(target) not in self.kept

    def rewrite(self, block: Block, targets: list[Hashable] | None = None, receives: bool = False) -> None:
        with Builder(Block()) as builder:
            if receives:
                self.receive(block.params)
            for op in block.ops:
                with located(op.location):
                    self.rewrite_op(op, builder)
            block.outputs = replaced(block.outputs, self.arrays)
            if targets is not None:
                block.outputs = self.send(block.outputs, targets)
        block.ops = builder.block.ops

    def rewrite_op(self, op: Op, builder: Builder) -> None:
        op.operands = replaced(op.operands, self.arrays)
        if op.primitive in (if_, checkpoint):
            for block in op.blocks:
                self.rewrite(block, list(op.results))
        elif op.primitive is loop:
            op.operands[1:] = self.send(op.operands[1:], list(op.results))
            self.rewrite(op.blocks[0], list(op.results), receives=True)
        elif op.primitive is call:
            op.operands[1:] = self.send(
                op.operands[1:], [*self.flows.slots(op.operands[0], False, len(op.operands) - 1)]
            )
        elif op.primitive is define:
            (body,) = op.blocks
            for value in op.result, *body.params:
                value.type = self.function_type(value, value.type)
            self.rewrite(body, [*self.flows.slots(op.result, True, len(body.outputs))], receives=True)
        else:
            for block in op.blocks:
                self.rewrite(block)
        builder.block.ops.append(op)
        if op.primitive in (if_, checkpoint, loop, call):
            self.receive(op.results)

    def send(self, sources: list[Value], targets: list[Hashable]) -> list[Value]:
        def sent(source: Value, target: Hashable) -> Value:
            if not self.promotes(target, source.type):
                return source
            return undefined(_as_tensor(source.type)) if isinstance(source, Constant) else read(source)

        return list(map(sent, sources, targets))

    def receive(self, targets: list[Value]) -> None:
        for target in targets:
            if self.promotes(target, target.type):
                target.type = _as_tensor(target.type)
                self.arrays[target] = new(target)

    def function_type(self, function: Hashable, type: Type) -> Type:
        if not isinstance(type, Function):
            return type

        def promoted(types: tuple[Type, ...], is_result: bool) -> tuple[Type, ...]:
            pairs = zip(self.flows.slots(function, is_result, len(types)), types, strict=True)
            return tuple(_as_tensor(t) if self.promotes(slot, t) else self.function_type(slot, t) for slot, t in pairs)

        return Function(promoted(type.params, False), promoted(type.results, True))


def _as_tensor(type: Type) -> Tensor:
    assert isinstance(type, Array)
    return Tensor(type.dtype, type.shape, type.device)


def _unfit(program: Program) -> Iterator[Value]:
    """Arrays that reach a join without having been paid for, live in tables, or have a layout that would be lost."""
    for block in blocks_of(program.body):
        made = {
            result for op in block.ops if op.primitive in (new, if_, checkpoint, loop, call) for result in op.results
        }
        for op in block.ops:
            if op.primitive in (if_, checkpoint, loop, call, define):
                targets = op.results + [param for inner in op.blocks for param in inner.params]
                yield from (x for x in targets if isinstance(x.type, Array) and not x.type.contiguous)
            elif op.primitive in (get, put):
                yield from op.operands[2:] + op.results
        arguments = [x for op in block.ops if op.primitive is call for x in op.operands[1:]]
        for source in arguments + block.outputs:
            if isinstance(source.type, Array) and root_of(source) not in made:
                size = known_size(source.shape)
                if size is None or size > TINY_ELEMENTS:
                    yield source
