"""Integer, float and boolean arithmetic."""

import math

import numpy as np


def int_start_float_finish(x, n):
    """Variables start as ints and become floats in a loop; / on two ints gives a float."""
    total = 0
    weight = 1
    for k in range(1, n + 1):
        total += weight * x
        weight = weight * x / 2 + k / n
    return total + x * (weight / 4)


def floored_division(x, a, b):
    """// and % round toward minus infinity for ints and floats, whichever operand is negative."""
    q, r = divmod(a, b)
    angle = x[0] % x[1]
    turns = x[0] // x[1]
    return angle * angle + turns * x[1] + q * x[0] + r * x[1] + (a >> 1) * x[0]


def rounding_modes(x, h):
    """round goes to the even neighbour, int truncates, floor and ceil do neither, and none has a slope."""
    weights = round(h) + 10 * int(h) + 100 * math.floor(h) + 1000 * math.ceil(h)
    fraction = x - math.floor(x)
    return 0.001 * weights * x + fraction * fraction * int(x)


def polynomial_at_zero(x, coefficients):
    """x**k with k = 0, 1, 2, ... has a finite gradient at x == 0 and at negative x."""
    total = 0.0
    for k, c in enumerate(coefficients):
        total += c * x**k
    return total + x**2.0


def learned_exponent(p, bases):
    """The gradient with respect to a positive exponent is zero, not NaN, where the base is zero."""
    return p[0] * np.sum(bases ** p[1])


def negative_int_powers(x, n):
    """An int to a negative int power is a float, and ** binds tighter than unary minus."""
    total = 0.0
    for k in range(-n, 2):
        total += 2**k * x + (-1) ** k * x * x
    return total - x**2 + 10**-2 * x


def series_with_factorials(x, terms):
    """A Python int keeps growing past 64 bits; it must never wrap around."""
    factorial = 1
    total = 1.0
    for k in range(1, terms):
        factorial *= k
        total += x**k / factorial
    return np.log(total)


def counting_with_bools(x, a, b):
    """Python bools add as ints, while NumPy bools add as logical or."""
    python_count = (a > 0) + (b > 0)
    numpy_count = (x[0] > 0.0) + (x[1] > 0.0)
    mask = (x > 0.0) + (x > 1.0)
    return python_count * x[0] + numpy_count * x[1] * x[1] + np.sum(mask * x) + np.sum(~mask) * x[2]


def narrow_dtypes(x, table, counts, bump):
    """Python scalars adopt an array's narrow dtype: float32 absorbs tiny terms and uint8 wraps."""
    kept = ((table + 1e-9) - table) * 1e9
    wrapped = counts + bump
    return np.sum(x * kept) + 0.01 * np.sum(x * x * wrapped)


CASES = {
    int_start_float_finish: [(0.7, 4), (0.7, 0), (-1.3, 1)],
    floored_division: [
        (np.array([-7.3, 2.0]), -7, 2),
        (np.array([5.1, -1.5]), 7, -3),
        (np.array([5.1, 1.5]), 7, 3),
    ],
    rounding_modes: [(2.3, 2.5), (-1.6, -0.5), (-3.2, -3.5)],
    polynomial_at_zero: [(0.0, [2.0, -3.0, 0.5, 1.0]), (-1.5, [2.0, -3.0, 0.5, 1.0]), (0.0, [4.0])],
    learned_exponent: [
        (np.array([1.2, 1.7]), np.array([0.0, 0.5, 2.0])),
        (np.array([1.2, 0.4]), np.array([0.0, 3.0])),
        (np.array([0.8, -1.1]), np.array([0.7, 3.0])),
    ],
    negative_int_powers: [(0.9, 3), (-0.4, 0)],
    series_with_factorials: [(1.5, 8), (14.0, 30)],
    counting_with_bools: [(np.array([0.5, 1.5, -0.7]), 1, 2), (np.array([-0.5, -1.5, 2.7]), 1, -2)],
    narrow_dtypes: [
        (
            np.array([0.5, -1.0, 1.5]),
            np.array([1.0, 0.0, 3.0], dtype=np.float32),
            np.array([10, 100, 250], dtype=np.uint8),
            200,
        ),
        (np.array([0.5, -1.0]), np.array([0.0, 0.0], dtype=np.float32), np.array([1, 2], dtype=np.uint8), 3),
    ],
}
