"""Every function of `math`, on edge values, against CPython. One compiled function serves each group."""

import itertools
import math
import sys

import numpy as np
import pytest

import lantern
from lantern.compiler.library.python import maths_floats
from lantern.compiler.stage import rules
from tests.oracle import check_gradients, check_values, raising

pytestmark = pytest.mark.optimised

TINY, HUGE = 5e-324, sys.float_info.max
SIZES = [0.0, TINY, 3 * TINY, 1e-300, 0.3, 0.5, 1 - 2**-53, 1.0, 1.5, 2.0, 2.5, 3.0, 171.7, 710.0, 1e18, 1e300, HUGE]
FLOATS = [*SIZES, *(-x for x in SIZES), math.inf, -math.inf, math.nan]
INTEGERS = [0, 1, 2, 3, 6, 20, 21, 33, 66, 67, 2**32, 3037000499**2 - 1, 2**63 - 1, -1, -4, -(2**63)]

OF_A_FLOAT = """acos acosh asin asinh atan atanh cbrt ceil cos cosh degrees erf erfc exp exp2 expm1 fabs floor frexp
    gamma isfinite isinf isnan lgamma log log10 log1p log2 modf radians sin sinh sqrt tan tanh trunc ulp""".split()
OF_TWO_FLOATS = "atan2 copysign fmod hypot isclose log nextafter pow remainder".split()
OF_INTEGERS = "comb gcd lcm perm".split()
EXACT = "copysign fabs fmod frexp ldexp modf nextafter remainder ulp".split()


def outcome(function, *arguments):
    try:
        result = function(*arguments)
    except (ArithmeticError, ValueError, TypeError) as error:
        assert not isinstance(error, lantern.CompileError), error
        return type(error)
    return OverflowError if type(result) is int and not -(2**63) <= result < 2**63 else result


def agree(got, want, name):
    if type(got) is type(want) is float and name not in EXACT and math.isfinite(want) and want != 0:
        # CPython's own `lgamma` has no relative accuracy near its zeros.
        return math.isclose(got, want, rel_tol=1e-13, abs_tol=1e-15 if name == "lgamma" else TINY)
    return repr(got) == repr(want)


def call_chosen(position, functions, *arguments):
    for each, function in enumerate(functions):
        if each == position:
            return (function(*arguments),)


def check_group(names, cases):
    compiled, functions = lantern.diff(call_chosen), tuple(getattr(math, name) for name in names)
    disagreements = []
    for (position, name), case in itertools.product(enumerate(names), cases):
        got = outcome(lambda *given: compiled(*given)[0], position, functions, *case)
        if not agree(got, want := outcome(functions[position], *case), name):
            disagreements.append((name, case, got, want))
    assert disagreements == []
    for name, function in zip(names, functions, strict=True):
        assert not all(isinstance(outcome(function, *case), type) for case in cases), f"{name} never returns"


def test_every_function_is_known():
    lantern.diff(lambda: 0)()
    missing = [name for name, x in vars(math).items() if callable(x) and not rules.find(x)]
    assert [name for name in missing if name[0] != "_"] == []


def test_of_a_float():
    check_group(OF_A_FLOAT, [(x,) for x in FLOATS])


def test_of_two_floats():
    check_group(OF_TWO_FLOATS, list(itertools.product(FLOATS, FLOATS)))


@pytest.mark.parametrize("kind", [int, np.int64, np.float32])
def test_of_other_kinds_of_number(kind):
    names = [name for name in OF_A_FLOAT if name != "trunc" or kind is int]
    check_group(names, [(kind(x),) for x in (0, 1, -1, 2, 800, 2**53 + 1)])


def test_of_an_integer():
    check_group(["factorial"], [(n,) for n in range(-2, 23)])
    roots = np.random.default_rng(0).integers(1, 3037000500, 2000).tolist()
    check_group(["isqrt"], [(n,) for n in INTEGERS + [root**2 + step for root in roots for step in (-1, 0, 1)]])


def test_of_two_integers():
    pairs = list(itertools.product(INTEGERS, INTEGERS))
    check_group(OF_INTEGERS, [(a, b) for a, b in pairs if b < 100 or b > a])
    check_group(["gcd", "lcm"], [*pairs, (), (-4,), (12, 18, 8), (2**62, 2**62 - 1, 0)])


def test_ldexp():
    exponents = [0, 1, -1, -2, 53, 1023, 1024, 2097, 2098, -1022, -1073, -1074, -1075, -2098, 2**63 - 1, -(2**63)]
    check_group(["ldexp"], list(itertools.product(FLOATS, exponents)))


def test_frexp_around_every_power_of_two():
    check_group(["frexp"], [(math.nextafter(2.0**n, to),) for n in range(-1074, 1024) for to in (0, 2.0**n, HUGE)])


def test_wrong_types_and_counts():
    calls = (
        lambda x: math.factorial(x),
        lambda x: math.gcd(x, 2),
        lambda x: math.lcm(0, x),
        lambda x: math.isqrt(x),
        lambda x: math.ldexp(x, np.int64(2)),
        lambda x: math.sin(x, x),
        lambda x: math.pow(x),
        lambda x: math.pow(x, "2"),
        lambda x: math.fsum([x, None]),
        lambda x: math.trunc(np.float32(x)),
        lambda x: math.trunc(np.int64(x)),
    )
    check_values(call_chosen, *(raising(TypeError, position, calls, 2.0) for position in range(len(calls))))


def test_isclose_with_tolerances():
    cases = itertools.product([1.0, 0.0, math.inf], [1.05, 0.01], [0.1, 0.0, -1.0, math.nan], [0.0, 0.02, math.inf])
    calls = [raising(ValueError, *case) if case[2] < 0 else case for case in cases]
    check_values(lambda a, b, relative, absolute: math.isclose(a, b, rel_tol=relative, abs_tol=absolute), *calls)


def test_fsum_is_exact():
    r = np.random.default_rng(0)
    scattered = [r.normal(size=30) * 2.0 ** r.integers(-80, 80, 30) for _ in range(100)]
    cases = [
        *(np.concatenate([x, r.permutation(-x)[3:]]) for x in scattered),
        *(r.choice([1.0, -1.0, 2**-53, -(2**-53), 2**-54, 2**-106, -(2**-106), 0.0], 6) for _ in range(2000)),
        *map(np.array, itertools.product([HUGE, -HUGE, math.inf, -math.inf, math.nan, 1.0], repeat=3)),
        np.zeros(0),
    ]
    compiled = lantern.diff(lambda x: math.fsum(x))
    assert [repr(outcome(compiled, x)) for x in cases] == [repr(outcome(math.fsum, x)) for x in cases]


def test_of_iterables():
    def combine(p, q):
        return (
            math.dist(p, q),
            math.prod(p),
            math.prod(q, start=2.0),
            math.fsum(x * x for x in p),
            math.hypot(1, *(2, 3)),
        )

    check_values(combine, ((1, 2), (4, 6)))
    arrays = [[], [1e200, 1.0], [math.nan, math.inf], [1.0, 2.0, 3.0]]
    pairs = [(np.array(p[::-1]) * 1e-100, np.array(q)) for p, q in itertools.product(arrays, arrays)]
    check_values(combine, *((p, q) if len(p) == len(q) else raising(ValueError, p, q) for p, q in pairs))


def test_fma():
    """Python 3.13's, called by Lantern's name for it so that older Pythons test it too."""
    fma = lantern.diff(lambda x, y, z: maths_floats.fma(x, y, z))
    assert fma(1 + 2**-30, 1 - 2**-30, -1.0) == -(2**-60)
    assert math.isnan(fma(math.inf, 0.0, math.nan))
    assert [outcome(fma, math.inf, 0.0, 1.0), outcome(fma, HUGE, 2.0, 1.0)] == [ValueError, OverflowError]


def test_sumprod():
    sumprod = lantern.diff(lambda p, q: maths_floats.sumprod(p, q))
    assert repr(sumprod((1, 2), (3, 4))) == "11"
    assert sumprod((1e20, 0.1, -1e20), (1.0, 3.0, 1.0)) == 0.1 * 3.0
    assert sumprod((math.inf, 0.1, 1.0), (1.0, 3.0, 1.0)) == math.inf
    assert repr(sumprod(np.ones(3), np.arange(3.0))) == "np.float64(3.0)"
    assert outcome(sumprod, np.ones(3), np.ones(2)) is ValueError


def sum_over(point, unary, binary):
    x, y = point
    total = math.acosh(1 + x) + sum(math.modf(5 * x)) + math.frexp(9 * y)[0] + math.ldexp(x, 3) + math.ldexp(x - 0.3, 2)
    total += math.fsum([x, y, x * y]) + math.prod([x, y, x]) + math.dist((x, y, 1), (y, 2, x))
    for weight, function in enumerate(unary, 1):
        total += weight * function(x)
    for weight, function in enumerate(binary, 1):
        total += weight * function(y, x)
    return total


def test_gradients():
    unary = tuple(getattr(math, name) for name in OF_A_FLOAT if name not in ("acosh", "frexp", "modf"))
    binary = tuple(getattr(math, name) for name in OF_TWO_FLOATS)
    check_gradients(sum_over, ((0.3, 0.7), unary, binary), ((0.7, 1.9), unary, binary))


def test_gradients_in_every_quadrant():
    def signed(point):
        x, y = point
        return math.copysign(x, y) + 2 * math.fmod(x, y) + 3 * math.remainder(x, y) + 5 * (x % y) + 7 * math.atan2(x, y)

    check_gradients(signed, *[((x, y),) for x in (1.9, -1.9) for y in (0.7, -0.7)])


def test_hypot_is_smooth_where_one_side_is_zero():
    curvature = lantern.grad(lantern.grad(lambda x: math.hypot(x, 0.0, 4.0)))
    assert curvature(0.0) == pytest.approx(0.25)
    assert lantern.grad(lambda x: math.hypot(x, x))(0.0) == 0
