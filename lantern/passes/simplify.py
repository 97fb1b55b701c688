"""Emits the program again, which folds constants and shares repeats, and sees through arrays that nothing writes."""

from __future__ import annotations

from lantern.analysis.aliases import Aliases
from lantern.ir.builder import Builder, Effect, append, current, located, named, resolved
from lantern.ir.nodes import FALSE, ZERO, Block, Constant, Op, Program, Value, literal, replaced
from lantern.ir.types import is_scalar
from lantern.ops.control import if_, loop
from lantern.ops.elementwise import assume, select
from lantern.ops.memory import new, read
from lantern.ops.regions import gradient, tangent
from lantern.ops.views import review, root_of


def simplify(program: Program) -> None:
    _Simplifier(program).rebuild(program.body, None)


class _Simplifier:
    def __init__(self, program: Program) -> None:
        self.aliases = Aliases(program)
        self.values: dict[Value, Value] = {}

    def rebuild(self, block: Block, parent: Builder | None, fact: tuple[Value, bool] | None = None) -> None:
        with Builder(Block(), parent) as builder:
            if fact:
                assume(*fact)
            block.outputs = self.inline(block)
        block.ops = builder.block.ops

    def inline(self, block: Block) -> list[Value]:
        for op in block.ops:
            with located(op.location):
                self.visit(op)
        return replaced(block.outputs, self.values)

    def visit(self, op: Op) -> None:
        stable = op.primitive.effect is Effect.READS and self.aliases.is_stable(op, self.aliases.written)
        op.operands = replaced(op.operands, self.values)
        if op.primitive is new:
            named(op.operands[0], op.result.name)
        if op.primitive is if_:
            self.visit_if(op)
        elif op.primitive is loop:
            self.visit_loop(op)
        elif op.primitive.effect is Effect.REGIONS:
            for block in op.blocks:
                # What a gradient reads may be active though the same read outside it is not.
                self.rebuild(block, None if op.primitive in (gradient, tangent) else current())
            append(op)
        elif (result := self.stable_read(op) if stable else op.primitive.emit(op.operands, op.attrs)) is not None:
            self.values[op.result] = named(result, op.result.name)

    def stable_read(self, op: Op) -> Value:
        source, *index = op.operands
        if made := root_of(source).made_by(new):
            return read(review(source, made.operands[0]), *index)
        key = (op.primitive, *op.operands, *op.attrs.items())
        result = current().recall(key) or op.primitive.emit(op.operands, op.attrs)
        current().remember(key, result)
        return result

    def visit_if(self, op: Op) -> None:
        (condition,) = op.operands
        if (known := literal(resolved(condition))) is not None:
            self.values.update(zip(op.results, self.inline(op.blocks[not known]), strict=True))
            return
        then, otherwise = op.blocks
        self.rebuild(then, current(), (condition, True))
        self.rebuild(otherwise, current(), (condition, False))
        inner = {result for block in op.blocks for made in block.ops for result in made.results}
        append(op)
        for result, first, second in zip(op.results, then.outputs, otherwise.outputs, strict=True):
            if first is second:
                self.values[result] = first
            elif is_scalar(result.type) and first not in inner and second not in inner:
                self.values[result] = named(select(condition, first, second), result.name)

    def visit_loop(self, op: Op) -> None:
        (body,), (limit, go, *initial) = op.blocks, op.operands
        if go is FALSE or (isinstance(limit, Constant) and limit.literal <= 0):
            self.values.update(zip(op.results, [ZERO, *initial], strict=True))
            return
        for param, start, output, result in zip(
            body.params[1:], initial, body.outputs[1:], op.results[1:], strict=True
        ):
            if output is param or self.values.get(output, output) is start:
                self.values[param] = self.values[result] = start
        self.rebuild(body, current())
        append(op)
