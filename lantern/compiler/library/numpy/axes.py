"""Views that add, drop, move, reverse or stretch axes, and diagonals."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.ir.nodes import ONE, ZERO
from lantern.compiler.library.numpy.indexing import get_item
from lantern.compiler.library.numpy.operands import (
    ARRAYS,
    array_rule,
    as_array,
    axes_of,
    axis_of,
    broadcast_shape,
    is_numpy_scalar,
    numbers,
    setting,
    sizes_of,
    stretch,
    view_of,
)
from lantern.compiler.library.numpy.placeholders import ObjectArray
from lantern.compiler.library.numpy.shapes import transpose
from lantern.compiler.library.python.arithmetic import as_int
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.sizes import dim, shape_of
from lantern.compiler.ops.views import Walk, Window
from lantern.compiler.stage.assumptions import forbid_writes
from lantern.compiler.stage.branches import branch
from lantern.compiler.stage.calls import is_numeric
from lantern.compiler.stage.constants import static, try_to_make_static
from lantern.compiler.stage.iteration import items
from lantern.compiler.stage.outputs import require_that, throw
from lantern.compiler.stage.positions import refusal
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray, number


@declare()
def along(axis: int, key: Any) -> tuple[Any, ...]:
    """The index that applies `key` to one axis, which is not negative."""
    return (*[slice(None)] * axis, key)


@declare(np.expand_dims)
def _expand_dims(a: Any, axis: Any) -> NDArray:
    array, given = as_array(a), (axis,) if is_numeric(axis) else tuple(items(axis))
    rank = array.value.rank + len(given)
    added = axes_of(given, rank)
    return get_item(array, (*(None if each in added else slice(None) for each in range(rank)), ...))


def _without(array: NDArray, axes: tuple[int, ...]) -> NDArray:
    return get_item(array, (*(0 if each in axes else slice(None) for each in range(array.value.rank)), ...))


@declare(np.squeeze, method=(ARRAYS, "squeeze"))
def _squeeze(a: Any, axis: Any = None) -> Any:
    array = as_array(a)
    sizes = shape_of(array.value)
    if not sizes:
        axes_of(axis, 1)
        return a if is_numpy_scalar(a) else array
    if axis is not None:
        dropped = axes_of(axis, len(sizes))
        for each in dropped:
            complaint = "cannot select an axis to squeeze out which has size not equal to one"
            require_that(ew.equal(sizes[each], 1), ValueError, complaint)
        return _without(array, dropped)

    def squeezed(axis: int, dropped: tuple[int, ...]) -> NDArray:
        if axis == len(sizes):
            return _without(array, dropped)
        try_to_make_static(number(sizes[axis], int))  # the number of axes depends on it
        return branch(
            ew.equal(sizes[axis], 1), lambda: squeezed(axis + 1, (*dropped, axis)), lambda: squeezed(axis + 1, dropped)
        )

    return squeezed(0, ())


def _define_at_least(function: Any, *axes_to_add: tuple[int, ...]) -> None:
    """`axes_to_add` is by the number of axes that an array has."""

    @declare(function)
    def at_least(*arys: Any) -> Any:
        if len(arys) == 1 and isinstance(arys[0], ObjectArray):
            return arys[0].changed(function)
        found = tuple(
            _expand_dims(x, axes_to_add[x.value.rank]) if x.value.rank < len(axes_to_add) else x
            for x in map(as_array, arys)
        )
        return found[0] if len(found) == 1 else found


_define_at_least(np.atleast_1d, (0,))
_define_at_least(np.atleast_2d, (0, 1), (0,))
_define_at_least(np.atleast_3d, (0, 1, 2), (0, 2), (2,))


@declare(np.swapaxes, method=(np.ndarray, "swapaxes"))
def _swapaxes(a: Any, axis1: Any, axis2: Any) -> NDArray:
    array = as_array(a)
    first, second = (axis_of(axis, array.value.rank) for axis in (axis1, axis2))
    return transpose(array, tuple({first: second, second: first}.get(axis, axis) for axis in range(array.value.rank)))


@declare(np.moveaxis)
def _moveaxis(a: Any, source: Any, destination: Any) -> NDArray:
    array = as_array(a)
    rank = array.value.rank
    moved, places = axes_of(source, rank), axes_of(destination, rank)
    if len(moved) != len(places):
        throw(ValueError, "`source` and `destination` arguments must have the same number of elements")
    others = (axis for axis in range(rank) if axis not in moved)
    return transpose(array, tuple(moved[places.index(n)] if n in places else next(others) for n in range(rank)))


@declare(np.rollaxis)
def _rollaxis(a: NDArray, axis: Any, start: Any = 0) -> NDArray:
    rank = as_array(a).value.rank
    moved, before = axis_of(axis, rank), rank if static(start, "an axis") == rank else axis_of(start, rank)
    return _moveaxis(a, moved, before - (moved < before))


@declare(np.matrix_transpose, np.linalg.matrix_transpose, attribute=(np.ndarray, "mT"))
def _matrix_transpose(x: Any, /) -> NDArray:
    array = as_array(x)
    if array.value.rank < 2:
        throw(ValueError, "matrix transpose with ndim < 2 is undefined")
    return _swapaxes(array, -1, -2)


@declare(np.flip)
def _flip(m: Any, axis: Any = None) -> Any:
    array = as_array(m)
    flipped = axes_of(axis, array.value.rank)
    return get_item(array, tuple(slice(None, None, -1 if n in flipped else 1) for n in range(array.value.rank)))


def _define_flip(function: Any, axis: int) -> None:
    @declare(function)
    def flip(m: Any) -> Any:
        array = as_array(m)
        if array.value.rank <= axis:
            throw(ValueError, "Input must be >= {}-d.", axis + 1)
        return _flip(array, axis)


_define_flip(np.flipud, 0)
_define_flip(np.fliplr, 1)


@declare(np.rot90, compiled=True, split="arrays")
def _rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    m = np.asarray(m)
    first, second = setting(tuple(axes), "`axes`")
    if min(first, second) < -m.ndim or max(first, second) >= m.ndim or first % m.ndim == second % m.ndim:
        raise ValueError("Axes must be different, and in range for the array.")
    if k % 2 == 0:
        return m[:] if k % 4 == 0 else np.flip(m, (first, second))
    return np.swapaxes(np.flip(m, second) if k % 4 == 1 else np.flip(m, first), first, second)


@declare(np.broadcast_shapes)
def _broadcast_shapes(*shapes: Any) -> tuple[Any, ...]:
    given = list(map(sizes_of, shapes))
    for size in (size for shape in given for size in shape):
        require_that(ew.greater_equal(size, 0), ValueError, "negative dimensions are not allowed")
    return numbers(broadcast_shape([[], *given]))


@declare(np.broadcast_arrays)
def _broadcast_arrays(*args: Any) -> tuple[NDArray, ...]:
    arrays = list(map(as_array, args))
    common = broadcast_shape([[], *(shape_of(x.value) for x in arrays)])
    found = tuple(view_of(x, stretch(x.value, common)) for x in arrays)
    for x, stretched in zip(arrays, found, strict=True):
        if stretched.value is not x.value:
            # NumPy still allows the write, but one element of memory may stand for many.
            error = refusal("an array that `broadcast_arrays` stretches is written", "write to a copy of it")
            forbid_writes(x.value, error)
    return found


@array_rule
def writeable_diagonal(array: NDArray, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> NDArray:
    """The diagonal becomes the last axis."""
    x, shift = array.value, as_int(offset)
    if x.rank < 2:
        throw(ValueError, "diag requires an array of at least two dimensions")
    rows, columns = axis_of(axis1, x.rank), axis_of(axis2, x.rank)
    if rows == columns:
        throw(ValueError, "axis1 and axis2 cannot be the same")
    skipped = {rows: ew.maximum(ew.negative(shift), 0), columns: ew.maximum(shift, 0)}
    length = ew.maximum(ew.minimum(*(ew.subtract(dim(x, axis=axis), count) for axis, count in skipped.items())), 0)
    starts = [ew.select(ew.equal(length, 0), 0, skipped.get(axis, ZERO)) for axis in range(x.rank)]
    kept = [axis for axis in range(x.rank) if axis not in skipped]
    walks = [Walk(kept.index(axis) if axis in kept else len(kept), axis, ONE) for axis in range(x.rank)]
    return view_of(array, Window(starts, [*(dim(x, axis=axis) for axis in kept), length], walks).of(x))


@declare(np.diagonal, method=(np.ndarray, "diagonal"))
def _diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> NDArray:
    found = writeable_diagonal(as_array(a), offset, axis1, axis2)
    return NDArray(found.value, False, found.has_numpy_layout)


@declare(np.trace, method=(np.ndarray, "trace"), compiled=True, split="arrays")
def _trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: Any = None) -> Any:
    return np.diagonal(a, offset, axis1, axis2).sum(-1, dtype, out)
