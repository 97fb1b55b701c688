"""Rounding, casts between floats and decimals, and the functions of numbers."""

import itertools
import math
import random
from decimal import Decimal

import pytest

from tests.spark.flare.oracle import agree, fail_alike

thorough = pytest.mark.thorough
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, math.inf, -math.inf, math.nan, 1e300, 5e-324, None]


def frame_of(session, rows, schema):
    return session.createDataFrame(rows, schema).coalesce(1)


def doubles(session, count):
    """Ties and their neighbours, powers of two, and numbers with all their digits."""
    rng = random.Random(0)
    ties = [float(f"{rng.randrange(10 ** rng.randint(0, 15))}5e-{rng.choice([1, 3, 3, 7])}") for _ in range(count)]
    values = [
        *ties,
        *(math.nextafter(x, rng.choice([0, math.inf])) for x in ties),
        *(2.0**n for n in range(-26, 53, 2)),
    ]
    values += [rng.uniform(1, 9) * 10.0 ** rng.randint(-8, 15) for _ in range(count)]
    rows = [*SPECIAL, 1e20, 999.995, 1e15 - 0.125, *(rng.choice([x, -x]) for x in values)]
    return frame_of(session, [(x,) for x in rows], "x double")


def decimals(session, count, types):
    rng = random.Random(1)

    def one(precision, scale):
        digits = rng.choice(
            [rng.randrange(10 ** rng.randint(1, precision - 1)), 5 * 10 ** rng.randrange(precision - 1)]
        )
        return Decimal(f"{rng.choice('+-')}{digits}e-{scale}")

    rows = [tuple(one(*type) for type in types) for _ in range(count)] + [(None,) * len(types)]
    rows += [tuple(Decimal(f"{digits}e-{scale}") for _, scale in types) for digits in (0, 1, 2**53 + 1)]
    return frame_of(session, rows, ", ".join(f"{name} decimal{type}" for name, type in zip("abc", types, strict=False)))


def test_floats_are_rounded_by_their_texts(session):
    casts = "try_cast(x as decimal(12, 2))", "try_cast(x as decimal(38, 18))"
    agree(doubles(session, 50).selectExpr("x", "round(x, 2)", "bround(x, 2)", "round(x)", *casts))


@thorough
def test_floats_at_every_scale(session):
    frame = doubles(session, 1500)
    rounded = [f"{name}(x, {n})" for name in ("round", "bround") for n in (0, 2, 6, 10, 15, 22, -1, -3)]
    agree(frame.selectExpr("x", *rounded, "round(float(x), 2)", "bround(float(x), 6)"))
    agree(frame.selectExpr("x", *(f"try_cast(x as decimal({type}))" for type in ("18, 6", "14, 0", "5, 2", "15, 15"))))
    wide = [f"try_cast(x as decimal(38, {scale}))" for scale in (0, 6, 18, 24, 38)]
    agree(frame.selectExpr("x", *wide, "try_cast(float(x) as decimal(25, 10))"))


def test_decimals_as_floats(session):
    frame = decimals(session, 100, [(18, 4), (38, 38), (38, 0)])
    agree(frame.selectExpr("a", "double(a)", "float(a)", "double(b)", "float(b)", "double(c)"))


@thorough
@pytest.mark.parametrize("type", [(18, 4), (38, 18), (38, 37), (20, 0)])
def test_rounding_decimals(session, type):
    scaled = [f"{name}(a, {n})" for name in ("round", "bround", "floor", "ceil") for n in (-1, 0, 2, 20)]
    # As texts, since Spark's `collect` pads a tiny decimal with zeros.
    texts = [f"string({x})" for x in ("a", "floor(a)", "ceil(a)", *scaled)]
    agree(decimals(session, 300, [type]).selectExpr(*texts, "double(a)", "float(a)"))


@thorough
def test_integers(session):
    session.conf.set("spark.sql.ansi.enabled", False)
    values = [0, 1, -1, 15, 25, -25, 20, 21, 127, 2**31 - 1, -(2**31), 2**63 - 1, -(2**63), None]
    frame = frame_of(session, list(itertools.product(values, [0, 1, 31, 32, 65, -1])), "l long, n int")
    forms = (
        *(
            "round({}, -1)",
            "bround({}, -1)",
            "round({}, 1)",
            "{} << n",
            "{} >> n",
            "{} >>> n",
            "~{}",
            "{} & n",
            "{} | n",
        ),
        *("{} ^ n", "bit_count({})", "getbit({}, n & 7)"),
    )
    each = [form.format(x) for form in forms for x in ("l", "int(l)", "tinyint(l)")]
    agree(frame.selectExpr("l", "n", "factorial(int(l))", "floor(l)", "bit_count(l > 0)", *each))


def test_functions_of_reals(session):
    session.conf.set("spark.sql.ansi.enabled", False)
    values = [*SPECIAL, 0.3, -7.25, 100.0, 1e-20, -1e10]
    frame = frame_of(session, [(f"{x} {y}", x, y) for x in values for y in values], "s string, x double, y double")
    exact = [f"{name}(x)" for name in ("sqrt", "rint", "sign", "degrees", "radians", "floor", "ceil")]
    agree(frame.selectExpr("x", "y", *exact, "width_bucket(x, y, 3, 7)", "cast(x as decimal(4, 2))"))
    names = "cbrt exp expm1 ln log2 log10 log1p sin cos tan cot sec csc asin acos atan sinh cosh tanh asinh acosh atanh"
    near = [*(f"{name}(x)" for name in names.split()), *(f"{name}(x, y)" for name in ("pow", "atan2", "hypot", "log"))]
    agree(frame.selectExpr("s", *near), tolerance=1e-15)


@thorough
def test_what_is_not_finite_under_ansi_mode(session):
    frame = frame_of(session, [(math.nan,), (1.5,)], "x double")
    agree(frame.selectExpr("cast(x as decimal(4, 2))", "cast(x * double('inf') as decimal(4, 2))"))


@thorough
@pytest.mark.parametrize(
    ("expression", "condition"),
    [
        ("round(n, -1)", "ARITHMETIC_OVERFLOW"),
        ("cast(x as decimal(4, 2))", "NUMERIC_VALUE_OUT_OF_RANGE"),
        ("round(d, -1)", "NUMERIC_VALUE_OUT_OF_RANGE"),
        ("floor(x * 1e30)", "ARITHMETIC_OVERFLOW"),
        ("getbit(n, n)", "INVALID_PARAMETER_VALUE"),
    ],
)
def test_errors(session, expression, condition):
    frame = frame_of(session, [(2**31 - 1, 99.995, Decimal(10**38 - 1))], "n int, x double, d decimal(38, 0)")
    fail_alike(frame.selectExpr(expression), condition)
