"""Conversions among dates, timestamps and the numbers that count from 1970."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from lantern.queries import kinds
from lantern.queries.digits import Digits
from lantern.queries.functions.arithmetic import float_result, wrapped
from lantern.queries.functions.casts import conversion, is_number
from lantern.queries.functions.fractions import float_to_decimal
from lantern.queries.functions.rounding import saturated
from lantern.queries.functions.timestamps import exact_product
from lantern.queries.functions.zones import DAY, SECOND, is_remote, zone_of
from lantern.queries.kinds import DATE, LOCAL_TIMESTAMP, TIMESTAMP, Type, is_decimal, is_float, is_integer
from lantern.queries.lowering import Call, function
from lantern.queries.problems import NotNative
from lantern.queries.terms import FALSE, TRUE, apply, as_float, as_integer, equal, where
from lantern.queries.values import Value, literal_value

PARSING = "timeZoneId", "failOnError"
_COUNTS = {"UnixSeconds": SECOND, "UnixMillis": 1000, "UnixMicros": 1}
_FROM_COUNTS = {"SecondsToTimestamp": SECOND, "MillisToTimestamp": 1000, "MicrosToTimestamp": 1}
_MOST_SECONDS = 2**63 // SECOND

is_timestamp = pa.types.is_timestamp


@conversion(DATE.equals, is_timestamp)
def _date_to_timestamp(call: Call, x: Value) -> Value:
    return Value(call.type, zone_of(call.expression, call.type).start_of(x.data), trouble=is_remote(x.data))


@conversion(is_timestamp, lambda type: type in (DATE, LOCAL_TIMESTAMP))
def _to_local(call: Call, x: Value) -> Value:
    zone = zone_of(call.expression, x.type)
    local = zone.local(x.data)
    return Value(call.type, local // DAY if call.type == DATE else local, trouble=zone.may_overflow(x.data))


@conversion(LOCAL_TIMESTAMP.equals, TIMESTAMP.equals)
def _from_local(call: Call, x: Value) -> Value:
    zone = zone_of(call.expression)
    return Value(call.type, zone.instant(x.data), trouble=zone.may_overflow(x.data))


def _is_number_or_boolean(type: Type) -> bool:
    return is_number(type) or type == kinds.BOOLEAN


@conversion(DATE.equals, _is_number_or_boolean)
def _date_to_number(call: Call, x: Value) -> Value:
    """Only legacy mode allows it."""
    return literal_value(None, call.type, call.is_wide)


@conversion(TIMESTAMP.equals, _is_number_or_boolean)
def _timestamp_to_number(call: Call, x: Value) -> Value:
    if call.type == kinds.BOOLEAN:
        return Value(call.type, ~equal(x.data, 0))
    if is_integer(call.type):
        seconds = x.data // SECOND
        return call.result(seconds, FALSE if call.type == kinds.LONG else ~equal(wrapped(seconds, call.type), seconds))
    seconds = as_float(x.data) / float(SECOND)
    return float_result(call, seconds) if is_float(call.type) else float_to_decimal(call, Value(kinds.DOUBLE, seconds))


@conversion(_is_number_or_boolean, TIMESTAMP.equals)
def _number_to_timestamp(call: Call, x: Value) -> Value:
    if x.type == kinds.BOOLEAN:
        return Value(call.type, as_integer(x.data))
    if is_decimal(x.type):
        micros = Digits.of(x).moved(6 - x.type.scale, rounds=False)
        return Value(call.type, micros.low, trouble=micros.overflows | ~micros.fits_a_word)
    if is_float(x.type):
        data = x.data * float(SECOND)
        is_invalid = ~apply(np.isfinite, x.data) if call.mode == "LEGACY" else ~(abs(data) <= 2.0**63)
        return call.result(saturated(data), is_invalid)
    data = where(x.data > _MOST_SECONDS, 2**63 - 1, where(x.data < -_MOST_SECONDS, -(2**63), x.data * SECOND))
    return Value(call.type, data)


@function(*_COUNTS)
def _count(call: Call, x: Value) -> Value:
    return Value(call.type, x.data // _COUNTS[call.expression.kind])


@function(*_FROM_COUNTS)
def _from_count(call: Call, x: Value) -> Value:
    if is_float(x.type):
        return Value(call.type, saturated(x.data * float(SECOND)), ~apply(np.isfinite, x.data))
    if not is_decimal(x.type):
        return exact_product(call, x.data, _FROM_COUNTS[call.expression.kind])
    micros = Digits.of(x).moved(6 - x.type.scale, rounds=False)
    is_exact = TRUE if x.type.scale <= 6 else micros.moved(x.type.scale - 6).minus(Digits.of(x)).is_zero
    return Value(call.type, micros.low, trouble=micros.overflows | ~micros.fits_a_word | ~is_exact)


@function("PreciseTimestampConversion")
def _same_micros(call: Call, x: Value) -> Value:
    """The bounds of a `window` are computed through it."""
    return Value(call.type, x.data)


@function("UnixTimestamp", "ToUnixTimestamp", "GetTimestamp", options=PARSING)
def _without_parsing(call: Call, x: Value, pattern: Value) -> Value:
    if not pa.types.is_temporal(x.type) or call.expression.arguments[1].kind != "Literal":
        raise NotNative(f"the pattern of {call.expression.kind} is not supported")
    if call.type == LOCAL_TIMESTAMP != x.type:
        raise NotNative(f"{call.expression.kind} is not supported for {x.type}")
    found = Value(call.type, x.data)
    if x.type == DATE:
        found = Value(call.type, zone_of(call.expression).start_of(x.data), trouble=is_remote(x.data))
    if call.type != kinds.LONG:
        return found
    return found.computed(data=(found.data + where(found.data < 0, SECOND - 1, 0)) // SECOND)
