"""Ranges and slices."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from lantern.compiler.ir.nodes import ONE, ZERO, Value, constant, literal
from lantern.compiler.library.python.arithmetic import as_int
from lantern.compiler.library.python.sequences import position
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.stage.iteration import Sequence
from lantern.compiler.stage.outputs import require_that
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Composite, number, stands_for

_FARTHEST = 2**62  # a slice's bound beyond this means the same, and sums of such bounds cannot overflow


@dataclass(eq=False)
class Range(Composite):
    start: Any
    stop: Any
    step: Any

    python_type = stands_for(range)


@declare(range, split="none", folds=True)
def _range(first: Any, stop: Any = None, step: Any = 1, /) -> Range:
    bounds = [as_int(x) for x in ((0, first, step) if stop is None else (first, stop, step))]
    require_that(ew.not_equal(bounds[2], 0), ValueError, "range() arg 3 must not be zero")
    return Range(*(number(x, int) for x in bounds))


@declare(slice, split="none", folds=True)
def _slice(*bounds: Any) -> slice:
    return slice(*bounds)


def count_steps(start: Value, stop: Value, step: Value) -> Value:
    distance = ew.select(ew.less(step, 0), ew.subtract(start, stop), ew.subtract(stop, start))
    stride = ew.absolute(step)
    return ew.maximum(ew.floor_divide(ew.add(distance, ew.subtract(stride, 1)), stride), 0)


def slice_bounds(key: slice, length: Value) -> tuple[Value, Value, Value]:
    """Start, stop and step. Constant bounds are clamped only as far as `count_steps` needs, to keep sizes simple."""
    step = ONE if key.step is None else as_int(key.step)
    require_that(ew.not_equal(step, 0), ValueError, "slice step cannot be zero")
    backward, last = ew.less(step, 0), ew.subtract(length, 1)
    low, high = ew.select(backward, -1, 0), ew.select(backward, last, length)

    def bound(given: Any, is_start: bool) -> Value:
        if given is None:
            return ew.select(backward, *((high, low) if is_start else (low, high)))
        value = constant(max(-_FARTHEST, min(given, _FARTHEST))) if type(given) is int else as_int(given)
        if literal(value) is not None and low is ZERO and (literal(value) >= 0) == is_start:
            return value if is_start else ew.add(length, value)
        return ew.select(ew.less(value, 0), ew.maximum(ew.add(value, length), low), ew.minimum(value, high))

    return bound(key.start, True), bound(key.stop, False), ew.maximum(ew.minimum(step, _FARTHEST), -_FARTHEST)


@declare(method=(slice, "indices"))
def _indices(key: slice, length: Any) -> tuple[Any, ...]:
    size = as_int(length)
    start, stop, step = slice_bounds(key, size)
    return (
        number(ew.minimum(start, size), int),
        number(ew.maximum(stop, ew.select(ew.less(step, 0), -1, 0)), int),
        number(step, int),
    )


for _name in "start", "stop", "step":
    declare(attribute=((range, slice), _name))(lambda x, name=_name: getattr(x, name))


@declare(method=(range, "__len__"))
def _length(x: Any) -> Any:
    return number(count_steps(as_int(x.start), as_int(x.stop), as_int(x.step)), int)


def _item(x: Any, index: Value) -> Any:
    return number(ew.add(as_int(x.start), ew.multiply(index, as_int(x.step))), int)


@declare(method=(range, "__getitem__"))
def _get_item(x: Any, key: Any) -> Any:
    if not isinstance(key, slice):
        return _item(x, position(key, as_int(_length(x)), "range object index out of range"))
    start, stop, step = map(as_int, _indices(key, _length(x)))
    return Range(_item(x, start), _item(x, stop), number(ew.multiply(step, as_int(x.step)), int))


@declare(method=(range, "__iter__"))
def _iterate(x: Any) -> Sequence:
    length = _length(x)
    return Sequence(lambda: length, lambda index: _item(x, as_int(index)))


@declare(method=(range, "__contains__"), compiled=True)
def _contains(x: Any, wanted: Any) -> Any:
    inside = x.start <= wanted < x.stop if x.step > 0 else x.stop < wanted <= x.start
    return inside and (wanted - x.start) % x.step == 0
