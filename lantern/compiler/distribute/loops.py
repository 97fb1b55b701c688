"""Emits loops by their plans."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from lantern.compiler.analysis.flows import Node
from lantern.compiler.boundary import actions
from lantern.compiler.distribute.divisions import Split, is_one_run
from lantern.compiler.distribute.emitter import Emitter, OwnRows
from lantern.compiler.distribute.loop_plans import LoopPlan, sums_of_sums
from lantern.compiler.distribute.moves import refuse_unless, with_item
from lantern.compiler.distribute.schemes import Scheme
from lantern.compiler.distribute.shapes import walks_along
from lantern.compiler.ir.builder import region
from lantern.compiler.ir.nodes import ONE, TRUE, ZERO, Op, Value, constant, walk
from lantern.compiler.ir.types import BOOL, FLOAT, INT, Tensor
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import is_counted, loop
from lantern.compiler.ops.memory import read, write
from lantern.compiler.ops.views import view

_OVERFLOW = partial(OverflowError, "the integer does not fit in the 64 bits that compiled code has")


@dataclass
class _WithinLoop:
    """Only what the plan says is split there, and nothing needs an exchange."""

    splits: Mapping[Value, Split]
    schemes: Mapping[Op, Scheme] = field(default_factory=dict)
    plans: Mapping[Op, LoopPlan | None] = field(default_factory=dict)

    def split_of(self, x: Node | None) -> Split | None:
        return self.splits.get(x)  # type: ignore[arg-type]

    def is_spread(self, x: Value) -> bool:
        return x in self.splits

    def involves_splits(self, op: Op) -> bool:
        return False


def emit_planned(e: Emitter, op: Op, plan: LoopPlan) -> None:
    operands, copies = e.whole(op.operands), {x: e.placed(x, None) for x in plan.gathered}
    inner = replace(e, known=_WithinLoop(plan.splits), values=ChainMap(copies, e.values))
    if plan.division is None:
        body = inner.rewritten(op.blocks[0], [None] * len(op.blocks[0].outputs))
        results = e.append_like(op, operands, [body])
    else:
        rows = _OverRows(replace(inner, is_uniform=False, has_partial_adjoints=False), op, plan, operands[0])
        results = rows.in_turns(operands[1:]) if plan.combines is None else rows.at_once(operands[2:], plan.combines)
    e.receive(op.results, results)


class _OverRows:
    def __init__(self, e: Emitter, op: Op, plan: LoopPlan, limit: Value) -> None:
        assert plan.division
        self.e, self.op, self.plan, self.limit, self.division = e, op, plan, limit, plan.division
        first, length, _ = e.mover.extent(plan.division)
        self.start, self.first_row, self.count = first, ZERO, length
        if plan.offset or not e.placement.is_total(op.operands[0], plan.division):
            # The last worker also runs the iterations past the last row, in which an access is an error.
            is_last = ew.equal(e.mover.workers.rank, e.mover.workers.count - 1)
            stop = ew.select(is_last, limit, ew.minimum(ew.add(ew.add(first, length), -plan.offset), limit))
            self.start = ew.maximum(ew.add(first, -plan.offset), 0)
            self.first_row = ew.subtract(ew.add(self.start, plan.offset), first)
            self.count = ew.subtract(ew.maximum(stop, self.start), self.start)

    def run(self, count: Value, go: Value, initial: Sequence[Value]) -> list[Value]:
        """Gives the number of iterations, whether the loop would go on, and the carried values."""
        (body,), may_stop = self.op.blocks, not is_counted(self.op)
        with region(self.e.params_for(body)) as builder:
            step, *carried = builder.block.params
            is_simple = is_one_run(self.division)
            index = ew.add(step, self.start) if is_simple else self.e.mover.position_of(self.division, step)
            e = replace(self.e, own=OwnRows(self.plan.own, ew.add(step, self.first_row)))
            e.receive(body.params, [index, *carried])
            e.visit_block(body)
            builder.block.outputs = e.whole(body.outputs)
        if may_stop:
            builder.block.params.insert(1, Value(Tensor(BOOL), "go"))
            builder.block.outputs.insert(1, builder.block.outputs[0])
        done, *ends = loop(count, go, [*[go] * may_stop, *initial], builder.block, loop.attrs(self.op))
        return [done, *[TRUE] * (not may_stop), *ends]

    def at_once(self, initial: Sequence[Value], combines: Mapping[Value, ew.Elementwise]) -> list[Value]:
        mover, ways = self.e.mover, [combines[x] for x in self.op.blocks[0].params[1:]]
        arrays = [(self.e.values[x], combines[x]) for x in self.plan.changed]
        for array, combine in arrays:
            _start_sum(self.e, array, combine)
        _, _, *ends = self.run(self.count, TRUE, list(map(mover.first_term, initial, ways)))
        for array, combine in arrays:
            _end_sum(self.e, array, combine)
        if any(op.primitive in (ew.add_overflows, ew.subtract_overflows) for op in walk(self.op.blocks[0])):
            for x in (x for x, way in zip(ends, ways, strict=True) if way is ew.add and x.type == Tensor(INT)):
                size = ew.absolute(mover.reduced(ew.cast(x, dtype=FLOAT), ew.add))
                refuse_unless(ew.less(size, 2.0**63), self.op.location, _OVERFLOW)
        return [ew.maximum(self.limit, 0), *map(mover.reduced, ends, ways)]

    def in_turns(self, initial: Sequence[Value]) -> list[Value]:
        mover, purpose = self.e.mover, "take turns, since each iteration needs the one before"

        def turn(worker: Value, count: Value, go: Value, *carried: Value) -> list[Value]:
            is_mine = ew.equal(mover.workers.rank, worker) if mover.workers.count > 1 else TRUE
            done, *ends = self.run(ew.select(is_mine, self.count, 0), TRUE if is_counted(self.op) else go, carried)
            for array in self.plan.changed:
                mover.hand_on(self.e.values[array], is_mine, purpose)
            count = ew.add(count, mover.combined(done, ew.add, purpose))
            return [count, *(mover.broadcast(x, is_mine, purpose) for x in ends)]

        count, _, *ends = _repeat_loosely(mover.workers.count, turn, [ZERO, *initial], self.op.results[1:])
        return [ew.maximum(self.limit, 0) if is_counted(self.op) else count, *ends]


def _repeat_loosely(
    count: int, step: Callable[..., list[Value]], initial: Sequence[Value], likes: Sequence[Value]
) -> Sequence[Value]:
    """`repeat`, where the last carried values have the types of `likes`, whose sizes may vary."""
    if count == 1:
        return step(ZERO, *initial)
    types = [x.type for x in (ONE, *initial[: len(initial) - len(likes)], *likes)]
    with region(list(map(Value, types))) as body:
        body.block.outputs = [TRUE, *step(*body.block.params)]
    return loop(constant(count), TRUE, initial, body.block)[1:]


def _start_sum(e: Emitter, array: Value, combine: ew.Elementwise) -> None:
    if combine is ew.add and e.mover.workers.count > 1:
        write(array, e.mover.first_term(read(array), combine))


def _end_sum(e: Emitter, array: Value, combine: ew.Elementwise) -> None:
    if e.mover.workers.count > 1:
        write(array, e.mover.reduced(read(array), combine))


def emit_own_access(e: Emitter, op: Op, own: OwnRows) -> None:
    split = e.known.split_of(op.operands[0])
    assert split
    operands = [e.values[op.operands[0]], *e.whole(op.operands[1:])]
    at = 1 + (op.primitive is write) + split.axis
    if (offset := own.accesses[op]) is not None:
        e.emit(op, with_item(operands, at, ew.add(own.row, offset)))
        return
    is_held, place = e.mover.locate(split.division, operands[at])
    if op.primitive is view and (walks := walks_along(op, split.axis)):
        size, length = e.window_of(op).sizes[walks[0].axis], e.mover.extent(split.division).length
        is_held = ew.bitwise_or(ew.equal(size, 0), ew.bitwise_and(is_held, ew.less_equal(ew.add(place, size), length)))
    refuse_unless(is_held, op.location, actions.not_held, operands[at])
    e.emit(op, with_item(operands, at, place))


def emit_with_deferred_sums(e: Emitter, op: Op, emit: Callable[[Emitter, Op], None]) -> None:
    """A loop that only adds sums over rows to an array, as one over blocks of rows does, combines that array once."""

    def is_partial(maker: Op) -> bool:
        return maker not in e.deferred and e.known.schemes.get(maker, Scheme()).combine is ew.add

    found = sums_of_sums(op, e.placement.aliases) if e.known.involves_splits(op) else ()
    sums = {x: makers for x, makers in found if not e.known.is_spread(x) and all(map(is_partial, makers))}
    for array in sums:
        _start_sum(e, e.values[array], ew.add)
    emit(replace(e, deferred=e.deferred.union(*sums.values())), op)
    for array in sums:
        _end_sum(e, e.values[array], ew.add)
