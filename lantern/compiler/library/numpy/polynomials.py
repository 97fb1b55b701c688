"""Polynomials as arrays of coefficients, with the highest power first."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.exceptions import RankWarning

from lantern.compiler.library.numpy.notices import warn
from lantern.compiler.stage.rules import declare


@declare(np.vander, compiled=True, split="arrays")
def _vander(x: Any, N: Any = None, increasing: Any = False) -> Any:
    x = np.asarray(x)
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    factors = np.ones((len(x), len(x) if N is None else N), np.promote_types(x.dtype, int))
    factors[:, 1:] = x[:, None]
    powers = np.cumprod(factors, 1)
    return powers if increasing else powers[:, ::-1].copy()


@declare(np.polyfit, compiled=True, split="arrays")
def _polyfit(x: Any, y: Any, deg: Any, rcond: Any = None, *, w: Any = None) -> Any:
    x, y = np.asarray(x) + 0.0, np.asarray(y) + 0.0
    if deg < 0:
        raise ValueError("expected deg >= 0")
    if x.ndim != 1 or y.ndim not in (1, 2) or len(x) == 0 or len(x) != len(y):
        raise TypeError("expected a non-empty vector for x, and a vector or matrix of the same length for y")
    powers = np.vander(x, int(deg) + 1)
    if w is not None:
        if np.shape(w) != x.shape:
            raise TypeError("expected a vector of the same length as y for w")
        powers, y = powers * np.asarray(w)[:, None], (y.T * np.asarray(w)).T.astype(y.dtype)
    lengths = np.linalg.norm(powers, axis=0)  # which `rcond` is not meant to see
    cutoff = len(x) * np.finfo(x.dtype).eps if rcond is None else rcond
    found, _, rank, _ = np.linalg.lstsq(powers / lengths, y, cutoff)
    if rank != len(lengths):
        warn("Polyfit may be poorly conditioned", RankWarning)
    return found / lengths if y.ndim == 1 else found / lengths[:, None]


@declare(np.polyder, compiled=True, split="arrays")
def _polyder(p: Any, m: Any = 1) -> Any:
    p = np.asarray(p)
    if int(m) < 0:
        raise ValueError("Order of derivative must be positive (see polyint)")
    for _ in range(int(m)):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@declare(np.polyint, compiled=True, split="arrays")
def _polyint(p: Any, m: Any = 1, k: Any = None) -> Any:
    p, constants = np.asarray(p), np.zeros(max(int(m), 0)) if k is None else np.atleast_1d(k)
    if int(m) < 0 or (len(constants) != 1 and len(constants) < int(m)):
        raise ValueError("the order must not be negative, and k must be a scalar or have a constant for each order")
    for order in range(int(m)):
        p = np.append(p / np.arange(len(p), 0, -1), constants[order % len(constants)])
    return p


@declare(compiled=True)
def _without_leading_zeros(p: Any) -> Any:
    p = np.atleast_1d(p)
    return p[np.argmax(p != 0) if np.any(p) else len(p) - 1 :]


@declare(np.polymul, compiled=True, split="arrays")
def _polymul(a1: Any, a2: Any) -> Any:
    return np.convolve(_without_leading_zeros(a1), _without_leading_zeros(a2))


@declare(np.polydiv, compiled=True, split="arrays")
def _polydiv(u: Any, v: Any) -> Any:
    u, v = np.atleast_1d(u) + 0.0, np.atleast_1d(v) + 0.0
    rest = u.astype(np.result_type(u, v))
    quotient = np.zeros(max(len(u) - len(v) + 1, 1), rest.dtype)
    for k in range(len(u) - len(v) + 1):
        quotient[k] = rest[k] / v[0]
        rest[k : k + len(v)] -= quotient[k] * v
    while len(rest) > 1 and np.isclose(rest[0], 0, rtol=1e-14):
        rest = rest[1:]
    return quotient, rest


@declare(compiled=True)
def _of_one_degree(a1: Any, a2: Any) -> Any:
    a1, a2 = np.atleast_1d(a1, a2)
    first, second = (np.zeros(max(len(a1), len(a2)), each) for each in (a1.dtype, a2.dtype))
    first[len(first) - len(a1) :], second[len(second) - len(a2) :] = a1, a2
    return first, second


@declare(np.polyadd, compiled=True, split="arrays")
def _polyadd(a1: Any, a2: Any) -> Any:
    return np.add(*_of_one_degree(a1, a2))


@declare(np.polysub, compiled=True, split="arrays")
def _polysub(a1: Any, a2: Any) -> Any:
    return np.subtract(*_of_one_degree(a1, a2))
