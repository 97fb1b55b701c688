"""Finds which values are split, starting from the inputs that are.

Splits flow forward, and into the buffers and joins that split values are written or passed to. Any outcome is correct,
since the rewriting converts a tensor wherever another placement is needed. An array that is written cannot be
converted, so if one is needed whole, all that may share its memory is *pinned* whole, and the search starts again.
"""

from __future__ import annotations

from collections.abc import Sequence

from lantern.compiler.analysis.aliases import Aliases
from lantern.compiler.analysis.flows import Node
from lantern.compiler.distribute import sparse_schemes  # noqa: F401  (it declares rules)
from lantern.compiler.distribute.divisions import (
    NO_FACTORS,
    Bounds,
    Counted,
    Dealt,
    Division,
    Factors,
    Merged,
    Sliced,
    Split,
    anchors,
    defining_values,
    is_one_run,
    known_total,
)
from lantern.compiler.distribute.joins import Joins, joins_of
from lantern.compiler.distribute.loop_plans import LoopPlan, plan_loop
from lantern.compiler.distribute.schemes import Scheme, scheme_of
from lantern.compiler.distribute.shapes import back_through, fixes_axis, sizes_of, through, views_from_root
from lantern.compiler.ir.nodes import ONE, ZERO, Block, Constant, Effect, Op, Program, Value, defined_in, literal, walk
from lantern.compiler.ir.types import Array, Function
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import FOREVER, call, define, loop
from lantern.compiler.ops.exchanges import Workers, close_pointers, take
from lantern.compiler.ops.host import check, fill, message_of, send
from lantern.compiler.ops.memory import alloc, index_of, new, read, touched_rows, write
from lantern.compiler.ops.regions import custom_adjoint, gradient
from lantern.compiler.ops.searches import count_marks, list_marks
from lantern.compiler.ops.sizes import dim, sized, stride
from lantern.compiler.ops.sparse import count_kept, pick
from lantern.compiler.ops.tables import put
from lantern.compiler.ops.views import reshape, view

_KEEP_POSITIONS = (read, new, view, reshape, sized, ew.cast, pick)


class _Pinned(Exception):
    pass


def _relied_on_for_strides(op: Op) -> list[Value]:
    """Neither a part nor a copy of such an array has the strides that the operation takes it to have."""
    if op.primitive is stride or (op.primitive is reshape and reshape.attrs(op).strided):
        return op.operands[:1]
    stored = [x for x in op.operands[2:] if op.primitive is put and isinstance(x.type, Array)]
    return [x for x in stored if not x.layout.contiguous and any(x.layout.strides)]


class Placement:
    def __init__(self, program: Program, workers: Workers) -> None:
        self.program, self.workers, self.aliases = program, workers, Aliases(program)
        # Each with the operation that needs it whole.
        self.pins = {self.aliases.of(x): op for op in self.aliases.flows.ops for x in _relied_on_for_strides(op)}
        self.time: dict[Op, int] = {}
        self.scopes: dict[Value, tuple[int, int]] = {}
        self.homes: dict[Node, Op] = {}  # the nodes that can be split at will, with the operation that starts each
        self.joins = {op: joins_of(op, self.aliases.flows) for op in self.aliases.flows.joins}
        self.number(program.body, -1)
        self.find_homes()
        self.inputs = {x: self.split_of_input(x) for x in workers.inputs}
        pointers = {self.aliases.of(x) for x, split in self.inputs.items() if isinstance(split.division, Bounds)}
        stores = (op for op in self.aliases.flows.ops if op.primitive.effect is Effect.WRITES)
        self.pins |= {memory: op for op in stores if (memory := self.aliases.touched_by(op)) in pointers}
        while not self.settle():
            pass

    def number(self, block: Block, start: int) -> None:
        for op in block.ops:
            self.time[op] = len(self.time)
            for inner in op.blocks:
                self.number(inner, self.time[op])
        self.scopes |= {x: (self.time[x.op] if x.op else start, len(self.time)) for x in defined_in(block)}

    def find_homes(self) -> None:
        ops = self.aliases.flows.ops
        passes_functions = any(
            isinstance(x.type, Function) for op in ops if op.primitive is call for x in op.operands[1:]
        )
        self.homes = {op.result: op for op in ops if op.primitive in (alloc, new)}
        for op, joins in self.joins.items():
            nodes = [*joins.operands, *(node for outputs in joins.outputs for node in outputs)]
            own = [x for x in nodes if isinstance(x, Value) and (x.op is op or x in op.blocks[0].params)]
            if op.primitive is define and not passes_functions:
                own += [*joins.outputs[0], *(entry for _, entry in joins.twins)]  # type: ignore[list-item]
            self.homes |= {node: op for node in own if node not in self.homes}

    def split_of_input(self, x: Value) -> Split:
        axis, dealing, register, values, is_entries = self.workers.inputs[x]
        rows = Dealt(dealing, self.workers.dealings[dealing].total, self.workers.matrices.index(register))
        return Split(axis, rows if values is None else Counted(values) if is_entries else Bounds(rows, Counted(values)))

    def settle(self) -> bool:
        self.chosen: dict[Node, Split] = {}  # for those of the `homes`; each is chosen once
        self.splits: dict[Node, Split | None] = {x: self.unless_pinned(x, split) for x, split in self.inputs.items()}
        self.schemes: dict[Op, Scheme] = {}
        self.plans: dict[Op, LoopPlan | None] = {}
        self.has_exchanging_functions = False
        try:
            while True:
                before = len(self.chosen), self.has_exchanging_functions
                self.mismatches: list[tuple[Value, Op]] = []
                self.misfits: dict[Node, None] = {}  # the joins that are given a value which cannot lie as they do
                self.visit(self.program.body)
                if before == (len(self.chosen), self.has_exchanging_functions):
                    break
            for array, op in () if self.misfits else self.mismatches:
                self.pin(array, op)
        except _Pinned:
            return False
        stale = [node for node, split in self.chosen.items() if not all(map(self.is_counted, anchors(split.division)))]
        for node in (*stale, *self.misfits):
            self.homes.pop(node, None)
        return not (stale or self.misfits)

    def is_counted(self, anchor: Value) -> bool:
        """A node keeps its split, but the operation that gave it may since have come to run on whole operands."""
        return anchor.op is None or bool(self.schemes.get(anchor.op, Scheme()).operands)

    # What is known.

    def split_of(self, x: Node | None) -> Split | None:
        if isinstance(x, Value) and isinstance(x.type, Array) and (op := x.made_by(view, reshape)):
            return (base := self.split_of(op.operands[0])) and through(op, base, self.is_total)
        return None if x is None else self.splits.get(x)

    def is_spread(self, x: Value) -> bool:
        """Whether it is split, or is a view of a split array that does not itself lie along one axis."""
        op = x.made_by(view, reshape) if isinstance(x.type, Array) else None
        return self.is_spread(op.operands[0]) if op else self.splits.get(x) is not None

    def involves_splits(self, op: Op) -> bool:
        return any(
            any(map(self.is_spread, [*each.operands, *each.results]))
            or any(self.is_spread(x) for block in each.blocks for x in (*block.params, *block.outputs))
            or self.schemes.get(each, Scheme()).operands
            or (each.primitive is call and self.has_exchanging_functions)
            for each in walk(Block([], [op]))
        )

    def total_of(self, size: Value) -> Division | None:
        if (op := size.op) is None:
            return None
        if op.primitive is dim:
            split = self.split_of(op.operands[0])
            return split.division if split and split.axis == dim.attrs(op).axis else None
        if op.primitive is ew.cast:
            return self.total_of(op.operands[0])
        # A total is not negative, which undoes the arithmetic of a slice up to it.
        if op.primitive is ew.maximum and op.operands[1] is ZERO:
            return self.total_of(op.operands[0])
        if op.primitive is ew.select and (test := op.operands[0].made_by(ew.less)) and test.operands[1] is ZERO:
            return self.total_of(test.operands[0]) and self.total_of(op.operands[2])
        if op.primitive in (ew.select, ew.minimum):
            first, second = map(self.total_of, op.operands[-2:])
            return first if first == second else None
        if op.primitive is read and len(op.operands) == 2:
            source, split = op.operands[0], self.split_of(op.operands[0])
            if (made := source.made_by(count_marks, count_kept)) and made.operands[2:] == [ONE, FOREVER]:
                return Counted(source) if self.schemes.get(made, Scheme()).combine else None
            if split and isinstance(split.division, Bounds) and self.is_total(op.operands[1], split.division.rows):
                return split.division.entries
        return None

    def is_total(self, size: Value, division: Division) -> bool:
        if literal(size) is not None:
            return literal(size) == known_total(division)
        if isinstance(division, Sliced) and size is division.size:
            return True
        if isinstance(division, Merged) and (rest := Factors.of([size]).over(division.outer * division.inner)):
            if rest.number == 1 and len(rest.values) == 1:
                return self.is_total(rest.values[0], division.rows)
            return not rest.values and rest.number == known_total(division.rows)
        return self.total_of(size) == division

    def points_into(self, x: Value, or_just_past: bool = False) -> Division | None:
        """The division in which each element is a position that the same worker holds. A pointer may be one past."""
        if (split := self.split_of(x)) is None:
            return None
        if isinstance(x.type, Array) and self.aliases.of(x) in self.aliases.written:
            return None
        if isinstance(split.division, Bounds):
            return split.division.entries if or_just_past else None
        if (op := x.op) is None:
            return None
        if op.primitive in _KEEP_POSITIONS:
            taken_as = split if op.primitive is new else self.schemes.get(op, Scheme()).operands.get(0)
            has_moved = taken_as not in (None, self.split_of(op.operands[0]))
            return None if has_moved else self.points_into(op.operands[0], or_just_past)
        if op.primitive is ew.floor_divide and isinstance(merged := self.points_into(op.operands[0]), Merged):
            return merged.rows if merged == Merged(merged.rows, NO_FACTORS, Factors.of(op.operands[1:])) else None
        return self.schemes.get(op, Scheme()).gives_positions

    # What is decided.

    def unless_pinned(self, x: Node, split: Split | None) -> Split | None:
        return None if self.aliases.of(x) in self.pins else split

    def may_be_chosen(self, node: Node, split: Split) -> bool:
        """Pointers that may change could come to point at another worker's entries."""
        may_stray = isinstance(split.division, Bounds) and self.aliases.of(node) in self.aliases.written
        return self.unless_pinned(node, split) is not None and not may_stray

    def pin(self, array: Value, cause: Op) -> None:
        assert self.aliases.of(array) not in self.pins, "nothing that is pinned is split"
        self.pins[self.aliases.of(array)] = cause
        raise _Pinned

    def offer(self, node: Node | None, split: Split | None) -> bool:
        """Returns whether the node now lies so."""
        if node is None or split is None:
            return False
        home = self.homes.get(node)
        if home and node not in self.chosen and not self.plans.get(home) and self.may_be_chosen(node, split):
            scopes = (self.scopes[x] for x in defining_values(split.division) if not isinstance(x, Constant))
            if all(start < self.time[home] < end for start, end in scopes):
                self.chosen[node] = self.splits[node] = split
        return self.splits.get(node) == split

    def promote(self, array: Value, split: Split) -> bool:
        """Splits the buffer behind a whole array, if that can make it lie so."""
        if op := array.made_by(view, reshape):
            base = back_through(op, split, self.is_total)
            return base is not None and self.promote(op.operands[0], base)
        if isinstance(split.division, Bounds):
            return False
        twins = self.joins[array.op].twins if array.op in self.joins and array.op.primitive is not gradient else ()
        return self.offer(dict(twins).get(array, array), split)

    def visit(self, block: Block) -> None:
        for op in block.ops:
            if op.primitive is loop:
                self.plans[op] = plan_loop(op, self)
            if self.plans.get(op):
                self.splits |= dict.fromkeys(op.results)
                self.need_whole(op, op.operands)
            elif op in self.joins:
                self.visit_join(op, self.joins[op])
            else:
                self.visit_operation(op)

    def visit_join(self, op: Op, joins: Joins) -> None:
        self.pass_on(op, op.operands, joins.operands)
        self.follow(joins)
        for block, targets in zip(op.blocks, joins.outputs, strict=True):
            self.visit(block)
            self.pass_on(op, block.outputs, targets)
        self.follow(joins)
        if op.primitive is define and not self.has_exchanging_functions:
            must_agree = any(each.primitive in (fill, custom_adjoint) for each in walk(op.blocks[0]))
            self.has_exchanging_functions = must_agree or self.involves_splits(op)

    def follow(self, joins: Joins) -> None:
        for x, node in joins.twins:
            self.splits[x] = self.unless_pinned(x, self.split_of(node))

    def pass_on(self, op: Op, values: list[Value], targets: Sequence[Node | None]) -> None:
        for x, target in zip(values, targets, strict=True):
            self.offer(target, self.split_of(x))
            wanted = self.split_of(target)
            if target and wanted and not self.can_lie(x, wanted):
                assert target in self.chosen, "any other target lies as its one source does"
                self.misfits[target] = None
                continue
            if isinstance(x.type, Array) and not isinstance(x, Constant):
                if wanted and not self.is_spread(x):
                    self.promote(x, wanted)
                is_alike = self.split_of(x) == wanted and bool(wanted) == self.is_spread(x)
                if not is_alike and self.aliases.of(x) in self.aliases.written:
                    self.mismatches.append((x, op))

    def can_lie(self, x: Value, split: Split) -> bool:
        """The sizes that meet at a join may differ. Pointers must be those of the very entries that they are for."""
        if isinstance(x, Constant) or self.split_of(x) == split:
            return True
        return not isinstance(split.division, Bounds) and self.is_total(sizes_of(x)[split.axis], split.division)

    def need_whole(self, op: Op, values: list[Value]) -> None:
        """A copy will do for an array that does not change."""
        for x in values:
            if isinstance(x.type, Array) and self.is_spread(x) and self.aliases.of(x) in self.aliases.written:
                self.pin(x, op)

    def visit_operation(self, op: Op) -> None:
        primitive, first = op.primitive, self.split_of(op.operands[0]) if op.operands else None
        if primitive in (view, reshape, sized):
            self.splits[op.result] = first and through(op, first, self.is_total)
        elif primitive is new:
            self.offer(op.result, first)
        elif primitive is read:
            self.splits[op.result] = None if index_of(op) else first
        elif primitive is write:
            if not self.is_spread(op.operands[0]) and (written := self.split_of(op.operands[1])):
                self.promote(op.operands[0], written)
            elif self.is_spread(op.operands[0]) and not first and not self.is_in_one_row(op.operands[0]):
                self.pin(op.operands[0], op)
        elif primitive is take:
            self.splits[op.result] = self.split_of_taken(op)
        elif primitive is close_pointers:
            parts = [x.division for x in map(self.split_of, op.operands) if x and is_one_run(x.division)]
            self.splits[op.result] = Split(0, Bounds(*parts)) if len(parts) == 2 else None
        elif primitive is touched_rows and first and first.axis == 0 and is_one_run(first.division):
            self.schemes[op] = Scheme({0: first}, Split(0, Counted(op.result)), gives_positions=first.division)
            self.splits[op.result] = self.unless_pinned(op.result, self.schemes[op].result)
        elif primitive not in (alloc, dim):
            splits = list(map(self.split_of, op.operands))
            if primitive in (count_marks, list_marks) and not first:
                splits[0] = self.split_of_mask(op.operands[0])
            self.schemes[op] = scheme = scheme_of(op, splits, self)
            self.splits |= dict.fromkeys(op.results, scheme.result)
            if not (primitive is check or (primitive is send and message_of(op).slot is None)):
                self.need_whole(op, [x for n, x in enumerate(op.operands) if n not in scheme.operands])

    def is_in_one_row(self, array: Value) -> bool:
        op = next(each for each in views_from_root(array) if not self.split_of(each.result))
        return (base := self.split_of(op.operands[0])) is not None and fixes_axis(op, base.axis)

    def split_of_mask(self, mask: Value) -> Split | None:
        """A whole one with a mark for each row, such as a random sample, leaves the chosen rows where they are."""
        dealings = (Dealt(n, each.total) for n, each in enumerate(self.workers.dealings))
        return next((Split(mask.rank - 1, each) for each in dealings if each.total == mask.shape[-1]), None)

    def split_of_taken(self, op: Op) -> Split | None:
        rows, indices = map(self.split_of, op.operands)
        if rows and rows.axis:
            return rows.along(rows.axis - 1 + op.operands[1].rank)
        return indices
