"""The products of two stacks of matrices, as one call of cuBLAS. On the CPU they are a loop."""

from __future__ import annotations

from typing import NamedTuple

from lantern.compiler.ir.nodes import Op, Value, constant
from lantern.compiler.ir.types import Tensor, Type
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.element_loops import only_whole
from lantern.compiler.ops.memory import alloc, compute, elements_of, store
from lantern.compiler.ops.products import store_mended, terms_of_product
from lantern.compiler.ops.routines import precision_setting
from lantern.compiler.ops.rules import Elements, Lowering, Operation, Push, Sweep
from lantern.compiler.ops.sizes import dim, shape_of
from lantern.compiler.ops.tuned import run_kernel
from lantern.compiler.ops.views import product, reshape, transpose


class BatchesAttrs(NamedTuple):
    precision: str  # one of GPU_PRECISIONS
    chained: bool = False  # as for `matmul`


class _MultiplyBatches(Operation[BatchesAttrs]):
    """The factors agree in all but their last two axes."""

    name, stores_operands = "multiply_batches", True

    def infer(self, attrs: BatchesAttrs, a: Value, b: Value) -> Type:
        assert isinstance(a.type, Tensor) and isinstance(b.type, Tensor)
        assert a.rank == b.rank > 2 and a.dtype == b.dtype and a.dtype.kind == "f"
        return Tensor(a.dtype, (*a.shape[:-1], b.shape[-1]))

    def size(self, op: Op, axis: int) -> Value:
        return dim(op.operands[axis == op.result.rank - 1], axis=axis)

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        if (adjoint := sweep.take(op.result)) is None:
            return
        (a, b), attrs = op.operands, self.attrs(op)._replace(chained=True)
        if sweep.active(a):
            sweep.add(a, self.emit([adjoint, _flipped(b)], attrs))
        if sweep.active(b):
            sweep.add(b, self.emit([_flipped(a), adjoint], attrs))

    def tangent(self, op: Op, push: Push) -> Value | None:
        terms, attrs = [], self.attrs(op)._replace(chained=True)
        for position, factor in enumerate(op.operands):
            if (slope := push.tangent(factor)) is not None:
                terms.append(self.emit([*op.operands[:position], slope, *op.operands[position + 1 :]], attrs))
        return ew.add(*terms) if len(terms) == 2 else next(iter(terms), None)

    def lower(self, op: Op, lowering: Lowering) -> None:
        precision, chained = self.attrs(op)
        shape = *lowering.elements(op.operands[0]).shape[:-1], lowering.elements(op.operands[1]).shape[-1]
        (a, a_is_flipped), (b, b_is_flipped) = (_contiguous(x, lowering) for x in op.operands)
        settings = constant(int(a_is_flipped)), constant(int(b_is_flipped)), precision_setting(precision)

        def multiply(out: Value) -> Value:
            run_kernel(*map(_as_one_stack, (out, a, b)), *settings, kernel=self.name)
            return out

        def into(out: Value, add: bool) -> None:
            if chained:
                left, right = _flipped(a) if a_is_flipped else a, _flipped(b) if b_is_flipped else b
                plain = multiply(alloc(*shape, dtype=a.dtype, zeroed=False))
                store_mended(plain, terms_of_product(left, right), out, add)
            elif out.layout.contiguous and not add:
                multiply(out)
            else:
                store(elements_of(compute(products)), out, add)

        products = Elements(a.dtype, shape, only_whole, loads=frozenset([(a, False), (b, False)]), into=into)
        lowering.define(op.result, products)


def _flipped(x: Value) -> Value:
    return transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])


def _contiguous(x: Value, lowering: Lowering) -> tuple[Value, bool]:
    """An array that holds the matrices or their transposes, and whether it holds the transposes."""
    array = lowering.stored(x).array
    assert array is not None
    if array.layout.contiguous:
        return array, False
    return (_flipped(array), True) if _flipped(array).layout.contiguous else (compute(elements_of(array)), False)


def _as_one_stack(array: Value) -> Value:
    sizes = shape_of(array)
    return reshape(array, product(sizes[:-2]), *sizes[-2:])


multiply_batches = _MultiplyBatches()
