"""Casts between decimals and floats."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import pyarrow as pa

from lantern.queries import intrinsics
from lantern.queries.digits import MOST_DIGITS, Digits
from lantern.queries.functions.arithmetic import decimal_result, float_result
from lantern.queries.functions.casts import conversion
from lantern.queries.functions.shortest import EXACT_PLACES, FEW_DIGITS, Text, clipped, few_digits, times_ten_to
from lantern.queries.kinds import Type, is_decimal, is_float
from lantern.queries.lowering import Call
from lantern.queries.terms import FALSE, Term, apply, as_float, as_integer, host, load, term, where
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


@conversion(is_float, is_decimal)
def float_to_decimal(call: Call, x: Value) -> Value:
    """NaN and the infinities are null in every mode."""
    precision, scale, size = call.type.precision, call.type.scale, abs(x.data)
    is_finite, may_fit = apply(np.isfinite, x.data), size <= float(f"1e{precision - scale}")
    if scale <= EXACT_PLACES:
        is_long = may_fit & (times_ten_to(size, scale) >= FEW_DIGITS) & term(10**precision > FEW_DIGITS)
        short = as_integer(where(may_fit & ~is_long, few_digits(size, scale), 0.0))
    else:
        is_long, short = may_fit & (size >= float(f"5e{-scale - 1}")), term(0)
    digits, trouble = Digits.of_word(short, call.is_wide), FALSE
    if is_long is not FALSE:
        text = Text.of(size, is_long)
        word = where(is_long, text.rounded(scale)[0], short)
        zeros = _power_of_ten(where(is_long, clipped(scale - text.places, MOST_DIGITS), 0), call.is_wide)
        digits, trouble = Digits.of_word(word, call.is_wide).scaled(zeros, None), is_long & ~text.is_known
    result = decimal_result(call, digits.unless(x.data < 0, digits.negated()), is_finite & ~may_fit)
    return result.computed(null=result.null | ~is_finite, trouble=result.trouble | trouble)


def _power_of_ten(exponent: Term, is_wide: bool) -> Digits:
    high, low = (load(host(_words_of_powers, n), exponent) for n in range(2))
    return Digits(low, high) if is_wide else Digits(low, None, exponent > 18)


@functools.cache
def _words_of_powers(word: int) -> np.ndarray:
    return np.array([intrinsics.words_of(10**n)[word] for n in range(MOST_DIGITS + 1)])
