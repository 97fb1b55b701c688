"""The functions of real numbers, and those on the bits of integers."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from lantern.queries import kinds
from lantern.queries.functions.arithmetic import wrapped
from lantern.queries.functions.rounding import saturated
from lantern.queries.lowering import Call, function
from lantern.queries.terms import Term, apply, as_float, as_integer, equal, host, load, where
from lantern.queries.values import Value, is_nan

_PLAIN = {
    "Sqrt": np.sqrt,
    "Cbrt": np.cbrt,
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Sin": np.sin,
    "Cos": np.cos,
    "Tan": np.tan,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Atan": np.arctan,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Tanh": np.tanh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
    "Rint": np.rint,
    "Hypot": np.hypot,
}
_RECIPROCALS = {"Cot": np.tan, "Sec": np.cos, "Csc": np.sin}
_FACTORS = {"ToDegrees": 180 / math.pi, "ToRadians": math.pi / 180}
_LOGARITHMS: dict[str, Callable[[Term], Term]] = {
    "Log": lambda x: apply(np.log, x),
    "Log2": lambda x: apply(np.log, x) / math.log(2),
    "Log10": lambda x: apply(np.log10, x),
    "Log1p": lambda x: apply(np.log1p, x),
}
_BITWISE = {"BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or, "BitwiseXor": np.bitwise_xor}
_MOST_FACTORIAL = 20


@function(*_PLAIN)
def _plain(call: Call, *operands: Value) -> Value:
    return Value(call.type, apply(_PLAIN[call.expression.kind], *(x.data for x in operands)))


@function(*_RECIPROCALS)
def _reciprocal(call: Call, x: Value) -> Value:
    return Value(call.type, apply(np.divide, 1.0, apply(_RECIPROCALS[call.expression.kind], x.data)))


@function(*_FACTORS)
def _angle(call: Call, x: Value) -> Value:
    return Value(call.type, x.data * _FACTORS[call.expression.kind])


@function(*_LOGARITHMS)
def _logarithm(call: Call, x: Value) -> Value:
    """A harmless operand under the null keeps NaN out of derivatives."""
    kind = call.expression.kind
    is_outside = x.data <= (-1.0 if kind == "Log1p" else 0.0)
    return Value(call.type, _LOGARITHMS[kind](where(is_outside, 1.0, x.data)), is_outside)


@function("Logarithm")
def _logarithm_to_base(call: Call, base: Value, x: Value) -> Value:
    is_outside = (base.data <= 0.0) | (x.data <= 0.0)
    over, under = (apply(np.log, where(is_outside, 2.0, each.data)) for each in (x, base))
    return Value(call.type, over / under, is_outside)


@function("Pow")
def _power(call: Call, x: Value, exponent: Value) -> Value:
    """Java's is NaN for 1 or -1 to a power that is not finite, where C's is 1."""
    is_undefined = equal(abs(x.data), 1.0) & ~apply(np.isfinite, exponent.data)
    # NumPy takes a square root for the power 0.5, which differs for these two.
    is_root_of_edge = equal(exponent.data, 0.5) & (equal(x.data, 0.0) | equal(x.data, -math.inf))
    power = apply(np.power, where(is_root_of_edge, abs(x.data), x.data), exponent.data)
    return Value(call.type, where(is_undefined, math.nan, power))


@function("Atan2")
def _angle_of(call: Call, y: Value, x: Value) -> Value:
    """Spark takes -0.0 for 0.0."""
    return Value(call.type, apply(np.arctan2, y.data + 0.0, x.data + 0.0))


@function("Signum")
def _sign(call: Call, x: Value) -> Value:
    data = as_float(x.data)
    return Value(call.type, where(data > 0.0, 1.0, where(data < 0.0, -1.0, data)))


@function("UnaryPositive")
def _same(call: Call, x: Value) -> Value:
    return x


@function("Factorial")
def _factorial(call: Call, x: Value) -> Value:
    is_outside = (x.data < 0) | (x.data > _MOST_FACTORIAL)
    return Value(call.type, load(host(_factorials), where(is_outside, 0, x.data)), is_outside)


def _factorials() -> np.ndarray:
    return np.array([math.factorial(n) for n in range(_MOST_FACTORIAL + 1)])


@function("WidthBucket")
def _bucket(call: Call, *operands: Value) -> Value:
    x, start, end = (as_float(each.data) for each in operands[:3])
    count, rises = operands[3].data, start < end
    is_valid = (count > 0) & (count < 2**63 - 1) & ~is_nan(x) & ~equal(start, end)
    is_valid &= apply(np.isfinite, start) & apply(np.isfinite, end)
    inner = saturated(as_float(count) * abs(x - start) / abs(end - start)) + 1
    is_before, is_after = where(rises, x < start, x > start), where(rises, x >= end, x <= end)
    return Value(call.type, where(is_before, 0, where(is_after, count + 1, inner)), ~is_valid)


@function(*_BITWISE)
def _bitwise(call: Call, a: Value, b: Value) -> Value:
    return Value(call.type, apply(_BITWISE[call.expression.kind], a.data, b.data))


@function("BitwiseNot")
def _inverted(call: Call, x: Value) -> Value:
    return Value(call.type, ~x.data)


@function("ShiftLeft", "ShiftRight", "ShiftRightUnsigned")
def _shift(call: Call, x: Value, by: Value) -> Value:
    """As in Java, the distance is taken modulo the width."""
    kind, width = call.expression.kind, call.type.bit_width
    distance = by.data & width - 1
    if kind == "ShiftLeft":
        return Value(call.type, wrapped(x.data << distance, call.type))
    shifted = x.data >> distance
    if kind == "ShiftRightUnsigned":
        shifted = wrapped(shifted & ~apply(np.left_shift, -2, width - 1 - distance), call.type)
    return Value(call.type, shifted)


@function("BitwiseGet")
def _bit(call: Call, x: Value, position: Value) -> Value:
    is_outside = (position.data < 0) | (position.data >= x.type.bit_width)
    return Value(call.type, x.data >> (position.data & 63) & 1, trouble=is_outside)


@function("BitwiseCount")
def _count_bits(call: Call, x: Value) -> Value:
    if x.type == kinds.BOOLEAN:
        return Value(call.type, as_integer(x.data))
    bits = x.data - (x.data >> 1 & 0x5555555555555555)
    bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333)
    return Value(call.type, ((bits + (bits >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56)
