"""Gathers what runs on the device into launches, and fetches what the host takes from them."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from lantern.compiler.analysis.aliases import Aliases, Cells
from lantern.compiler.codegen.cuda.placement import Placement
from lantern.compiler.codegen.cuda.scheduling import LARGEST_TEAM, MOST_LOCAL_ARRAYS, WARP, schedule
from lantern.compiler.ir.builder import Builder, append, current, located, named
from lantern.compiler.ir.nodes import (
    ONE,
    Block,
    Effect,
    Op,
    Program,
    Value,
    free_values,
    inputs_of,
    literal,
    substitute,
    uses_in,
    walk,
)
from lantern.compiler.ir.types import Array
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import shared_across
from lantern.compiler.ops.device import LaunchAttrs, box, confirm, launch, rounded_up_quotient, unbox
from lantern.compiler.ops.host import check
from lantern.compiler.ops.memory import alloc, read, uses_host_variable, write
from lantern.compiler.ops.rules import emit_like
from lantern.compiler.ops.tables import field_of, get, put
from lantern.compiler.ops.views import reshape, view

LONGEST_KERNEL = 600  # operations; the time to compile a kernel grows faster than its length


def offload(program: Program) -> None:
    chosen = schedule(program)
    placement = Placement(program, chosen)
    placement.box_joins()
    _Launcher(program, placement, chosen.alone).rewrite(program.body, None)


@dataclass
class _Pending:
    """Operations that will be one kernel. Those of the host that do not depend on them go ahead of it."""

    ops: list[Op] = field(default_factory=list)
    results: set[Value] = field(default_factory=set)
    length: int = 0
    local_arrays: int = 0
    is_observable: bool = False  # whether an error could tell if it has run


class _Launcher:
    def __init__(self, program: Program, placement: Placement, alone: set[Op]) -> None:
        self.placement, self.alone = placement, alone
        self.aliases = Aliases(program)
        self.visible = self.aliases.visible()
        self.uses = Counter(uses_in(program.body))
        self.cells: dict[Value, Value] = {}
        self.views: dict[Value, Op] = {}  # whose place only the device knows, so each kernel makes them anew
        self.renamed: dict[Value, Value] = {}
        self.pending = _Pending()

    def rewrite(self, block: Block, parent: Builder | None) -> None:
        with Builder(Block(), parent) as builder:
            for op in block.ops:
                with located(op.location):
                    self.visit(op)
            self.flush()
            block.outputs = list(map(self.on_host, block.outputs))
        block.ops = builder.block.ops

    def visit(self, op: Op) -> None:
        on_device = self.placement.on_device
        if op.primitive is unbox and op.result in on_device:
            self.cells[op.result] = op.operands[0]
        elif op.primitive is box and op.operands[0] in on_device:
            self.renamed[op.result] = self.cell_of(op.operands[0])
        elif op.primitive in (view, reshape) and op.result in on_device:
            self.views[op.result] = op
        elif op in self.alone:
            self.flush()
            self.launch([op])
        elif self.belongs_on_device(op):
            self.defer(op)
        else:
            self.visit_host(op)

    def belongs_on_device(self, op: Op) -> bool:
        placement = self.placement
        if uses_host_variable(op):
            return False
        if op.primitive is write or op in placement.kernels:
            return True
        if op.primitive is read and op.result in placement.on_device:
            return True
        return (op.primitive is read or op in placement.either) and not placement.on_device.isdisjoint(inputs_of(op))

    def defer(self, op: Op) -> None:
        inner = list(walk(Block([], [op])))
        local_arrays = sum(each.primitive is alloc for each in inner)
        is_full = self.pending.length + len(inner) > LONGEST_KERNEL
        if is_full or self.pending.local_arrays + local_arrays > MOST_LOCAL_ARRAYS:
            self.flush()
        self.pending.ops.append(op)
        self.pending.results.update(op.results)
        self.pending.length += len(inner)
        self.pending.local_arrays += local_arrays
        self.pending.is_observable |= any(each.primitive is check for each in inner)
        self.pending.is_observable |= not self.aliases.writes(op).isdisjoint(self.visible)
        if op.primitive is check:
            self.uphold(op.operands[0], True)

    def uphold(self, condition: Value, truth: bool) -> None:
        """Later code on the host may count on its own part of a condition, so it must not go on if that is false."""
        if condition not in self.placement.on_device:
            if literal(condition) is None:
                self.flush()
                known = self.on_host(condition)
                confirm(known if truth else ew.invert(known))
        elif op := condition.made_by(ew.invert):
            self.uphold(op.operands[0], not truth)
        elif op := condition.made_by(ew.bitwise_and if truth else ew.bitwise_or):
            for operand in op.operands:
                self.uphold(operand, truth)

    def visit_host(self, op: Op) -> None:
        is_seen = op.primitive is put and Cells(op.operands[0].type, field_of(op)) in self.visible  # type: ignore[arg-type]
        if is_seen or not self.can_go_ahead(op):
            self.flush()
        if is_seen:
            confirm()
        op.operands = list(map(self.on_host, op.operands))
        for block in op.blocks:
            self.rewrite(block, current())
        append(op)

    def can_go_ahead(self, op: Op) -> bool:
        if op.blocks or not self.pending.results.isdisjoint(op.operands):
            return False
        if op.primitive is check:
            return not self.pending.is_observable
        if op.primitive is get and isinstance(op.result.type, Array) and not op.result.rank:
            return self.cells.keys().isdisjoint(
                self.pending.results
            )  # it may be a cell that the kernel has yet to fill
        is_apart = op.primitive in (get, put, unbox) or uses_host_variable(op)
        return is_apart or op.primitive.effect in (Effect.NONE, Effect.FRESH)

    def cell_of(self, value: Value) -> Value:
        """The kernel that computes the value fills it."""
        if value not in self.cells:
            assert value in self.pending.results
            self.cells[value] = named(alloc(dtype=value.dtype, zeroed=False), value.name)
        return self.cells[value]

    def on_host(self, value: Value) -> Value:
        if value in self.renamed or value not in self.cells:
            return self.renamed.get(value, value)
        fetched = current().recall((unbox, value)) or unbox(self.cells[value])
        current().remember((unbox, value), fetched)
        return fetched

    def flush(self) -> None:
        if not (ops := self.pending.ops):
            return
        inside = Counter(uses_in(Block([], ops)))
        leaving = [x for op in ops for x in op.results if self.uses[x] > inside[x]]
        with located(ops[-1].location):
            cells = list(map(self.cell_of, leaving))
            with Builder(Block([], list(ops))) as filling:
                for value, cell in zip(leaving, cells, strict=True):
                    write(cell, value)
            self.launch(filling.block.ops)
            for value, cell in zip(leaving, cells, strict=True):
                if value not in self.placement.on_device:
                    self.renamed[value] = named(unbox(cell), value.name)
        self.pending = _Pending()

    def launch(self, ops: list[Op]) -> None:
        own, brought = {result for op in ops for result in op.results}, dict[Value, Value]()
        with Builder(Block()) as kernel:

            def bring(value: Value) -> Value:
                if value in own or value in brought:
                    return brought.get(value, value)
                if value in self.renamed:
                    brought[value] = self.renamed[value]
                elif made := self.views.get(value):
                    brought[value] = emit_like(made, *map(bring, made.operands))
                elif value in self.cells:
                    brought[value] = named(unbox(self.cells[value]), value.name)
                return brought.get(value, value)

            for op in ops:
                for value in free_values(Block([], [op])):
                    bring(value)
                substitute(Block([], [op]), brought)
                append(op)
        shared = [op for op in walk(kernel.block) if shared_across(op)]
        across = shared_across(ops[0])
        threads = LARGEST_TEAM if across == "grid" else _size_of_team(shared)
        count = ops[0].operands[0] if across in ("grid", "blocks") else ONE
        blocks = rounded_up_quotient(count, threads) if across == "grid" else count
        attrs = LaunchAttrs(threads, is_team=across != "grid" and threads > 1)
        append(Op(launch, [blocks], attrs, [kernel.block], ops[0].location))


def _size_of_team(shared: list[Op]) -> int:
    counts = [literal(op.operands[0]) or LARGEST_TEAM for op in shared if shared_across(op) == "team"]
    return min(max(1 << (max(counts) - 1).bit_length(), WARP), LARGEST_TEAM) if counts else 1
