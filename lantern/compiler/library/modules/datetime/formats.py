"""Dates as text, and from it. Python does all but write a date in ISO's form."""

from __future__ import annotations

from datetime import date, datetime
from typing import Any

from lantern.compiler.boundary.actions import call_method
from lantern.compiler.library.modules.datetime.calendar import year_month_day
from lantern.compiler.library.modules.datetime.storage import fields_of, time_from_python
from lantern.compiler.library.python.strings.spelling import MINUS, ZERO, as_text
from lantern.compiler.library.python.strings.storage import put_code, room_for, text_from_python, text_in
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.text import text


@declare(method=(date, "isoformat", "__spell_out__"), compiled=True)
def _iso_date(x: date) -> str:
    year, month, day = year_month_day(fields_of(x)[0])
    room, digits = room_for(10), year * 10**6 + month * 10**3 + day
    for index in range(10):
        put_code(room, 9 - index, MINUS if index == 2 or index == 5 else ZERO + digits % 10)
        digits //= 10
    return text_in(room, 0, 10)


@declare(method=(datetime, "__spell_out__"))
def _spell_datetime(x: Any) -> Any:
    return text_from_python(str, x)


@declare(method=(datetime, "isoformat"))
def _iso_datetime(x: Any, sep: Any = "T", timespec: Any = "auto") -> Any:
    return text(call_method, "isoformat", x, sep, timespec)


@declare(method=(date, "strftime"))
def _formatted(x: Any, format: Any) -> Any:
    return text(call_method, "strftime", x, as_text(format))


def _define_reader(cls: type, name: str) -> None:
    @declare(class_attribute=(cls, name))
    def read(*given: Any) -> Any:
        return time_from_python(cls, call_method, name, cls, *map(as_text, given))


_define_reader(date, "fromisoformat")
_define_reader(datetime, "fromisoformat")
_define_reader(datetime, "strptime")
