"""Making, reading and writing arrays."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lantern.compiler.ir.builder import named
from lantern.compiler.ir.nodes import Effect, Op, Value, constant, literal
from lantern.compiler.ir.types import BOOL, INT, Array, Tensor, Type, fits
from lantern.compiler.ops.element_loops import for_each, has_distinct_lanes
from lantern.compiler.ops.rules import Elements, Index, Lowering, Operation, Push, Sweep, emit_like
from lantern.compiler.ops.sizes import dim, shape_of
from lantern.compiler.ops.views import part_at, zeros_like


class AllocAttrs(NamedTuple):
    dtype: np.dtype
    zeroed: bool  # if not, it must be written before it is read
    in_frame: bool = False  # whether it lives in its function's frame
    has_room: bool = False  # whether its size varies, and it lives in the frame when that is small
    on_host: bool = False  # whether it is a variable that steers the program: only read and written, and never on a GPU
    holds_adjoint: bool = False  # whether the backward pass sums in it, so that it must be kept from drifting


class _Alloc(Operation[AllocAttrs]):
    """A new contiguous array."""

    name, effect = "alloc", Effect.FRESH

    def infer(self, attrs: AllocAttrs, *sizes: Value) -> Type:
        return Array.dense(attrs.dtype, tuple(map(literal, sizes)))

    def size(self, op: Op, axis: int) -> Value:
        return op.operands[axis]

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        """Its contents depend on nothing."""


class _New(Operation[None]):
    """A new contiguous array that holds a tensor or scalar."""

    name, effect = "new", Effect.FRESH

    def infer(self, attrs: None, x: Value) -> Type:
        assert isinstance(x.type, Tensor)
        return Array.dense(x.dtype, x.shape)

    def size(self, op: Op, axis: int) -> Value:
        return dim(op.operands[0], axis=axis)

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        if sweep.active(op.operands[0]):
            sweep.add(op.operands[0], read(sweep.shadow(op.result)))

    def tangent(self, op: Op, push: Push) -> None:
        write(push.shadow(op.result), push.tangent_or_zero(op.operands[0]))

    def lower(self, op: Op, lowering: Lowering) -> None:
        (x,) = op.operands
        array = lowering.storage_for(op.result, x) or compute(lowering.elements(x))
        lowering.replace(op.result, named(array, op.result.name))


def _assert_index(x: Value, index: Index) -> None:
    assert len(index) in (0, x.rank) and all(i.type == Tensor(INT) for i in index), "not an index of this array"


class _Read(Operation[None]):
    """An array's contents at this moment, or one element of an array or tensor.

    Later writes do not change the result; lowering copies it if it must. So the backward pass never has to undo a
    write to see an old value.
    """

    name, effect, cheap = "read", Effect.READS, True

    def infer(self, attrs: None, x: Value, *index: Value) -> Type:
        _assert_index(x, index)
        return Tensor(x.dtype, () if index else x.shape)

    def fold(self, attrs: None, x: Value, *index: Value) -> Value | None:
        if not isinstance(x.type, Tensor):
            return None
        if index and x.op and isinstance(x.op.primitive, Operation):
            return x.op.primitive.indexed(x.op, index)
        return None if index else x

    def size(self, op: Op, axis: int) -> Value:
        return dim(op.operands[0], axis=axis)

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        if (adjoint := sweep.take(op.result)) is not None:
            write(sweep.shadow(op.operands[0]), adjoint, *op.operands[1:], add=True)

    def lower(self, op: Op, lowering: Lowering) -> None:
        x, *index = op.operands
        if index:
            lowering.replace(op.result, lowering.elements(x).at(index))
        else:
            lowering.define_stored(op.result, x)


class WriteAttrs(NamedTuple):
    add: bool = False  # whether to add the value; repeated elements get every term
    begins_sum: bool = False  # whether it stands for the first addition to an array whose zeros were left out


class _Write(Operation[WriteAttrs]):
    """Store a value in the whole array or in one element."""

    name, effect = "write", Effect.WRITES

    def infer(self, attrs: WriteAttrs, array: Value, x: Value, *index: Value) -> None:
        _assert_index(array, index)
        wanted = Tensor(array.dtype, () if index else array.shape)
        assert fits(x.type, wanted), f"the value should be {wanted}"

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        array, x, *index = op.operands
        shadow = sweep.shadow(array)
        adjoint = read(shadow, *index)
        if not self.attrs(op).add:
            write(shadow, constant(0, x.dtype) if index else zeros_like(adjoint), *index)
        if sweep.active(x):
            sweep.add(x, adjoint)

    def tangent(self, op: Op, push: Push) -> None:
        array, x, *index = op.operands
        emit_like(op, push.shadow(array), push.tangent_or_zero(x), *index)

    def lower(self, op: Op, lowering: Lowering) -> None:
        array, elements = op.operands[0], lowering.elements(op.operands[1])
        if lowering.overlaps(elements, array):
            elements = elements_of(compute(elements))
        store(elements, array, self.attrs(op).add)


class _Overlap(Operation[None]):
    """Whether the address ranges of two arrays intersect."""

    name = "overlap"

    def infer(self, attrs: None, a: Value, b: Value) -> Type:
        return Tensor(BOOL)


class _Rereads(_Overlap):
    """Whether NumPy, copying the second vector to the first, would read an element that it has just overwritten."""

    name = "rereads"


class _TouchedRows(Operation[None]):
    """A new array with the index of each row that may not be zero. `optimise.sparse_rows` gives it its meaning."""

    name, effect = "touched_rows", Effect.FRESH

    def infer(self, attrs: None, array: Value) -> Type:
        return Array.dense(INT, (None,))


alloc, new, read, write = _Alloc(), _New(), _Read(), _Write()
overlap, rereads, touched_rows = _Overlap(), _Rereads(), _TouchedRows()


def uses_host_variable(op: Op) -> bool:
    made = op.operands[0].made_by(alloc) if op.primitive in (read, write) else op if op.primitive is alloc else None
    return made is not None and alloc.attrs(made).on_host


def allocates_zeros(op: Op) -> bool:
    return op.primitive is alloc and alloc.attrs(op).zeroed


def is_addition(op: Op) -> bool:
    return op.primitive is write and write.attrs(op).add


def index_of(access: Op) -> list[Value]:
    """Of a `read` or a `write`."""
    return access.operands[1 + (access.primitive is write) :]


def load_at(x: Value, index: Index) -> Value:
    """The element or the tensor that lies at a position along the first axes."""
    return read(x, *index) if len(index) == x.rank else read(part_at(x, index))


def store_at(array: Value, index: Index, x: Value) -> None:
    if len(index) == array.rank:
        write(array, x, *index)
    else:
        write(part_at(array, index), x)


def elements_of(array: Value) -> Elements:
    loads = frozenset([(array, True)])
    return Elements(array.dtype, tuple(shape_of(array)), lambda index: read(array, *index), array, loads)


def store(elements: Elements, array: Value, add: bool = False) -> None:
    """Emit the loops that compute a tensor into an array."""
    if elements.into is not None:
        elements.into(array, add)
    else:
        shape = [a if literal(a) is not None else b for a, b in zip(shape_of(array), elements.shape, strict=True)]
        are_apart = has_distinct_lanes(array, shape)
        for_each(shape, lambda index: write(array, elements.at(index), *index, add=add), are_apart)


def compute(elements: Elements) -> Value:
    """Emit the loops that compute a tensor into a new array."""
    array = alloc(*elements.shape, dtype=elements.dtype, zeroed=False)
    store(elements, array)
    return array
