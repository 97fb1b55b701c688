"""Turns tensors into loops over arrays.

A tensor stays a recipe for its elements until something needs them, so chains of operations fuse into the loop of
their consumer. It is computed on the spot instead if that would repeat work, or if memory that the recipe loads may
be written before its last use.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from lantern.compiler.analysis.aliases import Aliases, Memory
from lantern.compiler.analysis.buffers import lives_of_buffers
from lantern.compiler.analysis.lifetimes import last_uses
from lantern.compiler.ir.builder import Builder, append, current, located, named
from lantern.compiler.ir.nodes import (
    Block,
    Constant,
    Effect,
    Op,
    Program,
    Value,
    constant,
    inputs_of,
    replaced,
    undefined,
)
from lantern.compiler.ir.types import Array, Function, Tensor, Type, is_scalar, is_tensor
from lantern.compiler.ops.control import call, is_subroutine
from lantern.compiler.ops.element_loops import uniform
from lantern.compiler.ops.elementwise import Formula
from lantern.compiler.ops.memory import compute, elements_of, new, write
from lantern.compiler.ops.rules import Elements, Operation, emit_like
from lantern.compiler.ops.sizes import dim, shape_of
from lantern.compiler.ops.subroutines import definition_called_by
from lantern.compiler.ops.views import root_of, view
from lantern.errors import NOWHERE, Location

REPEATABLE_COST = 1  # computing this much again is no dearer than storing and loading it
MOST_VIEWS = 4  # a few are apart, like the gates of a cell; more overlap, like the arms of a stencil
LARGEST_FUSED_COST = 150


def lower_tensors(program: Program) -> None:
    _Lowerer(program).lower_block(program.body, None)


@dataclass
class _Cursor:
    """The operation being lowered, in the block as it was."""

    ops: list[Op]
    last_use: dict[Value, int]
    users: dict[Value, list[Op | None]]  # None stands for the block's outputs
    position: int


class _Lowerer:
    cursor: _Cursor

    def __init__(self, program: Program) -> None:
        self.aliases = Aliases(program)
        self.writes = {op: self.aliases.writes(op) for op in self.aliases.flows.ops}
        self.recipes: dict[Value, Elements] = {}
        self.values: dict[Value, Value] = {}
        self.originals: dict[Value, Value] = {}
        lives = [life for life in lives_of_buffers(program).values() if life.is_private]
        self.last_looks = {op for life in lives for op in life.final_reads}
        self.finished: set[Value] = set()  # buffers that have had their last write
        self.borrowed: set[Value] = set()  # arrays that may change once their subroutine has returned

    def lower_block(self, block: Block, parent: Builder | None, borrows: bool = False) -> None:
        users: dict[Value, list[Op | None]] = defaultdict(list)
        for op in block.ops:
            for value in inputs_of(op) if op.primitive is not dim else ():
                users[value] += [op] * (op not in users[value])
        for value in block.outputs:
            users[value].append(None)
        last_use = last_uses(block)
        with Builder(Block(), parent) as builder:
            self.receive(block.params)
            self.borrowed.update(block.params if borrows else ())
            for position, op in enumerate(block.ops):
                self.cursor = _Cursor(block.ops, last_use, users, position)
                with located(op.location):
                    self.lower_op(op)
            with located(block.ops[-1].location if block.ops else NOWHERE):
                block.outputs = list(map(self.passed, block.outputs))
        block.ops = builder.block.ops

    def lower_op(self, op: Op) -> None:
        if op.primitive.effect is Effect.REGIONS:
            is_lent = op.primitive is call and definition_called_by(op) is not None
            op.operands = list(map(self.lent if is_lent else self.passed, op.operands))
            for result in op.results:
                if isinstance(result.type, Function):
                    result.type = _lowered(result.type)
            for block in op.blocks:
                self.lower_block(block, current(), borrows=is_subroutine(op))
            append(op)
            self.receive(op.results)
            return
        has_tensors = any(is_tensor(x.type) for x in op.operands + op.results)
        op.operands = replaced(op.operands, self.values)
        if op in self.last_looks:
            self.finished.add(op.operands[0])
        if has_tensors or op.primitive is new or isinstance(op.primitive, Formula):
            assert isinstance(op.primitive, Operation)
            op.primitive.lower(op, self)
        elif (result := emit_like(op, *op.operands)) is not None:
            self.replace(op.result, named(result, op.result.name))

    def receive(self, values: list[Value]) -> None:
        """At a join, a tensor arrives as an array that nothing writes."""
        for position, value in enumerate(values):
            if is_tensor(value.type):
                values[position] = Value(_lowered(value.type), value.name, value.op)
                self.recipes[value] = elements_of(values[position])
            else:
                value.type = _lowered(value.type)

    def passed(self, value: Value) -> Value:
        if not is_tensor(value.type):
            return self.values.get(value, value)
        if isinstance(value, Constant):
            return undefined(_lowered(value.type))
        return self.unchanging_storage(value) or named(compute(self.elements(value)), value.name)

    def lent(self, value: Value) -> Value:
        """Memory that holds a tensor stays as it is until the tensor's last use is over, which is long enough."""
        array = self.elements(value).array if is_tensor(value.type) else None
        return array if array and array.layout.contiguous else self.passed(value)

    def unchanging_storage(self, tensor: Value) -> Value | None:
        array = self.elements(tensor).array
        if array is None or not array.layout.contiguous or root_of(array) in self.borrowed:
            return None
        return array if array in self.finished or self.memory(array) not in self.aliases.written else None

    def memory(self, array: Value) -> Memory:
        root = root_of(array)
        return self.aliases.of(self.originals.get(root, root))

    def elements(self, value: Value) -> Elements:
        if is_scalar(value.type):
            return uniform(value)
        return (
            uniform(constant(0, value.dtype), shape_of(value)) if isinstance(value, Constant) else self.recipes[value]
        )

    def stored(self, value: Value, contiguous: bool = False) -> Elements:
        elements = self.elements(value)
        if elements.array is None or (contiguous and not elements.array.layout.contiguous):
            return elements_of(named(compute(elements), value.name))
        return elements

    def define(self, result: Value, elements: Elements) -> None:
        if elements.into is not None:
            elements = replace(
                elements, into=partial(_at, self.cursor.ops[self.cursor.position].location, elements.into)
            )
        if is_scalar(result.type):
            self.replace(result, elements.at([]))
        elif self.is_worth_deferring(result, elements) and not self.may_change(result, elements):
            self.recipes[result] = elements
        else:
            self.recipes[result] = elements_of(named(compute(elements), result.name))

    def define_stored(self, result: Value, array: Value) -> None:
        self.define(result, elements_of(array))

    def is_worth_deferring(self, result: Value, elements: Elements) -> bool:
        users = self.cursor.users[result]
        if elements.into is not None:
            return len(users) == 1 and users[0] is not None and users[0].primitive in (write, new)
        if elements.cost == 0 or not users:
            return True
        if any(user is not None and user.blocks for user in users):
            return False
        if len(users) == 1:
            return elements.cost <= LARGEST_FUSED_COST
        if elements.cost > REPEATABLE_COST or sum(bool(user and user.primitive is view) for user in users) > MOST_VIEWS:
            return False
        return all(user and user.primitive.effect is Effect.NONE and not _stores_operands(user) for user in users)

    def may_change(self, result: Value, elements: Elements) -> bool:
        loaded = {self.memory(array) for array, _ in elements.loads if array not in self.finished}
        if loaded.isdisjoint(self.aliases.written):
            return False
        ops, last = self.cursor.ops, self.cursor.last_use.get(result, 0)
        # A `write` that is the last user looks after itself, with `overlaps`.
        stop = last if last < len(ops) and ops[last].primitive is write else last + 1
        return any(not loaded.isdisjoint(self.writes[op]) for op in ops[self.cursor.position + 1 : stop])

    def overlaps(self, elements: Elements, target: Value) -> bool:
        memory = self.memory(target)
        return any(
            self.memory(array) == memory and not (in_step and array is target) for array, in_step in elements.loads
        )

    def storage_for(self, array: Value, tensor: Value) -> Value | None:
        return self.unchanging_storage(tensor) if self.aliases.is_frozen(array) else None

    def replace(self, result: Value, value: Value) -> None:
        self.values[result] = value
        if isinstance(value.type, Array) and not self.aliases.is_frozen(result):
            self.originals.setdefault(value, result)


def _at(location: Location, into: Callable[[Value, bool], None], array: Value, add: bool) -> None:
    """A product or a reduction belongs to its own line, whichever line stores it."""
    with located(location):
        into(array, add)


def _stores_operands(op: Op) -> bool:
    return isinstance(op.primitive, Operation) and op.primitive.stores_operands


def _lowered(type: Type) -> Type:
    if isinstance(type, Function):
        return Function(tuple(map(_lowered, type.params)), tuple(map(_lowered, type.results)))
    return Array.dense(type.dtype, type.shape) if isinstance(type, Tensor) and type.shape else type
