"""Turns a column as a Parquet file has it into the column that the table's schema asks for, where Spark would."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.types as types

from lantern.queries import kinds
from lantern.queries.kinds import Type
from lantern.queries.problems import Trouble
from lantern.queries.readers.footers import Footer, leaves_in

Conversion = Callable[[pa.Array], pa.Array]
# From these on, Spark's old calendar agrees with the new one.
_FIRST_MODERN_DAY, _FIRST_MODERN_MICROSECOND = -141_427, -2_208_988_800_000_000


class Rules(NamedTuple):
    """Spark's settings. A calendar is trusted if files that Spark did not write are taken to use the new one."""

    is_case_sensitive: bool
    trusts_calendar: bool
    trusts_int96_calendar: bool


class Reading(NamedTuple):
    leaves: tuple[int, ...]
    convert: Conversion
    keeps_numbers: bool = False  # whether the file's statistics also hold for the result


def _as_it_is(array: pa.Array) -> pa.Array:
    return array


class Conformer:
    def __init__(self, footer: Footer, rules: Rules) -> None:
        self._footer, self._rules = footer, rules
        self._places = self._places_of(footer.schema.names)

    def column(self, name: str, wanted: Type) -> Reading | None:
        """None if the file lacks it. The result suits `column_of`."""
        if (place := self._find(name, self._places)) is None:
            return None
        stored, leaf = self._footer.schema.field(place).type, self._footer.first_leaves[place]
        if kinds.is_decimal(stored) and _widens(stored, wanted):
            if stored.scale == wanted.scale:
                return Reading((leaf,), _as_it_is, keeps_numbers=True)
            return Reading((leaf,), lambda array: _as_decimals(array, stored).cast(wanted))
        if _is_bytes(stored) and kinds.is_text(wanted):
            return Reading((leaf,), functools.partial(_texts, wanted))
        return self._reading(stored, wanted, leaf)

    def _key(self, name: str) -> str:
        return name if self._rules.is_case_sensitive else name.lower()

    def _places_of(self, names: Sequence[str]) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, name in enumerate(names):
            places.setdefault(self._key(name), []).append(place)
        return places

    def _find(self, name: str, places: dict[str, list[int]]) -> int | None:
        found = places.get(self._key(name), [])
        if len(found) > 1:
            raise Trouble(f"a Parquet file has several columns named {name}")
        return found[0] if found else None

    def _reading(self, stored: Type, wanted: Type, leaf: int) -> Reading:
        if types.is_struct(stored) and types.is_struct(wanted):
            return self._struct(stored, wanted, leaf)
        if types.is_list(stored) and types.is_list(wanted):
            items = self._reading(stored.value_type, wanted.value_type, leaf)
            return Reading(items.leaves, functools.partial(_sequences, wanted, items.convert))
        if types.is_map(stored) and types.is_map(wanted):
            keys = self._reading(stored.key_type, wanted.key_type, leaf)
            items = self._reading(stored.item_type, wanted.item_type, leaf + leaves_in(stored.key_type))
            pairs = functools.partial(_structs, wanted.field(0).type, [keys.convert, items.convert], [0, 1])
            return Reading(keys.leaves + items.leaves, functools.partial(_sequences, wanted, pairs))
        if stored == wanted == kinds.DATE or (stored == kinds.DATE and wanted == kinds.LOCAL_TIMESTAMP):
            return self._moments(stored, wanted, leaf, _FIRST_MODERN_DAY)
        is_int96 = self._footer.physical_types[leaf] == "INT96"
        if types.is_timestamp(stored) and types.is_timestamp(wanted) and (wanted.tz or not is_int96):
            if stored.unit != "ns":
                return self._moments(stored, wanted, leaf, _FIRST_MODERN_MICROSECOND // _per_unit(stored))
        elif _is_bytes(stored) and _is_bytes(wanted):
            return Reading((leaf,), functools.partial(_texts, wanted))
        elif stored == wanted:
            return Reading((leaf,), _as_it_is, keeps_numbers=kinds.is_whole(wanted))
        elif _widens(stored, wanted):
            keeps_numbers = types.is_signed_integer(stored) and kinds.is_integer(wanted)
            return Reading((leaf,), lambda array: array.cast(wanted), keeps_numbers)
        raise Trouble(f"a Parquet file has {stored} where the table has {wanted}")

    def _struct(self, stored: Type, wanted: Type, leaf: int) -> Reading:
        names = self._places_of([field.name for field in stored])
        firsts = list(itertools.accumulate((leaves_in(field.type) for field in stored), initial=leaf))
        places = [self._find(field.name, names) for field in wanted]
        readings = {
            place: self._reading(stored.field(place).type, field.type, firsts[place])
            for place, field in zip(places, wanted, strict=True)
            if place is not None
        }
        if not readings:
            raise Trouble("a struct in a Parquet file has none of the fields that are read")
        order = sorted(readings)
        conversions = [_as_it_is if place is None else readings[place].convert for place in places]
        children = [None if place is None else order.index(place) for place in places]
        return Reading(
            tuple(leaf for place in order for leaf in readings[place].leaves),
            functools.partial(_structs, wanted, conversions, children),
        )

    def _moments(self, stored: Type, wanted: Type, leaf: int, first_modern: int) -> Reading:
        is_modern = self._has_new_calendar(leaf)

        def convert(array: pa.Array) -> pa.Array:
            if not is_modern:
                least = pc.min(array.view(kinds.INT if stored == kinds.DATE else kinds.LONG)).as_py()
                if least is not None and least < first_modern:
                    raise Trouble("a Parquet file has an ancient date that may be of the Julian calendar")
            return array if stored == wanted else array.cast(wanted)

        is_recent = is_modern or all(x.bounds and x.bounds[0] >= first_modern for x in self._footer.spreads(leaf))
        return Reading((leaf,), convert, is_recent and _per_unit(stored) == _per_unit(wanted))

    def _has_new_calendar(self, leaf: int) -> bool:
        notes, is_int96 = self._footer.notes, self._footer.physical_types[leaf] == "INT96"
        if (version := notes.get(b"org.apache.spark.version")) is None:
            return self._rules.trusts_int96_calendar if is_int96 else self._rules.trusts_calendar
        since, mark = (b"3.1.0", b"legacyINT96") if is_int96 else (b"3.0.0", b"legacyDateTime")
        return version >= since and b"org.apache.spark." + mark not in notes


def _per_unit(type: Type) -> int:
    """Microseconds."""
    return 86_400_000_000 if type == kinds.DATE else 1000 if type.unit == "ms" else 1


def _is_bytes(type: Type) -> bool:
    return types.is_string(type) or types.is_binary(type) or kinds.is_text(type)


def _widens(stored: Type, wanted: Type) -> bool:
    if types.is_null(stored):
        return wanted == kinds.INT
    if types.is_fixed_size_binary(stored):
        return types.is_binary(wanted) or types.is_large_binary(wanted)
    if kinds.is_decimal(stored) and kinds.is_decimal(wanted):
        return 0 <= wanted.scale - stored.scale <= wanted.precision - stored.precision
    if stored == pa.uint64():
        return wanted == pa.decimal128(20, 0)
    if kinds.is_integer(stored) and kinds.is_integer(wanted):
        return stored.bit_width < wanted.bit_width
    if kinds.is_decimal(wanted):
        return stored in (kinds.INT, kinds.LONG) and wanted.precision - wanted.scale >= 10 * stored.bit_width // 32
    if wanted == kinds.DOUBLE:
        return stored in (pa.int8(), pa.int16(), kinds.INT, pa.float32())
    return stored == kinds.LONG and wanted == kinds.DURATION


def _as_decimals(array: pa.Array, type: Type) -> pa.Array:
    return array if kinds.is_decimal(array.type) else array.cast(pa.decimal128(38, 0)).view(type)


def _texts(wanted: Type, array: pa.Array) -> pa.Array:
    """Spark lets a string hold any bytes, but the engine's functions do not."""
    is_string = types.is_string(wanted) or wanted == kinds.STRING
    entries = array.dictionary if types.is_dictionary(array.type) else array
    if is_string and np.frombuffer(entries.buffers()[2] or b"", np.uint8).max(initial=0) >= 0x80:
        entries.view(pa.string()).validate(full=True)
    return array if entries is not array else array.cast(wanted)


def _structs(wanted: Type, conversions: list[Conversion], children: Sequence[int | None], array: pa.Array) -> pa.Array:
    fields = [
        pa.nulls(len(array), field.type) if child is None else convert(array.field(child))
        for field, convert, child in zip(wanted, conversions, children, strict=True)
    ]
    return pa.StructArray.from_arrays(fields, fields=list(wanted), mask=array.is_null() if array.null_count else None)


def _sequences(wanted: Type, convert: Conversion, array: pa.Array) -> pa.Array:
    return pa.Array.from_buffers(
        wanted, len(array), array.buffers()[:2], array.null_count, array.offset, [convert(array.values)]
    )
