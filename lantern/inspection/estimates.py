"""What the sizes in a program come to, for the arguments of one call."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from lantern.compiler.ir.builder import Builder
from lantern.compiler.ir.nodes import Block, Op, Program, Value, constant, literal, substitute, walk
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import if_, is_counted, loop
from lantern.compiler.ops.memory import read
from lantern.compiler.ops.questions import may_be_written, may_vary
from lantern.compiler.ops.regions import gradient, leaves_of, parallel, tangent
from lantern.compiler.ops.sizes import dim
from lantern.compiler.ops.sparse import count_kept
from lantern.compiler.ops.sparse_patterns import (
    SparseKernel,
    is_ordered,
    is_same_pattern,
    product_pointers,
    union_pointers,
)


def is_about_entries(x: Value) -> bool:
    """Whether it is a count of the entries of a sparse matrix, or an answer about them."""
    if (op := x.made_by(read)) and not x.rank:
        source = op.operands[0].made_by(count_kept, union_pointers, product_pointers)
        return source is not None and (source.primitive is count_kept or op.operands[1] is source.operands[2])
    return x.made_by(is_ordered, is_same_pattern, may_be_written, may_vary) is not None


def assume_estimated_entries(program: Program, examples: Mapping[Value, Any]) -> None:
    """For a program that will not run. Once it is lowered, nothing would show where these numbers come from."""
    estimates = Estimates(program, examples)
    found = {x: estimates.number(x) for op in walk(program.body) for x in op.results if is_about_entries(x)}
    substitute(program.body, {x: constant(number, x.dtype) for x, number in found.items() if number is not None})


class Estimates:
    """None stands for what only the run can tell. The middle iteration of a loop stands for all."""

    def __init__(self, program: Program, examples: Mapping[Value, Any]) -> None:
        self.examples, self.known = examples, dict[Value, Any]()
        self.loops = {op.blocks[0].params[0]: op for op in walk(program.body) if op.primitive in (loop, parallel)}
        derivatives = (op for op in walk(program.body) if op.primitive in (gradient, tangent))
        self.leaves = {
            x: leaf for op in derivatives for x, leaf in zip(op.blocks[0].params, leaves_of(op), strict=True)
        }

    def number(self, x: Value) -> Any:
        if x not in self.known:
            self.known[x] = self._evaluate(x)
        return self.known[x]

    def _evaluate(self, x: Value) -> Any:
        if literal(x) is not None or x in self.examples:
            return self.examples.get(x, literal(x))
        if x in self.loops:
            return (count := self.iterations(self.loops[x])) and count // 2
        if op := x.made_by(dim):
            return self.size(op.operands[0], dim.attrs(op).axis)
        if x.made_by(if_):
            return (chosen := self.outcome(x)) and self.number(chosen)
        if x.made_by(ew.likely):
            return True
        if is_about_entries(x):
            return self._of_entries(x)
        if x.op is None or not isinstance(x.op.primitive, ew.Elementwise) or x.rank:
            return None
        operands = list(map(self.number, x.op.operands))
        if None in operands or not (x.op.primitive is ew.select or x.op.primitive.evaluate):
            return None
        if x.op.primitive is ew.select:
            return operands[1] if operands[0] else operands[2]
        constants = [constant(each, given.dtype) for each, given in zip(operands, x.op.operands, strict=True)]
        folded = x.op.primitive.fold(x.op.attrs, *constants)  # type: ignore[arg-type]
        return folded and literal(folded)

    def size(self, x: Value, axis: int) -> int | None:
        if x.shape[axis] is not None:
            return x.shape[axis]
        if x in self.examples:
            return (*self.examples[x].shape, 2)[axis]  # a complex array has a last axis of two floats
        if source := self.leaves.get(x) or (self.outcome(x) if x.made_by(if_) else None):
            return self.size(source, axis)
        with Builder(Block()):
            size = x.op.primitive.size(x.op, axis) if x.op else None
        return size and self.number(size)

    def outcome(self, result: Value) -> Value | None:
        """What the arm that will run gives for the result of a branch."""
        assert result.op is not None
        arm = self.arm(result.op)
        return arm and arm.outputs[result.op.results.index(result)]

    def arm(self, branch: Op) -> Block | None:
        holds = self.number(branch.operands[0])
        return None if holds is None else branch.blocks[not holds]

    def _of_entries(self, x: Value) -> Any:
        """Sparse matrices are taken to be canonical, to lose no zeros, and to have one pattern if they are as full."""
        op = x.op if not x.made_by(read) else x.op and x.op.operands[0].op
        assert op is not None
        if op.primitive is count_kept:
            return self.size(op.operands[0], 0)
        if not isinstance(op.primitive, SparseKernel) or op.primitive is is_ordered:
            return op.primitive is not may_be_written
        with Builder(Block()):
            first, second = op.primitive.parts(op).patterns
            sizes = list(map(self.number, (first.size, second.size, first.height, first.width, second.width)))
        if None in sizes:
            return None
        a, b, height, inner, width = sizes
        if op.primitive is is_same_pattern:
            return a == b
        return min(height * width, a * b // max(inner, 1) if op.primitive is product_pointers else a + b * (a != b))

    def shape(self, x: Value) -> list[int | None]:
        return [self.size(x, axis) for axis in range(x.rank)]

    def bytes(self, x: Value) -> int | None:
        sizes = self.shape(x)
        return None if None in sizes else math.prod(size or 0 for size in sizes) * x.dtype.itemsize

    def iterations(self, op: Op) -> int | None:
        count = self.number(op.operands[0]) if op.primitive is parallel or is_counted(op) else None
        return count and max(count, 0)
