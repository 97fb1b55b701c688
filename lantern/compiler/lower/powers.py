"""Writes out a float's power as products, if its exponent is a small whole number or the index of a loop.

Each product's rounding error is carried along and added at the end, so the result is as close as the C library's.
"""

from __future__ import annotations

from lantern.compiler.analysis.integers import Integers
from lantern.compiler.ir.builder import Builder, append, located, named, region
from lantern.compiler.ir.nodes import (
    Block,
    Program,
    Value,
    blocks_of,
    constant,
    defined_in,
    literal,
    splice,
    substitute,
    walk,
)
from lantern.compiler.ir.types import FLOAT, INT
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import if_, is_element_loop, loop

LARGEST_EXPONENT = 32
SMALLEST_PRECISE = 2.0**-900  # below it, rounding errors underflow, and a running product may never reach zero


def expand_powers(program: Program) -> None:
    expanded: dict[Value, Value] = {}
    for block in blocks_of(program.body):
        ops, block.ops = block.ops, []
        with Builder(block):
            for op in ops:
                is_power = op.primitive is ew.power and op.result.dtype.kind == "f"
                if is_power and (exponent := literal(op.operands[1])) in range(-LARGEST_EXPONENT, LARGEST_EXPONENT + 1):
                    with located(op.location):
                        expanded[op.result] = named(_power(op.operands[0], int(exponent)), op.result.name)
                else:
                    append(op)
    substitute(program.body, expanded)


def carry_successive_powers(program: Program) -> None:
    """In a loop over `t`, `x ** t` is a running product."""
    loops = [op for op in walk(program.body) if op.primitive is loop and not is_element_loop(op)]
    powers = [(op, inner) for op in loops for inner in op.blocks[0].ops if inner.primitive is ew.power]
    if not powers:
        return
    integers, replacements = Integers(program), dict[Value, Value]()
    for op, power in powers:
        (body,), (base, exponent) = op.blocks, power.operands
        whole = exponent.made_by(ew.cast)
        if whole is None or whole.operands[0].dtype != INT or base.dtype != FLOAT:
            continue
        first = integers.form(whole.operands[0]) - integers.form(body.params[0])
        if first.terms or first.offset not in (0, 1) or base in defined_in(body):
            continue
        rounded, error = Value(base.type, power.result.name), Value(base.type, "error")
        with Builder(Block()) as step, located(power.location):
            is_precise = ew.greater(ew.absolute(rounded), SMALLEST_PRECISE)
            with region() as running:
                running.block.outputs = [_corrected(rounded, error), *_product(rounded, error, base, None)]
            with region() as afresh:
                afresh.block.outputs = [ew.power(base, exponent), *[constant(0, FLOAT)] * 2]
            found = if_(ew.likely(is_precise), running.block, afresh.block, [base.type] * 3)
            replacements[power.result] = found[0]
            body.outputs += found[1:]
        splice(body, power, step.block.ops)
        body.params += rounded, error
        op.operands += base if first.offset else constant(1, FLOAT), constant(0, FLOAT)
        op.add_result(rounded.type)
        op.add_result(error.type)
    substitute(program.body, replacements)


def _power(x: Value, exponent: int) -> Value:
    if exponent in (0, -1):
        return ew.divide(1, x) if exponent else constant(1, x.dtype)
    base, base_error = x, None
    if exponent < 0:  # the inverse comes first, so that nothing on the way overflows unless the result does
        base = ew.divide(1, x)
        base_error = ew.multiply(base, ew.fma(ew.negative(base), x, 1))
    rounded, error = base, base_error
    for bit in bin(abs(exponent))[3:]:
        rounded, error = _product(rounded, error, rounded, error)
        if bit == "1":
            rounded, error = _product(rounded, error, base, base_error)
    return _corrected(rounded, error)


def _corrected(rounded: Value, error: Value | None) -> Value:
    """The test fails for zeros, whose sign a sum would lose, and beside infinities, where the error means nothing."""
    return ew.select(ew.less(ew.absolute(error), ew.absolute(rounded)), ew.add(rounded, error), rounded)


def _product(a: Value, a_error: Value | None, b: Value, b_error: Value | None) -> tuple[Value, Value]:
    rounded = ew.multiply(a, b)
    error = ew.fma(a, b, ew.negative(rounded))
    for factor, other_error in (a, b_error), (b, a_error):
        error = ew.fma(factor, other_error, error) if other_error else error
    return rounded, error
