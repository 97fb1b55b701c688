"""Gives the square of a magnitude the derivatives of what is under its root.

`abs`, a norm and `std` have a kink at zero, where their slope counts as zero. Their squares have none, but the chain
rule cannot see that: it would find no curvature there. So before differentiation, a product in which a magnitude is a
factor twice keeps its value, and takes its derivatives from a formula without the root.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import NamedTuple

from lantern.compiler.analysis.magnitudes import MOVES, Magnitudes, is_magnitude, reads_memory
from lantern.compiler.ir.builder import named
from lantern.compiler.ir.nodes import (
    FALSE,
    Block,
    Effect,
    Op,
    Primitive,
    Program,
    Value,
    constant,
    replaced,
    substitute,
    walk,
)
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.regions import gradient, tangent
from lantern.compiler.ops.rules import emit_like
from lantern.compiler.optimise.twin_squares import TwinSquares

REACH = 8  # how deep a product is taken apart into factors; it keeps the pass linear


class _Factor(NamedTuple):
    value: Value
    divides: bool = False
    moves: tuple[Op, ...] = ()  # what takes its elements to their places in the product


def smooth_squares(program: Program) -> None:
    ops = list(walk(program.body))
    if any(op.primitive in (gradient, tangent) for op in ops) and any(map(is_magnitude, ops)):
        smoother = _Smoother(Magnitudes(program))
        smoother.visit(program.body)
        smoother.twins.finish(program.body)
        substitute(program.body, smoother.smooth)


class _Smoother:
    """A rule goes ahead of its operation and repeats it, so that every use of the result can then be replaced."""

    def __init__(self, magnitudes: Magnitudes) -> None:
        self.magnitudes, self.twins = magnitudes, TwinSquares(magnitudes)
        self.smooth: dict[Value, Value] = {}
        self.earlier: dict[Value, Value] = {}  # equal values that the builder did not share, since they read memory
        self.rules: dict[Primitive, Callable[[Op], Value | None]]
        self.rules = {ew.multiply: self.product, ew.power: self.power, ew.hypot: self.hypot}

    def visit(self, block: Block) -> None:
        since_a_write: dict[Hashable, Value] = {}
        for op in block.ops:
            for inner in op.blocks:
                self.visit(inner)
            if self.magnitudes.aliases.writes(op):
                since_a_write.clear()
            elif op.primitive.effect in (Effect.NONE, Effect.READS):
                self.earlier[op.result] = since_a_write.setdefault(self.key(op, op.operands), op.result)
            if (rule := self.rules.get(op.primitive)) and any(x in self.magnitudes for x in op.operands):
                with self.twins.emitting(self.twins.preceding[op], op):
                    if (smooth := rule(op)) is not None:
                        self.smooth[op.result] = named(smooth, op.result.name)

    def product(self, op: Op) -> Value | None:
        """Away from zero the new formula is not needed, and its other order could overflow."""
        if not all(x in self.magnitudes for x in op.operands):
            return None
        single: list[_Factor] = []
        squares: list[_Factor] = []
        unpaired: dict[Hashable, _Factor] = {}
        for factor in (each for x in op.operands for each in self.factors(x, REACH)):
            if (key := self.identity(factor)) in unpaired:
                single.remove(unpaired.pop(key))
                squares.append(factor._replace(value=self.twins.square(factor.value)))
            else:
                single.append(factor)
                if factor.value in self.magnitudes:
                    unpaired[key] = factor
        if not squares:
            return None
        plain = ew.multiply(*op.operands)
        return ew.straight_through(plain, ew.select(ew.equal(plain, 0), _multiplied(squares + single), plain))

    def power(self, op: Op) -> Value | None:
        """The exponent may be known only at run time."""
        base, exponent = op.operands
        half = ew.multiply(exponent, 0.5)
        is_even = ew.bitwise_and(ew.equal(ew.floor(half), half), ew.greater(half, 0))
        if is_even is FALSE or base not in self.magnitudes:
            return None
        is_kink = ew.bitwise_and(is_even, ew.equal(base, 0))
        return ew.power(ew.select(is_kink, self.twins.square(base), base), ew.select(is_kink, half, exponent))

    def hypot(self, op: Op) -> Value:
        """It squares its sides, so a side's kink is none of its own unless both are zero."""
        carrier = plain = ew.hypot(*op.operands)
        for side, other in op.operands, op.operands[::-1]:
            if side in self.magnitudes:
                ratio = ew.divide(ew.divide(self.twins.square(side), other), other)
                formula = ew.multiply(ew.absolute(other), ew.sqrt(ew.add(ratio, 1)))
                carrier = ew.select(ew.bitwise_and(ew.equal(side, 0), ew.greater(plain, 0)), formula, carrier)
        return ew.straight_through(plain, carrier)

    def identity(self, factor: _Factor) -> Hashable:
        moves = (self.key(op, op.operands[1:]) for op in factor.moves)
        return (factor.value, factor.divides, *moves) if factor.value.rank else (factor.value, factor.divides)

    def key(self, op: Op, operands: list[Value]) -> Hashable:
        return op.primitive, op.attrs, *replaced(operands, self.earlier)

    def factors(self, x: Value, reach: int) -> list[_Factor]:
        """Their product is the value."""
        x = self.earlier.get(x, x)
        op = x.op
        if op is None or not reach or x not in self.magnitudes:
            return [_Factor(x)]
        if op.primitive is ew.negative:
            return [*self.factors(op.operands[0], reach - 1), _Factor(constant(-1, x.dtype))]
        if op.primitive in (ew.multiply, ew.divide):
            first, second = (self.factors(operand, reach - 1) for operand in op.operands)
            return first + [each._replace(divides=each.divides != (op.primitive is ew.divide)) for each in second]
        if op.primitive in MOVES and not reads_memory(op):
            return [each._replace(moves=(*each.moves, op)) for each in self.factors(op.operands[0], reach - 1)]
        return [_Factor(x)]


def _multiplied(factors: list[_Factor]) -> Value:
    def include(so_far: Value, factor: _Factor) -> Value:
        x = factor.value
        for op in factor.moves:
            if x.rank == op.operands[0].rank:  # a scalar stands for every element, wherever they move
                x = emit_like(op, x, *op.operands[1:])
        return (ew.divide if factor.divides else ew.multiply)(so_far, x)

    return functools.reduce(include, factors, constant(1, factors[0].value.dtype))
