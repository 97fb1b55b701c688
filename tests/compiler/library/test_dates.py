"""Dates, datetimes and durations."""

import itertools
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest

import lantern
from tests.compiler.library.rows import check_rows, columns_of, on_row
from tests.oracle import check_gradients, check_values

DAYS = [date.min, date(1582, 10, 10), date(1900, 3, 1), date(1969, 12, 31), date(1995, 3, 15), date(2000, 2, 29)]
DAYS += [date(2020, 12, 31), date(2021, 1, 3), date(2024, 12, 30), date.max]
MOMENTS = [datetime.min, datetime(1969, 12, 31, 23, 59, 59, 999_999), datetime(1970, 1, 1), datetime.max]
MOMENTS += [datetime(2024, 2, 29, 13, 5, 9, 1), datetime(2024, 2, 29, 1, 30)]

CUTOFF, WEEK = date(1995, 3, 15), timedelta(weeks=1)
HOLIDAYS, RATES = {date(2020, 12, 31), date.min}, {date(2000, 2, 29): 0.5}


def parts(d):
    return d.year, d.month, d.day, d.weekday(), d.isoweekday(), d.toordinal(), d.isocalendar(), str(d)[:], bool(d)


def compared(a, b):
    constants = a < CUTOFF, a >= date(2000, 2, 29), a in HOLIDAYS, RATES.get(a), a in (CUTOFF, b), a == None  # noqa: E711
    return a == b, a > b, constants, max(a, b), (a - b).days, a - b > WEEK, isinstance(a, date), a + timedelta(days=30)


def timed(a, b):
    gap = a - b
    clock = a.hour, a.minute, a.second, a.microsecond, a.date(), a.year, a.weekday(), isinstance(a, date)
    return clock, a <= b, a == a.date(), gap, gap.days, gap.seconds, gap.total_seconds(), a - timedelta(hours=36)


def durations(a, b, n):
    gap, step = a - b, timedelta(n, minutes=-n, milliseconds=7 * n)
    scaled = step * n, n * step, step * 0.3, step / 7, gap // 7, timedelta(days=n / 3), timedelta(hours=1.5)
    scaled += step * np.int64(n), np.float32(0.5) * step, step / np.float64(7), step // np.int32(7)
    return -gap, abs(gap), bool(gap), gap + step, gap.microseconds, scaled, gap / step, gap // step, gap % step


def made(year, month, day):
    found = date(year, month, day)
    return found, found.replace(day=1), date.fromordinal(day), datetime(year, month, day, 5).replace(minute=day)


def written(d):
    text = d.strftime("%d/%m/%Y")
    return text[3:], f"{d}|{d:%b}"[:], d.isoformat(), type(d).fromisoformat(d.isoformat()), repr(d)


def written_with_the_time(t):
    return written(t), datetime.strptime(f"{t.day} 2001", "%d %Y")


def counted(a, b):
    day, seen = a, {}
    while day < b and len(seen) < 5:
        seen[day] = day.weekday()
        day += WEEK if day.day % 2 else timedelta(1)
    return day, seen, CUTOFF in seen, a in {date(1995, 3, 15), date(1900, 3, 1)}, sorted([b, a])


def mixed(d, t):
    return d < t if d.day % 2 else t - d


def case(f, rows, *marks):
    return pytest.param(f, rows, id=f.__name__, marks=marks)


THOROUGH = pytest.mark.thorough
CASES = [
    case(parts, DAYS + [date.fromordinal(n) for n in range(1, date.max.toordinal(), 997)]),
    case(compared, list(itertools.product(DAYS, DAYS))),
    case(timed, list(itertools.product(MOMENTS, MOMENTS))),
    case(durations, list(itertools.product(MOMENTS, MOMENTS, [-3, 0, 1, 1000])), THOROUGH),
    case(
        made,
        list(itertools.product([0, 1, 1900, 2000, 2023, 9999, 10000], range(14), [0, 1, 28, 29, 30, 31, 32])),
        THOROUGH,
    ),
    case(written, DAYS, THOROUGH),
    case(written_with_the_time, MOMENTS, THOROUGH),
    case(counted, list(itertools.product(DAYS, DAYS)), THOROUGH),
    case(mixed, list(itertools.product(DAYS, MOMENTS)), THOROUGH),
]


@pytest.mark.parametrize(("f", "rows"), CASES)
def test_dates_act_as_pythons(f, rows):
    check_rows(f, rows)


@pytest.mark.thorough
@pytest.mark.parametrize(("f", "rows"), CASES)
def test_so_they_do_on_llvm(f, rows):
    check_rows(f, rows, "llvm")


def test_dates_are_arguments_and_a_float_beside_them_has_its_derivative():
    def discounted(rate, due):
        return (1 + rate) ** ((CUTOFF - due).days / 365) if due > CUTOFF else rate

    check_gradients(discounted, *[(0.05, day) for day in DAYS[3:8]])


def test_a_datetime_with_a_zone_can_only_be_passed_along():
    aware = datetime(2020, 1, 1, tzinfo=UTC)
    check_values(lambda t: t, (aware,))
    with pytest.raises(lantern.CompileError, match="a datetime with a time zone"):
        lantern.diff(on_row)(lambda t: t == aware, columns_of([(datetime(2020, 1, 1),)]), 0)


@pytest.mark.parametrize("f", [lambda t: t.timestamp(), lambda t: t.fold, lambda t: date.today()])
def test_the_rest_is_refused(f):
    with pytest.raises(lantern.CompileError, match="is not supported"):
        lantern.diff(on_row)(f, columns_of([(datetime(2020, 1, 1),)]), 0)
