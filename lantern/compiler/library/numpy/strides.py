"""`as_strided`, with strides that come from the same array.

Compiled code lays out memory in its own way, so a stride is no number here. It is some steps along an axis.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from lantern.compiler.ir.nodes import FALSE, TRUE, ZERO, Value
from lantern.compiler.library.numpy.creation import checked_sizes
from lantern.compiler.library.numpy.layouts import all_of
from lantern.compiler.library.numpy.operands import as_array
from lantern.compiler.library.python.arithmetic import as_int
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.views import Walk, Window
from lantern.compiler.stage.assumptions import forbid_writes
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.iteration import items
from lantern.compiler.stage.outputs import refuse_unless, throw
from lantern.compiler.stage.positions import refusal, refuse
from lantern.compiler.stage.protocols import binary
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Composite, NDArray, python_type, stands_for

_REMEDY = "use `sliding_window_view` and slices"


@dataclass(eq=False)
class Stride(Composite):
    array: NDArray
    axis: int
    steps: Any

    real_type = stands_for(int)


declare(attribute=(np.ndarray, "strides"))(lambda a: tuple(Stride(a, axis, 1) for axis in range(a.value.rank)))


@declare(method=(Stride, "__mul__", "__rmul__"))
def _multiply(stride: Stride, factor: Any) -> Stride:
    if not issubclass(python_type(factor), int | np.signedinteger):
        _refuse_number()
    return Stride(stride.array, stride.axis, binary("*", stride.steps, factor))


@declare(method=(Stride, "__bool__", "__eq__", "__ne__", "__index__", "__int__", "__float__"))
def _refuse_number(*operands: Any) -> None:
    refuse("a stride can only be multiplied by an integer, and given to `as_strided`", _REMEDY)


@declare(as_strided)
def _as_strided(x: Any, shape: Any = None, strides: Any = None, subok: Any = False, writeable: Any = True) -> NDArray:
    array = as_array(x)
    given = () if strides is None else items(strides)
    if strides is None or not all(_is_stride_of(each, array) or (type(each) is int and each == 0) for each in given):
        refuse("`as_strided` needs strides that are multiples of the same array's `.strides`, or 0", _REMEDY)
    sizes = shape_of(array.value) if shape is None else checked_sizes(shape)
    if len(sizes) != len(given):
        throw(ValueError, "mismatch in length of strides and shape")
    walks = [Walk(axis, each.axis, as_int(each.steps)) for axis, each in enumerate(given) if isinstance(each, Stride)]
    window = Window([ZERO] * array.value.rank, sizes, walks)
    refuse_unless(_stays_inside(window, array.value), "this `as_strided` goes past the end of an axis", _REMEDY)
    view, can_write = window.of(array.value), array.writeable and bool(static(writeable, "`writeable`"))
    if can_write:
        problem = "memory that a writeable `as_strided` view shows is written"
        forbid_writes(view, refusal(problem, "pass `writeable=False`, or write to a `.copy()`"))
    return NDArray(view, can_write, has_numpy_layout=False)


def _is_stride_of(x: Any, array: NDArray) -> bool:
    return isinstance(x, Stride) and x.array is array


def _stays_inside(window: Window, base: Value) -> Value:
    """Each term is bounded on its own, so that no sum can wrap."""
    fits, is_empty = TRUE, FALSE
    for size in window.sizes:
        is_empty = ew.bitwise_or(is_empty, ew.equal(size, 0))
    for along, length in enumerate(shape_of(base)):
        last = ZERO
        for walk in (each for each in window.walks if each.along == along):
            count = ew.subtract(window.sizes[walk.axis], 1)
            reach = ew.multiply(count, walk.step)
            is_small = ew.bitwise_and(ew.invert(ew.multiply_overflows(count, walk.step)), ew.less(reach, length))
            fits, last = all_of([fits, is_small, ew.greater_equal(reach, 0)]), ew.add(last, reach)
        fits = ew.bitwise_and(fits, ew.less(last, length))
    return ew.bitwise_or(is_empty, fits)
