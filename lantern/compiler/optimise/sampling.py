"""Computes a dense matrix only at the entries of the sparse pattern that samples it.

Sampling moves inward, through elementwise operations and views, to the products that feed them. This comes before
differentiation, so the derivatives cost as little. A sum of such a product becomes a product of sums, so that it too
needs no dense matrix.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

from lantern.compiler.ir.builder import Builder, append, located, named
from lantern.compiler.ir.nodes import ONE, ZERO, Op, Program, Value, blocks_of, constant, substitute
from lantern.compiler.ir.types import FLOAT, INT
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.products import matmul
from lantern.compiler.ops.reductions import reduce, total
from lantern.compiler.ops.rules import emit_like
from lantern.compiler.ops.sizes import dim, sized
from lantern.compiler.ops.sparse import Sparse, densify, product_at, sample, sampled, values_at
from lantern.compiler.ops.sparse_patterns import Pattern, listed
from lantern.compiler.ops.views import Walk, Window, compose, spread, transpose, transposed_from, view, window_of


def move_sampling_inward(program: Program) -> None:
    products: dict[Value, None] = {}
    _replace(program, lambda op: _Sampler(op, products).run() if op.primitive is sample else None)
    _replace(program, lambda op: _without_dense_sum(op, products))
    for op in filter(None, (x.op for x in products)):
        program.remark(op.location, "a product is sampled: it is computed only at the entries of a sparse matrix")


def _replace(program: Program, improved: Callable[[Op], Value | None]) -> None:
    better: dict[Value, Value] = {}
    for block in list(blocks_of(program.body)):
        ops, block.ops = block.ops, []
        with Builder(block):
            for op in ops:
                append(op)
                with located(op.location):
                    if (found := improved(op)) is not None:
                        better[op.result] = named(found, op.result.name)
    substitute(program.body, better)


class _Sampler:
    def __init__(self, op: Op, products: dict[Value, None]) -> None:
        (self.dense,), (self.pattern,), *_ = sample.parts(op)
        self.products = products
        self.found: dict[tuple[object, ...], Value] = {}

    def run(self) -> Value:
        whole = Window([ZERO, ZERO], [self.pattern.height, self.pattern.width], [Walk(0, 0, ONE), Walk(1, 1, ONE)])
        found = self.at(self.dense, whole)
        return found if found.rank else spread(found, [self.pattern.size])

    def at(self, x: Value, window: Window) -> Value:
        """The entries of a view of `x` that has the pattern's shape. A scalar stands for all."""
        if not x.rank:
            return x
        key = x, *window.starts, *window.walks
        if key not in self.found:
            self.found[key] = self.through(x, window) or self.of_stored(x, window)
        return self.found[key]

    def through(self, x: Value, window: Window) -> Value | None:
        if (op := x.op) is None:
            return None
        if op.primitive is view:
            return self.at(op.operands[0], compose(window_of(op), window))
        if op.primitive is sized:
            return self.at(op.operands[0], window)
        if len({walk.axis for walk in window.walks}) < 2:  # a vector has fewer elements than there are entries
            return None
        if isinstance(op.primitive, ew.Elementwise):
            operands = [self.at(each, window) for each in op.operands]
            with located(op.location):
                return emit_like(op, *operands)
        if op.primitive is densify:
            (values,), (own,), *_ = densify.parts(op)
            return values_at(Sparse(values, own), _moved(self.pattern, window, own))
        walks = sorted(window.walks, key=lambda walk: walk.along)
        if op.primitive is not matmul or [walk.along for walk in walks] != [0, 1]:
            return None
        self.products[x] = None
        with located(op.location):
            factors = op.operands[0], transpose(op.operands[1], (1, 0))
            left, right = (_rows(factor, window, walk) for factor, walk in zip(factors, walks, strict=True))
            pattern = self.pattern.transposed if walks[0].axis else self.pattern
            return product_at(left, right, pattern, matmul.attrs(op).chained)

    def of_stored(self, x: Value, window: Window) -> Value:
        """The adjoint of a vector that is repeated must not pass through a dense matrix."""
        axes = {walk.axis for walk in window.walks}
        if len(axes) == 2 or x.dtype.kind != "f":
            return sampled(window.of(x), self.pattern)
        axis = max(axes, default=0)
        walks = [walk._replace(axis=0) for walk in window.walks]
        vector = Window(window.starts, [window.sizes[axis], ONE], walks).of(x)
        ones = spread(constant(1, x.dtype), [window.sizes[1 - axis], ONE])
        return product_at(vector, ones, self.pattern.transposed if axis else self.pattern)


def _rows(factor: Value, window: Window, walk: Walk) -> Value:
    sizes = [window.sizes[walk.axis], dim(factor, axis=1)]
    return Window([window.starts[walk.along], ZERO], sizes, [Walk(0, 0, walk.step), Walk(1, 1, ONE)]).of(factor)


def _moved(pattern: Pattern, window: Window, base: Pattern) -> Pattern:
    """Where the entries of a view lie in its base."""
    for moved, axes in (pattern, (0, 1)), (pattern.transposed, (1, 0)):
        is_plain = sorted(window.walks) == sorted(Walk(axis, along, ONE) for along, axis in enumerate(axes))
        if is_plain and set(window.starts) == {ZERO} and moved[2:4] == base[2:4]:
            return moved
    index = window.base_index([ew.cast(x, dtype=INT) for x in listed(pattern)[:2]])
    rows, columns = (x if x.rank else spread(x, [pattern.size]) for x in index)
    return Pattern(rows, columns, base.height, base.width, "coo")


def _without_dense_sum(op: Op, products: dict[Value, None]) -> Value | None:
    if op.primitive is not reduce or reduce.attrs(op).combine is not ew.add or op.result.dtype.kind != "f":
        return None
    if op.operands[0].rank != 2 or not products:
        return None
    sums = _Sums(op.operands[0], reduce.attrs(op).axes, products)
    return ew.cast(sums.of(op.operands[0]), dtype=op.result.dtype) if sums.passes(op.operands[0]) else None


class _Sums:
    """Takes a sum through sums and multiples of matrices, to the sampled products among them."""

    def __init__(self, whole: Value, axes: Sequence[int], products: dict[Value, None]) -> None:
        self.whole, self.axes, self.products = whole, axes, products
        self.passes, self.of = cache(self._passes), cache(self._of)

    def _passes(self, x: Value) -> bool:
        if x in self.products or (op := x.op) is None or not x.rank:
            return x in self.products
        if (base := transposed_from(x)) is not None:
            return base in self.products
        if op.primitive in (ew.multiply, ew.divide):
            is_linear = not op.operands[1].rank or (op.primitive is ew.multiply and not op.operands[0].rank)
        else:
            is_linear = op.primitive in (ew.add, ew.subtract, ew.negative, sized)
        return is_linear and x.dtype.kind == "f" and any(map(self.passes, op.operands))

    def _of(self, x: Value) -> Value:
        op = x.op
        if op is None or not self.passes(x):
            return self._of_term(x)
        if x in self.products:
            return self._of_product(op, self.axes)
        if (base := transposed_from(x)) is not None and base.op is not None:
            return self._of_product(base.op, sorted(1 - axis for axis in self.axes))
        if op.primitive is sized:
            return self.of(op.operands[0])
        is_scaled = op.primitive in (ew.multiply, ew.divide)
        terms = [ew.cast(each, dtype=FLOAT) if is_scaled and not each.rank else self.of(each) for each in op.operands]
        return emit_like(op, *terms)

    def _of_term(self, x: Value) -> Value:
        """Along an axis on which it repeats, a multiple."""
        repeated = [] if x.rank else [0, 1]
        if x.rank and (shown := x.made_by(view)):
            repeated = (window := window_of(shown)).repeated_axes()
            sizes = [ONE if axis in repeated else size for axis, size in enumerate(window.sizes)]
            x = window._replace(sizes=sizes).of(shown.operands[0])
        found = ew.cast(x, dtype=FLOAT)
        found = total(found, sorted({*self.axes, *repeated})) if x.rank else found
        for axis in set(self.axes).intersection(repeated):
            found = ew.multiply(found, ew.cast(dim(self.whole, axis=axis), dtype=FLOAT))
        return found

    def _of_product(self, product: Op, axes: Sequence[int]) -> Value:
        a, b = (ew.cast(x, dtype=FLOAT) for x in product.operands)
        if 0 in axes:
            a = spread(total(a, [0]), [ONE, dim(a, axis=1)], [1])
        if 1 in axes:
            b = spread(total(b, [1]), [dim(b, axis=0), ONE], [0])
        return total(emit_like(product, a, b), axes)
