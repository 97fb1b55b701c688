"""Rewrites matrix products by their cost: the order of a chain, a transpose of one, and a diagonal of one.

Another order has other partial products, which could overflow or underflow where the written ones do not. So the
program looks at the sizes of the factors' elements, and keeps the written order unless no order can do either.
"""

from __future__ import annotations

from collections import Counter

from lantern.compiler.ir.builder import Builder, append, located, named, region
from lantern.compiler.ir.nodes import ONE, TRUE, ZERO, Block, Op, Program, Value, blocks_of, substitute, uses_in, walk
from lantern.compiler.ir.types import known_size
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import if_
from lantern.compiler.ops.products import matmul, multiplication_of, stays_in_range
from lantern.compiler.ops.reductions import total
from lantern.compiler.ops.rules import emit_like
from lantern.compiler.ops.sizes import dim
from lantern.compiler.ops.sparse import sparse_product
from lantern.compiler.ops.views import Walk, Window, transpose, transposed_from, view, window_of
from lantern.compiler.optimise.chains import Chains, extent_of, is_movable

LONGEST_CHAIN = 12
COST_OF_A_LOOK = 4  # at one element of a factor, in multiplications
LARGEST_FALLBACK = 2**28  # elements of a partial product, past which the written order is not kept in reserve
WORTHWHILE_GAIN = 1.5  # another order rounds differently, so it has to pay


def rewrite_products(program: Program) -> None:
    if not any(op.primitive in (matmul, sparse_product) for op in walk(program.body)):
        return
    uses = Counter(uses_in(program.body))
    uses.subtract(op.operands[0] for op in walk(program.body) if op.primitive is dim)
    better: dict[Value, Value] = {}
    for block in list(blocks_of(program.body)):
        _Rewriter(program, block, uses).rewrite(better)
    substitute(program.body, better)


class _Rewriter:
    def __init__(self, program: Program, block: Block, uses: Counter[Value]) -> None:
        self.program, self.block, self.chains = program, block, Chains(block, uses)
        # Products that can vanish into their user. One from an outer block would be computed more often.
        self.private = {op.result for op in block.ops if op.primitive is matmul and uses[op.result] == 1}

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
        if is_movable(op) and op.result not in self.chains.inner:
            return self.reordered(op)
        if op.primitive is not view or op.operands[0] not in self.private:
            return None
        product, window = op.operands[0], window_of(op)
        assert product.op is not None
        a, b = product.op.operands
        if transposed_from(op.result):
            return emit_like(product.op, transpose(b, (1, 0)), transpose(a, (1, 0)))
        if sorted(view.attrs(op).walks) == [(0, 0), (0, 1)] and op.result.rank == 1 and product.dtype.kind == "f":
            sizes, steps = [window.sizes[0], dim(a, axis=1)], {walk.along: walk.step for walk in window.walks}
            rows = Window([window.starts[0], ZERO], sizes, [Walk(0, 0, steps[0]), Walk(1, 1, ONE)]).of(a)
            columns = Window([ZERO, window.starts[1]], sizes, [Walk(0, 1, steps[1]), Walk(1, 0, ONE)]).of(b)
            return total(multiplication_of(product.op)(rows, columns), [1])
        return None

    def reordered(self, op: Op) -> Value | None:
        chain, product = self.chains.ending_in(op), op.result
        if not 2 < len(chain.factors) <= LONGEST_CHAIN:
            return None
        (cost, cuts), is_exact = chain.best_order(), product.dtype.kind != "f"
        test_cost = 0 if is_exact else COST_OF_A_LOOK * sum(extent_of(x).entries for x in chain.factors)
        if WORTHWHILE_GAIN * (cost + test_cost) >= chain.cost:
            return None
        self.program.remark(op.location, f"a chain of products is multiplied as {chain.spelt(cuts)}, which costs less")
        elements = [x if isinstance(x, Value) else x.values for x in chain.factors]
        is_safe = TRUE if is_exact else ew.likely(stays_in_range(elements))
        with region() as cheaply:
            found = chain.multiplied(cuts, 0, len(chain.factors))
            assert isinstance(found, Value)
            cheaply.block.outputs = [found]
        with region() as faithfully:
            faithfully.block.outputs = [self.chains.as_written(product, chain)]
        if any((known_size(x.shape) or 0) > LARGEST_FALLBACK for each in faithfully.block.ops for x in each.results):
            is_safe = TRUE
        return if_(is_safe, cheaply.block, faithfully.block, [product.type])[0]
