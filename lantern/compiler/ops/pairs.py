"""Complex numbers, and the pairs of floats that they are in memory.

Only staging has values of a complex dtype. `optimise.complex_pairs` gives each a last axis of two floats in its place.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lantern.compiler.ir.nodes import ONE, ZERO, Op, Value, constant, literal
from lantern.compiler.ir.types import Array, Tensor, Type, common, in_pairs, part_dtype
from lantern.compiler.ops.element_loops import for_each, only_whole
from lantern.compiler.ops.memory import write
from lantern.compiler.ops.rules import Elements, Index, Lowering, Operation, Push, Sweep
from lantern.compiler.ops.sizes import dim, shape_of
from lantern.compiler.ops.views import Walk, Window, spread

TWO = constant(2)


class Parts(NamedTuple):
    """As for an elementwise operation, one may be a scalar that stands for every element."""

    real: Value
    imag: Value


class _Pair(Operation[None]):
    """Two tensors of one shape, side by side along a new last axis."""

    name, cheap = "pair", True

    def infer(self, attrs: None, a: Value, b: Value) -> Type:
        assert isinstance(a.type, Tensor) and isinstance(b.type, Tensor) and a.dtype == b.dtype
        return Tensor(a.dtype, (*common(a.shape, b.shape), 2))

    def size(self, op: Op, axis: int) -> Value:
        return dim(op.operands[0], axis=axis)

    def viewed(self, op: Op, window: Window) -> Value | None:
        *starts, side = window.starts
        if literal(side) not in (0, 1) or any(walk.along == len(starts) for walk in window.walks):
            return None
        return window._replace(starts=starts).of(op.operands[literal(side)])

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        if (adjoint := sweep.take(op.result)) is not None:
            for x, part in zip(op.operands, sides(adjoint), strict=True):
                if sweep.active(x):
                    sweep.add(x, part)

    def tangent(self, op: Op, push: Push) -> Value:
        return self(*map(push.tangent_or_zero, op.operands))

    def lower(self, op: Op, lowering: Lowering) -> None:
        a, b = map(lowering.elements, op.operands)

        def into(out: Value, add: bool) -> None:
            def visit(index: Index) -> None:
                for side, x in enumerate([a.at(index), b.at(index)]):
                    write(out, x, *index, constant(side), add=add)

            for_each(a.shape, visit, independent=out.layout.contiguous)

        loads = frozenset((array, False) for array, _ in a.loads | b.loads)
        lowering.define(op.result, Elements(a.dtype, (*a.shape, TWO), only_whole, loads=loads, into=into))


class _AsPairs(Operation[None]):
    """The floats of a complex tensor or array."""

    name, borrows = "as_pairs", True

    def infer(self, attrs: None, z: Value) -> Type:
        return in_pairs(z.type)

    def fold(self, attrs: None, z: Value) -> Value | None:
        return op.operands[0] if (op := z.made_by(as_complex)) else None

    def size(self, op: Op, axis: int) -> Value:
        return dim(op.operands[0], axis=axis)


class _AsComplex(Operation[None]):
    """The inverse, for a tensor or a contiguous array."""

    name, borrows = "as_complex", True

    def infer(self, attrs: None, x: Value) -> Type:
        dtype = np.promote_types(x.dtype, np.complex64)
        return (Tensor if isinstance(x.type, Tensor) else Array.dense)(dtype, x.shape[:-1])

    def size(self, op: Op, axis: int) -> Value:
        return dim(op.operands[0], axis=axis)


pair, as_pairs, as_complex = _Pair(), _AsPairs(), _AsComplex()


def sides(pairs: Value) -> Parts:
    """Two views without the last axis."""
    axes = range(pairs.rank - 1)
    sizes, walks = [dim(pairs, axis=axis) for axis in axes], [Walk(axis, axis, ONE) for axis in axes]
    return Parts(*(Window([*[ZERO] * len(axes), side], sizes, walks).of(pairs) for side in (ZERO, ONE)))


def paired(parts: Parts) -> Value:
    shape = shape_of(max(parts, key=lambda x: x.rank))
    return pair(*(x if x.rank == len(shape) else spread(x, shape) for x in parts))


def parts(z: Value) -> Parts:
    """Of a complex tensor, or as views, of a complex array."""
    if (known := literal(z)) is not None:
        return Parts(*(constant(x, part_dtype(z.dtype)) for x in (known.real, known.imag)))
    return sides(as_pairs(z))


def compose(real: Value, imag: Value) -> Value:
    if literal(real) is not None and literal(imag) is not None:
        return constant(complex(literal(real), literal(imag)), np.promote_types(real.dtype, np.complex64))
    return as_complex(paired(Parts(real, imag)))
