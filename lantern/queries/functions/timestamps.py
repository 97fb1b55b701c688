"""The parts of timestamps and of day-time intervals, and arithmetic on them."""

from __future__ import annotations

import numpy as np

from lantern.queries import intrinsics, kinds
from lantern.queries.digits import Digits
from lantern.queries.functions.arithmetic import decimal_result
from lantern.queries.functions.civil import civil_of, days_of, is_date, length_of, months_later
from lantern.queries.functions.dates import STARTS, between, interval_argument, literal_argument
from lantern.queries.functions.zones import DAY, HOUR, MINUTE, SECOND, Zone, is_remote, named_zone, zone_of
from lantern.queries.lowering import Call, function
from lantern.queries.problems import NotNative
from lantern.queries.terms import FALSE, TRUE, ZERO, Operand, Term, apply, as_float, as_integer, equal, where
from lantern.queries.values import Value

ZONE = ("timeZoneId",)
_CLOCK = {"Hour": (HOUR, 24), "Minute": (MINUTE, 60), "Second": (SECOND, 60)}
_MICROS = {"MICROSECOND": 1, "MILLISECOND": 1000, "SECOND": SECOND, "MINUTE": MINUTE, "HOUR": HOUR}
_DAYS = {"DAY": 1, "WEEK": 7}
_MONTHS = {"MONTH": 1, "QUARTER": 3, "YEAR": 12}
_INTERVAL_PARTS = {"ExtractANSIIntervalHours": (HOUR, DAY), "ExtractANSIIntervalMinutes": (MINUTE, HOUR)}


def _toward_zero(x: Term, divisor: int) -> Term:
    return (x + where(x < 0, divisor - 1, 0)) // divisor


def _local(call: Call, x: Value) -> tuple[Term, Term]:
    """And whether that is in trouble."""
    zone = zone_of(call.expression, x.type)
    return zone.local(x.data), zone.may_overflow(x.data)


@function(*_CLOCK, options=ZONE)
def _clock_part(call: Call, x: Value) -> Value:
    (unit, count), (local, trouble) = _CLOCK[call.expression.kind], _local(call, x)
    return Value(call.type, local // unit % count, trouble=trouble, bounds=between(0, count - 1))


@function("SecondWithFraction", options=ZONE)
def _second_with_fraction(call: Call, x: Value) -> Value:
    local, trouble = _local(call, x)
    return _seconds(call, local % MINUTE).computed(trouble=trouble)


def _seconds(call: Call, micros: Term) -> Value:
    return decimal_result(call, Digits.of_word(micros, call.is_wide), may_exceed=False)


def _moved(call: Call, x: Value, months: Term = ZERO, days: Term = ZERO, micros: Term = ZERO) -> Value:
    """Months and then days move the clock's reading, and microseconds move the instant."""
    zone, time = zone_of(call.expression, x.type), x.data
    trouble = FALSE
    for step, later in ((months, months_later), (days, Term.__add__)):
        if step is not ZERO:
            local = zone.local(time)
            date = later(local // DAY, step)
            trouble |= zone.may_overflow(time) | is_remote(step) | is_remote(date)
            time = zone.instant(date * DAY + local % DAY, like=time)
    return Value(call.type, time + micros, trouble=trouble | apply(intrinsics.sum_overflows, time, micros))


@function("TimestampAddInterval", "TimestampAddYMInterval", options=ZONE)
def _add_interval(call: Call, x: Value, interval: Value) -> Value:
    if interval.type != kinds.DURATION:
        return _moved(call, x, *interval_argument(call))
    if zone_of(call.expression, x.type).is_fixed:
        return _moved(call, x, micros=interval.data)
    days = _toward_zero(interval.data, DAY)
    return _moved(call, x, days=days, micros=interval.data - days * DAY)


def _unit_of(call: Call, *others: str) -> str:
    if (unit := call.option("unit").upper()) not in (*_MICROS, *_DAYS, *_MONTHS, *others):
        raise NotNative(f"{unit} is no unit of {call.expression.kind}")
    return unit


@function("TimestampAdd", options=(*ZONE, "unit"))
def _add_units(call: Call, count: Value, x: Value) -> Value:
    unit = _unit_of(call, "DAYOFYEAR")
    field = "micros" if unit in _MICROS else "months" if unit in _MONTHS else "days"
    size = (_MICROS | _DAYS | _MONTHS).get(unit, 1)
    found = _moved(call, x, **{field: count.data * size})
    return found.computed(trouble=found.trouble | apply(intrinsics.product_overflows, count.data, size))


@function("SubtractTimestamps", options=ZONE)
def _subtract(call: Call, end: Value, start: Value) -> Value:
    """It is the difference of the clock's readings."""
    if call.type not in (kinds.DURATION, kinds.LONG):
        raise NotNative("a difference of timestamps is a calendar interval")
    (a, a_trouble), (b, b_trouble) = _local(call, end), _local(call, start)
    return Value(call.type, a - b, trouble=a_trouble | b_trouble | apply(intrinsics.difference_overflows, a, b))


@function("TimestampDiff", options=(*ZONE, "unit"))
def _count_units(call: Call, start: Value, end: Value) -> Value:
    unit, span = _unit_of(call), _subtract(call, end, start)
    if unit not in _MONTHS:
        return span.computed(data=_toward_zero(span.data, _MICROS.get(unit) or _DAYS[unit] * DAY))
    a, b = _local(call, start)[0], _local(call, end)[0]
    first, last = civil_of(a // DAY), civil_of(a // DAY + _toward_zero(b - a, DAY))
    packed = (last.months - first.months) * 32 + last.day - first.day
    return span.computed(data=_toward_zero(packed, 32 * _MONTHS[unit]))


@function("MonthsBetween", options=ZONE)
def _months_between(call: Call, end: Value, start: Value, rounds: Value) -> Value:
    """A part of a month is counted in whole seconds, as if every month had 31 days."""
    zone = zone_of(call.expression)
    days = [zone.local(x.data) // DAY for x in (end, start)]
    a, b = map(civil_of, days)
    a_time, b_time = (
        _toward_zero(x.data - zone.start_of(day), SECOND) for x, day in zip((end, start), days, strict=True)
    )
    months = as_float(a.months - b.months)
    exact = months + as_float((a.day - b.day) * 86_400 + a_time - b_time) / (31 * 86_400.0)
    is_whole = equal(a.day, b.day) | (equal(a.day, length_of(*a[:2])) & equal(b.day, length_of(*b[:2])))
    data = where(is_whole, months, where(rounds.data, apply(np.floor, exact * 1e8 + 0.5) / 1e8, exact))
    return Value(call.type, data, trouble=is_remote(end.data, DAY) | is_remote(start.data, DAY))


@function("TruncTimestamp", options=ZONE)
def _truncate(call: Call, unit: Value, x: Value) -> Value:
    name, zone = literal_argument(call, 0).upper(), zone_of(call.expression)
    local, size = zone.local(x.data), (_MICROS | {"DAY": DAY, "DD": DAY}).get(name)
    if name in STARTS:
        first = STARTS[name](local // DAY)
        # Spark's versions differ on which of two such midnights they take.
        is_repeated = FALSE if zone.is_fixed else ~equal(*(zone.instant(first * DAY, like) for like in (x.data, None)))
        return Value(call.type, zone.start_of(first), trouble=is_remote(x.data, DAY) | is_repeated)
    if size is None:
        return Value(call.type, ZERO, TRUE)
    data = x.data - x.data % size if size <= SECOND else zone.instant(local - local % size, like=x.data)
    return Value(call.type, data, trouble=is_remote(x.data, DAY))


@function("FromUTCTimestamp", "ToUTCTimestamp")
def _shift(call: Call, x: Value, name: Value) -> Value:
    zone = named_zone(call.expression, 1)
    convert = zone.local if call.expression.kind == "FromUTCTimestamp" else zone.instant
    return Value(call.type, convert(x.data), trouble=zone.may_overflow(x.data))


@function("ConvertTimezone")
def _convert(call: Call, source: Value, target: Value, x: Value) -> Value:
    instant = named_zone(call.expression, 0).instant(x.data)
    return Value(call.type, named_zone(call.expression, 1).local(instant), trouble=is_remote(x.data, DAY))


def time_of(date: tuple[Term, Term, Term], hour: Term, minute: Term, micros: Term) -> tuple[Term, Term, Term]:
    """The local time, whether its date, hour and minute are valid, and whether it is in trouble if they are."""
    days = days_of(*date)
    is_valid = is_date(*date) & (hour >= 0) & (hour < 24) & (minute >= 0) & (minute < 60)
    return days * DAY + hour * HOUR + minute * MINUTE + micros, is_valid, is_valid & is_remote(days)


@function("make_timestamp", options=(*ZONE, "failOnError"))
def _make(call: Call, *parts: Value) -> Value:
    """Exactly 60 seconds are the next minute."""
    zone: Zone = zone_of(call.expression, call.type)
    if len(parts) > 6:
        zone = named_zone(call.expression, 6) if call.type == kinds.TIMESTAMP else zone
    year, month, day, hour, minute, micros = (x.data for x in parts[:6])
    local, is_valid, trouble = time_of((year, month, day), hour, minute, micros)
    # Spark cuts the whole seconds to 32 bits.
    trouble |= abs(micros) >= 2**31 * SECOND
    return call.result(zone.instant(local), ~(is_valid & (micros >= 0) & (micros <= MINUTE)), trouble=trouble)


@function("ExtractANSIIntervalDays")
def _interval_days(call: Call, x: Value) -> Value:
    return Value(call.type, _toward_zero(x.data, DAY))


@function(*_INTERVAL_PARTS)
def _interval_part(call: Call, x: Value) -> Value:
    unit, whole = _INTERVAL_PARTS[call.expression.kind]
    return Value(call.type, _toward_zero(apply(np.fmod, x.data, whole), unit))


@function("ExtractANSIIntervalSeconds")
def _interval_seconds(call: Call, x: Value) -> Value:
    return _seconds(call, apply(np.fmod, x.data, MINUTE))


def exact_product(call: Call, a: Term, b: Operand) -> Value:
    return Value(call.type, a * b, trouble=apply(intrinsics.product_overflows, a, b))


@function("MakeDTInterval")
def _make_interval(call: Call, days: Value, hours: Value, minutes: Value, seconds: Value) -> Value:
    total, trouble = seconds.data, FALSE
    for x, unit in ((days, DAY), (hours, HOUR), (minutes, MINUTE)):
        part = exact_product(call, x.data, unit)
        total, trouble = total + part.data, trouble | part.trouble | is_remote(part.data, DAY // 4)
    return Value(call.type, total, trouble=trouble)


@function("MultiplyDTInterval", "DivideDTInterval")
def _scale_interval(call: Call, x: Value, by: Value) -> Value:
    """Halves are rounded away from zero, and every mode raises its errors."""
    divides = call.expression.kind == "DivideDTInterval"
    if kinds.is_float(by.type):
        exact = as_float(x.data) / by.data if divides else as_float(x.data) * by.data
        fits = abs(exact) < 2.0**63
        whole = apply(np.trunc, where(fits, exact, 0.0))
        away = where(abs(exact - whole) >= 0.5, where(exact < 0, -1, 1), 0)
        return Value(call.type, as_integer(whole) + away, trouble=~fits)
    digits = Digits.of_word(x.data, call.is_wide)
    factor = Digits.of(by) if kinds.is_decimal(by.type) else Digits.of_word(by.data, call.is_wide)
    unit = digits.power_of_ten(by.type.scale if kinds.is_decimal(by.type) else 0)
    found = digits.scaled(unit, factor) if divides else digits.scaled(factor, unit)
    return Value(call.type, found.low, trouble=found.overflows | ~found.fits_a_word | (factor.is_zero & divides))
