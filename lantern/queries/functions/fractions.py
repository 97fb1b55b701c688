"""Casts between decimals and floats."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import pyarrow as pa

from lantern.queries import intrinsics
from lantern.queries.digits import Digits
from lantern.queries.functions.arithmetic import float_result
from lantern.queries.functions.casts import conversion
from lantern.queries.kinds import Type, is_decimal, is_float
from lantern.queries.lowering import Call
from lantern.queries.terms import Term, apply, as_float, host, term, where
from lantern.queries.values import Value

_MOST_SHIFTED = 160


@conversion(is_decimal, is_float)
def _decimal_to_float(call: Call, x: Value) -> Value:
    return float_result(call, nearest_float(Digits.of(x), x.type.precision, x.type.scale, call.type))


def nearest_float(digits: Digits, precision: int, scale: int, type: Type) -> Term:
    """A `float` is still to be rounded from the double that this gives."""
    exact_bits, exact_scale, bits = (24, 10, 50) if type == pa.float32() else (53, 22, 60)
    quotient = as_float(digits.low) / float(10**scale)
    if 10**precision <= 2**exact_bits and scale <= exact_scale:
        return quotient
    is_exact = digits.fits_a_word & (abs(as_float(digits.low)) < 2.0**exact_bits) & term(scale <= exact_scale)
    is_exact |= digits.is_zero
    size = (digits if digits.high is not None else Digits.of_word(digits.low, is_wide=True)).size()
    assert size.high is not None
    fives = map(term, intrinsics.words_of(5**scale))
    estimate = size.as_float() / float(5**scale)
    found = apply(_quotient, is_exact, abs(quotient), size.high, size.low, *fives, estimate, bits, host(_units, scale))
    return where(digits.is_negative, -found, found)


@functools.cache
def _units(scale: int) -> np.ndarray:
    return np.ldexp(1.0, _MOST_SHIFTED - scale - np.arange(2 * _MOST_SHIFTED))


def _quotient(
    is_known: Any, known: Any, high: Any, low: Any, over_high: Any, over_low: Any, estimate: Any, bits: Any, units: Any
) -> Any:
    """Finds about so many bits, and sets the last if any were lost, so that rounding them rounds the whole."""
    found = known
    if not is_known:
        zero, one = np.int64(0), np.int64(1)
        shift = bits - np.int64(np.log2(estimate))
        up = np.minimum(np.maximum(shift, zero), np.int64(126))
        a = _scaled((high, low), _power_of_two(np.maximum(shift - up, zero)), (zero, one))
        c = _scaled((over_high, over_low), _power_of_two(np.maximum(-shift, zero)), (zero, one))
        whole = _scaled(a, _power_of_two(up), c)
        back = _scaled(whole, c, _power_of_two(up))
        found = np.float64(whole[1] | np.int64(back[1] != a[1])) * intrinsics.load(units, shift + _MOST_SHIFTED)
    return found


def _power_of_two(exponent: Any) -> tuple[Any, Any]:
    bit, zero = np.int64(1) << (exponent & 63), np.int64(0)
    return intrinsics.where(exponent >= 64, bit, zero), intrinsics.where(exponent >= 64, zero, bit)


def _scaled(x: tuple[Any, Any], times: tuple[Any, Any], over: tuple[Any, Any]) -> tuple[Any, Any]:
    high, low, _ = intrinsics.scale_wide(x[0], x[1], times[0], times[1], over[0], over[1], np.False_)
    return high, low
