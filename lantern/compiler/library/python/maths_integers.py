"""The functions of `math` on integers. A result that needs more than 64 bits raises, but no step towards one does."""

from __future__ import annotations

import math
from operator import index
from typing import Any

from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def _counts(*given: Any) -> Any:
    counts = tuple([index(x) for x in given])
    if min(counts) < 0:
        raise ValueError("the arguments must be non-negative integers")
    return counts


@declare(math.factorial, compiled=True, folds=True)
def _factorial(n: Any, /) -> int:
    return _perm(n, n)


@declare(math.perm, compiled=True, folds=True)
def _perm(n: Any, k: Any = None, /) -> int:
    n, k = _counts(n, n if k is None else k)
    if k > n:
        return 0
    ways = 1
    for taken in range(k):
        ways *= n - taken
    return ways


@declare(math.comb, compiled=True, folds=True)
def _comb(n: Any, k: Any, /) -> int:
    n, k = _counts(n, k)
    ways = int(k <= n)
    for taken in range(min(k, n - k)):
        common = _gcd(ways, taken + 1)
        ways = ways // common * ((n - taken) // ((taken + 1) // common))
    return ways


@declare(math.gcd, compiled=True, folds=True)
def _gcd(*integers: Any) -> int:
    divisor = 0
    for each in integers:
        other = index(each)
        while other:
            divisor, other = other, divisor % other
    return abs(divisor)


@declare(math.lcm, compiled=True, folds=True)
def _lcm(*integers: Any) -> int:
    if not all([index(each) for each in integers]):
        return 0
    multiple = 1
    for each in integers:
        multiple = abs(multiple // _gcd(multiple, each) * index(each))
    return multiple


@declare(math.isqrt, compiled=True, folds=True)
def _isqrt(n: Any, /) -> int:
    (n,) = _counts(n)
    # Rounding can carry `n` up to the next square, but its root never falls below that of the last one.
    root = int(math.sqrt(n))
    return root - (root * root > n)
