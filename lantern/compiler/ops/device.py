"""Operations that only programs for a GPU have. They appear after all differentiation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lantern.compiler.ir.nodes import ZERO, Effect, Op, Primitive, Value, literal
from lantern.compiler.ir.types import INT, Array, Tensor, Type, is_scalar
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import assert_fit
from lantern.compiler.ops.rules import Operation


class LaunchAttrs(NamedTuple):
    threads: int  # in each block of threads
    is_team: bool  # whether they all run the code together and part only in loops; otherwise each is on its own


class _Launch(Primitive[LaunchAttrs]):
    """`launch(blocks)` runs its block as a kernel, later."""

    name, effect = "launch", Effect.REGIONS

    def check(self, op: Op) -> None:
        assert_fit([*op.operands, *op.blocks[0].params, *op.blocks[0].outputs], [Tensor(INT)])


class _Box(Operation[None]):
    """A cell that holds a number. A cell is how a number passes from kernel to kernel unseen by the host."""

    name = "box"

    def infer(self, attrs: None, x: Value) -> Type:
        assert is_scalar(x.type)
        return cell_type(x.dtype)


class _Unbox(Operation[None]):
    """The number in a cell, which never changes. The host has to wait for it."""

    name, effect = "unbox", Effect.READS

    def infer(self, attrs: None, cell: Value) -> Type:
        assert cell.type == cell_type(cell.dtype)
        return Tensor(cell.dtype)


class _Confirm(Operation[None]):
    """Wait for the kernels that hold checks, ahead of a change that the caller would see.

    Given a condition, wait only if it is false.
    """

    name, effect = "confirm", Effect.ORDERED

    def infer(self, attrs: None, *unless: Value) -> None:
        assert len(unless) <= 1


class _AddAtomically(Operation[None]):
    name, effect = "add_atomically", Effect.WRITES

    def infer(self, attrs: None, array: Value, x: Value, *index: Value) -> None:
        assert len(index) == array.rank and x.type == Tensor(array.dtype)


class _MultiplySections(Operation[None]):
    """Cuts the inner axis into as many sections as `parts` has matrices, and stores the product of each.

    All are as long as the quotient rounded up, except that the last has what is left.
    """

    name, effect = "multiply_sections", Effect.WRITES

    def infer(self, attrs: None, parts: Value, a: Value, b: Value) -> None:
        assert parts.layout.contiguous and (parts.rank, a.rank, b.rank) == (3, 2, 2)


class MeasureAttrs(NamedTuple):
    routine: str
    dtype: np.dtype  # of the routine's operands


class _Measure(Operation[MeasureAttrs]):
    """A size that only the library behind a routine knows."""

    name, cheap = "measure", True

    def infer(self, attrs: MeasureAttrs, *settings: Value) -> Type:
        assert all(x.type == Tensor(INT) for x in settings)
        return Tensor(INT)


class _Conversion(ew.Elementwise):
    def __init__(self, name: str, gives: type) -> None:
        super().__init__(name)
        self.gives: np.dtype = np.dtype(gives)

    def result_dtype(self, operands: Sequence[Value], attrs: ew.CastAttrs | None) -> np.dtype:
        return self.gives


launch, box, unbox, confirm = _Launch(), _Box(), _Unbox(), _Confirm()
add_atomically, multiply_sections, measure = _AddAtomically(), _MultiplySections(), _Measure()
# Of an index by a positive size.
quotient = ew.Elementwise("quotient", np.floor_divide, simplify=lambda a, b: a if literal(b) == 1 else None)
# The bits of a bfloat16 are held as a uint16.
to_bfloat16, from_bfloat16 = _Conversion("to_bfloat16", np.uint16), _Conversion("from_bfloat16", np.float32)


def cell_type(dtype: np.dtype) -> Array:
    return Array.dense(dtype, ())


def unravel(position: Value, sizes: Sequence[Value]) -> list[Value]:
    """The index of the element at a position in C order."""
    index: list[Value] = []
    for size in reversed(sizes[1:]):
        rest = quotient(position, size)
        index.insert(0, ZERO if rest is position else ew.subtract(position, ew.multiply(rest, size)))
        position = rest
    return [position, *index]


def rounded_up_quotient(count: Value, unit: Value | int) -> Value:
    return ew.negative(ew.floor_divide(ew.negative(count), unit))
