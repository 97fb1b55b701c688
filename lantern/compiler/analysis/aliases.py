"""Which references may share memory, and what each operation may write.

Memory is divided into classes. Arrays that may meet at a join or in a table are in one class; each field of each
type of table is a class of its own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from lantern.compiler.analysis.flows import Flows, Node, Partition, SignatureEntry
from lantern.compiler.ir.nodes import Block, Constant, Effect, Op, Program, Value, walk
from lantern.compiler.ir.types import Array, Table, reachable_tables
from lantern.compiler.ops.control import call, define
from lantern.compiler.ops.host import send
from lantern.compiler.ops.memory import overlap
from lantern.compiler.ops.regions import begin, gradient, tangent
from lantern.compiler.ops.shadows import fork, shadow
from lantern.compiler.ops.sizes import stride
from lantern.compiler.ops.tables import field_of, get, put, table_type
from lantern.compiler.ops.views import reshape, view

Memory = Hashable
_MAY_SHARE = {call, put, get, view, reshape, fork, shadow}  # beside the operations that have regions
_NEED_ADDRESSES = {overlap, stride, shadow, fork, gradient, tangent}


class Cells(NamedTuple):
    """One field of every table of one type."""

    table: Table
    field: int


class Held(NamedTuple):
    """The arrays that those cells refer to."""

    table: Table
    field: int
    is_held: bool = True  # keeps it unequal to the Cells


class Aliases:
    """`apart` is a differentiation whose leaves are taken to share memory with nothing outside it."""

    def __init__(self, program: Program, apart: Op | None = None) -> None:
        self.flows, self._inputs = Flows(program), program.body.params
        self.classes = Partition()
        for op in self.flows.ops:
            assert op.primitive is not begin, "regions must be delimited first"
            for first, second in self._shared_by(op) if op.blocks or op.primitive in _MAY_SHARE else ():
                if not (op is apart and second in op.blocks[0].params):
                    self.classes.unite(first, second)
        if program.inputs_overlap:
            for array in self._arrays_behind(program.body.params):
                self.classes.unite("inputs", array)
        self._writes: dict[Op, frozenset[Memory]] = {}
        self._function_writes = self._summarise_functions()
        self.written = frozenset(self.touched_by(op) for op in self.flows.ops if op.primitive.effect is Effect.WRITES)
        # Memory whose address matters, so that it can be neither shared with nor replaced by an equal copy.
        self.identified = self.behind([*program.body.outputs, *self.identified_values()])

    def of(self, array: Hashable) -> Memory:
        return self.classes.find(array)

    def touched_by(self, op: Op) -> Memory:
        """The memory that an operation reads or writes through its first operand."""
        target = op.operands[0]
        return Cells(target.type, field_of(op)) if isinstance(target.type, Table) else self.of(target)

    def behind(self, values: Iterable[Value]) -> set[Memory]:
        """All the memory that can be reached from some values."""
        values = list(values)
        tables = reachable_tables([value.type for value in values])
        cells = {Cells(table, field) for table in tables for field in range(len(table.fields))}
        return {*cells, *map(self.of, self._arrays_behind(values))}

    def visible(self) -> set[Memory]:
        """What the caller can see after an error."""
        return self.behind([*self._inputs, *(x for op in self.flows.ops if op.primitive is send for x in op.operands)])

    def is_frozen(self, array: Value) -> bool:
        return self.of(array) not in self.written and self.of(array) not in self.identified

    def is_stable(self, op: Op, written: frozenset[Memory]) -> bool:
        """Whether a read would give the same at any later time, if only that memory is written."""
        source = op.operands[0].type
        return (isinstance(source, Table) and source.write_once) or self.touched_by(op) not in written

    def written_in(self, block: Block) -> frozenset[Memory]:
        return frozenset(self.touched_by(op) for op in walk(block) if op.primitive.effect is Effect.WRITES)

    def writes(self, op: Op) -> frozenset[Memory]:
        """What running the operation may write."""
        if op.primitive.effect is Effect.WRITES:
            return frozenset([self.touched_by(op)])
        if op.primitive is call:
            return frozenset(self._function_writes[self.flows.functions.find(op.operands[0])])
        if op.primitive is define or not op.blocks:
            return frozenset()
        if op not in self._writes:
            self._writes[op] = frozenset().union(*(self.writes(inner) for block in op.blocks for inner in block.ops))
        return self._writes[op]

    def _summarise_functions(self) -> dict[Hashable, set[Memory]]:
        written: dict[Hashable, set[Memory]] = defaultdict(set)
        calls = set()
        for op in self.flows.joins:
            if op.primitive is define:
                caller = self.flows.functions.find(op.result)
                written[caller] |= self.written_in(op.blocks[0])
                callees = (inner.operands[0] for inner in walk(op.blocks[0]) if inner.primitive is call)
                calls |= {(caller, self.flows.functions.find(callee)) for callee in callees}
        while behind := [(caller, callee) for caller, callee in calls if not written[callee] <= written[caller]]:
            for caller, callee in behind:
                written[caller] |= written[callee]
        return written

    def _shared_by(self, op: Op) -> Iterator[tuple[Hashable, Hashable]]:
        for source, target in self.flows.edges(op) if op.blocks or op.primitive is call else ():
            if _may_be_array(source) and _may_be_array(target):
                yield source, target
        if op.primitive is put and _is_array(op.operands[2]):
            yield Held(table_type(op.operands[0]), field_of(op)), op.operands[2]
        if not op.results or not _is_array(op.results[0]):
            return
        if op.primitive in (view, reshape, fork) and _is_array(op.operands[0]):
            yield op.operands[0], op.result
        elif op.primitive is get:
            yield Held(table_type(op.operands[0]), field_of(op)), op.result
        elif op.primitive is shadow:
            yield (shadow.attrs(op).level, op.result.dtype), op.result

    def identified_values(self) -> Iterator[Value]:
        for op in self.flows.ops:
            if op.primitive.effect is Effect.ORDERED or op.primitive in _NEED_ADDRESSES:
                yield from op.operands

    @staticmethod
    def _arrays_behind(values: list[Value]) -> Iterator[Hashable]:
        yield from filter(_is_array, values)
        for table in reachable_tables([value.type for value in values]):
            yield from (Held(table, field) for field, (_, type) in enumerate(table.fields) if isinstance(type, Array))


def _may_be_array(node: Node) -> bool:
    return type(node) is SignatureEntry or _is_array(node)


def _is_array(value: Any) -> bool:
    return isinstance(value.type, Array) and not isinstance(value, Constant)
