"""Makes `x.T @ f(x @ v)` one pass over a large `x`, dense or sparse, where `f` keeps the rows apart.

Each block of rows goes through both products while it is in the cache. Tasks, whose number depends only on the sizes,
each add to a result of their own.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lantern.compiler.analysis.aliases import Aliases
from lantern.compiler.ir.builder import Builder, located, named, region
from lantern.compiler.ir.nodes import (
    FALSE,
    ONE,
    ZERO,
    Block,
    Effect,
    Op,
    Program,
    Value,
    copy_block,
    inputs_of,
    substitute,
    types_of,
    uses_in,
    walk,
)
from lantern.compiler.ir.types import INT, Tensor
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import if_, repeat
from lantern.compiler.ops.memory import alloc, new, read, write
from lantern.compiler.ops.products import matmul
from lantern.compiler.ops.reductions import kept_axes, reduce, total
from lantern.compiler.ops.regions import ParallelAttrs, parallel
from lantern.compiler.ops.rules import emit_like
from lantern.compiler.ops.sizes import dim, shape_of, sized
from lantern.compiler.ops.sparse import sparse_product
from lantern.compiler.ops.tasks import share_of
from lantern.compiler.ops.views import Walk, Window, part_at, root_of, transposed_from, view, window_of

WIDEST_FACTOR = 16  # columns. With more, the arithmetic takes longer than the reading
LEAST_BYTES, BLOCK_BYTES, TASK_BYTES = 2 << 20, 96 << 10, 1 << 20  # of the matrix
FEWEST_ROWS = 8  # in a block
TASK_COUNTS = 2, 4, 8, 16, 32, 64  # which the usual numbers of threads divide


class Product(NamedTuple):
    """One way to see an operation: as a matrix, or its transpose, times a thin factor."""

    op: Op
    matrix: tuple[object, ...]  # the same for all that multiply by it
    sums_rows: bool  # whether it is by the transpose
    position: int  # of the thin factor, among the operands
    axis: int  # along which the matrix's rows lie: in the thin factor if it sums them, and otherwise in the result


def multiply_in_one_pass(program: Program) -> None:
    if sum(op.primitive in (matmul, sparse_product) for op in walk(program.body)) > 1:
        _Finder(program).visit(program.body)


class _Finder:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.aliases: Aliases | None = None

    def visit(self, block: Block) -> None:
        for inner in [inner for op in block.ops if op.primitive is not parallel for inner in op.blocks]:
            self.visit(inner)
        products = [each for op in block.ops for each in self.products_of(op)]
        for last in (each for each in products if each.sums_rows):
            firsts = {x.op: x for x in products if x.matrix == last.matrix and not x.sums_rows and x.op in block.ops}
            if firsts and last.op in block.ops and _Fusion(block, last, firsts).try_to_emit():
                self.program.remark(
                    last.op.location, "a large matrix is read once, for its product and its transpose's"
                )

    def products_of(self, op: Op) -> Iterator[Product]:
        if op.primitive not in (matmul, sparse_product) or op.result.dtype.kind != "f":
            return
        if op.primitive is sparse_product:
            (values, *_), (pattern,), *_ = sparse_product.parts(op)
            if pattern.format != "coo" and _is_thin(op.result, 1):
                by_rows = pattern if pattern.format == "csr" else pattern.transposed
                yield Product(op, (values, *by_rows), pattern.format == "csc", 2, 0)
            return
        for side in (side for side in (0, 1) if _is_thin(op.result, 1 - side)):
            if found := self.source_of(op.operands[side]):
                yield Product(op, (found[0],), found[1] != side, 1 - side, side)

    def source_of(self, x: Value) -> tuple[Value, bool] | None:
        """The input or the large tensor behind a matrix, and whether it is transposed."""
        is_transposed, was_read = False, False
        while True:
            op = x.made_by(read, sized)
            if source := transposed_from(x):
                x, is_transposed = source, not is_transposed
            elif op:
                x, was_read = op.operands[0], was_read or op.primitive is read
            else:
                break
        if None in x.shape and root_of(x) not in self.program.body.params:  # it is likely to be small
            return None
        if None not in x.shape and (x.shape[0] or 0) * (x.shape[1] or 0) * x.dtype.itemsize < LEAST_BYTES:
            return None
        self.aliases = self.aliases or Aliases(self.program)
        return None if was_read and self.aliases.of(root_of(x)) in self.aliases.written else (x, is_transposed)


def _is_thin(x: Value, axis: int) -> bool:
    return (x.shape[axis] or WIDEST_FACTOR + 1) <= WIDEST_FACTOR


class _Fusion:
    def __init__(self, block: Block, last: Product, firsts: dict[Op, Product]) -> None:
        self.block, self.last, self.firsts = block, last, firsts
        self.before = block.ops[: block.ops.index(last.op)]
        self.axes: dict[Value, int] = {}  # of the rows, in each value that a block computes
        self.following = self.dependents({op.result for op in firsts})

    def dependents(self, values: set[Value]) -> set[Value]:
        for op in self.before:
            if not values.isdisjoint(inputs_of(op)):
                values.update(op.results)
        return values

    def keeps_rows_apart(self, x: Value, axis: int) -> bool:
        if x not in self.following or x in self.axes:
            return self.axes.get(x, axis) == axis
        assert x.op is not None
        self.axes[x] = axis
        if x.op in self.firsts:
            return self.firsts[x.op].axis == axis and self.following.isdisjoint(x.op.operands)
        sources = _row_operands(x.op, axis)
        others = [each for each in x.op.operands if each not in (sources or ())]
        if sources is None or not self.following.isdisjoint(others):
            return False
        return all(self.keeps_rows_apart(*each) for each in sources.items())

    def try_to_emit(self) -> bool:
        last = self.last
        thin = last.op.operands[last.position]
        if thin not in self.following or not self.keeps_rows_apart(thin, last.axis):
            return False
        fused = [op for op in self.before if not self.axes.keys().isdisjoint(op.results)]
        needs_fused = self.dependents(set(self.axes))
        postponed = [op for op in self.before if op not in fused and not needs_fused.isdisjoint(inputs_of(op))]
        if not all(op.primitive.effect is Effect.NONE or op.primitive is new for op in postponed):
            return False
        with Builder(Block()) as builder, located(last.op.location):
            if (is_worthwhile := self.measure()) is FALSE:
                return False
            after = self.block.ops[len(self.before) + 1 :]
            used = set(uses_in(Block([], postponed + after, self.block.outputs)))
            outputs = [*(x for x in self.axes if x in used), last.op.result]
            with region() as blocked:
                blocked.block.outputs = self.emit_tasks(fused, outputs[:-1])
            plain = copy_block(Block([], [*fused, last.op], outputs))
            results = if_(is_worthwhile, blocked.block, plain, types_of(outputs))
            results = [named(sized(x, *shape_of(old)), old.name) for x, old in zip(results, outputs, strict=True)]
        moved = {*fused, *postponed}
        self.block.ops = [op for op in self.before if op not in moved] + builder.block.ops + postponed + after
        substitute(self.block, dict(zip(outputs, results, strict=True)))
        return True

    def measure(self) -> Value:
        op, itemsize = self.last.op, self.last.op.result.dtype.itemsize
        self.rows = dim(op.operands[self.last.position], axis=self.last.axis)
        sums = ew.multiply(ew.multiply(*shape_of(op.result)), itemsize)
        if op.primitive is sparse_product:
            size = ew.multiply(sparse_product.parts(op).patterns[0].size, itemsize + 4)
        else:
            size = ew.multiply(ew.multiply(*shape_of(op.operands[1 - self.last.position])), itemsize)
        self.step = ew.floor_divide(BLOCK_BYTES, ew.maximum(ew.floor_divide(size, ew.maximum(self.rows, 1)), 1))
        most, self.tasks = ew.floor_divide(size, ew.maximum(ew.multiply(sums, 12), TASK_BYTES)), ONE
        for count in TASK_COUNTS:
            self.tasks = ew.select(ew.greater_equal(most, count), count, self.tasks)
        return ew.bitwise_and(ew.greater_equal(self.tasks, 2), ew.greater_equal(self.step, FEWEST_ROWS))

    def emit_tasks(self, fused: list[Op], wanted: list[Value]) -> list[Value]:
        result = self.last.op.result
        kept = {x: named(alloc(*shape_of(x), dtype=x.dtype, zeroed=False), x.name) for x in wanted}
        sums = alloc(self.tasks, *shape_of(result), dtype=result.dtype, zeroed=True)
        with region([Value(Tensor(INT), "task")]) as task:
            first, count = share_of(task.block.params[0], self.tasks, self.rows)

            def emit_block(number: Value) -> None:
                offset = ew.multiply(number, self.step)
                rows = _Rows(ew.add(first, offset), ew.minimum(self.step, ew.subtract(count, offset)))
                for op in fused:
                    with located(op.location):
                        rows.emit(op, self.axes[op.result], self.firsts.get(op))
                for x, array in kept.items():
                    write(rows.view_of(array, self.axes[x]), rows.of(x, self.axes[x]))
                write(part_at(sums, task.block.params), rows.multiply(self.last), add=True)

            repeat(ew.floor_divide(ew.add(count, ew.subtract(self.step, 1)), self.step), emit_block)
        parallel(self.tasks, task.block, ParallelAttrs())
        return [*map(read, kept.values()), total(read(sums), [0])]


def _row_operands(op: Op, axis: int) -> dict[Value, int] | None:
    """The operands from whose rows each row of the result comes, with their axes. None if it mixes rows."""
    if isinstance(op.primitive, ew.Elementwise) or op.primitive is sized:
        return {x: axis for x in op.operands if x.rank}
    if op.primitive is reduce:
        return {op.operands[0]: kept_axes(op)[axis]}
    if op.primitive is not view:
        return None
    window = window_of(op)
    own = [walk for walk in window.walks if walk.axis == axis]
    if len(own) != 1 or sum(walk.along == own[0].along for walk in window.walks) != 1:
        return None
    return {op.operands[0]: own[0].along} if own[0].step is ONE and window.starts[own[0].along] is ZERO else None


class _Rows:
    """Emits operations for one block of rows."""

    def __init__(self, first: Value, count: Value) -> None:
        self.first, self.count = first, count
        self.computed: dict[Value, Value] = {}

    def view_of(self, x: Value, axis: int) -> Value:
        starts = [self.first if n == axis else ZERO for n in range(x.rank)]
        return Window(starts, self.shape(shape_of(x), axis), [Walk(n, n, ONE) for n in range(x.rank)]).of(x)

    def shape(self, sizes: Sequence[Value], axis: int) -> list[Value]:
        return [self.count if n == axis else size for n, size in enumerate(sizes)]

    def of(self, x: Value, axis: int) -> Value:
        return self.computed.get(x) or self.view_of(x, axis)

    def emit(self, op: Op, axis: int, product: Product | None) -> None:
        if product:
            self.computed[op.result] = self.multiply(product)
            return
        sources = _row_operands(op, axis) or {}
        operands = [self.of(x, sources[x]) if x in sources else x for x in op.operands]
        if op.primitive is view:
            window = window_of(op)
            self.computed[op.result] = window._replace(sizes=self.shape(window.sizes, axis)).of(operands[0])
        else:
            self.computed[op.result] = operands[0] if op.primitive is sized else emit_like(op, *operands)

    def multiply(self, product: Product) -> Value:
        op, operands = product.op, list(product.op.operands)
        if product.sums_rows:
            operands[product.position] = self.of(operands[product.position], product.axis)
        if op.primitive is matmul:
            side = 1 - product.position
            operands[side] = self.view_of(operands[side], 1 - side if product.sums_rows else side)
            return emit_like(op, *operands)
        parts = sparse_product.parts(op)
        sizes = parts.sizes if product.sums_rows else self.shape(parts.sizes, 0)
        settings = self.first, self.count, parts.settings[2]
        return sparse_product.of(parts._replace(tensors=operands[:3], sizes=sizes, settings=settings))
