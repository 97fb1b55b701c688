"""Within a block, reuses what is known to be in an element instead of loading it, and drops overwritten stores.

An array whose loads all go this way is then dead, so temporaries between fused loops, and tiny arrays, vanish.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from lantern.compiler.analysis.aliases import Memory
from lantern.compiler.analysis.dependence import Access, Dependences, Position
from lantern.compiler.ir.builder import Builder, append, located, named
from lantern.compiler.ir.nodes import (
    Block,
    Effect,
    Op,
    Program,
    Value,
    blocks_of,
    constant,
    literal,
    replaced,
    substitute,
)
from lantern.compiler.ir.types import Tensor
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.memory import WriteAttrs, allocates_zeros, is_addition, read, uses_host_variable, write
from lantern.compiler.ops.tiny import indices, is_tiny

MOST_KNOWN = 48  # elements of one class of memory, which keeps the pass linear


def forward_stores(program: Program) -> None:
    dependences, loaded = Dependences(program), dict[Value, Value]()
    for block in list(blocks_of(program.body)):
        _Forwarder(dependences, loaded).rewrite(block)
    substitute(program.body, loaded)


@dataclass
class _Known:
    access: Access
    value: Value
    unread_store: Op | None = None
    before: Value | None = None  # what the element held until that store


class _Forwarder:
    def __init__(self, dependences: Dependences, loaded: dict[Value, Value]) -> None:
        self.dependences, self.loaded = dependences, loaded
        self.known: dict[Memory, dict[tuple[Value, Position | None], _Known]] = defaultdict(dict)
        self.unread: list[_Known] = []
        self.dropped: set[Op] = set()

    def rewrite(self, block: Block) -> None:
        with Builder(Block()) as builder:
            for op in block.ops:
                self.visit(op)
                append(op)
        block.ops = [op for op in builder.block.ops if op not in self.dropped]

    def visit(self, op: Op) -> None:
        if uses_host_variable(op):  # another iteration of an interleaved loop may change it
            return
        if op.primitive is read:
            self.load(op, *self.dependences.accesses(op))
        elif op.primitive is write:
            self.store(op, *self.dependences.accesses(op))
        elif allocates_zeros(op):
            self.note_zeros(op.result)
        elif op.primitive.effect not in (Effect.NONE, Effect.FRESH):
            for known in self.unread:
                known.unread_store = None
            self.unread = []
            for memory in self.dependences.aliases.writes(op):
                self.known.pop(memory, None)

    def note_zeros(self, array: Value) -> None:
        if not array.rank or is_tiny(Tensor(array.dtype, array.shape)):
            for index in indices(array.shape):
                self.note(self.dependences.access(array, index), constant(0, array.dtype))

    def load(self, op: Op, access: Access) -> None:
        if (known := self.lookup(access)) is not None:
            self.loaded[op.result] = named(known.value, op.result.name)
            self.dropped.add(op)
        else:
            self.note_read(access)
            self.note(access, op.result)

    def store(self, op: Op, access: Access) -> None:
        op.operands = replaced(op.operands, self.loaded)
        known = self.lookup(access)
        if is_addition(op) and known is not None:
            if literal(known.value) != 0:
                with located(op.location):
                    op.operands[1] = ew.add(known.value, op.operands[1])
            op.attrs = WriteAttrs()
        if is_addition(op):
            self.note_read(access)
        elif known is not None and known.unread_store is not None:
            self.dropped.add(known.unread_store)
        held = None if known is None else known.before if known.unread_store else known.value
        if held is op.operands[1] and not is_addition(op):
            self.dropped.add(op)
            self.note(access, op.operands[1])
            return
        others = self.known[access.memory]
        for key in [key for key, other in others.items() if self.dependences.may_meet(access, other.access)]:
            del others[key]
        if not is_addition(op):
            self.note(access, op.operands[1], op, held)

    def lookup(self, access: Access) -> _Known | None:
        return self.known[access.memory].get((access.base, access.position))

    def note_read(self, access: Access) -> None:
        for other in self.known[access.memory].values():
            if other.unread_store is not None and self.dependences.may_meet(access, other.access):
                other.unread_store = None

    def note(self, access: Access, value: Value, store: Op | None = None, before: Value | None = None) -> None:
        if access.position is not None:
            others = self.known[access.memory]
            others[access.base, access.position] = known = _Known(access, value, store, before)
            self.unread += [known] * (store is not None)
            if len(others) > MOST_KNOWN:
                del others[next(iter(others))]
