"""Making arrays, and converting between dtypes."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from lantern.compiler.ir.nodes import TRUE, Value, constant
from lantern.compiler.ir.types import FLOAT, INT, STAGED_DTYPES
from lantern.compiler.library.numpy import operands
from lantern.compiler.library.numpy.indexing import get_item
from lantern.compiler.library.numpy.operands import (
    ARRAYS,
    array_rule,
    assigned,
    broadcast_into,
    dtype_of,
    is_fortran,
    is_in_c_order,
    operand,
    result,
    sizes_of,
    supported,
    tensor,
)
from lantern.compiler.library.numpy.placeholders import ObjectArray, shape_of_nones
from lantern.compiler.library.python.arithmetic import as_int, whole
from lantern.compiler.library.python.ranges import count_steps
from lantern.compiler.library.python.sequences import is_on_heap
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.memory import alloc, new, write
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.views import iota, part_at, transpose
from lantern.compiler.stage import heap
from lantern.compiler.stage.branches import dispatch
from lantern.compiler.stage.calls import call, is_numeric
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.iteration import items
from lantern.compiler.stage.outputs import require_that, throw
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.representations import scalar
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Choice, NDArray, is_number, is_static, python_type

_RAGGED = "setting an array element with a sequence. The requested array has an inhomogeneous shape."


def checked_sizes(shape: Any) -> list[Value]:
    sizes = sizes_of(shape)
    require_that(
        reduce(ew.bitwise_and, [ew.greater_equal(size, 0) for size in sizes], TRUE),
        ValueError,
        "negative dimensions are not allowed",
    )
    return sizes


def _reversed_axes(x: Value) -> Value:
    return transpose(x, range(x.rank)[::-1])


def _new_in_fortran_order(value: Value) -> NDArray:
    return NDArray(_reversed_axes(new(_reversed_axes(value))))


@declare(np.zeros, np.empty)
def zeros(shape: Any, dtype: Any = None, order: Any = "C") -> NDArray:
    if is_fortran(order):
        return NDArray(_reversed_axes(alloc(*checked_sizes(shape)[::-1], dtype=supported(dtype), zeroed=True)))
    return NDArray(alloc(*checked_sizes(shape), dtype=supported(dtype), zeroed=True))


declare(np.ndarray)(lambda shape, dtype=None, *, order="C": zeros(shape, dtype, order))


@declare(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> NDArray:
    if dtype is not None and python_type(fill_value) is int:
        value = tensor(fill_value, supported(dtype))
    else:  # only an `int` has to fit
        value = tensor(fill_value) if dtype is None else ew.cast(tensor(fill_value), dtype=supported(dtype))
    value = broadcast_into(value, checked_sizes(shape))
    return _new_in_fortran_order(value) if is_fortran(order) else NDArray(new(value))


@declare(np.ones)
def ones(shape: Any, dtype: Any = None, order: Any = "C") -> NDArray:
    return full(shape, 1, supported(dtype), order)


def _like(make: Callable[..., NDArray], a: Any, dtype: Any, shape: Any, *fill_value: Any) -> NDArray:
    a = operands.as_array(a)
    made = make(
        operands.numbers(shape_of(a.value)) if shape is None else shape,
        *fill_value,
        a.value.dtype if dtype is None else dtype,
    )
    return NDArray(made.value, has_numpy_layout=is_in_c_order(a))


declare(np.zeros_like, np.empty_like)(lambda a, dtype=None, *, shape=None: _like(zeros, a, dtype, shape))
declare(np.ones_like)(lambda a, dtype=None, *, shape=None: _like(ones, a, dtype, shape))
declare(np.full_like)(lambda a, fill_value, dtype=None, *, shape=None: _like(full, a, dtype, shape, fill_value))


@declare(np.arange)
def _arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    bounds = [0, start if stop is None else stop] if start is None or stop is None else [start, stop]
    bounds.append(1 if step is None else step)
    natural = supported(np.result_type(INT, *(dtype_of(operand(x)) for x in bounds)))
    wanted = natural if dtype is None else supported(dtype)
    first, last, stride = (tensor(x, natural) for x in bounds)
    require_that(ew.not_equal(stride, 0), ZeroDivisionError, "division by zero")
    if natural == INT:
        count, following = count_steps(first, last, stride), ew.add(first, stride)
    else:  # NumPy works in the bounds' own types, which may be narrower than the result's
        steps = call(np.divide, call(operator.sub, bounds[1], bounds[0]), bounds[2])
        count = ew.maximum(scalar(whole(ew.ceil(tensor(steps, FLOAT)))), 0)
        following = tensor(call(operator.add, bounds[0], bounds[2]))
    # NumPy takes the step from the first two elements, after it has converted them.
    origin, second = ew.cast(first, dtype=wanted), ew.cast(following, dtype=wanted)
    return result(ew.add(origin, ew.multiply(ew.cast(iota(count), dtype=wanted), ew.subtract(second, origin))))


def _require_copy(copy: Any) -> None:
    if static(copy, "`copy`") is False or copy is None:
        refuse(
            "whether this makes a copy is not known at compile time",
            "use `np.array(x)` to copy, or `np.asarray(x)` not to",
        )


@declare(np.array)
def _array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", subok: Any = False, ndmin: Any = 0
) -> Any:
    """No subclass of arrays gets into compiled code, so `subok` has no effect."""
    if dtype is None and copy is True and is_static(ndmin) and ndmin == 0 and (shape := shape_of_nones(object)):
        return ObjectArray(shape)
    return array(object, dtype, copy=copy, order=order, ndmin=ndmin)


def array(object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: Any = 0) -> Any:
    if is_fortran(order, "CK"):
        _require_copy(copy)
        return dispatch(array(object, dtype, ndmin=ndmin), lambda x: _new_in_fortran_order(tensor(x)))
    wanted = None if dtype is None else supported(dtype)
    if not (isinstance(object, NDArray) or is_number(object)):
        if static(copy, "`copy`") is False:
            throw(ValueError, "Unable to avoid copy while creating an array as requested.")
        made = _from_sequence(object, wanted)
    elif (
        isinstance(object, NDArray)
        and not static(copy, "`copy`")
        and order != "C"
        and (wanted is None or wanted == object.value.dtype)
    ):
        made = object
    else:
        if static(copy, "`copy`") is False or order == "C":
            _require_copy(copy)
        made = NDArray(new(tensor(object, wanted)), has_numpy_layout=order == "C" or is_in_c_order(object))
    least = static(ndmin, "`ndmin`")
    return dispatch(made, lambda x: get_item(x, (None,) * (least - x.value.rank)) if least > x.value.rank else x)


@declare(np.asarray, np.asanyarray)
def _as_array(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    return array(a, dtype, copy=copy, order=static(order, "`order`") or "K")


declare(np.copy)(lambda a, order="K": array(a, order=order))
declare(method=(ARRAYS, "copy"))(lambda x, order="C": array(x, order=order) if isinstance(x, NDArray) else x)


@declare(np.astype, method=(ARRAYS, "astype"))
def _astype(x: Any, dtype: Any, *, copy: Any = True) -> Any:
    if not isinstance(x, NDArray):
        return result(tensor(x, supported(dtype)))
    return array(x, supported(dtype), copy=static(copy, "`copy`") or None)


def _define_scalar_type(kind: type) -> None:

    @declare(kind, split="speculate", folds=True)
    def convert(x: Any = 0, /) -> Any:
        if isinstance(x, NDArray) and x.value.rank:
            return array(x, kind, copy=None)
        return result(tensor(x, supported(kind)))


for _dtype in STAGED_DTYPES:
    _define_scalar_type(_dtype.type)


def _from_sequence(x: Any, dtype: np.dtype | None) -> Any:
    """An array from nested lists, tuples and ranges; a choice of arrays, if their items' types decide at run time."""
    if x is None and dtype is not None and dtype.kind == "f":
        return array(np.nan, dtype)
    if python_type(x) is range:
        return _arange(x.start, x.stop, x.step, dtype)
    if not operands.is_array_like(x):
        operand(x)
    x = call(list, x) if python_type(x) is deque else x
    if is_on_heap(x):
        return call(_from_growing_list, x, dtype) if heap.holds_items(x) else zeros(0, dtype)
    return _stack_members(list(items(x)), dtype)


def _dtypes(x: Any) -> list[np.dtype]:
    return (
        [dtype for case in x.alternatives.values() for dtype in _dtypes(case)]
        if isinstance(x, Choice)
        else [dtype_of(x)]
    )


def _stack_members(members: list[Any], dtype: np.dtype | None) -> NDArray:
    members = [x if isinstance(x, Choice | NDArray) or is_number(x) else _from_sequence(x, dtype) for x in members]
    choices = [n for n, x in enumerate(members) if isinstance(x, Choice)]
    unsure = [n for n in choices if not is_numeric(members[n])]
    if not unsure and dtype is None:
        possible = list(map(_dtypes, members))
        # Numbers of several kinds need no branch if the others decide the dtype anyway.
        floor = [min(each, key=STAGED_DTYPES.index) for each in possible] or [FLOAT]
        dtype = supported(reduce(np.promote_types, floor))
        unsure = [n for n in choices if any(np.result_type(dtype, each) != dtype for each in possible[n])]
        dtype = None if unsure else dtype
    if unsure:
        n = unsure[0]
        return dispatch(members[n], lambda case: _stack_members([*members[:n], case, *members[n + 1 :]], dtype))
    assert dtype is not None
    values = [assigned(x, dtype) for x in members]
    made = alloc(constant(len(values)), *(shape_of(values[0]) if values else ()), dtype=dtype, zeroed=False)
    for index, value in enumerate(values):
        _store_member(made, constant(index), value)
    return NDArray(made)


def _store_member(array: Value, index: Value, value: Value) -> None:
    if value.rank != array.rank - 1:
        throw(ValueError, _RAGGED)
    require_that(reduce(ew.bitwise_and, map(ew.equal, shape_of(value), shape_of(array)[1:]), TRUE), ValueError, _RAGGED)
    if value.rank:
        write(part_at(array, [index]), value)
    else:
        write(array, value, index)


@declare(compiled=True)
def _from_growing_list(members: Any, dtype: Any) -> Any:
    return stacked(members, dtype) if members else np.zeros(0, dtype)


@declare(compiled=True)
def stacked(members: Any, dtype: Any) -> Any:
    """Like `np.array` for a list that is not empty, so that there is one possible rank."""
    wanted = dtype
    if dtype is None:
        wanted = np.asarray(members[0]).dtype
        for member in members:
            wanted = np.promote_types(wanted, np.asarray(member).dtype)
    made = np.empty((len(members), *np.asarray(members[0]).shape), wanted)
    for index, member in enumerate(members):
        _store_row(made, index, member)
    return made


@array_rule
def _store_row(made: NDArray, index: Any, member: Any) -> None:
    _store_member(made.value, as_int(index), assigned(member, made.value.dtype))


@declare()
def unset(shape: Any, dtype: Any) -> Any:
    """For an array that is about to be filled. `np.empty` is zeroed unless that can be proved."""
    return NDArray(alloc(*checked_sizes(shape), dtype=supported(dtype), zeroed=False))
