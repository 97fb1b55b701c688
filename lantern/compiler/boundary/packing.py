"""Strings, dates and durations as the numbers in which compiled code holds them, and back.

| Class | Fields |
| --- | --- |
| `str` | A vector of code points that is never written again, a start in it and a length |
| `date` | The ordinal |
| `datetime` | The ordinal, and the microseconds since midnight |
| `timedelta` | The days, and the microseconds of less than a day |
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np

from lantern.compiler.boundary.actions import Mailbox
from lantern.errors import CompileError

CODE = np.dtype(np.int32)
SECOND = 1_000_000
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86400 * SECOND
_ENCODING = "utf-32-le", "surrogatepass"


def unpack(cls: type, *fields: Any) -> Any:
    if cls is str:
        codes, start, length = fields
        return spelled(codes[start : start + length])
    if cls is date:
        return date.fromordinal(*fields)
    days, microseconds = fields
    return (datetime.fromordinal(days) if cls is datetime else timedelta(days)) + timedelta(0, 0, microseconds)


def codes_of(text: str) -> np.ndarray:
    return np.frombuffer(str.encode(text, *_ENCODING), CODE)


def spelled(codes: np.ndarray) -> str:
    return codes.tobytes().decode(*_ENCODING)


def time_fields(x: date | timedelta) -> tuple[int, ...] | None:
    """None if it holds more than those."""
    if isinstance(x, timedelta):
        return x.days, x.seconds * SECOND + x.microseconds
    if not isinstance(x, datetime):
        return (x.toordinal(),)
    since_midnight = x.hour * HOUR + x.minute * MINUTE + x.second * SECOND + x.microsecond
    return (x.toordinal(), since_midnight) if x.tzinfo is None and not x.fold else None


def is_packable(x: date | timedelta) -> bool:
    return time_fields(x) is not None


def computed_time_fields(function: Callable[..., Any], *arguments: Any) -> tuple[int, ...]:
    if (fields := time_fields(function(*arguments))) is None:
        raise CompileError("a datetime with a time zone is not supported in compiled code", "leave out its offset")
    return fields


def vector_of(dtype_and_bytes: tuple[np.dtype, bytes]) -> np.ndarray:
    dtype, contents = dtype_and_bytes
    return np.frombuffer(contents, dtype)


def measure_codes(mailbox: Mailbox, make: Callable[..., str], *values: Any) -> list[int]:
    codes = mailbox[threading.get_ident()] = codes_of(make(*values))
    return [len(codes)]


def hand_over_codes(mailbox: Mailbox) -> list[np.ndarray]:
    return [mailbox.pop(threading.get_ident())]
