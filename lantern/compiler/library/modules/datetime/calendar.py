"""Making dates and datetimes, and reading their parts."""

from __future__ import annotations

import operator
from datetime import MAXYEAR, MINYEAR, date, datetime
from typing import Any, NamedTuple

from lantern.compiler.boundary.packing import DAY, HOUR, MINUTE, SECOND
from lantern.compiler.library.modules.datetime.storage import LAST_ORDINAL, fields_of, packed
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.objects import get_attribute
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare

# The formulas count years from March, so that a leap day comes last. This is from 0000-03-01 to the ordinal 0.
_DAYS_BEFORE_ORDINALS = 305


@declare(compiled=True)
def year_month_day(ordinal: int) -> tuple[int, int, int]:
    centuries, rest = divmod(4 * (ordinal + _DAYS_BEFORE_ORDINALS) + 3, 146097)
    years, quarter_days = divmod(rest | 3, 1461)
    months, fifths = divmod(5 * (quarter_days >> 2) + 2, 153)
    is_next_year = months >= 10
    return 100 * centuries + years + is_next_year, months + 3 - 12 * is_next_year, fifths // 5 + 1


@declare(compiled=True)
def _start_of_month(year: int, month: int) -> int:
    """The month may be 13."""
    years, months = year - (month < 3), month + 9 if month < 3 else month - 3
    leap_days = years // 4 - years // 100 + years // 400
    return 365 * years + leap_days + (153 * months + 2) // 5 - _DAYS_BEFORE_ORDINALS


@declare(compiled=True)
def _checked(given: Any, name: str, least: int, most: int) -> int:
    part = operator.index(given)
    if not -(2**31) <= part < 2**31:
        raise OverflowError("Python int too large to convert to C int")
    if not least <= part <= most:
        raise ValueError(f"{name} must be in {least}..{most}, not {part}")
    return part


@declare(compiled=True)
def _ordinal(given_year: Any, given_month: Any, day: Any) -> int:
    year, month = _checked(given_year, "year", MINYEAR, MAXYEAR), _checked(given_month, "month", 1, 12)
    start = _start_of_month(year, month)
    return start + _checked(day, "day", 1, _start_of_month(year, month + 1) - start) - 1


@declare(date, compiled=True)
def _date(year: Any, month: Any, day: Any) -> date:
    return packed(date, _ordinal(year, month, day))


@declare(datetime, compiled=True)
def _datetime(
    year: Any, month: Any, day: Any, hour: Any = 0, minute: Any = 0, second: Any = 0, microsecond: Any = 0
) -> datetime:
    ordinal, since_midnight = _ordinal(year, month, day), _checked(hour, "hour", 0, 23) * HOUR
    since_midnight += _checked(minute, "minute", 0, 59) * MINUTE + _checked(second, "second", 0, 59) * SECOND
    return packed(datetime, ordinal, since_midnight + _checked(microsecond, "microsecond", 0, SECOND - 1))


@declare(class_attribute=(date, "fromordinal"), compiled=True)
def _from_ordinal(ordinal: Any, /) -> date:
    return packed(date, _checked(ordinal, "ordinal", 1, LAST_ORDINAL))


@declare(method=(date, "toordinal"))
def _to_ordinal(x: Any) -> Any:
    return fields_of(x)[0]


def _define_part_of_date(name: str, position: int) -> None:
    @declare(attribute=(date, name), compiled=True)
    def part(x: date) -> int:
        return year_month_day(x.toordinal())[position]


def _define_part_of_time(name: str, unit: int, next_unit: int) -> None:
    @declare(attribute=(datetime, name), compiled=True)
    def part(x: datetime) -> int:
        return fields_of(x)[1] % next_unit // unit


for _position, _name in enumerate(["year", "month", "day"]):
    _define_part_of_date(_name, _position)
_define_part_of_time("hour", HOUR, DAY)
_define_part_of_time("minute", MINUTE, HOUR)
_define_part_of_time("second", SECOND, MINUTE)
_define_part_of_time("microsecond", 1, SECOND)


@declare(method=(datetime, "date"), compiled=True)
def _date_of(x: datetime) -> date:
    return packed(date, x.toordinal())


@declare(method=(date, "weekday"), compiled=True)
def _weekday(x: date) -> int:
    return (x.toordinal() + 6) % 7


@declare(method=(date, "isoweekday"), compiled=True)
def _iso_weekday(x: date) -> int:
    return x.weekday() + 1


class IsoCalendarDate(NamedTuple):
    """Python's own class cannot hold staged values."""

    year: int
    week: int
    weekday: int

    def __repr__(self) -> str:
        return f"datetime.IsoCalendarDate(year={self.year}, week={self.week}, weekday={self.weekday})"


@declare(method=(date, "isocalendar"), compiled=True)
def _iso_calendar(x: date) -> IsoCalendarDate:
    """A week belongs to the year of its Thursday."""
    thursday = x.toordinal() - x.weekday() + 3
    year = year_month_day(thursday)[0]
    return _week_date(year, (thursday - _start_of_month(year, 1)) // 7 + 1, x.isoweekday())


@declare(split="none")
def _week_date(*parts: Any) -> IsoCalendarDate:
    return IsoCalendarDate(*parts)


def _define_replace(cls: type, names: tuple[str, ...]) -> None:
    @declare(method=(cls, "replace"), split="none")
    def replaced(x: Any, /, *given: Any, **named: Any) -> Any:
        changes = dict(zip(names, given, strict=False))
        if len(given) > len(names) or not named.keys() <= set(names) - changes.keys():
            refuse(f"this use of `{cls.__name__}.replace` is not supported", f"give only {', '.join(names)}")
        changes |= named
        return call(cls, *[changes[name] if name in changes else get_attribute(x, name) for name in names])


_define_replace(date, ("year", "month", "day"))
_define_replace(datetime, ("year", "month", "day", "hour", "minute", "second", "microsecond"))
