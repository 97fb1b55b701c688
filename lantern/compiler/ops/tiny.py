"""Tensors so small that they are best kept as scalars: 3-vectors, quaternions, 4 by 4 matrices."""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

from lantern.compiler.ir.nodes import Op, Value, constant
from lantern.compiler.ir.types import Sizes, Tensor, Type, known_size
from lantern.compiler.ops.memory import alloc, read, write
from lantern.compiler.ops.rules import Index, Lowering, Operation, Push, Sweep, emit_like

TINY_AXIS, TINY_ELEMENTS = 4, 16


def is_tiny(type: Type) -> bool:
    if not isinstance(type, Tensor) or not type.shape or not 0 < (known_size(type.shape) or 0) <= TINY_ELEMENTS:
        return False
    return all(size is not None and size <= TINY_AXIS for size in type.shape)


def indices(shape: Sizes) -> list[tuple[Value, ...]]:
    """Of every element, in C order."""
    return list(product(*(map(constant, range(size or 0)) for size in shape)))


def unpack(x: Value, shape: Sizes) -> list[Value]:
    if (op := x.made_by(pack)) is not None:
        return op.operands
    return [read(x, *index) for index in indices(shape)]


class PackAttrs(NamedTuple):
    shape: Sizes


class _Pack(Operation[PackAttrs]):
    """The tensor with these elements, in C order."""

    name, cheap = "pack", True

    def infer(self, attrs: PackAttrs, *scalars: Value) -> Type:
        assert len(scalars) == known_size(attrs.shape) and all(x.type == Tensor(scalars[0].dtype) for x in scalars)
        return Tensor(scalars[0].dtype, attrs.shape)

    def indexed(self, op: Op, index: Index) -> Value | None:
        return dict(zip(indices(op.result.shape), op.operands, strict=True)).get(tuple(index))

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        if (adjoint := sweep.take(op.result)) is not None:
            for x, term in zip(op.operands, unpack(adjoint, op.result.shape), strict=True):
                sweep.add(x, term)

    def tangent(self, op: Op, push: Push) -> Value:
        return emit_like(op, *map(push.tangent_or_zero, op.operands))

    def lower(self, op: Op, lowering: Lowering) -> None:
        array = alloc(*map(constant, op.result.shape), dtype=op.result.dtype, zeroed=False)
        for x, index in zip(op.operands, indices(op.result.shape), strict=True):
            write(array, x, *index)
        lowering.define_stored(op.result, array)


pack = _Pack()
