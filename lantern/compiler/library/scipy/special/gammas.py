"""Products and quotients of gamma functions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from lantern.compiler.ir.types import FLOAT
from lantern.compiler.library.numpy.operands import broadcast, tensor
from lantern.compiler.library.scipy.limits import refuse_use
from lantern.compiler.library.scipy.special.scalars import element_of
from lantern.compiler.library.slopes import detached, with_slope
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.memory import new
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray

LOG_ROOT_TAU = math.log(math.tau) / 2
_FACTORIALS = tuple(float(math.factorial(n)) for n in range(23))  # all that a float holds exactly
_LONGEST_PRODUCT = 20  # of a binomial coefficient that is multiplied out, which keeps small whole ones exact


@declare(compiled=True)
def stirling_error(x: Any) -> Any:
    """What `gammaln` adds to Stirling's formula. Sums of these do not cancel as sums of `gammaln` do."""
    if x < 12:
        return special.gammaln(x) - (x - 0.5) * np.log(x) + x - LOG_ROOT_TAU
    r = 1 / (x * x)
    return (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680 - r * (1 / 1188 - r * (691 / 360360)))))) / x


@declare(compiled=True)
def log_beta(a: Any, b: Any) -> Any:
    """Of positive numbers."""
    powers = (a - 0.5) * np.log1p(b / a) + (b - 0.5) * np.log1p(a / b) + np.log(a + b) / 2
    return LOG_ROOT_TAU - powers + stirling_error(a) + stirling_error(b) - stirling_error(a + b)


@declare(compiled=True)
def _is_pole(x: Any) -> Any:
    return (x <= 0) & (x == np.floor(x))


@declare(compiled=True)
def _sign_of_gamma(x: Any) -> Any:
    return -1.0 if x < 0 and np.ceil(x) % 2 == 0 and x != np.ceil(x) else 1.0


@declare(compiled=True)
def _signed_log_beta(a: Any, b: Any) -> Any:
    if a > 0 and b > 0:
        return np.float64(-np.inf) if (a == np.inf) != (b == np.inf) else log_beta(a, b), 1.0
    a, b = (b, a) if _is_pole(b) and not _is_pole(a) else (a, b)
    sign = 1.0
    if _is_pole(a):
        if not _is_pole(a + b):
            return np.float64(np.inf), 1.0
        a, sign = 1 - a - b, 1.0 if b % 2 == 0 else -1.0  # the two poles cancel
    sign *= _sign_of_gamma(a) * _sign_of_gamma(b) * _sign_of_gamma(a + b)
    return special.gammaln(a) + special.gammaln(b) - special.gammaln(a + b), sign


@element_of(special.betaln)
def _betaln(a: Any, b: Any) -> Any:
    return _signed_log_beta(a, b)[0]


@element_of(special.beta)
def _beta(a: Any, b: Any) -> Any:
    size, sign = _signed_log_beta(a, b)
    return sign * np.exp(size)


@element_of(special.binom)
def _binom(n: Any, k: Any) -> Any:
    if _is_pole(n + 1) or not np.isfinite(k):
        return np.float64(np.nan)
    low = k if k < n - k else n - k
    is_reflected = low < -0.5  # so that a zero is one of a sine, with a slope, and not a pole of the divisor
    beta = _beta(n + 1 if is_reflected else 1 + n - k, -low if is_reflected else 1 + k)
    smooth = -np.sin(np.pi * low) / np.pi * beta if is_reflected else 1 / beta / (n + 1)
    count = detached(low if n == np.floor(n) else k)
    if count != np.floor(count) or count >= _LONGEST_PRODUCT:
        return smooth
    top, bottom = np.float64(count >= 0), 1.0
    for i in range(1, int(max(count, 0.0)) + 1):
        top, bottom = top * (detached(n) - (count - i)), bottom * i
    return with_slope(top / bottom, smooth)


@declare(compiled=True)
def _whole(x: Any) -> int:
    if int(x) != x:
        raise ValueError("`exact=True` needs whole numbers")
    return int(x)


@declare(special.comb, compiled=True, split="arrays", folds=True)
def _comb(N: Any, k: Any, *, exact: Any = False, repetition: Any = False) -> Any:
    if exact:
        n, k = _whole(N), _whole(k)
        if repetition and k == 0 and n >= 0:
            return 1
        n += k - 1 if repetition else 0
        return math.comb(n, k) if 0 <= k <= n else 0
    N, k = np.asarray(N), np.asarray(k)
    if repetition:
        return np.where((k == 0) & (N >= 0), 1, special.binom(N + k - 1, k))[()]
    return np.where((k >= 0) & (k <= N), special.binom(N, k), 0)[()]


@declare(special.factorial, compiled=True, split="arrays", folds=True)
def _factorial(n: Any, exact: Any = False) -> Any:
    is_scalar = np.isscalar(n)
    if np.asarray(n).dtype == bool:
        raise ValueError("`factorial` does not take booleans")
    if exact:
        if not is_scalar:
            refuse_use("special.factorial", "`exact=True` for an array", "leave out `exact`, or loop over the array")
        if not (isinstance(n, int | np.integer) or n < 0 or n in (0, 1)):
            raise ValueError("`exact=True` needs an integer")
        return math.factorial(int(n)) if n >= 0 else 0
    x = np.asarray(n, np.float64)
    smooth, is_listed = special.gamma(x + 1), (x == np.floor(x)) & (x >= 0) & (x < len(_FACTORIALS))
    listed = np.take(np.array(_FACTORIALS), np.where(is_listed, x, 0).astype(int))
    found = np.where(x < 0, 0, with_slope(np.where(is_listed, listed, smooth), smooth))
    return found.astype(np.float32 if isinstance(n, np.float32) else np.float64)[()] if is_scalar else found


@declare(special.perm, compiled=True, split="arrays", folds=True)
def _perm(N: Any, k: Any, exact: Any = False) -> Any:
    if exact:
        n, k = _whole(N), _whole(k)
        return math.perm(n, k) if 0 <= k <= n else 0
    ways = _comb(N, k)
    return np.where(ways == 0, 0, ways * _factorial(np.asarray(k))).astype(ways.dtype)[()]


@declare(special.polygamma)
def _polygamma(n: Any, x: Any) -> NDArray:
    return NDArray(new(ew.polygamma(*broadcast(tensor(n, FLOAT), tensor(x, FLOAT)))), has_numpy_layout=False)
