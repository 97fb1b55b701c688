import math
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from tests.spark.flare.oracle import agree, fail_alike

NUMERALS = [
    *"""0 -0 +7 007 127 128 -128 -129 32768 2147483647 2147483648 -9223372036854775808 9223372036854775808 1.5 -1.5 1.
    .5 . - + -. 1.2.3 1e3 1E-2 1e+2 1e e1 1e400 1e-400 1d 1.5F 1L 1dd 0x10 0x1p3 -0X1.8P-1d 0x.p1 0x1p9999 1_000 1,000
    NaN nan -NaN -nan NaNd Infinity -Infinity +infinity INF -inf infinit true T yes N no FALSE on 0.005 -0.004 999.995
    999.994 1.00000005960464477539062500001 1.000000059604644775390625 3.4028235677973366e38 ١٢ 1e37 1e38 -0.0
    16777217 0.1 123456789012345678.9 99999999999999999999999999999999999999.5""".split(),
    *(None, "", " ", " 1 ", "\t1\n", "\x001", "1\x7f", "\xa01", "1 2", " true\n", "0" * 5000 + "1", "9" * 5000),
]
TYPES = (
    "boolean tinyint smallint int bigint float double decimal(5,2) decimal(38,0) decimal(38,20) decimal(2,2)".split()
)
FLOATS = [None, 0.0, -0.0, 1.0, 0.1, -1.5, 100.0, 1e7, 9999999.0, 1e-3, 9.9e-4, 1e10, 1.5e-20, 2.5, 0.125, 1234.565]


@pytest.mark.parametrize(("ansi", "cast"), [(True, "try_cast"), (False, "cast")])
def test_strings_to_numbers(session, ansi, cast):
    session.conf.set("spark.sql.ansi.enabled", ansi)
    frame = session.createDataFrame(list(enumerate(NUMERALS)), "id int, s string")
    agree(frame.selectExpr("id", "left(s, 40)", *(f"{cast}(s as {x})" for x in TYPES)))


def test_an_invalid_string_is_an_error_only_where_it_is_used(session):
    frame = session.createDataFrame([("1",), ("1.5",)], "s string")
    agree(frame.selectExpr("if(s like '%.%', 0, int(s))"))
    fail_alike(frame.selectExpr("int(s)"), "CAST_INVALID_INPUT")


@pytest.mark.parametrize("ansi", [True, pytest.param(False, marks=pytest.mark.thorough)])
def test_numbers_to_strings(session, ansi):
    session.conf.set("spark.sql.ansi.enabled", ansi)
    decimals = [None, *map(Decimal, "0 1e-20 -1e-7 1e-6 1.5 -0.001 0.125 -123456789012345678.5".split())]
    floats = [*FLOATS, math.nan, math.inf, -math.inf]
    rows = [(x, decimals[n % len(decimals)], (-7) ** n) for n, x in enumerate(floats)]
    values = ["x", "float(x)", "d", "cast(d as decimal(30, 3))", "cast(d as decimal(30, 6))", "n"]
    agree(
        session.createDataFrame(rows, "x double, d decimal(38, 20), n long").selectExpr(
            *("n", "string(n > 0)", "try_cast(d as string)"),
            *(f"string({x})" for x in values),
            *(f"format_number({x}, {places})" for x in values for places in (0, 2)),
            "format_number(x, int(n % 30))",
        )
    )


@pytest.mark.thorough
@pytest.mark.parametrize("value", [2e23, 2.0**-44, 5e-324, 2.82879384806159e17])
def test_digits_that_depend_on_the_version_of_java_are_left_to_spark(session, value):
    agree(session.createDataFrame([(value,)], "x double").selectExpr("string(x)"), native=False)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("dtype", "exponents"),
    [
        (np.float64, np.r_[-1021:52, 141:1023]),
        (np.float64, np.r_[-40:52]),
        (np.float32, np.r_[-125:23, 101:127]),
    ],
)
def test_random_floats_to_strings_and_back(session, dtype, exponents):
    chance, count = np.random.default_rng(0), 20_000
    values = np.ldexp(1 + chance.random(count), chance.choice(exponents, count))
    short = np.array([float(f"{x:.{n}e}") for x, n in zip(values, chance.integers(0, 16, count), strict=True)])
    values = np.concatenate([values, -short]).astype(dtype)
    frame = session.createDataFrame(pa.table({"x": values[np.abs(np.frexp(values)[0]) != 0.5]}))
    casts = "string(x)", "double(string(x))", "float(string(x))", "try_cast(string(x) as decimal(20, 6))"
    formats = [f"format_number(if(abs(x) between 1e-3 and 1e15, x, 0), {places})" for places in (2, 5, 18)]
    agree(frame.selectExpr("x", *casts, *formats), modes=["compiled"])
