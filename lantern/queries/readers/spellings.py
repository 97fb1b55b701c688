"""Reads the fields of a CSV file as numbers and booleans, by Java's grammars. A field that is no such value is null.

Arrow converts the usual spellings. Each of the others is first respelled as one of those.
"""

from __future__ import annotations

import decimal
import functools
import re
from collections.abc import Callable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from lantern.queries import kinds
from lantern.queries.by_value import bytes_of
from lantern.queries.kinds import Type
from lantern.queries.problems import Trouble
from lantern.queries.readers.tokens import BLANKS

_FLOAT = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_HEXADECIMAL = re.compile(r"[+-]?0[xX](?:[0-9a-fA-F]+\.?[0-9a-fA-F]*|\.[0-9a-fA-F]+)[pP][+-]?[0-9]+[fFdD]?")
_EXACT = decimal.Context(prec=100, rounding=decimal.ROUND_HALF_UP)
_MOST_DIGITS, _GREATEST_EXPONENT = 1000, 1000


def _respelled(texts: pa.Array, usual: str, respell: Callable[[str], str | None]) -> pa.Array:
    """Those that do not match the pattern `usual` are replaced."""
    return _replaced(texts, pc.invert(pc.match_substring_regex(texts, f"^(?:{usual})$")), respell)


def _replaced(texts: pa.Array, is_unusual: pa.Array, respell: Callable[[str], str | None]) -> pa.Array:
    if not is_unusual.true_count:
        return texts
    is_unusual = is_unusual.fill_null(False)
    unusual = texts.filter(is_unusual).dictionary_encode()
    spellings = pa.array(list(map(respell, unusual.dictionary.to_pylist())), texts.type)
    return pc.replace_with_mask(texts, is_unusual, spellings.take(unusual.indices))


def cast_if_made_of(texts: pa.Array, alphabet: bytes, type: Type) -> pa.Array | None:
    """It saves matching a pattern, where all that Arrow accepts of these characters is usual."""
    if bytes_of(texts).tobytes().translate(None, alphabet):
        return None
    try:
        return texts.cast(type)
    except pa.ArrowInvalid:
        return None


def _is_number(pattern: str, text: str) -> bool:
    """Java takes the digits of any script, by its own version of Unicode."""
    if not re.fullmatch(pattern.replace("[0-9]", r"\d"), text):
        return False
    if not text.isascii() or len(text) > _MOST_DIGITS:
        raise Trouble("a CSV file has a number with unusual digits")
    return True


def integers(texts: pa.Array, type: Type) -> pa.Array:
    low, high = kinds.limits_of(type)

    def respell(text: str) -> str | None:
        return str(int(text)) if _is_number("[+-]?[0-9]+", text) and low <= int(text) <= high else None

    found = cast_if_made_of(texts, b"-0123456789", type)
    return _respelled(texts, f"-?[0-9]{{1,{len(str(high)) - 1}}}", respell).cast(type) if found is None else found


def floats(texts: pa.Array, type: Type, specials: Mapping[str, str]) -> pa.Array:
    """`specials` gives "nan", "inf" or "-inf" for the texts that the options name."""

    def respell(text: str) -> str | None:
        if (text := text.strip(BLANKS)) in ("NaN", "+NaN", "-NaN", "Infinity", "+Infinity", "-Infinity"):
            return str(float(text))
        if _HEXADECIMAL.fullmatch(text):
            raise Trouble("a CSV file has a hexadecimal floating-point number")
        return found[1] if (found := re.fullmatch(f"({_FLOAT})[fFdD]?", text)) else None

    if not any(re.fullmatch(_FLOAT, text) for text in specials):
        if (found := cast_if_made_of(texts, b"+-.0123456789eE", type)) is not None:
            return found
    is_special = pc.is_in(texts, pa.array(list(specials), texts.type))
    is_unusual = pc.or_(is_special, pc.invert(pc.match_substring_regex(texts, f"^{_FLOAT}$")))
    return _replaced(texts, is_unusual, lambda text: specials.get(text) or respell(text)).cast(type)


def decimals(texts: pa.Array, type: Type) -> pa.Array:
    whole = type.precision - type.scale
    usual = (f"-?[0-9]{{1,{whole}}}" if whole else "-?0") + (rf"(?:\.[0-9]{{1,{type.scale}}})?" if type.scale else "")
    return _respelled(texts, usual, functools.partial(_rounded, whole, type.scale)).cast(type)


def _rounded(whole: int, scale: int, text: str) -> str | None:
    if not _is_number(_FLOAT, text := text.replace(",", "")):
        return None
    if abs(int(text.lower().partition("e")[2] or 0)) > _GREATEST_EXPONENT:
        raise Trouble("a CSV file has a decimal with a huge exponent")
    if (number := decimal.Decimal(text)).copy_abs() >= 10**whole:
        return None
    number = number.quantize(decimal.Decimal(f"1e-{scale}"), context=_EXACT)
    return f"{number:f}" if number.copy_abs() < 10**whole else None


def booleans(texts: pa.Array) -> pa.Array:
    found = texts.dictionary_encode()
    meanings = [{"TRUE": True, "FALSE": False}.get(text.upper()) for text in found.dictionary.to_pylist()]
    return pa.array(meanings, kinds.BOOLEAN).take(found.indices)
