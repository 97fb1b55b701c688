"""Rounds a double as Spark does: not its exact value, but the shortest decimal text that reads back as it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from lantern.queries import intrinsics
from lantern.queries.terms import FALSE, Term, apply, as_integer, equal, host, load, term, where

EXACT_PLACES = 22  # ten to a higher power is no double
FEW_DIGITS = 1e14  # a tie between such numbers has at most 15 digits, and so is the shortest text of its double

_POWERS = np.array([float(10**n) for n in range(EXACT_PLACES + 1)])
_WHOLE_POWERS = 10 ** np.arange(19)


def _array(name: str) -> np.ndarray:
    return {"float": _POWERS, "whole": _WHOLE_POWERS}[name]


def times_ten_to(x: Term, exponent: int) -> Term:
    """Correctly rounded."""
    return x * float(10**exponent) if exponent >= 0 else x / float(10**-exponent)


def few_digits(size: Term, places: int, to_even: bool = False) -> Term:
    """The rounded digits, as a float, if they are fewer than `FEW_DIGITS`."""
    below = apply(np.floor, times_ten_to(size, places))
    tie = times_ten_to(below + 0.5, -places)
    stays = equal(size, tie) & equal(apply(np.floor, below * 0.5) * 2.0, below) if to_even else FALSE
    return where((size >= tie) & ~stays, below + 1.0, below)


class Text(NamedTuple):
    digits: Term
    places: Term
    is_known: Term

    @staticmethod
    def of(size: Term, is_needed: Term) -> Text:
        """It is known from 1e-8 to 2**53, and for round numbers beyond, where Java's versions differ on the rest."""
        found = apply(_shortest, is_needed & (size >= 1e-8) & (size < 1e37), size, host(_array, "float"))
        return Text(found.item(0), found.item(1), found.item(0) > 0)

    def rounded(self, places: int, to_even: bool = False) -> tuple[Term, Term]:
        """The digits, and whether some were lost. They are as they were if there are no more places than these."""
        unit = load(host(_array, "whole"), clipped(self.places - places, len(_WHOLE_POWERS) - 1))
        below = self.digits // unit
        rest = self.digits - below * unit
        return below + as_integer(rest * 2 + ((below & 1) if to_even else term(1)) > unit), rest > 0


def clipped(x: Term, most: int) -> Term:
    return where(x < 0, 0, where(x > most, most, x))


def _shortest(is_needed: Any, size: Any, powers: np.ndarray) -> tuple[Any, Any]:
    digits, places = np.int64(0), np.int64(0)
    if is_needed:
        places = np.minimum(14 - np.int64(np.floor(np.log10(size))), np.int64(EXACT_PLACES))
        if size < 2.0**53:
            digits, places = _extended(size, np.maximum(places, np.int64(0)), powers)
        else:
            unit = intrinsics.load(powers, np.minimum(-places, np.int64(EXACT_PLACES)))
            digits = intrinsics.where(np.fmod(size, unit) == 0, np.int64(size / unit), np.int64(0))
    return digits, places


def _extended(size: Any, places: Any, powers: np.ndarray) -> tuple[Any, Any]:
    """Starts with about 15 digits, and takes more until they are nearer than any other double is."""
    unit = intrinsics.load(powers, places)
    product = size * unit
    whole = np.rint(product)
    rest = (product - whole) + _error_of(size, unit, product)
    margin = (size - np.nextafter(size, 0.0)) * 0.5 * unit
    digits = np.int64(whole)
    if whole / unit != size:
        for _ in range(3):
            digit = np.rint(rest * 10.0)
            digits, places = digits * 10 + np.int64(digit), places + 1
            rest, margin = (rest * 8.0 - digit) + rest * 2.0, margin * 10.0
            if np.abs(rest) < margin:
                break
    return digits, places


def _error_of(a: Any, b: Any, product: Any) -> Any:
    """Dekker's: what the rounded product lacks."""
    a_high, b_high = _upper_half(a), _upper_half(b)
    a_low, b_low = a - a_high, b - b_high
    return ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _upper_half(x: Any) -> Any:
    spread = x * (2.0**27 + 1)
    return spread - (spread - x)
