"""Whether an array under other sizes is a view or a copy, which NumPy decides from its strides.

A dense copy is the faster thing to compute with, so one stands in for a strided view while nobody can tell.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

from lantern.compiler.ir.nodes import FALSE, ONE, TRUE, ZERO, Value
from lantern.compiler.library.numpy.operands import view_of
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops import views
from lantern.compiler.ops.memory import new, read
from lantern.compiler.ops.sizes import shape_of, stride
from lantern.compiler.ops.views import product
from lantern.compiler.stage.assumptions import forbid_writes, note_copy_for_view
from lantern.compiler.stage.branches import branch, dispatch
from lantern.compiler.stage.decisions import current_decisions
from lantern.compiler.stage.positions import current_site, refusal
from lantern.compiler.stage.values import NDArray


def all_of(conditions: Sequence[Value]) -> Value:
    return reduce(ew.bitwise_and, conditions, TRUE)


def is_contiguous(array: Value) -> Value:
    if array.layout.contiguous:
        return TRUE
    sizes = shape_of(array)
    packed = [
        ew.bitwise_or(ew.equal(size, 1), ew.equal(stride(array, axis=axis), product(sizes[axis + 1 :])))
        for axis, size in enumerate(sizes)
    ]
    return all_of(packed)


def _forbid_writes_if_in_doubt(source: NDArray, function: str, array: Value) -> None:
    if not source.has_numpy_layout:
        problem = (
            f"whether `{function}` gives a view or a copy here depends on the memory layout, "
            "and one of the two arrays is written"
        )
        forbid_writes(array, refusal(problem, f"call `.copy()` before `{function}`"))


def contiguous(array: NDArray, sizes: Sequence[Value], function: str) -> NDArray:
    """A view if the array is contiguous, and otherwise a copy."""
    return _view_or(array, sizes, function, lambda: _copy(array, sizes, function))


def _view_or(array: NDArray, sizes: Sequence[Value], function: str, otherwise: Callable[[], NDArray]) -> NDArray:
    _forbid_writes_if_in_doubt(array, function, array.value)
    return branch(
        is_contiguous(array.value), lambda: NDArray(views.reshape(array.value, *sizes), array.writeable), otherwise
    )


def _copy(array: NDArray, sizes: Sequence[Value], function: str) -> NDArray:
    made = new(views.reshape(read(array.value), *sizes))
    _forbid_writes_if_in_doubt(array, function, made)
    return NDArray(made)


def reshaped(array: NDArray, sizes: Sequence[Value]) -> NDArray:
    """A view if any strides can make one, and otherwise a copy."""
    value, site = array.value, current_site()

    def from_strided() -> NDArray:
        is_view, strides = _strides_for(value, sizes)
        if site in current_decisions().strided_reshapes:
            return branch(
                is_view,
                lambda: view_of(array, views.reshape(value, *sizes, *strides, strided=True)),
                lambda: _copy(array, sizes, "reshape"),
            )
        made = _copy(array, sizes, "reshape")
        if is_view is not FALSE and array.has_numpy_layout:
            note_copy_for_view(made.value, value, site)
        return made

    def regrouped() -> NDArray:
        return _view_or(array, sizes, "reshape", from_strided)

    old, wanted = _long_axes(shape_of(value)), _long_axes(sizes)
    keeps_sizes = all_of(list(map(ew.equal, old.values(), wanted.values()))) if len(old) == len(wanted) else FALSE
    if keeps_sizes is FALSE or (value.layout.contiguous and keeps_sizes is not TRUE):
        made = regrouped()
    else:  # it may only add or drop axes of length one
        walks = [views.Walk(axis, along, ONE) for axis, along in zip(wanted, old, strict=True)]
        window = views.Window([ZERO] * value.rank, sizes, walks)
        made = branch(keeps_sizes, lambda: view_of(array, window.of(value)), regrouped)
    return dispatch(made, lambda x: NDArray(x.value, x.writeable, array.has_numpy_layout))


def _long_axes(sizes: Sequence[Value]) -> dict[int, Value]:
    return {axis: size for axis, size in enumerate(sizes) if size is not ONE}


def _strides_for(array: Value, sizes: Sequence[Value]) -> tuple[Value, list[Value]]:
    """Whether a view can have these sizes, and if so its strides.

    The *place* of an axis is the number of elements that one step along it passes in C order. Where an old axis does
    not simply continue the next one in memory, a new axis must have the same place.
    """
    old, places = shape_of(array), [product(sizes[axis + 1 :]) for axis in range(len(sizes))]
    is_view, strides, span = TRUE, [ZERO] * len(sizes), ZERO
    for axis in reversed(range(array.rank)):
        size, step, place = old[axis], stride(array, axis=axis), product(old[axis + 1 :])
        is_unit = ew.equal(size, 1)
        fits = [is_unit, ew.equal(step, span), *(ew.equal(place, each) for each in places)]
        is_view = ew.bitwise_and(is_view, reduce(ew.bitwise_or, fits))
        span = ew.select(is_unit, span, ew.multiply(step, size))
        steps = [ew.remainder(ew.floor_divide(each, place), size) for each in places]
        strides = [ew.add(total, ew.multiply(count, step)) for total, count in zip(strides, steps, strict=True)]
    return is_view, strides
