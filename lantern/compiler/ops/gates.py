"""GELU and SiLU: `x` times a distribution function. As primitives, their adjoints need nothing saved but `x`."""

from __future__ import annotations

import math

import numpy as np

from lantern.compiler.ir.nodes import Value
from lantern.compiler.ops import elementwise as ew

_PEAK = 1 / math.sqrt(2 * math.pi)
# A minimax fit for float32, within 2.1e-7 of its value: the tail beyond x is exp(-x^2 / 2) t series(t), with
# t = 1 / (1 + _STRETCH x).
_STRETCH = 0.3125
_SERIES = 0.12466237, 0.124902956, 0.109674916, 0.10539348, -0.004506403, 0.14033882, -0.13579135, 0.035325307


def _bell(x: Value) -> Value:
    return ew.exp(ew.multiply(ew.multiply(x, x), -0.5))


def _distribution(x: Value) -> Value:
    if x.dtype != np.float32:
        return ew.multiply(ew.erfc(ew.multiply(x, -math.sqrt(0.5))), 0.5)
    t = ew.divide(1, ew.add(ew.multiply(ew.absolute(x), _STRETCH), 1))
    tail = ew.multiply(ew.multiply(ew.polynomial(_SERIES, t), t), _bell(x))
    return ew.select(ew.less(x, 0), tail, ew.subtract(1, tail))


def _gelu_slope(x: Value) -> Value:
    return ew.add(_distribution(x), ew.multiply(ew.multiply(x, _PEAK), _bell(x)))


def _gelu_curvature(x: Value) -> Value:
    return ew.multiply(ew.multiply(ew.subtract(2, ew.multiply(x, x)), _PEAK), _bell(x))


def _logistic(x: Value) -> tuple[Value, Value]:
    """Of `x` and of `-x`. Each side of zero is one smooth formula, so derivatives of every order are right there."""
    is_negative = ew.less(x, 0)
    small = ew.exp(ew.select(is_negative, x, ew.negative(x)))
    large = ew.divide(1, ew.add(small, 1))
    return ew.multiply(ew.select(is_negative, small, 1), large), ew.multiply(ew.select(is_negative, 1, small), large)


def _silu_slope(x: Value) -> Value:
    share, rest = _logistic(x)
    return ew.multiply(share, ew.add(ew.chain(x, rest), 1))


def _silu_curvature(x: Value) -> Value:
    share, rest = _logistic(x)
    return ew.chain(ew.multiply(share, rest), ew.add(ew.multiply(x, ew.subtract(rest, share)), 2))


silu_slope = ew.Formula("silu_slope", _silu_slope, lambda y, x: [_silu_curvature(x)])
silu = ew.Formula("silu", lambda x: ew.multiply(x, _logistic(x)[0]), lambda y, x: [silu_slope(x)])
gelu_slope = ew.Formula("gelu_slope", _gelu_slope, lambda y, x: [_gelu_curvature(x)])
gelu = ew.Formula("gelu", lambda x: ew.multiply(x, _distribution(x)), lambda y, x: [gelu_slope(x)])
