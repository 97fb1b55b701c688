"""Writes out a float's power with a small whole exponent as products, which are quick and run in vector lanes.

Each product's rounding error is carried along and added at the end, so the result is as close as the C library's.
"""

from __future__ import annotations

from lantern.compiler.ir.builder import Builder, append, located, named
from lantern.compiler.ir.nodes import Program, Value, blocks_of, constant, literal, substitute
from lantern.compiler.ops import elementwise as ew

LARGEST_EXPONENT = 32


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
    # The test fails for zeros, whose sign a sum would lose, and beside infinities, where the error means nothing.
    return ew.select(ew.less(ew.absolute(error), ew.absolute(rounded)), ew.add(rounded, error), rounded)


def _product(a: Value, a_error: Value | None, b: Value, b_error: Value | None) -> tuple[Value, Value]:
    rounded = ew.multiply(a, b)
    error = ew.fma(a, b, ew.negative(rounded))
    for factor, other_error in (a, b_error), (b, a_error):
        error = ew.fma(factor, other_error, error) if other_error else error
    return rounded, error
