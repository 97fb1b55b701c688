"""Emits an estimate of a loop's work, in additions, to decide at run time whether it is worth the threads."""

from __future__ import annotations

from functools import reduce

from lantern.compiler.analysis.dependence import Loop
from lantern.compiler.ir.nodes import Block, Effect, Op, Value, constant, literal
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import call, if_, is_counted, loop
from lantern.compiler.ops.memory import alloc
from lantern.compiler.ops.products import gemm, matvec
from lantern.compiler.ops.sizes import dim
from lantern.compiler.ops.tuned import run_kernel
from lantern.compiler.ops.views import view
from lantern.compiler.optimise.invariants import Preview

LEAST_FOR_THREADS = 500_000  # with less, moving the data between the cores' caches costs more than is saved
UNKNOWN_COUNT, UNKNOWN_CALL = 16, 1000  # of an inner loop's iterations; of the work in a call
PRODUCTS_PER_ADDITION = 2  # in a tuned kernel


def estimate_work(op: Op) -> Value:
    """The middle iteration of each loop stands for all."""
    return _Estimate(Preview(Loop(op))).of(op)


class _Estimate:
    def __init__(self, preview: Preview) -> None:
        self.preview = preview

    def of(self, op: Op) -> Value:
        if op.primitive is loop:
            count = self.size(op.operands[0]) if is_counted(op) else constant(UNKNOWN_COUNT)
            self.preview.copies[op.blocks[0].params[0]] = ew.right_shift(count, 1)
            return ew.multiply(count, self.of_block(op.blocks[0]))
        if op.primitive in (gemm, matvec):
            out, a, _ = op.operands
            sizes = [self.length(a, 1), *(self.length(out, axis) for axis in range(out.rank))]
            return ew.floor_divide(reduce(ew.multiply, sizes), PRODUCTS_PER_ADDITION)
        if op.primitive is run_kernel:
            given = op.operands[1]
            return reduce(ew.multiply, [self.length(given, axis) for axis in range(given.rank)])
        if op.primitive is if_:
            return ew.maximum(*map(self.of_block, op.blocks))
        cost = op.primitive.cost if isinstance(op.primitive, ew.Elementwise) else 1
        return constant(UNKNOWN_CALL if op.primitive is call else cost)

    def of_block(self, block: Block) -> Value:
        parts = [self.of(op) for op in block.ops]
        fixed = sum(literal(x) or 0 for x in parts)
        return reduce(ew.add, (x for x in parts if literal(x) is None), constant(fixed))

    def length(self, array: Value, axis: int) -> Value:
        if (known := array.shape[axis]) is not None:
            return constant(known)
        if self.can_preview(array):
            return dim(self.preview(array), axis=axis)
        made = array.op.primitive.size(array.op, axis) if array.made_by(alloc, view) and array.op else None
        return self.size(made) if made else constant(UNKNOWN_COUNT)

    def size(self, count: Value) -> Value:
        return self.preview(count) if self.can_preview(count) else constant(UNKNOWN_COUNT)

    def can_preview(self, x: Value, depth: int = 8) -> bool:
        if x not in self.preview.inside or x in self.preview.copies:
            return True
        if x.op is None or x.op.primitive.effect is not Effect.NONE or not depth:
            return False
        return all(self.can_preview(operand, depth - 1) for operand in x.op.operands)
