"""What a UDF does with a batch of strings, dates or timestamps. These need no Java."""

import sys
import time
from datetime import date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from pyspark.sql.types import TimestampType

import lantern
from lantern.spark._udf import OverBatch
from lantern.udfs.arguments import prepared, value_at


def described(name, day):
    size = "long" if len(name) > 3 else "short" if name else None
    return None if name == "no" else (f"{name.upper()}-{day.year}" if size else name, size, day + timedelta(1))


def test_strings_and_dates_go_in_and_out():
    loop = OverBatch(described, pa.struct({"label": pa.string(), "size": pa.large_string(), "next": pa.date32()}))
    names = ["skipped é", "żółć", None, "", "no", "a😀", "x" * 100, "late"]
    days = [date(1960 + 10 * n, 12, 31) for n in range(7)] + [None]
    for column in pa.array(names), pa.array(names, pa.large_string()), pa.array(names).dictionary_encode():
        for rows in slice(1, None), slice(3, 6), slice(6, 7), slice(0):
            found = loop(column[rows], pa.array(days)[rows])
            found.validate(full=True)
            wanted = [None if None in row else described(*row) for row in zip(names[rows], days[rows], strict=True)]
            assert [each and tuple(each.values()) for each in found.to_pylist()] == wanted


def test_no_python_runs_for_a_row_of_ascii():
    def f(s):
        return f"{s.lower()}:{int(s[1:]) + int(float(s[1:]))}" if s[1:].isdigit() else s

    loop, events, column = OverBatch(f, pa.string()), [], pa.array([f"A{n}" for n in range(5000)])
    loop(column)
    sys.setprofile(lambda *event: events.append(event))
    try:
        found = loop(column)
    finally:
        sys.setprofile(None)
    assert found.to_pylist() == list(map(f, column.to_pylist()))
    assert len(events) < 1000


def test_another_batch_compiles_nothing():
    first = lantern.diff(lambda columns: [value_at(column, 0) for column in columns])
    for count, word in (1, "a"), (2, "éé"), (5, ""):
        columns = [word] * count, [date.min] * count, [datetime.max] * count, [[[1.5] * count]] * count, [7] * count
        found = first(tuple(prepared(pa.array(column), "it") for column in columns))
        np.testing.assert_equal(found, [column[0] for column in columns])
    assert first.cache_info().compiles == 1


@pytest.fixture(params=["America/New_York", "Australia/Lord_Howe"])
def local_zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


def test_a_timestamp_arrives_on_the_clock_of_the_process(local_zone):
    """As in a Python UDF. One without a zone stays as it is."""
    change = 1_710_054_000 * 10**6
    counts = [change - 1, change, -1, -(5 * 10**15), *range(1_704_067_200 * 10**6, 1_735_689_600 * 10**6, 1799 * 10**6)]
    loop = OverBatch(lambda t: t, pa.timestamp("us"))
    found = loop(pa.array(counts, pa.timestamp("us", "Asia/Tokyo")))
    assert found.to_pylist() == list(map(TimestampType().fromInternal, counts))
    assert loop(naive := pa.array(counts, pa.timestamp("us"))).equals(naive)


@pytest.mark.parametrize(
    ("kind", "column", "error", "message"),
    [
        (pa.string(), pa.array([1]), TypeError, "is string, but it returned <class 'int'>"),
        (pa.float64(), pa.array(["1"]), TypeError, "holds numbers, but it returned <class 'str'>"),
        (pa.date32(), pa.array([3_000_000], pa.date32()), OverflowError, "date value out of range"),
        (pa.timestamp("us", "UTC"), pa.array([1]), TypeError, 'return "timestamp_ntz"'),
        (pa.string(), pa.array([["a"]]), TypeError, "argument 1 of this udf is of type list"),
        (pa.string(), pa.array([b"\xc3", b"\xa9"]).view(pa.string()), ValueError, "a string that is not UTF-8"),
    ],
)
def test_what_does_not_fit_is_an_error(kind, column, error, message):
    with pytest.raises(error, match=message):
        OverBatch(lambda x: x, kind)(column)
