"""An array's attributes, and the views that rearrange it."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.ir.nodes import ONE, TRUE, ZERO, Value, literal
from lantern.compiler.library.numpy.layouts import all_of, contiguous, reshaped
from lantern.compiler.library.numpy.operands import (
    ARRAYS,
    as_array,
    axes_of,
    broadcast_into,
    dtype_of,
    is_fortran,
    is_numpy_scalar,
    numbers,
    sizes_of,
    tensor,
    view_of,
)
from lantern.compiler.library.numpy.rows import flattened
from lantern.compiler.library.python.arithmetic import as_int
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops import views
from lantern.compiler.ops.memory import new, read
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.views import product
from lantern.compiler.stage.branches import dispatch
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.outputs import refuse_unless, require_that, throw
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.protocols import get_item
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray, describe, is_number, number


@declare(np.shape, attribute=(ARRAYS, "shape"))
def shape(a: Any) -> tuple[Any, ...]:
    return () if is_number(a) else numbers(shape_of(as_array(a).value))


declare(np.ndim, attribute=(ARRAYS, "ndim"))(lambda a: len(shape(a)))
declare(attribute=(ARRAYS, "dtype"))(dtype_of)
declare(attribute=(ARRAYS, "itemsize"))(lambda a: dtype_of(a).itemsize)


@declare(np.size, attribute=(ARRAYS, "size"))
def _size(a: Any, axis: Any = None) -> Any:
    sizes = sizes_of(shape(a))
    return number(product([sizes[each] for each in axes_of(axis, len(sizes))]), int)


declare(attribute=(ARRAYS, "nbytes"))(lambda a: number(ew.multiply(tensor(_size(a)), dtype_of(a).itemsize), int))


@declare(method=(np.ndarray, "__len__"))
def _length(a: NDArray) -> Any:
    if not a.value.rank:
        throw(TypeError, "len() of unsized object")
    return shape(a)[0]


def _only_element(a: Any, complaint: str) -> Value:
    value = tensor(a)
    require_that(ew.equal(product(shape_of(value)), 1), ValueError, complaint)
    return read(value, *[ZERO] * value.rank)


@declare(method=(np.ndarray, "__bool__"))
def _truth(a: NDArray) -> Any:
    value = _only_element(
        a, "The truth value of an array with more than one element is ambiguous. Use a.any() or a.all()"
    )
    return number(value, value.dtype.type)


@declare(method=(ARRAYS, "item"))
def _item(a: Any, /, *index: Any) -> Any:
    index = index[0] if len(index) == 1 and isinstance(index[0], tuple) else index
    if index:
        if len(index) not in (1, as_array(a).value.rank):
            throw(ValueError, "incorrect number of indices for array")
        a = get_item(a if len(index) > 1 else flattened(a), numbers(list(map(as_int, index))))
    value = _only_element(a, "can only convert an array of size 1 to a Python scalar")
    return call(type(value.dtype.type().item()), number(value, value.dtype.type))


@declare(np.transpose, attribute=(ARRAYS, "T"))
def transpose(a: Any, axes: Any = None) -> Any:
    array = as_array(a)
    order = range(array.value.rank)[::-1] if axes is None else axes_of(axes, array.value.rank)
    if len(order) != array.value.rank:
        throw(ValueError, "axes don't match array")
    return a if is_numpy_scalar(a) else view_of(array, views.transpose(array.value, order))


declare(method=(ARRAYS, "transpose"))(lambda a, *axes: transpose(a, axes[0] if len(axes) == 1 else axes or None))


@declare(np.broadcast_to)
def _broadcast_to(array: Any, shape: Any) -> NDArray:
    source, sizes = as_array(array), sizes_of(shape)
    if source.value.rank > len(sizes):
        throw(ValueError, "input operand has more dimensions than allowed by the axis remapping")
    require_that(
        all_of([ew.greater_equal(size, 0) for size in sizes]),
        ValueError,
        "all elements of broadcast shape must be non-negative",
    )
    return NDArray(broadcast_into(source.value, sizes), False, source.has_numpy_layout)


@declare(np.reshape)
def reshape(a: Any, /, shape: Any, order: Any = "C") -> NDArray:
    array, sizes = as_array(a), sizes_of(shape)
    if is_fortran(order):
        return dispatch(reshape(transpose(array), numbers(sizes[::-1])), transpose)
    old = shape_of(array.value)
    unknown = [n for n, size in enumerate(sizes) if (literal(size) or 0) < 0]
    if len(unknown) > 1:
        throw(ValueError, "can only specify one unknown dimension")
    complaint = ("cannot reshape array of size {} into shape {}", number(product(old), int), numbers(sizes))
    if not unknown:  # one of the sizes may still turn out to be negative
        known = product([ew.select(ew.less(size, 0), 1, size) for size in sizes])
        sizes = [
            ew.select(ew.less(size, 0), ew.floor_divide(product(old), known), size) if literal(size) is None else size
            for size in sizes
        ]
    for n in unknown:
        rest, given = list(old), []
        for size in sizes[:n] + sizes[n + 1 :]:
            rest.remove(size) if size in rest else given.append(size)
        require_that(all_of([ew.greater(size, 0) for size in sizes[:n] + sizes[n + 1 :]]), ValueError, *complaint)
        sizes[n] = ew.floor_divide(product(rest), product(given))
    total, fits = ONE, TRUE
    for size in sizes:
        total, fits = ew.multiply(total, size), ew.bitwise_and(fits, ew.invert(ew.multiply_overflows(total, size)))
    require_that(ew.bitwise_and(fits, ew.equal(total, product(old))), ValueError, *complaint)
    return reshaped(array, sizes)


@declare(method=(ARRAYS, "reshape"))
def _reshape(a: Any, *sizes: Any, order: Any = "C") -> NDArray:
    return reshape(a, sizes[0] if len(sizes) == 1 else sizes, order)


def _in_order(a: Any, order: Any) -> NDArray:
    """A view whose elements, in C order, are those of the array in this order."""
    return transpose(as_array(a)) if is_fortran(order) else as_array(a)


@declare(np.ravel, method=(ARRAYS, "ravel"))
def ravel(a: Any, order: Any = "C") -> NDArray:
    array = _in_order(a, order)
    return contiguous(array, [product(shape_of(array.value))], "ravel")


@declare(method=(ARRAYS, "flatten"))
def _flatten(a: Any, order: Any = "C") -> NDArray:
    value = tensor(_in_order(a, order) if is_fortran(order) else a)
    return NDArray(new(views.reshape(value, product(shape_of(value))) if value.rank else views.spread(value, [ONE])))


@declare(np.ascontiguousarray)
def _ascontiguousarray(a: Any, dtype: Any = None) -> NDArray:
    array = call(np.atleast_1d, as_array(call(np.asarray, a, dtype)))
    return contiguous(array, shape_of(array.value), "ascontiguousarray")


@declare(np.asfortranarray)
def _asfortranarray(a: Any, dtype: Any = None) -> NDArray:
    array = transpose(call(np.atleast_1d, as_array(call(np.asarray, a, dtype))))
    return dispatch(contiguous(array, shape_of(array.value), "asfortranarray"), transpose)


@declare(method=(np.ndarray, "__set_shape__"))
def _set_shape(a: NDArray, shape: Any) -> None:
    """Other names for the array could not be made to follow, so this must change nothing. See `stage.shaping`."""
    problem = f"setting `.shape` of {describe(a)} is not supported in compiled code"
    remedy, sizes = "use `x = x.reshape(...)`", sizes_of(shape)
    if len(sizes) != a.value.rank:
        refuse(problem, remedy)
    wanted = shape_of(reshape(NDArray(new(read(a.value))), numbers(sizes)).value)
    refuse_unless(all_of(list(map(ew.equal, shape_of(a.value), wanted))), problem, remedy)
