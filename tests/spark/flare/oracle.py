"""Holds `flare` to Spark's answers."""

import math
from decimal import Decimal
from unittest import mock

import pytest
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

from lantern.queries import loops
from lantern.spark import flare

# Or Spark would compute a query on local rows while planning it, and leave nothing to test.
LOCAL_ROWS_UNFOLDED = {
    "spark.sql.optimizer.excludedRules": "org.apache.spark.sql.catalyst.optimizer.ConvertToLocalRelation"
}
MODES = {"compiled": 0, "interpreted": math.inf}


def in_mode(name):
    return mock.patch.object(loops, "MOST_INTERPRETED", MODES[name])


def same(a, b, tolerance):
    if type(a) is not type(b):
        return False
    if isinstance(a, float):
        is_close = math.isclose(a, b, rel_tol=tolerance, abs_tol=tolerance / 1000)
        return repr(a) == repr(b) or (tolerance > 0 and is_close)
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(same(x, y, tolerance) for x, y in zip(a, b, strict=True))
    # Spark's transport pads the digits of a decimal below a millionth.
    return a.as_tuple() == b.as_tuple() if isinstance(a, Decimal) and b.adjusted() >= -6 else a == b


def differences(got, want, ordered=False, tolerance=0.0):
    def key(row):
        return [f"{x + 0.0:.6g}" if isinstance(x, float) else repr(x) for x in row], repr(row)

    if len(got) != len(want):
        return [f"{len(got)} rows, where Spark has {len(want)}"]
    pairs = zip(*(rows if ordered else sorted(rows, key=key) for rows in (got, want)), strict=True)
    return [
        f"{name}: {a!r}, where Spark has {b!r}, in the row that begins {tuple(theirs[:3])}"
        for ours, theirs in pairs
        for name, a, b in zip(theirs.__fields__, ours, theirs, strict=True)
        if not same(a, b, tolerance)
    ]


def agree(frame, ordered=False, native=True, tolerance=0.0, modes=tuple(MODES)):
    """Floats must have the same bits, unless there is a relative tolerance, as a sum in another order needs."""
    want, query = frame.collect(), flare(frame)
    for mode in modes:
        with in_mode(mode):
            found = differences(query.collect(), want, ordered, tolerance)
        assert not found, f"{mode}: " + "\n".join(found[:10])
        assert query.native == native, query.explain()
    return query


def fail_alike(frame, condition):
    """Spark raises an error of this class, and the engine does not miss it."""
    with pytest.raises((PySparkException, Py4JJavaError)) as sparks:  # PySpark does not convert them all
        frame.collect()
    query = flare(frame)
    assert query.native, query.explain()
    for mode in MODES:
        with in_mode(mode), pytest.raises(sparks.type) as raised:
            query.collect()
        error = raised.value if isinstance(raised.value, PySparkException) else raised.value.java_exception
        assert error.getCondition().startswith(condition)
