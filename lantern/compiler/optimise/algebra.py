"""Rewrites matrix products by their cost: the order of a chain, a transpose of one, and a diagonal of one.

Another order has other partial products, which could overflow or underflow where the written ones do not. So the
program looks at the sizes of the factors' elements, and keeps the written order unless no order can do either.
"""

from __future__ import annotations

import functools
from collections import Counter

from lantern.compiler.ir.builder import Builder, append, located, named, region
from lantern.compiler.ir.nodes import ONE, TRUE, ZERO, Block, Op, Program, Value, blocks_of, substitute, uses_in, walk
from lantern.compiler.ops.control import if_
from lantern.compiler.ops.products import matmul, multiplication_of, stays_in_range
from lantern.compiler.ops.reductions import total
from lantern.compiler.ops.rules import emit_like
from lantern.compiler.ops.sizes import dim
from lantern.compiler.ops.views import Walk, Window, transpose, view, window_of

TYPICAL_SIZE = 100  # stands for a size that is known only at run time
LONGEST_CHAIN = 12
COST_OF_A_LOOK = 4  # at one element of a factor, in multiplications
WORTHWHILE_GAIN = 1.5  # another order rounds differently, so it has to pay


def rewrite_products(program: Program) -> None:
    if not any(op.primitive is matmul for op in walk(program.body)):
        return
    uses = Counter(uses_in(program.body))
    uses.subtract(op.operands[0] for op in walk(program.body) if op.primitive is dim)
    better: dict[Value, Value] = {}
    for block in list(blocks_of(program.body)):
        _Rewriter(block, uses).rewrite(better)
    substitute(program.body, better)


class _Rewriter:
    def __init__(self, block: Block, uses: Counter[Value]) -> None:
        self.block = block
        # Products that can vanish into their user. One from an outer block would be computed more often.
        self.private = {op.result for op in block.ops if op.primitive is matmul and uses[op.result] == 1}
        operands = {x for op in block.ops if _is_movable(op) for x in op.operands}
        self.inner = {x for x in operands & self.private if x.op and _is_movable(x.op)}

    def rewrite(self, better: dict[Value, Value]) -> None:
        ops, self.block.ops = self.block.ops, []
        with Builder(self.block):
            for op in ops:
                append(op)
                with located(op.location):
                    if (found := self.improved(op)) is not None:
                        better[op.result] = named(found, op.result.name)
                        self.private.discard(op.result)

    def improved(self, op: Op) -> Value | None:
        if _is_movable(op) and op.result not in self.inner:
            return self.reordered(op.result)
        if op.primitive is not view or op.operands[0] not in self.private:
            return None
        product, window = op.operands[0], window_of(op)
        assert product.op is not None
        a, b = product.op.operands
        if view.attrs(op).walks == ((1, 0), (0, 1)) and op.result.rank == 2 and window.only_rearranges(product):
            return emit_like(product.op, transpose(b, (1, 0)), transpose(a, (1, 0)))
        if sorted(view.attrs(op).walks) == [(0, 0), (0, 1)] and op.result.rank == 1 and product.dtype.kind == "f":
            sizes, steps = [window.sizes[0], dim(a, axis=1)], {walk.along: walk.step for walk in window.walks}
            rows = Window([window.starts[0], ZERO], sizes, [Walk(0, 0, steps[0]), Walk(1, 1, ONE)]).of(a)
            columns = Window([ZERO, window.starts[1]], sizes, [Walk(0, 1, steps[1]), Walk(1, 0, ONE)]).of(b)
            return total(multiplication_of(product.op)(rows, columns), [1])
        return None

    def factors(self, product: Value) -> tuple[list[Value], int]:
        """The matrices of a chain, and the multiplications that it takes as written."""
        assert product.op is not None
        a, b = product.op.operands
        found: list[Value] = []
        cost = _size(a, 0) * _size(a, 1) * _size(b, 1)
        for operand in a, b:
            more, more_cost = self.factors(operand) if operand in self.inner else ([operand], 0)
            found, cost = found + more, cost + more_cost
        return found, cost

    def reordered(self, product: Value) -> Value | None:
        chain, written_cost = self.factors(product)
        if not 2 < len(chain) <= LONGEST_CHAIN:
            return None
        sizes = [_size(chain[0], 0), *(_size(x, 1) for x in chain)]

        @functools.cache
        def cheapest(first: int, stop: int) -> tuple[int, int]:
            """The cost of some neighbours' product, and where to cut them."""
            options = [
                (cheapest(first, cut)[0] + cheapest(cut, stop)[0] + sizes[first] * sizes[cut] * sizes[stop], cut)
                for cut in range(first + 1, stop)
            ]
            return min(options, default=(0, first))

        def multiply(first: int, stop: int) -> Value:
            cut = cheapest(first, stop)[1]
            return chain[first] if cut == first else matmul(multiply(first, cut), multiply(cut, stop), settled=True)

        is_exact = product.dtype.kind != "f"
        test_cost = 0 if is_exact else COST_OF_A_LOOK * sum(_size(x, 0) * _size(x, 1) for x in chain)
        if WORTHWHILE_GAIN * (cheapest(0, len(chain))[0] + test_cost) >= written_cost:
            return None
        is_safe = TRUE if is_exact else stays_in_range(chain)
        with region() as cheaply:
            cheaply.block.outputs = [multiply(0, len(chain))]
        with region() as faithfully:
            faithfully.block.outputs = [self.as_written(product)]
        return if_(is_safe, cheaply.block, faithfully.block, [product.type])[0]

    def as_written(self, product: Value) -> Value:
        assert product.op is not None
        operands = (self.as_written(x) if x in self.inner else x for x in product.op.operands)
        return matmul.emit(list(operands), matmul.attrs(product.op)._replace(settled=True))


def _is_movable(op: Op) -> bool:
    return op.primitive is matmul and not matmul.attrs(op).settled


def _size(matrix: Value, axis: int) -> int:
    size = matrix.shape[axis]
    return TYPICAL_SIZE if size is None else size
