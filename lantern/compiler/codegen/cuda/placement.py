"""Decides which numbers stay on the device, and passes those through the host's joins in cells.

A number that a kernel computes stays there, with all that is computed from it, unless the host needs it: for a branch,
a size or the address of a library's operand. Then what it is computed from is fetched, so that a loop which tests a
number also keeps it. The need stops at the results of loops and calls, which are fetched once.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator

from lantern.compiler.analysis.flows import Flows
from lantern.compiler.codegen.cuda.scheduling import Schedule, fits_in_kernel, is_portable, touches_arrays
from lantern.compiler.ir.builder import Builder, append, located
from lantern.compiler.ir.nodes import FALSE, Block, Effect, Op, Program, Value, blocks_of, inputs_of, substitute, walk
from lantern.compiler.ir.types import Tensor, Type, is_reference, is_scalar, reachable_tables
from lantern.compiler.lower.frames import place_in_frames
from lantern.compiler.ops.control import call, define, if_, loop
from lantern.compiler.ops.device import box, cell_type, unbox
from lantern.compiler.ops.host import check, send
from lantern.compiler.ops.memory import read, uses_host_variable, write
from lantern.compiler.ops.shadows import shadow, snapshot
from lantern.compiler.ops.tables import field_of, get, put, table_type
from lantern.compiler.optimise.joins import JoinRewriter


def place_host_variables_in_frames(program: Program) -> None:
    """All other arrays are on the device."""
    place_in_frames(program, is_in_reach=uses_host_variable)


class Placement:
    def __init__(self, program: Program, schedule: Schedule) -> None:
        self.program, self.flows = program, Flows(program)
        self.kernels = schedule.alone | schedule.in_team
        self.either: set[Op] = set()  # those that run wherever their inputs are
        self.ops = list(self._outside_kernels(program.body))
        self.fixed_layouts = _tables_with_fixed_layouts(program)
        self.edges = [edge for op in self.ops for edge in self._edges(op)]

        needs = [x for op in self.ops for x in self._needs(op, schedule)]
        needs += [x for x in program.body.outputs if is_reference(x.type)]
        self.needed = _closure(needs, self._backward())
        reads = {op for op in self.ops if op.primitive is read and not uses_host_variable(op)}
        produced = [x for op in self.ops if op in reads or op in self.kernels for x in op.results]
        self.on_device = _closure((x for x in produced if x not in self.needed), self._forward())
        self.boxed = {target for source, target in self.edges if source in self.on_device and self._is_boxed(target)}

    def _outside_kernels(self, block: Block) -> Iterator[Op]:
        for op in block.ops:
            yield op
            if op.primitive is check and op.operands[0] is FALSE:  # the host must not go on past it
                continue
            if is_portable(op) or (op.primitive is if_ and fits_in_kernel(op) and not touches_arrays(op)):
                self.either.add(op)
            elif op not in self.kernels:
                for inner in op.blocks:
                    yield from self._outside_kernels(inner)

    def _edges(self, op: Op) -> Iterable[tuple[Hashable, Hashable]]:
        if op.primitive in (get, put) and (field := self._field(op)):
            return [(field, op.result) if op.primitive is get else (op.operands[2], field)]
        return () if op in self.kernels or op in self.either else self.flows.edges(op)

    def _field(self, op: Op) -> tuple[int, int] | None:
        """One that can hold cells in place of numbers."""
        fields, position = table_type(op.operands[0]).fields, field_of(op)
        return (
            (id(fields), position) if id(fields) not in self.fixed_layouts and is_scalar(fields[position][1]) else None
        )

    def _needs(self, op: Op, schedule: Schedule) -> list[Value]:
        """What is only handed on, such as a number to print, is fetched at that place and is no need."""
        if uses_host_variable(op):
            return op.operands
        if op in self.either or op in schedule.in_team or op.primitive in (read, write):
            return []
        if op in schedule.alone:
            return op.operands[:1]
        leaving = [x for block in op.blocks for x in block.outputs if is_reference(x.type)]
        references = [x for x in op.operands if is_reference(x.type)] + leaving
        if op.primitive is loop:
            is_scalar_code = not any(inner.primitive is call or _has_arrays(inner) for inner in walk(op.blocks[0]))
            return [*(inputs_of(op) if is_scalar_code else op.operands[:2]), op.blocks[0].outputs[0], *references]
        if op.primitive in (if_, check):
            return [op.operands[0], *references]
        if op.primitive is put:
            return [op.operands[1], *references]
        return references if op.primitive in (call, define, send) else op.operands

    def _backward(self) -> dict[Hashable, list[Hashable]]:
        leads: dict[Hashable, list[Hashable]] = defaultdict(list)
        for op in self.either:
            leads.update(dict.fromkeys(op.results, list(inputs_of(op))))
        for source, target in self.edges:
            if not _is_fetched_where_made(target):
                leads[target].append(source)
        return leads

    def _forward(self) -> dict[Hashable, list[Hashable]]:
        leads: dict[Hashable, list[Hashable]] = defaultdict(list)
        steps = [(x, result) for op in self.either for x in inputs_of(op) for result in op.results]
        for source, target in [*steps, *self.edges]:
            if target not in self.needed:
                leads[source].append(target)
        return leads

    def _is_boxed(self, target: Hashable) -> bool:
        return target in self.on_device or _is_fetched_where_made(target)

    def box_joins(self) -> None:
        self._box_fields()
        rewriter = _Boxer(self.flows, self.boxed)
        rewriter.rewrite(self.program.body)
        self._rename(rewriter.joined)

    def _box_fields(self) -> None:
        accesses = {op: field for op in self.ops if op.primitive in (get, put) and (field := self._field(op))}
        unboxed = {}
        for block in blocks_of(self.program.body):
            ops, block.ops = block.ops, []
            with Builder(block):
                for op in ops:
                    with located(op.location):
                        if accesses.get(op) not in self.boxed:
                            append(op)
                            continue
                        fields, position = table_type(op.operands[0]).fields, field_of(op)
                        number = op.result if op.primitive is get else op.operands[2]
                        fields[position] = fields[position][0], cell_type(number.dtype)
                        if op.primitive is get:
                            unboxed[number] = unbox(get(*op.operands, field=position))
                        else:
                            put(*op.operands[:2], box(number), field=position)
        substitute(self.program.body, unboxed)
        self._rename(unboxed)

    def _rename(self, renamed: dict[Value, Value]) -> None:
        for values in self.needed, self.on_device:
            values.update([new for old, new in renamed.items() if old in values])


class _Boxer(JoinRewriter):
    def __init__(self, flows: Flows, boxed: set[Hashable]) -> None:
        super().__init__(flows)
        self.boxed = boxed

    def parts(self, target: Hashable, type: Type) -> list[Type] | None:
        return [cell_type(type.dtype)] if target in self.boxed and isinstance(type, Tensor) else None

    def split(self, source: Value, type: Type) -> list[Value]:
        return [box(source)]

    def join(self, parts: list[Value], type: Type) -> Value:
        return unbox(*parts)


def _is_fetched_where_made(node: Hashable) -> bool:
    return isinstance(node, Value) and node.made_by(loop, call, get) is not None


def _has_arrays(op: Op) -> bool:
    return op.primitive.effect in (Effect.READS, Effect.WRITES) and op.primitive not in (get, put)


def _closure(start: Iterable[Hashable], leads: dict[Hashable, list[Hashable]]) -> set[Hashable]:
    found = set(pending := list(start))
    while pending:
        fresh = [node for node in leads.get(pending.pop(), ()) if node not in found]
        found.update(fresh)
        pending += fresh
    return found


def _tables_with_fixed_layouts(program: Program) -> set[int]:
    """Those that Python or the runtime reads, by their lists of fields, which shadows share."""
    shown = [x for op in walk(program.body) if op.primitive in (send, check, shadow, snapshot) for x in op.operands]
    values = [*program.body.params, *program.body.outputs, *shown]
    return {id(table.fields) for table in reachable_tables([value.type for value in values])}
