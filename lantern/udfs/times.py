"""Arrow columns of dates and timestamps as counts from 1970-01-01, on the clock that a Python UDF would see."""

from __future__ import annotations

import time
from bisect import bisect_left
from datetime import date

import numpy as np
import pyarrow as pa

from lantern.compiler.boundary.packing import DAY, SECOND

EPOCH = date(1970, 1, 1).toordinal()
_SECONDS_A_DAY = DAY // SECOND


def days_of(column: pa.Array) -> np.ndarray:
    return column.cast(pa.date32()).view(pa.int32()).to_numpy()


def microseconds_of(column: pa.Array) -> np.ndarray:
    """Spark shows an instant to Python in the zone of the process, and not in that of the column or the session."""
    counts = column.cast(pa.timestamp("us", column.type.tz)).view(pa.int64()).to_numpy()
    return counts if column.type.tz is None else counts + _local_offsets(counts // SECOND) * SECOND


def _local_offsets(seconds: np.ndarray) -> np.ndarray:
    """No zone has changed its clocks and changed them back within a day, so most days need only a look at each end."""
    encoded = pa.array(seconds // _SECONDS_A_DAY * _SECONDS_A_DAY).dictionary_encode()
    midnights, day = encoded.dictionary.to_numpy(), encoded.indices.to_numpy()
    first, last = _offsets_at(midnights), _offsets_at(midnights + _SECONDS_A_DAY)
    changes = midnights + _SECONDS_A_DAY
    for index in np.flatnonzero(first != last):
        changes[index] = _first_change(int(midnights[index]))
    return np.where(seconds < changes[day], first[day], last[day])


def _offsets_at(seconds: np.ndarray) -> np.ndarray:
    return np.array([time.localtime(each).tm_gmtoff for each in seconds.tolist()], np.int64)


def _first_change(midnight: int) -> int:
    day, before = range(midnight, midnight + _SECONDS_A_DAY), time.localtime(midnight).tm_gmtoff
    return midnight + bisect_left(day, True, key=lambda second: time.localtime(second).tm_gmtoff != before)
