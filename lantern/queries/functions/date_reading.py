"""Dates and timestamps from text: casts, and `to_timestamp` and its like with a pattern."""

from __future__ import annotations

import itertools
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lantern.queries import kinds
from lantern.queries.expressions import Expression
from lantern.queries.functions.casts import conversion
from lantern.queries.functions.civil import MONTHS, days_of, is_date
from lantern.queries.functions.date_patterns import Field, on_arrays, pattern_of, pieces_of, unsupported
from lantern.queries.functions.epochs import PARSING
from lantern.queries.functions.timestamps import time_of
from lantern.queries.functions.zones import HOUR, MINUTE, SECOND, Zone, zone_of
from lantern.queries.lookups import Kernel
from lantern.queries.lowering import Call, host_function

_BLANKS = "".join(map(chr, [*range(33), 127]))
_DATE = r"(?P<sign>[+-]?)(?P<y>\d{4,7})(?:-(?P<M>\d\d?)(?:-(?P<d>\d\d?)(?:[ T].*)?)?)?"
_TIMESTAMP = (
    r"(?P<sign>[+-]?)(?P<y>\d{4,6})(?:-(?P<M>\d\d?)(?:-(?P<d>\d\d?)"
    r"(?:[ T](?P<H>\d\d?)(?::(?P<m>\d\d?)(?::(?P<s>\d\d?)(?:\.(?P<S>\d*))?(?P<zone>\D.*)?)?)?)?)?)?"
)
_TIME_OF_TODAY = r"\A(?:T\d|\d\d?:\d)"
_OFFSET = re.compile(r"(?:UTC|GMT|UT)?([+-])(?:(\d\d?)(?::(\d\d?))?|(\d\d)(\d\d))", re.ASCII)
_OFFSET_SHAPES = {1: r"[+-]\d\d(?:\d\d)?", 2: r"[+-]\d{4}", 3: r"[+-]\d\d:\d\d"}
_UNKNOWN = 1  # no offset has a microsecond


class _Found(NamedTuple):
    """The named groups of a regular expression. Each is empty in a text that lacks it, or does not match."""

    groups: dict[str, pa.Array]
    matches: np.ndarray

    @staticmethod
    def of(texts: pa.Array, regex: str) -> _Found:
        found = pc.extract_regex(texts, rf"(?s)\A{regex}\z")
        groups = {field.name: group.fill_null("") for field, group in zip(found.type, found.flatten(), strict=True)}
        return _Found(groups, _mask(found.is_valid()))

    def has(self, name: str) -> np.ndarray:
        return _mask(pc.not_equal(self.groups[name], "")) if name in self.groups else np.zeros_like(self.matches)

    def number(self, name: str, default: int = 0) -> np.ndarray:
        if name not in self.groups:
            return np.full(len(self.matches), default)
        digits = pc.if_else(self.has(name), self.groups[name], None)
        return digits.cast(kinds.LONG).fill_null(default).to_numpy()

    def position(self, name: str, among: list[str]) -> np.ndarray:
        names = pa.array([x.upper() for x in among], kinds.STRING)
        return pc.index_in(pc.utf8_upper(self.groups[name]), names).fill_null(0).to_numpy()

    def year(self) -> np.ndarray:
        year = self.number("y", 1970) if "yy" not in self.groups else self.number("yy") + 2000
        return np.where(_mask(pc.equal(self.groups["sign"], "-")), -year, year) if "sign" in self.groups else year

    def month(self) -> np.ndarray:
        for name, length in (("MMM", 3), ("MMMM", None)):
            if name in self.groups:
                return self.position(name, [x[:length] for x in MONTHS]) + 1
        return self.number("M", 1)

    def hour(self) -> np.ndarray:
        """Of the day, or 24 if it is invalid."""
        if "h" not in self.groups:
            return self.number("H")
        hour, half = self.number("h"), self.position("a", ["AM", "PM"]) if "a" in self.groups else 0
        return np.where((hour >= 1) & (hour <= 12), hour % 12 + 12 * half, 24)

    def fraction(self) -> np.ndarray | int:
        if "S" not in self.groups:
            return 0
        return pc.utf8_slice_codeunits(pc.ascii_rpad(self.groups["S"], 6, "0"), 0, 6).cast(kinds.LONG).to_numpy()

    def times(self, zone: Zone, ignores_offsets: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The instants, which of them are valid, and which are in trouble."""
        seconds = self.number("s")
        clock = self.hour(), self.number("m"), seconds * SECOND + self.fraction()
        local, is_valid, troubles = on_arrays(
            lambda year, month, day, *time: time_of((year, month, day), *time),
            *(self.year(), self.month(), self.number("d", 1), *clock),
        )
        is_valid = is_valid & self.matches & (seconds < 60)
        instants, has_zone = on_arrays(zone.instant, local), self.has("zone")
        if has_zone.any():
            names = self.groups["zone"].dictionary_encode()
            offsets = np.array([_offset_named(x) for x in names.dictionary.to_pylist()])[names.indices.to_numpy()]
            troubles = troubles | (has_zone & (offsets == _UNKNOWN))
            instants = instants if ignores_offsets else np.where(has_zone, local - offsets, instants)
        return instants, is_valid, is_valid & troubles


def _mask(booleans: pa.Array) -> np.ndarray:
    return booleans.fill_null(False).to_numpy(zero_copy_only=False)


def _offset_named(name: str) -> int:
    name = name.strip(" ")
    if name in ("Z", "UTC", "GMT", "UT"):
        return 0
    if not (found := _OFFSET.fullmatch(name)):
        return _UNKNOWN
    hours, minutes = int(found[2] or found[4]), int(found[3] or found[5] or 0)
    size = hours * HOUR + minutes * MINUTE
    return _UNKNOWN if minutes > 59 or size > 18 * HOUR else -size if found[1] == "-" else size


def _results(
    x: Expression, texts: pa.Array, values: np.ndarray, is_valid: np.ndarray, troubles: np.ndarray
) -> tuple[pa.Array, np.ndarray]:
    if Call(x, is_wide=False).mode == "ANSI":
        troubles = troubles | (~is_valid & _mask(texts.is_valid()))
    return pa.array(values, mask=~is_valid), troubles


@conversion(kinds.STRING.equals, kinds.DATE.equals, on_host=True)
def _text_to_date(x: Expression) -> Kernel:
    def read(texts: pa.Array) -> tuple[pa.Array, np.ndarray]:
        found = _Found.of(pc.ascii_trim(texts, _BLANKS), _DATE)
        parts = found.year(), found.month(), found.number("d", 1)
        days, is_valid = on_arrays(lambda *date: (days_of(*date), is_date(*date)), *parts)
        fitted = days.astype(np.int32)
        return _results(x, texts, fitted, found.matches & is_valid & (fitted == days), np.zeros(len(texts), bool))

    return read


@conversion(kinds.STRING.equals, pa.types.is_timestamp, on_host=True)
def _text_to_timestamp(x: Expression) -> Kernel:
    zone, is_local = zone_of(x, x.type), x.type == kinds.LOCAL_TIMESTAMP

    def read(texts: pa.Array) -> tuple[pa.Array, np.ndarray]:
        trimmed = pc.ascii_trim(texts, _BLANKS)
        instants, is_valid, troubles = _Found.of(trimmed, _TIMESTAMP).times(zone, is_local)
        if not is_local and not is_valid.all():
            troubles = troubles | _mask(pc.match_substring_regex(trimmed, _TIME_OF_TODAY))
        return _results(x, texts, instants, is_valid, troubles)

    return read


def _group_of(field: Field, precedes_digits: bool, follows_digits: bool) -> tuple[str, str] | None:
    """Its name and its regular expression. Java shares adjacent digits among fields of fixed widths only."""
    letter, width = field
    if letter in "MdHhms" and width <= 2:
        return None if width == 1 and precedes_digits else (letter, r"\d\d" if width == 2 else r"0{0,17}\d\d?")
    if letter == "y" and width in (2, 4):
        return "yy" if width == 2 else "y", rf"\d{{{width}}}"
    if letter == "M" and width <= 4:
        return letter * width, "|".join(name if width == 4 else name[:3] for name in MONTHS)
    if letter == "S" and width <= 9 and not precedes_digits and not follows_digits:
        return letter, rf"\d{{1,{width}}}"
    if letter in "XxZ" and width <= 3 and not precedes_digits:
        return "zone", _OFFSET_SHAPES[2 if letter == "Z" else width] + "|Z" * (letter == "X")
    return (letter, "AM|PM") if field == ("a", 1) else None


def _regex_of(pattern: str, takes_offsets: bool) -> str:
    def is_digits(piece: Field | str) -> bool:
        if isinstance(piece, str):
            return any(map(str.isdigit, piece))
        return piece.letter in "ydHhmsS" or (piece.letter == "M" and piece.width <= 2)

    pieces, parts, names = ["", *pieces_of(pattern), ""], [], []
    for before, piece, after in zip(pieces, pieces[1:], pieces[2:], strict=False):
        if isinstance(piece, str):
            if is_digits(piece):
                raise unsupported(pattern)
            parts += [rf"\x{{{ord(each):x}}}" for each in piece]
        elif group := _group_of(piece, is_digits(after), is_digits(before)):
            names.append(group[0][0])
            parts.append(f"(?P<{group[0]}>{group[1]})")
        else:
            raise unsupported(pattern)
    clashes = any(a == b or {a, b} == {"H", "h"} for a, b in itertools.combinations(names, 2))
    if not names or clashes or ("a" in names and "h" not in names) or ("z" in names and not takes_offsets):
        raise unsupported(pattern)
    return "(?i)" + "".join(parts)


@host_function("GetTimestamp", "UnixTimestamp", "ToUnixTimestamp", options=PARSING)
def _parse(x: Expression) -> Kernel | None:
    if x.arguments[0].type != kinds.STRING:
        return None
    zone, regex = zone_of(x, x.type), _regex_of(pattern_of(x), x.type != kinds.LOCAL_TIMESTAMP)
    with_signed_year = regex.replace(r"(?P<y>\d{4})", r"[+-]\d{4,}")

    def read(texts: pa.Array, _: pa.Scalar) -> tuple[pa.Array, np.ndarray]:
        instants, is_valid, troubles = _Found.of(texts, regex).times(zone, ignores_offsets=False)
        if with_signed_year != regex and not is_valid.all():
            troubles = troubles | _mask(pc.match_substring_regex(texts, rf"\A{with_signed_year}\z"))
        if x.type == kinds.LONG:
            instants = np.sign(instants) * (abs(instants) // SECOND)
        return _results(x, texts, instants, is_valid, troubles)

    return read
