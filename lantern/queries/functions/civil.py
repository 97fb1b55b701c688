"""The proleptic Gregorian calendar, in terms. A date is its days since 1970."""

from __future__ import annotations

from typing import NamedTuple

from lantern.queries.terms import Operand, Term, as_integer, equal, term, where

WEEKDAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_DAYS_IN_400_YEARS = 146_097
_MARCH_OF_YEAR_0 = -719_468
_JANUARY = 306  # days after the first of March


class Civil(NamedTuple):
    year: Term
    month: Term
    day: Term

    @property
    def months(self) -> Term:
        """Since the start of year 0."""
        return self.year * 12 + self.month - 1


def civil_of(days: Term) -> Civil:
    """By Neri and Schneider's method. Its years begin in March, so that a leap day comes last."""
    quarters = (days - _MARCH_OF_YEAR_0) * 4 + 3
    century = quarters // _DAYS_IN_400_YEARS
    in_century = (quarters - century * _DAYS_IN_400_YEARS) | 3
    year = in_century * 2_939_745 >> 32  # over 1461
    in_year = (in_century - year * 1461) >> 2
    is_next = in_year >= _JANUARY
    month = (in_year * 2141 + 197_913) >> 16
    day = in_year - _days_before(month) + 1
    return Civil(century * 100 + year + as_integer(is_next), where(is_next, month - 12, month), day)


def _days_before(month: Term) -> Term:
    """From March, which is 3, to a month up to 14."""
    return (month * 979 - 2919) >> 5


def days_of(year: Term, month: Operand, day: Operand) -> Term:
    is_early = term(month) < 3
    year, month = year - as_integer(is_early), where(is_early, term(month) + 12, month)
    century = year // 100
    return (year * 1461 >> 2) - century + (century >> 2) + _days_before(month) + day + (_MARCH_OF_YEAR_0 - 1)


def length_of(year: Term, month: Term) -> Term:
    is_leap = equal(year & where(equal(year % 100, 0), 15, 3), 0)
    return where(equal(month, 2), as_integer(is_leap) + 28, (month ^ month >> 3) | 30)


def weekday_of(days: Term) -> Term:
    """Monday is 0."""
    return (days + 3) % 7


def months_later(days: Term, months: Operand) -> Term:
    """A day that the month lacks becomes its last."""
    start = civil_of(days)
    total = start.months + months
    year, month = total // 12, total % 12 + 1
    last = length_of(year, month)
    return days_of(year, month, where(start.day > last, last, start.day))


def is_date(year: Term, month: Term, day: Term) -> Term:
    return (month >= 1) & (month <= 12) & (day >= 1) & (day <= length_of(year, month))


def day_in_year(days: Term) -> Term:
    return days - days_of(civil_of(days).year, 1, 0)
