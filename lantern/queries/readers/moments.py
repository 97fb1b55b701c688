"""Reads the fields of a CSV file as dates and timestamps. A field that is no such value is null."""

from __future__ import annotations

import calendar
import contextlib
import datetime
import functools
import re
import zoneinfo
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lantern.queries import kinds
from lantern.queries.kinds import Type
from lantern.queries.problems import NotNative, Trouble
from lantern.queries.readers.spellings import cast_if_made_of, respelled
from lantern.queries.readers.tokens import BLANKS

_DAY = "[0-9]{4}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
_TIME = r"[ T](?:[01][0-9]|2[0-3]):[0-5][0-9]"
_SECONDS = r":[0-5][0-9](?:\.[0-9]{1,6})?"
_OFFSET = "(?:Z|[+-](?:0[0-9]|1[0-7]):[0-5][0-9])"
_DATE = re.compile(r"([+-]?\d{4,7})(?:-(\d\d?)(?:-(\d\d?)(?:[ T].*)?)?)?", re.ASCII)
_TIMESTAMP = re.compile(
    r"(\d{4})(?:-(\d\d?)(?:-(\d\d?)(?:[ T](\d\d?)(?::(\d\d?)(?::(\d\d?)(\.\d*)?"
    r"(?: ?(Z|UTC|[+-](?:0\d|1[0-7])(?::?[0-5]\d)?))?)?)?)?)?)?",
    re.ASCII,
)
_NO_TIMESTAMP = re.compile(r"[^0-9T+-].*|[^0-9]*|[0-9]{1,3}(?:-.*)?|[0-9]+(?:-[0-9]+){0,2}[^0-9 T:-].*|[0-9]{7,}")
# The letters of a format: the part that each gives, what it usually matches, and all that Java lets it match.
_LETTERS = {
    "yyyy": ("y", "[0-9]{4}", "[0-9]{4}|[+-][0-9]+"),
    **{x: (x, "[0-9]{1,2}", "[+-]?[0-9]+") for x in "MdHms"},
    **{x * 2: (x, "[0-9]{2}", "[0-9]{2}") for x in "MdHms"},
    **{"S" * n: ("S", f"[0-9]{{1,{n}}}", f"[0-9]{{1,{n}}}") for n in range(1, 7)},
    "XXX": ("X", _OFFSET, "Z|[+-][0-9:]+"),
}
_MICROSECONDS_IN_A_DAY = 86_400_000_000
_EPOCH = datetime.datetime(1970, 1, 1)


class Format(NamedTuple):
    """A format of Java's, as regular expressions."""

    usual: str
    possible: str
    as_iso: str  # of the groups of `usual`

    @staticmethod
    def of(pattern: str, type: Type) -> Format:
        problem = NotNative(f"the engine does not read dates in the format {pattern}")
        usual, possible, groups = "", "", dict[str, str]()
        tokens = [x[0] for x in re.finditer(r"'T'|([A-Za-z])\1*|.", pattern, re.DOTALL)]
        for token, following in zip(tokens, [*tokens[1:], ""], strict=True):
            if token in _LETTERS and _LETTERS[token][0] not in groups:
                part, often, ever = _LETTERS[token]
                if (len(token) == 1 or part == "S") and following in _LETTERS and following != "XXX":
                    raise problem
                usual, possible = f"{usual}({often})", f"{possible}(?:{ever})"
                groups[part] = f"\\{len(groups) + 1}"
            elif token in ("'T'", *" -/.:,_"):
                usual, possible = (f"{x}[{token.strip(chr(39))}]" for x in (usual, possible))
            else:
                raise problem
        parts = "".join(x for x in "yMdHmsS" if x in groups)
        is_whole = len(parts) >= 3 and "yMdHmsS".startswith(parts)
        if not is_whole or (type == kinds.DATE and len(groups) > 3) or ("X" in groups and type != kinds.TIMESTAMP):
            raise problem
        as_iso = "{y}-{M}-{d} {H}:{m}:{s}.{S}{X}".format_map({**dict.fromkeys("HmsS", "00"), "X": "", **groups})
        return Format(f"^{usual}$", f"(?i)^{possible}$", as_iso.partition(" ")[0] if type == kinds.DATE else as_iso)

    def iso(self, texts: pa.Array) -> pa.Array:
        fits = pc.match_substring_regex(texts, self.usual)
        if pc.match_substring_regex(texts.filter(pc.invert(fits)), self.possible).true_count:
            raise Trouble("a CSV file has a date that is unusual for its format")
        return pc.replace_substring_regex(pc.if_else(fits, texts, None), self.usual, self.as_iso)


class Moments(NamedTuple):
    type: Type
    format: Format | None
    zone: datetime.tzinfo

    def parsed(self, texts: pa.Array) -> pa.Array:
        if self.type == kinds.DATE and not self.format:
            if (found := cast_if_made_of(texts, b"-0123456789", kinds.DATE)) is not None:
                return found
        if self.type == kinds.DATE:
            distinct = texts.dictionary_encode()
            texts = self.format.iso(distinct.dictionary) if self.format else distinct.dictionary
            return respelled(texts, _DAY, _usual_date).cast(kinds.DATE).take(distinct.indices)
        texts = self.format.iso(texts) if self.format else texts
        texts = respelled(texts, f"{_DAY}(?:{_TIME}(?:{_SECONDS}{_OFFSET}?)?)?", _usual_timestamp)
        has_offset = pc.match_substring_regex(texts, f"{_OFFSET}$")
        if self.type == kinds.LOCAL_TIMESTAMP and has_offset.true_count:
            raise Trouble("a CSV file has a time zone in a column of local timestamps")
        local = pc.if_else(has_offset, None, texts).cast(kinds.LOCAL_TIMESTAMP)
        if self.type == kinds.LOCAL_TIMESTAMP:
            return local
        return pc.coalesce(_instants(local, self.zone), pc.if_else(has_offset, texts, None).cast(kinds.TIMESTAMP))


def _trimmed(text: str) -> str:
    if "GMT" in text:
        raise Trouble("a CSV file has a date with GMT in it")
    return text.strip(BLANKS + "\x7f")


def _day(year: int, month: int, day: int) -> str | None:
    if not 0 <= year <= 9999:
        raise Trouble("a CSV file has a year of more than four digits, or a negative one")
    is_valid = 1 <= month <= 12 and 1 <= day <= calendar.monthrange(2000 + year % 400, month)[1]
    return f"{year:04}-{month:02}-{day:02}" if is_valid else None


def _usual_date(text: str) -> str | None:
    found = _DATE.fullmatch(_trimmed(text))
    return found and _day(*(int(x or 1) for x in found.groups()))


def _usual_timestamp(text: str) -> str | None:
    if (found := _TIMESTAMP.fullmatch(text := _trimmed(text))) is None:
        if _NO_TIMESTAMP.fullmatch(text):
            return None
        raise Trouble("a CSV file has a timestamp of an unusual form")
    day, (hour, minute, second) = _day(*(int(x or 1) for x in found.groups()[:3])), found.groups("0")[3:6]
    if day is None or int(hour) > 23 or int(minute) > 59 or int(second) > 59:
        return None
    zone = (found[8] or "").replace(":", "")
    offset = "Z" if zone.isalpha() else zone and f"{zone[:3]}:{zone[3:]:0<2}"
    return f"{day} {hour:0>2}:{minute:0>2}:{second:0>2}{found[7] or '.':0<7.7}{offset}"


def zone_named(name: str) -> datetime.tzinfo:
    if name in ("UTC", "Etc/UTC", "GMT", "Z"):
        return datetime.UTC
    with contextlib.suppress(ValueError, KeyError, OSError):
        if "/" in name:
            return zoneinfo.ZoneInfo(name)
        return datetime.timezone(datetime.datetime.strptime(name, "%z").utcoffset() or datetime.timedelta())
    raise NotNative(f"the engine does not know the time zone {name}")


def _instants(local: pa.Array, zone: datetime.tzinfo) -> pa.Array:
    """In a gap or an overlap the earlier offset holds, as in Java."""
    values = local.view(kinds.LONG).fill_null(0).to_numpy()
    offset_at = functools.partial(_offset_at, zone)
    if isinstance(zone, datetime.timezone):
        return pc.subtract(local.view(kinds.LONG), offset_at(0)).view(kinds.TIMESTAMP)
    days, places = np.unique(values // _MICROSECONDS_IN_A_DAY, return_inverse=True)
    first, last = (np.array([offset_at((x + n) * _MICROSECONDS_IN_A_DAY) for x in days.tolist()], int) for n in (0, 1))
    offsets, changes = first[places], (first != last)[places]
    offsets[changes] = list(map(offset_at, values[changes].tolist()))
    return pc.subtract(local.view(kinds.LONG), offsets).view(kinds.TIMESTAMP)


def _offset_at(zone: datetime.tzinfo, local: int) -> int:
    if not 0 <= local < 2_900_000 * _MICROSECONDS_IN_A_DAY:
        raise Trouble("a CSV file has a local time on which databases of time zones may differ")
    offset = zone.utcoffset(_EPOCH + datetime.timedelta(microseconds=local))
    return (offset or datetime.timedelta()) // datetime.timedelta(microseconds=1)
