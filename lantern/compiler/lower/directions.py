"""Computes several columns, or rows, of a Jacobian side by side in vector lanes, and what they share only once.

The loop over the directions comes to take a strip of them at a time. All take the same path, since that depends on the
values and never on their derivatives. So the control flow stays, each run of operations that differ between directions
becomes an innermost loop over the lanes, and each array that differs gets a last axis for them.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from functools import reduce

from lantern.compiler.analysis.aliases import Aliases
from lantern.compiler.analysis.reach import close
from lantern.compiler.ir.builder import Builder, append, current, located, named, region
from lantern.compiler.ir.nodes import (
    TRUE,
    ZERO,
    Block,
    Constant,
    Effect,
    Op,
    Program,
    Value,
    blocks_of,
    constant,
    defined_in,
    insert_before,
    literal,
    replaced,
    substitute,
    undefined,
    walk,
)
from lantern.compiler.ir.types import INT, Array, Tensor
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import LoopAttrs, LoopKind, if_, is_counted, is_element_loop, loop
from lantern.compiler.ops.memory import alloc, index_of, is_addition, read, write
from lantern.compiler.ops.rules import emit_like
from lantern.compiler.ops.shadows import fork, shadow
from lantern.compiler.ops.sizes import dim, shape_of
from lantern.compiler.ops.views import Window, product, reshape, root_of, view, window_from

MOST_LANES, LANES_IF_UNKNOWN, VECTOR = 32, 8, 4


def widen_directions(program: Program) -> None:
    """Of nested loops, the innermost is widened."""
    marks = [op for op in walk(program.body) if op.primitive is ew.direction]
    indices = {op.operands[0] for op in marks}
    for op in marks:
        op.primitive = ew.stop_gradient
    if not marks:
        return
    substitute(program.body, {op.result: op.operands[0] for op in marks})
    aliases, widened = Aliases(program), set[Op]()
    for block in reversed(list(blocks_of(program.body))):
        ops, block.ops = block.ops, []
        with Builder(block):
            for op in ops:
                if (
                    op.primitive is loop
                    and op.blocks[0].params[0] in indices
                    and widened.isdisjoint(walk(op.blocks[0]))
                ):
                    if (differences := _Differences(op, aliases)).can_be_widened():
                        with located(op.location):
                            _widen(op, differences)
                        widened.add(op)
                append(op)


class _Differences:
    """What differs between the iterations of the loop: numbers, views, and the contents of classes of memory."""

    def __init__(self, op: Op, aliases: Aliases) -> None:
        self.op, self.aliases, (body,) = op, aliases, op.blocks
        self.ops = list(walk(body))
        self.inside = {value for block in blocks_of(body) for value in defined_in(block)}
        self.found: set[Hashable] = {body.params[0]}
        close(self.found, [edge for inner in self.ops for edge in self.edges(inner)])

    def edges(self, op: Op) -> Iterator[tuple[Hashable, Hashable]]:
        if op.primitive in (if_, loop):
            yield from self.aliases.flows.edges(op)
        elif op.primitive is write:
            yield from ((x, ("in", self.aliases.touched_by(op))) for x in op.operands)
        else:
            yield from ((x, result) for x in op.operands for result in op.results)
            if op.primitive is read:
                yield ("in", self.aliases.touched_by(op)), op.result

    def holds_differences(self, x: Value) -> bool:
        return isinstance(x.type, Array) and ("in", self.aliases.of(x)) in self.found

    def is_wide(self, x: Value) -> bool:
        """Whether it lies in a buffer that each direction has for itself."""
        return self.holds_differences(x) and root_of(x) in self.inside

    def can_be_widened(self) -> bool:
        (body,) = self.op.blocks
        return is_counted(self.op) and len(body.params) == 1 and all(map(self.can_follow, self.ops))

    def can_follow(self, op: Op) -> bool:
        if op.primitive in (if_, loop):
            steering = op.operands[:2] + [op.blocks[0].outputs[0]] if op.primitive is loop else op.operands
            passed = [*op.operands, *op.results, *(x for block in op.blocks for x in block.outputs)]
            return self.found.isdisjoint(steering) and all(map(self.can_be_passed, passed))
        if op.primitive in (read, write) and self.holds_differences(op.operands[0]):  # outside, only the Jacobian does
            return self.is_wide(op.operands[0]) or (op.primitive is write and not is_addition(op))
        if op.primitive in (read, view, reshape) or isinstance(op.primitive, ew.Elementwise):
            return True
        if op.primitive is dim:
            (x,) = op.operands
            return x not in self.found and (root_of(x) is x or not self.is_wide(x))
        is_plain = op.primitive.effect is not Effect.REGIONS and op.primitive not in (shadow, fork)
        touched = op.operands if op.primitive is alloc else op.operands + op.results
        return is_plain and not any(x in self.found or self.holds_differences(x) for x in touched)

    def can_be_passed(self, x: Value) -> bool:
        if not isinstance(x.type, Array) or isinstance(x, Constant):
            return True
        if not self.holds_differences(x):
            return x not in self.found
        return x in self.inside and root_of(x) is x and x.type.contiguous


def _widen(op: Op, differences: _Differences) -> None:
    """The last strip repeats the last direction in its spare lanes, which store the same numbers again."""
    (body,), count = op.blocks, op.operands[0]
    width = LANES_IF_UNKNOWN
    if known := literal(count):
        strips = -(-known // MOST_LANES)
        width = known if known < VECTOR else -(-known // (strips * VECTOR)) * VECTOR
    op.operands[0] = ew.floor_divide(ew.add(count, width - 1), width)
    last = ew.subtract(count, 1)
    with region([Value(Tensor(INT), "strip")]) as strip:
        first = ew.multiply(strip.block.params[0], width)
        widener = _Widener(differences, width, first, last if not known or known % width else None)
        widener.emit(body.ops)
        widener.close_run()
        strip.block.outputs = [TRUE]
    op.blocks = [strip.block]


class _Run:
    """A loop over the lanes that is still being built, and will go after what has been emitted around it so far."""

    def __init__(self) -> None:
        self.home, self.lane = current(), Value(Tensor(INT), "lane")
        self.builder = Builder(Block([self.lane], [], [TRUE]), self.home)
        self.values: dict[Value, Value] = {}
        self.loads: set[Hashable] = set()
        self.op: Op | None = None  # once it is closed


class _Widener:
    def __init__(self, differences: _Differences, width: int, first: Value, last: Value | None) -> None:
        self.differences, self.width, self.first, self.last = differences, constant(width), first, last
        self.index = differences.op.blocks[0].params[0]
        self.run: _Run | None = None
        self.makers: dict[Value, _Run] = {}
        self.cells: dict[Value, Value] = {}  # for a number that differs, the array of its lanes
        self.wide: dict[Value, Value] = {}

    def emit(self, ops: Sequence[Op]) -> None:
        found, is_wide = self.differences.found, self.differences.is_wide
        for op in ops:
            with located(op.location):
                if op.primitive in (if_, loop):
                    self.close_run()
                    (self.emit_branch if op.primitive is if_ else self.emit_loop)(op)
                elif op.primitive in (view, reshape) and (op.result in found or is_wide(op.result)):
                    continue  # each access goes to the buffer itself
                elif op.primitive is alloc and is_wide(op.result):
                    self.wide[op.result] = named(emit_like(op, *op.operands, self.width), op.result.name)
                elif not found.isdisjoint(op.operands + op.results) or (
                    op.primitive is write and is_wide(op.operands[0])
                ):
                    self.emit_in_lanes(op)
                else:
                    if self.run and not self.run.loads.isdisjoint(self.differences.aliases.writes(op)):
                        self.close_run()
                    op.operands = replaced(op.operands, self.wide)
                    append(op)

    def open_run(self) -> _Run:
        self.run = self.run or _Run()
        return self.run

    def close_run(self) -> None:
        if self.run:
            attrs = LoopAttrs(LoopKind.OVER_ELEMENTS, in_lanes=True)
            self.run.op = loop(self.width, TRUE, [], self.run.builder.block, attrs)[0].op
            self.run = None

    def emit_in_lanes(self, op: Op) -> None:
        run = self.open_run()
        with run.builder:
            if op.primitive in (read, write):
                array, *index = self.element(op.operands[0], list(map(self.in_lane, index_of(op))))
                stored = map(self.in_lane, op.operands[1:2] if op.primitive is write else ())
                result = emit_like(op, array, *stored, *index)
                run.loads.add(self.differences.aliases.touched_by(op))
            else:
                result = emit_like(op, *map(self.in_lane, op.operands))
        if op.results:
            run.values[op.result], self.makers[op.result] = named(result, op.result.name), run

    def in_lane(self, x: Value) -> Value:
        """Its value in the open run, whose builder is the current one."""
        run = self.open_run()
        if x not in self.differences.found:
            return x
        if x is self.index:
            index = ew.add(self.first, run.lane)
            return ew.minimum(index, self.last) if self.last else index
        if x not in run.values:
            run.values[x] = read(self.cells.get(x) or self.keep(x), run.lane)
        return run.values[x]

    def keep(self, x: Value) -> Value:
        """Has the run that made a number also store it."""
        maker = self.makers[x]
        with Builder(Block()) as ahead:
            self.cells[x] = self.new_cell(x)
        insert_before(maker.home.block, maker.op, ahead.block.ops)
        with maker.builder:
            write(self.cells[x], maker.values[x], maker.lane)
        return self.cells[x]

    def new_cell(self, x: Value) -> Value:
        return named(alloc(self.width, dtype=x.dtype, zeroed=False), x.name)

    def element(self, array: Value, index: Sequence[Value]) -> list[Value]:
        """The array and the index that stand for these in the open run."""
        assert self.run is not None
        if self.differences.is_wide(array):
            with self.run.home:
                wide = self.wide[root_of(array)]
                rows = named(reshape(wide, product(shape_of(wide)[:-1]), self.width), wide.name)
            return [rows, self.offset(array, index), self.run.lane]
        if (op := array.made_by(view)) and array in self.differences.found:
            return self.element(op.operands[0], self.window(op).base_index(index))
        return [self.own_view(array), *index]

    def own_view(self, array: Value) -> Value:
        if array.op is None or array not in self.differences.found:
            return array
        return emit_like(array.op, self.own_view(array.op.operands[0]), *map(self.in_lane, array.op.operands[1:]))

    def window(self, op: Op) -> Window:
        return window_from(op.operands[0].rank, list(map(self.in_lane, op.operands[1:])), view.attrs(op).walks)

    def offset(self, array: Value, index: Sequence[Value]) -> Value:
        """Of an element, from the start of one direction's buffer."""
        if op := array.made_by(view):
            return self.offset(op.operands[0], self.window(op).base_index(index))
        start, op = ZERO, array.made_by(reshape)
        sizes = list(map(self.in_lane, op.operands[1:])) if op else shape_of(self.wide[array])[:-1]
        if op:
            start = self.offset(op.operands[0], [ZERO] * op.operands[0].rank)
        strides = sizes[array.rank :] or [product(sizes[axis + 1 :]) for axis in range(array.rank)]
        return reduce(ew.add, map(ew.multiply, index, strides), start)

    def store(self, cells: dict[int, Value], values: Sequence[Value]) -> list[Value]:
        """Puts the numbers that differ in their cells, by position, and gives what stands for the other values."""
        if cells:
            with (run := self.open_run()).builder:
                for cell, x in [(cell, self.in_lane(values[n])) for n, cell in cells.items()]:
                    write(cell, x, run.lane)
        self.close_run()
        return [x for n, x in enumerate(values) if n not in cells]

    def cells_for(self, targets: Sequence[Value]) -> dict[int, Value]:
        cells = {n: self.new_cell(x) for n, x in enumerate(targets) if x in self.differences.found}
        self.cells |= {targets[n]: cell for n, cell in cells.items()}
        return cells

    def received(self, targets: Sequence[Value]) -> list[Value]:
        for x in filter(self.differences.is_wide, targets):
            self.wide[x] = Value(Array.dense(x.dtype, (*x.shape, literal(self.width))), x.name, x.op)
        return [self.wide.get(x, x) for x in targets if x not in self.differences.found]

    def passed(self, values: Sequence[Value], targets: Sequence[Value]) -> list[Value]:
        pairs = zip(values, targets, strict=True)
        return [
            undefined(to.type) if isinstance(x, Constant) and x.literal is None else self.wide.get(x, x)
            for x, to in pairs
        ]

    def emit_block(self, block: Block, cells: dict[int, Value], targets: Sequence[Value]) -> None:
        with region() as inner:
            self.emit(block.ops)
            block.outputs = self.passed(self.store(cells, block.outputs), targets)
        block.ops = inner.block.ops

    def emit_branch(self, op: Op) -> None:
        cells, op.results = self.cells_for(op.results), self.received(op.results)
        for block in op.blocks:
            self.emit_block(block, cells, op.results)
        append(op)

    def emit_loop(self, op: Op) -> None:
        (body,) = op.blocks
        cells = self.cells_for(body.params)
        self.cells |= {op.results[n]: cell for n, cell in cells.items()}
        body.params, op.results = self.received(body.params), self.received(op.results)
        op.operands[1:] = self.passed(self.store(cells, op.operands[1:]), body.params)
        self.emit_block(body, cells, body.params)
        if is_element_loop(op) and any(inner.primitive is loop for inner in body.ops):
            op.attrs = loop.attrs(op)._replace(in_lanes=False)
        append(op)
