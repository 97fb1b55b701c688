"""The matrix product. Vectors take part as matrices of one row or column."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lantern.compiler.ir.builder import region
from lantern.compiler.ir.nodes import ONE, ZERO, Block, Effect, Op, Value, constant
from lantern.compiler.ir.types import FLOAT, Array, Tensor, Type, known_size
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import if_
from lantern.compiler.ops.element_loops import for_each, only_whole, over_terms
from lantern.compiler.ops.memory import compute, elements_of, read, store, write
from lantern.compiler.ops.reductions import total
from lantern.compiler.ops.rules import Elements, Index, Lowering, Operation, Push, Sweep
from lantern.compiler.ops.sizes import dim, shape_of
from lantern.compiler.ops.views import Walk, Window, transpose

INLINE_MULTIPLICATIONS = 256
SMALLEST_WEIGHT = 64 << 10  # bytes; less stays in the nearest cache
NARROWEST_WEIGHT = 32


class MatmulAttrs(NamedTuple):
    chained: bool = False  # whether it multiplies as `chain` does, so that zero wins over infinity and NaN
    settled: bool = False  # whether it must not be regrouped with its neighbours
    shared: bool = False  # whether it waits for other iterations of an interleaved loop, which run meanwhile


class _Matmul(Operation[MatmulAttrs]):
    name = "matmul"

    def infer(self, attrs: MatmulAttrs, a: Value, b: Value) -> Type:
        assert isinstance(a.type, Tensor) and isinstance(b.type, Tensor)
        assert a.rank == b.rank == 2 and a.dtype == b.dtype
        return Tensor(a.dtype, (a.shape[0], b.shape[1]))

    def size(self, op: Op, axis: int) -> Value:
        return dim(op.operands[axis], axis=axis)

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        if (adjoint := sweep.take(op.result)) is None:
            return
        (a, b), attrs = op.operands, self.attrs(op)._replace(chained=True)
        if sweep.active(a):
            sweep.add(a, self.emit([adjoint, transpose(b, (1, 0))], attrs))
        if sweep.active(b):
            sweep.add(b, self.emit([transpose(a, (1, 0)), adjoint], attrs))

    def tangent(self, op: Op, push: Push) -> Value | None:
        (a, b), (da, db) = op.operands, map(push.tangent, op.operands)
        attrs = self.attrs(op)._replace(chained=True)
        first, second = da and self.emit([da, b], attrs), db and self.emit([a, db], attrs)
        return ew.add(first, second) if first and second else first or second

    def lower(self, op: Op, lowering: Lowering) -> None:
        left, right = (lowering.stored(x) for x in op.operands)
        a, b = left.array, right.array
        assert a is not None and b is not None
        shape, loads = (left.shape[0], right.shape[1]), frozenset([(a, False), (b, False)])
        (chained, _, shared), times = self.attrs(op), multiplication_of(op)
        if a.shape[1] == 1:  # an outer product fuses like any elementwise one

            def outer(index: Index) -> Value:
                return times(read(a, index[0], ZERO), read(b, ZERO, index[1]))

            lowering.define(op.result, Elements(a.dtype, shape, outer, loads=loads, cost=1))
            return

        def into(out: Value, add: bool) -> None:
            work = known_size((*a.shape, b.shape[1]))
            if a.dtype.kind != "f" or (work is not None and work <= INLINE_MULTIPLICATIONS):
                for_each(shape, lambda index: write(out, dot(a, b, index, times), *index, add=add), independent=False)
            elif not out.layout.contiguous and (flipped := transpose(out, (1, 0))).layout.contiguous:
                gemm(flipped, transpose(b, (1, 0)), transpose(a, (1, 0)), add=add, chained=chained)
            elif not out.layout.contiguous:
                store(elements_of(compute(product)), out, add)
            elif b.shape[1] == 1:
                matvec(_line(out, 0), a, _line(b, 0), add=add, chained=chained, shared=shared)
            elif a.shape[0] == 1:
                matvec(_line(out, 1), transpose(b, (1, 0)), _line(a, 1), add=add, chained=chained, shared=shared)
            else:
                gemm(out, a, b, add=add, chained=chained)

        product = Elements(a.dtype, shape, only_whole, loads=loads, into=into)
        # A shared one must not wait in the middle of its user's work, such as the filling of a queue.
        lowering.define(op.result, elements_of(compute(product)) if shared else product)


def weight_and_vector(
    op: Op, narrowest: int = NARROWEST_WEIGHT, smallest: int = SMALLEST_WEIGHT
) -> tuple[Value, Value] | None:
    """The factors of a product whose time goes to reading its matrix, so that it gains from more vectors at once."""
    if op.primitive is not matmul or op.result.dtype.kind != "f":
        return None
    matrix, vector = op.operands if op.result.shape[1] == 1 else reversed(op.operands)
    rows, columns = (size or 0 for size in matrix.shape)
    is_large = min(rows, columns) >= narrowest and rows * columns * matrix.dtype.itemsize >= smallest
    return (matrix, vector) if is_large and 1 in op.result.shape else None


def multiplication_of(product: Op) -> ew.Elementwise:
    return ew.chain if matmul.attrs(product).chained else ew.multiply


def dot(a: Value, b: Value, index: Index, times: ew.Elementwise) -> Value:
    """One element of the product of two matrices."""
    row, column = index

    def step(k: Value, so_far: Value) -> list[Value]:
        return [ew.add(so_far, times(read(a, row, k), read(b, k, column)))]

    return over_terms(dim(a, axis=1), step, constant(0, a.dtype))


class Terms(NamedTuple):
    """Of one element of a product."""

    length: Value
    factors: Callable[[Value], tuple[Value, Value]]


def terms_of_product(a: Value, b: Value) -> Callable[[Index], Terms]:
    """For two matrices, or two stacks of them."""

    def terms_of(index: Index) -> Terms:
        *stack, row, column = index
        return Terms(dim(a, axis=a.rank - 1), lambda k: (read(a, *stack, row, k), read(b, *stack, k, column)))

    return terms_of


def store_mended(plain: Value, terms_of: Callable[[Index], Terms], out: Value, add: bool) -> None:
    """Make a chained product of a library's plain one. They differ only where that has NaN."""

    def mend(index: Index) -> None:
        def step(k: Value, so_far: Value) -> list[Value]:
            return [ew.add(so_far, ew.cast(ew.chain(*terms.factors(k)), dtype=FLOAT))]

        element = read(plain, *index)
        with region() as again:  # seldom run, so it must not claim a block of threads for each element
            terms = terms_of(index)
            wide = over_terms(terms.length, step, constant(0, FLOAT), in_one_thread=True)
            again.block.outputs = [ew.cast(wide, dtype=plain.dtype)]
        (mended,) = if_(ew.equal(element, element), Block(outputs=[element]), again.block, [element.type])
        write(out, mended, *index, add=add)

    for_each(shape_of(out), mend)


def stays_in_range(chain: Sequence[Value]) -> Value:
    """Whether every product of some of the factors is finite, and every term of it is zero or a normal number.

    The sum of a factor's magnitudes bounds them all, and runs in vector lanes. A tiny element makes it infinite.
    """
    limits = np.finfo(chain[0].dtype)
    least, bound = float(limits.tiny) ** (1 / len(chain)), constant(1, FLOAT)
    for factor in chain:
        sizes = ew.absolute(ew.stop_gradient(factor))
        is_tiny = ew.bitwise_and(ew.less(sizes, least), ew.greater(sizes, 0))
        bound = ew.multiply(bound, ew.add(ew.cast(total(ew.select(is_tiny, math.inf, sizes)), dtype=FLOAT), 1))
    return ew.less(bound, float(limits.max) / 2)


def _line(matrix: Value, axis: int) -> Value:
    return Window([ZERO, ZERO], [dim(matrix, axis=axis)], [Walk(0, axis, ONE)]).of(matrix)


class ProductKernelAttrs(NamedTuple):
    add: bool = False
    chained: bool = False  # as for `matmul`
    shared: bool = False


class _ProductKernel(Operation[ProductKernelAttrs]):
    """`out = a @ b`, or `out += a @ b`, by a tuned kernel. Lowering makes these, with `out` contiguous and apart."""

    effect = Effect.WRITES

    def __init__(self, name: str, ranks: tuple[int, int, int]) -> None:
        self.name, self.ranks = name, ranks

    def infer(self, attrs: ProductKernelAttrs, *arrays: Value) -> None:
        assert all(isinstance(x.type, Array) for x in arrays) and tuple(x.rank for x in arrays) == self.ranks


matmul = _Matmul()
matvec = _ProductKernel("matvec", (1, 2, 1))
gemm = _ProductKernel("gemm", (2, 2, 2))
