"""Makes an array that is only used a few rows at a time cost just those rows: the gradient of an embedding table.

Such an array is not zeroed when it is made. A row is zeroed when it is first written, and entered in a list, which is
what `touched_rows` then gives. The rows lie in the order of that list, in room for as many as the program can write.
For any other array, `touched_rows` gives all the rows.
"""

from __future__ import annotations

import functools

from lantern.compiler.ir.builder import Builder, append, located, named, region
from lantern.compiler.ir.nodes import (
    ONE,
    ZERO,
    Block,
    Op,
    Program,
    Value,
    blocks_of,
    constant,
    defined_in,
    substitute,
    walk,
)
from lantern.compiler.ir.types import FLOAT, INT
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import if_, loop, repeat
from lantern.compiler.ops.memory import alloc, allocates_zeros, new, read, touched_rows, write
from lantern.compiler.ops.regions import parallel
from lantern.compiler.ops.rules import emit_like
from lantern.compiler.ops.sizes import dim, shape_of
from lantern.compiler.ops.views import Walk, Window, iota, part_at, root_of, spread, view, window_of
from lantern.compiler.optimise.dead_code import remove_dead_code
from lantern.compiler.optimise.long_sums import long_sums_in


def track_touched_rows(program: Program) -> None:
    asked = dict.fromkeys(op.operands[0] for op in walk(program.body) if op.primitive is touched_rows)
    if not asked:
        return
    sparse = _used_by_rows(program, {x for x in asked if x.op and allocates_zeros(x.op)})
    sums = {each.made.result: each for each in long_sums_in(program) if each.made.result in sparse}
    lists, answers = dict[Value, _RowList](), dict[Value, Value]()
    for block in list(blocks_of(program.body)):
        ops, block.ops = block.ops, []
        with Builder(block):
            for position, op in enumerate(ops):
                with located(op.location):
                    for array in (array for array, each in sums.items() if each.end is op):
                        lists[array].add_wide_sums()
                    if op.primitive is touched_rows:
                        (array,) = op.operands
                        answers[op.result] = new(lists[array].rows() if array in sparse else iota(dim(array, axis=0)))
                        continue
                    if op.primitive in (read, write) and (root := root_of(op.operands[0])) in sparse:
                        place = (lists[root].enter if op.primitive is write else lists[root].find)(_row_of(op))
                        if root in sums and op in sums[root].additions:
                            lists[root].add_widely(op, place)
                            continue
                        op.operands = _in_row(op, lists[root].array, place)
                    if op.primitive is alloc and op.result in sparse:
                        room = _most_written_rows(op, ops[position + 1 :])
                        lists[op.result] = _RowList(op.result, room, has_long_sums=op.result in sums)
                    append(op)
    substitute(program.body, answers)
    remove_dead_code(program)  # the arrays of full size, and their views


def _used_by_rows(program: Program, arrays: set[Value]) -> set[Value]:
    arrays -= {root_of(x) for block in blocks_of(program.body) for x in block.outputs}
    for op in walk(program.body):
        if op.primitive is parallel:  # its threads would share the list
            arrays -= {root_of(x) for inner in walk(op.blocks[0]) for x in inner.operands}
        elif op.primitive not in (view, dim, touched_rows):
            is_access = op.primitive in (read, write) and _row_of(op) is not None
            arrays -= set(map(root_of, op.operands[is_access:]))
    return arrays


def _most_written_rows(made: Op, later: list[Op]) -> Value:
    """Emits a bound where the array is made: its height, unless the counts of the loops that write it are known."""
    height, rest = made.operands[0], Block(ops=later)
    unknown = {x for block in blocks_of(rest) for x in defined_in(block)}

    def now(count: Value) -> Value | None:
        if count not in unknown:
            return count
        op = count.made_by(ew.maximum, ew.minimum, ew.add, ew.subtract, ew.multiply)
        operands = list(filter(None, map(now, op.operands))) if op else []
        return emit_like(op, *operands) if op and len(operands) == len(op.operands) else None

    def writes_in(ops: list[Op]) -> Value:
        found = ZERO
        for op in ops:
            own = ONE if op.primitive is write and root_of(op.operands[0]) is made.result else ZERO
            inner = functools.reduce(ew.add, (writes_in(block.ops) for block in op.blocks), own)
            if inner is not ZERO and op.blocks and op.primitive is not if_:
                count = (now(op.operands[0]) if op.primitive is loop else None) or height
                inner = ew.multiply(inner, ew.minimum(ew.maximum(count, 0), height))
            found = found if inner is ZERO else ew.minimum(ew.add(found, inner), height)
        return found

    return writes_in(later)


def _row_of(access: Op) -> Value | None:
    """The one row of its root that a read or write stays in, if there is one."""
    if op := access.operands[0].made_by(view):
        window = window_of(op)
        return window.starts[0] if window.starts and all(step.along != 0 for step in window.walks) else None
    return next(iter(access.operands[1 + (access.primitive is write) :]), None)


def _in_row(access: Op, array: Value, row: Value) -> list[Value]:
    """The operands of the same access to that row of that array."""
    target, *others = access.operands
    if op := target.made_by(view):
        window = window_of(op)
        return [Window([row, *window.starts[1:]], window.sizes, window.walks).of(array), *others]
    others[access.primitive is write] = row
    return [array, *others]


class _RowList:
    """A row is in the list if its place there holds it, so the places need no first values (Briggs and Torczon)."""

    def __init__(self, whole: Value, room: Value, has_long_sums: bool) -> None:
        """One more row, of zeros, stands for all those that have not been written."""
        (height, *others), self.room, name = shape_of(whole), room, whole.name
        sizes, holds_adjoint = [ew.add(room, 1), *others], bool(whole.op and alloc.attrs(whole.op).holds_adjoint)
        self.array = named(alloc(*sizes, dtype=whole.dtype, zeroed=False, holds_adjoint=holds_adjoint), name)
        self.listed = named(alloc(sizes[0], dtype=INT, zeroed=False), f"{name}_rows")
        self.places = named(alloc(height, dtype=INT, zeroed=False), f"{name}_places")
        self.count = named(alloc(dtype=INT, zeroed=True), f"{name}_touched")
        self.wide = named(alloc(*sizes, dtype=FLOAT, zeroed=False), f"{name}_wide") if has_long_sums else None
        _clear(part_at(self.array, [room]))

    def _look_up(self, row: Value | None) -> tuple[Value, Value]:
        place = read(self.places, row)
        is_plausible = ew.bitwise_and(ew.greater_equal(place, 0), ew.less(place, read(self.count)))
        return ew.bitwise_and(is_plausible, ew.equal(read(self.listed, ew.select(is_plausible, place, 0)), row)), place

    def find(self, row: Value | None) -> Value:
        return ew.select(*self._look_up(row), self.room)

    def enter(self, row: Value | None) -> Value:
        """Gives its place in the list."""
        (is_listed, place), count = self._look_up(row), read(self.count)
        with region() as enter:
            _clear(part_at(self.array, [count]))
            if self.wide is not None:
                _clear(part_at(self.wide, [count]))
            write(self.listed, row, count)
            write(self.places, count, row)
            write(self.count, ew.add(count, 1))
        if_(is_listed, Block(), enter.block)
        return ew.select(is_listed, place, count)

    def add_widely(self, addition: Op, place: Value) -> None:
        assert self.wide is not None
        target, terms, *index = _in_row(addition, self.wide, place)
        write(target, ew.cast(terms, dtype=FLOAT), *index, add=True)

    def add_wide_sums(self) -> None:
        def add_row(place: Value) -> None:
            assert self.wide is not None
            sums = ew.cast(read(part_at(self.wide, [place])), dtype=self.array.dtype)
            write(part_at(self.array, [place]), sums, add=True)

        repeat(read(self.count), add_row)

    def rows(self) -> Value:
        return read(Window([ZERO], [read(self.count)], [Walk(0, 0, ONE)]).of(self.listed))


def _clear(row: Value) -> None:
    write(row, spread(constant(0, row.dtype), shape_of(row)))
