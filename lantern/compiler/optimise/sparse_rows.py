"""Makes an array that is only used a few rows at a time cost just those rows: the gradient of an embedding table.

Such an array is not zeroed when it is made. A row is zeroed when it is first touched, and entered in a list, which is
what `touched_rows` then gives. The rows lie in the order of that list, so only the array's first ones take memory.
For any other array, `touched_rows` gives all the rows.
"""

from __future__ import annotations

from lantern.compiler.ir.builder import Builder, append, located, named, region
from lantern.compiler.ir.nodes import ONE, ZERO, Block, Op, Program, Value, blocks_of, constant, substitute, walk
from lantern.compiler.ir.types import FLOAT, INT
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import if_, repeat
from lantern.compiler.ops.memory import alloc, allocates_zeros, new, read, touched_rows, write
from lantern.compiler.ops.regions import parallel
from lantern.compiler.ops.sizes import dim, shape_of
from lantern.compiler.ops.views import Walk, Window, iota, part_at, root_of, spread, view, window_of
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
            for op in ops:
                with located(op.location):
                    for array in (array for array, each in sums.items() if each.end is op):
                        lists[array].add_wide_sums()
                    if op.primitive is touched_rows:
                        (array,) = op.operands
                        answers[op.result] = new(lists[array].rows() if array in sparse else iota(dim(array, axis=0)))
                        continue
                    if op.primitive in (read, write) and (root := root_of(op.operands[0])) in sparse:
                        place = lists[root].touch(_row_of(op))
                        if root in sums and op in sums[root].additions:
                            lists[root].add_widely(op, place)
                            continue
                        op.operands = _in_row(op, root, place)
                    append(op)
                    if op.primitive is alloc and op.result in sparse:
                        op.attrs = alloc.attrs(op)._replace(zeroed=False)
                        lists[op.result] = _RowList(op.result, has_long_sums=op.result in sums)
    substitute(program.body, answers)


def _used_by_rows(program: Program, arrays: set[Value]) -> set[Value]:
    arrays -= {root_of(x) for block in blocks_of(program.body) for x in block.outputs}
    for op in walk(program.body):
        if op.primitive is parallel:  # its threads would share the list
            arrays -= {root_of(x) for inner in walk(op.blocks[0]) for x in inner.operands}
        elif op.primitive not in (view, dim, touched_rows):
            is_access = op.primitive in (read, write) and _row_of(op) is not None
            arrays -= set(map(root_of, op.operands[is_access:]))
    return arrays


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

    def __init__(self, array: Value, has_long_sums: bool) -> None:
        self.array, height = array, dim(array, axis=0)
        self.listed = named(alloc(height, dtype=INT, zeroed=False), f"{array.name}_rows")
        self.places = named(alloc(height, dtype=INT, zeroed=False), f"{array.name}_places")
        self.count = named(alloc(dtype=INT, zeroed=True), f"{array.name}_touched")
        self.wide: Value | None = None
        if has_long_sums:
            self.wide = named(alloc(*shape_of(array), dtype=FLOAT, zeroed=False), f"{array.name}_wide")

    def touch(self, row: Value | None) -> Value:
        """Gives its place in the list."""
        place, count = read(self.places, row), read(self.count)
        is_plausible = ew.bitwise_and(ew.greater_equal(place, 0), ew.less(place, count))
        is_listed = ew.bitwise_and(is_plausible, ew.equal(read(self.listed, ew.select(is_plausible, place, 0)), row))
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
