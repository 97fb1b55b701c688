"""The operators on integers, floats and decimals."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from lantern.queries import intrinsics, kinds
from lantern.queries.digits import MOST_DIGITS, Digits
from lantern.queries.kinds import Type
from lantern.queries.lowering import Call, function
from lantern.queries.problems import NotNative
from lantern.queries.terms import FALSE, TRUE, Term, apply, as_float, equal, where
from lantern.queries.values import Value

MODE = ("evalContext.evalMode",)
_OPERATORS = {
    "Add": (np.add, intrinsics.sum_overflows),
    "Subtract": (np.subtract, intrinsics.difference_overflows),
    "Multiply": (np.multiply, intrinsics.product_overflows),
}


def float_result(call: Call, data: Term, invalid: Term = FALSE) -> Value:
    """A `float` is held as a double, and rounded after each operation."""
    return call.result(as_float(apply(np.float32, data)) if call.type == pa.float32() else data, invalid)


def integer_result(call: Call, data: Term, overflows: Term = FALSE) -> Value:
    """`data` is exact, unless it `overflows` 64 bits and has wrapped around."""
    fitted = wrapped(data, call.type)
    if call.mode == "LEGACY":
        return Value(call.type, fitted)
    return call.result(data, overflows | (FALSE if fitted is data else ~equal(fitted, data)))


def wrapped(data: Term, type: Type) -> Term:
    spare = 64 - type.bit_width
    return data << spare >> spare if spare else data


def decimal_result(call: Call, digits: Digits, invalid: Term = FALSE, may_exceed: bool = True) -> Value:
    invalid |= digits.exceed(call.type.precision) if may_exceed else FALSE
    if call.is_wide:
        return call.result(digits.low, invalid | digits.overflows, high=digits.high)
    return call.result(digits.low, invalid, trouble=digits.overflows)


def _exact_result(call: Call, digits: Digits, invalid: Term = FALSE) -> Value:
    """Spark gives an operator's result room for every value, up to the most digits."""
    return decimal_result(call, digits, invalid, call.type.precision == MOST_DIGITS)


def _aligned(a: Value, b: Value) -> tuple[Digits, Digits, int, Term]:
    """At one scale. If that overflows, the result may still fit."""
    scale = max(a.type.scale, b.type.scale)
    x, y = (Digits.of(each).moved(scale - each.type.scale) for each in (a, b))
    return x._replace(overflows=FALSE), y._replace(overflows=FALSE), scale, x.overflows | y.overflows


def _with_trouble(x: Value, trouble: Term) -> Value:
    return x.computed(trouble=x.trouble | trouble)


def _require_number(type: Type) -> None:
    if not (kinds.is_integer(type) or type == kinds.DURATION):
        raise NotNative(f"arithmetic on the type {type} is not supported")


@function(*_OPERATORS, options=MODE)
def _operate(call: Call, a: Value, b: Value) -> Value:
    kind = call.expression.kind
    operator, overflows = _OPERATORS[kind]
    if kinds.is_float(call.type):
        return float_result(call, apply(operator, a.data, b.data))
    if kinds.is_decimal(call.type) and kind == "Multiply":
        x = Digits.of(a)
        return _exact_result(
            call, x.scaled(Digits.of(b), x.power_of_ten(a.type.scale + b.type.scale - call.type.scale))
        )
    if kinds.is_decimal(call.type):
        x, y, scale, trouble = _aligned(a, b)
        total = x.plus(y) if kind == "Add" else x.minus(y)
        result = _exact_result(call, total._replace(overflows=FALSE).moved(call.type.scale - scale))
        return _with_trouble(result, trouble | total.overflows)
    _require_number(call.type)
    data = apply(operator, a.data, b.data)
    if call.type == kinds.DURATION:  # in every mode
        return Value(call.type, data, trouble=apply(overflows, a.data, b.data))
    return integer_result(call, data, apply(overflows, a.data, b.data) if call.type == kinds.LONG else FALSE)


@function("Divide", options=MODE)
def _divide(call: Call, a: Value, b: Value) -> Value:
    if kinds.is_float(call.type):
        return float_result(call, a.data / b.data, equal(b.data, 0))
    x, y = Digits.of(a), Digits.of(b)
    if (places := call.type.scale - a.type.scale + b.type.scale) < 0:
        raise NotNative("a quotient of decimals has fewer places than its dividend")
    extra = max(0, places - MOST_DIGITS)
    first = x.moved(extra)
    quotient = first._replace(overflows=FALSE).scaled(x.power_of_ten(places - extra), y)
    return _with_trouble(decimal_result(call, quotient, y.is_zero), first.overflows)


@function("IntegralDivide", options=MODE)
def _divide_wholly(call: Call, a: Value, b: Value) -> Value:
    if kinds.is_decimal(a.type):
        x, y, _, trouble = _aligned(a, b)
        quotient = x.scaled(None, y, rounds=False)
        return call.result(
            quotient.low, y.is_zero, trouble=~y.is_zero & (trouble | quotient.overflows | ~quotient.fits_a_word)
        )
    _require_number(a.type)
    if a.type == kinds.DURATION:
        raise NotNative("intervals are divided")
    overflows = equal(a.data, -(2**63)) & equal(b.data, -1)
    truncated = (a.data - apply(np.fmod, a.data, b.data)) // b.data
    return call.result(truncated, equal(b.data, 0) | (FALSE if call.mode == "LEGACY" else overflows))


@function("Remainder", "Pmod", options=MODE)
def _remainder(call: Call, a: Value, b: Value) -> Value:
    """It has the sign of the dividend. `pmod` adds the divisor to a negative one, and takes the remainder again."""
    is_lifted = call.expression.kind == "Pmod"
    if kinds.is_decimal(call.type):
        x, y, scale, trouble = _aligned(a, b)

        def rest_of(digits: Digits) -> Digits:
            return digits.minus(digits.scaled(None, y, rounds=False).scaled(y, None))

        rest = rest_of(x)
        rest = rest.unless(rest.is_negative, rest_of(rest.plus(y))) if is_lifted else rest
        result = decimal_result(call, rest._replace(overflows=FALSE).moved(call.type.scale - scale), y.is_zero)
        return _with_trouble(result, ~y.is_zero & (trouble | rest.overflows))
    data = apply(np.fmod, a.data, b.data)
    if is_lifted:
        lifted = data + b.data
        lifted = (
            float_result(call, lifted).data
            if kinds.is_float(call.type)
            else wrapped(lifted, max(call.type, kinds.INT, key=lambda x: x.bit_width))
        )
        data = where(data < 0, apply(np.fmod, lifted, b.data), data)
    return call.result(data, equal(b.data, 0))


@function("UnaryMinus", "Abs", options=("failOnError",))
def _negate(call: Call, x: Value) -> Value:
    is_size = call.expression.kind == "Abs"
    if kinds.is_decimal(call.type):
        digits = Digits.of(x)
        result = decimal_result(call, digits.size() if is_size else digits.negated(), may_exceed=False)
        # Spark negates in Scala's context, which rounds to 34 digits.
        return _with_trouble(result, digits.exceed(34) & (digits.is_negative if is_size else TRUE))
    data = abs(x.data) if is_size else -x.data
    if kinds.is_float(call.type):
        return Value(call.type, data)
    _require_number(call.type)
    overflows = equal(x.data, -(2**63))
    return (
        Value(call.type, data, trouble=overflows)
        if call.type == kinds.DURATION
        else integer_result(call, data, overflows)
    )


@function("UnscaledValue")
def _unscaled(call: Call, x: Value) -> Value:
    return Value(call.type, x.data)


@function("MakeDecimal", options=("nullOnOverflow",))
def _from_unscaled(call: Call, x: Value) -> Value:
    digits = Digits.of_word(x.data, call.is_wide)
    exceeds, gives_null = digits.exceed(call.type.precision), TRUE if call.option("nullOnOverflow") == "true" else FALSE
    return Value(call.type, digits.low, exceeds & gives_null, exceeds & ~gives_null, digits.high)
