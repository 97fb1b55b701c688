"""The sizes and strides of tensors and arrays."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from lantern.compiler.ir.builder import current
from lantern.compiler.ir.nodes import Constant, Op, Value, constant
from lantern.compiler.ir.types import INT, Tensor, Type
from lantern.compiler.ops.rules import Lowering, Operation, Sweep


class AxisAttrs(NamedTuple):
    axis: int


class _Dim(Operation[AxisAttrs]):
    name, cheap = "dim", True

    def infer(self, attrs: AxisAttrs, x: Value) -> Type:
        assert 0 <= attrs.axis < x.rank
        return Tensor(INT)

    def fold(self, attrs: AxisAttrs, x: Value) -> Value | None:
        axis = attrs.axis
        if x.shape[axis] is not None or isinstance(x, Constant):
            return constant(x.shape[axis] or 0)
        return x.op.primitive.size(x.op, axis) if x.op else None

    def lower(self, op: Op, lowering: Lowering) -> None:
        lowering.replace(op.result, lowering.elements(op.operands[0]).shape[self.attrs(op).axis])


class _Stride(Operation[AxisAttrs]):
    name, cheap = "stride", True

    def infer(self, attrs: AxisAttrs, x: Value) -> Type:
        assert 0 <= attrs.axis < len(x.layout.strides)
        return Tensor(INT)

    def fold(self, attrs: AxisAttrs, x: Value) -> Value | None:
        return None if (known := x.layout.strides[attrs.axis]) is None else constant(known)


class _Sized(Operation[None]):
    """`sized(x, *sizes)` is the tensor `x`, whose sizes are known to be these."""

    name, cheap = "sized", True

    def infer(self, attrs: None, x: Value, *sizes: Value) -> Type:
        assert isinstance(x.type, Tensor) and len(sizes) == x.rank
        return x.type

    def size(self, op: Op, axis: int) -> Value:
        return op.operands[1 + axis]

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        if (adjoint := sweep.take(op.result)) is not None:
            sweep.add(op.operands[0], self(adjoint, *op.operands[1:]))

    def lower(self, op: Op, lowering: Lowering) -> None:
        lowering.define(op.result, replace(lowering.elements(op.operands[0]), shape=tuple(op.operands[1:])))


dim, stride, sized = _Dim(), _Stride(), _Sized()


def declare_size(x: Value, axis: int, size: Value) -> None:
    """From here on, `dim` gives this value."""
    current().remember((dim, AxisAttrs(axis), x), size)


def shape_of(x: Value) -> list[Value]:
    return [dim(x, axis=axis) for axis in range(x.rank)]
