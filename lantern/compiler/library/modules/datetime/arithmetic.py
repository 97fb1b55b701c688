"""Durations, and the sums and comparisons of dates."""

from __future__ import annotations

import operator
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np

from lantern.compiler.boundary.packing import DAY, HOUR, MINUTE, SECOND
from lantern.compiler.library.modules.datetime.storage import checked_ordinal, fields_of, packed, time_from_python
from lantern.compiler.library.python.strings.storage import number_from_python
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import python_type

_MOST_DAYS = timedelta.max.days
_DAYS_OF_EXACT_FLOATS = 2**53 // DAY  # a float holds the microseconds of any shorter duration
_UNITS = DAY, SECOND, 1, 1000, MINUTE, HOUR, 7 * DAY  # in the order of `timedelta`'s parameters


@declare()
def _is_a(x: Any, cls: type) -> bool:
    """The operators of a subclass may be its own, and a datetime does not act as a date."""
    return python_type(x) is cls


@declare(compiled=True)
def _duration(days: int, microseconds: int) -> timedelta:
    carried, rest = divmod(microseconds, DAY)
    if not -_MOST_DAYS <= days + carried <= _MOST_DAYS:
        raise OverflowError(f"days={days + carried}; must have magnitude <= {_MOST_DAYS}")
    return packed(timedelta, days + carried, rest)


@declare(timedelta, compiled=True, split="all")
def _timedelta(
    days: Any = 0,
    seconds: Any = 0,
    microseconds: Any = 0,
    milliseconds: Any = 0,
    minutes: Any = 0,
    hours: Any = 0,
    weeks: Any = 0,
) -> timedelta:
    amounts = days, seconds, microseconds, milliseconds, minutes, hours, weeks
    if not all([isinstance(amount, int) for amount in amounts]):
        return time_from_python(timedelta, timedelta, *amounts)
    whole, rest = 0, 0
    for amount, unit in zip(amounts, _UNITS, strict=True):
        if unit >= DAY:
            whole += amount * (unit // DAY)
        else:
            whole, rest = whole + amount // (DAY // unit), rest + amount % (DAY // unit) * unit
    return _duration(whole, rest)


declare(attribute=(timedelta, "days"))(lambda x: fields_of(x)[0])


@declare(attribute=(timedelta, "seconds"), compiled=True)
def _seconds(x: timedelta) -> int:
    return fields_of(x)[1] // SECOND


@declare(attribute=(timedelta, "microseconds"), compiled=True)
def _microseconds(x: timedelta) -> int:
    return fields_of(x)[1] % SECOND


@declare(compiled=True)
def _total_microseconds(x: timedelta) -> int:
    return x.days * DAY + fields_of(x)[1]


@declare(compiled=True)
def _is_exact_as_float(x: timedelta) -> bool:
    return abs(x.days) < _DAYS_OF_EXACT_FLOATS


@declare(method=(timedelta, "total_seconds"), compiled=True)
def _total_seconds(x: timedelta) -> float:
    """Beside so many seconds, the error of the fraction is too small to change how the sum is rounded."""
    if _is_exact_as_float(x):
        return _total_microseconds(x) / SECOND
    return x.days * (DAY // SECOND) + x.seconds + x.microseconds / SECOND


@declare(method=(timedelta, "__bool__"), compiled=True)
def _is_nonzero(x: timedelta) -> bool:
    return x.days | fields_of(x)[1] != 0


@declare(method=(timedelta, "__neg__"), compiled=True)
def _negated(x: timedelta) -> timedelta:
    return _duration(-x.days, -fields_of(x)[1])


@declare(method=(timedelta, "__abs__"), compiled=True)
def _absolute(x: timedelta) -> timedelta:
    return -x if x.days < 0 else x


@declare(compiled=True)
def _moved(x: Any, by: timedelta, sign: int) -> Any:
    days = fields_of(x)[0] + sign * by.days
    if _is_a(x, date):
        return packed(date, checked_ordinal(days))
    microseconds = fields_of(x)[1] + sign * fields_of(by)[1]
    if _is_a(x, timedelta):
        return _duration(days, microseconds)
    return packed(datetime, checked_ordinal(days + microseconds // DAY), microseconds % DAY)


@declare(method=((date, timedelta), "__add__", "__radd__"), compiled=True)
def _add(x: Any, other: Any) -> Any:
    return _moved(x, other, 1) if _is_a(other, timedelta) else NotImplemented


@declare(method=((date, timedelta), "__sub__"), compiled=True)
def _subtract(x: Any, other: Any) -> Any:
    if _is_a(other, timedelta):
        return _moved(x, other, -1)
    if not _is_a(other, type(x)):
        return NotImplemented
    a, b = fields_of(x), fields_of(other)
    return packed(timedelta, a[0] - b[0], 0) if _is_a(x, date) else _duration(a[0] - b[0], a[1] - b[1])


@declare(method=((date, timedelta), "__rsub__"))
def _subtract_from(x: Any, other: Any) -> Any:
    """Whatever these can be subtracted from has done so itself."""
    return NotImplemented


@declare(compiled=True, split="all")
def _as_pythons(x: Any) -> Any:
    """NumPy's numbers hand a duration Python's own."""
    return x.item() if isinstance(x, np.generic) else x


@declare(method=(timedelta, "__mul__", "__rmul__"), compiled=True)
def _multiply(x: timedelta, given: Any) -> Any:
    factor = _as_pythons(given)
    if isinstance(factor, int):
        return _duration(x.days * factor, fields_of(x)[1] * factor)
    return time_from_python(timedelta, operator.mul, x, factor) if isinstance(factor, float) else NotImplemented


@declare(method=(timedelta, "__truediv__"), compiled=True)
def _divide(x: timedelta, given: Any) -> Any:
    other = _as_pythons(given)
    if isinstance(other, (int, float)):
        return time_from_python(timedelta, operator.truediv, x, other)
    if not _is_a(other, timedelta):
        return NotImplemented
    if _is_exact_as_float(x) and _is_exact_as_float(other):
        return _total_microseconds(x) / _total_microseconds(other)
    return number_from_python(float, operator.truediv, x, other, raises=(ZeroDivisionError,))


@declare(method=(timedelta, "__floordiv__"), compiled=True)
def _floor_divide(x: timedelta, given: Any) -> Any:
    other = _as_pythons(given)
    if isinstance(other, int):
        return _duration(0, _total_microseconds(x) // other)
    return _total_microseconds(x) // _total_microseconds(other) if _is_a(other, timedelta) else NotImplemented


@declare(method=(timedelta, "__mod__"), compiled=True)
def _remainder(x: timedelta, other: Any) -> Any:
    if not _is_a(other, timedelta):
        return NotImplemented
    return _duration(0, _total_microseconds(x) % _total_microseconds(other))


def _define_comparison(name: str, holds: Any) -> None:
    @declare(method=((date, timedelta), name), compiled=True)
    def compare(x: Any, other: Any) -> Any:
        a = fields_of(x)
        if not _is_a(other, type(x)):
            return NotImplemented
        b = fields_of(other)
        return holds(a[0], b[0]) if len(a) == 1 or a[0] != b[0] else holds(a[1], b[1])


for _name in "__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__":
    _define_comparison(_name, getattr(operator, _name))
