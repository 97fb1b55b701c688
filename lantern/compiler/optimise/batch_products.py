"""Multiplies a fixed matrix by the vectors of many iterations at once, where none depends on an earlier iteration.

Such are a model applied to each row of a table, and the inputs of a recurrent cell. One at a time, each product takes a
pass over the whole matrix. Every `BATCH` iterations, the loop instead looks ahead and gathers their vectors. Looking
ahead makes the loop's own checks, but stops silently at one that fails, which the loop reports when it gets there.
It takes the results of earlier products from their batches, so all the layers of a network are batched.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from lantern.compiler.analysis.aliases import Aliases
from lantern.compiler.ir.builder import Builder, append, located, named, region
from lantern.compiler.ir.nodes import (
    FALSE,
    ONE,
    TRUE,
    Block,
    Effect,
    Op,
    Program,
    Value,
    blocks_of,
    constant,
    copy_block,
    literal,
    splice,
    substitute,
)
from lantern.compiler.ir.types import BOOL, INT, Tensor, known_size
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import LoopKind, if_, is_counted, loop
from lantern.compiler.ops.host import check
from lantern.compiler.ops.memory import alloc, new, read, write
from lantern.compiler.ops.products import matmul, weight_and_vector
from lantern.compiler.ops.rules import emit_like
from lantern.compiler.ops.sizes import dim
from lantern.compiler.ops.tiny import pack
from lantern.compiler.ops.views import reshape, rows_of, transpose, view

BATCH = 48  # a whole number of the product kernels' tiles
NARROWEST, SMALLEST = 8, 4 << 10  # of a weight: its sides, and its bytes
_AFTER_ANOTHER = 1, 256  # the same for a later product, such as a last layer with one output
MOST_TRANSPOSED = 128  # the shorter side of a weight; past it, transposing the vectors and results costs less
MOST_CHECKS = 32  # each nests the look-ahead one level deeper, and C++ compilers limit that


class _Batch(NamedTuple):
    """The results of a product for the current `BATCH` iterations."""

    rows: Value
    is_column: bool

    def result(self, place: Value) -> Value:
        row = read(rows_of(self.rows, place, ONE))
        return transpose(row, (1, 0)) if self.is_column else row


def batch_products(program: Program) -> None:
    loops = [(block, op) for block in blocks_of(program.body) for op in block.ops if _may_gain(op)]
    if not loops:
        return
    aliases = Aliases(program)
    # The analysis knows nothing of new values, so all is decided before anything changes.
    for home, outer, found in [(home, outer, list(_batchable(outer, aliases))) for home, outer in loops]:
        batches, replacements = dict[Op, _Batch](), {}
        for product, ahead in found:
            batches[product], replacements[product.result] = _batch(home, outer, product, ahead, batches)
        substitute(outer.blocks[0], replacements)


def _may_gain(op: Op) -> bool:
    if op.primitive is not loop or not is_counted(op) or loop.attrs(op).kind is LoopKind.INTERLEAVED:
        return False
    count = literal(op.operands[0])
    return (count is None or count >= BATCH) and any(map(_unshared_factors, op.blocks[0].ops))


def _unshared_factors(op: Op, narrowest: int = NARROWEST, smallest: int = SMALLEST) -> tuple[Value, Value] | None:
    """A small weight counts, since its product with many vectors keeps the multipliers busier."""
    is_unshared = op.primitive is matmul and not matmul.attrs(op).shared
    return weight_and_vector(op, narrowest, smallest) if is_unshared else None


def _batchable(outer: Op, aliases: Aliases) -> Iterator[tuple[Op, list[Op]]]:
    """Each product, with the operations before it that can run ahead of their iteration."""
    (body,), written = outer.blocks, aliases.writes(outer)
    counter, *carried = body.params
    varying, unknown, ahead, checks = {counter}, set(carried), list[Op](), 0
    bounds = NARROWEST, SMALLEST
    owners: dict[Value, Value] = {}  # of the arrays that the iteration makes, and their views. Looking ahead has copies
    for op in body.ops:
        factors = _unshared_factors(op, *bounds)
        if is_batched := factors and unknown.isdisjoint(factors) and factors[0] not in varying:
            yield op, list(ahead)
            bounds = _AFTER_ANOTHER
        owner = owners.get(op.operands[0]) if op.operands else None
        is_safe = (owner and op.primitive in (read, write)) or _can_run_ahead(op, aliases, written)
        if is_batched or (is_safe and unknown.isdisjoint(op.operands)):
            if (checks := checks + (op.primitive is check)) > MOST_CHECKS:
                return
            ahead.append(op)
            if op.primitive in (alloc, new) or (owner and op.primitive in (view, reshape)):
                owners[op.result] = op.result if op.primitive in (alloc, new) else owners[op.operands[0]]
                varying.add(op.result)
            varying.update(() if varying.isdisjoint(op.operands) else op.results)
        elif op.primitive.effect in (Effect.ORDERED, Effect.REGIONS):
            return  # what follows may be safe only because this has not raised
        else:
            reached = {owners[x] for x in op.operands if x in owners}  # which it may change
            unknown.update(op.results, (x for x, each in owners.items() if each in reached))


def _can_run_ahead(op: Op, aliases: Aliases, written: frozenset[object]) -> bool:
    if op.primitive is read:
        return isinstance(op.operands[0].type, Tensor) or aliases.is_stable(op, written)
    if op.primitive is matmul:  # it will be computed twice
        matrix = op.operands[op.result.shape[1] != 1]
        return 1 in op.result.shape and (known_size(matrix.shape) or SMALLEST) * matrix.dtype.itemsize < SMALLEST
    return op.primitive in (alloc, check, dim, new, pack, reshape, view) or isinstance(op.primitive, ew.Elementwise)


def _batch(
    home: Block, outer: Op, product: Op, ahead: Sequence[Op], earlier: Mapping[Op, _Batch]
) -> tuple[_Batch, Value]:
    """Also gives what takes the place of the product's result."""
    (body,), limit, factors = outer.blocks, outer.operands[0], _unshared_factors(product, *_AFTER_ANOTHER)
    assert factors is not None
    (matrix, vector), counter = factors, body.params[0]
    is_column = matrix is product.operands[0]

    def as_row(x: Value) -> Value:
        return transpose(x, (1, 0)) if is_column else x

    depth, width = (constant(size) for size in (matrix.shape[::-1] if is_column else matrix.shape))
    with Builder(Block()) as before, located(product.location):
        in_batches = ew.subtract(limit, ew.remainder(limit, BATCH))
        room = ew.select(ew.greater(in_batches, 0), BATCH, 0)  # a short loop may be at every level of a deep recursion
        vectors = named(alloc(room, depth, dtype=matrix.dtype, zeroed=False), "vectors")
        products = named(alloc(room, width, dtype=matrix.dtype, zeroed=False), "products")
    splice(home, outer, [*before.block.ops, outer])

    with Builder(Block()) as here, located(product.location):
        with region() as batched:
            place = ew.remainder(counter, BATCH)
            with region() as refill:
                with region([Value(Tensor(INT), "ahead")]) as gather:
                    (offset,) = gather.block.params
                    known = {op.result: batch.result(offset) for op, batch in earlier.items()}
                    ops = [op for op in ahead if op not in earlier]
                    later = copy_block(Block([], ops, [vector]), {counter: ew.add(counter, offset), **known})
                    gather.block.outputs = [_gather(later.ops, later.outputs[0], as_row(rows_of(vectors, offset, ONE)))]
                loop(constant(BATCH), TRUE, [], gather.block)
                if is_column and min(size or 0 for size in matrix.shape) > MOST_TRANSPOSED:
                    write(products, as_row(read(new(emit_like(product, matrix, as_row(read(vectors)))))))
                else:
                    write(products, emit_like(product, read(vectors), as_row(matrix)))
            if_(ew.equal(place, 0), refill.block, Block())
            batched.block.outputs = [_Batch(products, is_column).result(place)]
        with region() as alone:
            alone.block.outputs = [emit_like(product, *product.operands)]
        (result,) = if_(ew.less(counter, in_batches), batched.block, alone.block, [product.result.type])
    splice(body, product, here.block.ops)
    return _Batch(products, is_column), result


def _gather(ops: Sequence[Op], vector: Value, target: Value) -> Value:
    """Emits the operations and stores the vector. Gives whether all the checks among them passed."""
    for position, op in enumerate(ops):
        if op.primitive is check:
            with region() as passed:
                passed.block.outputs = [_gather(ops[position + 1 :], vector, target)]
            return if_(op.operands[0], passed.block, Block(outputs=[FALSE]), [Tensor(BOOL)])[0]
        append(op)
    write(target, vector)
    return TRUE
