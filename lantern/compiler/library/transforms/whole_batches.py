"""`vmap` of straight-line code over arrays, as operations on whole batches.

A long batch goes in chunks, which bounds the memory. All but the first are checkpoints, for a gradient's sake.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from lantern.compiler.ir.builder import append, region
from lantern.compiler.ir.nodes import ONE, ZERO, Op, Value, literal
from lantern.compiler.ir.types import known_size
from lantern.compiler.library.numpy.operands import dtype_of, tensor
from lantern.compiler.library.transforms.structures import parts_of, rebuilt
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import repeat
from lantern.compiler.ops.memory import alloc, new, read, write
from lantern.compiler.ops.regions import RefusalAttrs, checkpoint
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.views import Walk, Window, part_at, transpose, view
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
    return parts and rebuilt(x, {key: _map_arrays(function, part) for key, part in parts.items()})


def _sizes(item: Item) -> list[int]:
    made = (x for op in item.block.ops if op.primitive not in (view, read, new) for x in op.results)
    return [known_size(tuple(n or TYPICAL_SIZE for n in x.shape)) or 0 for x in made if x in item.varying]


def _is_worthwhile(item: Item) -> bool:
    return item.shares_a_factor() or max(_sizes(item), default=0) <= LARGEST_WITHOUT_PRODUCT


def _in_chunks(item: Item, count: Value, batches: Sequence[Value]) -> list[Value]:
    chunk = max(CHUNK_BYTES // (8 * sum(_sizes(item)) + 1), SHORTEST_CHUNK)
    if (literal(count) or chunk + 1) <= chunk:
        return list(map(new, item.batched(count, batches)))

    def results_from(start: Value) -> tuple[Value, list[Value]]:
        length = ew.minimum(ew.subtract(count, start), chunk)
        return length, item.batched(length, [_rows(x, start, length) for x in batches])

    length, first = results_from(ZERO)
    rooms = [alloc(count, *shape_of(x)[1:], dtype=x.dtype, zeroed=False) for x in first]

    def store(start: Value, length: Value, results: Sequence[Value]) -> None:
        for room, x in zip(rooms, results, strict=True):
            write(_rows(room, start, length), x)

    def later_chunk(index: Value) -> None:
        start = ew.multiply(ew.add(index, 1), chunk)
        length = ew.minimum(ew.subtract(count, start), chunk)
        with region() as inside:
            inside.block.outputs = results_from(start)[1]
        error = refusal("a parallel loop reads a list or record that later code changes", "keep that state in arrays")
        op = append(Op(checkpoint, [], RefusalAttrs(error), [inside.block]))
        store(start, length, [op.add_result(x.type) for x in inside.block.outputs])

    store(ZERO, length, first)
    repeat(ew.floor_divide(ew.subtract(count, 1), chunk), later_chunk)
    return rooms


def _rows(x: Value, start: Value, count: Value) -> Value:
    walks = [Walk(axis, axis, ONE) for axis in range(x.rank)]
    return Window([start, *[ZERO] * (x.rank - 1)], [count, *shape_of(x)[1:]], walks).of(x)
