"""Reads the fields of a CSV file as dates and timestamps, as a cast or `to_timestamp` does. Any other is null."""

from __future__ import annotations

import contextlib

import pyarrow as pa
import pyarrow.compute as pc

from lantern.queries import kinds
from lantern.queries.by_value import matching
from lantern.queries.expressions import Expression, call, column, literal
from lantern.queries.functions.date_patterns import Field, on_arrays, pieces_of, unsupported
from lantern.queries.functions.zones import DAY, zone_of
from lantern.queries.kinds import Type
from lantern.queries.lowering import kernel_of
from lantern.queries.problems import Trouble
from lantern.queries.readers.spellings import cast_if_made_of

_LOCAL = r"\d{4}-\d\d-\d\d[ T](?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,6})?"
_OFFSET = r"(?:Z|[+-](?:0\d|1[0-7]):[0-5]\d)"


def reading_of(type: Type, pattern: str | None, zone: str) -> Expression:
    text = column("text", kinds.STRING)
    if pattern is None:
        return call("Cast", type, text, evalMode="LEGACY", timeZoneId=zone)
    if type == kinds.DATE and any(isinstance(x, Field) and x.letter not in "yMd" for x in pieces_of(pattern)):
        raise unsupported(pattern)
    result = kinds.LOCAL_TIMESTAMP if type == kinds.DATE else type
    return call("GetTimestamp", result, text, literal(pattern, kinds.STRING), failOnError="false", timeZoneId=zone)


def moments(texts: pa.Array, type: Type, reading: Expression) -> pa.Array:
    """As values of the type, or as their integers."""
    if reading.kind == "Cast" and (found := _by_arrow(texts, type, reading)) is not None:
        return found
    distinct, kernel = texts.dictionary_encode(), kernel_of(reading)
    assert kernel is not None
    if not len(distinct.dictionary):
        return pa.nulls(len(texts), type)
    found, troubles = kernel(distinct.dictionary, *(pa.scalar(x.value) for x in reading.arguments[1:]))
    if troubles.any() or (reading.kind == "Cast" and _may_differ_from_cast(distinct.dictionary, found, type)):
        raise Trouble("a CSV file has a date or a timestamp of an unusual form")
    if type != reading.type:
        found = pc.divide(found, DAY).cast(kinds.INT)
    return found.take(distinct.indices)


def _may_differ_from_cast(texts: pa.Array, found: pa.Array, type: Type) -> bool:
    """Spark tries a text that fails once more without "GMT", and a local timestamp must have no zone."""
    if pc.match_substring(texts.filter(found.is_null()), "GMT").true_count:
        return True
    return type == kinds.LOCAL_TIMESTAMP and bool(
        pc.match_substring_regex(texts.filter(found.is_valid()), r":\d+:\d+(?:\.\d*)?[^\d.]").true_count
    )


def _by_arrow(texts: pa.Array, type: Type, reading: Expression) -> pa.Array | None:
    """If all are valid, and spelled in one usual way."""
    if type == kinds.DATE:
        return cast_if_made_of(texts, b"-0123456789", type)
    with contextlib.suppress(pa.ArrowInvalid):
        if not matching(_LOCAL)(texts).false_count:
            local = texts.cast(kinds.LOCAL_TIMESTAMP).view(kinds.LONG).fill_null(0).to_numpy()
            instants = on_arrays(zone_of(reading, type).instant, local)
            return pa.array(instants, mask=texts.is_null().to_numpy(zero_copy_only=False))
        if type == kinds.TIMESTAMP and not matching(_LOCAL + _OFFSET)(texts).false_count:
            return texts.cast(type)
    return None
