"""The parts of dates, and arithmetic on them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from lantern.queries import kinds
from lantern.queries.columns import Dictionary
from lantern.queries.functions.arithmetic import wrapped
from lantern.queries.functions.civil import (
    MONTHS,
    WEEKDAYS,
    civil_of,
    day_in_year,
    days_of,
    is_date,
    length_of,
    months_later,
    weekday_of,
)
from lantern.queries.functions.zones import DAY, is_remote
from lantern.queries.lowering import Call, function
from lantern.queries.problems import NotNative
from lantern.queries.terms import TRUE, ZERO, Term, equal, fresh, host
from lantern.queries.values import Value

_MOST_YEARS = 999_999_999  # of Java's dates


def _thursday_of(days: Term) -> Term:
    """A week belongs to the year of its Thursday."""
    return days - weekday_of(days) + 3


_PARTS: dict[str, tuple[Callable[[Term], Term], int, int]] = {
    "Quarter": (lambda days: (civil_of(days).month + 2) // 3, 1, 4),
    "Month": (lambda days: civil_of(days).month, 1, 12),
    "DayOfMonth": (lambda days: civil_of(days).day, 1, 31),
    "DayOfYear": (day_in_year, 1, 366),
    "DayOfWeek": (lambda days: weekday_of(days + 1) + 1, 1, 7),
    "WeekDay": (weekday_of, 0, 6),
    "WeekOfYear": (lambda days: (day_in_year(_thursday_of(days)) + 6) // 7, 1, 53),
}
STARTS: dict[str, Callable[[Term], Term]] = {
    "WEEK": lambda days: days - weekday_of(days),
    "QUARTER": lambda days: days_of(civil_of(days).year, (civil_of(days).month - 1) // 3 * 3 + 1, 1),
    **dict.fromkeys(("MONTH", "MON", "MM"), lambda days: days - civil_of(days).day + 1),
    **dict.fromkeys(("YEAR", "YYYY", "YY"), lambda days: days_of(civil_of(days).year, 1, 1)),
}


def between(least: int, greatest: int) -> Term:
    """As the `bounds` of a value."""
    return host(tuple, (least, greatest))


def literal_argument(call: Call, position: int) -> Any:
    given = call.expression.arguments[position]
    if given.kind != "Literal" or given.value is None:
        raise NotNative(f"argument {position + 1} of {call.expression.kind} is not a literal")
    return given.value


def interval_argument(call: Call) -> tuple[Term, ...]:
    """Its months, days and microseconds."""
    return tuple(fresh(np.int64, part) for part in literal_argument(call, 1))


@function("Year")
def _year(call: Call, x: Value) -> Value:
    return Value(call.type, civil_of(x.data).year, bounds=None if x.bounds is None else host(_years_of, x.bounds))


def _years_of(days: tuple[int, int] | None) -> tuple[int, int] | None:
    if days is None:
        return None
    first, last = np.array(days, "M8[D]").astype("M8[Y]").astype(np.int64) + 1970
    return int(first), int(last)


@function("YearOfWeek")
def _year_of_week(call: Call, x: Value) -> Value:
    return Value(call.type, civil_of(_thursday_of(x.data)).year)


@function(*_PARTS)
def _part(call: Call, x: Value) -> Value:
    part, least, greatest = _PARTS[call.expression.kind]
    return Value(call.type, part(x.data), bounds=between(least, greatest))


@functools.cache
def _short_names(kind: str) -> Dictionary:
    names = WEEKDAYS if kind == "DayName" else MONTHS
    return Dictionary(pa.array([name[:3] for name in names], kinds.STRING), is_distinct=True)


@function("DayName", "MonthName")
def _name(call: Call, x: Value) -> Value:
    kind = call.expression.kind
    code = weekday_of(x.data) if kind == "DayName" else (civil_of(x.data).month - 1) % 12
    return Value(call.type, code, dictionary=host(_short_names, kind))


@function("UnixDate", "DateFromUnixDate")
def _same_days(call: Call, x: Value) -> Value:
    return Value(call.type, x.data, bounds=x.bounds)


@function("DateAdd", "DateSub", "DateDiff")
def _add_days(call: Call, a: Value, b: Value) -> Value:
    """It wraps around in every mode."""
    days = a.data + b.data if call.expression.kind == "DateAdd" else a.data - b.data
    return Value(call.type, wrapped(days, call.type))


def _exact_date(call: Call, days: Term) -> Value:
    return Value(call.type, days, trouble=~equal(wrapped(days, kinds.DATE), days))


@function("SubtractDates")
def _subtract(call: Call, a: Value, b: Value) -> Value:
    if call.type != kinds.DURATION:
        raise NotNative("a difference of dates is a calendar interval")
    return Value(call.type, (a.data - b.data) * DAY, trouble=is_remote(a.data - b.data))


@function("AddMonths")
def _add_months(call: Call, x: Value, months: Value) -> Value:
    return _exact_date(call, months_later(x.data, months.data))


@function("DateAddYMInterval", "DateAddInterval")
def _add_interval(call: Call, x: Value, interval: Value) -> Value:
    if literal_argument(call, 1)[2]:
        raise NotNative("a calendar interval with a time of day is added to a date")
    months, days, _ = interval_argument(call)
    return _exact_date(call, months_later(x.data, months) + days)


@function("LastDay")
def _last_day(call: Call, x: Value) -> Value:
    year, month, day = civil_of(x.data)
    return _exact_date(call, x.data - day + length_of(year, month))


@function("NextDay", options=("failOnError",))
def _next_day(call: Call, x: Value, name: Value) -> Value:
    wanted = literal_argument(call, 1).upper()
    matches = [n for n, day in enumerate(map(str.upper, WEEKDAYS)) if wanted in (day[:2], day[:3], day)]
    if not matches:
        return call.result(ZERO, TRUE)
    return _exact_date(call, x.data + 1 + (fresh(np.int64, matches[0]) - weekday_of(x.data + 1)) % 7)


@function("TruncDate")
def _truncate(call: Call, x: Value, unit: Value) -> Value:
    start_of = STARTS.get(literal_argument(call, 1).upper())
    return _exact_date(call, start_of(x.data)) if start_of else Value(call.type, ZERO, TRUE)


@function("MakeDate", options=("failOnError",))
def _make(call: Call, year: Value, month: Value, day: Value) -> Value:
    is_valid = is_date(year.data, month.data, day.data) & (abs(year.data) <= _MOST_YEARS)
    found = _exact_date(call, days_of(year.data, month.data, day.data))
    return call.result(found.data, ~is_valid, trouble=is_valid & found.trouble)
