"""Products, running totals, and the methods of ufuncs.

Elements are combined one after another, so the derivative of a product needs no division and is right at zeros.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from lantern.compiler.ir.nodes import ONE, ZERO, Value, constant
from lantern.compiler.ir.types import FLOAT, INT
from lantern.compiler.library.numpy.operands import (
    ARRAYS,
    as_array,
    axis_of,
    dtype_of,
    is_in_c_order,
    operand,
    result,
    supported,
    tensor,
)
from lantern.compiler.library.numpy.reductions import count_along, masked, reduction_axes, stored
from lantern.compiler.library.numpy.rows import flattened, resized
from lantern.compiler.library.numpy.ufuncs import COMPUTE, evaluate, sole_output
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.element_loops import for_each
from lantern.compiler.ops.memory import new, read, write
from lantern.compiler.ops.reductions import may_drift
from lantern.compiler.ops.rules import Index
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.views import Walk, Window, spread
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.nesting import nesting
from lantern.compiler.stage.outputs import natively, require_that, throw
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray, number, python_type

_PRIMITIVE_REDUCTIONS = {np.add: np.sum, np.maximum: np.max, np.minimum: np.min}
_TRUTHS = {np.logical_and: np.all, np.logical_or: np.any}


def _require_supported(ufunc: np.ufunc, name: str) -> None:
    if ufunc not in COMPUTE:
        refuse(f"`np.{ufunc.__name__}.{name}` is not supported", "write it as a loop")


def _running_dtype(native: Any, a: Any, axis: Any, dtype: Any) -> np.dtype:
    """NumPy is given one element: it chooses the dtype, and rejects the axes or the ufunc as it would for all."""
    sample = np.ones((1,) * (a.value.rank if isinstance(a, NDArray) else 0), dtype_of(a))
    return supported(natively(native, sample, axis, None if dtype is None else supported(dtype)).dtype)


def _combined(ufunc: np.ufunc, first: Value, second: Value) -> Value:
    return ew.cast(evaluate(ufunc, [result(first), result(second)]), dtype=first.dtype)


def _block(x: Value, starts: Sequence[Value], sizes: Sequence[Value]) -> Value:
    return Window(starts, sizes, [Walk(axis, axis, ONE) for axis in range(x.rank)]).of(x)


def _folded(ufunc: np.ufunc, x: Value, axes: Sequence[int], start: Value | None) -> Value:
    """The reduced axes are kept, with one element each. Without a `start` they must not be empty."""
    shape = shape_of(x)
    sizes = [ONE if axis in axes else size for axis, size in enumerate(shape)]
    so_far = new(_block(x, [ZERO] * x.rank, sizes) if start is None else spread(start, sizes))
    # Along several axes NumPy allows only `fmax` and its like to lack a start, and to those a repeat does no harm.
    if start is None and len(axes) == 1:
        starts = [constant(int(axis in axes)) for axis in range(x.rank)]
        x = _block(x, starts, list(map(ew.subtract, shape, starts)))

    def include(index: Index) -> None:
        at = [ZERO if axis in axes else i for axis, i in enumerate(index)]
        write(so_far, _combined(ufunc, read(so_far, *at), read(x, *index)), *at)

    for_each(shape_of(x), include, independent=False)
    return read(so_far)


def _reduced(ufunc: np.ufunc, array: Any, axis: Any, dtype: Any, keepdims: Any, initial: Any) -> Any:
    _require_supported(ufunc, "reduce")
    a = operand(array)
    axes = reduction_axes(axis, a.value.rank if isinstance(a, NDArray) else 0)
    wanted = _running_dtype(ufunc.reduce, a, axes, dtype)
    x = ew.cast(tensor(a), dtype=wanted)
    if initial is None and ufunc in _TRUTHS:
        return call(_TRUTHS[ufunc], a, axes, keepdims=keepdims)
    if ufunc is np.add and initial is not None:
        return call(
            np.add, result(tensor(initial, wanted)), call(np.sum, result(x, a), axes, wanted, keepdims=keepdims)
        )
    if ufunc in _PRIMITIVE_REDUCTIONS:
        given = {"dtype": wanted} if ufunc is np.add else {"initial": initial}
        return call(_PRIMITIVE_REDUCTIONS[ufunc], result(x, a), axes, keepdims=keepdims, **given)
    start = None if initial is None else tensor(initial, wanted)
    if start is None and ufunc.identity is not None:
        start = constant(ufunc.reduce(np.empty(0, wanted), dtype=wanted), wanted)
    if start is None:
        complaint = "zero-size array to reduction operation {} which has no identity"
        require_that(ew.greater(count_along(x, axes), 0), ValueError, complaint, ufunc.__name__)
    if not axes:
        return result(x if start is None else evaluate(ufunc, [result(start), result(x)]), a)
    found, keeps = _folded(ufunc, x, axes, start), static(keepdims, "`keepdims`")
    return result(resized(found, [size for n, size in enumerate(shape_of(found)) if keeps or n not in axes]), a)


@declare(method=(np.ufunc, "reduce"))
def _reduce(
    ufunc: np.ufunc,
    /,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
) -> Any:
    return stored(_reduced(ufunc, array, axis, dtype, keepdims, initial), sole_output(out))


@declare(np.prod, method=(ARRAYS, "prod"), folds=True)
def _prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    if where is not True:
        a = result(masked(x := tensor(a), where, constant(1, x.dtype)), a)
    is_shape = type(a) is tuple and a and all(python_type(size) is int for size in a)
    if is_shape and axis is None and dtype is None and keepdims is False and initial is None:
        # As scalar arithmetic, the product of a shape can still become a constant where one is needed.
        return stored(number(functools.reduce(ew.multiply, [tensor(size, INT) for size in a]), np.int64), out)
    return _reduce(np.multiply, a, axis, dtype, out, keepdims, initial)


def _running(ufunc: np.ufunc, x: Value, along: int) -> Value:
    """A new array. Each step is rounded as in NumPy, but derivatives that could drift are carried in float64."""
    is_widened = nesting().levels > 0 and may_drift(x.dtype, [shape_of(x)[along]])
    running = new(ew.cast(x, dtype=FLOAT) if is_widened else x)

    def extend(index: Index) -> None:
        following = [ew.add(i, int(n == along)) for n, i in enumerate(index)]
        pair = read(running, *index), read(running, *following)
        step = _combined(ufunc, *(ew.cast(each, dtype=x.dtype) for each in pair))
        if is_widened:
            step = ew.straight_through(ew.cast(step, dtype=FLOAT), _combined(ufunc, *pair))
        write(running, step, *following)

    steps = shape_of(running)
    steps[along] = ew.maximum(ew.subtract(steps[along], 1), 0)
    for_each(steps, extend, independent=False)
    return new(ew.cast(read(running), dtype=x.dtype)) if is_widened else running


@declare(method=(np.ufunc, "accumulate"))
def _accumulate(ufunc: np.ufunc, /, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
    _require_supported(ufunc, "accumulate")
    a = operand(array)
    wanted = _running_dtype(ufunc.accumulate, a, static(axis, "an axis"), dtype)
    x = ew.cast(tensor(a), dtype=wanted)
    running = _running(ufunc, x, *reduction_axes(axis, x.rank))
    return stored(NDArray(running, has_numpy_layout=running.rank < 2 or is_in_c_order(a)), sole_output(out))


def _define_cumulative(function: Any, ufunc: np.ufunc) -> None:
    @declare(function, method=(ARRAYS, function.__name__))
    def cumulative(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        a = as_array(a)
        a = flattened(a) if axis is None or not a.value.rank else a
        return _accumulate(ufunc, a, 0 if axis is None else axis_of(axis, a.value.rank), dtype, out)


_define_cumulative(np.cumsum, np.add)
_define_cumulative(np.cumprod, np.multiply)


@declare(compiled=True)
def _cumulative(ufunc: Any, x: Any, axis: Any, dtype: Any, include_initial: Any) -> Any:
    x = np.atleast_1d(x)
    if axis is None and x.ndim > 1:
        raise ValueError("For arrays which have more than one dimension ``axis`` argument is required.")
    axis = axis_of(axis or 0, x.ndim)
    found = ufunc.accumulate(x, axis, dtype)
    start = np.full((*x.shape[:axis], 1, *x.shape[axis + 1 :]), 0 if ufunc is np.add else 1, found.dtype)
    return np.concatenate((start, found), axis) if include_initial else found


def _define_with_initial(function: Any, ufunc: np.ufunc) -> None:
    declare(function)(
        lambda x, /, *, axis=None, dtype=None, include_initial=False: call(
            _cumulative, ufunc, x, axis, dtype, include_initial
        )
    )


if hasattr(np, "cumulative_sum"):  # from NumPy 2.1
    _define_with_initial(np.cumulative_sum, np.add)
    _define_with_initial(np.cumulative_prod, np.multiply)


@declare(method=(np.ufunc, "outer"))
def _outer(ufunc: np.ufunc, a: Any, b: Any, /) -> Any:
    _require_supported(ufunc, "outer")
    if ufunc.nin != 2:
        throw(ValueError, "outer product only supported for binary functions")
    first, second = as_array(a), as_array(b)
    sizes = shape_of(first.value) + [ONE] * second.value.rank
    column = spread(first.value, sizes, range(first.value.rank))
    return result(evaluate(ufunc, [NDArray(column), second]), first, second)
