"""The parts of dates, and arithmetic on them."""

from __future__ import annotations

import numpy as np

from lantern.queries.functions.civil import civil_of
from lantern.queries.lowering import Call, function
from lantern.queries.terms import host
from lantern.queries.values import Value


@function("Year")
def _year(call: Call, x: Value) -> Value:
    return Value(call.type, civil_of(x.data).year, bounds=None if x.bounds is None else host(_years_of, x.bounds))


def _years_of(days: tuple[int, int] | None) -> tuple[int, int] | None:
    if days is None:
        return None
    first, last = np.array(days, "M8[D]").astype("M8[Y]").astype(np.int64) + 1970
    return int(first), int(last)
