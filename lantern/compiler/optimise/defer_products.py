"""Gathers the thin products that a loop or recursion adds to a matrix, and adds many at once as one deep product.

This is how a weight's adjoint grows: by an outer product for each step. One at a time, each takes a pass over the
whole matrix. The factors are copied to a queue instead, which is flushed when full and before the matrix is used.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from lantern.compiler.analysis.growth import Growth, Growths
from lantern.compiler.ir.builder import Builder, located, named, region
from lantern.compiler.ir.nodes import TRUE, ZERO, Block, Constant, Op, Program, Value, insert_before, splice, walk
from lantern.compiler.ir.types import BOOL, INT, known_size
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import if_
from lantern.compiler.ops.memory import WriteAttrs, alloc, is_addition, read, write
from lantern.compiler.ops.products import INLINE_MULTIPLICATIONS, matmul
from lantern.compiler.ops.sizes import dim, shape_of
from lantern.compiler.ops.views import is_whole, reshape, root_of, rows_of, transpose, view, with_root

THICKEST_FACTOR = 16
LONGEST_QUEUE = 128  # rows


def defer_products(program: Program) -> None:
    roots = {root_of(op.operands[0]) for op in walk(program.body) if _is_thin_update(op)}
    if not roots:
        return
    growths = Growths(program)
    allocs = [op for op in growths.homes if op.primitive is alloc and op.result in roots]
    for made, growth in [(made, growths.of(made)) for made in allocs]:
        _defer_for(made, growth, growths.homes)


def _defer_for(made: Op, growth: Growth, homes: dict[Op, Block]) -> None:
    home, root = homes[made], made.result
    groups: dict[Hashable, list[Op]] = defaultdict(list)
    for update in filter(_is_thin_update, growth.repeated):
        groups[tuple(_views_to(update.operands[0]))].append(update)
    for updates in groups.values():
        is_alone = len(updates) == growth.addition_count
        starts_empty = alloc.attrs(made).zeroed and is_alone and _is_always_whole(updates[0].operands[0])
        if starts_empty:
            made.attrs = alloc.attrs(made)._replace(zeroed=False)
        with Builder(Block()) as opening, located(updates[0].location):
            queue = _Queue(with_root(updates[0].operands[0], root), updates, starts_empty)
        with Builder(Block()) as closing, located(updates[0].location):
            queue.close()
        insert_before(home, growth.end, closing.block.ops)
        splice(home, made, [made, *opening.block.ops])
        for update in updates:
            with Builder(Block()) as pushing, located(update.location):
                queue.push(*_factors(update))
            splice(homes[update], update, pushing.block.ops)


class _Queue:
    """Row `r` of `left` and of `right` are the factors of one outer product."""

    def __init__(self, matrix: Value, updates: Sequence[Op], starts_empty: bool) -> None:
        self.matrix, name = matrix, root_of(matrix).name
        rows, columns = shape_of(matrix)
        thickest = max(_factors(update)[0].shape[1] or 0 for update in updates)
        # This keeps the queue within about twice the size of the matrix.
        self.capacity = ew.maximum(ew.minimum(ew.minimum(rows, columns), LONGEST_QUEUE), 2 * thickest)
        self.left = named(alloc(self.capacity, rows, dtype=matrix.dtype, zeroed=False), f"{name}_left")
        self.right = named(alloc(self.capacity, columns, dtype=matrix.dtype, zeroed=False), f"{name}_right")
        self.count = named(alloc(dtype=INT, zeroed=True, on_host=True), f"{name}_queued")
        self.has_terms = named(alloc(dtype=BOOL, zeroed=True, on_host=True), f"{name}_begun") if starts_empty else None

    def push(self, a: Value, b: Value) -> None:
        depth = dim(a, axis=1)
        with region() as full:
            self.flush()
        if_(ew.greater(ew.add(read(self.count), depth), self.capacity), full.block, Block())
        start = read(self.count)
        write(rows_of(self.left, start, depth), transpose(a, (1, 0)))
        write(rows_of(self.right, start, depth), b)
        write(self.count, ew.add(start, depth))

    def close(self) -> None:
        """Unless the matrix is the whole array, only an update that has run shows that it lies inside it."""
        with region() as last:
            self.flush()
        if_(ew.greater(read(self.count), 0) if self.has_terms is None else TRUE, last.block, Block())

    def flush(self) -> None:
        arms = []
        for attrs in WriteAttrs(add=True), WriteAttrs(begins_sum=True):
            with region() as arm:
                left, right = (read(rows_of(side, ZERO, read(self.count))) for side in (self.left, self.right))
                write.emit([self.matrix, matmul(transpose(left, (1, 0)), right, chained=True)], attrs)
            arms.append(arm.block)
        if_(TRUE if self.has_terms is None else read(self.has_terms), arms[0], arms[1])
        if self.has_terms is not None:
            write(self.has_terms, TRUE)
        write(self.count, ZERO)


def _is_always_whole(matrix: Value) -> bool:
    """Even where the checks of a `reshape` have not run."""
    root, size = root_of(matrix), known_size(matrix.shape)
    return matrix is root or (is_whole(matrix) and size is not None and size == known_size(root.shape))


def _is_thin_update(op: Op) -> bool:
    product = op.operands[1].made_by(matmul) if is_addition(op) else None
    if product is None or not matmul.attrs(product).chained:
        return False
    depth, size = product.operands[0].shape[1], known_size(op.operands[0].shape)
    if depth is None or depth > THICKEST_FACTOR or (size is not None and size <= INLINE_MULTIPLICATIONS):
        return False
    is_wide = all(size is None or size > 2 * depth for size in op.operands[0].shape)
    return is_wide and all(isinstance(x, Constant) for step in _views_to(op.operands[0]) for x in step[1])


def _views_to(array: Value) -> Iterator[tuple[object, tuple[Value, ...], object]]:
    while op := array.made_by(view, reshape):
        yield op.primitive, tuple(op.operands[1:]), op.attrs
        array = op.operands[0]


def _factors(update: Op) -> list[Value]:
    assert update.operands[1].op is not None
    return update.operands[1].op.operands
