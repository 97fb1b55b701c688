"""Dates and timestamps as text: casts, `date_format` and `from_unixtime`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lantern.queries import kinds
from lantern.queries.expressions import Expression
from lantern.queries.functions.casts import conversion
from lantern.queries.functions.civil import MONTHS, WEEKDAYS, civil_of, day_in_year, weekday_of
from lantern.queries.functions.date_patterns import Field, on_arrays, pattern_of, pieces_of, unsupported
from lantern.queries.functions.zones import DAY, HOUR, MINUTE, MOST_DAYS, SECOND, UTC, Zone, zone_of
from lantern.queries.lookups import Kernel
from lantern.queries.lowering import host_function


class _Times:
    def __init__(self, days: np.ndarray, micros: np.ndarray, offsets: np.ndarray) -> None:
        self.days, self.micros, self.offsets = days, micros, offsets

    @functools.cached_property
    def date(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return on_arrays(civil_of, self.days)


_Writer = Callable[[_Times], pa.Array]
_NUMBERS: dict[str, Callable[[_Times], np.ndarray]] = {
    **dict.fromkeys("ML", lambda times: times.date[1]),
    **dict.fromkeys("Qq", lambda times: (times.date[1] + 2) // 3),
    "d": lambda times: times.date[2],
    "D": lambda times: on_arrays(day_in_year, times.days),
    "H": lambda times: times.micros // HOUR,
    "k": lambda times: (times.micros // HOUR - 1) % 24 + 1,
    "K": lambda times: times.micros // HOUR % 12,
    "h": lambda times: (times.micros // HOUR - 1) % 12 + 1,
    "m": lambda times: times.micros // MINUTE % 60,
    "s": lambda times: times.micros // SECOND % 60,
}
_QUARTERS = {3: ("Q1", "Q2", "Q3", "Q4"), 4: ("1st quarter", "2nd quarter", "3rd quarter", "4th quarter")}


def _text(text: str) -> pa.Scalar:
    return pa.scalar(text, kinds.STRING)


def _joined(*parts: pa.Array | pa.Scalar) -> pa.Array:
    return pc.binary_join_element_wise(*parts, _text(""))


def _named(names: Sequence[str], positions: np.ndarray) -> pa.Array:
    return pa.array(names, kinds.STRING).take(positions)


def _padded(numbers: np.ndarray, width: int) -> pa.Array:
    return pc.ascii_lpad(pa.array(numbers).cast(kinds.STRING), width, "0")


def _year(years: np.ndarray, width: int) -> pa.Array:
    if width == 2:
        return _padded(abs(years) % 100, 2)
    signs = np.where(years < 0, 1, 2 * ((years >= 10**width) & (width >= 4)))
    digits = _padded(abs(years), width)
    return _joined(_named(("", "-", "+"), signs), digits) if signs.any() else digits


def _offset(micros: int, field: Field) -> str:
    hours, minutes = divmod(abs(micros) // MINUTE, 60)
    if field.letter == "X" and not hours and not minutes:
        return "Z"
    start = f"{'-' if micros < 0 and (hours or minutes) else '+'}{hours:02}"
    width = 2 if field.letter == "Z" else field.width
    return start if width == 1 and not minutes else f"{start}{':' * (width == 3)}{minutes:02}"


def _offsets(times: _Times, field: Field) -> pa.Array:
    distinct, positions = np.unique(times.offsets, return_inverse=True)
    return _named([_offset(int(x), field) for x in distinct], positions)


def _writer_of(field: Field) -> _Writer | None:
    letter, width = field
    if letter in _NUMBERS and width <= 2 + (letter == "D"):
        return lambda times: _padded(_NUMBERS[letter](times), width)
    if letter == "y" and width <= 6:
        return lambda times: _year(times.date[0], width)
    if letter == "S" and width <= 9:
        return lambda times: _padded(times.micros % SECOND * 1000 // 10 ** (9 - width), width)
    if field == ("a", 1):
        return lambda times: _named(("AM", "PM"), times.micros // (12 * HOUR))
    if letter in "XxZ" and width <= 3:
        return lambda times: _offsets(times, field)
    if letter in "MLQqE" and width <= 4:
        full = WEEKDAYS if letter == "E" else MONTHS
        names = _QUARTERS[width] if letter in "Qq" else [name if width == 4 else name[:3] for name in full]
        if letter == "E":
            return lambda times: _named(names, on_arrays(weekday_of, times.days))
        return lambda times: _named(names, _NUMBERS[letter](times) - 1)
    return None


def _fraction(times: _Times) -> pa.Array:
    return pc.ascii_rtrim(pc.ascii_rtrim(_joined(_text("."), _padded(times.micros % SECOND, 6)), "0"), ".")


def _writers_of(pattern: str) -> list[_Writer | str]:
    found = [_writer_of(x) if isinstance(x, Field) else x for x in pieces_of(pattern)]
    if None in found or all(isinstance(x, str) for x in found):
        raise unsupported(pattern)
    return [x for x in found if x is not None]


def _kernel(writers: list[_Writer | str], zone: Zone, unit: int = 1) -> Kernel:
    """A value counts so many microseconds."""

    def write(values: pa.Array, *_: pa.Scalar) -> tuple[pa.Array, np.ndarray]:
        counts = values.view(kinds.INT if unit == DAY else kinds.LONG).fill_null(0).to_numpy()
        zeros, troubles = np.zeros(len(counts), np.int64), np.zeros(len(counts), bool)
        if unit == DAY:
            times = _Times(counts, zeros, zeros)
        else:
            troubles = abs(counts * float(unit)) > MOST_DAYS * DAY
            offsets = on_arrays(zone.offset_at, counts * unit)
            days, micros = np.divmod(counts * unit + offsets, DAY)
            times = _Times(days, micros, offsets)
        texts = _joined(*(_text(x) if isinstance(x, str) else x(times) for x in writers))
        return pc.if_else(values.is_valid(), texts, None) if values.null_count else texts, troubles

    return write


@conversion(kinds.DATE.equals, kinds.STRING.equals, on_host=True)
def _date_to_text(x: Expression) -> Kernel:
    return _kernel(_writers_of("yyyy-MM-dd"), UTC, DAY)


@conversion(pa.types.is_timestamp, kinds.STRING.equals, on_host=True)
def _timestamp_to_text(x: Expression) -> Kernel:
    return _kernel([*_writers_of("yyyy-MM-dd HH:mm:ss"), _fraction], zone_of(x, x.arguments[0].type))


@host_function("DateFormatClass", "FromUnixTime", options=("timeZoneId",))
def _format(x: Expression) -> Kernel:
    zone = zone_of(x, x.arguments[0].type)
    return _kernel(_writers_of(pattern_of(x)), zone, SECOND if x.kind == "FromUnixTime" else 1)
