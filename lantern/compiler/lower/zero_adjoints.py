"""Skips an inner backward loop when the adjoint that it passes on is zero.

That is so for all but one of the candidates for a minimum, and for the side of a selection that lost. Zero wins in
every product of the chain rule, so the loop would have added only zeros.
"""

from __future__ import annotations

from collections.abc import Hashable

from lantern.compiler.analysis.flows import Flows
from lantern.compiler.analysis.reach import close
from lantern.compiler.ir.builder import Builder, append, located
from lantern.compiler.ir.nodes import (
    ZERO,
    Block,
    Effect,
    Op,
    Program,
    Value,
    free_values,
    literal,
    walk,
)
from lantern.compiler.ir.types import has_adjoint
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import if_, is_counted, is_element_loop, loop
from lantern.compiler.ops.memory import is_addition, read, write
from lantern.compiler.ops.tables import get
from lantern.compiler.ops.views import root_of

_SUMS = (ew.add, ew.accumulate, ew.subtract, ew.negative, ew.cast)
_DEEPEST_SOURCE = 6


def skip_zero_adjoints(program: Program) -> None:
    masked = {
        op.operands[0] for op in walk(program.body) if op.primitive is write and _is_masked(op.operands[1], set())
    }
    _skip_in(program.body, masked, _derivatives_in(program), repeats=False)


def _derivatives_in(program: Program) -> set[Hashable]:
    """The numbers and arrays that follow from a step of the chain rule. The signs of their zeros mean nothing."""
    flows = Flows(program)
    steps = filter(_is_part_of_derivative, flows.ops)
    found: set[Hashable] = {root_of(op.operands[0]) if is_addition(op) else op.result for op in steps}
    edges: list[tuple[Hashable, Hashable]] = [edge for op in flows.joins for edge in flows.edges(op)]
    edges += [(x, y) for op in flows.ops if not op.blocks for x in op.operands for y in op.results]
    close(found, edges if found else ())
    return found


def _skip_in(block: Block, masked: set[Value], derivatives: set[Hashable], repeats: bool) -> None:
    ops, block.ops = block.ops, []
    with Builder(block):
        for op in ops:
            may_skip = op.primitive is loop and repeats and is_counted(op) and _carries_only(derivatives, op)
            if may_skip and (adjoint := _decisive_adjoint(op, masked)):
                with located(op.location):
                    _guard(op, adjoint)
            elif not is_element_loop(op):
                for inner in op.blocks:
                    _skip_in(inner, masked, derivatives, repeats or op.primitive is not if_)
            append(op)


def _carries_only(derivatives: set[Hashable], op: Op) -> bool:
    """The user's own arithmetic keeps the signs of its zeros, also in a loop that takes a derivative."""
    (body,) = op.blocks
    return all(x is y or x in derivatives for x, y in zip(body.params[1:], body.outputs[1:], strict=True))


def _is_masked(x: Value, arrays: set[Value], depth: int = _DEEPEST_SOURCE) -> bool:
    """Whether it looks as if it were often zero."""
    if x.op is None or not depth or not has_adjoint(x.type):
        return False
    if x.op.primitive is read:
        return x.op.operands[0] in arrays
    if x.op.primitive in (ew.select, if_):
        arms = [block.outputs[x.op.results.index(x)] for block in x.op.blocks] or x.op.operands[1:]
        return any(literal(arm) == 0 for arm in arms)
    factors = x.op.operands if x.op.primitive in (ew.chain, ew.multiply, *_SUMS) else []
    return any(_is_masked(factor, arrays, depth - 1) for factor in factors)


def _decisive_adjoint(op: Op, masked: set[Value]) -> Value | None:
    candidates = [x for x in op.operands[2:] + free_values(op.blocks[0]) if _is_masked(x, masked)]
    if not (candidates and any(map(_is_part_of_derivative, walk(op.blocks[0])))):
        return None
    return next((x for x in candidates if _Zeros(x).changes_nothing(op)), None)


def _is_part_of_derivative(op: Op) -> bool:
    return op.primitive in (ew.chain, ew.accumulate) or is_addition(op)


class _Zeros:
    """What follows from one value's being zero."""

    def __init__(self, zero: Value) -> None:
        self.zeros, self.same = {zero}, dict[Value, Value]()

    def is_zero(self, x: Value) -> bool:
        return x in self.zeros or (literal(x) == 0 and has_adjoint(x.type))

    def changes_nothing(self, op: Op) -> bool:
        """Whether it writes nothing, and a loop gives back what it was given."""
        if op.primitive is loop:
            (body,), initial = op.blocks, op.operands[2:]
            self.zeros.update(x for x, start in zip(body.params[1:], initial, strict=True) if self.is_zero(start))
            if not (is_counted(op) and all(map(self.changes_nothing, body.ops))):
                return False
            for result, start in zip(op.results[1:], initial, strict=True):
                self.equate(result, start)
            return all(map(self.are_equal, body.params[1:], body.outputs[1:]))
        if op.primitive is if_:
            if not all(self.changes_nothing(inner) for block in op.blocks for inner in block.ops):
                return False
            for result, first, second in zip(op.results, *(block.outputs for block in op.blocks), strict=True):
                if self.are_equal(first, second):
                    self.equate(result, first)
            return True
        if isinstance(op.primitive, ew.Elementwise):
            self.evaluate(op)
        return op.primitive in (read, get) or op.primitive.effect is Effect.NONE or self.adds_zero(op)

    def adds_zero(self, op: Op) -> bool:
        return is_addition(op) and self.is_zero(op.operands[1])

    def evaluate(self, op: Op) -> None:
        zero = list(map(self.is_zero, op.operands))
        is_scaled = op.primitive is ew.multiply and any(
            abs(literal(x) or float("inf")) < float("inf") for x in op.operands
        )
        if (
            ((op.primitive is ew.chain or is_scaled) and any(zero))
            or (op.primitive in _SUMS and all(zero) and has_adjoint(op.result.type))
            or (op.primitive is ew.select and all(zero[1:]))
        ):
            self.zeros.add(op.result)
        elif op.primitive in (ew.add, ew.accumulate) and any(zero):
            self.equate(op.result, op.operands[zero[0]])

    def equate(self, x: Value, other: Value) -> None:
        if self.is_zero(other):
            self.zeros.add(x)
        else:
            self.same[x] = self.same.get(other, other)

    def are_equal(self, a: Value, b: Value) -> bool:
        return (self.is_zero(a) and self.is_zero(b)) or self.same.get(a, a) is self.same.get(b, b)


def _guard(op: Op, adjoint: Value) -> None:
    """The operation becomes a branch around the loop."""
    inner = Op(loop, op.operands, op.attrs, op.blocks, op.location)
    count, outputs = ew.maximum(op.operands[0], ZERO), [inner.add_result(x.type, x.name) for x in op.results]
    op.primitive, op.operands, op.attrs = if_, [ew.not_equal(adjoint, 0)], None
    op.blocks = [Block([], [inner], [count, *outputs[1:]]), Block(outputs=[count, *inner.operands[2:]])]
