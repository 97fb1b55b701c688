"""The functions of `math` that take floats apart, compare them, or combine many of them."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from lantern.compiler.library.python.maths import real
from lantern.compiler.library.slopes import derivative_order, detached, with_slope
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import number

LARGEST = sys.float_info.max

_real = declare()(lambda x: number(real(x), float))
_fused = declare()(lambda x, y, z: number(ew.fma(real(x), real(y), real(z)), float))


@declare(math.isclose, compiled=True, folds=True)
def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> bool:
    a, b, relative, absolute = _real(a), _real(b), _real(rel_tol), _real(abs_tol)
    if relative < 0 or absolute < 0:
        raise ValueError("tolerances must be non-negative")
    if a == b or math.isinf(a) or math.isinf(b):
        return a == b
    gap = abs(a - b)
    return gap <= relative * abs(a) or gap <= relative * abs(b) or gap <= absolute


@declare(math.modf, compiled=True, folds=True)
def _modf(x: Any, /) -> tuple[float, float]:
    x = _real(x)
    whole = float(np.trunc(x))
    return with_slope(math.copysign(0.0 if math.isinf(x) else x - whole, x), x), whole


@declare(math.remainder, compiled=True, folds=True)
def _remainder(x: Any, y: Any, /) -> float:
    x, y = _real(x), _real(y)
    rest = math.fmod(x, y)
    if 2 * abs(rest) > abs(y) or (2 * abs(rest) == abs(y) < math.inf and abs(math.fmod(x, 2 * y)) > abs(y)):
        return rest - math.copysign(y, rest)
    return rest


@declare(math.ulp, compiled=True, folds=True)
def _ulp(x: Any, /) -> float:
    size = abs(detached(_real(x)))
    if not math.isfinite(size):
        return size
    return size - math.nextafter(size, 0.0) if size == LARGEST else math.nextafter(size, math.inf) - size


@declare(compiled=True)
def _scaled(x: float, exponent: int) -> float:
    """In two steps, since the power of two may be out of range itself. Only the second can round."""
    half = exponent >> 1
    return x * float(np.power(2.0, half)) * float(np.power(2.0, exponent - half))


@declare(math.frexp, compiled=True, folds=True)
def _frexp(x: Any, /) -> tuple[float, int]:
    x = _real(x)
    if x == 0 or not math.isfinite(x):
        return x, 0
    exponent = math.floor(math.log2(abs(x))) + 1
    exponent -= abs(_scaled(x, -exponent)) < 0.5  # the logarithm of a number just below a power of two rounds up
    return _scaled(x, -exponent), exponent


@declare(math.ldexp, compiled=True, folds=True)
def _ldexp(x: Any, i: Any, /) -> float:
    if not isinstance(i, int):
        raise TypeError("Expected an int as second argument to ldexp.")
    fraction, exponent = _frexp(x)
    found = _scaled(fraction, min(max(exponent + min(max(int(i), -4000), 4000), -1100), 1100))
    if math.isinf(found) and math.isfinite(fraction):
        raise OverflowError("math range error")
    return found


@declare(math.hypot, compiled=True, folds=True)
def _hypot(*coordinates: Any) -> float:
    return _length([_real(x) for x in coordinates])


@declare(math.dist, compiled=True, folds=True)
def _dist(p: Any, q: Any, /) -> float:
    return _length([_real(a) - _real(b) for a, b in zip(p, q, strict=True)])


@declare(compiled=True)
def _length(sides: Any) -> float:
    length = 0.0
    for side in sides:
        length = float(np.hypot(length, detached(side)))
    if not derivative_order():
        return length
    # Differentiating that loop would meet a kink at a leading zero, where the length itself is smooth.
    squares = 0.0
    for side in sides:
        squares += np.square(np.divide(side, length or 1.0))
    root = np.sqrt(squares)
    return float(np.where(length == 0, root, with_slope(length, length * root)))


@declare(math.prod, compiled=True, folds=True)
def _prod(iterable: Any, /, *, start: Any = 1) -> Any:
    for factor in iterable:
        start = start * factor
    return start


@declare(compiled=True)
def _absorb(parts: list[float], x: float) -> None:
    """Add to a sum that is kept exactly, as floats of rising size whose bits do not overlap (Shewchuk)."""
    kept = 0
    for position in range(len(parts)):
        larger, smaller = (x, parts[position]) if abs(x) >= abs(parts[position]) else (parts[position], x)
        x = larger + smaller
        if error := smaller - (x - larger):
            parts[kept] = error
            kept += 1
    if not math.isfinite(x):
        raise OverflowError("intermediate overflow in fsum")
    while len(parts) > kept:
        parts.pop()
    if x:
        parts.append(x)


@declare(compiled=True)
def _rounded(parts: list[float]) -> float:
    total = error = 0.0
    while parts and not error:
        before, part = total, parts.pop()
        total = before + part
        error = part - (total - before)
    # If that addition was a tie, the parts that remain break it.
    if parts and (error < 0) == (parts[-1] < 0) and total + 2 * error - total == 2 * error:
        return total + 2 * error
    return total


@declare(math.fsum, compiled=True, folds=True)
def _fsum(seq: Any, /) -> float:
    parts: list[float] = []
    plain = infinities = specials = 0.0
    for item in seq:
        x = _real(item)
        plain += x
        if math.isfinite(x):
            _absorb(parts, detached(x))
        else:
            infinities += x if math.isinf(x) else 0.0
            specials += x
            parts.clear()
    if math.isnan(infinities):
        raise ValueError("-inf + inf in fsum")
    return with_slope(specials or _rounded(parts), plain)


def _if_python_has(name: str) -> list[Any]:
    return [getattr(math, name)] if hasattr(math, name) else []


@declare(*_if_python_has("fma"), compiled=True, folds=True)
def fma(x: Any, y: Any, z: Any, /) -> float:
    x, y, z = _real(x), _real(y), _real(z)
    found = _fused(x, y, z)
    if math.isnan(found) and not (math.isnan(x) or math.isnan(y) or math.isnan(z)):
        raise ValueError("invalid operation in fma")
    if math.isinf(found) and math.isfinite(x) and math.isfinite(y) and math.isfinite(z):
        raise OverflowError("overflow in fma")
    return found


@declare(*_if_python_has("sumprod"), compiled=True, folds=True)
def sumprod(p: Any, q: Any, /) -> Any:
    """Python's own floats are summed with their rounding errors, as CPython does."""
    total, error = 0, 0.0
    for a, b in zip(p, q, strict=True):
        product = a * b
        before, total = total, total + product
        if type(total) is float and type(product) is float:
            absorbed = total - before
            error += detached(_fused(a, b, -product) + (before - (total - absorbed)) + (product - absorbed))
    return total + error if type(total) is float and math.isfinite(error) else total
