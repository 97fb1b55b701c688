"""Splits lines of CSV into fields, as Spark's parser does.

Arrow splits the lines on which both agree. The others are split here, one at a time.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from lantern.queries import kinds
from lantern.queries.problems import Trouble

BLANKS = "".join(map(chr, range(0x21)))  # all that Java trims
_MOST_FIELDS = 20_480


class Dialect(NamedTuple):
    """Each mark is one ASCII character. The quote and the comment may be empty."""

    separator: str
    quote: str
    escape: str
    comment: str
    trims_left: bool
    trims_right: bool
    null: str


class Tokens(NamedTuple):
    columns: Sequence[pa.Array]  # in which a field that is missing, or empty without quotes, is null
    length: int
    is_ragged: np.ndarray | None = None  # whether each row has too few or too many fields


def without_header(text: bytes, dialect: Dialect) -> bytes | None:
    """None if it has no line that could be one."""
    comment = f"(?!{_code(dialect.comment)})" if dialect.comment else ""
    found = re.search(rf"(?m)^{comment}[\x00-\x09\x0b-\x20]*[^\x00-\x20].*\n".encode(), text)
    return text[found.end() :] if found else None


def tokens_of(text: bytes, dialect: Dialect, width: int, places: Sequence[int]) -> Tokens:
    """The fields in these places, of lines that should have `width`. Blank lines and comments are left out."""
    if not text.isascii():
        text.decode()
    if b"\0" in text:
        raise Trouble("a CSV file has a NUL character")
    lines, is_kept = _lines_of(text, dialect)
    if not places:
        return Tokens([], int(is_kept.sum()))
    is_plain, unread = is_kept, frozenset(range(width)).difference(places)
    if (dialect.quote and dialect.quote.encode() in text) or dialect.trims_right or dialect.trims_left:
        is_plain = is_kept & _matches(lines, _plain_line(dialect))
        if unread and dialect.quote == dialect.escape:
            separator, quote = map(_code, dialect[:2])
            is_plain &= ~_matches(lines, f"{quote}{quote}{separator}[^{quote}]*{quote}{separator}")  # see `_skipping`
    plain = np.flatnonzero(is_plain)
    columns, skipped = _split_by_arrow(lines if len(plain) == len(lines) else lines.take(plain), dialect, width, places)
    if not skipped and len(plain) == is_kept.sum():
        return Tokens(columns, len(plain))
    is_plain = is_plain.copy()
    is_plain[plain[skipped]] = False
    rows = [fields_in(line.decode()[:-1], dialect, unread) for line in lines.filter(is_kept & ~is_plain).to_pylist()]
    is_plain = is_plain[is_kept]
    order = np.where(is_plain, np.cumsum(is_plain), is_plain.sum() + np.cumsum(~is_plain)) - 1
    others = (pa.array([row[place] if place < len(row) else None for row in rows], kinds.STRING) for place in places)
    is_ragged = np.zeros(len(order), bool)
    is_ragged[~is_plain] = [len(row) != width for row in rows]
    return Tokens([pa.concat_arrays(x).take(order) for x in zip(columns, others, strict=True)], len(order), is_ragged)


def _lines_of(text: bytes, dialect: Dialect) -> tuple[pa.Array, np.ndarray]:
    """With their line feeds, and whether each is a row."""
    data = np.frombuffer(text, np.uint8)
    offsets = np.concatenate([[0], np.flatnonzero(data == ord("\n")) + 1])
    lines = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, [None, *map(pa.py_buffer, (offsets, text))])
    firsts = data[offsets[:-1]]
    is_kept = firsts > ord(" ")
    if len(indented := np.flatnonzero(~is_kept & (firsts != ord("\n")))):
        is_kept[indented] = _matches(lines.take(indented), r"[^\x00-\x20]")
    return lines, is_kept & (firsts != ord(dialect.comment)) if dialect.comment else is_kept


def _matches(lines: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(lines, pattern).to_numpy(zero_copy_only=False)


def _code(mark: str) -> str:
    """As both kinds of regular expression take it."""
    return f"\\x{ord(mark):02x}" if mark else ""


@functools.lru_cache(maxsize=64)
def _plain_line(dialect: Dialect) -> str:
    separator, quote, escape = map(_code, dialect[:3])
    if dialect.trims_left or dialect.trims_right:
        return f"^[^{quote}\\x01-\\x20][^{quote}\\n]*[^{quote}\\x01-\\x20]\\n$"
    inside = f"(?:[^{quote}\\n]|{quote}{quote})" if escape == quote else f"[^{quote}{escape}\\n]"
    field = f"(?:{quote}{inside}*{quote}|[^{quote}{separator}\\n][^{separator}\\n]*|)"
    return f"^{field}(?:{separator}{field})*\\n$"


def _split_by_arrow(
    lines: pa.Array, dialect: Dialect, width: int, places: Sequence[int]
) -> tuple[list[pa.Array], list[int]]:
    """The columns, and the lines that they leave out for having another number of fields."""
    skipped: list[int] = []
    if not len(lines):
        return [pa.array([], kinds.STRING) for _ in places], skipped

    def skip(row: pyarrow.csv.InvalidRow) -> str:
        skipped.append(row.number - 1)
        return "skip"

    _, offsets, data = lines.buffers()
    data = data.slice(0, int(np.frombuffer(offsets, np.int64)[len(lines)]))
    if data[: min(3, len(data))].to_pybytes() == "\N{BYTE ORDER MARK}".encode():
        raise Trouble("a CSV file has a byte order mark after its start")
    names = [str(place) for place in places]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=list(map(str, range(width)))),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.separator, quote_char=dialect.quote or False, invalid_row_handler=skip
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, kinds.STRING),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
            include_columns=names,
        ),
    )
    return [_trimmed(x.chunk(0) if x.num_chunks == 1 else x.combine_chunks(), dialect) for x in table.columns], skipped


def _trimmed(fields: pa.Array, dialect: Dialect) -> pa.Array:
    if not (dialect.trims_left or dialect.trims_right):
        return fields
    fields = pc.ascii_ltrim(fields, BLANKS) if dialect.trims_left else fields
    fields = pc.ascii_rtrim(fields, BLANKS) if dialect.trims_right else fields
    return pc.if_else(pc.equal(fields, ""), None, fields)


@functools.lru_cache(maxsize=64)
def _field_pattern(dialect: Dialect) -> re.Pattern[str]:
    """The shapes of a field for which it is known what Spark's parser does."""
    separator, quote, escape = map(_code, dialect[:3])
    blank, rest = f"(?:(?!{separator})[\\x01-\\x20])", f"[^{separator}]*"
    shapes = [f"(?P<bare>(?:[^{quote}{separator}]{rest})?)"]
    if quote:
        usual, visible = f"[^{quote}{escape}]", f"[^{quote}{escape}{separator}\\x01-\\x20]"
        escaped = quote * 2 if escape == quote else f"{escape}."
        shapes += [f"{quote}(?P<quoted>(?:{usual}|{escaped})*+){quote}{blank}*", f"{quote}(?P<unclosed>{usual}+)$"]
        # Unless a quote is the escape, doubled ones are stray. Spark then keeps the field as it is spelled.
        strays = quote if escape == quote else f"{quote}+"
        shapes += [f"(?P<stray>{quote}{usual}*{strays}(?:{visible}|{blank}+{visible}(?!{quote})){rest})"]
        if escape != quote:
            shapes += [f"{quote}(?P<doubled>{usual}*{quote}+){quote}"]
    lead = f"{blank}*+" if dialect.trims_left else ""
    return re.compile(f"{lead}(?:{'|'.join(shapes)})(?={separator}|$)")


@functools.lru_cache(maxsize=64)
def _skipping(dialect: Dialect) -> re.Pattern[str]:
    """How far Spark skips for a quoted field that it does not read. It takes some closing quotes for escaped ones."""
    separator, quote, escape = map(_code, dialect[:3])
    return re.compile(f"[\\x01-\\x20]*{quote}(?:[^{quote}]|(?<={escape}){quote})*+{quote}(?={separator})")


def fields_in(line: str, dialect: Dialect, unread: Collection[int]) -> list[str | None]:
    pattern, fields, place = _field_pattern(dialect), list[str | None](), 0
    while place <= len(line):
        if (found := pattern.match(line, place)) is None:
            raise Trouble("a line of a CSV file has stray quotes")
        assert found.lastgroup is not None
        shape, field, place = found.lastgroup, found[found.lastgroup], found.end() + 1
        if shape != "bare" and len(fields) in unread:
            if (skipped := _skipping(dialect).match(line, found.start())) and skipped.end() != found.end():
                raise Trouble("Spark loses its place in a line of a CSV file")
        elif shape == "quoted" and dialect.escape in field:
            field = re.sub(f"{_code(dialect.escape)}([{_code(dialect.quote)}{_code(dialect.escape)}])", r"\1", field)
        if shape in ("bare", "stray") and dialect.trims_right:
            if field and not fields and not field.strip(BLANKS):
                raise Trouble("Spark fails to trim a first field that is all blank")
            field = field.rstrip(BLANKS)
        is_blank_end = found[0] and place > len(line)  # which is empty once it is trimmed, and not missing
        if is_blank_end and shape == "bare" and not field and dialect.trims_left and dialect.null:
            raise Trouble("Spark reads a last field that is all blank as null or as empty, by the lines before it")
        fields.append(field if field or shape != "bare" or is_blank_end else None)
    if len(fields) > _MOST_FIELDS:
        raise Trouble("a line of a CSV file has more fields than Spark allows")
    return fields
