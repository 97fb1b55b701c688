"""`expm`, by scaling and squaring with the Padé approximant of degree 13 (Al-Mohy and Higham, 2009)."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from scipy import linalg

from lantern.compiler.library.numpy.linalg.matrices import for_each_matrix, heights, widened
from lantern.compiler.library.scipy.linalg.operands import inexact
from lantern.compiler.library.slopes import detached, with_slope
from lantern.compiler.stage.real_only import admit_complex
from lantern.compiler.stage.rules import declare

_PADE = tuple(math.comb(13, k) / math.perm(26, k) for k in range(14))
_REACH = 4.25  # the norm up to which the approximant is right to the last bit
# The first term of its error, in units of rounding.
_ERROR = math.factorial(13) ** 2 / (math.factorial(26) * math.factorial(27)) * 2**53


@declare(compiled=True)
def _norm(a: Any) -> Any:
    return np.max(np.sum(np.abs(a), 0), initial=0.0)


@declare(compiled=True)
def _halvings(a: Any) -> int:
    """Each costs accuracy, and the powers of a matrix that is far from normal call for fewer than its norm does."""
    norm = _norm(a)
    if not _REACH < norm < np.inf:
        return 0
    unit = a / norm
    second = unit @ unit
    fourth = second @ second
    sixth = fourth @ second
    growth = max(_norm(fourth @ fourth) ** (1 / 8), min(_norm(sixth) ** (1 / 6), _norm(fourth @ sixth) ** (1 / 10)))
    sums = np.ones(len(a))
    for _ in range(27):
        sums = sums @ np.abs(unit)
    return int(np.ceil(np.log2(max(norm * max(growth / _REACH, (_ERROR * np.max(sums)) ** (1 / 26)), 1.0))))


@declare(compiled=True)
def _approximant(a: Any) -> Any:
    c, one, second = _PADE, np.eye(len(a)), a @ a
    fourth = second @ second
    sixth = fourth @ second
    high_odd = sixth @ (c[13] * sixth + c[11] * fourth + c[9] * second)
    high_even = sixth @ (c[12] * sixth + c[10] * fourth + c[8] * second)
    odd = a @ (high_odd + c[7] * sixth + c[5] * fourth + c[3] * second + c[1] * one)
    even = high_even + c[6] * sixth + c[4] * fourth + c[2] * second + one
    return np.linalg.solve(even - odd, even + odd)


@declare(compiled=True)
def _exponentiate(a: Any, out: Any) -> None:
    fixed, above = detached(a), heights(len(a))
    # The diagonal of a triangular matrix has a closed form, which keeps a stiff one accurate through many squarings.
    is_known = ((above >= 0) & np.all((above <= 0) | (fixed == 0))) | (
        (above <= 0) & np.all((above >= 0) | (fixed == 0))
    )
    count = _halvings(fixed)
    power = _approximant(a * np.exp2(-count))
    for left in range(count, -1, -1):
        known = np.where(above == 0, np.exp(np.diagonal(fixed) * np.exp2(-left)), 0)
        power = with_slope(np.where(is_known, known, detached(power)), power)
        if left:
            power = power @ power
    out[...] = power


@declare(linalg.expm, compiled=True, split="arrays")
def _expm(A: Any) -> Any:
    a = inexact(A)
    if a.ndim < 2 and a.size == 1:
        return np.exp(widened(a)).reshape(1, 1)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise LinAlgError(f"expected a square matrix, not an array of shape {a.shape}")
    wide = widened(a)
    found = np.empty(a.shape, wide.dtype)
    for_each_matrix(_exponentiate, wide, found)
    return np.asarray(found, a.dtype)


admit_complex(linalg.expm)
