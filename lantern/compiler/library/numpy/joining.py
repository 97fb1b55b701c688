"""Joining arrays and splitting them. The loops here unroll over a tuple, and stay loops over a list that grows."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from lantern.compiler.ir.nodes import ONE, ZERO
from lantern.compiler.library.numpy.axes import along
from lantern.compiler.library.numpy.creation import stacked, unset
from lantern.compiler.library.numpy.operands import (
    array_rule,
    as_array,
    axis_of,
    laid_out_like,
    operand,
    result_dtype,
    tensor,
    unsupported,
    view_of,
)
from lantern.compiler.library.numpy.reductions import stored
from lantern.compiler.library.numpy.rows import flattened
from lantern.compiler.library.python.arithmetic import as_int
from lantern.compiler.library.python.sequences import is_on_heap, members
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.memory import write
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.views import Walk, Window
from lantern.compiler.stage.branches import over_choices
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.outputs import require_that, throw
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray, python_type


@declare(compiled=True)
def _sequence(arrays: Any) -> Any:
    if isinstance(arrays, deque):
        arrays = list(arrays)
    if not isinstance(arrays, (list, tuple, np.ndarray)):
        raise TypeError("the arrays to join must be passed as a sequence, such as a list or a tuple")
    if len(arrays) == 0:
        raise ValueError("need at least one array to join")
    return arrays


@declare()
def _common_dtype(arrays: Any) -> Any:
    if isinstance(arrays, NDArray):
        return arrays.value.dtype
    if is_on_heap(arrays):
        return call(_dtype_of_growing_list, arrays)
    return over_choices(lambda *parts: result_dtype(*map(operand, parts)), members(arrays))


@declare(compiled=True)
def _dtype_of_growing_list(arrays: Any) -> Any:
    dtype = np.asarray(arrays[0]).dtype
    for part in arrays:
        dtype = np.result_type(dtype, np.asarray(part))
    return dtype


@array_rule
def _length_along(part: NDArray, first: NDArray, axis: int) -> Any:
    if part.value.rank != first.value.rank:
        throw(ValueError, "all the input arrays must have same number of dimensions")
    complaint = "all the input array dimensions except for the concatenation axis must match exactly"
    for other, (size, wanted) in enumerate(zip(shape_of(part.value), shape_of(first.value), strict=True)):
        if other != axis:
            require_that(ew.equal(size, wanted), ValueError, complaint)
    return call(np.size, part, axis)


@array_rule
def _piece(array: NDArray, axis: int, start: Any, length: Any) -> NDArray:
    """A slice that is known to lie inside the array, and so keeps a constant length."""
    rank, sizes = array.value.rank, shape_of(array.value)
    sizes[axis], starts = as_int(length), [as_int(start) if each == axis else ZERO for each in range(rank)]
    return view_of(array, Window(starts, sizes, [Walk(each, each, ONE) for each in range(rank)]).of(array.value))


@array_rule
def _place(made: NDArray, part: NDArray, axis: int, start: Any) -> NDArray:
    length = _length_along(part, made, axis)
    if not np.can_cast(part.value.dtype, made.value.dtype, "same_kind"):
        complaint = "Cannot cast array data from {!r} to {!r} according to the rule 'same_kind'"
        throw(TypeError, complaint, part.value.dtype, made.value.dtype)
    write(_piece(made, axis, start, length).value, tensor(part, made.value.dtype))
    return laid_out_like(made, made, part)


@declare(np.concatenate, compiled=True, split="arrays")
def _concatenate(arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None) -> Any:
    if out is not None:
        return stored(np.concatenate(arrays, axis, dtype=out.dtype), out)
    arrays = _sequence(arrays)
    wanted = _common_dtype(arrays) if dtype is None else dtype
    if axis is None:
        # Python's numbers adapt to the arrays beside them (NEP 50).
        parts = [flattened(np.asarray(x, wanted) if type(x) in (int, float, complex) else x) for x in arrays]
        return np.concatenate(parts, dtype=wanted)
    first, axis = np.asarray(arrays[0]), operator.index(axis)
    if first.ndim == 0:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    joined, length = axis_of(axis, first.ndim), 0
    for part in arrays:
        length += _length_along(np.asarray(part), first, joined)
    made, start = np.empty((*first.shape[:joined], length, *first.shape[joined + 1 :]), wanted), 0
    for part in arrays:
        array = np.asarray(part)
        made = _place(made, array, joined, start)
        start += array.shape[joined]
    return made


@array_rule
def _stacked(arrays: Any) -> Any:
    return call(stacked, arrays, None) if is_on_heap(arrays) else call(np.copy, arrays)


@declare(np.stack, compiled=True, split="arrays")
def _stack(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    made = _stacked(_sequence(arrays))
    if dtype is not None and not np.can_cast(made.dtype, dtype, "same_kind"):
        raise TypeError("Cannot cast array data according to the rule 'same_kind'")
    if dtype is not None or axis_of(axis, made.ndim) != 0:
        made = np.array(np.moveaxis(made, 0, axis), dtype, order="C")
    for part in arrays:
        made = laid_out_like(made, made, part)
    return made


@declare(np.hstack, compiled=True, split="arrays")
def _hstack(tup: Any, *, dtype: Any = None) -> Any:
    parts = [np.atleast_1d(x) for x in _sequence(tup)]
    return np.concatenate(parts, 0, dtype=dtype) if parts[0].ndim == 1 else np.concatenate(parts, 1, dtype=dtype)


@declare(np.vstack, compiled=True, split="arrays")
def _vstack(tup: Any, *, dtype: Any = None) -> Any:
    return np.concatenate([np.atleast_2d(x) for x in _sequence(tup)], dtype=dtype)


@declare(np.dstack, compiled=True, split="arrays")
def _dstack(tup: Any) -> Any:
    return np.concatenate([np.atleast_3d(x) for x in _sequence(tup)], 2)


@declare(np.column_stack, compiled=True, split="arrays")
def _column_stack(tup: Any) -> Any:
    return np.concatenate([np.atleast_2d(x).T if np.ndim(x) < 2 else np.asarray(x) for x in _sequence(tup)], 1)


def _blocks(nest: Any, depth: int = 0) -> Iterator[tuple[int, int]]:
    """The depth and the rank of each block."""
    if issubclass(python_type(nest), tuple):
        throw(TypeError, "only lists can be used to arrange blocks")
    if python_type(nest) is not list:
        yield depth, as_array(nest).value.rank
        return
    if is_on_heap(nest):
        refuse("`block` is given a list that changes its length at run time", "use `np.concatenate`")
    if not members(nest):
        throw(ValueError, "a list of blocks cannot be empty")
    for each in members(nest):
        yield from _blocks(each, depth + 1)


@declare(np.block)
def _block(arrays: Any) -> Any:
    depths, ranks = zip(*_blocks(arrays), strict=True)
    if len(set(depths)) > 1:
        throw(ValueError, "List depths are mismatched.")

    def assemble(nest: Any, depth: int) -> Any:
        if not depth:
            return call(np.array, nest, copy=None if depths[0] else True, ndmin=max(*depths, *ranks))
        return call(np.concatenate, tuple(assemble(each, depth - 1) for each in members(nest)), -depth)

    return assemble(arrays, depths[0])


@declare(np.append, compiled=True, split="arrays")
def _append(arr: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate((np.asarray(arr), np.asarray(values)), axis)


@declare(np.insert, compiled=True, split="arrays")
def _insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    if not isinstance(obj, (int, np.integer)) or isinstance(obj, bool):
        unsupported("`insert` is supported only at one integer position", "join the pieces with `np.concatenate`")
    source = flattened(arr) if axis is None else np.asarray(arr)
    chosen = axis_of(0 if axis is None else axis, source.ndim)
    if not -source.shape[chosen] <= obj <= source.shape[chosen]:
        raise IndexError(f"index {obj} is out of bounds for axis {chosen} with size {source.shape[chosen]}")
    given = np.moveaxis(np.array(values, source.dtype, ndmin=source.ndim), 0, chosen)
    added = np.empty((*source.shape[:chosen], given.shape[chosen], *source.shape[chosen + 1 :]), source.dtype)
    added[...] = given
    return _spliced(source, chosen, obj + source.shape[chosen] if obj < 0 else obj, 0, added)


@declare(np.delete, compiled=True, split="arrays")
def _delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    source = flattened(arr) if axis is None else np.asarray(arr)
    chosen = axis_of(0 if axis is None else axis, source.ndim)
    size = source.shape[chosen]
    if isinstance(obj, (int, np.integer)) and not isinstance(obj, bool):
        if not -size <= obj < size:
            raise IndexError(f"index {obj} is out of bounds for axis {chosen} with size {size}")
        return _spliced(source, chosen, obj + size if obj < 0 else obj, 1, source[along(chosen, slice(0))])
    if not isinstance(obj, slice) and np.asarray(obj).dtype == bool and np.shape(obj) != (size,):
        raise ValueError("a boolean `obj` must be one dimensional and match the axis length")
    kept = np.ones(size, bool)
    kept[obj if isinstance(obj, slice) else (obj,)] = False
    return source[along(chosen, kept)]


@declare(compiled=True)
def _spliced(source: Any, axis: Any, start: Any, removed: Any, added: Any) -> Any:
    """Unlike a concatenation of slices, it has constant sizes even if `start` is computed at run time."""
    count = added.shape[axis]
    made = unset((*source.shape[:axis], source.shape[axis] - removed + count, *source.shape[axis + 1 :]), added.dtype)
    _place(made, source[along(axis, slice(start))], axis, 0)
    _place(made, added, axis, start)
    _place(made, source[along(axis, slice(int(start) + removed, None))], axis, int(start) + count)
    return laid_out_like(made, source)


@declare(np.array_split, compiled=True, split="arrays")
def _array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    ary = np.asarray(ary)
    size, chosen = ary.shape[axis], axis_of(axis, ary.ndim)
    if np.ndim(indices_or_sections) != 0:
        pieces, start = [], 0
        for stop in indices_or_sections:
            pieces.append(ary[along(chosen, slice(start, stop))])
            start = int(stop)
        pieces.append(ary[along(chosen, slice(start, None))])
        return pieces
    count = int(indices_or_sections)
    if count <= 0:
        raise ValueError("number sections must be larger than 0.")
    each, extra = size // count, size % count
    return [_piece(ary, chosen, n * each + min(n, extra), each + 1 if n < extra else each) for n in range(count)]


@declare(np.split, compiled=True, split="arrays")
def _split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    if np.ndim(indices_or_sections) == 0 and ary.shape[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return np.array_split(ary, indices_or_sections, axis)


def _define_split(function: Any, axis: int, least_rank: int) -> None:
    @declare(function)
    def split(ary: Any, indices_or_sections: Any) -> Any:
        if (rank := call(np.ndim, ary)) < least_rank:
            throw(ValueError, "{} only works on arrays of {} or more dimensions", function.__name__, least_rank)
        return call(np.split, ary, indices_or_sections, min(axis, rank - 1))


_define_split(np.vsplit, 0, 2)
_define_split(np.hsplit, 1, 1)
_define_split(np.dsplit, 2, 3)

if hasattr(np, "unstack"):  # since NumPy 2.1

    @declare(np.unstack, compiled=True, split="arrays")
    def _unstack(x: Any, /, *, axis: Any = 0) -> Any:
        if x.ndim == 0:
            raise ValueError("Input array must be at least 1-d.")
        return tuple(np.moveaxis(x, axis, 0))
