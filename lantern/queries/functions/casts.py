"""`CAST`, which other modules extend with their own types, and the casts among exact numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from lantern.queries import kinds
from lantern.queries.digits import Digits
from lantern.queries.expressions import Expression
from lantern.queries.functions.arithmetic import decimal_result, float_result, integer_result, wrapped
from lantern.queries.kinds import Type, is_decimal, is_float, is_integer
from lantern.queries.lowering import Call, function, host_function
from lantern.queries.problems import NotNative
from lantern.queries.terms import FALSE, apply, as_float, as_integer, equal, where
from lantern.queries.values import Value, is_nan, literal_value

F = TypeVar("F", bound=Callable[..., Any])
Accepts = Callable[[Type], bool]
_OPTIONS = "evalMode", "timeZoneId"
_in_loop: list[tuple[Accepts, Accepts, Any]] = []
_on_host: list[tuple[Accepts, Accepts, Any]] = []


def conversion(source: Accepts, target: Accepts, on_host: bool = False) -> Callable[[F], F]:
    """Declares a cast between some types, in the form of a `function`, or of a `host_function`."""

    def declare(implementation: F) -> F:
        (_on_host if on_host else _in_loop).append((source, target, implementation))
        return implementation

    return declare


def _declared(among: list[tuple[Accepts, Accepts, Any]], x: Expression) -> Any:
    return next((found for source, target, found in among if source(x.arguments[0].type) and target(x.type)), None)


@host_function("Cast", options=_OPTIONS)
def _cast_on_host(x: Expression) -> Any:
    declared = _declared(_on_host, x) if x.type != x.arguments[0].type else None
    return declared and declared(x)


@function("Cast", options=_OPTIONS)
def _cast(call: Call, x: Value) -> Value:
    if pa.types.is_null(x.type):
        return literal_value(None, call.type, call.is_wide)
    if x.type == call.type:
        return x
    if declared := _declared(_in_loop, call.expression):
        return declared(call, x)
    raise NotNative(f"a cast from {x.type} to {call.type} is not supported")


def is_widening(x: Expression) -> bool:
    """Whether it is a cast between exact numbers that keeps every value."""
    if x.kind != "Cast" or not all(is_integer(t) or is_decimal(t) for t in (x.type, x.arguments[0].type)):
        return False
    source, target = x.arguments[0].type, x.type
    places = scale_of(target) - scale_of(source)
    return places >= 0 and kinds.limits_of(source)[0] * 10**places >= kinds.limits_of(target)[0]


def scale_of(type: Type) -> int:
    return type.scale if is_decimal(type) else 0


def _is_counted(type: Type) -> bool:
    return is_integer(type) or type == kinds.BOOLEAN


def is_number(type: Type) -> bool:
    return is_integer(type) or is_float(type) or is_decimal(type)


@conversion(is_number, kinds.BOOLEAN.equals)
def _to_boolean(call: Call, x: Value) -> Value:
    return Value(call.type, ~(Digits.of(x).is_zero if is_decimal(x.type) else equal(x.data, 0)))


@conversion(_is_counted, is_integer)
def _between_integers(call: Call, x: Value) -> Value:
    if x.type.bit_width < call.type.bit_width:
        return Value(call.type, as_integer(x.data), bounds=x.bounds)
    return integer_result(call, x.data)


@conversion(_is_counted, is_float)
def _integer_to_float(call: Call, x: Value) -> Value:
    return Value(call.type, as_float(apply(np.float32, x.data) if call.type == pa.float32() else x.data))


@conversion(is_float, is_float)
def _between_floats(call: Call, x: Value) -> Value:
    return float_result(call, x.data)


@conversion(is_float, is_integer)
def _float_to_integer(call: Call, x: Value) -> Value:
    """As Java: it saturates at an `int` or a `long`, and then wraps. The greatest `long` passes for 2**63."""
    low, high = kinds.limits_of(kinds.LONG if call.type == kinds.LONG else kinds.INT)
    whole = apply(np.trunc, x.data)
    is_inside = (whole > float(low)) & (whole < float(high))
    data = where(
        is_inside, as_integer(where(is_inside, whole, 0.0)), where(is_nan(whole), 0, where(whole < 0, low, high))
    )
    if call.mode == "LEGACY":
        return Value(call.type, wrapped(data, call.type))
    low, high = kinds.limits_of(call.type)
    return call.result(data, ~((whole >= float(low)) & (whole <= float(high))))


@conversion(lambda type: _is_counted(type) or is_decimal(type), is_decimal)
def _to_decimal(call: Call, x: Value) -> Value:
    digits = Digits.of(x) if is_decimal(x.type) else Digits.of_word(as_integer(x.data), call.is_wide)
    return decimal_result(
        call, digits.moved(call.type.scale - scale_of(x.type)), may_exceed=not is_widening(call.expression)
    )


@conversion(is_decimal, is_integer)
def _decimal_to_integer(call: Call, x: Value) -> Value:
    whole = Digits.of(x).moved(-x.type.scale, rounds=False)
    result = integer_result(call, whole.low, ~whole.fits_a_word)
    return result.computed(trouble=result.trouble | (FALSE if call.is_wide else whole.overflows))
