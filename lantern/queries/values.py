"""A value of SQL's in a loop, and what every type can do: be chosen, compared and hashed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from lantern.queries import intrinsics, kinds
from lantern.queries.columns import Dictionary
from lantern.queries.kinds import Type
from lantern.queries.problems import NotNative
from lantern.queries.terms import (
    FALSE,
    TRUE,
    ZERO,
    Term,
    any_of,
    apply,
    as_integer,
    attribute,
    equal,
    fresh,
    host,
    load,
    shared,
    term,
    where,
)

_ODD = 0x2545F4914F6CDD1D


@dataclass(frozen=True, eq=False)
class Value:
    """`data` means nothing where it is null or in trouble, but a code is always within its dictionary."""

    type: Type
    data: Term
    null: Term = FALSE
    trouble: Term = FALSE  # Spark raises an error here, or may, or a decimal has outgrown its words
    high: Term | None = None  # the upper 64 bits of a decimal, in a wide loop
    dictionary: Term | None = None  # a host term
    bounds: Term | None = None  # a host term for the likely least and greatest `data`
    origin: tuple[int, str] | None = None  # the table and column of which it is just the current row

    @property
    def is_true(self) -> Term:
        return self.data & ~self.null

    @property
    def is_false(self) -> Term:
        return ~self.data & ~self.null

    def computed(self, **changes: Any) -> Value:
        return replace(self, origin=None, **changes)


def literal_value(value: Any, type: Type, is_wide: bool) -> Value:
    null = term(value is None)
    if kinds.is_coded(type):
        return Value(type, ZERO, null, dictionary=fresh(_same, Dictionary(pa.repeat(as_scalar(value, type), 1), True)))
    dtype = kinds.dtype_in_loops(type)
    if value is None or type == kinds.INTERVAL:
        return Value(type, term(dtype.type(0)), null, high=ZERO if is_wide and kinds.is_decimal(type) else None)
    if not kinds.is_decimal(type):
        return Value(type, fresh(dtype.type, value))
    high, low = intrinsics.words_of(value)
    if is_wide:
        return Value(type, fresh(_same, low), high=fresh(_same, high))
    return Value(type, fresh(_same, low), trouble=term(high != low >> 63))


def _same(x: Any) -> Any:
    return x


def as_scalar(value: Any, type: Type) -> pa.Scalar:
    """A literal's value, for Arrow."""
    if kinds.is_decimal(type) and value is not None:
        return pa.Array.from_buffers(type, 1, [None, pa.py_buffer(value.to_bytes(16, "little", signed=True))])[0]
    return value if isinstance(value, pa.Scalar) else pa.scalar(value, type)


def choose(condition: Term, a: Value, b: Value) -> Value:
    a, b = with_one_dictionary([a, b])
    high = None if a.high is None or b.high is None else where(condition, a.high, b.high)
    data = b.data if a.null is TRUE else a.data if b.null is TRUE else where(condition, a.data, b.data)
    null, trouble = where(condition, a.null, b.null), where(condition, a.trouble, b.trouble)
    return Value(a.type, data, null, trouble, high, a.dictionary)


def with_one_dictionary(values: Sequence[Value]) -> list[Value]:
    sources = list(dict.fromkeys(x.dictionary for x in values if x.null is not TRUE)) or [values[0].dictionary]
    if len(sources) == 1:
        return [x.computed(dictionary=sources[0], data=x.data if x.dictionary is sources[0] else ZERO) for x in values]
    whole, starts = shared(_chained, *sources), {x: host(_total_length, *sources[:n]) for n, x in enumerate(sources)}
    return [
        x.computed(dictionary=whole, data=ZERO if x.null is TRUE else x.data + starts[x.dictionary]) for x in values
    ]


def _chained(*dictionaries: Dictionary) -> Dictionary:
    return Dictionary(pa.concat_arrays([x.entries for x in dictionaries]))


def _total_length(*dictionaries: Dictionary) -> np.int64:
    return np.int64(sum(map(len, dictionaries)))


def require_comparable(type: Type) -> None:
    if not kinds.is_comparable(type):
        raise NotNative("maps or calendar intervals are compared")


def is_nan(x: Term) -> Term:
    return ~equal(x, x)


def same(a: Value, b: Value) -> Term:
    """Of values that are not null. As in Spark, NaN equals itself and -0.0 equals 0.0."""
    require_comparable(a.type)
    if a.dictionary is not None:
        return equal(_text_order(a, b), 0)
    if kinds.is_float(a.type):
        return equal(a.data, b.data) | (is_nan(a.data) & is_nan(b.data))
    return equal(a.data, b.data) & (TRUE if a.high is None or b.high is None else equal(a.high, b.high))


def less(a: Value, b: Value) -> Term:
    """NaN is greater than every number."""
    require_comparable(a.type)
    if a.dictionary is not None:
        return _text_order(a, b) < 0
    if kinds.is_float(a.type):
        return ~(a.data >= b.data) & ~is_nan(a.data)
    if a.high is not None and b.high is not None:
        return (a.high < b.high) | (equal(a.high, b.high) & less_unsigned(a.data, b.data))
    return ~a.data & b.data if a.type == kinds.BOOLEAN else a.data < b.data


def less_unsigned(a: Term, b: Term) -> Term:
    return (a ^ kinds.SIGN_BIT) < (b ^ kinds.SIGN_BIT)


def _text_order(a: Value, b: Value) -> Term:
    def text(x: Value) -> tuple[Term, ...]:
        assert x.dictionary is not None
        offsets, data = (host(tuple.__getitem__, attribute(x.dictionary, "texts"), n) for n in range(2))
        return data, load(offsets, x.data), load(offsets, x.data + 1)

    return apply(_compare_bytes, *text(a), *text(b))


def _compare_bytes(a: np.ndarray, a_start: Any, a_stop: Any, b: np.ndarray, b_start: Any, b_stop: Any) -> Any:
    order = (a_stop - a_start) - (b_stop - b_start)
    for n in range(np.minimum(a_stop - a_start, b_stop - b_start)):
        difference = intrinsics.load(a, a_start + n) - intrinsics.load(b, b_start + n)
        if difference != 0:
            order = difference
            break
    return order


def word_of(x: Value) -> Term:
    """An integer that equal values share, whatever their dictionaries. It is 0 for a null."""
    require_comparable(x.type)
    if x.dictionary is not None:
        word = load(shared(Dictionary.hashes, x.dictionary), x.data)
    else:
        word = apply(intrinsics.float_word, x.data) if kinds.is_float(x.type) else as_integer(x.data)
    return where(x.null, 0, word if x.high is None else with_upper_word(word, x.high))


def with_upper_word(low: Any, high: Any) -> Any:
    """It leaves the word of a decimal that fits in one."""
    return low + (high ^ low >> 63) * _ODD


def with_distinct_codes(x: Value) -> Value:
    """So that equal values have equal codes."""
    require_comparable(x.type)
    if x.dictionary is None:
        return x
    encoded = shared(Dictionary.encoded, x.dictionary)
    codes, distinct = (host(tuple.__getitem__, encoded, n) for n in range(2))
    return x.computed(data=load(codes, x.data), dictionary=distinct, bounds=host(_codes_of, distinct))


def _codes_of(dictionary: Dictionary) -> tuple[int, int]:
    return 0, len(dictionary) - 1


def troubles_of(values: Sequence[Value]) -> Term:
    return any_of(x.trouble for x in values)
