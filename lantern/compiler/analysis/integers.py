"""What can be proved about integers, from constants, sizes and the limits of loops.

Every fact holds wherever the value is in scope. Integer arithmetic wraps, so a sum counts as a sum only once its
bounds show that it cannot.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from lantern.compiler.ir.nodes import Op, Program, Value, literal, walk
from lantern.compiler.ir.types import INT, Tensor
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import loop
from lantern.compiler.ops.regions import parallel
from lantern.compiler.ops.sizes import dim

LEAST, MOST = -(2**63), 2**63 - 1
LONGEST_AXIS = 2**62
_DEEPEST_PROOF = 4
_MOST_TERMS = 8


@dataclass(frozen=True, slots=True)
class Linear:
    """A sum of multiples of values, and a constant, in exact arithmetic."""

    terms: frozenset[tuple[Value, int]] = frozenset()
    offset: int = 0

    def __add__(self, other: Linear | int) -> Linear:
        if isinstance(other, int):
            return Linear(self.terms, self.offset + other)
        if not (self.terms and other.terms):
            return Linear(self.terms or other.terms, self.offset + other.offset)
        factors = dict(self.terms)
        for value, factor in other.terms:
            factors[value] = factors.get(value, 0) + factor
        return Linear(frozenset(term for term in factors.items() if term[1]), self.offset + other.offset)

    def __mul__(self, scale: int) -> Linear:
        terms = frozenset((value, factor * scale) for value, factor in self.terms if scale)
        return Linear(terms, self.offset * scale)

    def __sub__(self, other: Linear) -> Linear:
        return self + other * -1

    def factor(self, value: Value) -> int:
        return dict(self.terms).get(value, 0)

    def without(self, value: Value) -> Linear:
        return Linear(frozenset(term for term in self.terms if term[0] is not value), self.offset)


@dataclass(slots=True)
class _Unknown:
    """A value that is not a sum of others. Its symbolic bounds mention only unknowns of lower rank."""

    rank: int
    least: int
    most: int
    below: list[Linear]
    above: list[Linear]


class Integers:
    def __init__(self, program: Program) -> None:
        self._loops = {op.blocks[0].params[0]: op for op in walk(program.body) if op.primitive in (loop, parallel)}
        self._forms: dict[Value, Linear] = {}
        self._unknowns: dict[Value, _Unknown] = {}
        self._ranks = itertools.count()

    def add_loop(self, op: Op) -> None:
        self._loops[op.blocks[0].params[0]] = op

    def forget(self, values: list[Value]) -> None:
        """For values whose operands have changed."""
        for value in values:
            self._forms.pop(value, None)

    def form(self, value: Value) -> Linear:
        if (number := literal(value)) is not None:
            return Linear(offset=number)
        if value not in self._forms:
            exact = self._exact(value.op.primitive, value.op.operands) if value.op else None
            if exact is None or not self._fits(exact):
                self._unknowns[value] = self._describe(value)
                exact = Linear(frozenset([(value, 1)]))
            self._forms[value] = exact
        return self._forms[value]

    def least(self, form: Linear, depth: int = _DEEPEST_PROOF) -> int:
        """A lower bound."""
        if not form.terms:
            return form.offset
        value, factor = max(form.terms, key=lambda term: self._unknowns[term[0]].rank)
        unknown, rest = self._unknowns[value], form.without(value)
        bound = self.least(rest, depth) + factor * (unknown.least if factor > 0 else unknown.most)
        for other in (unknown.below if factor > 0 else unknown.above) if depth and rest.terms else ():
            bound = max(bound, self.least(rest + other * factor, depth - 1))
        return bound

    def most(self, form: Linear) -> int:
        return -self.least(form * -1)

    def decide(self, primitive: object, operands: list[Value]) -> bool | None:
        """The outcome of a comparison or a test for overflow, if it is certain."""
        if primitive in _OVERFLOW_TESTS:
            exact = self._exact(_OVERFLOW_TESTS[primitive], operands)
            is_product = primitive is ew.multiply_overflows and exact is None and self._range_of_product(operands)
            return False if is_product or (exact is not None and self._fits(exact)) else None
        if primitive not in _COMPARISONS or any(x.type != Tensor(INT) for x in operands):
            return None
        difference = self.form(operands[0]) - self.form(operands[1])
        low, high = self.least(difference), self.most(difference)
        signs = [low < 0, low <= 0 <= high, high > 0]
        outcomes = {outcome for outcome, possible in zip(_COMPARISONS[primitive], signs, strict=True) if possible}
        return outcomes.pop() if len(outcomes) == 1 else None

    def _fits(self, form: Linear) -> bool:
        return len(form.terms) <= _MOST_TERMS and self.least(form) >= LEAST and self.most(form) <= MOST

    def _range_of_product(self, factors: list[Value]) -> tuple[int, int] | None:
        """None if it may wrap."""
        first, second = ((self.least(form), self.most(form)) for form in map(self.form, factors))
        corners = [a * b for a in first for b in second]
        return (min(corners), max(corners)) if min(corners) >= LEAST and max(corners) <= MOST else None

    def _exact(self, primitive: object, operands: list[Value]) -> Linear | None:
        if primitive not in (ew.add, ew.subtract, ew.negative, ew.multiply):
            return None
        if any(x.type != Tensor(INT) for x in operands):
            return None
        a, b = self.form(operands[0]), self.form(operands[-1])
        if primitive is ew.multiply:
            return a * b.offset if not b.terms else b * a.offset if not a.terms else None
        return a * -1 if primitive is ew.negative else a + b if primitive is ew.add else a - b

    def _describe(self, value: Value) -> _Unknown:
        least, most, below, above = LEAST, MOST, [], []
        if value in self._loops:
            least, most = 0, LONGEST_AXIS  # it would take centuries to count further
            above = [self.form(limit) + -1 for limit in _limits(self._loops[value].operands[0])]
        elif value.made_by(dim):
            least, most = 0, LONGEST_AXIS
        elif (op := value.made_by(loop)) and value is op.results[0]:
            least = 0
        elif op := value.made_by(ew.iteration, ew.direction):
            below = above = [self.form(op.operands[0])]
        elif op := value.made_by(ew.maximum):
            below = list(map(self.form, op.operands))
            most = max(map(self.most, below))
        elif op := value.made_by(ew.minimum):
            above = list(map(self.form, op.operands))
            least = min(map(self.least, above))
        elif (op := value.made_by(ew.remainder)) and self.least(divisor := self.form(op.operands[1])) > 0:
            least, above = 0, [divisor + -1]
        elif op := value.made_by(ew.multiply):
            least, most = self._range_of_product(op.operands) or (least, most)
        elif (op := value.made_by(ew.floor_divide)) and (size := literal(op.operands[1]) or 0) > 0:
            dividend = self.form(op.operands[0])
            least, most = max(self.least(dividend), LEAST) // size, min(self.most(dividend), MOST) // size
        elif op := value.made_by(ew.select):
            choices = list(map(self.form, op.operands[1:]))
            least, most = min(map(self.least, choices)), max(map(self.most, choices))
        least, most = max([least, *map(self.least, below)]), min([most, *map(self.most, above)])
        # A loop that never runs would make its index's range empty, and from that anything would follow.
        return _Unknown(next(self._ranks), least, max(least, most), below, above)


def _limits(limit: Value) -> list[Value]:
    """An index is not negative, so one that is below `max(n, 0)` is below `n`."""
    if (op := limit.made_by(ew.maximum)) and literal(op.operands[1]) == 0:
        return [limit, op.operands[0]]
    return [limit]


_OVERFLOW_TESTS: dict[object, object] = {
    ew.add_overflows: ew.add,
    ew.subtract_overflows: ew.subtract,
    ew.multiply_overflows: ew.multiply,
}
# The outcome when the first operand is less than, equal to and greater than the second.
_COMPARISONS: dict[object, tuple[bool, bool, bool]] = {
    ew.less: (True, False, False),
    ew.less_equal: (True, True, False),
    ew.equal: (False, True, False),
    ew.not_equal: (True, False, True),
    ew.greater_equal: (False, True, True),
    ew.greater: (False, False, True),
}
