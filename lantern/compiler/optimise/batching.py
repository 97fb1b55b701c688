"""Turns straight-line code for one item into operations on a whole batch, which is a new first axis.

An operation that has no such form, such as a look-up at an index that differs between the items, gets a loop over them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from lantern.compiler.ir.builder import append, located, named
from lantern.compiler.ir.nodes import (
    ONE,
    ZERO,
    Block,
    Op,
    Value,
    blocks_of,
    copy_block,
    defined_in,
    inputs_of,
    replaced,
    walk,
)
from lantern.compiler.ir.types import Array, is_complex, is_scalar
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import is_element_loop, repeat
from lantern.compiler.ops.host import check, message_of
from lantern.compiler.ops.memory import alloc, index_of, new, read, write
from lantern.compiler.ops.products import matmul, multiplication_of
from lantern.compiler.ops.reductions import reduce, total
from lantern.compiler.ops.regions import copy_for_view, never_written
from lantern.compiler.ops.rules import emit_like
from lantern.compiler.ops.sizes import dim, shape_of
from lantern.compiler.ops.views import (
    Walk,
    Window,
    iota,
    part_at,
    reshape,
    root_of,
    spread,
    transpose,
    view,
    window_from,
    window_of,
)

_KNOWN = (alloc, new, read, write, view, reshape, dim, iota, reduce, matmul, check, copy_for_view, never_written)


class Item:
    """The code for one item. The block's parameters are its parts of the arguments."""

    def __init__(self, block: Block) -> None:
        self.block, self.ops = block, list(walk(block))
        self.own = {x for inner in blocks_of(block) for x in defined_in(inner)} - set(block.params)
        self.written = {root_of(op.operands[0]) for op in self.ops if op.primitive is write}
        self.varying = set(block.params) | (self.written & self.own)
        for op in block.ops:
            if op.primitive is not dim and not op.blocks and not self.varying.isdisjoint(op.operands):
                self.varying.update(op.results)

    def can_be_batched(self) -> bool:
        """Operations then run in another order, so only one class of error may depend on the item."""
        checks = [op for op in self.ops if op.primitive is check]
        shared = [op for op in self.block.ops if op in checks and self.varying.isdisjoint(op.operands[:1])]
        first = next((n for n, op in enumerate(checks) if op not in shared), len(checks))
        errors = {message_of(op).label for op in checks[first:]}
        is_known = all(map(_is_known, self.ops)) and all(map(self.has_shared_sizes, self.block.ops))
        return is_known and len(errors) <= 1 and self.written <= self.own

    def has_shared_sizes(self, op: Op) -> bool:
        if op.primitive is view:
            sizes, starts = window_of(op).sizes, op.operands[1:]
            is_copied = not self.varying.isdisjoint(starts)
            return self.varying.isdisjoint(sizes) and not (is_copied and root_of(op.result) in self.written)
        if op.primitive is reshape and (reshape.attrs(op).strided or self.writes_through_view(op)):
            return op.result not in self.varying
        sizes = op.operands[1:] if op.primitive is reshape else op.operands if op.primitive in (alloc, iota) else []
        return self.varying.isdisjoint(sizes) and not (op.blocks and op.results[1:])

    def writes_through_view(self, op: Op) -> bool:
        """The batch of such views is not contiguous, so its reshape would have to be a copy."""
        return root_of(op.result) in self.written and op.operands[0].made_by(view) is not None

    def shares_a_factor(self) -> bool:
        return any(op.primitive is matmul and len(self.varying.intersection(op.operands)) == 1 for op in self.ops)

    def batched(self, count: Value, arguments: Sequence[Value], wanted: Sequence[Value]) -> list[Value]:
        """Emits the operations, and gives the batch of each value that is wanted. Numbers come back as tensors."""
        batcher = _Batcher(self, count, dict(zip(self.block.params, arguments, strict=True)))
        for op in self.block.ops:
            with located(op.location):
                batcher.emit(op)
        return list(map(batcher.lifted, wanted))


def _is_known(op: Op) -> bool:
    is_plain = isinstance(op.primitive, ew.Elementwise) or op.primitive in _KNOWN or is_element_loop(op)
    return is_plain and not any(is_complex(x.type) for x in op.operands + op.results)


class _Batcher:
    def __init__(self, item: Item, count: Value, values: dict[Value, Value]) -> None:
        self.varying, self.own, self.count, self.values = item.varying, item.own, count, values
        self.rules: Mapping[object, Callable[..., Value | None]] = {
            alloc: self.alloc,
            new: self.new,
            dim: self.dim,
            reduce: self.reduce,
            matmul: self.matmul,
            view: self.view,
            reshape: self.reshape,
            read: self.read,
            write: self.write,
            copy_for_view: emit_like,
            never_written: emit_like,
        }

    def emit(self, op: Op) -> None:
        operands = replaced(op.operands, self.values)
        if op.blocks or (op.primitive is check and not self.varying.isdisjoint(op.operands)):
            result = self.item_by_item(op)
        elif self.varying.isdisjoint(op.operands + op.results):
            result = emit_like(op, *operands)
        elif isinstance(op.primitive, ew.Elementwise):
            result = self.elementwise(op)
        elif op.primitive in (view, read, write) and not self.varying.isdisjoint(_positions(op)):
            result = self.item_by_item(op)
        else:
            result = self.rules[op.primitive](op, *operands)
        if result is not None:
            self.values[op.result] = named(result, op.result.name)

    def lifted(self, x: Value) -> Value:
        """With the batch's axis, even if it is the same for all."""
        found = self.values.get(x, x)
        return found if x in self.varying else spread(found, [self.count, *shape_of(found)], range(1, x.rank + 1))

    def elementwise(self, op: Op) -> Value:
        shape = shape_of(self.lifted(max(op.operands, key=lambda x: x.rank)))

        def operand(x: Value) -> Value:
            if not x.rank:
                return spread(self.values[x], shape, [0]) if x in self.varying else self.values.get(x, x)
            return self.lifted(x)

        return emit_like(op, *map(operand, op.operands))

    def alloc(self, op: Op, *sizes: Value) -> Value:
        return emit_like(op, self.count, *sizes)

    def new(self, op: Op, _: Value) -> Value:
        return new(self.lifted(op.operands[0]))

    def dim(self, op: Op, x: Value) -> Value:
        return dim(x, axis=dim.attrs(op).axis + 1)

    def reduce(self, op: Op, x: Value) -> Value:
        attrs = reduce.attrs(op)
        return reduce(x, combine=attrs.combine, axes=tuple(axis + 1 for axis in attrs.axes))

    def matmul(self, op: Op, a: Value, b: Value) -> Value | None:
        left, right = (x in self.varying for x in op.operands)
        if not right:
            return self.times_shared(op, a, b)
        if not left:
            return transpose(self.times_shared(op, transpose(b, (0, 2, 1)), self.flipped(op.operands[0])), (0, 2, 1))
        if 1 not in (*a.shape[1:], b.shape[2]):
            return self.item_by_item(op)
        shape = [*shape_of(a)[:2], dim(b, axis=2), dim(a, axis=2)]
        return total(multiplication_of(op)(spread(a, shape, (0, 1, 3)), spread(b, shape, (0, 3, 2))), [3])

    def flipped(self, matrix: Value) -> Value:
        """A shared matrix, transposed in its array if it can be, so that its adjoint goes straight to the shadow."""
        op = matrix.made_by(read) if matrix in self.own else None  # nothing has written the array since
        source = op.operands[0] if op else matrix
        return read(transpose(self.values.get(source, source), (1, 0)))

    def times_shared(self, op: Op, stack: Value, matrix: Value) -> Value:
        count, rows, depth = shape_of(stack)
        shape = [count, rows, dim(matrix, axis=1)]
        if stack.shape[1] == 1:
            vectors = Window([ZERO] * 3, [count, depth], [Walk(0, 0, ONE), Walk(1, 2, ONE)]).of(stack)
            return spread(emit_like(op, vectors, matrix), shape, (0, 2))
        return reshape(emit_like(op, reshape(stack, ew.multiply(count, rows), depth), matrix), *shape)

    def view(self, op: Op, base: Value, *operands: Value) -> Value:
        starts, sizes, walks = window_from(op.operands[0].rank, operands, view.attrs(op).walks)
        moved = [Walk(axis + 1, along + 1, step) for axis, along, step in walks]
        return Window([ZERO, *starts], [self.count, *sizes], [Walk(0, 0, ONE), *moved]).of(base)

    def reshape(self, op: Op, base: Value, *sizes: Value) -> Value:
        has_gaps = isinstance(base.type, Array) and not base.type.contiguous
        return reshape(new(read(base)) if has_gaps else base, self.count, *sizes)

    def column(self, x: Value, index: Sequence[Value]) -> Value:
        return Window([ZERO, *index], [self.count], [Walk(0, 0, ONE)]).of(x) if index else x

    def read(self, op: Op, x: Value, *index: Value) -> Value:
        return read(self.column(x, index))

    def write(self, op: Op, array: Value, _: Value, *index: Value) -> None:
        emit_like(op, self.column(array, index), self.lifted(op.operands[1]))

    def item_by_item(self, op: Op) -> Value | None:
        stacked = None
        if op.results and not op.blocks:
            stacked = alloc(self.count, *self.sizes_of(op), dtype=op.result.dtype, zeroed=False)

        def one(item: Value) -> None:
            own = {x: self.part(x, item) for x in inputs_of(op)}
            copy = copy_block(Block(ops=[op]), own).ops[0]
            if op.blocks:
                append(copy)
            elif (result := emit_like(copy, *copy.operands)) is not None and stacked:
                write(part_at(stacked, [item]), read(result) if isinstance(result.type, Array) else result)

        repeat(self.count, one)
        return stacked and (stacked if isinstance(op.result.type, Array) else read(stacked))

    def sizes_of(self, op: Op) -> list[Value]:
        if op.primitive is matmul:
            return [dim(self.values[x], axis=axis + 1) for axis, x in enumerate(op.operands)]
        return replaced(window_of(op).sizes, self.values) if op.primitive is view else []

    def part(self, x: Value, item: Value) -> Value:
        found = self.values.get(x, x)
        if x not in self.varying:
            return found
        return read(found, item) if is_scalar(x.type) else part_at(found, [item])


def _positions(op: Op) -> list[Value]:
    return op.operands[1:] if op.primitive is view else index_of(op)
