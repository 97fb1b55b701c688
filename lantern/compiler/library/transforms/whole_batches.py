"""`vmap` of straight-line code over arrays, as operations on whole batches.

A long batch goes in chunks, which bounds the memory. All but the last are checkpoints, for a gradient's sake.
The backward pass begins with that one, so it stores its adjoints where the others have to add theirs.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

from lantern.compiler.ir.builder import append, region
from lantern.compiler.ir.nodes import ONE, ZERO, Block, Op, Value, literal
from lantern.compiler.library.numpy.operands import dtype_of, tensor
from lantern.compiler.library.transforms.structures import parts_of, rebuilt
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import if_, repeat
from lantern.compiler.ops.memory import alloc, new, read, write
from lantern.compiler.ops.regions import RefusalAttrs, checkpoint
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.views import Walk, Window, part_at, product, root_of, transpose, view
from lantern.compiler.optimise.batching import Item
from lantern.compiler.stage.branches import staged_region
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.containers import current_journal
from lantern.compiler.stage.nesting import Unreachable, nested
from lantern.compiler.stage.positions import refusal
from lantern.compiler.stage.values import NDArray, is_number, number

CHUNK_BYTES, SHORTEST_CHUNK = 1 << 27, 16  # of all the tensors of a chunk; in items
TYPICAL_SIZE = 256  # stands for one that is known only at run time
LARGEST_WITHOUT_PRODUCT = 256  # elements. Larger items fill the vector lanes alone, and stay in the cache
LARGEST_LOOK_UP = 1 << 14  # elements of a view that the batch has to copy, though an item may read few of them


class _NotWhole(Exception):
    """The batch has to be a loop."""


def as_whole_batch(f: Any, count: Value, over_batched: Callable[[Callable[[Any, int], Any]], Any]) -> Any:
    """A tuple of the stacked result, or None. `over_batched(g)` applies `g(batch, axis)` to the mapped arguments."""
    batches: list[Value] = []
    mark = current_journal().mark()

    def item_of(batch: Any, axis: int) -> Any:
        if not isinstance(batch, NDArray):
            raise _NotWhole
        with builder.parent:  # type: ignore[union-attr]
            order = [axis, *(n for n in range(batch.value.rank) if n != axis)]
            batches.append(transpose(batch.value, order))
            builder.block.params.append(param := Value(part_at(batches[-1], [ZERO]).type))
        if not param.rank:
            return number(read(param), param.dtype.type)
        return NDArray(param, batch.writeable, batch.has_numpy_layout)

    try:
        with staged_region() as builder, nested(boundaries=1, parallel_loops=1):
            result = call(f, *over_batched(item_of))
            _map_arrays(lambda x: builder.block.outputs.append(tensor(x, dtype_of(x))), result)
    except (_NotWhole, Unreachable):
        current_journal().roll_back(mark)
        return None
    item = Item(builder.block)
    if current_journal().roll_back(mark) or not item.can_be_batched() or not _is_worthwhile(item):
        return None
    stacked = iter(_in_chunks(item, count, batches))
    return (_map_arrays(lambda _: NDArray(next(stacked)), result),)


def _map_arrays(function: Callable[[Any], Any], x: Any) -> Any:
    if isinstance(x, NDArray) or is_number(x):
        return function(x)
    if (parts := parts_of(x)) is None and x is not None:
        raise _NotWhole
    return None if parts is None else rebuilt(x, {key: _map_arrays(function, part) for key, part in parts.items()})


def _computed(item: Item) -> list[Value]:
    made = (x for op in item.block.ops if op.primitive not in (view, read, new) for x in op.results)
    return [x for x in made if x in item.varying]


def _copied(item: Item) -> list[Value]:
    """What the batch holds for each item, though it computes nothing: a view at its own place, or a copy to write."""
    computed = set(_computed(item))

    def is_computed(x: Value) -> bool:
        return root_of(x) in computed and _largest([x]) <= _largest([root_of(x)])

    moved = [op for op in item.block.ops if op.primitive is view and not item.varying.isdisjoint(op.operands[1:])]
    filled = [op for op in item.block.ops if op.primitive is new and not is_computed(op.operands[0])]
    return [op.result for op in moved + filled if op.result in item.varying]


def _largest(values: Sequence[Value]) -> int:
    return max((math.prod(TYPICAL_SIZE if n is None else n for n in x.shape) for x in values), default=0)


def _is_worthwhile(item: Item) -> bool:
    if _largest([x for x in _copied(item) if x.made_by(view)]) > LARGEST_LOOK_UP:
        return False
    return item.shares_a_factor() or _largest(_computed(item)) <= LARGEST_WITHOUT_PRODUCT


def _chunk_length(shapes: Iterable[Sequence[Value]]) -> Value:
    elements = reduce(ew.add, map(product, shapes), ONE)
    return ew.maximum(ew.floor_divide(CHUNK_BYTES // 8, elements), SHORTEST_CHUNK)


def _in_chunks(item: Item, count: Value, batches: Sequence[Value]) -> list[Value]:
    outputs, held = item.block.outputs, _computed(item) + _copied(item)
    if literal(count) and not any(None in x.shape for x in held):
        if literal(count) <= literal(_chunk_length(map(shape_of, held))):
            return list(map(new, item.batched(count, batches, outputs)))

    def run(start: Value, length: Value, wanted: Sequence[Value]) -> list[Value]:
        return item.batched(length, [_rows(x, start, length) for x in batches], wanted)

    # The first item shows the sizes. Only its checks survive, and they make those valid.
    shapes = [shape_of(x)[1:] for x in run(ZERO, ONE, outputs + held)]
    chunk = _chunk_length(shapes[len(outputs) :])
    rooms = [alloc(count, *shape, dtype=x.dtype, zeroed=False) for x, shape in zip(outputs, shapes, strict=False)]

    def store(start: Value, length: Value, results: Sequence[Value]) -> None:
        for room, x in zip(rooms, results, strict=True):
            write(_rows(room, start, length), x)

    def early_chunk(index: Value) -> None:
        start = ew.multiply(index, chunk)
        with region() as inside:
            inside.block.outputs = run(start, chunk, outputs)
        error = refusal("a parallel loop reads a list or record that later code changes", "keep that state in arrays")
        op = append(Op(checkpoint, [], RefusalAttrs(error), [inside.block]))
        store(start, chunk, [op.add_result(x.type) for x in inside.block.outputs])

    early = ew.floor_divide(ew.subtract(count, 1), chunk)
    with region() as long:  # what later passes put ahead of the loop then costs a short batch nothing
        repeat(early, early_chunk)
    if_(ew.greater(early, 0), long.block, Block())
    start = ew.multiply(early, chunk)
    length = ew.subtract(count, start)
    store(start, length, run(start, length, outputs))
    return rooms


def _rows(x: Value, start: Value, count: Value) -> Value:
    walks = [Walk(axis, axis, ONE) for axis in range(x.rank)]
    return Window([start, *[ZERO] * (x.rank - 1)], [count, *shape_of(x)[1:]], walks).of(x)
