"""Computes the square of a magnitude without its root, beside the magnitude itself.

This twin follows the magnitude wherever it goes: as a further value of a branch, loop or call, in a second array, or in
a further field of a table. The twin of an array is laid out like it, and gets the square of all that is stored in it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from lantern.compiler.analysis.aliases import Cells, Memory
from lantern.compiler.analysis.magnitudes import EXTREMES, JOINS, Magnitudes, reads_memory, stored_by
from lantern.compiler.ir.builder import Builder, located
from lantern.compiler.ir.nodes import Block, Constant, Op, Value, blocks_of, types_of, undefined
from lantern.compiler.ir.types import Array, Function
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import call, define, loop, signature
from lantern.compiler.ops.memory import alloc, new, read, write
from lantern.compiler.ops.reductions import reduce, total
from lantern.compiler.ops.rules import emit_like
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.tables import get, put
from lantern.compiler.ops.views import root_of, with_root


class TwinSquares:
    """Nothing is put in a block before `finish`, so the program can be searched meanwhile."""

    def __init__(self, magnitudes: Magnitudes) -> None:
        self.magnitudes = magnitudes
        ops = magnitudes.aliases.flows.ops
        self.owners = {param: op for op in ops if op.primitive in JOINS for param in _params(op)}
        self.calls: dict[Value, list[Op]] = defaultdict(list)
        for op in ops:
            if op.primitive is call:
                self.calls[op.operands[0]].append(op)
        self.twins: dict[Value, Value] = {}
        self.fields: dict[Memory, int] = {}
        self.mirrored: set[Memory] = set()
        self.pending: list[Callable[[], None]] = []  # what may lead round a cycle waits here
        self.preceding: dict[Op, list[Op]] = defaultdict(list)
        self.following: dict[Op, list[Op]] = defaultdict(list)
        self.closing: dict[Block, list[Op]] = defaultdict(list)

    def square(self, x: Value) -> Value:
        """Of an array, it is the array of the squares."""
        if isinstance(x, Constant) and x.literal is None:
            return x
        if isinstance(x.type, Array):
            return with_root(x, self._twin(root_of(x)))
        return self._twin(x) if x in self.magnitudes else ew.multiply(x, x)

    def finish(self, body: Block) -> None:
        while self.pending:
            self.pending.pop()()
        for block in list(blocks_of(body)):
            around = ((*self.preceding.get(op, ()), op, *self.following.get(op, ())) for op in block.ops)
            block.ops = [each for ops in around for each in ops] + self.closing.get(block, [])

    @contextmanager
    def emitting(self, ops: list[Op], like: Op) -> Iterator[None]:
        with Builder(Block()) as builder, located(like.location):
            yield
        ops += builder.block.ops

    def _twin(self, x: Value) -> Value:
        if x in self.twins or isinstance(x, Constant):
            return self.twins.get(x, x)
        op = x.op or self.owners[x]
        if op.primitive is loop:
            self._carry(op, (op.results if x.op else _params(op)).index(x))
        elif op.primitive is define:
            self._pass(op, _params(op).index(x))
        elif op.primitive is call:
            self._return(op.operands[0], op.results.index(x))
        elif op.blocks:
            self._yield(op.blocks, [op], op.results.index(x))
        else:
            with self.emitting(self.following[op], op):
                self.twins[x] = (
                    self._of_memory(op) if op.primitive in (alloc, new) or reads_memory(op) else self._of(op)
                )
        return self.twins[x]

    def _of(self, op: Op) -> Value:
        x, (first, *rest) = op.result, op.operands
        if op.primitive is ew.sqrt:
            return first
        if op.primitive is ew.power:
            return ew.power(first, ew.multiply(rest[0], 2))
        if op.primitive in (ew.absolute, ew.negative):
            return self.square(first)
        if op.primitive in (ew.hypot, ew.multiply, ew.divide):
            return (ew.add if op.primitive is ew.hypot else op.primitive)(*map(self.square, op.operands))
        if op.primitive is ew.select:
            return ew.select(first, *map(self.square, rest))
        if op.primitive in EXTREMES:
            winner = ew.select(ew.equal(x, first), *map(self.square, op.operands))
            return ew.select(ew.equal(*op.operands), ew.multiply(x, x), winner)
        if op.primitive is reduce:  # only at zero is a twin better than the product; there, ties share
            is_zero, axes = ew.equal(first, 0), reduce.attrs(op).axes
            ties = ew.maximum(total(ew.cast(is_zero, dtype=x.dtype), axes), 1)
            mean = ew.divide(total(ew.select(is_zero, self.square(first), 0), axes), ties)
            return ew.select(ew.equal(x, 0), mean, ew.multiply(x, x))
        return emit_like(op, self.square(first), *rest)

    def _of_memory(self, op: Op) -> Value:
        """A twin is read at the same moment as the original, since the memory may be written later."""
        if op.primitive is get:
            self._mirror(cells := self.magnitudes.memory_of(op))
            return get(*op.operands, field=self.fields[cells])
        if op.primitive is read:
            return read(self.square(op.operands[0]), *op.operands[1:])
        self._mirror(self.magnitudes.aliases.of(op.result))
        return alloc(*shape_of(op.result), dtype=op.result.dtype, zeroed=True)

    def _mirror(self, memory: Memory) -> None:
        if memory not in self.mirrored:
            self.mirrored.add(memory)
            self.pending += [partial(self._store, op) for op in self.magnitudes.stores[memory]]
            if isinstance(memory, Cells):
                name, type = memory.table.fields[memory.field]
                self.fields[memory] = len(memory.table.fields)
                memory.table.fields.append((f"{name}_squared", type))

    def _store(self, op: Op) -> None:
        with self.emitting(self.following[op], op):
            square = self.square(stored_by(op))
            if op.primitive is put:
                put(*op.operands[:2], square, field=self.fields[self.magnitudes.memory_of(op)])
            else:
                write(self.square(op.result if op.primitive is new else op.operands[0]), square, *op.operands[2:])

    def _carry(self, op: Op, position: int) -> None:
        self._add_param(op, position)
        self._add_operand(op, position + 1)
        self._yield(op.blocks, [op], position)

    def _pass(self, function: Op, position: int) -> None:
        self._add_param(function, position)
        for op in self.calls[function.result]:
            self._add_operand(op, position + 1)
        function.result.type = Function(types_of(_params(function)), signature(function.result).results)

    def _return(self, function: Value, position: int) -> None:
        assert function.op is not None, "only differentiation passes functions on"
        self._yield(function.op.blocks, self.calls[function], position)
        old = signature(function)
        function.type = Function(old.params, (*old.results, old.results[position]))

    def _add_param(self, op: Op, position: int) -> None:
        param = _params(op)[position]
        self.twins[param] = Value(param.type, f"{param.name}_squared")
        _params(op).append(self.twins[param])

    def _add_operand(self, op: Op, position: int) -> None:
        self._append_square(op.operands, position, self.preceding[op], op)

    def _yield(self, blocks: list[Block], receivers: list[Op], position: int) -> None:
        for op in receivers:
            self.twins[op.results[position]] = op.add_result(op.results[position].type)
        for block in blocks:
            self._append_square(block.outputs, position, self.closing[block], receivers[0])

    def _append_square(self, values: list[Value], position: int, ops: list[Op], like: Op) -> None:
        def fill(end: int) -> None:
            with self.emitting(ops, like):
                values[end] = self.square(values[position])

        self.pending.append(partial(fill, len(values)))
        values.append(undefined(values[position].type))


def _params(op: Op) -> list[Value]:
    return op.blocks[0].params if op.blocks else []
