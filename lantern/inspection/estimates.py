"""What the sizes in a program come to, for the arguments of one call."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from lantern.compiler.ir.nodes import Op, Program, Value, constant, literal, walk
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import is_counted, loop
from lantern.compiler.ops.memory import alloc
from lantern.compiler.ops.sizes import dim
from lantern.compiler.ops.views import reshape, view


class Estimates:
    """None stands for what only the run can tell. The middle iteration of a loop stands for all."""

    def __init__(self, program: Program, examples: Mapping[Value, Any]) -> None:
        self.examples, self.known = examples, dict[Value, Any]()
        self.loops = {op.blocks[0].params[0]: op for op in walk(program.body) if op.primitive is loop}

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
        op = x.made_by(alloc, view, reshape)
        return self.number(size) if op and (size := op.primitive.size(op, axis)) else None

    def shape(self, x: Value) -> list[int | None]:
        return [self.size(x, axis) for axis in range(x.rank)]

    def bytes(self, x: Value) -> int | None:
        sizes = self.shape(x)
        return None if None in sizes else math.prod(size or 0 for size in sizes) * x.dtype.itemsize

    def iterations(self, op: Op) -> int | None:
        count = self.number(op.operands[0]) if is_counted(op) else None
        return count and max(count, 0)
