"""A table with awkward values, for the tests of aggregates and windows."""

import datetime
import math
import random
from decimal import Decimal

import pyarrow as pa

AWKWARD = [math.nan, math.inf, -math.inf, -0.0, 0.0, 1.0, 1.5, 2.5, -1e300]


def register_measurements(session, count=60):
    """The view `t`, in one partition so that Spark adds in the order of the rows. `id` is unique."""
    rng, start = random.Random(count), datetime.datetime(2021, 1, 28, tzinfo=datetime.UTC)

    def column(type, draw):
        return pa.array([None if rng.random() < 0.15 else draw() for _ in range(count)], type)

    groups = ["single", "pair", "pair", *(rng.choice(["a", "é", "", None]) for _ in range(count - 3))]
    columns = {
        "id": pa.array(range(count), pa.int32()),
        "g": pa.array(groups),
        "i": column(pa.int32(), lambda: rng.randint(-6, 6)),
        "big": column(pa.int64(), lambda: rng.randint(2**61, 2**62)),
        "x": column(pa.float64(), lambda: rng.gauss(3, 10)),
        "y": column(pa.float64(), lambda: rng.gauss(1e6, 1)),
        "odd": column(pa.float64(), lambda: rng.choice(AWKWARD)),
        "f": column(pa.float32(), lambda: rng.randint(-20, 20) / 10),
        "b": column(pa.bool_(), lambda: rng.random() < 0.7),
        "s": column(pa.string(), lambda: rng.choice(["", "a", "ab", "é", "日本", "\U0001f600", "\uffff"])),
        "price": column(pa.decimal128(7, 2), lambda: Decimal(rng.randint(-300, 300)) / 100),
        "medium": column(pa.decimal128(19, 0), lambda: Decimal(rng.randint(2**61, 2**62))),
        "wide": column(pa.decimal128(38, 4), lambda: Decimal(f"{rng.randint(-(10**32), 10**32)}e-4")),
        "day": column(pa.date32(), lambda: start.date() + datetime.timedelta(rng.randint(0, 70))),
        "moment": column(pa.timestamp("us", "UTC"), lambda: start + datetime.timedelta(hours=rng.randint(0, 1500))),
    }
    session.createDataFrame(pa.table(columns)).coalesce(1).createOrReplaceTempView("t")
