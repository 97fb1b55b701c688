"""Which rows of split values a loop reaches: those of the worker that would run an iteration, or any."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from enum import Enum, auto

from lantern.compiler.distribute.divisions import Bounds, Counted, Division, Split, is_one_run
from lantern.compiler.distribute.shapes import IsTotal, through, walks_along
from lantern.compiler.ir.nodes import ONE, ZERO, Block, Op, Value, literal
from lantern.compiler.ir.types import Array
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import call, if_, loop
from lantern.compiler.ops.exchanges import take
from lantern.compiler.ops.memory import index_of, overlap, read, rereads, write
from lantern.compiler.ops.sizes import dim, sized
from lantern.compiler.ops.tables import put
from lantern.compiler.ops.views import iota, reshape, view, window_of

_KEEP_A_POSITION = (ew.cast, ew.select, ew.minimum, ew.maximum)


class Use(Enum):
    OWN = auto()  # the row of the iteration, or a position that was read from there
    ELEMENT = auto()  # reads, or views, some other row
    STORE = auto()  # writes one element of some other row
    ESCAPE = auto()  # passes an array on
    ALL_ROWS = auto()  # computes with many rows at once, or in an inner loop over them


def offset_from(x: Value, index: Value) -> int | None:
    """If a position is a loop's index plus a constant that is not negative, that constant."""
    op = x.op
    if op is None:
        return 0 if x is index else None
    if op.primitive is ew.add and (step := literal(op.operands[1])) is not None:
        found = offset_from(op.operands[0], index)
        return None if found is None or found + step < 0 else found + step
    if op.primitive is ew.select and (test := op.operands[0].made_by(ew.less)):
        return offset_from(op.operands[2], index) if test.operands == [op.operands[2], ZERO] else None
    if op.primitive is read and (position := _position_among_counted(op.operands[0], index_of(op))):
        return offset_from(position, index)
    return None


def _position_among_counted(x: Value, index: list[Value]) -> Value | None:
    """The element of `np.arange`, or of a view that spreads it, is one of the indices."""
    if (op := x.op) is None or not index or isinstance(x.type, Array):
        return None
    if op.primitive is iota:
        return index[0]
    if op.primitive is view:
        if not op.operands[0].rank:  # a number beside index arrays is spread to their shape
            return op.operands[0]
        window = window_of(op)
        along = {walk.along: index[walk.axis] for walk in window.walks if walk.step is ONE}
        if len(along) == len(window.walks) and all(start is ZERO for start in window.starts):
            return _position_among_counted(op.operands[0], [along.get(n, ZERO) for n in range(len(window.starts))])
    if op.primitive is reshape and op.operands[0].rank == 1:
        long = [i for i, size in zip(index, x.shape, strict=True) if size != 1]
        return _position_among_counted(op.operands[0], long) if len(long) == 1 else None
    return None


class Accesses:
    """`sources` are the split values that the loop takes from outside, or None for a view that lies in no one way."""

    def __init__(
        self,
        op: Op,
        sources: Mapping[Value, Split | None],
        is_total: IsTotal,
        points_into: Callable[[Value, bool], Division | None],
    ) -> None:
        self.index, self.is_total, self.points_into = op.blocks[0].params[0], is_total, points_into
        self.division: Division | None = None  # whose row `index + offset` an iteration is for
        self.offset = self.least_offset = 0
        self.survey(op, sources)
        if self.least_offset < self.offset:  # as when the end of a sparse row is read before its start
            self.offset = self.least_offset
            self.survey(op, sources)

    def survey(self, op: Op, sources: Mapping[Value, Split | None]) -> None:
        self.splits, self.source = dict(sources), {x: x for x in sources}
        self.uses: dict[Value, set[Use]] = defaultdict(set)  # by source
        # For each access to an own row: how far that is past the iteration's, or None if only a check can tell.
        self.own: dict[Op, int | None] = {}
        self.positions: dict[Value, Division] = {}  # the numbers that are likely to be own positions
        self.inner_indices: list[Value] = []
        self.visit(op.blocks[0], is_outermost=True)

    def visit(self, block: Block, is_outermost: bool = False) -> None:
        for op in block.ops:
            for position, x in enumerate(op.operands):
                if x in self.source and (use := self.use_of(op, position)):
                    self.uses[self.source[x]].add(use)
            if op.primitive is loop:
                self.inner_indices.append(op.blocks[0].params[0])
            for inner in op.blocks:
                self.visit(inner)
            self.follow_positions(op)
        for x in (x for x in block.outputs if x in self.source and not (is_outermost and x in block.params)):
            self.uses[self.source[x]].add(Use.ESCAPE if isinstance(x.type, Array) else Use.ALL_ROWS)

    def use_of(self, op: Op, position: int) -> Use | None:
        """None if it only looks at sizes, or makes another value with all the rows."""
        x = op.operands[position]
        if op.primitive is dim:
            return None
        if isinstance(x.type, Array) and (op.blocks or op.primitive in (call, put)):
            return Use.ESCAPE
        if (split := self.splits[x]) is None or op.primitive in (overlap, rereads):
            return Use.ELEMENT
        if position or op.primitive not in (read, write, view, reshape, sized, take):
            return Use.ALL_ROWS
        if op.primitive in (read, write) and index_of(op):
            return self.row_use(op, split, index_of(op)[split.axis])
        if op.primitive is view and (use := self.view_use(op, split)):
            return use
        passed = None if op.primitive in (write, take) else split if op.primitive is read else self.passed(op, split)
        if passed is None:
            return Use.ALL_ROWS
        self.splits[op.result], self.source[op.result] = passed, self.source[x]
        return None

    def passed(self, op: Op, split: Split) -> Split | None:
        """A slice is left out, as it may differ from iteration to iteration."""
        found = through(op, split, self.is_total)
        return found if found and (op.primitive is not view or found.division == split.division) else None

    def view_use(self, op: Op, split: Split) -> Use | None:
        start, walks = window_of(op).starts[split.axis], walks_along(op, split.axis)
        if not walks:
            return self.row_use(op, split, start)
        if len(walks) == 1 and walks[0].step is ONE and self.is_own_position(start, split):
            self.own[op] = None
            return Use.OWN
        return None

    def is_own_position(self, position: Value, split: Split) -> bool:
        return self.positions.get(position) == split.division and is_one_run(split.division)

    def row_use(self, op: Op, split: Split, position: Value) -> Use:
        has_one_more = isinstance(split.division, Bounds)
        rows = split.division.rows if isinstance(split.division, Bounds) else split.division
        if (offset := offset_from(position, self.index)) is not None:
            if self.division is None:
                self.division, self.offset, self.least_offset = rows, offset, offset
            if rows == self.division:
                self.least_offset = min(self.least_offset, offset)
            if rows == self.division and 0 <= offset - self.offset <= has_one_more:
                self.own[op] = offset - self.offset
                return Use.OWN
        if self.is_own_position(position, split):
            self.own[op] = None
            return Use.OWN
        if any(offset_from(position, index) is not None for index in self.inner_indices):
            return Use.ALL_ROWS
        return Use.STORE if op.primitive is write else Use.ELEMENT

    def follow_positions(self, op: Op) -> None:
        if op.primitive is read and op in self.own:
            found = self.points_into(self.source[op.operands[0]], True)
        elif op.primitive is read and (row := op.operands[0].made_by(view)) in self.own and row:
            found = self.points_into(self.source[row.operands[0]], True)
        elif op.primitive is if_:
            for result, *outputs in zip(op.results, *(block.outputs for block in op.blocks), strict=True):
                self.positions.update((result, self.positions[x]) for x in outputs if x in self.positions)
            return
        elif op.primitive is loop:
            return
        else:
            data = op.operands[op.primitive is ew.select :] if op.primitive in (*_KEEP_A_POSITION, ew.add) else []
            found = next(filter(None, map(self.positions.get, data)), None)
            # The entries of a row are counted from its first. The row after an own one may be another worker's.
            if op.primitive is ew.add and not (isinstance(found, Counted) and literal(op.operands[1]) is None):
                return
        if found:
            self.positions[op.result] = found
