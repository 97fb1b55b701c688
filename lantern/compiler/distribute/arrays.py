"""How a worker makes, views, reads and writes arrays that are split, outside loops over rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lantern.compiler.boundary import actions
from lantern.compiler.distribute.divisions import Bounds, is_one_run
from lantern.compiler.distribute.emitter import Emitter
from lantern.compiler.distribute.moves import neutral, refuse_unless, run_along, with_item
from lantern.compiler.distribute.shapes import views_from_root
from lantern.compiler.ir.builder import region
from lantern.compiler.ir.nodes import FALSE, ZERO, Block, Op, Primitive, Value
from lantern.compiler.ir.types import INT, Tensor
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import if_
from lantern.compiler.ops.element_loops import for_each
from lantern.compiler.ops.host import check
from lantern.compiler.ops.memory import alloc, index_of, load_at, new, read, store_at, write
from lantern.compiler.ops.rules import emit_like
from lantern.compiler.ops.sizes import dim, shape_of, sized
from lantern.compiler.ops.views import reshape, spread, view


def _view(e: Emitter, op: Op) -> None:
    base, split = e.known.split_of(op.operands[0]), e.known.split_of(op.result)
    if base and split:
        e.define(op.result, e.local_view(op, e.values[op.operands[0]], base, split))
    elif isinstance(op.result.type, Tensor):
        e.define(op.result, e.whole_view(op))


def _read(e: Emitter, op: Op) -> None:
    x, index = op.operands[0], e.whole(index_of(op))
    split = e.known.split_of(x)
    if not (index and split):
        e.define(op.result, read(e.contents(x, split), *index))
        return
    is_held, place = e.mover.locate(split.division, index[split.axis])
    local = with_item(index, split.axis, place)
    e.define(op.result, e.mover.from_holder(is_held, lambda: read(e.values[x], *local), [], "fetch an element"))


def _write(e: Emitter, op: Op) -> None:
    (array, x), index = op.operands[:2], e.whole(index_of(op))
    split = e.known.split_of(array)
    x = e.placed(x, None if index else split)
    if not e.known.is_spread(array) or (split and not index):
        e.emit(op, [e.values[array], x, *index])
        return
    if split:
        is_held, place = e.mover.locate(split.division, index[split.axis])
        target, index = e.values[array], with_item(index, split.axis, place)
    else:
        first, *others = (each for each in views_from_root(array) if not e.known.split_of(each.result))
        base = e.known.split_of(first.operands[0])
        assert base, "the placement pins an array that is written through a view of several workers' rows"
        is_held, window = e.own_row(first, base)
        target = window.of(e.values[first.operands[0]])
        for each in others:
            target = emit_like(each, target, *e.whole(each.operands[1:]))
    with region() as held:
        emit_like(op, target, x, *index)
    if_(is_held, held.block, Block())


def _dim(e: Emitter, op: Op) -> None:
    (x,), axis = op.operands, dim.attrs(op).axis
    if (split := e.known.split_of(x)) and split.axis == axis:
        e.values[op.result] = e.mover.extent(split.division).total
    else:
        e.define(op.result, dim(e.values[x], axis=axis))


def _alloc(e: Emitter, op: Op) -> None:
    split = e.known.split_of(op.result)
    assert split
    e.emit(op, with_item(e.whole(op.operands), split.axis, e.mover.extent(split.division).length))


def _new(e: Emitter, op: Op) -> None:
    e.emit(op, [e.placed(op.operands[0], e.known.split_of(op.result))])


def _check(e: Emitter, op: Op) -> None:
    """Only an error needs its arrays."""
    with region() as failing:
        emit_like(op, FALSE, *e.whole(op.operands[1:]))
    if_(e.placed(op.operands[0], None), Block(), failing.block)


# Each is for an operation with a split operand or result.
RULES: dict[Primitive, Callable[[Emitter, Op], None]] = {view: _view, reshape: _view, sized: _view, read: _read}
RULES |= {write: _write, dim: _dim, alloc: _alloc, new: _new, check: _check}


def taken(e: Emitter, op: Op) -> Value:
    """Spells out a `take`, whether or not anything is split."""
    x, indices = op.operands
    rows, wanted = e.known.split_of(x), e.known.split_of(op.result)
    if rows is None or rows.axis:
        source = e.placed(x, rows)
        return _own_rows(source, _from_the_start(e.placed(indices, None if rows else wanted), dim(source, axis=0)))
    first, _, count = e.mover.extent(rows.division)
    if wanted and is_one_run(rows.division) and e.placement.points_into(indices) == rows.division:
        return _own_rows(e.values[x], ew.subtract(e.placed(indices, wanted), first))
    listed, source = _from_the_start(e.placed(indices, None), count), e.values[x]
    sizes = [*shape_of(listed), *shape_of(source)[1:]]
    e.mover.require_small(sizes, x.dtype, e.where)
    found = new(spread(neutral(x.dtype), sizes))

    def copy_if_held(at: Sequence[Value]) -> None:
        is_held, place = e.mover.locate(rows.division, read(listed, *at))
        with region() as held:
            store_at(found, at, load_at(source, [place]))
        if_(is_held, held.block, Block())

    for_each(shape_of(listed), copy_if_held, independent=False)
    return e.moved(e.mover.merged(read(found), "fetch rows by their numbers"), None, wanted)


def closed_pointers(e: Emitter, op: Op) -> Value:
    split = e.known.split_of(op.result)
    starts, entries = (e.placed(x, split and e.known.split_of(x)) for x in op.operands)
    first = e.mover.extent(split.division.entries).first if split and isinstance(split.division, Bounds) else ZERO
    count, end = dim(starts, axis=0), ew.add(first, dim(entries, axis=0))
    pointers = alloc(ew.add(count, 1), dtype=starts.dtype, zeroed=False)
    write(run_along(pointers, 0, ZERO, count), starts)
    write(pointers, ew.cast(end, dtype=starts.dtype), count)
    if split:  # the entries may have been dealt in another way than their rows
        start = ew.cast(read(pointers, ZERO), dtype=INT)
        refuse_unless(ew.equal(start, first), op.location, actions.not_held, start)
    return read(pointers)


def _from_the_start(indices: Value, count: Value) -> Value:
    return ew.select(ew.less(indices, 0), ew.add(indices, count), indices)


def _own_rows(x: Value, indices: Value) -> Value:
    found = alloc(*shape_of(indices), *shape_of(x)[1:], dtype=x.dtype, zeroed=False)
    for_each(shape_of(indices), lambda at: store_at(found, at, load_at(x, [read(indices, *at)])), independent=False)
    return read(found)
