"""`vmap`: whole-array operations if it can be, and otherwise a parallel loop in which each item takes its own path."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.numpy.operands import axis_of, dtype_of, numbers, tensor
from lantern.compiler.library.python.arithmetic import as_int
from lantern.compiler.library.transforms.counters import call_as_batch, call_as_item
from lantern.compiler.library.transforms.structures import is_sparse, matching_parts, parts_of, rebuilt
from lantern.compiler.library.transforms.threads import prange
from lantern.compiler.library.transforms.whole_batches import as_whole_batch
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.memory import alloc, write
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.views import part_at
from lantern.compiler.stage.calls import call, is_numeric
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.outputs import require_that, throw
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.protocols import get_item, length
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Choice, NDArray, describe, python_type


def _refuse_if_sparse(x: Any) -> None:
    if is_sparse(x):
        refuse("`vmap` cannot map over a sparse matrix, or give one", "give None as its axis, and map over its values")


def _over_batched(function: Any, x: Any, axes: Any) -> Any:
    """Apply `function(batch, axis)` to each array or list that has an axis. A list is a batch of its items."""
    if axes is None or x is None:
        return x
    if is_numeric(axes) and (isinstance(x, NDArray) or python_type(x) is list):
        return function(x, axis_of(axes, x.value.rank if isinstance(x, NDArray) else 1))
    _refuse_if_sparse(x)
    if (parts := parts_of(x)) is None:
        throw(ValueError, "vmap cannot map over {}: give None as its axis", describe(x))
    each = dict.fromkeys(parts, axes) if is_numeric(axes) else matching_parts(x, axes)
    return rebuilt(x, {key: _over_batched(function, part, each[key]) for key, part in parts.items()})


@declare(split="none")
def _batch_size(arguments: Any, axes: Any) -> Any:
    sizes: list[Any] = []
    _over_batched(lambda x, axis: sizes.append(call(np.shape, x)[axis] if axis else length(x)), arguments, axes)
    if not sizes:
        throw(ValueError, "vmap needs at least one argument to map over")
    for size in sizes:
        require_that(
            ew.equal(as_int(size), as_int(sizes[0])), ValueError, "vmap got batches of {} and {}", sizes[0], size
        )
    require_that(ew.greater(as_int(sizes[0]), 0), ValueError, "vmap got an empty batch")
    return sizes[0]


@declare(split="none")
def _item(arguments: Any, axes: Any, index: Any) -> Any:
    return _over_batched(
        lambda x, axis: get_item(x, (*[slice(None)] * axis, index) if axis else index), arguments, axes
    )


def _dtype(x: Any) -> np.dtype:
    """One that will do on every path."""
    return np.result_type(*map(_dtype, x.alternatives.values())) if isinstance(x, Choice) else dtype_of(x)


@declare(split="none")
def _room_for(x: Any, count: Any) -> Any:
    _refuse_if_sparse(x)
    if isinstance(x, NDArray) or is_numeric(x):
        sizes = shape_of(x.value) if isinstance(x, NDArray) else []
        return NDArray(alloc(as_int(count), *sizes, dtype=_dtype(x), zeroed=False))
    if (parts := parts_of(x)) is None and x is not None:
        refuse(f"`vmap` cannot stack {describe(x)}", "return numbers and arrays, in the same structure on every path")
    return None if parts is None else rebuilt(x, {key: _room_for(part, count) for key, part in parts.items()})


@declare(split="none")
def _store(room: Any, index: Any, x: Any) -> None:
    if not isinstance(room, NDArray):
        for key, part in matching_parts(room, x).items() if room is not None else ():
            _store((parts_of(room) or {})[key], index, part)
        return
    if not (isinstance(x, NDArray) or is_numeric(x)) or not np.can_cast(_dtype(x), room.value.dtype):
        refuse("the results of `vmap` differ in type from item to item", "give them one dtype")
    target, value = part_at(room.value, [as_int(index)]), tensor(x, room.value.dtype)
    complaint = "the results of vmap have the shapes {} and {}", numbers(shape_of(target)), numbers(shape_of(value))
    if target.rank != value.rank:
        throw(ValueError, *complaint)
    for ours, theirs in zip(shape_of(target), shape_of(value), strict=True):
        require_that(ew.equal(ours, theirs), ValueError, *complaint)
    write(target, value)


@declare(split="none")
def _move_batch_axes(room: Any, axes: Any) -> Any:
    if isinstance(room, NDArray):
        return call(np.moveaxis, room, 0, static(axes, "`out_axes`")) if axes != 0 else room
    if (parts := parts_of(room)) is None:
        return room
    each = dict.fromkeys(parts, axes) if is_numeric(axes) else matching_parts(room, axes)
    return rebuilt(room, {key: _move_batch_axes(part, each[key]) for key, part in parts.items()})


@declare(split="none")
def _whole_batch(f: Any, count: Any, arguments: Any, axes: Any) -> Any:
    return as_whole_batch(f, as_int(count), lambda function: _over_batched(function, arguments, axes))


@declare(compiled=True)
def vmapped(f: Any, in_axes: Any, out_axes: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """In the loop, the first item runs alone, to show what shape the results have."""
    if keywords:
        raise TypeError("vmap takes its arguments by position, so that `in_axes` can count them")
    count = _batch_size(arguments, in_axes)
    whole = _whole_batch(f, count, arguments, in_axes)
    if whole is not None:
        return _move_batch_axes(whole[0], out_axes)
    first = f(*_item(arguments, in_axes, 0))
    room = _room_for(first, count)
    _store(room, 0, first)
    call_as_batch(_fill_the_rest, room, count, f, arguments, in_axes)
    return _move_batch_axes(room, out_axes)


@declare(compiled=True)
def _fill_the_rest(room: Any, count: int, f: Any, arguments: Any, in_axes: Any) -> None:
    for index in prange(1, count):
        _store(room, index, call_as_item(index, f, *_item(arguments, in_axes, index)))
