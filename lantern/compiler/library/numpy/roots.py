"""From a polynomial to its roots, and back."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.numpy.linalg.eigenvalues import is_real_spectrum, plain_eigenpairs, refined_pairs
from lantern.compiler.library.numpy.linalg.matrices import heights, result_dtype, widened
from lantern.compiler.library.numpy.linalg.systems import WORST_CONDITION, plain_inverse
from lantern.compiler.library.slopes import derivative_order, detached, start_from, variation, with_slope
from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def _plain_roots(p: Any, first: int, last: int) -> Any:
    """`first` and `last` are the outermost coefficients that are not zero."""
    companion = np.eye(last - first, k=-1, dtype=p.dtype)
    companion[:1] = -p[first + 1 : last + 1] / p[first]
    roots = np.zeros(len(p) - 1 - first, np.complex128)
    roots[: last - first] = plain_eigenpairs(widened(companion), False)[0]
    return roots


@declare(np.roots, compiled=True, split="arrays")
def _roots(p: Any) -> Any:
    """The derivatives are those of `polyval(p, root) = 0`, which also sees the zeros that NumPy strips from `p`."""
    p = np.atleast_1d(p)
    if p.ndim != 1:
        raise ValueError("Input must be a rank-1 array.")
    dtype, used = result_dtype(p), np.flatnonzero(p)
    if len(used) == 0:
        return np.zeros(0)
    found = _plain_roots(detached(np.asarray(p, dtype)), int(used[0]), int(used[-1]))
    roots, p = start_from(found), widened(p)
    for _ in range(derivative_order()):
        reach = 1 / np.polyval(np.polyder(detached(p)), found)
        roots = with_slope(found, roots - variation(np.polyval(p, roots)) * reach)
    if len(used) == 1:
        return np.array(roots.real)
    if is_real_spectrum(p, found):
        return np.array(roots.real, dtype)
    return np.asarray(roots, np.promote_types(dtype, np.complex64))


@declare(compiled=True)
def _expanded(roots: Any) -> Any:
    p = np.zeros(len(roots) + 1, roots.dtype)
    p[0] = 1
    for count in range(1, len(roots) + 1):
        p[1 : count + 1] -= roots[count - 1] * p[:count]
    return p


@declare(compiled=True)
def _expanded_by_traces(a: Any) -> Any:
    """Faddeev and LeVerrier's recurrence, which loses digits as the matrix grows."""
    p, one = np.ones(len(a) + 1, a.dtype), np.eye(len(a))
    power = a.copy()
    for k in range(1, len(a) + 1):
        p[k] = -np.trace(power) / k
        power = a @ (power + p[k] * one)
    return p


@declare(compiled=True)
def _characteristic(a: Any) -> Any:
    """The roots and the coefficients. Those are smooth where the roots are not."""
    if not derivative_order():
        w = plain_eigenpairs(a, False)[0]
        return w, _expanded(w)
    w, v = plain_eigenpairs(a, True)
    inverse = plain_inverse(v)
    gap = np.min(np.where(heights(len(a)) == 0, np.inf, np.abs(w - w[:, None])))
    are_apart = derivative_order() == 1 or gap * WORST_CONDITION > np.max(np.abs(w))
    if are_apart and np.max(np.abs(inverse)) < WORST_CONDITION:
        return w, _expanded(refined_pairs(a, w, v, inverse)[0])
    return w, with_slope(_expanded(w), _expanded_by_traces(a))


@declare(np.poly, compiled=True, split="arrays")
def _poly(seq_of_zeros: Any) -> Any:
    given = np.atleast_1d(seq_of_zeros)
    dtype = result_dtype(given)
    if given.ndim == 1:
        if len(given) == 0:
            return 1.0
        roots, p = given, _expanded(np.asarray(given, dtype))
    elif given.ndim == 2 and given.shape[0] == given.shape[1] != 0:
        roots, p = _characteristic(widened(given))
    else:
        raise ValueError("input must be 1d or non-empty square 2d array.")
    if not np.iscomplexobj(given):
        return np.array(p.real, dtype)
    p, roots = np.asarray(p, dtype), detached(roots)
    return p.real.copy() if np.all(np.sort(roots) == np.sort(roots.conj())) else p
