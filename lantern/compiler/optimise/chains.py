"""Finds the chains of matrix products in a block, and the cheapest order of each. Some factors may be sparse."""

from __future__ import annotations

import functools
import math
from collections import Counter
from typing import NamedTuple

from lantern.compiler.ir.nodes import Block, Effect, Op, Value, literal
from lantern.compiler.ir.types import Tensor
from lantern.compiler.ops.memory import read
from lantern.compiler.ops.products import matmul
from lantern.compiler.ops.rules import emit_like
from lantern.compiler.ops.sparse import Sparse, factors_of, sparse_product, times_dense, ungrouped
from lantern.compiler.ops.tuned import is_absent
from lantern.compiler.ops.views import transpose, transposed_from

TYPICAL_SIZE = 100  # stands for a size that is known only at run time
TYPICAL_SPARSE_SIZE, TYPICAL_ENTRIES = 10_000, 16  # likewise, for a sparse matrix; and in one of its lines
# In multiplications of a dense product, for each term:
COST_BY_SPARSE, COST_OF_BOTH_SPARSE = 4, 40

Factor = Value | Sparse


class Extent(NamedTuple):
    """An estimate."""

    height: int
    width: int
    entries: float
    is_sparse: bool = False

    def times(self, other: Extent) -> tuple[Extent, float]:
        """The product, and its cost."""
        inner = self.width if self.is_sparse or not other.is_sparse else other.height
        height, width, area = self.height, other.width, self.height * other.width
        if self.is_sparse and other.is_sparse:
            terms = self.entries * other.entries / max(inner, 1)
            return Extent(height, width, min(terms, area), True), COST_OF_BOTH_SPARSE * terms
        terms = self.entries * width if self.is_sparse else height * other.entries if other.is_sparse else 0
        return Extent(height, width, area), COST_BY_SPARSE * terms or area * inner


def extent_of(x: Factor) -> Extent:
    if isinstance(x, Value):
        height, width = (TYPICAL_SIZE if size is None else size for size in x.shape)
        return Extent(height, width, height * width)
    height, width = (TYPICAL_SPARSE_SIZE if literal(size) is None else literal(size) for size in x.pattern[2:4])
    return Extent(height, width, min(TYPICAL_ENTRIES * max(height, width), height * width), True)


def _transposed(x: Factor) -> Factor:
    return transpose(x, (1, 0)) if isinstance(x, Value) else x.transposed


def is_movable(op: Op) -> bool:
    if op.primitive is sparse_product:
        return op.result.dtype.kind == "f" and not sparse_product.attrs(op).settled
    return op.primitive is matmul and not matmul.attrs(op).settled


class Chain(NamedTuple):
    factors: list[Factor]
    extent: Extent  # of their product
    cost: float  # as it is written

    @property
    def transposed(self) -> Chain:
        extent = self.extent._replace(height=self.extent.width, width=self.extent.height)
        return Chain([_transposed(x) for x in reversed(self.factors)], extent, self.cost)

    def times(self, other: Chain) -> Chain:
        extent, cost = self.extent.times(other.extent)
        return Chain(self.factors + other.factors, extent, self.cost + other.cost + cost)

    def best_order(self) -> tuple[float, dict[tuple[int, int], int]]:
        """Its cost, and where to cut each run of factors. It never multiplies two sparse ones."""
        cuts: dict[tuple[int, int], int] = {}

        @functools.cache
        def cheapest(first: int, stop: int) -> tuple[float, Extent]:
            options = []
            for cut in range(first + 1, stop):
                (before, left), (after, right) = cheapest(first, cut), cheapest(cut, stop)
                extent, cost = left.times(right)
                options.append((math.inf if extent.is_sparse else before + after + cost, cut, extent))
            cost, cuts[first, stop], extent = min(options, default=(0, first, extent_of(self.factors[first])))
            return cost, extent

        return cheapest(0, len(self.factors))[0], cuts

    def spelt(self, cuts: dict[tuple[int, int], int], first: int = 0, stop: int | None = None) -> str:
        """With letters for the factors."""
        if (cut := cuts[first, stop or len(self.factors)]) == first:
            return "ABCDEFGHIJKLMNOPQRSTUVWXYZ"[first]
        text = f"{self.spelt(cuts, first, cut)} @ {self.spelt(cuts, cut, stop or len(self.factors))}"
        return text if stop is None else f"({text})"

    def multiplied(self, cuts: dict[tuple[int, int], int], first: int, stop: int) -> Factor:
        if (cut := cuts[first, stop]) == first:
            return self.factors[first]
        a, b = self.multiplied(cuts, first, cut), self.multiplied(cuts, cut, stop)
        if isinstance(a, Sparse):
            assert isinstance(b, Value)
            return times_dense(a, b, settled=True)
        if isinstance(b, Sparse):
            return transpose(times_dense(b.transposed, transpose(a, (1, 0)), settled=True), (1, 0))
        return matmul(a, b, settled=True)


class Chains:
    def __init__(self, block: Block, uses: Counter[Value]) -> None:
        self.own, self.uses = set(block.ops), uses
        self.inner: set[Value] = set()  # the products, and transposes of them, that can vanish into their user
        for op in filter(is_movable, block.ops):
            for operand in op.operands if op.primitive is matmul else sparse_product.parts(op).tensors[2:]:
                product = transposed_from(operand) or operand
                if self.is_private(operand) and self.is_private(product) and product.op and is_movable(product.op):
                    self.inner |= {operand, product}

    def is_private(self, x: Value) -> bool:
        """One from an outer block would be computed more often."""
        return x.op in self.own and self.uses[x] == 1

    def ending_in(self, op: Op) -> Chain:
        if op.primitive is matmul:
            return self.of_dense(op.operands[0]).times(self.of_dense(op.operands[1]))
        (values, dropped, dense), (pattern,), *_ = sparse_product.parts(op)
        return self.of_sparse(Sparse(values, pattern), not is_absent(dropped)).times(self.of_dense(dense))

    def of_dense(self, x: Value) -> Chain:
        if x not in self.inner or x.op is None:
            return Chain([x], extent_of(x), 0)
        return self.of_dense(source).transposed if (source := transposed_from(x)) else self.ending_in(x.op)

    def of_sparse(self, x: Sparse, has_dropped: bool = False) -> Chain:
        """The marks of the dropped entries are one more use of its values."""
        is_private = x.values.op in self.own and self.uses[x.values] == 1 + has_dropped
        if not is_private or (factors := factors_of(x)) is None:
            return Chain([x], extent_of(x), 0)
        return self.of_sparse(ungrouped(factors[0])).times(self.of_sparse(ungrouped(factors[1])))

    def as_written(self, product: Value, chain: Chain) -> Value:
        """Emits it again, with all that the other order does not need."""
        copies = {x: x for each in chain.factors if isinstance(each, Sparse) for x in (each.values, *each.pattern[:4])}

        def for_sparse(x: Value) -> Value:
            if x not in copies and x.op and x.op in self.own and _is_pure(x.op):
                copies[x] = emit_like(x.op, *map(for_sparse, x.op.operands))
            return copies.get(x, x)

        def for_dense(x: Value) -> Value:
            if (op := x.op) is None or not (x is product or x in self.inner):
                return x
            if op.primitive is matmul:
                return matmul.emit(list(map(for_dense, op.operands)), matmul.attrs(op)._replace(settled=True))
            if op.primitive is not sparse_product:
                return emit_like(op, for_dense(op.operands[0]), *op.operands[1:])
            (values, dropped, dense), (pattern,), *_ = parts = sparse_product.parts(op)
            tensors = for_sparse(values), for_sparse(dropped), for_dense(dense)
            pattern = pattern._replace(rows=for_sparse(pattern.rows), columns=for_sparse(pattern.columns))
            return sparse_product.of(parts._replace(tensors=tensors, patterns=[pattern]), settled=True)

        return for_dense(product)


def _is_pure(op: Op) -> bool:
    return op.primitive.effect is Effect.NONE or (op.primitive is read and isinstance(op.operands[0].type, Tensor))
