"""Exact arithmetic on the digits of decimals.

A loop first tries one word for each, and overflow is trouble. It then runs again *wide*, with two.
"""

from __future__ import annotations

from typing import NamedTuple

from lantern.queries import intrinsics
from lantern.queries.problems import NotNative
from lantern.queries.terms import FALSE, TRUE, Term, apply, as_float, as_integer, equal, term, where
from lantern.queries.values import Value, less_unsigned

MOST_DIGITS = 38


class Digits(NamedTuple):
    low: Term
    high: Term | None = None  # in a wide loop
    overflows: Term = FALSE

    @staticmethod
    def of(x: Value) -> Digits:
        return Digits(x.data, x.high)

    @staticmethod
    def of_word(word: Term, is_wide: bool) -> Digits:
        return Digits(word, word >> 63 if is_wide else None)

    def constant(self, integer: int) -> Digits:
        """With as many words as these."""
        high, low = map(term, intrinsics.words_of(integer))
        return Digits(low, None, term(not -(2**63) <= integer < 2**63)) if self.high is None else Digits(low, high)

    def power_of_ten(self, exponent: int) -> Digits:
        if exponent > MOST_DIGITS:
            raise NotNative("a decimal's point moves by more than 38 places")
        return self.constant(10**exponent)

    @property
    def is_zero(self) -> Term:
        return equal(self.low if self.high is None else self.low | self.high, 0)

    @property
    def is_negative(self) -> Term:
        return (self.low if self.high is None else self.high) < 0

    @property
    def fits_a_word(self) -> Term:
        return TRUE if self.high is None else equal(self.high, self.low >> 63)

    def unless(self, condition: Term, other: Digits) -> Digits:
        high = None if self.high is None or other.high is None else where(condition, other.high, self.high)
        return Digits(where(condition, other.low, self.low), high, where(condition, other.overflows, self.overflows))

    def plus(self, other: Digits) -> Digits:
        low, earlier = self.low + other.low, self.overflows | other.overflows
        if self.high is None or other.high is None:
            return Digits(low, None, earlier | apply(intrinsics.sum_overflows, self.low, other.low))
        high = self.high + other.high + as_integer(less_unsigned(low, self.low))
        return Digits(low, high, earlier | (((self.high ^ high) & (other.high ^ high)) < 0))

    def minus(self, other: Digits) -> Digits:
        if self.high is not None:
            return self.plus(other.negated())
        overflows = apply(intrinsics.difference_overflows, self.low, other.low)
        return Digits(self.low - other.low, None, self.overflows | other.overflows | overflows)

    def negated(self) -> Digits:
        if self.high is None:
            return self.constant(0).minus(self)
        return Digits(-self.low, ~self.high + as_integer(equal(self.low, 0)), self.overflows)

    def size(self) -> Digits:
        return self.unless(self.is_negative, self.negated())

    def scaled(self, times: Digits | None, over: Digits | None, rounds: bool = True) -> Digits:
        """The exact quotient is cut toward zero, unless it `rounds` halves away. Dividing by zero gives nonsense."""
        one = self.constant(1)
        times, over = times or one, over or one
        if times == one and over == one:
            return self
        overflows = self.overflows | times.overflows | over.overflows
        if self.high is not None:
            words = [word for x in (self, times, over) for word in (x.high, x.low) if word is not None]
            found = apply(intrinsics.scale_wide, *words, rounds)
            return Digits(found.item(1), found.item(0), overflows | found.item(2))
        product = self.low
        if times != one:
            product, overflows = (
                product * times.low,
                overflows | apply(intrinsics.product_overflows, product, times.low),
            )
        if over == one:
            return Digits(product, None, overflows)
        padded = abs(product) + (abs(over.low) >> 1 if rounds else 0)
        size = padded // abs(over.low)
        return Digits(
            where((product ^ over.low) < 0, -size, size),
            None,
            overflows | ((padded | abs(product) | abs(over.low)) < 0),
        )

    def moved(self, places: int, rounds: bool = True) -> Digits:
        """Times ten to this power."""
        power = self.power_of_ten(abs(places))
        return self.scaled(power, None) if places >= 0 else self.scaled(None, power, rounds)

    def exceed(self, precision: int) -> Term:
        limit = self.power_of_ten(precision)
        if self.high is None or limit.high is None:
            return FALSE if limit.overflows is TRUE else (self.low >= limit.low) | (self.low <= -limit.low)
        size = self.size()
        assert size.high is not None
        return (
            (size.high < 0)
            | (size.high > limit.high)
            | (equal(size.high, limit.high) & ~less_unsigned(size.low, limit.low))
        )

    def as_float(self) -> Term:
        """To within a unit in the last place."""
        if self.high is None:
            return as_float(self.low)
        return as_float(self.high + as_integer(self.low < 0)) * 2.0**64 + as_float(self.low)
