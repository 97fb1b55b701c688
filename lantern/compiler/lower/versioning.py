"""Gives an innermost loop a version without its tests of indices, to run when one test up front shows that it may.

An integer that is linear in the loop's index, and cannot wrap, moves one way. So a comparison of two of them that comes
out the same in the first iteration and in the last does so in all. Otherwise the loop runs as it was written, and
fails where Python would.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

from lantern.compiler.analysis.dependence import Loop
from lantern.compiler.analysis.integers import MOST, Integers
from lantern.compiler.ir.builder import Builder, append, located, region
from lantern.compiler.ir.nodes import (
    FALSE,
    TRUE,
    ZERO,
    Block,
    Op,
    Program,
    Value,
    blocks_of,
    copy_block,
    literal,
    substitute,
    walk,
)
from lantern.compiler.ir.types import INT, Tensor
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import if_, is_element_loop, is_innermost, loop
from lantern.compiler.ops.host import check
from lantern.compiler.ops.rules import emit_like
from lantern.compiler.ops.sizes import dim
from lantern.compiler.optimise.invariants import Preview

MOST_OPERATIONS = 300  # in a loop that is copied
MOST_COPIED = 3000  # in all, which bounds the time that the copies take to compile
SMALL = 2**31 - 1  # the test admits only operands up to this, so that a few sums and a product cannot wrap
_SUMS = (ew.add, ew.subtract, ew.negative)
_ORDERS = (ew.less, ew.less_equal, ew.greater, ew.greater_equal)
_OVERFLOWS = {ew.add_overflows: ew.add, ew.subtract_overflows: ew.subtract, ew.multiply_overflows: ew.multiply}


def version_loops(program: Program) -> None:
    integers, budget = Integers(program), MOST_COPIED
    for block in reversed(list(blocks_of(program.body))):
        ops, block.ops = block.ops, []
        with Builder(block):
            for op in ops:
                if is_innermost(op) and not is_element_loop(op):
                    size = sum(1 for _ in walk(op.blocks[0]))
                    with located(op.location):
                        if size <= min(MOST_OPERATIONS, budget) and _Versioner(op, integers).add_fast_version():
                            budget -= size
                            continue
                append(op)


def choose_version(condition: Value, op: Op, instead: Block) -> None:
    """Emit a branch that takes over the results of a loop, which is not yet in a block, and falls back on it."""
    fallback = Op(loop, op.operands, loop.attrs(op)._replace(is_fallback=True), op.blocks, op.location)
    outputs = [fallback.add_result(x.type, x.name) for x in op.results]
    op.primitive, op.operands, op.attrs, op.blocks = if_, [condition], None, [instead, Block([], [fallback], outputs)]
    append(op)


class _Line(NamedTuple):
    """An integer that is a linear function of the index, as long as its `leaves` are small."""

    moves: bool
    magnitude: int
    leaves: tuple[Value, ...] = ()


class _Versioner:
    def __init__(self, op: Op, integers: Integers) -> None:
        self.op, self.loop, self.integers = op, Loop(op), integers
        self.lines: dict[Value, _Line | None] = {self.loop.index: _Line(True, SMALL)}
        self.taken: dict[Value, Value] = {}  # what stands for a test, or for a selection by one, in the fast version
        self.leaves: dict[Value, None] = {}
        self.conditions: list[Value] = []
        last = ew.subtract(op.operands[0], 1)
        self.ends = Preview(self.loop, {self.loop.index: ZERO}), Preview(self.loop, {self.loop.index: last})

    def add_fast_version(self) -> bool:
        for inner in self.op.blocks[0].ops:
            if inner.primitive is check:
                for test, outcome in _conjuncts(inner.operands[0], True):
                    self.expect(test, outcome)
            elif (
                _wraps_index(inner) and inner.operands[0] in self.loop.varying and self.expect(inner.operands[0], False)
            ):
                self.taken[inner.result] = inner.operands[2]
                for end in self.ends:
                    end.copies[inner.result] = end(inner.operands[2])
        if not self.taken:
            return False
        limit, go, *initial = self.op.operands
        used = {x: None for line in self.lines.values() if line and line.moves for x in line.leaves} | self.leaves
        wide = [x for x in {limit: None} | used if not self.is_small(x)]
        for x in map(self.ends[0], wide):
            self.conditions += [ew.less_equal(x, SMALL), ew.greater_equal(x, -SMALL)]
        with region() as fast:
            clamped = {x: ew.maximum(ew.minimum(self.ends[0](x), SMALL), -SMALL) for x in wide if not x.made_by(dim)}
            limit = ew.minimum(limit, SMALL) if limit in wide else limit
            fast.block.outputs = list(loop(limit, go, initial, self.fast_body(clamped), loop.attrs(self.op)))
        choose_version(reduce(ew.bitwise_and, self.conditions, TRUE), self.op, fast.block)
        return True

    def fast_body(self, clamped: dict[Value, Value]) -> Block:
        """The clamps change no value, but let later analyses see that the sums are exact."""
        copies: dict[Value, Value] = {}
        body = copy_block(self.op.blocks[0], copies)
        with Builder(Block()) as opening:
            again = Preview(self.loop, {self.loop.index: body.params[0], **clamped})
            for x, line in self.lines.items():  # each comes after its operands
                if x in self.taken:
                    again.copies[x] = again(self.taken[x])
                elif line and x.op and x not in line.leaves:
                    again.copies[x] = emit_like(x.op, *map(again, x.op.operands))
        moving = {x: again(x) for x, line in self.lines.items() if line and line.moves}
        taken = {x: moving.get(y, copies.get(y, y)) for x, y in self.taken.items()}
        substitute(body, {copies[x]: y for x, y in (taken | moving).items() if x in copies})
        body.ops[:0] = opening.block.ops
        return body

    def expect(self, test: Value, outcome: bool) -> bool:
        """Whether the fast version may take the outcome for granted."""
        if test in self.taken or literal(test) is not None:
            return self.taken.get(test, test) is (TRUE if outcome else FALSE)
        if test not in self.loop.varying:
            lines, ends = [], [self.ends[0](test)]
        elif (op := test.made_by(*_OVERFLOWS)) and not outcome:
            lines, ends = [self.combined(_OVERFLOWS[op.primitive], op.operands)], []  # type: ignore[index]
        elif op := test.made_by(*_ORDERS):
            lines = list(map(self.line, op.operands))
            ends = [end(test) for end in self.ends] if all(lines) else []
        else:
            return False
        conditions = [end if outcome else ew.invert(end) for end in ends]
        if not all(lines) or FALSE in conditions:
            return False
        self.conditions += conditions
        self.leaves.update(dict.fromkeys(x for line in lines if line for x in line.leaves))
        self.taken[test] = TRUE if outcome else FALSE
        return True

    def line(self, x: Value) -> _Line | None:
        if x not in self.lines:
            self.lines[x] = self.find_line(x)
        return self.lines[x]

    def find_line(self, x: Value) -> _Line | None:
        if x.type != Tensor(INT):
            return None
        if literal(x) is not None:
            return _Line(False, abs(literal(x)))
        if x in self.taken:
            return self.line(self.taken[x])
        line = self.combined(x.op.primitive, x.op.operands) if x.op else None
        if line is None and x not in self.loop.varying:
            return _Line(False, SMALL, (x,))
        return line

    def combined(self, primitive: object, operands: list[Value]) -> _Line | None:
        is_scaling = primitive is ew.multiply and any(
            x in self.loop.varying or literal(x) is not None for x in operands
        )
        if primitive not in _SUMS and not is_scaling:
            return None
        lines = list(filter(None, map(self.line, operands)))
        magnitude = (math.prod if is_scaling else sum)(line.magnitude for line in lines)
        if len(lines) < len(operands) or magnitude > MOST or (is_scaling and all(line.moves for line in lines)):
            return None
        leaves = tuple(dict.fromkeys(x for line in lines for x in line.leaves))
        return _Line(any(line.moves for line in lines), magnitude, leaves)

    def is_small(self, x: Value) -> bool:
        form = self.integers.form(x)
        return -SMALL <= self.integers.least(form) and self.integers.most(form) <= SMALL


def _conjuncts(test: Value, outcome: bool) -> Iterator[tuple[Value, bool]]:
    if op := test.made_by(ew.invert):
        yield from _conjuncts(op.operands[0], not outcome)
    elif op := test.made_by(ew.bitwise_and if outcome else ew.bitwise_or):
        for operand in op.operands:
            yield from _conjuncts(operand, outcome)
    else:
        yield test, outcome


def _wraps_index(op: Op) -> bool:
    """Whether it counts an index from the end if it is negative."""
    test = op.operands[0].made_by(ew.less) if op.primitive is ew.select else None
    return test is not None and test.operands == [op.operands[2], ZERO]
