"""Multiplies an iteration's partial derivatives together before the adjoint that they apply to has arrived.

A small backward loop is linear in what the iteration before it left, and spends its time waiting for that. With the
factors collected, it waits for one or two products. The order of the factors matters only near the ends of the range of
floats, and for the zero that must win over infinity. So it is for float64, and a result is computed again as written if
it is not finite, or if its source is so large that an underflow among the factors could have lost it.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable
from functools import partial, reduce
from typing import NamedTuple

from lantern.compiler.analysis.reach import close
from lantern.compiler.ir.builder import Builder, append, located, named
from lantern.compiler.ir.nodes import (
    Block,
    Op,
    Program,
    Value,
    constant,
    inputs_of,
    literal,
    replaced,
    substitute,
    types_of,
    uses_in,
    walk,
)
from lantern.compiler.ir.types import FLOAT, Tensor
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import if_, is_element_loop, is_innermost, loop
from lantern.compiler.ops.memory import is_addition, read
from lantern.compiler.ops.rules import emit_like

MOST_OPERATIONS, MOST_SOURCES = 100, 2
SHORTEST_PATH = 3  # operations from a source, for a gain
OVERFLOWING = 2.0**960  # its product with a source beyond 2 ** 64 is not finite


def collect_factors(program: Program) -> None:
    for op in list(walk(program.body)):
        if is_innermost(op) and not is_element_loop(op) and not loop.attrs(op).is_fallback:
            kinds = [inner.primitive for inner in walk(op.blocks[0])]
            if ew.chain in kinds and loop not in kinds and len(kinds) <= MOST_OPERATIONS:
                _Collector(op.blocks[0]).rewrite()


class _Sum(NamedTuple):
    """A value as a sum of multiples of others."""

    weights: dict[Value, Value]
    path: int = 0
    is_derivative: bool = False  # if not, it may be the user's own arithmetic, which keeps its order


class _Collector:
    def __init__(self, body: Block) -> None:
        self.body, self.sums, self.collected = body, dict[Value, _Sum](), dict[Value, Value]()
        self.added_to = {op.operands[0] for op in walk(body) if is_addition(op)}
        uses = Counter(uses_in(body))
        # Nothing waits for a running total, whose only use is to be added to.
        self.late = {x for x in body.params[1:] if x.type == Tensor(FLOAT) and not _is_total(x, body, uses)}
        loaded = {op.operands[0] for op in walk(body) if op.primitive is read}
        self.awaited: set[Hashable] = {y for x, y in zip(body.params, body.outputs, strict=True) if x in self.late}
        handed_on = [op.operands[1] for op in walk(body) if is_addition(op) and op.operands[0] in loaded]
        self.awaited.update(handed_on if len(handed_on) == 1 else ())  # a test for each of several would cost more
        close(self.awaited, [(y, x) for op in body.ops for y in op.results for x in inputs_of(op)])

    def rewrite(self) -> None:
        ops, self.body.ops = self.body.ops, []
        with Builder(self.body):
            for op in ops:
                with located(op.location):
                    self.visit(op)
                append(op)
            self.collect(self.body.outputs)
        self.body.outputs = replaced(self.body.outputs, self.collected)

    def visit(self, op: Op) -> None:
        is_late, is_awaited = not self.late.isdisjoint(inputs_of(op)), not self.awaited.isdisjoint(op.results)
        if is_late or (op.primitive is read and op.operands[0] in self.added_to):
            self.late.update(op.results)
        for x in op.operands if op.primitive in (ew.chain, ew.multiply) else ():
            if x in self.sums and len(self.sums[x].weights) > 1:  # to multiply it out would double the work
                self.collect([x])
                del self.sums[x]
        op.operands = [x if x in self.sums else self.collected.get(x, x) for x in op.operands]
        if is_late and is_awaited and (found := self.as_sum(op)) and len(found.weights) <= MOST_SOURCES:
            derives = op.primitive in (ew.chain, ew.accumulate) or any(
                self.sum_of(x).is_derivative for x in op.operands
            )
            self.sums[op.result] = found._replace(is_derivative=derives)
        elif is_awaited or op.blocks or not op.results:
            self.collect(inputs_of(op))
            substitute(Block(ops=[op]), self.collected)

    def collect(self, values: list[Value]) -> None:
        """One test serves them all."""
        wanted = [x for x in dict.fromkeys(values) if x in self.sums and x not in self.collected]
        if wanted := [x for x in wanted if self.sums[x].path >= SHORTEST_PATH and self.sums[x].is_derivative]:
            quick, copies = [_total(self.sums[x]) for x in wanted], dict[Value, Value]()
            with Builder(Block()) as careful:
                careful.block.outputs = [self.as_written(x, copies) for x in wanted]
            is_safe = _is_in_range(quick, [self.sums[x] for x in wanted])
            found = if_(ew.likely(is_safe), Block(outputs=quick), careful.block, types_of(wanted))
            self.collected.update({x: named(y, x.name) for x, y in zip(wanted, found, strict=True)})
            self.late.update(found)

    def sum_of(self, x: Value) -> _Sum:
        return self.sums.get(x) or _Sum({} if literal(x) == 0 else {x: constant(1, FLOAT)})

    def as_sum(self, op: Op) -> _Sum | None:
        """Emits the weights, which depend on nothing that is late."""
        if not isinstance(op.primitive, ew.Elementwise) or op.result.type != Tensor(FLOAT):
            return None
        late, early = ([x for x in op.operands if (x in self.late) is wanted] for wanted in (True, False))
        path, zero = 1 + max(self.sum_of(x).path for x in late), constant(0, FLOAT)
        if op.primitive is ew.negative:
            return _Sum({x: ew.negative(w) for x, w in self.sum_of(late[0]).weights.items()}, path - 1)
        is_scaling = op.primitive is ew.chain or (op.primitive is ew.multiply and any(map(literal, early)))
        if is_scaling and early:
            return _Sum({x: ew.multiply(w, early[0]) for x, w in self.sum_of(late[0]).weights.items()}, path)
        if op.primitive is not ew.accumulate and not (op.primitive is ew.select and op.operands[0] in early):
            return None
        first, second = (self.sum_of(x).weights for x in op.operands[-2:])
        combine = ew.accumulate if op.primitive is ew.accumulate else partial(ew.select, op.operands[0])
        is_adjoint = op.primitive is ew.accumulate or not (first and second)
        return (
            _Sum({x: combine(first.get(x, zero), second.get(x, zero)) for x in first | second}, path)
            if is_adjoint
            else None
        )

    def as_written(self, x: Value, copies: dict[Value, Value]) -> Value:
        if x.op is not None and x in self.sums and x not in copies:
            copies[x] = emit_like(x.op, *(self.as_written(operand, copies) for operand in x.op.operands))
        return copies.get(x, x)


def _is_total(param: Value, body: Block, uses: Counter[Value]) -> bool:
    total = body.outputs[body.params.index(param)].made_by(ew.accumulate)
    return uses[param] == 1 and total is not None and param in total.operands


def _is_in_range(totals: list[Value], sums: list[_Sum]) -> Value:
    probe = reduce(ew.add, totals)
    for source in dict.fromkeys(x for each in sums for x, weight in each.weights.items() if not literal(weight)):
        probe = ew.fma(source, OVERFLOWING, probe)
    return ew.less(ew.absolute(probe), math.inf)


def _total(terms: _Sum) -> Value:
    (source, weight), *others = sorted(terms.weights.items(), key=lambda term: literal(term[1]) != 1)
    total = ew.multiply(source, weight)
    for source, weight in others:
        total = ew.add(total, source) if literal(weight) == 1 else ew.fma(source, weight, total)
    return total
