"""Loop nests over the elements of tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lantern.ir.nodes import Value, literal
from lantern.ops.control import repeat
from lantern.ops.rules import Elements, Index


def for_each(shape: Sequence[Value], visit: Callable[[Index], None], independent: bool = True) -> None:
    """Visit every index in C order. Unless visits along the last axis are `independent`, they run one by one."""

    def nest(index: Index) -> None:
        if len(index) == len(shape):
            visit(index)
        else:
            innermost = all(literal(size) == 1 for size in shape[len(index) + 1 :])
            repeat(shape[len(index)], lambda i: nest([*index, i]), kernel=True, lanes=innermost and independent)

    nest([])


def has_distinct_lanes(array: Value) -> bool:
    """Whether neighbours along the innermost axis are known to be different elements of memory."""
    strides = [stride for size, stride in zip(array.shape, array.layout.strides, strict=True) if size != 1]
    return array.layout.contiguous or not strides or bool(strides[-1])


def only_whole(index: Index) -> Value:
    raise AssertionError("this tensor has to be stored before its elements are read")


def uniform(scalar: Value, shape: Sequence[Value] = ()) -> Elements:
    return Elements(scalar.dtype, tuple(shape), lambda index: scalar)
