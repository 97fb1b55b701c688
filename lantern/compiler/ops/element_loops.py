"""Loop nests over the elements of tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lantern.compiler.ir.nodes import Effect, Op, Primitive, Value, literal
from lantern.compiler.ir.types import BOOL, INT, Tensor
from lantern.compiler.ops.control import LoopAttrs, LoopKind, Step, assert_fit, repeat
from lantern.compiler.ops.rules import Elements, Index


class _Split(Primitive[None]):
    """`split(count, is_large)` runs `block(first, length)` on parts of a range: on threads, if it is large."""

    name, effect = "split", Effect.REGIONS

    def check(self, op: Op) -> None:
        assert_fit([*op.operands, *op.blocks[0].params], [Tensor(INT), Tensor(BOOL), Tensor(INT), Tensor(INT)])


split = _Split()


def element_loop(count: Value, step: Step, initial: Sequence[Value] = (), *, in_lanes: bool = False) -> Sequence[Value]:
    """`repeat`, along one axis of a tensor."""
    return repeat(count, step, initial, LoopAttrs(LoopKind.OVER_ELEMENTS, in_lanes))


def over_terms(count: Value, step: Step, initial: Value, *, in_one_thread: bool = False) -> Value:
    """`repeat`, to gather the terms of one element."""
    return repeat(count, step, [initial], LoopAttrs(LoopKind.OVER_TERMS, in_one_thread=in_one_thread))[0]


def for_each(shape: Sequence[Value], visit: Callable[[Index], None], independent: bool = True) -> None:
    """Visit every index in C order. Along the last axis of several elements, visits share lanes if `independent`."""

    def nest(index: Index) -> None:
        if len(index) == len(shape):
            visit(index)
        else:
            innermost = all(literal(size) == 1 for size in shape[len(index) + 1 :])
            element_loop(shape[len(index)], lambda i: nest([*index, i]), in_lanes=innermost and independent)

    nest([])


def has_distinct_lanes(array: Value, shape: Sequence[Value]) -> bool:
    """Whether neighbours along the innermost axis are known to be different elements of memory."""
    strides = [stride for size, stride in zip(shape, array.layout.strides, strict=True) if literal(size) != 1]
    return array.layout.contiguous or not strides or bool(strides[-1])


def only_whole(index: Index) -> Value:
    raise AssertionError("this tensor has to be stored before its elements are read")


def uniform(scalar: Value, shape: Sequence[Value] = ()) -> Elements:
    return Elements(scalar.dtype, tuple(shape), lambda index: scalar)
