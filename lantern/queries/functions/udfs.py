"""A user's function. One that gives a number is called in the loop, and any other in a compiled loop of its own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from lantern.queries import kinds
from lantern.queries.columns import Dictionary
from lantern.queries.expressions import Expression, call, cast
from lantern.queries.functions.arithmetic import float_result, wrapped
from lantern.queries.kinds import Type
from lantern.queries.lowering import Call, function, host_function
from lantern.queries.problems import troubles_of_udfs
from lantern.queries.terms import Term, any_of, apply, equal, host, load, shared, term
from lantern.queries.values import Value, troubles_of
from lantern.udfs.arguments import date_of, prepared, value_at
from lantern.udfs.results import declared_numbers


def udf_call(udf: Any, type: Type, arguments: list[Expression], keywords: tuple[str, ...]) -> Expression:
    """`udf` takes Arrow's arrays, and may have a function `f` of one row. `keywords` name the last arguments."""
    given = (cast(x, kinds.DOUBLE) if kinds.is_decimal(x.type) else x for x in arguments)
    return call("Udf", type, *given, udf=udf, keywords=keywords)


def _is_number(type: Type) -> bool:
    return kinds.is_integer(type) or kinds.is_float(type) or type == kinds.BOOLEAN


@host_function("Udf", strict=False)
def _over_batch(x: Expression) -> Callable[..., pa.Array] | None:
    takes_timestamp = any(pa.types.is_timestamp(each.type) for each in x.arguments)
    if hasattr(x.option("udf"), "f") and _is_number(x.type) and not takes_timestamp:
        return None

    def kernel(*arguments: Any) -> pa.Array:
        count = next(len(each) for each in arguments if isinstance(each, pa.Array))
        arrays = [each if isinstance(each, pa.Array) else pa.repeat(each, count) for each in arguments]
        first = len(arrays) - len(keywords := x.option("keywords"))
        with troubles_of_udfs():
            return x.option("udf")(*arrays[:first], **dict(zip(keywords, arrays[first:], strict=True)))

    return kernel


@function("Udf", strict=False)
def _in_loop(call: Call, *arguments: Value) -> Value:
    null = any_of(x.null for x in arguments)
    f, keywords = host(function_of, call.option("udf")), host(_as_keys, call.option("keywords"))
    zero = term(kinds.dtype_in_loops(call.type).type(0))
    found = apply(_called, f, keywords, null, zero, *(_argument(x, number) for number, x in enumerate(arguments, 1)))
    data, trouble = found.item(0), troubles_of(arguments)
    if kinds.is_float(call.type):
        data = float_result(call, data).data
    elif kinds.is_integer(call.type) and (fitted := wrapped(data, call.type)) is not data:
        trouble |= ~equal(fitted, data)
    return Value(call.type, data, apply(np.bool_, found.item(1)), trouble)


def function_of(udf: Any) -> Any:
    return udf.f


def _as_keys(keywords: tuple[str, ...]) -> dict[str, None]:
    return dict.fromkeys(keywords)


def _argument(x: Value, number: int) -> Term:
    """A function and its operands, which make the value only if the row is not null."""
    if x.dictionary is not None:
        found = shared(_prepared, x.dictionary, f"argument {number} of this udf")
        return apply(_entry, host(tuple.__getitem__, found, 0), load(host(tuple.__getitem__, found, 1), x.data))
    return apply(_day if x.type == kinds.DATE else _number, x.data)


def _prepared(dictionary: Dictionary, name: str) -> tuple[Any, np.ndarray]:
    """Without the null entries, and the new place of each."""
    entries = dictionary.entries
    places = np.cumsum(entries.is_valid().to_numpy(zero_copy_only=False)) - 1
    return prepared(entries.drop_null() if entries.null_count else entries, name), places


def _entry(entries: Any, place: Any) -> tuple[Any, ...]:
    return value_at, entries, int(place)


def _day(days: Any) -> tuple[Any, ...]:
    return date_of, days


def _number(x: Any) -> tuple[Any, ...]:
    return _item, x


def _item(x: Any) -> Any:
    return x.item()


def _called(f: Any, keywords: dict[str, None], is_null: Any, zero: Any, *arguments: Any) -> tuple[Any, bool]:
    if is_null:
        return zero, True
    values, first = tuple([each[0](*each[1:]) for each in arguments]), len(arguments) - len(keywords)
    result = f(*values[:first], **{name: values[first + n] for n, name in enumerate(keywords)})
    if result is None:
        return zero, True
    return declared_numbers(result, zero.dtype, 0).astype(zero.dtype)[()], False
