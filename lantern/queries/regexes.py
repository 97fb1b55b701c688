"""Translates the part of Java's regular expressions whose meaning Python's `re`, or RE2, can give exactly.

Every class is spelt out as ranges of code points, so neither engine's own idea of a letter, a case or a line matters.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from lantern.queries.by_value import Troubled
from lantern.queries.problems import NotNative

Ranges = list[tuple[int, int]]
LINE_ENDS = "\n\r\x85\u2028\u2029"
_LAST_CODE, _SURROGATES = 0x10FFFF, range(0xD7FF, 0xE001)  # with their neighbours, at which a complement would end
_MOST_NESTED = 50
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "a": "\a", "e": "\x1b"}
# Each pair of characters is a range.
_CLASSES = {"d": "09", "w": "09AZ__az", "s": "\t\r  "}
_POSIX = {
    "Lower": "az",
    "Upper": "AZ",
    "Alpha": "AZaz",
    "Digit": "09",
    "Alnum": "09AZaz",
    "XDigit": "09AFaf",
    "Punct": "!/:@[`{~",
    "Space": "\t\r  ",
    "Blank": "\t\t  ",
    "ASCII": "\0\x7f",
    "Cntrl": "\0\x1f\x7f\x7f",
    "Graph": "!~",
    "Print": " ~",
}
_LAST_LINE_END = f"(?=(?:\r\n|(?<!\r)\n|[{LINE_ENDS[1:]}])?\\Z)"
# For Python and for RE2, whose `$` is right only in a text that does not end with the end of a line.
_ANCHORS = {
    "^": (r"\A", r"\A"),
    r"\A": (r"\A", r"\A"),
    "$": (_LAST_LINE_END, r"\z"),
    r"\Z": (_LAST_LINE_END, r"\z"),
    r"\z": (r"\Z", r"\z"),
    r"\b": (r"\b", r"\b"),
    r"\B": (r"(?!\b)", r"\B"),
}


@dataclass(frozen=True)
class Regex:
    java: str
    python: re.Pattern[str]
    re2: str | None  # its groups are named g1, g2 and so on
    may_be_empty: bool
    anchors: frozenset[str]
    looks_around: bool
    unsure_groups: frozenset[int]  # engines differ in what these keep of a round that was later undone

    @property
    def sees_words(self) -> bool:
        """Beyond ASCII, Java 17 and Java 21 differ on what a word is."""
        return not self.anchors.isdisjoint([r"\b", r"\B"])

    @property
    def sees_last_line(self) -> bool:
        return not self.anchors.isdisjoint(["$", r"\Z"])

    def has_group(self, number: int) -> bool:
        return 0 <= number <= self.python.groups and number not in self.unsure_groups

    def matches(self, text: str) -> Iterator[re.Match[str]]:
        """As Java finds them. It looks behind, and steps past an empty match, by halves of a surrogate pair."""
        if not text.isascii() and (self.sees_words or (self.looks_around and _ASTRAL.search(text))):
            raise Troubled
        start = 0
        while start <= len(text) and (match := self.python.search(text, start)):
            yield match
            start = match.end() + (not match[0])
            if not match[0] and _ASTRAL.match(text, match.end()):
                raise Troubled


@functools.lru_cache(maxsize=4096)
def translated(pattern: str) -> Regex:
    """Raises `NotNative` for the rest of Java's syntax, and for a pattern that is malformed."""
    parser = _Parser(pattern)
    whole = parser.whole()
    try:
        python = re.compile(whole.python, re.ASCII)
    except (re.error, OverflowError) as error:
        raise parser.refusal() from error
    re2 = whole.re2 if not parser.looks_around and _suits_re2(whole.re2) else None
    anchors, unsure = frozenset(parser.anchors), frozenset(parser.unsure_groups)
    return Regex(pattern, python, re2, whole.may_be_empty, anchors, parser.looks_around, unsure)


def _suits_re2(pattern: str) -> bool:
    """It limits the counts of repeats, and the size of a program."""
    try:
        pc.match_substring_regex(pa.array([""]), pattern)
    except pa.ArrowInvalid:
        return False
    return True


class _Part(NamedTuple):
    python: str
    re2: str
    may_be_empty: bool

    def within(self, before: str, after: str, may_be_empty: bool = False) -> _Part:
        return _Part(before + self.python + after, before + self.re2 + after, self.may_be_empty or may_be_empty)


def _joined(parts: list[_Part], separator: str, may_be_empty: bool) -> _Part:
    return _Part(separator.join(x.python for x in parts), separator.join(x.re2 for x in parts), may_be_empty)


def _ranges(pairs: str) -> Ranges:
    return [(ord(low), ord(high)) for low, high in zip(pairs[::2], pairs[1::2], strict=True)]


def _complement(ranges: Ranges) -> Ranges:
    gaps, start = [], 0
    for low, high in [*sorted(ranges), (_LAST_CODE + 1, _LAST_CODE + 1)]:
        if start < low:
            gaps.append((start, low - 1))
        start = max(start, high + 1)
    return gaps


def _spelt(code: int) -> str:
    return f"\\x{code:02x}" if code < 128 else chr(code)


class _Parser:
    def __init__(self, pattern: str) -> None:
        self.pattern, self.place, self.groups, self.looks_around = pattern, 0, 0, False
        self.anchors, self.unsure_groups, self.names = set[str](), set[int](), set[str]()
        self.flags = flags[1] if (flags := self._take(r"\(\?([is]+)\)")) else ""

    def refusal(self) -> NotNative:
        return NotNative(f"the regular expression {self.pattern!r} is not supported")

    def whole(self) -> _Part:
        found = self._alternatives(0)
        if self.place < len(self.pattern):
            raise self.refusal()
        return found

    def _take(self, syntax: str) -> re.Match[str] | None:
        if match := re.compile(syntax, re.DOTALL | re.ASCII).match(self.pattern, self.place):
            self.place = match.end()
        return match

    def _alternatives(self, depth: int) -> _Part:
        options = [self._sequence(depth)]
        while self._take(r"\|"):
            options.append(self._sequence(depth))
        return _joined(options, "|", any(x.may_be_empty for x in options))

    def _sequence(self, depth: int) -> _Part:
        parts = []
        while not self._take(r"(?=[|)]|\Z)"):
            if anchor := self._take(r"[$^]|\\[AZzbB]"):
                self.anchors.add(anchor[0])
                parts.append(_Part(*_ANCHORS[anchor[0]], True))
            elif look := self._take(r"\(\?<?[=!]"):
                first, self.looks_around = self.groups + 1, True
                parts.append(self._group(look[0], depth)._replace(may_be_empty=True))
                self.unsure_groups.update(range(first, self.groups + 1))
            elif quoted := self._take(r"\\Q(.*?)(?:\\E|\Z)"):
                parts += [self._one_of([(ord(x), ord(x))]) for x in quoted[1]]
            else:
                parts.append(self._repeated(depth))
        return _joined(parts, "", all(x.may_be_empty for x in parts))

    def _repeated(self, depth: int) -> _Part:
        opening = self._take(r"\((?:\?:|\?<([A-Za-z][A-Za-z0-9]*)>)?")
        if opening and opening[1]:
            if opening[1] in self.names:
                raise self.refusal()
            self.names.add(opening[1])
        captures = bool(opening and opening[0] != "(?:")
        self.groups += captures
        first_inner = self.groups + 1
        part = self._group(f"(?P<g{self.groups}>" if captures else "(?:", depth) if opening else self._character()
        if not (repeat := self._take(r"(?:[?*+]|\{(\d{1,6})(?:,\d{0,6})?\})\??")):
            return part
        if repeat[0][0] != "?":
            if opening and self.looks_around and depth:  # within a look behind, Java may refuse it
                raise self.refusal()
            if part.may_be_empty:  # each engine has its own rule for a round that matches nothing
                raise self.refusal()
            self.unsure_groups.update(range(first_inner, self.groups + 1))
        if re.search(r"[{,]0\d", repeat[0]):  # RE2 takes a count with a leading zero for text
            raise self.refusal()
        return part.within("", repeat[0], repeat[0][0] in "?*" or repeat[1] == "0")

    def _group(self, opening: str, depth: int) -> _Part:
        if depth > _MOST_NESTED:
            raise self.refusal()
        inner = self._alternatives(depth + 1)
        if not self._take(r"\)"):
            raise self.refusal()
        return inner.within(opening, ")")

    def _character(self) -> _Part:
        if self._take(r"\."):
            return self._one_of([] if "s" in self.flags else [(ord(x), ord(x)) for x in LINE_ENDS], is_negated=True)
        if opening := self._take(r"\[(\^?)"):
            return self._one_of(self._members(), is_negated=bool(opening[1]))
        if self._take(r"[?*+{]"):
            raise self.refusal()
        return self._one_of(self._named_class() or [(code := self._code(), code)])

    def _members(self) -> Ranges:
        ranges: Ranges = []
        while not (ranges and self._take(r"\]")):
            if self._take(r"\[|&&"):
                raise self.refusal()
            if named := self._named_class():
                ranges += named
                continue
            low = high = self._code()
            if self._take(r"-(?![\[\]])"):
                high = self._code()
            if high < low:
                raise self.refusal()
            ranges.append((low, high))
        return ranges

    def _named_class(self) -> Ranges | None:
        if short := self._take(r"\\([dwsDWS])"):
            ranges = _ranges(_CLASSES[short[1].lower()])
            return _complement(ranges) if short[1].isupper() else ranges
        posix = self._take(rf"\\p\{{({'|'.join(_POSIX)})\}}")
        return _ranges(_POSIX[posix[1]]) if posix else None

    def _code(self) -> int:
        if number := self._take(r"\\(?:x([0-9A-Fa-f]{2})|u([0-9A-Fa-f]{4})|x\{([0-9A-Fa-f]{1,5})\})"):
            code = int(number[1] or number[2] or number[3], 16)
        elif control := self._take(r"\\([tnrfae])"):
            code = ord(_CONTROLS[control[1]])
        elif plain := self._take(r"[^\\]|\\[^0-9A-Za-z]"):
            code = ord(plain[0][-1])
        else:
            raise self.refusal()
        if code in _SURROGATES:
            raise self.refusal()
        return code

    def _one_of(self, ranges: Ranges, is_negated: bool = False) -> _Part:
        if "i" in self.flags:  # of ASCII only
            letters = [x for x in range(128) if chr(x).isalpha() and any(low <= x <= high for low, high in ranges)]
            ranges = [*ranges, *((x ^ 32, x ^ 32) for x in letters)]
        others = _complement(ranges)
        if not (ranges := others if is_negated else _complement(others)):
            raise self.refusal()
        text = "".join(_spelt(low) if low == high else f"{_spelt(low)}-{_spelt(high)}" for low, high in ranges)
        return _Part(f"[{text}]", f"[{text}]", False)
