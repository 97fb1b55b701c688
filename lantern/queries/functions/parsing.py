"""Casts of strings to numbers and booleans. Arrow reads those that are plainly written, and Python the rest."""

from __future__ import annotations

import decimal
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from lantern.queries import kinds
from lantern.queries.by_value import Troubled, by_value, either, matching
from lantern.queries.digits import MOST_DIGITS
from lantern.queries.expressions import Expression
from lantern.queries.functions.casts import conversion
from lantern.queries.lookups import Kernel

_JAVAS_BLANKS = "".join(map(chr, range(33)))
_SPARKS_BLANKS = _JAVAS_BLANKS + "\x7f"
_BOOLEANS = dict.fromkeys(["t", "true", "y", "yes", "1"], True) | dict.fromkeys(["f", "false", "n", "no", "0"], False)
_INTEGER = re.compile(r"([+-]?)(?=.)([0-9]*)(\.[0-9]*)?")
_NUMBER = r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE](?P<exponent>[+-]?\d+))?"
_DECIMAL = re.compile(_NUMBER)
_FLOAT = re.compile(f"({_NUMBER})[fFdD]?", re.ASCII)
_HEX_FLOAT = re.compile(r"([+-]?0[xX]((?=\.?[0-9a-fA-F])[0-9a-fA-F]*(?:\.[0-9a-fA-F]*)?)[pP][+-]?[0-9]+)[fFdD]?")
_NOT_FINITE = re.compile("[+-]?NaN|(?i:nan|[+-]?inf(?:inity)?)", re.ASCII)
_EXACT_HEX_DIGITS = 13  # in a double
_LONGEST_EXPONENT = 5  # characters. Java fails in several ways on huge ones.
_HALF_UP = decimal.Context(prec=2 * MOST_DIGITS + 1, rounding=decimal.ROUND_HALF_UP)


def _parser(x: Expression, parse: Callable[[str], Any], plain: str | None = None) -> Kernel:
    """`parse` gives None for a string that is invalid. Arrow's cast is right for those that match `plain`."""

    def parse_or_fail(text: str) -> Any:
        if (found := parse(text)) is None and x.option("evalMode") == "ANSI":
            raise Troubled
        return found

    slow = by_value(parse_or_fail, x.type)
    return either(matching(plain), lambda texts: texts.cast(x.type), slow) if plain else slow


@conversion(kinds.STRING.equals, kinds.BOOLEAN.equals, on_host=True)
def _to_boolean(x: Expression) -> Kernel:
    return _parser(x, lambda text: _BOOLEANS.get(text.strip(_SPARKS_BLANKS).lower()))


@conversion(kinds.STRING.equals, kinds.is_integer, on_host=True)
def _to_integer(x: Expression) -> Kernel:
    low, high = kinds.limits_of(x.type)
    most_digits, cuts_fractions = len(str(high)), x.option("evalMode") == "LEGACY"

    def parse(text: str) -> int | None:
        if not (match := _INTEGER.fullmatch(text.strip(_SPARKS_BLANKS))) or (match[3] and not cuts_fractions):
            return None
        digits = match[2].lstrip("0") or "0"
        return found if len(digits) <= most_digits and low <= (found := int(match[1] + digits)) <= high else None

    return _parser(x, parse, f"-?[0-9]{{1,{most_digits - 1}}}")


@conversion(kinds.STRING.equals, kinds.is_float, on_host=True)
def _to_float(x: Expression) -> Kernel:
    def parse(text: str) -> float | None:
        text = text.strip(_JAVAS_BLANKS)
        if match := _FLOAT.fullmatch(text):
            return float(match[1]) if x.type == kinds.DOUBLE else _nearest_single(match[1])
        if match := _HEX_FLOAT.fullmatch(text):
            if x.type != kinds.DOUBLE and len(match[2].replace(".", "").strip("0")) > _EXACT_HEX_DIGITS:
                raise Troubled  # it would be rounded twice
            return _from_hex(match[1])
        return float(text) if _NOT_FINITE.fullmatch(text) else None

    return _parser(x, parse, r"-?[0-9]{1,20}(?:\.[0-9]{1,20})?(?:[eE]-?[0-9])?")


def _nearest_single(text: str) -> float:
    """A double that rounds to the nearest float. The nearest double may not, if it is halfway between two."""
    nearest = float(text)
    if not nearest or math.isinf(nearest) or np.float64(nearest).view(np.int64) & 1:
        return nearest
    side = decimal.Decimal(text).compare(decimal.Decimal.from_float(nearest))
    return math.nextafter(nearest, math.copysign(math.inf, side)) if side else nearest


def _from_hex(text: str) -> float:
    try:
        return float.fromhex(text)
    except OverflowError:
        return -math.inf if text[0] == "-" else math.inf


@conversion(kinds.STRING.equals, kinds.is_decimal, on_host=True)
def _to_decimal(x: Expression) -> Kernel:
    scale, whole_digits = x.type.scale, x.type.precision - x.type.scale
    unit = decimal.Decimal(f"1e{-scale}")

    def parse(text: str) -> decimal.Decimal | None:
        if not (match := _DECIMAL.fullmatch(text := text.strip(_JAVAS_BLANKS))):
            return None
        if max(text) > "\uffff" or len(match["exponent"] or "") > _LONGEST_EXPONENT:
            raise Troubled
        if (exact := decimal.Decimal(text)).adjusted() >= MOST_DIGITS:
            if not exact:
                raise Troubled
            return None
        rounded = exact.quantize(unit, context=_HALF_UP)
        return rounded if not rounded or rounded.adjusted() < whole_digits else None

    fraction = rf"(?:\.[0-9]{{1,{scale}}})?" if scale else ""
    return _parser(x, parse, f"-?[0-9]{{1,{whole_digits}}}{fraction}" if whole_digits else None)
