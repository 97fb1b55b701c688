"""`round`, `bround`, `floor` and `ceil`."""

from __future__ import annotations

import numpy as np

from lantern.queries import intrinsics, kinds
from lantern.queries.digits import Digits
from lantern.queries.functions.arithmetic import decimal_result, float_result, integer_result
from lantern.queries.functions.dates import literal_argument
from lantern.queries.functions.shortest import EXACT_PLACES, FEW_DIGITS, Text, few_digits, times_ten_to
from lantern.queries.lowering import Call, function
from lantern.queries.problems import NotNative
from lantern.queries.terms import FALSE, Term, apply, as_float, as_integer, equal, where
from lantern.queries.values import Value, is_nan

_MOST_ZEROS = 18  # in a word
_ALL_DIGITS = 1e17  # no double's text has more


def saturated(x: Term) -> Term:
    """As Java makes a `long` of a `double`."""
    fits = abs(x) < 2.0**63
    return where(fits, as_integer(where(fits, x, 0.0)), where(is_nan(x), 0, where(x < 0, -(2**63), 2**63 - 1)))


def _in_mode(call: Call, mode: str) -> Call:
    x = call.expression
    return call._replace(expression=type(x)(x.kind, x.type, x.arguments, (("evalMode", mode),)))


@function("Floor", "Ceil", options=("failOnError?",))
def _to_whole(call: Call, x: Value) -> Value:
    if kinds.is_decimal(x.type):
        return _rounded_decimal(call, x, 0)
    if not kinds.is_float(x.type):
        return Value(call.type, x.data)
    whole = apply(np.floor if call.expression.kind == "Floor" else np.ceil, x.data)
    return Value(call.type, saturated(whole), trouble=(abs(whole) >= 2.0**63) & (call.mode == "ANSI"))


@function("floor", "ceil")
def _to_places(call: Call, x: Value, places: Value) -> Value:
    return _rounded_decimal(call, x, literal_argument(call, 1))


@function("Round", "BRound", options=("ansiEnabled",))
def _round(call: Call, x: Value, given: Value) -> Value:
    places, to_even = literal_argument(call, 1), call.expression.kind == "BRound"
    if kinds.is_decimal(x.type):
        return _rounded_decimal(call, x, places)
    if kinds.is_float(x.type):
        return _rounded_float(call, x, places, to_even)
    if places >= 0:
        return x
    if -places > _MOST_ZEROS:
        raise NotNative(f"an integer is rounded to {places} places")
    unit = 10**-places
    rest = apply(np.fmod, x.data, unit)
    lift = (x.data - rest) // unit & 1 if to_even else 1
    step = where(abs(rest) * 2 + lift > unit, where(rest < 0, -unit, unit), 0)
    mode = "ANSI" if call.option("ansiEnabled") == "true" else "LEGACY"
    overflows = apply(intrinsics.sum_overflows, x.data - rest, step)
    return integer_result(_in_mode(call, mode), x.data - rest + step, overflows)


def _rounded_decimal(call: Call, x: Value, places: int) -> Value:
    """An overflow is an error in every mode."""
    digits, lost, kind = Digits.of(x), max(x.type.scale - places, 0), call.expression.kind.lower()
    if lost and kind != "round":
        cut, one = digits.moved(-lost, rounds=False), digits.constant(1)
        rest = digits.minus(cut.moved(lost))
        if kind == "bround":
            is_tie = rest.size().minus(digits.constant(5 * 10 ** (lost - 1))).is_zero
            found = digits.moved(-lost).unless(is_tie & equal(cut.low & 1, 0), cut)
        elif kind == "floor":
            found = cut.unless(rest.is_negative, cut.minus(one))
        else:
            found = cut.unless(~rest.is_negative & ~rest.is_zero, cut.plus(one))
        digits = found._replace(overflows=found.overflows | rest.overflows)
    else:
        digits = digits.moved(-lost)
    return decimal_result(_in_mode(call, "ANSI"), digits.moved(call.type.scale - x.type.scale + lost))


def _rounded_float(call: Call, x: Value, places: int, to_even: bool) -> Value:
    if abs(places) > EXACT_PLACES:
        raise NotNative(f"a float is rounded to {places} places")
    size = abs(x.data)
    scaled = times_ten_to(size, places)
    is_short = scaled < FEW_DIGITS
    is_long = ~is_short & (scaled < _ALL_DIGITS) & (size < 2.0**53 if places >= 0 else ~FALSE)
    text = Text.of(size, is_long)
    long, is_cut = text.rounded(places, to_even)
    digits = where(is_short, few_digits(size, places, to_even), as_float(long))
    found = where(is_short | is_cut, times_ten_to(digits, -places), size)
    result = float_result(call, where((x.data < 0) & (found > 0), -found, found))
    return result.computed(trouble=is_long & ~text.is_known)
