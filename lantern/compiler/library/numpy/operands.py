"""Between NumPy's objects and the IR's tensors: conversion, promotion, broadcasting, shapes and axes."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lantern.compiler.ir.builder import resolved
from lantern.compiler.ir.nodes import FALSE, ONE, TRUE, ZERO, Value, constant, literal
from lantern.compiler.ir.types import INT, STAGED_DTYPES
from lantern.compiler.library.python.arithmetic import as_int, whole
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.memory import new, read
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.views import Walk, Window, root_of
from lantern.compiler.stage.ambiguous_lists import settle_or_refuse
from lantern.compiler.stage.branches import speculate
from lantern.compiler.stage.calls import call, is_numeric
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.iteration import items
from lantern.compiler.stage.outputs import natively, require_that, throw
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.real_only import check_real
from lantern.compiler.stage.representations import scalar
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Choice, NDArray, describe, is_number, number, python_type

ARRAYS = (np.ndarray, np.generic)


def array_rule(implementation: Callable[..., Any]) -> Callable[..., Any]:
    """`declare()` without the signature: compiled code knows as `np.ndarray` what the rule knows as `NDArray`."""
    return declare()(implementation)


@declare()
def setting(x: Any, what: str) -> Any:
    """`static`, for compiled library code."""
    return static(x, what)


@declare()
def unsupported(problem: str, remedy: str) -> None:
    """`refuse`, for compiled library code. The conditions that lead here must be known at compile time."""
    refuse(problem, remedy)


def supported(dtype: Any) -> np.dtype:
    found = natively(np.dtype, static(dtype, "a dtype"))
    if found not in STAGED_DTYPES:
        refuse(f"the dtype {found} is not supported", "use float32, float64, complex128, bool or an integer type")
    check_real(found)
    return STAGED_DTYPES[STAGED_DTYPES.index(found)]


def is_fortran(order: Any, others: str = "C") -> bool:
    """The `others` are the orders that are allowed beside "F"."""
    if static(order, "`order`") not in (None, "F", *others):
        refuse(f"`order={order!r}` is not supported here", 'use "C" or "F"')
    return order == "F"


def is_array_like(x: Any) -> bool:
    return isinstance(x, NDArray) or is_number(x) or issubclass(python_type(x), list | tuple | range | deque)


def is_numpy_scalar(x: Any) -> bool:
    return issubclass(python_type(x), np.generic)


def operand(x: Any) -> Any:
    """An array or a number: lists and tuples become arrays."""
    if isinstance(x, NDArray) or is_number(x):
        check_real(x)
        return x
    if not is_array_like(x):
        problem = f"NumPy is given {describe(x)} where it needs numbers"
        (settle_or_refuse if isinstance(x, Choice) else refuse)(problem, "pass an array, a number, or a list of them")
    if isinstance(made := call(np.asarray, x), Choice):
        problem = f"this list would become {describe(made)}, depending on the types that its items have at run time"
        settle_or_refuse(problem, "convert it with `np.array(items)` first, or give all the items one type")
    return made


def dtype_of(x: Any) -> np.dtype:
    return x.value.dtype if isinstance(x, NDArray) else supported(python_type(x))


def promotion_type(x: Any) -> Any:
    """A Python `int`, `float` or `complex` adapts to the other operands (NEP 50), and stands for itself."""
    return python_type(x) if python_type(x) in (int, float, complex) else dtype_of(x)


def result_dtype(*operands: Any) -> np.dtype:
    kinds = map(promotion_type, operands)
    return supported(np.result_type(*(kind() if isinstance(kind, type) else kind for kind in kinds)))


def tensor(x: Any, dtype: np.dtype | None = None) -> Value:
    """What an array-like holds at this moment. A Python number must fit an integer dtype, as in NumPy."""
    if isinstance(x, Choice) and dtype is not None and is_numeric(x):
        return scalar(speculate(x, lambda case: number(tensor(case, dtype), dtype.type)))
    if dtype is not None and issubclass(python_type(x), list | tuple):
        x = call(np.array, x, dtype)  # each item is converted on its own, with the checks below
    x = operand(x)
    if dtype is not None and python_type(x) is complex and dtype.kind in "iuf":
        throw(TypeError, "a complex number cannot be converted to {}", dtype.name)
    if dtype is not None and type(x) is int and (dtype.kind in "fc" or dtype == np.uint64):
        return constant(natively(dtype.type, x), dtype)
    if dtype is not None and dtype.kind in "iu" and python_type(x) in (int, float):
        x = whole(ew.trunc(scalar(x))) if python_type(x) is float else x
        low, high = np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1)
        fits = (
            TRUE if dtype == INT else ew.bitwise_and(ew.greater_equal(scalar(x), low), ew.less_equal(scalar(x), high))
        )
        require_that(fits, OverflowError, "Python integer {} out of bounds for {}", x, dtype.name)
    value = read(x.value) if isinstance(x, NDArray) else scalar(x)
    return value if dtype is None else ew.cast(value, dtype=dtype)


def assigned(x: Any, dtype: np.dtype) -> Value:
    """`tensor`, for an item of a list or what a basic index is given: NumPy's scalars too must fit a signed dtype."""
    if isinstance(x, Choice) and is_numeric(x):
        return scalar(speculate(x, lambda case: number(assigned(case, dtype), dtype.type)))
    is_checked = dtype.kind == "i" and is_numpy_scalar(x) and not np.can_cast(dtype_of(x), dtype)
    return tensor(call(int, x) if is_checked else x, dtype)


def as_array(x: Any) -> NDArray:
    """Like `np.asarray`."""
    x = operand(x)
    return x if isinstance(x, NDArray) else NDArray(new(scalar(x)))


def result(value: Value, *operands: Any) -> Any:
    """A new array, or a NumPy scalar if there are no axes. NumPy would lay it out like the `operands`."""
    if not value.rank:
        return number(value, value.dtype.type)
    return NDArray(new(value), has_numpy_layout=value.rank < 2 or all(map(is_in_c_order, operands)))


def is_in_c_order(x: Any) -> bool:
    """Whether it is known that no axis has a longer stride than an earlier one."""
    if not isinstance(x, NDArray):
        return True
    strides = [
        stride for size, stride in zip(x.value.shape, x.value.layout.strides, strict=True) if size != 1 and stride != 0
    ]
    if len(strides) < 2 or x.value.layout.contiguous:
        return x.has_numpy_layout or len(strides) < 2
    return (
        x.has_numpy_layout
        and None not in strides
        and all(abs(a or 0) >= abs(b or 0) for a, b in zip(strides, strides[1:], strict=False))
    )


@array_rule
def laid_out_like(made: NDArray, *operands: Any) -> NDArray:
    """Notes of a new array that NumPy would lay it out like the `operands`, or in C order if there are none."""
    is_alike = made.value.rank < 2 or all(map(is_in_c_order, operands))
    return made if is_alike == made.has_numpy_layout else NDArray(made.value, made.writeable, is_alike)


def view_of(x: NDArray, value: Value) -> NDArray:
    return NDArray(value, x.writeable, x.has_numpy_layout)


def require_writeable(x: NDArray) -> None:
    complaint = "assignment destination is read-only"
    if not x.writeable and not root_of(x.value).layout.contiguous:
        complaint += ", or has elements that overlap in memory"
    require_that(constant(x.writeable, np.dtype(bool)), ValueError, complaint)


def numbers(sizes: Sequence[Value]) -> tuple[Any, ...]:
    return tuple(number(size, int) for size in sizes)


def sizes_of(shape: Any) -> list[Value]:
    """A shape as users give it: one integer, or a sequence of them."""
    one = is_numeric(shape) or (isinstance(shape, NDArray) and shape.value.rank == 0)
    return [as_int(shape)] if one else list(map(as_int, items(shape, "a shape")))


@declare()
def known_rank(rank: Any) -> int:
    if not isinstance(rank, int):
        problem = "the number of axes of this operand depends on whether a list is empty, or on its items at run time"
        settle_or_refuse(problem, "convert it with `np.array(items)` first")
    return rank


@declare()
def axis_of(axis: Any, rank: int) -> int:
    return natively(np.lib.array_utils.normalize_axis_index, static(axis, "an axis"), known_rank(rank))


@declare()
def axes_of(axis: Any, rank: int) -> tuple[int, ...]:
    """`None` means all of them."""
    rank = known_rank(rank)
    if axis is None:
        return tuple(range(rank))
    axis = tuple(items(axis)) if python_type(axis) is list else axis
    return natively(np.lib.array_utils.normalize_axis_tuple, static(axis, "an axis"), rank)


def broadcast_shape(shapes: Sequence[Sequence[Value]], error: type[Exception] = ValueError) -> list[Value]:
    rank = max(map(len, shapes))
    common, agree = [ONE] * rank, TRUE
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            known = common[axis]
            if size is not known and size is not ONE:
                stretches = ew.bitwise_or(ew.equal(known, 1), ew.equal(size, 1))
                same = FALSE if known is ONE else ew.same_size(known, size)
                agree = ew.bitwise_and(agree, ew.bitwise_or(same, stretches))
                wider = ew.select(same, known, ew.select(ew.equal(known, 1), size, known))
                common[axis] = size if literal(size) is not None else wider
    template = "operands could not be broadcast together with shapes" + " {}" * len(shapes)
    require_that(agree, error, template, *map(numbers, shapes))
    return common


def stretch(x: Value, shape: Sequence[Value]) -> Value:
    """View a tensor or array in a shape that it is known to broadcast to."""
    walks = []
    for along, size in enumerate(shape_of(x)):
        axis = along + len(shape) - x.rank
        if size is shape[axis] or size is not ONE:
            is_whole = TRUE if size is shape[axis] else resolved(ew.not_equal(size, 1))
            is_whole = ew.same_size(size, shape[axis]) if literal(is_whole) is None else is_whole
            walks.append(Walk(axis, along, ew.select(is_whole, 1, 0)))
    return Window([ZERO] * x.rank, shape, walks).of(x)


def broadcast(*tensors: Value) -> list[Value]:
    """Scalars stay as they are."""
    shape = broadcast_shape([shape_of(x) for x in tensors])
    return [stretch(x, shape) if x.rank else x for x in tensors]


def broadcast_into(x: Value, shape: Sequence[Value]) -> Value:
    """As for an assignment, in which only the source may stretch."""
    given, extra = shape_of(x), max(x.rank - len(shape), 0)
    agree = TRUE
    for size, wanted in zip(given[::-1], [*shape[::-1], *[ONE] * extra], strict=False):
        fits = TRUE if size is ONE else ew.bitwise_or(ew.same_size(size, wanted), ew.equal(size, 1))
        agree = ew.bitwise_and(agree, fits)
    require_that(
        agree, ValueError, "could not broadcast input array from shape {} into shape {}", numbers(given), numbers(shape)
    )
    kept = Window([ZERO] * x.rank, given[extra:], [Walk(axis, axis + extra, ONE) for axis in range(x.rank - extra)])
    return stretch(kept.of(x), shape)
