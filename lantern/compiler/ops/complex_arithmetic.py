"""The arithmetic and the elementary functions of complex numbers, as formulas on their parts.

Each formula is the function itself wherever it is selected, so its derivatives are the function's. The sign of a zero
decides the side of a branch cut, so no product with a zero part is left out.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from lantern.compiler.ir.nodes import Value, constant, literal
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.pairs import Parts

LARGEST_WHOLE_EXPONENT = 100  # up to which Python and NumPy multiply, and so keep a zero part exact
_SATURATED = 20.0  # where `tanh` is one to the last bit


def of_real(x: Value) -> Parts:
    return Parts(x, constant(0, x.dtype))


def _number(real: float, imag: float, like: Parts) -> Parts:
    return Parts(constant(real, like.real.dtype), constant(imag, like.real.dtype))


def select(condition: Value, a: Parts, b: Parts) -> Parts:
    return Parts(*(ew.select(condition, x, y) for x, y in zip(a, b, strict=True)))


def add(a: Parts, b: Parts) -> Parts:
    return Parts(*map(ew.add, a, b))


def subtract(a: Parts, b: Parts) -> Parts:
    return Parts(*map(ew.subtract, a, b))


def conjugate(z: Parts) -> Parts:
    return Parts(z.real, ew.negative(z.imag))


def scaled(z: Parts, factor: Value | float) -> Parts:
    return Parts(ew.multiply(z.real, factor), ew.multiply(z.imag, factor))


def multiply(a: Parts, b: Parts, times: Callable[[Value, Value], Value] = ew.multiply) -> Parts:
    real = ew.subtract(times(a.real, b.real), times(a.imag, b.imag))
    return Parts(real, ew.add(times(a.real, b.imag), times(a.imag, b.real)))


def divide(a: Parts, b: Parts) -> Parts:
    """Smith's method, which squares nothing and so does not overflow early."""
    is_flat = ew.greater_equal(ew.absolute(b.real), ew.absolute(b.imag))
    (larger, smaller), (first, second) = select(is_flat, b, swapped(b)), select(is_flat, a, swapped(a))
    is_zero = ew.equal(larger, 0)
    ratio = ew.select(is_zero, 0, ew.divide(smaller, larger))
    divisor = ew.select(is_zero, 0, ew.add(larger, ew.multiply(smaller, ratio)))
    crossed = ew.multiply(first, ratio)
    imag = ew.select(is_flat, ew.subtract(second, crossed), ew.subtract(crossed, second))
    return Parts(ew.divide(ew.add(first, ew.multiply(second, ratio)), divisor), ew.divide(imag, divisor))


def reciprocal(z: Parts) -> Parts:
    return divide(_number(1, 0, z), z)


def equal(a: Parts, b: Parts) -> Value:
    return ew.bitwise_and(*map(ew.equal, a, b))


def is_zero(z: Parts) -> Value:
    return equal(z, _number(0, 0, z))


def is_nan(z: Parts) -> Value:
    return ew.invert(equal(z, z))


def _is_infinite(x: Value) -> Value:
    return ew.equal(ew.absolute(x), math.inf)


def is_infinite(z: Parts) -> Value:
    return ew.bitwise_or(*map(_is_infinite, z))


def is_finite(z: Parts) -> Value:
    return ew.bitwise_and(*(ew.less(ew.absolute(x), math.inf) for x in z))


def magnitude(z: Parts) -> Value:
    return ew.hypot(*z)


def phase(z: Parts) -> Value:
    return ew.arctan2(z.imag, z.real)


def sign(z: Parts) -> Parts:
    size = magnitude(z)
    found = select(ew.equal(size, 0), _number(0, 0, z), Parts(ew.divide(z.real, size), ew.divide(z.imag, size)))
    axis = Parts(*(ew.select(_is_infinite(x), ew.copysign(1, x), 0) for x in z))
    return select(ew.not_equal(*map(_is_infinite, z)), axis, found)


def swapped(z: Parts) -> Parts:
    """An odd function that is real on the real axis has a twin that swaps the parts before it and after."""
    return Parts(z.imag, z.real)


def from_polar(size: Value, angle: Value) -> Parts:
    """A zero factor wins, so an infinite size at the angle zero stays real."""
    return Parts(_times(size, ew.cos(angle)), _times(size, ew.sin(angle)))


def _times(a: Value, b: Value) -> Value:
    """`chain`, with the sign that a plain product gives a zero."""
    product = ew.multiply(a, b)
    return ew.select(ew.equal(product, product), product, ew.chain(a, b))


def _infinite_if(is_infinite: Value, found: Parts) -> Parts:
    """An infinite size at an unknown angle is still infinite."""
    return Parts(
        ew.select(ew.bitwise_and(is_infinite, ew.not_equal(found.real, found.real)), math.inf, found.real), found.imag
    )


def exp(z: Parts) -> Parts:
    return _infinite_if(ew.equal(z.real, math.inf), from_polar(ew.exp(z.real), z.imag))


def expm1(z: Parts) -> Parts:
    half_sine = ew.sin(ew.multiply(z.imag, 0.5))
    drop = ew.multiply(ew.multiply(half_sine, half_sine), 2)
    real = ew.subtract(ew.multiply(ew.expm1(z.real), ew.cos(z.imag)), drop)
    return Parts(real, ew.multiply(ew.exp(z.real), ew.sin(z.imag)))


def log(z: Parts) -> Parts:
    return Parts(ew.log(magnitude(z)), phase(z))


def log1p(z: Parts) -> Parts:
    return log(Parts(ew.add(z.real, 1), z.imag))


def sqrt(z: Parts) -> Parts:
    """The larger part of the root is found without cancellation, and the other from it."""
    is_right, side = ew.greater_equal(z.real, 0), ew.copysign(1, z.imag)
    reach = ew.select(is_right, z.real, ew.negative(z.real))  # `absolute` would have no slope at zero
    larger = ew.sqrt(ew.add(ew.multiply(reach, 0.5), ew.multiply(magnitude(z), 0.5)))
    larger = ew.select(_is_infinite(z.imag), math.inf, larger)
    is_extreme = ew.bitwise_or(ew.equal(larger, 0), _is_infinite(z.imag))
    smaller = ew.select(is_extreme, z.imag, ew.divide(z.imag, ew.multiply(larger, 2)))
    return select(is_right, Parts(larger, smaller), scaled(Parts(smaller, larger), side))


def power(base: Parts, exponent: Parts) -> Parts:
    is_small = ew.less_equal(ew.absolute(exponent.real), LARGEST_WHOLE_EXPONENT)
    is_whole = ew.bitwise_and(is_small, equal(exponent, of_real(ew.floor(exponent.real))))
    count = ew.select(is_whole, ew.floor(exponent.real), 0)
    if literal(is_whole):
        found = _whole_power(base, count)
    else:  # for a whole exponent this factor is exactly one, and only carries the derivative
        rest = Parts(ew.subtract(exponent.real, count), exponent.imag)
        found = exp(_scaled_logarithm(rest, log(base)))
        found = (
            found if literal(is_whole) is False else select(is_whole, multiply(_whole_power(base, count), found), found)
        )
    return select(has_no_power(base, exponent), _number(math.nan, math.nan, base), found)


def _scaled_logarithm(exponent: Parts, logarithm: Parts) -> Parts:
    """Zero wins, unless the exponent is not finite. C's product then recovers an infinity only from two NaNs."""
    plain = multiply(exponent, logarithm)
    has_number = ew.bitwise_or(*(ew.equal(x, x) for x in plain))
    is_plain = ew.bitwise_or(
        ew.bitwise_and(is_infinite(exponent), has_number),
        ew.bitwise_and(is_nan(exponent), ew.invert(is_infinite(exponent))),
    )
    return select(is_plain, plain, multiply(exponent, logarithm, ew.chain))


def has_no_power(base: Parts, exponent: Parts) -> Value:
    return ew.bitwise_and(ew.invert(ew.bitwise_or(ew.greater(exponent.real, 0), is_zero(exponent))), is_zero(base))


def _whole_power(base: Parts, count: Value) -> Parts:
    known = literal(count)
    found: Parts | None = None if known else _number(1, 0, base)
    for bit in range(int(LARGEST_WHOLE_EXPONENT if known is None else abs(known)).bit_length()):
        base = multiply(base, base) if bit else base
        above = ew.floor(ew.multiply(ew.absolute(count), 0.5**bit))
        is_set = ew.not_equal(above, ew.multiply(ew.floor(ew.multiply(above, 0.5)), 2))
        if literal(is_set) is not False:
            found = base if found is None else select(is_set, multiply(found, base), found)
    assert found is not None
    return select(ew.less(count, 0), reciprocal(found), found)


def sinh(z: Parts) -> Parts:
    found = Parts(_times(ew.sinh(z.real), ew.cos(z.imag)), _times(ew.cosh(z.real), ew.sin(z.imag)))
    return _infinite_if(_is_infinite(z.real), found)


def cosh(z: Parts) -> Parts:
    found = Parts(_times(ew.cosh(z.real), ew.cos(z.imag)), _times(ew.sinh(z.real), ew.sin(z.imag)))
    return _infinite_if(_is_infinite(z.real), found)


def tanh(z: Parts) -> Parts:
    """This and the inverse functions are Kahan's formulas, which are right on both sides of each cut."""
    x = ew.select(ew.greater(ew.absolute(z.real), _SATURATED), ew.copysign(_SATURATED, z.real), z.real)
    tangent, sine = ew.tan(z.imag), ew.sinh(x)
    stretched = ew.multiply(ew.add(ew.multiply(tangent, tangent), 1), sine)
    divisor = ew.add(ew.multiply(stretched, sine), 1)
    found = _zero_where_it_was(
        z, Parts(ew.divide(ew.multiply(stretched, ew.cosh(x)), divisor), ew.divide(tangent, divisor))
    )
    return select(_is_infinite(z.real), of_real(ew.copysign(1, z.real)), found)


def _zero_where_it_was(z: Parts, found: Parts) -> Parts:
    """A part that is zero along a whole axis is so even at an unknown place on it."""
    return Parts(
        *(ew.select(ew.bitwise_and(ew.equal(x, 0), ew.not_equal(y, y)), x, y) for x, y in zip(z, found, strict=True))
    )


def _roots_about_one(z: Parts) -> tuple[Parts, Parts]:
    """Of `1 - z` and `1 + z`."""
    return sqrt(Parts(ew.subtract(1, z.real), ew.negative(z.imag))), sqrt(Parts(ew.add(z.real, 1), z.imag))


def arcsin(z: Parts) -> Parts:
    below, above = _roots_about_one(z)
    found = Parts(ew.arctan2(z.real, multiply(below, above).real), ew.arcsinh(multiply(conjugate(below), above).imag))
    return select(is_infinite(z), Parts(ew.arctan2(z.real, ew.absolute(z.imag)), ew.copysign(math.inf, z.imag)), found)


def arccos(z: Parts) -> Parts:
    below, above = _roots_about_one(z)
    real, imag = ew.multiply(ew.arctan2(below.real, above.real), 2), ew.arcsinh(multiply(conjugate(above), below).imag)
    limit = Parts(ew.absolute(phase(z)), ew.negative(ew.copysign(math.inf, z.imag)))
    return select(is_infinite(z), limit, Parts(real, imag))


def arccosh(z: Parts) -> Parts:
    below, above = (sqrt(Parts(ew.add(z.real, shift), z.imag)) for shift in (-1, 1))
    real, imag = ew.arcsinh(multiply(conjugate(below), above).real), ew.multiply(ew.arctan2(below.imag, above.real), 2)
    return select(is_infinite(z), Parts(constant(math.inf, real.dtype), phase(z)), Parts(real, imag))


def arctanh(z: Parts) -> Parts:
    side = ew.copysign(1, z.real)  # it is odd, and only the right half is free of cancellation
    x, y = scaled(z, side)
    gap, square = ew.subtract(1, x), ew.multiply(y, y)
    real = ew.log1p(ew.divide(ew.multiply(x, 4), ew.add(ew.multiply(gap, gap), square)))
    imag = ew.arctan2(ew.multiply(y, 2), ew.subtract(ew.multiply(gap, ew.add(x, 1)), square))
    limit = Parts(constant(0, x.dtype), ew.select(ew.equal(y, y), ew.copysign(math.pi / 2, y), y))
    return scaled(select(is_infinite(z), limit, Parts(ew.multiply(real, 0.25), ew.multiply(imag, 0.5))), side)


# By NumPy's names.
FUNCTIONS: dict[str, Callable[[Parts], Parts]] = {
    **{each.__name__: each for each in (exp, expm1, log, log1p, sqrt, sinh, cosh, tanh, sign, conjugate)},
    **{each.__name__: each for each in (arcsin, arccos, arccosh, arctanh)},
    "reciprocal": lambda z: select(is_zero(z), _number(math.nan, math.nan, z), reciprocal(z)),
    "exp2": lambda z: exp(scaled(z, math.log(2))),
    "log2": lambda z: scaled(log(z), 1 / math.log(2)),
    "log10": lambda z: scaled(log(z), 1 / math.log(10)),
    "sin": lambda z: swapped(sinh(swapped(z))),
    "cos": lambda z: conjugate(cosh(swapped(z))),
    "tan": lambda z: swapped(tanh(swapped(z))),
    "arcsinh": lambda z: swapped(arcsin(swapped(z))),
    "arctan": lambda z: swapped(arctanh(swapped(z))),
}
