"""Computes `x ** np.arange(n)` and its like by running products, with twice the precision so that errors do not grow.

The derivatives of such a power are the same powers one place along, so they all read one table.
"""

from __future__ import annotations

import math
from collections import defaultdict
from typing import NamedTuple

from lantern.compiler.ir.builder import Builder, append, located, region
from lantern.compiler.ir.nodes import ONE, ZERO, Op, Program, Value, blocks_of, constant, literal, substitute
from lantern.compiler.ir.types import FLOAT, INT, Tensor, Type
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import if_
from lantern.compiler.ops.element_loops import element_loop, for_each
from lantern.compiler.ops.memory import alloc, read, write
from lantern.compiler.ops.rules import Index, Lowering, Operation
from lantern.compiler.ops.sizes import dim, shape_of
from lantern.compiler.ops.views import Walk, Window, iota, view, window_of

WIDTH = 8  # so many powers come from each step of the running product
SHORTEST_ROW, LONGEST_ROW = 2 * WIDTH, 1 << 22
LARGEST_FIRST = 8
WIDEST_LOGARITHM = 900 * math.log(2)  # beyond this, a product's rounding error may underflow


class Progression(NamedTuple):
    """The exponents `step * (first + i)` along the last axis."""

    step: int  # 1 or -1
    first: int


def tabulate_successive_powers(program: Program) -> None:
    replacements: dict[Value, Value] = {}
    for block in blocks_of(program.body):
        found = {op: exponents for op in block.ops if (exponents := _exponents_of(op))}
        firsts: dict[tuple[Value, int], list[int]] = defaultdict(list)
        for op, exponents in found.items():
            firsts[_table_for(op, exponents)].append(exponents.first)
        ops, block.ops = block.ops, []
        with Builder(block):
            for op in ops:
                if op in found:
                    with located(op.location):
                        replacements[op.result] = _from_table(op, found[op], firsts[_table_for(op, found[op])])
                else:
                    append(op)
    substitute(program.body, replacements)


def _table_for(op: Op, exponents: Progression) -> tuple[Value, int]:
    return op.operands[0], exponents.step


def _from_table(op: Op, exponents: Progression, firsts: list[int]) -> Value:
    """The builder shares the table among the powers that ask for the same one."""
    base, shape = op.operands[0], shape_of(op.operands[1])
    if base.rank and (spread := base.made_by(view)):
        window = window_of(spread)
        base = Window(window.starts, window.sizes[:-1], window.walks).of(spread.operands[0])
    count = ew.add(shape[-1], max(firsts) - min(firsts))
    table = _successive_powers(base, *shape[:-1], count, step=exponents.step, first=min(firsts))
    starts = [ZERO] * (len(shape) - 1) + [constant(exponents.first - min(firsts))]
    return Window(starts, shape, [Walk(axis, axis, ONE) for axis in range(len(shape))]).of(table)


def _exponents_of(op: Op) -> Progression | None:
    if op.primitive is not ew.power or op.result.dtype.kind != "f" or not op.operands[1].rank:
        return None
    (base, exponent), length = op.operands, op.result.shape[-1]
    spread = base.made_by(view)
    if base.rank and not (spread and base.rank > 1 and base.rank - 1 in window_of(spread).repeated_axes()):
        return None
    found = _progression(exponent) if length is None or length >= SHORTEST_ROW else None
    return found if found and abs(found.first) <= LARGEST_FIRST else None


def _progression(x: Value) -> Progression | None:
    if x.made_by(iota):
        return Progression(1, 0)
    if op := x.made_by(view):
        window = window_of(op)
        is_spread = window.walks == [Walk(x.rank - 1, 0, ONE)] and list(window.starts) == [ZERO]
        return _progression(op.operands[0]) if is_spread else None
    if op := x.made_by(ew.cast):
        return _progression(op.operands[0]) if op.operands[0].dtype == INT and x.dtype.kind == "f" else None
    if op := x.made_by(ew.negative):
        return (found := _progression(op.operands[0])) and Progression(-found.step, found.first)
    if op := x.made_by(ew.add, ew.subtract):
        terms, number = op.operands[:: -1 if op.primitive is ew.add and not op.operands[0].rank else 1]
        shift = literal(number)
        if shift in range(-LARGEST_FIRST, LARGEST_FIRST + 1) and (found := _progression(terms)):
            return found._replace(first=found.first + int(shift) * found.step * (1 if op.primitive is ew.add else -1))
    return None


class _Wide(NamedTuple):
    """A float64 and the error of its rounding."""

    high: Value
    low: Value

    def times(self, other: _Wide) -> _Wide:
        high = ew.multiply(self.high, other.high)
        lost = ew.fma(self.high, other.high, ew.negative(high))
        return _Wide(high, ew.fma(self.low, other.high, ew.fma(self.high, other.low, lost)))

    def rounded_product(self, other: _Wide) -> Value:
        return ew.fma(self.high, other.high, ew.fma(self.low, other.high, ew.multiply(self.high, other.low)))


def _first_powers(x: Value, sign: int, count: int) -> list[_Wide]:
    """Of `x ** sign`, from the zeroth on."""
    zero, inverse = constant(0, FLOAT), ew.divide(1, x)
    ratio = _Wide(x, zero) if sign > 0 else _Wide(inverse, ew.multiply(inverse, ew.fma(ew.negative(inverse), x, 1)))
    powers = [_Wide(constant(1, FLOAT), zero), ratio]
    for n in range(2, count):
        powers.append(powers[n // 2].times(powers[n - n // 2]))
    return powers[:count]


class _SuccessivePowers(Operation[Progression]):
    """`successive_powers(base, *shape)`, where the base is a scalar or lacks only the last axis."""

    name = "successive_powers"

    def infer(self, attrs: Progression, base: Value, *shape: Value) -> Type:
        return Tensor(base.dtype, tuple(map(literal, shape)))

    def size(self, op: Op, axis: int) -> Value:
        return op.operands[1 + axis]

    def lower(self, op: Op, lowering: Lowering) -> None:
        bases, (*rows, count), exponents = lowering.elements(op.operands[0]), op.operands[1:], self.attrs(op)
        table = alloc(*rows, count, dtype=bases.dtype, zeroed=False)
        is_worthwhile = ew.bitwise_and(ew.greater_equal(count, SHORTEST_ROW), ew.less_equal(count, LONGEST_ROW))
        limit = ew.divide(WIDEST_LOGARITHM, ew.cast(ew.add(count, LARGEST_FIRST + WIDTH), dtype=FLOAT))
        least, most = ew.exp(ew.negative(limit)), ew.exp(limit)

        def fill(row: Index) -> None:
            x = bases.at(row)
            size = ew.absolute(ew.cast(x, dtype=FLOAT))
            stays_in_range = ew.bitwise_and(ew.greater(size, least), ew.less(size, most))
            with region() as quick:
                _multiply_out(table, row, ew.cast(x, dtype=FLOAT), exponents)
            with region() as general:
                _raise_each(table, row, x, exponents)
            if_(ew.bitwise_and(is_worthwhile, stays_in_range), quick.block, general.block)

        for_each(rows, fill, independent=False)
        lowering.define_stored(op.result, table)


def _raise_each(table: Value, row: Index, x: Value, exponents: Progression) -> None:
    def visit(i: Value) -> None:
        exponent = ew.multiply(ew.add(i, exponents.first), exponents.step)
        write(table, ew.power(x, ew.cast(exponent, dtype=x.dtype)), *row, i)

    element_loop(dim(table, axis=len(row)), visit, in_lanes=True)


def _multiply_out(table: Value, row: Index, x: Value, exponents: Progression) -> None:
    *factors, leap = _first_powers(x, exponents.step, WIDTH + 1)
    start = _first_powers(x, exponents.step * (1 if exponents.first >= 0 else -1), abs(exponents.first) + 1)[-1]
    highs, lows = (alloc(constant(WIDTH), dtype=FLOAT, zeroed=False) for _ in range(2))
    for n, factor in enumerate(factors):
        write(highs, factor.high, constant(n))
        write(lows, factor.low, constant(n))

    def put(block: Value, running: _Wide, length: Value) -> None:
        def visit(i: Value) -> None:
            power = running.rounded_product(_Wide(read(highs, i), read(lows, i)))
            write(table, ew.cast(power, dtype=table.dtype), *row, ew.add(ew.multiply(block, WIDTH), i))

        element_loop(length, visit, in_lanes=True)

    def advance(block: Value, *running: Value) -> _Wide:
        put(block, _Wide(*running), constant(WIDTH))
        return _Wide(*running).times(leap)

    count = dim(table, axis=len(row))
    blocks = ew.floor_divide(count, WIDTH)
    put(blocks, _Wide(*element_loop(blocks, advance, start)), ew.remainder(count, WIDTH))


_successive_powers = _SuccessivePowers()
